"""The fuzzy c-means estimator."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_choice, check_count, check_number, seed_from
from shoal.cluster.base import check_cluster_count, given_centers, warn_if_clusters_are_empty
from shoal.cluster.centered import CenteredClusterer
from shoal.cluster.fuzzy.bezdek import Run
from shoal.cluster.fuzzy.fit import INITS, Search, fit_fuzzy
from shoal.cluster.fuzzy.passes import Memberships, Rule, Weigh
from shoal.cluster.kmeans.lloyd import Stopping
from shoal.cluster.kmeans.passes import Label
from shoal.cluster.metric import METRICS, in_metric
from shoal.progress import Progress


class FuzzyCMeans(CenteredClusterer):
    """Fuzzy c-means (Bezdek 1981): every row belongs to every cluster, by memberships that add up to 1.

    Parameters
    ----------
    n_clusters : int
    m : float above 1, or "auto"
        The fuzziness. Near 1 the result is k-means'; with many columns the usual 2 makes centres merge.
        "auto" is the largest value up to 2 that keeps them about as far apart as k-means does.
    metric : "euclidean" or "cosine"
        Under "cosine" a row of zeros moves no centre, and gets equal memberships and the label 0.
    init : "auto", "k-means++", "random" or array of shape (n_clusters, n_features)
        "auto" starts from k-means on a sample.
    n_init : int
        How many starts to keep the best of.
    max_iter : int
    tol : float
        Stop when the centres' squared steps add up to this share of the variance within clusters.
        With `init="auto"` and over 10,000 rows, also when a pass gains less than this share.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each iteration. A true result stops the fit.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, n_features)
    radii_ : float64 array of that shape, each column's deviation in each cluster under the weights u**m
    m_ : float, the fuzziness that was used
    labels_ : int32 array of shape (n_rows,), for data in memory
    cluster_sizes_ : float64 array of shape (n_clusters,), the total weight of the rows with each label
    objective_ : float, the weighted sum of u**m times the squared distance, or times 1 - cos
    partition_coefficient_ : float, the mean of a row's summed u², from 1 / n_clusters to 1 (crisp)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = FuzzyCMeans(n_clusters=2, random_state=0).fit([[0, 0], [1, 1], [9, 8], [8, 9]])
    >>> model.m_, model.predict_proba([[4.5, 4.5]]).round(2).tolist()
    (2.0, [[0.5, 0.5]])
    """

    _stored = (
        *("cluster_centers_", "radii_", "m_", "cluster_sizes_"),
        *("objective_", "partition_coefficient_", "n_iter_", "converged_"),
    )

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        metric: str = "euclidean",
        init: Any = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-5,
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. `sample_weight` is an array, or the name of one of a table's columns."""
        check_choice("metric", self.metric, METRICS)
        if named := isinstance(self.init, str):
            check_choice("init", self.init, INITS)
        m = None if self.m == "auto" else check_number("m", self.m, least=1, above=True)
        stopping = Stopping(check_count("max_iter", self.max_iter), check_number("tol", self.tol))
        n_init, seed = check_count("n_init", self.n_init), seed_from(self.random_state)
        with self._fitting(X, sample_weight=sample_weight) as given:
            k = check_cluster_count("n_clusters", self.n_clusters, given, copies=12)
            init = self.init if named else given_centers("init", self.init, k, given)
            watch = self._watcher(self.callback, objective="objective_")
            search = Search(in_metric(given, self.metric), k, seed, n_init, self._spherical)
            run, working_m = fit_fuzzy(search, m, init, stopping, watch)
            self._keep(run)
            if given.in_memory:
                self.labels_ = given.collect(Label(run.centers, self.metric))["prediction"]
        if working_m is None:
            warn_if_clusters_are_empty(self.cluster_sizes_, run.converged)
        else:
            message = (
                f"centres have merged at m={run.m:g}; they stay apart at m={working_m:g}, or use m='auto'"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any, return_probability: bool = False) -> Any:
        """Each row's nearest centre and, with `return_probability`, what `predict_proba` gives.

        Data in memory gives an array, or a pair of them. A Spark DataFrame or a scan gives its rows, lazily,
        with the columns `prediction` and `probability` added.
        """
        if return_probability:
            return self._annotate(
                X, Memberships(self._centers(), Rule.of(self.m_), self.metric, with_label=True)
            )
        return self._annotate(X, Label(self._centers(), self.metric))

    def predict_proba(self, X: Any) -> Any:
        """(n, n_clusters): each row's memberships. A row that lies on a centre belongs to it wholly."""
        return self._annotate(X, Memberships(self._centers(), Rule.of(self.m_), self.metric))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of X under these centres, so that higher is better."""
        with self._reading(X, sample_weight=sample_weight) as data:
            totals = in_metric(data, self.metric).run(Weigh(self._centers(), Rule.of(self.m_)))
        return -self._cost(totals.objective)

    def _keep(self, run: Run) -> None:
        totals = run.totals
        self.cluster_centers_, self.radii_ = run.centers.values, np.ascontiguousarray(totals.radii)
        self.m_, self.cluster_sizes_ = run.m, totals.sizes.copy()
        self.objective_ = self._cost(totals.objective)
        self.partition_coefficient_ = float(totals.sharpness / totals.sizes.sum())
        self.n_iter_, self.converged_ = run.n_iter, run.converged

    def _reorder(self, order: np.ndarray) -> None:
        self.cluster_centers_, self.radii_ = self.cluster_centers_[order], self.radii_[order]
        self.cluster_sizes_ = self.cluster_sizes_[order]

    def _check_stored(self) -> None:
        super()._check_stored()
        check_count("n_features_in_", self.n_features_in_)
        check_number("m_", self.m_, least=1, above=True)
        check_array("radii_", self.radii_, self.cluster_centers_.shape)
        check_array("cluster_sizes_", self.cluster_sizes_, self.cluster_centers_.shape[:1])
