"""What makes a Python class a Spark ML stage. The Params themselves are inherited from PySpark."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DecimalType

from shoal.data.block import RowFunction
from shoal.data.request import Request
from shoal.data.spark.selection import column_named
from shoal.data.spark.source import SparkSource, with_new_columns
from shoal.dropin.folders import Folder
from shoal.dropin.rows import Training, answers_for_one
from shoal.ml.saving import StageReader, StageWriter, describe


class Stage(Params, MLWritable, MLReadable):
    """Takes its Params by name, has a setter for each, and saves and loads."""

    #: The JVM class whose folders are the same as this one's, if there is one.
    _spark_name: ClassVar[str | None] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in dir(cls):
            setter = f"set{name[0].upper()}{name[1:]}"
            if isinstance(getattr(cls, name, None), Param) and not hasattr(cls, setter):
                setattr(cls, setter, _setter(name))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        if self.hasParam("seed"):
            self._setDefault(seed=0)  # PySpark's default differs in every process.
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        for name in params:
            if not self.hasParam(name):
                raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")
            if params[name] is None:
                self.clear(self.getParam(name))
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def write(self) -> StageWriter:
        return StageWriter(self)

    @classmethod
    def read(cls) -> StageReader:
        return StageReader(cls)

    def _write(self, folder: Folder, class_name: str) -> None:
        folder.write_metadata(describe(self, folder, class_name))

    @classmethod
    def _read(cls, folder: Folder, metadata: dict[str, Any]) -> Self:
        return cls()

    def _value(self, name: str) -> Any:
        """The Param's value, or None if it has none or the stage lacks it."""
        return self.getOrDefault(name) if self.hasParam(name) and self.isDefined(name) else None

    def _column(self, frame: DataFrame, param: str) -> Any:
        """The name of the frame's column that the Param means, or None. Spark ignores case."""
        name = self._value(param)
        if not name or name in frame.columns:
            return name or None
        for column in frame.columns:
            if column.lower() == name.lower():
                return column
        raise ValueError(f"{param} is {name!r}, but the DataFrame's columns are {', '.join(frame.columns)}")


def _setter(name: str) -> Callable[[Stage, Any], Stage]:
    def set_value(self: Stage, value: Any) -> Stage:
        return self._set(**{name: value})

    set_value.__doc__ = f"Set `{name}`."
    return set_value


class EstimatorStage(Stage, Estimator):
    def _model_of(self, training: Training) -> "ModelStage":
        raise NotImplementedError

    def _fit(self, dataset: DataFrame) -> "ModelStage":
        columns = [self._column(dataset, param) for param in ("featuresCol", "labelCol", "weightCol")]
        training = Training(_with_plain_label(dataset, columns[1]), *columns)
        model = self._copyValues(self._model_of(training)._resetUid(self.uid))
        model._fitted_as = model.copy(), dataset
        return model


def _with_plain_label(dataset: DataFrame, label: str | None) -> DataFrame:
    """Databases give their whole numbers as decimals, which Spark reads as doubles."""
    if label is None or not isinstance((field := dataset.schema[label]).dataType, DecimalType):
        return dataset
    return dataset.withColumn(label, column_named(label).cast("double").alias(label, metadata=field.metadata))


class ModelStage(Stage, Model):
    """A model whose row function gives outputs named as the Params that name their columns, less "Col"."""

    _allows_nan: ClassVar[bool] = False
    #: For the summary: the model before any setter was called, and its training rows. A loaded one has none.
    _fitted_as: tuple[Any, DataFrame] | None = None

    def __init__(self, model: Any = None) -> None:
        super().__init__()
        self._model = model

    @property
    def numFeatures(self) -> int:
        return self._model.n_features

    def predict(self, value: Any) -> Any:
        """The prediction for one vector."""
        return self._answer(value, "prediction")

    def __repr__(self) -> str:
        return f"{type(self).__name__}: uid={self.uid}, numFeatures={self.numFeatures}"

    def _outputs(self) -> dict[str, dict[str, Any]]:
        """Each output that the model has, in the order of the columns, with its `ml_attr` metadata."""
        raise NotImplementedError

    def _function(self, *outputs: str) -> RowFunction:
        raise NotImplementedError

    def _answer(self, value: Any, output: str) -> Any:
        return answers_for_one(self._function(output), self.numFeatures, value, self._allows_nan)[output]

    def _expressions(self, dataset: DataFrame, function: RowFunction) -> dict[str, Column]:
        request = Request(n_features=self.numFeatures, allow_nan=self._allows_nan, estimator=self.uid)
        return SparkSource(dataset, (self._column(dataset, "featuresCol"),)).outputs(request, function)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        attributes = self._outputs()
        names = {output: name for output in attributes if (name := self._value(f"{output}Col"))}
        if not names:
            return dataset
        computed = self._expressions(dataset, self._function(*names))
        dataset = with_new_columns(dataset, {name: computed[output] for output, name in names.items()})
        for output, name in names.items():
            dataset = dataset.withColumn(
                name, column_named(name).alias(name, metadata={"ml_attr": attributes[output]})
            )
        return dataset


class Summarized(ModelStage):
    """A model that has a summary of its training rows, until it is saved."""

    # PySpark's search for Params would evaluate a `cached_property`.
    _summary: Any = None

    @property
    def hasSummary(self) -> bool:
        return self._fitted_as is not None

    @property
    def summary(self) -> Any:
        if self._fitted_as is None:
            raise RuntimeError(f"No training summary available for this {type(self).__name__}")
        if self._summary is None:
            model, dataset = self._fitted_as
            self._summary = model._training_summary(dataset)
        return self._summary

    def _training_summary(self, dataset: DataFrame) -> Any:
        raise NotImplementedError

    def _with_every_output(self) -> Self:
        """A summary needs the columns that the user turned off too."""
        unnamed = [
            f"{name}Col" for name in self._outputs() if name != "leaf" and not self._value(f"{name}Col")
        ]
        return self.copy()._set(**{param: f"{param}_{self.uid}" for param in unnamed})


def nominal(count: int) -> dict[str, Any]:
    return {"type": "nominal", "num_vals": count}


def vector_of(length: int) -> dict[str, Any]:
    return {"num_attrs": length}
