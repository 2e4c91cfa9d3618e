"""Naive Bayes for counts and for yes-or-no columns."""

from typing import Any

import numpy as np

from shoal.checks import check_array, check_number
from shoal.classify.bayes.model import NaiveBayes, check_amounts, log, priors_of
from shoal.classify.bayes.passes import Counting, CountScorer, Tables
from shoal.classify.products import LinearScorer

#: Stands in for an alpha of zero, under which a row could be impossible in every class.
_LEAST_ALPHA = 1e-10


class _CountingBayes(NaiveBayes):
    _stored = (*NaiveBayes._stored, "feature_count_", "class_log_prior_", "feature_log_prob_")

    alpha: Any
    fit_prior: bool
    class_prior: Any

    def _measure(self) -> Counting:
        raise NotImplementedError

    def _log_probabilities(self, counts: np.ndarray, weights: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return (self.feature_count_.copy(),)

    def _keep(self, tables: Tables) -> None:
        super()._keep(tables)
        self._check_flags("fit_prior")
        alpha = np.asarray(self.alpha, np.float64)
        check_amounts("alpha", alpha, (self.n_features_in_,) if alpha.ndim else ())
        factors, self.feature_count_ = tables.classes.factors(self.class_weight), tables.arrays[0]
        weights, counts = self.class_count_ * factors, self.feature_count_ * factors[:, None]
        self.feature_log_prob_ = self._log_probabilities(
            counts, weights, np.where(alpha, alpha, _LEAST_ALPHA)
        )
        shares = weights if self.fit_prior else np.ones(len(weights))
        self.class_log_prior_ = log(priors_of("class_prior", self.class_prior, shares))

    def _check_stored(self) -> None:
        super()._check_stored()
        self._measure()
        shape = len(self.classes_), self.n_features_in_
        check_amounts("feature_count_", self.feature_count_, shape)
        check_array("feature_log_prob_", self.feature_log_prob_, shape)
        check_array("class_log_prior_", np.maximum(self.class_log_prior_, 0), (len(self.classes_),))
        if self.feature_log_prob_.max() > 0 or self.class_log_prior_.max() == -np.inf:
            raise ValueError("feature_log_prob_ and class_log_prior_ must be logarithms of probabilities")

    def _check_shape(self) -> None:
        """Users assign to the arrays, and the kernels trust their shapes. A whole check is slow on text."""
        if self.feature_log_prob_.shape != (len(self.classes_), self.n_features_in_):
            self._check_stored()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # The common checks' measurements are not counts.
        return tags


class MultinomialNB(_CountingBayes):
    """Naive Bayes for counts, such as of words, on arrays, sparse matrices, tables, files and Spark.

    Parameters
    ----------
    alpha : float or array of shape (n_features,)
        Added to every class's count of each column (Lidstone smoothing).
    fit_prior : bool
        Whether the priors are the classes' shares of the weight, or equal.
    class_prior : array of shape (n_classes,) or None
        Priors to use instead.
    class_weight : None, "balanced" or a dictionary from labels to factors
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of shape (n_classes,)
    feature_count_, feature_log_prob_ : float64 arrays of shape (n_classes, n_features)

    Examples
    --------
    >>> model = MultinomialNB().fit([[3, 0], [2, 1], [0, 4]], ["ham", "ham", "spam"])
    >>> model.predict([[1, 5]]).tolist()
    ['spam']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _measure(self) -> Counting:
        return Counting()

    def _log_probabilities(self, counts: np.ndarray, weights: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        counts += alpha
        counts /= counts.sum(axis=1, keepdims=True)
        return np.log(counts, out=counts)

    def _scorer(self) -> LinearScorer:
        self._check_shape()
        return LinearScorer(self.feature_log_prob_, self.class_log_prior_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class BernoulliNB(_CountingBayes):
    """Naive Bayes for yes-or-no columns, in which a no is evidence too.

    Parameters
    ----------
    alpha : float or array of shape (n_features,)
        Added to every class's counts of yes and of no in each column.
    binarize : float or None
        A value above this is a yes. None takes values from 0 to 1 as they are.
    fit_prior, class_prior, class_weight, n_jobs
        As for `MultinomialNB`, whose attributes it has too.

    Examples
    --------
    >>> model = BernoulliNB().fit([[1, 0], [1, 0], [0, 1]], ["ham", "ham", "spam"])
    >>> model.predict([[0, 7]]).tolist()
    ['spam']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _measure(self) -> Counting:
        return Counting(
            None if self.binarize is None else check_number("binarize", self.binarize, -np.inf), 1
        )

    def _log_probabilities(self, counts: np.ndarray, weights: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        counts += alpha
        counts /= weights[:, None] + 2 * alpha
        return np.log(np.minimum(counts, 1, out=counts), out=counts)

    def _scorer(self) -> CountScorer:
        self._check_shape()
        log_no = np.exp(self.feature_log_prob_)
        np.log(np.maximum(np.subtract(1, log_no, log_no), np.finfo(float).epsneg, out=log_no), log_no)
        intercept = self.class_log_prior_ + log_no.sum(axis=1)
        log_odds = np.subtract(self.feature_log_prob_, log_no, log_no)
        return CountScorer(self._measure(), LinearScorer(log_odds, intercept))
