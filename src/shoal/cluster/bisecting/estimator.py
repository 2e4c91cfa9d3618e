"""The bisecting k-means estimator."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_choice, check_count, check_number, seed_from
from shoal.cluster.base import check_cluster_count
from shoal.cluster.bisecting.fit import STRATEGIES, Growth, fit_bisecting
from shoal.cluster.bisecting.split import TwoMeans
from shoal.cluster.bisecting.tree import ClusterTree, Descend, LabelLeaf
from shoal.cluster.centered import HardClusterer
from shoal.cluster.metric import METRICS, in_metric
from shoal.data.centers import Centers
from shoal.progress import Progress


class BisectingKMeans(HardClusterer):
    """Clusters that form a tree: start with one, and split by 2-means (Steinbach, Karypis and Kumar 2000).

    `predict` descends the tree to the nearer child, which is not always towards the nearest centre.

    Parameters
    ----------
    n_clusters : int
        The fit ends with fewer, and a warning, if no cluster can be split.
    bisecting_strategy : "best_gain", "biggest_inertia", "largest_cluster" or "by_level"
        What splits next: the cluster whose split lowers the cost most, the costliest, the largest, or, as
        in Spark MLlib, the largest among those nearest the root.
    min_divisible_size : float
        Lighter clusters are not split: a weight if at least 1, and otherwise a share of all the weight.
    n_init : int
        The starts that are tried for each split.
    max_iter : int
        The most 2-means steps in a split.
    tol : float
        A split is finished when a step adds less than this share to its gain. The last passes over all the
        rows end when one lowers the cost by less than ten times this share.
    metric, random_state, n_jobs
        As in `KMeans`.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each split and each pass. A true result stops the fit.

    Attributes
    ----------
    cluster_centers_, labels_, cluster_sizes_, inertia_, n_iter_, converged_
        As in `KMeans`.
    tree_ : ClusterTree
        Every node's centre, size and cost, and the order of the splits.
    leaves_ : int64 array of shape (n_clusters,), each cluster's node

    Examples
    --------
    >>> model = BisectingKMeans(n_clusters=3, random_state=0).fit([[0], [1], [10], [11], [50]])
    >>> sorted(model.cut(2).cluster_centers_.ravel().tolist())
    [5.5, 50.0]
    """

    _stored = ("tree_", "leaves_", "n_iter_", "converged_")
    _records = (ClusterTree,)

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        bisecting_strategy: str = "best_gain",
        min_divisible_size: float = 0,
        n_init: int = 3,
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.bisecting_strategy = bisecting_strategy
        self.min_divisible_size = min_divisible_size
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree. `sample_weight` is an array, or the name of one of a table's columns."""
        check_choice("metric", self.metric, METRICS)
        check_choice("bisecting_strategy", self.bisecting_strategy, STRATEGIES)
        least = check_number("min_divisible_size", self.min_divisible_size)
        steps = check_count("n_init", self.n_init), check_count("max_iter", self.max_iter)
        two_means = TwoMeans(*steps, check_number("tol", self.tol), self._spherical)
        seed = seed_from(self.random_state)
        with self._fitting(X, sample_weight=sample_weight) as given:
            k = check_cluster_count("n_clusters", self.n_clusters, given, copies=8)
            data, watch = in_metric(given, self.metric), self._watcher(self.callback, objective="inertia_")
            least *= data.total_weight if least < 1 else 1
            self._keep(fit_bisecting(data, k, seed, self.bisecting_strategy, least, two_means, watch))
            if given.in_memory:
                self.labels_ = given.collect(self._label())["prediction"]
        if (found := len(self.leaves_)) < k and self.converged_:
            cause = "the rest are too small to split" if least else f"the data has only {found} distinct rows"
            warnings.warn(
                f"only {found} of {k} clusters were made: {cause}", ConvergenceWarning, stacklevel=2
            )
        return self

    def cut(self, n_clusters: int) -> Self:
        """The fitted model as it was with fewer clusters. Each is a union of this model's."""
        self._require_fit()
        if check_count("n_clusters", n_clusters) > len(self.leaves_):
            raise ValueError(f"n_clusters={n_clusters} exceeds the {len(self.leaves_)} clusters of the tree")
        model = copy.copy(self).set_params(n_clusters=n_clusters)
        model._keep(Growth(self.tree_.cut(n_clusters), self.n_iter_, self.converged_))
        if hasattr(self, "labels_"):
            cluster = np.zeros(len(self.tree_.centers), np.int32)
            cluster[model.leaves_] = np.arange(n_clusters)
            for left in range(2 * n_clusters - 1, len(cluster), 2):
                cluster[left : left + 2] = cluster[self.tree_.splits[left // 2]]
            model.labels_ = cluster[self.leaves_][self.labels_]
        return model

    def linkage(self) -> np.ndarray:
        """The tree as a matrix for `scipy.cluster.hierarchy.dendrogram`, over the clusters' numbers.

        A merge's height is the inertia with that split, and all later ones, undone.
        """
        self._require_fit()
        return self.tree_.linkage(self.leaves_) * [1, 1, self._cost(1.0), 1]

    def _keep(self, growth: Growth) -> None:
        self.tree_, self.n_iter_, self.converged_ = growth.tree, growth.n_iter, growth.converged
        self._set_leaves(growth.tree.leaves())

    def _set_leaves(self, leaves: np.ndarray) -> None:
        self.leaves_, self.inertia_ = leaves, self._cost(self.tree_.cost)
        self.cluster_centers_, self.cluster_sizes_ = self.tree_.centers[leaves], self.tree_.sizes[leaves]

    def _reorder(self, order: np.ndarray) -> None:
        self._set_leaves(self.leaves_[order])

    def _label(self, with_distance: bool = False) -> LabelLeaf:
        return LabelLeaf(self._centers(), self.metric, with_distance, tree=self.tree_, leaves=self.leaves_)

    def _totals(self) -> Descend:
        return Descend(Centers(self.tree_.centers), self.tree_.first_child)

    def _check_stored(self) -> None:
        check_array("leaves_", self.leaves_, (None,), np.int64)
        if not isinstance(self.tree_, ClusterTree) or sorted(self.leaves_) != sorted(self.tree_.leaves()):
            raise ValueError("its clusters are not the leaves of its tree")
        self._set_leaves(self.leaves_)
        super()._check_stored()
