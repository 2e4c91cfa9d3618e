"""Naive Bayes for measurements."""

from typing import Any

import numpy as np

from shoal.checks import check_array, check_number
from shoal.classify.bayes.model import NaiveBayes, check_amounts, log, priors_of
from shoal.classify.bayes.passes import GaussianScorer, Tables, measure_moments


class GaussianNB(NaiveBayes):
    """Naive Bayes in which each column is normal within each class, on arrays, tables, files and Spark.

    Parameters
    ----------
    priors : array of shape (n_classes,) or None
        The classes' probabilities, which sum to 1. None takes their shares of the weight.
    var_smoothing : float
        The share of a column's own variance that is added to each class's, so that units do not matter.
    class_weight : None, "balanced" or a dictionary from labels to factors
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : arrays of shape (n_classes,)
    theta_, var_ : float64 arrays of shape (n_classes, n_features)
        The means and the smoothed variances. A constant column has the variance 0, and is left out of scores.
    epsilon_ : float64 array of the same shape
        The smoothing in `var_`. A class of n rows that is constant in a column gets 1 / (n + 1) of the
        column's variance too, so that one unusual value does not rule the class out.

    Examples
    --------
    >>> model = GaussianNB().fit([[1.0], [1.2], [3.0], [3.4]], ["small", "small", "large", "large"])
    >>> model.predict([[1.3], [2.9]]).tolist()
    ['small', 'large']
    """

    _stored = (*NaiveBayes._stored, "class_prior_", "theta_", "var_", "epsilon_")

    def __init__(
        self,
        *,
        priors: Any = None,
        var_smoothing: float = 1e-9,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _measure(self) -> Any:
        check_number("var_smoothing", self.var_smoothing)
        return measure_moments

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.theta_.copy(), (self.var_ - self.epsilon_) * self.class_count_[:, None]

    def _keep(self, tables: Tables) -> None:
        super()._keep(tables)
        (means, squares), counts = tables.arrays, self.class_count_
        weights = counts * tables.classes.factors(self.class_weight)
        self.class_prior_ = priors_of("priors", self.priors, weights)
        if not np.isclose(self.class_prior_.sum(), 1):
            raise ValueError(f"priors must sum to 1, and these sum to {self.class_prior_.sum():g}")
        variances, shares = squares / np.where(counts > 0, counts, 1)[:, None], weights / weights.sum()
        gaps = means - means[shares.argmax()]  # Exactly zero in a constant column.
        overall = shares @ (variances + (gaps - shares @ gaps) ** 2)
        # Had one more row of a class differed as usual from its constant value, this would be its variance.
        self.epsilon_ = overall * (self.var_smoothing + (variances == 0) / (weights[:, None] + 1))
        self.theta_, self.var_ = means, variances + self.epsilon_

    def _scorer(self) -> GaussianScorer:
        self._check_stored()  # Users assign to the arrays, and the kernels trust their shapes.
        return GaussianScorer(log(self.class_prior_ * (self.class_count_ > 0)), self.theta_, self.var_)

    def _check_stored(self) -> None:
        super()._check_stored()
        k, d = len(self.classes_), self.n_features_in_
        check_array("theta_", self.theta_, (k, d))
        for name, shape in ("class_prior_", (k,)), ("var_", (k, d)), ("epsilon_", (k, d)):
            check_amounts(name, getattr(self, name), shape)
        if not self.class_prior_ @ self.class_count_:
            raise ValueError("every class with rows has the prior 0")
