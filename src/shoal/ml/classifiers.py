"""What the classifiers' stages share: label metadata, output columns, thresholds, summaries and saving."""

from typing import Any, Self

import numpy as np
from pyspark.ml import classification as spark
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.wrapper import JavaWrapper
from pyspark.sql import DataFrame
from pyspark.sql.utils import is_remote

from shoal.data.block import RowFunction
from shoal.dropin.folders import Folder
from shoal.dropin.labels import Classify
from shoal.dropin.rows import Training
from shoal.ml.stages import ModelStage, Summarized, nominal, vector_of


def arity(attribute: dict[str, Any]) -> int | None:
    """The number of values that a column's or a feature's metadata declares."""
    if attribute.get("type") == "binary":
        return 2
    return attribute.get("num_vals") or len(attribute.get("vals", ())) or None


def attribute_of(training: Training, column: str | None) -> dict[str, Any]:
    return training.rows.schema[column].metadata.get("ml_attr", {})


def as_spark_matrix(values: np.ndarray) -> DenseMatrix:
    return DenseMatrix(len(values), values.shape[1], values.flatten(), isTransposed=True)


class ClassifierModel(ModelStage, spark.ClassificationModel):
    @property
    def numClasses(self) -> int:
        return len(self._model.labels)

    def predictRaw(self, value: Any) -> DenseVector:
        return DenseVector(self._answer(value, "rawPrediction"))

    def __repr__(self) -> str:
        return super().__repr__().replace("numFeatures", f"numClasses={self.numClasses}, numFeatures")

    def _outputs(self) -> dict[str, dict[str, Any]]:
        vectors = [name for name in ("rawPrediction", "probability") if self.hasParam(f"{name}Col")]
        prediction = nominal(int(self._model.labels[-1]) + 1)
        return dict.fromkeys(vectors, vector_of(self.numClasses)) | {"prediction": prediction}

    def _function(self, *outputs: str) -> RowFunction:
        thresholds = self._value("thresholds")
        if thresholds is None:
            return Classify(self._model, outputs)
        if len(thresholds) != self.numClasses or min(thresholds) < 0 or thresholds.count(0) > 1:
            raise ValueError(
                f"thresholds={thresholds} must be {self.numClasses} positive numbers, of which one may be 0"
            )
        return Classify(self._model, outputs, thresholds=tuple(thresholds))

    def _arrays(self) -> dict[str, Any]:
        """What is saved, and what `_of_arrays` takes."""
        raise NotImplementedError

    @classmethod
    def _of_arrays(cls, **arrays: np.ndarray) -> Self:
        raise NotImplementedError

    def _write(self, folder: Folder, class_name: str) -> None:
        super()._write(folder, class_name)
        folder.write_arrays(self._arrays())

    @classmethod
    def _read(cls, folder: Folder, metadata: dict[str, Any]) -> Self:
        return cls._of_arrays(**folder.arrays())


class ProbabilisticModel(ClassifierModel, spark.ProbabilisticClassificationModel):
    def predictProbability(self, value: Any) -> DenseVector:
        return DenseVector(self._answer(value, "probability"))


class Evaluated(Summarized):
    """Spark's own summaries, over shoal's predictions."""

    def _training_summary(self, dataset: DataFrame) -> Any:
        return self._summarize(dataset, "TrainingSummary", getattr(self._model, "history", np.zeros(1)))

    def evaluate(self, dataset: DataFrame) -> Any:
        """A summary of the model's predictions on these rows."""
        return self._summarize(dataset, "Summary")

    def _summary_kind(self) -> tuple[str, tuple[str, ...]]:
        """The start of the summary classes' names, and the Params whose values their constructors take."""
        raise NotImplementedError

    def _summarize(self, dataset: DataFrame, suffix: str, history: np.ndarray | None = None) -> Any:
        if is_remote():
            raise RuntimeError(
                "a classifier's summary needs classic Spark; under Spark Connect, use an evaluator"
            )
        model, (prefix, params) = self._with_every_output(), self._summary_kind()
        # With no weights, Spark too names a column that is not there.
        arguments = [model._value(param) or param for param in params]
        if history is not None:
            double = dataset.sparkSession.sparkContext._gateway.jvm.double  # type: ignore[union-attr]
            arguments.append(JavaWrapper._new_java_array(history.tolist(), double))
        name = f"org.apache.spark.ml.classification.{prefix}{suffix}Impl"
        return getattr(spark, prefix + suffix)(
            JavaWrapper._new_java_obj(name, model.transform(dataset), *arguments)
        )
