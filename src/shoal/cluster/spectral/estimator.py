"""The spectral clustering estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_choice, check_count, check_enough_rows, check_number, seed_from
from shoal.cluster.base import Clusterer, warn_if_clusters_are_empty
from shoal.cluster.metric import METRICS, in_metric
from shoal.cluster.spectral.anchors import Given, Nearby, Place, Weigh, leading
from shoal.cluster.spectral.fit import Result, Settings, fit_spectral
from shoal.cluster.spectral.neighbors import Index
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.rows import Rows
from shoal.data.sparse import SparseRows
from shoal.progress import Progress

#: Each affinity, and the options that it has a use for.
_AFFINITIES = {
    "auto": ("n_neighbors", "scale_neighbor", "n_landmarks"),
    "rbf": ("n_neighbors", "gamma", "n_landmarks"),
    "nearest_neighbors": ("n_neighbors", "n_landmarks"),
    "precomputed": (),
}


class SpectralClustering(Clusterer):
    """Clusters of any shape, from the eigenvectors of a neighbour graph (Ng, Jordan and Weiss 2001).

    A small set of rows are the graph's vertices themselves. A large one is tied to k-means landmarks, in time
    that is linear in the rows. That holds for arrays, scanned files and Spark DataFrames alike.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the number from 2 to `max_clusters` at which the eigenvalues have their widest gap.
    max_clusters : int
    affinity : "auto", "rbf", "nearest_neighbors" or "precomputed"
        "auto" scales each distance by the spacing of the points at its ends (Zelnik-Manor and Perona 2004),
        tries a few sizes of neighbourhood, and keeps the one with the widest gap. With a `gamma` it is "rbf".
        For "precomputed", X is a square matrix of affinities, dense or sparse.
    n_neighbors : int or None
        The neighbours of each point or, on large data, the landmarks of each row.
    scale_neighbor : int or None
        The neighbour whose distance is a point's scale. With `n_neighbors` too, the graph is the paper's.
    gamma : float or None
        Of exp(-gamma * d²). None takes a width from the data.
    metric : "euclidean" or "cosine"
        Under "cosine", a row of zeros is no vertex, and gets the label 0.
    n_landmarks : int or None
        Use so many landmarks, whatever the data's size.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each graph that is tried. A true result stops the fit.

    Attributes
    ----------
    labels_ : int32 array of shape (n_rows,), for data in memory
    embedding_ : float64 array of shape (n_rows, n_clusters) with rows of length 1, for data in memory
    eigenvalues_ : float64 array of shape (n_clusters,), the largest of D^(-1/2) A D^(-1/2), descending
    n_clusters_ : int
    cluster_sizes_ : float64 array of shape (n_clusters,), each cluster's total weight
    gap_ : float, log(λₖ₊₁ / λₖ) of the Laplacian; above about 2 the clusters stand well apart
    gaps_ : dict from each number of clusters that was considered to its gap
    n_iter_ : int, the graphs that were tried
    converged_ : bool, whether the eigensolver did

    Examples
    --------
    >>> angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    >>> ring = np.c_[np.cos(angles), np.sin(angles)]
    >>> model = SpectralClustering(n_clusters="auto", random_state=0).fit(np.vstack([ring, 3 * ring]))
    >>> model.cluster_sizes_.tolist()
    [200.0, 200.0]
    """

    _stored = (
        *("anchors_", "anchor_vectors_", "embedded_centers_", "cluster_sizes_"),
        *("eigenvalues_", "gaps_", "n_iter_", "converged_"),
    )
    _uses_blas = True

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        max_clusters: int = 20,
        affinity: str = "auto",
        n_neighbors: int | None = None,
        scale_neighbor: int | None = None,
        gamma: float | None = None,
        metric: str = "euclidean",
        n_landmarks: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.scale_neighbor = scale_neighbor
        self.gamma = gamma
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. `sample_weight` is an array, or the name of one of a table's columns."""
        settings = self._settings()
        with self._fitting(X, sample_weight=sample_weight) as given:
            check_enough_rows("n_clusters", settings.least, given.n_rows)
            data = in_metric(given, self.metric)
            result = fit_spectral(data, settings, self._watcher(self.callback, objective="gap_"))
            self._keep(result)
            self._place_rows(data, result)
        self._warn(result)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's cluster, from the fitted points near it.

        A Spark DataFrame or a scan gives its rows, lazily, with the column `prediction` added. With
        `affinity="precomputed"`, X holds each new row's affinities to the fitted rows.
        """
        return self._annotate(X, self._place("prediction"))

    def embed(self, X: Any) -> Any:
        """Each row's place in the embedding, (n_rows, n_clusters), in kind as for `predict`."""
        return self._annotate(X, self._place("embedding"))

    @property
    def n_clusters_(self) -> int:
        return len(self.embedded_centers_)

    @property
    def gap_(self) -> float:
        return max(self.gaps_.values())

    def _settings(self) -> Settings:
        check_choice("affinity", self.affinity, _AFFINITIES)
        check_choice("metric", self.metric, ("euclidean",) if self.affinity == "precomputed" else METRICS)
        affinity = "rbf" if self.affinity == "auto" and self.gamma is not None else self.affinity
        options: dict[str, Any] = dict.fromkeys(["n_neighbors", "scale_neighbor", "gamma", "n_landmarks"])
        for name in options:
            if (value := getattr(self, name)) is None:
                continue
            if name not in _AFFINITIES[affinity]:
                raise ValueError(f"{name}={value!r} has no use with affinity={affinity!r}; leave it out")
            options[name] = (
                check_number(name, value, above=True) if name == "gamma" else check_count(name, value)
            )
        if isinstance(self.n_clusters, str):
            check_choice("n_clusters", self.n_clusters, ("auto",))
            least, most = 2, check_count("max_clusters", self.max_clusters, least=2)
        else:
            least = most = check_count("n_clusters", self.n_clusters)
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=least)
        return Settings(least, most, affinity, **options, seed=seed_from(self.random_state))

    def _keep(self, result: Result) -> None:
        found, nearby = result.partition, result.vertices.nearby
        points: Any = nearby and nearby.index.points
        self.anchors_: Any = None if nearby is None else points.arrays if points.sparse else points.values
        self.anchor_vectors_, self.embedded_centers_ = found.vectors, found.centers
        self.eigenvalues_, self.n_iter_, self.converged_ = found.eigenvalues, result.n_iter, found.converged
        self.cluster_sizes_ = np.bincount(found.labels, result.vertices.masses, len(found.centers))
        least = 2 if self.n_clusters == "auto" else len(found.centers)
        self.gaps_ = dict(enumerate(found.gaps.tolist(), start=least))

    def _place_rows(self, data: Dataset, result: Result) -> None:
        """Set what depends on every row: the sizes and, for data in memory, the labels and the embedding."""
        places, k = result.vertices.places, self.n_clusters_
        if places is not None:
            if data.in_memory:
                self.labels_ = result.partition.labels[places]
                self.embedding_ = leading(self.anchor_vectors_, k)[places]
            return
        place = self._place("prediction", finder=result.vertices.nearby)
        if data.in_memory:
            rows = data.collect(replace(place, outputs=("prediction", "embedding", "weight")))
            self.labels_, self.embedding_ = rows["prediction"], rows["embedding"]
            self.cluster_sizes_ = np.bincount(self.labels_, rows["weight"], k)
        else:
            self.cluster_sizes_ = data.run(Weigh(place)).weights

    def _warn(self, result: Result) -> None:
        k, n_pieces = self.n_clusters_, result.partition.n_pieces
        if isinstance(self.n_clusters, str) or k == self.n_clusters:
            warn_if_clusters_are_empty(self.cluster_sizes_, converged=False)
        else:
            warn_if_clusters_are_empty(np.arange(self.n_clusters) < k, converged=True)
        if n_pieces > k > 1:
            message = f"the graph has {n_pieces} connected components, so some share one of the {k} clusters"
            warnings.warn(message, stacklevel=3)
        if not self.converged_:
            message = "the eigensolver did not converge, so the clusters are approximate"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _place(self, output: str, finder: Nearby | Given | None = None) -> Place:
        self._require_fit()
        finder = finder or (Given() if self.anchors_ is None else Nearby(Index(self._anchor_rows())))
        return Place(finder, self.anchor_vectors_, self.embedded_centers_, self.metric == "cosine", (output,))

    def _anchor_rows(self) -> Rows:
        if isinstance(self.anchors_, tuple):
            values, indices, offsets = self.anchors_
            return SparseRows(values, indices, offsets, self.n_features_in_)
        return DenseRows(self.anchors_)

    def _reorder(self, order: np.ndarray) -> None:
        self.embedded_centers_, self.cluster_sizes_ = (
            self.embedded_centers_[order],
            self.cluster_sizes_[order],
        )

    def _check_stored(self) -> None:
        check_choice("metric", self.metric, METRICS)
        n_anchors = (
            self.n_features_in_
            if self.anchors_ is None
            else _count_anchors(self.anchors_, self.n_features_in_)
        )
        if self.anchors_ is not None and self._anchor_rows().first_unusable(allow_nan=False):
            raise ValueError("its anchors are too large to square")
        check_array("anchor_vectors_", self.anchor_vectors_, (n_anchors, None))
        check_array("embedded_centers_", self.embedded_centers_, (None, self.anchor_vectors_.shape[1]))
        for name in ("cluster_sizes_", "eigenvalues_"):
            check_array(name, getattr(self, name), (self.n_clusters_,))
        check_number("gap_", self.gap_, least=-np.inf)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags


def _count_anchors(anchors: Any, n_features: int) -> int:
    """The number of stored anchors, if they are fit for the kernels."""
    values = anchors[0] if isinstance(anchors, tuple) else anchors
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    if values is anchors:
        check_array("anchors_", values, (None, n_features), dtype)
        return len(values)
    _, indices, offsets = anchors
    check_array("anchors_", values, (values.size,), dtype)
    check_array("anchors_", indices, (values.size,), np.int32)
    check_array("anchors_", offsets, (None,), np.int64)
    ordered = offsets[0] == 0 and offsets[-1] == len(values) and (np.diff(offsets) >= 0).all()
    if not (ordered and len(offsets) > 1 and ((indices >= 0) & (indices < n_features)).all()):
        raise ValueError("its anchors point outside their arrays")
    return len(offsets) - 1
