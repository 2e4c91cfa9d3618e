"""Naive Bayes as a stage."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from pyspark.ml import classification as spark
from pyspark.ml.linalg import DenseMatrix, DenseVector

from shoal.dropin import bayes
from shoal.dropin.labels import count_classes
from shoal.dropin.rows import Training
from shoal.ml.classifiers import ProbabilisticModel, as_spark_matrix
from shoal.ml.stages import EstimatorStage


class NaiveBayesModel(ProbabilisticModel, spark._NaiveBayesParams):
    """It predicts labels. Spark's predicts their ranks, which differ if a class has no training rows."""

    _model: bayes.Bayes

    @property
    def pi(self) -> DenseVector:
        return DenseVector(self._model.pi.copy())

    @property
    def theta(self) -> DenseMatrix:
        return as_spark_matrix(self._model.theta)

    @property
    def sigma(self) -> DenseMatrix:
        return as_spark_matrix(self._model.sigma)

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self._model).items() if name != "scorer"}

    @classmethod
    def _of_arrays(cls, **arrays: np.ndarray) -> Self:
        return cls(bayes.Bayes(str(arrays.pop("kind")), **arrays))


class NaiveBayes(EstimatorStage, spark.ProbabilisticClassifier, spark._NaiveBayesParams):
    """Multinomial, Bernoulli or Gaussian naive Bayes."""

    def _model_of(self, training: Training) -> NaiveBayesModel:
        model = bayes.fit(training, self.getModelType(), self.getSmoothing())
        count_classes(model.labels, None)
        return NaiveBayesModel(replace(model, labels=model.labels.astype(np.float64)))
