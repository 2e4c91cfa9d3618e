"""Writers and readers for shoal's stages, under classic Spark and Spark Connect."""

import os
import re
import time
from typing import Any

from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsReader, MLReader, MLWriter
from pyspark.sql.utils import is_remote

from shoal.dropin.folders import Folder

_VALIDATORS = "pyspark.ml.tuning.CrossValidatorModel", "pyspark.ml.tuning.TrainValidationSplitModel"


def shoal_name(kind: type) -> str:
    """The name that users import, which outlasts any move between files."""
    module = re.sub(r"^shoal\.ml\.\w+_stages$", "shoal.ml.classification", kind.__module__)
    return f"{module}.{kind.__name__}"


def describe(stage: Any, folder: Folder, class_name: str) -> dict[str, Any]:
    """The metadata that every stage has."""
    given, usual = (
        {param.name: value for param, value in values.items() if value is not None}
        for values in (stage._paramMap, stage._defaultParamMap)
    )
    return {
        "class": class_name,
        "timestamp": round(time.time() * 1000),
        "sparkVersion": folder.spark.version,
        "uid": stage.uid,
        "paramMap": given,
        "defaultParamMap": usual,
    }


class FolderWriter(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self.instance = instance

    def save(self, path: str) -> None:
        super().save(os.fspath(path))

    def _handleOverwrite(self, path: str) -> None:
        if is_remote():
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)
        else:
            super()._handleOverwrite(path)


class StageWriter(FolderWriter):
    def saveImpl(self, path: str) -> None:
        # Spark's readers need their own class in the metadata. A pipeline or a validator, though, loads each
        # part as the class that it names, and must get shoal's back.
        stage, folder = self.instance, Folder(self.sparkSession, path)
        for_spark = stage._spark_name and not _is_a_part(folder, stage.uid)
        stage._write(folder, stage._spark_name if for_spark else shoal_name(type(stage)))


def _is_a_part(folder: Folder, uid: str) -> bool:
    """Whether a pipeline or a validator is saving the stage. They write their own metadata first."""
    if re.search(rf"stages[/\\]\d+_{re.escape(uid)}$", folder.path):
        return True
    tuned = re.fullmatch(r"(.*[/\\])(bestModel|subModels[/\\](fold\d+[/\\])?\d+)", folder.path)
    if not tuned:
        return False
    try:  # Users too name a folder "bestModel".
        with Folder(folder.spark, tuned[1]).reading(*_VALIDATORS):
            return True
    except ValueError:
        return False


class StageReader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> Any:
        folder = Folder(self.sparkSession, os.fspath(path))
        name = shoal_name(self.kind)
        with folder.reading(name, name.replace("shoal", "org.apache.spark", 1)) as metadata:
            if metadata["class"] != name and issubclass(self.kind, Model) and not self.kind._spark_name:
                # A classifier that Spark fitted stays Spark's.
                return DefaultParamsReader.loadParamsInstance(folder.path, folder.spark)
            stage = self.kind._read(folder, metadata)._resetUid(metadata["uid"])
            for key, assign in ("defaultParamMap", stage._setDefault), ("paramMap", stage._set):
                # Some of the JVM's params have no counterpart in PySpark.
                assign(
                    **{name: value for name, value in metadata.get(key, {}).items() if stage.hasParam(name)}
                )
            return stage
