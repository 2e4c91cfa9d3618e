"""What the naive Bayes estimators share."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from shoal.checks import check_array
from shoal.classify.base import ProbabilisticClassifier
from shoal.classify.bayes.passes import Tables, Tabulate
from shoal.classify.classes import Classes, codes_of, shown
from shoal.classify.scoring import JointLogProbabilities
from shoal.data.block import Block


class NaiveBayes(ProbabilisticClassifier):
    _stored = (*ProbabilisticClassifier._stored, "class_count_")

    #: Each class's total sample weight, before `class_weight`.
    class_count_: np.ndarray

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit in one pass. `y` and `sample_weight` are arrays, or the names of a table's columns."""
        measure = self._measure()
        with self._fitting(X, self._target(X, y), sample_weight) as data:
            tables = data.run(Tabulate(measure, data.memory))
            tables.classes.checked()
            self._keep(tables)
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the model, which becomes that of one fit on all the rows so far.

        A new class may turn up at any time. `classes` lists every label ahead of time, which a first batch of
        one class needs; a label outside it is then refused.
        """
        measure, target = self._measure(), self._target(X, y)
        if "n_features_in_" not in vars(self):
            with self._fitting(X, target, sample_weight) as data:
                tables = _declare(data.run(Tabulate(measure, data.memory)), classes)
                if len(tables.classes) == 1:
                    raise ValueError("the first batch has only one class; list all the labels in classes=")
                if classes is None:
                    tables.classes.checked()
                self._keep(tables)
            return self
        with self._reading(X, target, sample_weight) as data:
            added = _declare(data.run(Tabulate(measure, data.memory)), classes)
        # Weights stand in for the counts of rows. However light, an accepted class counts as repeated.
        rows = np.clip(self.class_count_, 3, 2**40).astype(np.int64)
        known = Classes(self.classes_, self.class_count_, rows)
        tables = Tables(known, self._arrays(), added.memory).merge(added)
        if classes is None and len(tables.classes) > len(known):
            tables.classes.checked()
        updated = copy.copy(self)  # An error leaves the model as it was.
        updated._keep(tables)
        self.__dict__ = updated.__dict__
        return self

    def predict_joint_log_proba(self, X: Any) -> Any:
        """log P(row, class) for each row and each of `classes_`, in kind, as `joint_log_probability`."""
        return self._annotate(X, JointLogProbabilities(self._fitted_scorer()))

    def _measure(self) -> Callable[[Block, np.ndarray, int], tuple[np.ndarray, ...]]:
        """Check the parameters, and say what the pass sums."""
        raise NotImplementedError

    def _arrays(self) -> tuple[np.ndarray, ...]:
        """A copy of what the passes have summed so far."""
        raise NotImplementedError

    def _keep(self, tables: Tables) -> None:
        self.classes_, self.class_count_ = tables.classes.labels, tables.classes.weights

    def _check_stored(self) -> None:
        super()._check_stored()
        check_amounts("class_count_", self.class_count_, (len(self.classes_),))


def _declare(tables: Tables, labels: Any) -> Tables:
    """Add the `labels` that have no rows yet."""
    if labels is None:
        return tables
    declared = Classes.listing(np.asarray(labels).ravel())
    empty = tuple(np.zeros((len(declared), array.shape[1])) for array in tables.arrays)
    merged = Tables(declared, empty, tables.memory).merge(tables)
    if len(merged.classes) > len(declared):
        stray = merged.classes.labels[codes_of(merged.classes.labels, declared.labels) < 0]
        raise ValueError(f"the target holds {shown(stray[0])}, which is not among the given classes")
    return merged


def check_amounts(name: str, amounts: np.ndarray, shape: tuple[int, ...]) -> None:
    check_array(name, amounts, shape)
    if (amounts < 0).any():
        raise ValueError(f"{name} holds a negative number")


def priors_of(name: str, given: Any, weights: np.ndarray) -> np.ndarray:
    """The classes' shares of `weights`, unless the user has given the priors."""
    if given is None:
        return weights / weights.sum()
    priors = np.array(given, np.float64)
    check_amounts(name, priors, weights.shape)
    if not priors.any():
        raise ValueError(f"{name} is zero for every class")
    return priors


def log(values: np.ndarray) -> np.ndarray:
    """A class with no weight gets minus infinity, and is never predicted."""
    with np.errstate(divide="ignore"):
        return np.log(values)
