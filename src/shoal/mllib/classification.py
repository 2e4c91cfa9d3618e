"""`pyspark.mllib.classification`, whose documentation describes the arguments.

The model classes are PySpark's own, which hold nothing but arrays. The linear trainers find the optimum of
MLlib's objective, so they accept the arguments that steer its optimisers and have no use for them.
"""

from typing import Any

import numpy as np
from pyspark import RDD
from pyspark.mllib.classification import LogisticRegressionModel, NaiveBayesModel, SVMModel

from shoal.checks import check_choice, check_count
from shoal.dropin import bayes, linear
from shoal.dropin.passthrough import missing_names
from shoal.dropin.rows import Training

__getattr__ = missing_names(__name__)


def _objective(regParam: float, regType: str | None, intercept: bool, **more: bool) -> linear.Objective:
    check_choice("regType", regType, ("l2", "l1", "none", None))
    strength = regParam if regType in ("l2", "l1") else 0.0
    return linear.Objective(strength, float(regType == "l1"), bool(intercept), **more)


def _fit_as_sgd(
    data: RDD, regParam: float, regType: str | None, intercept: bool, hinge: bool
) -> tuple[Any, float]:
    """MLlib's gradient descent scales no column, and penalises the intercept."""
    unscaled = {"standardized": False, "skips_constants": False, "intercept_is_weight": True}
    objective = _objective(regParam, regType, intercept, hinge=hinge, **unscaled)
    model = linear.fit(Training(data, label="label"), objective, n_classes=2)
    return model.coef[0], model.intercept[0]


class LogisticRegressionWithLBFGS:
    @classmethod
    def train(
        cls,
        data: RDD,
        iterations: int = 100,
        initialWeights: Any = None,
        regParam: float = 0.0,
        regType: str | None = "l2",
        intercept: bool = False,
        corrections: int = 10,
        tolerance: float = 1e-6,
        validateData: bool = True,
        numClasses: int = 2,
    ) -> LogisticRegressionModel:
        """Logistic regression whose penalty is on standardised columns."""
        many = check_count("numClasses", int(numClasses), least=2) > 2
        objective = _objective(regParam, regType, intercept, pivot=many, intercept_is_weight=many)
        model = linear.fit(Training(data, label="label"), objective, int(numClasses), tolerance)
        if not many:
            return LogisticRegressionModel(model.coef[0], model.intercept[0], model.n_features, 2)
        rows: Any = np.column_stack([model.coef, model.intercept]) if intercept else model.coef
        return LogisticRegressionModel(rows[1:].ravel(), 0.0, model.n_features, numClasses)


class LogisticRegressionWithSGD:
    @classmethod
    def train(
        cls,
        data: RDD,
        iterations: int = 100,
        step: float = 1.0,
        miniBatchFraction: float = 1.0,
        initialWeights: Any = None,
        regParam: float = 0.01,
        regType: str | None = "l2",
        intercept: bool = False,
        validateData: bool = True,
        convergenceTol: float = 0.001,
    ) -> LogisticRegressionModel:
        """Logistic regression for two classes."""
        weights, bias = _fit_as_sgd(data, regParam, regType, intercept, hinge=False)
        return LogisticRegressionModel(weights, bias, len(weights), 2)


class SVMWithSGD:
    @classmethod
    def train(
        cls,
        data: RDD,
        iterations: int = 100,
        step: float = 1.0,
        regParam: float = 0.01,
        miniBatchFraction: float = 1.0,
        initialWeights: Any = None,
        regType: str | None = "l2",
        intercept: bool = False,
        validateData: bool = True,
        convergenceTol: float = 0.001,
    ) -> SVMModel:
        """A linear support vector machine with the hinge loss."""
        return SVMModel(*_fit_as_sgd(data, regParam, regType, intercept, hinge=True))


class NaiveBayes:
    @classmethod
    def train(cls, data: RDD, lambda_: float = 1.0) -> NaiveBayesModel:
        """Multinomial naive Bayes."""
        model = bayes.fit(Training(data, label="label"), "multinomial", lambda_)
        return NaiveBayesModel(model.labels, model.pi, model.theta)
