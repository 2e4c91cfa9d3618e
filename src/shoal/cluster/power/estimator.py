"""The power iteration clustering estimator."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_choice, check_count, check_number, seed_from
from shoal.cluster.base import warn_if_clusters_are_empty
from shoal.cluster.power.edges import open_graph
from shoal.cluster.power.fit import Result, Settings, fit_power
from shoal.cluster.power.inputs import as_edge_table
from shoal.data.request import Request
from shoal.estimator import Estimator
from shoal.progress import Progress

#: Communities take a few dozen iterations, but a long thin graph takes about as many as it is long.
_USUAL_MAX_ITER = 2000


class PowerIterationClustering(Estimator):
    """Communities in a graph whose edges lie in memory, in files or on Spark (Lin and Cohen 2010).

    Edges are undirected, repeated ones add up, and self-loops are dropped. Ids are any integers or strings.

    Parameters
    ----------
    n_clusters : int
    n_vectors : int or "auto"
        How many orthogonal vectors to iterate at once. "auto" is a few more than `n_clusters`. 1, with
        `regularization=0`, is the paper's method.
    regularization : float or "auto"
        The share of the mean degree that is added to every degree, so that dangling vertices and tiny
        components do not take a cluster each. "auto" is 1, and 0.05 for a mesh or a long thin shape.
    init : "random" or "degree"
        "degree" starts the first vector from the vertices' degrees.
    max_iter : int
        The most iterations. Each is one pass over the edges.
    tol : float
        Stop when `change_` falls below this.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each iteration. A true result stops the fit.

    Attributes
    ----------
    ids_ : array of shape (n_vertices,), every id once, sorted
    labels_ : int32 array of shape (n_vertices,); -1 for a vertex with no similarity to any other
    embedding_ : float64 array with a row for each vertex, which k-means grouped; a model file leaves it out
    cluster_sizes_ : float64 array of shape (n_clusters,), each cluster's vertices
    n_edges_ : int, the rows or stored entries that were read
    change_ : float, about the angle that the vectors have still to turn
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> edges = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "x"), ("x", "y"), ("y", "z"), ("z", "x")]
    >>> model = PowerIterationClustering(n_clusters=2, random_state=0).fit(edges)
    >>> model.ids_[model.labels_ == model.labels_[0]].tolist()
    ['a', 'b', 'c']
    """

    _stored = ("ids_", "labels_", "cluster_sizes_", "n_edges_", "change_", "n_iter_", "converged_")
    _needs = Request(carry="all")
    _uses_blas = True

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_vectors: int | str = "auto",
        regularization: float | str = "auto",
        init: str = "random",
        max_iter: int = _USUAL_MAX_ITER,
        tol: float = 0.01,
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_vectors = n_vectors
        self.regularization = regularization
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def fit(
        self, edges: Any, y: Any = None, sample_weight: Any = None, *, columns: Sequence[str] | None = None
    ) -> Self:
        """Group the vertices.

        `edges` has rows of source, target and perhaps similarity, or is a square sparse matrix. `columns`
        names them in a table where neither their names nor their order does. `sample_weight` counts each
        edge so many times.
        """
        settings = self._settings()
        table, size = as_edge_table(edges)
        with self._fitting(table, sample_weight=sample_weight) as data:
            self.n_edges_ = data.n_rows
            counts = sample_weight if isinstance(sample_weight, str) else None
            with open_graph(data, columns, size, counts) as graph:
                self._keep(fit_power(graph, settings, self._watcher(self.callback, objective="change_")))
            _ = self.cluster_sizes_, self.embedding_
            del self._result  # It holds the edges.
        if n_alone := np.count_nonzero(self.labels_ < 0):
            subject = "1 vertex has" if n_alone == 1 else f"{n_alone:,} vertices have"
            warnings.warn(f"{subject} no edge to another vertex, and so the label -1", stacklevel=2)
        # Under a lower limit, stopping early is what was asked for.
        if not self.converged_ and self.n_iter_ >= _USUAL_MAX_ITER:
            message = (
                f"the vectors had not settled after max_iter={self.max_iter}, so the groups are approximate"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        warn_if_clusters_are_empty(self.cluster_sizes_, converged=False)
        return self

    def fit_predict(
        self, edges: Any, y: Any = None, sample_weight: Any = None, *, columns: Sequence[str] | None = None
    ) -> np.ndarray:
        """Fit, and give the cluster of each of `ids_`."""
        return self.fit(edges, sample_weight=sample_weight, columns=columns).labels_

    def _settings(self) -> Settings:
        k = check_count("n_clusters", self.n_clusters)
        check_choice("init", self.init, ("random", "degree"))
        usual = (k + 7) // 4 * 4  # At least four spare ones, in whole steps of the kernel.
        return Settings(
            k,
            usual if self.n_vectors == "auto" else check_count("n_vectors", self.n_vectors),
            None if self.regularization == "auto" else check_number("regularization", self.regularization),
            self.init,
            check_count("max_iter", self.max_iter),
            check_number("tol", self.tol),
            seed_from(self.random_state),
        )

    def _keep(self, result: Result) -> None:
        self._result, self.ids_ = result, result.graph.ids
        self.change_, self.n_iter_, self.converged_ = result.iterate.change, result.n_iter, result.converged

    # A callback's model runs k-means only if it is asked for these.

    @cached_property
    def labels_(self) -> np.ndarray:
        return self._result.labels

    @cached_property
    def embedding_(self) -> np.ndarray:
        return self._result.iterate.embedding

    @cached_property
    def cluster_sizes_(self) -> np.ndarray:
        return np.bincount(self.labels_ + 1, minlength=self.n_clusters + 1)[1:].astype(np.float64)

    def _check_stored(self) -> None:
        check_array("cluster_sizes_", self.cluster_sizes_, (check_count("n_clusters", self.n_clusters),))
        check_array("labels_", self.labels_, (None,), np.int32)
        if self.ids_.shape != self.labels_.shape:
            raise ValueError("its ids and labels differ in number")
        if self.labels_.min() < -1 or self.labels_.max() >= self.n_clusters:
            raise ValueError("its labels name clusters that it does not have")
