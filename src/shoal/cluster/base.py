"""What the clustering estimators share."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_count, check_enough_rows
from shoal.data.dataset import Dataset, format_bytes
from shoal.estimator import Estimator


class Clusterer(ClusterMixin, Estimator):
    """A clusterer sets `labels_` when the data is in memory, and never collects them from files or Spark."""

    cluster_sizes_: np.ndarray

    def predict(self, X: Any) -> Any:
        raise NotImplementedError

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give each row's cluster in kind, as `predict` does."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def renumber(self, order: np.ndarray) -> None:
        """Give the number j to the cluster that is now `order[j]`."""
        self._require_fit()
        if sorted(order) != list(range(k := len(self.cluster_sizes_))):
            raise ValueError(f"order must hold each of the numbers 0 to {k - 1} once")
        self._reorder(order := np.asarray(order))
        if hasattr(self, "labels_"):
            self.labels_: np.ndarray = np.argsort(order).astype(np.int32)[self.labels_]

    def _reorder(self, order: np.ndarray) -> None:
        raise NotImplementedError


def check_cluster_count(name: str, k: Any, data: Dataset, copies: int = 4) -> int:
    """Refuse a k that the rows cannot fill, or for which a fit's `copies` of the centres are too large."""
    k = check_count(name, k)
    check_enough_rows(name, k, data.n_rows)
    n_bytes = 8 * k * data.n_features
    centers = f"{k:,} centres of {data.n_features:,} columns"
    what = f"{copies} working copies of {centers} ({format_bytes(n_bytes)} each)"
    data.require_memory(copies * n_bytes, what, f"lower {name}, drop unused columns or allow more memory")
    return k


def given_centers(name: str, init: Any, k: int, data: Dataset) -> np.ndarray:
    """A start that the user gave, as a float64 copy. A table with the data's columns is read by name."""
    names = data.schema.feature_names
    labels = [str(label) for label in getattr(init, "column_names", getattr(init, "columns", ()))]
    try:
        centers = np.array(init.toarray() if hasattr(init, "toarray") else init, np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name}={init!r} is neither a known name nor an array of centres") from None
    check_array(name, centers, (k, data.n_features))
    if names and sorted(labels) == sorted(names):
        places = {label: place for place, label in enumerate(labels)}
        centers = centers.take([places[column] for column in names], axis=1)
    return centers


def warn_if_clusters_are_empty(sizes: np.ndarray, converged: bool) -> None:
    if used := np.count_nonzero(sizes) * (not sizes.all()):
        cause = (
            f"the data has only {used} distinct rows" if converged else "the fit stopped before it settled"
        )
        warnings.warn(
            f"only {used} of the {len(sizes)} clusters have rows: {cause}", ConvergenceWarning, stacklevel=3
        )
