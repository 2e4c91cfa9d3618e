"""Logistic regression and the linear SVM as stages."""

import math
from typing import Any, Self

import numpy as np
from pyspark.ml import classification as spark
from pyspark.ml.linalg import DenseMatrix, DenseVector

from shoal.checks import check_choice, check_number
from shoal.data.block import RowFunction
from shoal.dropin import linear
from shoal.dropin.labels import Classify
from shoal.dropin.rows import Training
from shoal.ml.classifiers import (
    ClassifierModel,
    Evaluated,
    ProbabilisticModel,
    arity,
    as_spark_matrix,
    attribute_of,
)
from shoal.ml.stages import EstimatorStage

_BOUNDS = [f"{side}BoundsOn{part}" for side in ("lower", "upper") for part in ("Coefficients", "Intercepts")]


class _LinearModel(Evaluated, ClassifierModel):
    _model: linear.Linear

    @property
    def coefficients(self) -> DenseVector:
        return DenseVector(self._binomial().coef[0].copy())

    @property
    def intercept(self) -> float:
        return float(self._binomial().intercept[0])

    def _binomial(self) -> linear.Linear:
        if len(self._model.coef) > 1:
            raise ValueError("a multinomial model has a coefficientMatrix and an interceptVector instead")
        return self._model

    def _arrays(self) -> dict[str, Any]:
        return {"coef": self._model.coef, "intercept": self._model.intercept}

    @classmethod
    def _of_arrays(cls, **arrays: np.ndarray) -> Self:
        return cls(linear.Linear(**arrays))


class LogisticRegressionModel(_LinearModel, ProbabilisticModel, spark._LogisticRegressionParams):
    setThresholds = spark._LogisticRegressionParams.setThresholds

    @property
    def coefficientMatrix(self) -> DenseMatrix:
        return as_spark_matrix(self._model.coef)

    @property
    def interceptVector(self) -> DenseVector:
        return DenseVector(self._model.intercept.copy())

    def _function(self, *outputs: str) -> RowFunction:
        if len(self._model.coef) > 1:
            return super()._function(*outputs)
        threshold = check_number("threshold", self.getThreshold(), most=1)
        ends = {0.0: -math.inf, 1.0: math.inf}
        log_odds = ends[threshold] if threshold in ends else math.log(threshold / (1 - threshold))
        return Classify(self._model, outputs, cutoff=log_odds)

    def _summary_kind(self) -> tuple[str, tuple[str, ...]]:
        params = "probabilityCol", "predictionCol", "labelCol", "featuresCol", "weightCol"
        return "Binary" * (self.numClasses == 2) + "LogisticRegression", params


class LogisticRegression(EstimatorStage, spark.ProbabilisticClassifier, spark._LogisticRegressionParams):
    """The optimum of Spark's objective, whatever `maxIter` is."""

    setThresholds = spark._LogisticRegressionParams.setThresholds

    def _model_of(self, training: Training) -> LogisticRegressionModel:
        for name in _BOUNDS:
            if self._value(name) is not None:
                raise ValueError(f"shoal has no {name}; use pyspark.ml.classification.LogisticRegression")
        self._checkThresholdConsistency()
        check_choice("family", family := self.getFamily().lower(), ("auto", "binomial", "multinomial"))
        objective = linear.Objective(
            *(self.getRegParam(), self.getElasticNetParam(), self.getFitIntercept()),
            standardized=self.getStandardization(),
            softmax=family == "multinomial",
        )
        n_classes = 2 if family == "binomial" else arity(attribute_of(training, training.label))
        return LogisticRegressionModel(linear.fit(training, objective, n_classes, self.getTol()))


class LinearSVCModel(_LinearModel, spark._LinearSVCParams):
    def summary(self) -> Any:
        """A method here alone, as in PySpark."""
        return super().summary

    def _function(self, *outputs: str) -> RowFunction:
        return Classify(self._model, outputs, cutoff=self.getThreshold())

    def _summary_kind(self) -> tuple[str, tuple[str, ...]]:
        return "LinearSVC", ("rawPredictionCol", "predictionCol", "labelCol", "weightCol")


class LinearSVC(EstimatorStage, spark.Classifier, spark._LinearSVCParams):
    """The optimum of Spark's objective, whatever `maxIter` is."""

    def _model_of(self, training: Training) -> LinearSVCModel:
        settings = self.getRegParam(), 0.0, self.getFitIntercept()
        objective = linear.Objective(*settings, hinge=True, standardized=self.getStandardization())
        return LinearSVCModel(linear.fit(training, objective, 2, self.getTol()))
