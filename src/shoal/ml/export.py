"""Saving a fitted pipeline for a JVM that has no shoal."""

from typing import Any

from pyspark.ml.pipeline import PipelineModel, PipelineSharedReadWrite
from pyspark.ml.util import JavaMLWritable

from shoal.dropin.folders import Folder
from shoal.ml.saving import FolderWriter, describe


def save_for_spark(model: Any, path: str, overwrite: bool = False) -> None:
    """Save a `PipelineModel` with Spark's own classes alone, so that Scala's `PipelineModel.load` opens it.

    Its shoal stages must be clusterers.
    """
    _require_spark_classes(model)
    writer = _SparkWriter(model)
    (writer.overwrite() if overwrite else writer).save(path)


def _require_spark_classes(stage: Any) -> None:
    if isinstance(stage, PipelineModel):
        for each in stage.stages:
            _require_spark_classes(each)
    elif not (isinstance(stage, JavaMLWritable) or getattr(stage, "_spark_name", None)):
        raise ValueError(
            f"{stage.uid} exists only in Python; a JVM can load Spark's stages and shoal's clustering models"
        )


class _SparkWriter(FolderWriter):
    def saveImpl(self, path: str) -> None:
        _write(self.instance, Folder(self.sparkSession, path))


def _write(stage: Any, folder: Folder) -> None:
    if isinstance(stage, JavaMLWritable):
        stage.write().session(folder.spark).save(folder.path)
    elif isinstance(stage, PipelineModel):
        uids = [each.uid for each in stage.stages]
        metadata = describe(stage, folder, "org.apache.spark.ml.PipelineModel")
        folder.write_metadata(metadata | {"paramMap": {"stageUids": uids}})
        for index, each in enumerate(stage.stages):
            _write(
                each, folder / PipelineSharedReadWrite.getStagePath(uids[index], index, len(uids), "stages")
            )
    else:
        stage._write(folder, stage._spark_name)
