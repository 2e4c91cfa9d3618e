"""What the classifiers share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from shoal.checks import check_choice
from shoal.classify.classes import Classes, encode, find_classes
from shoal.classify.scoring import CountHits, Predict, Probabilities, Scorer
from shoal.data.dataset import Dataset
from shoal.estimator import Estimator


class Classifier(ClassifierMixin, Estimator):
    """A classifier's `fit` opens its data with `_fitting_classes`, and its `_scorer` serves every answer."""

    _stored: ClassVar[tuple[str, ...]] = ("classes_",)

    class_weight: Any
    #: The labels of the rows that had weight, sorted.
    classes_: np.ndarray

    def predict(self, X: Any) -> Any:
        """Each row's class.

        Data in memory gives an array. A Spark DataFrame or a scan gives its rows, lazily, with the column
        `prediction` added.
        """
        return self._annotate(X, Predict(self._fitted_scorer(), self.classes_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted share of rows predicted rightly. `y` and `sample_weight` may name columns."""
        count = CountHits(self._fitted_scorer(), self.classes_)
        hits = self._run(X, count, self._target(X, y), sample_weight)
        if hits.weight == 0:
            raise ValueError("every sample weight is zero; at least one must be positive")
        return hits.right / hits.weight

    def _scorer(self) -> Scorer:
        raise NotImplementedError

    def _fitted_scorer(self) -> Scorer:
        self._require_fit()
        return self._scorer()

    @contextmanager
    def _fitting_classes(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Dataset, Classes]]:
        """Open X and set `classes_`. The rows have codes for targets, and `class_weight` in their weights."""
        with self._fitting(X, self._target(X, y), sample_weight) as given:
            classes = find_classes(given)
            self.classes_ = classes.labels
            yield encode(given, classes, self.class_weight), classes

    def _target(self, X: Any, y: Any) -> Any:
        """`y` as a column's name or a flat array. An open dataset brings its own."""
        if isinstance(X, Dataset) or isinstance(y, str):
            return y
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; "
                "give each row's class, or the name of the column that holds it"
            )
        target = np.asarray(y)
        if target.dtype.kind == "U" and isinstance(y, list | tuple) and not all(type(v) is str for v in y):
            target = np.array(y, object)  # NumPy would turn a NaN among words into the word "nan".
        if target.dtype.kind == "c":
            raise ValueError("Complex data not supported: the target must hold classes")
        if target.ndim == 2 and target.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected; it is read as y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            return target.ravel()
        return target

    def _check_flags(self, *names: str) -> None:
        for name in names:
            flag = getattr(self, name)
            check_choice(name, bool(flag) if isinstance(flag, np.bool_) else flag, (True, False))

    def _check_stored(self) -> None:
        labels = self.classes_
        if not (isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels) >= 2):
            raise ValueError("classes_ must be an array of at least two labels")
        if not (labels[:-1] < labels[1:]).all():
            raise ValueError("classes_ must be distinct and in order")


class ProbabilisticClassifier(Classifier):
    """A classifier that gives probabilities."""

    def predict(self, X: Any, return_probability: bool = False) -> Any:
        """Each row's likeliest class and, with `return_probability`, the probability of that class.

        Data in memory gives an array, or a pair of them. A Spark DataFrame or a scan gives its rows, lazily,
        with the columns `prediction` and `probability` added.
        """
        return self._annotate(X, Predict(self._fitted_scorer(), self.classes_, return_probability))

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability for each of `classes_`, in kind, under the name `probability`."""
        return self._annotate(X, Probabilities(self._fitted_scorer()))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of `predict_proba`, under the name `log_probability`."""
        return self._annotate(X, Probabilities(self._fitted_scorer(), log=True))
