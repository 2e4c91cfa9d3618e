"""The k-means estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from shoal.checks import check_choice, check_count, check_number, seed_from
from shoal.cluster.base import check_cluster_count, given_centers, warn_if_clusters_are_empty
from shoal.cluster.centered import HardClusterer
from shoal.cluster.kmeans.fit import INITS, fit_kmeans
from shoal.cluster.kmeans.lloyd import Run, Stopping
from shoal.cluster.kmeans.passes import Assign, Label
from shoal.cluster.metric import METRICS, in_metric
from shoal.data.request import Schema
from shoal.progress import Progress


class KMeans(HardClusterer):
    """Exact k-means on arrays, tables, scanned files and Spark DataFrames.

    Parameters
    ----------
    n_clusters : int
    init : "auto", "k-means++", "k-means||", "random" or array of shape (n_clusters, n_features)
        "auto" follows k-means++ with swaps that move centres from crowded regions to neglected ones.
        The others are followed by plain Lloyd iterations.
    n_init : int or "auto"
        How many starts to keep the cheapest of. "auto" is 10 for `init="random"`, and otherwise 1.
    max_iter : int
        The most iterations over all the rows.
    tol : float
        Stop when the centres' squared steps add up to this share of a column's mean variance. With
        `init="auto"` that is the variance within clusters, and over 10,000 rows the fit also stops when
        a pass lowers the cost by less than about this share.
    metric : "euclidean" or "cosine"
        "cosine" is spherical k-means. A row of zeros moves no centre, and gets the label 0.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each iteration. A true result stops the fit.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_rows,), for data in memory
    cluster_sizes_ : float64 array of shape (n_clusters,), each cluster's total weight
    inertia_ : float, the weighted sum of squared distances to the centres, or of 1 - cos
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = KMeans(n_clusters=2, random_state=0).fit([[0, 0], [1, 1], [9, 8], [8, 9]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[0.5, 0.5], [8.5, 8.5]], 2.0)
    """

    _stored = ("cluster_centers_", "cluster_sizes_", "inertia_", "n_iter_", "converged_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `sample_weight` is an array, or the name of one of a table's columns."""
        check_choice("metric", self.metric, METRICS)
        named = isinstance(self.init, str)
        if named:
            check_choice("init", self.init, INITS)
        usual_starts = 10 if named and self.init == "random" else 1
        n_init = usual_starts if self.n_init == "auto" else check_count("n_init", self.n_init)
        stopping = Stopping(check_count("max_iter", self.max_iter), check_number("tol", self.tol))
        seed = seed_from(self.random_state)
        with self._fitting(X, sample_weight=sample_weight) as given:
            k = check_cluster_count("n_clusters", self.n_clusters, given)
            init = self.init if named else given_centers("init", self.init, k, given)
            watch = self._watcher(self.callback, objective="inertia_")
            run = fit_kmeans(
                in_metric(given, self.metric), k, seed, init, n_init, stopping, self._spherical, watch
            )
            self._keep(run)
            if given.in_memory:
                self.labels_ = given.collect(Label(run.centers, self.metric))["prediction"]
        warn_if_clusters_are_empty(self.cluster_sizes_, run.converged)
        return self

    @classmethod
    def from_centers(cls, centers: Any, **parameters: Any) -> Self:
        """A model that predicts with centres that were found elsewhere."""
        model = cls(len(centers), **parameters)
        model.cluster_centers_ = np.array(centers, np.float64, ndmin=2)
        model.cluster_sizes_ = np.zeros(len(centers))
        model._note_input(Schema(model.cluster_centers_.shape[1], model.cluster_centers_.dtype))
        return model

    def _keep(self, run: Run) -> None:
        self.cluster_centers_, self.cluster_sizes_ = run.centers.values, run.totals.weights.copy()
        self.inertia_, self.n_iter_, self.converged_ = self._cost(run.cost), run.n_iter, run.converged

    def _reorder(self, order: np.ndarray) -> None:
        self.cluster_centers_, self.cluster_sizes_ = self.cluster_centers_[order], self.cluster_sizes_[order]

    def _label(self, with_distance: bool = False) -> Label:
        return Label(self._centers(), self.metric, with_distance)

    def _totals(self) -> Assign:
        return Assign(self._centers())
