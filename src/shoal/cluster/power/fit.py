"""A whole fit: degrees, a start, power iteration, and k-means on what it leaves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from shoal.cluster.power.edges import Graph
from shoal.cluster.power.iterate import Iterate, one_vector, several_vectors
from shoal.cluster.spectral.groups import embedded_centers, in_order_of_appearance
from shoal.kernels.draws import subseed
from shoal.progress import Watcher

#: The arrays of n x p numbers that an iteration holds at once.
_WORKING_COPIES = 10
#: The regularisation of a graph whose spectrum turns out crowded.
_LIGHT_SHARE = 0.05


@dataclass(frozen=True)
class Settings:
    k: int
    n_vectors: int
    #: None chooses.
    regularization: float | None
    init: str
    max_iter: int
    tol: float
    seed: int


@dataclass(frozen=True)
class Result:
    """Its labels are worked out when they are first read, so a callback that only watches costs nothing."""

    graph: Graph
    linked: np.ndarray
    settings: Settings
    iterate: Iterate
    n_iter: int

    @property
    def converged(self) -> bool:
        return self.iterate.change < self.settings.tol

    @cached_property
    def labels(self) -> np.ndarray:
        labels, points = np.full(len(self.linked), -1, np.int32), self.iterate.embedding[self.linked]
        centers = embedded_centers(points, None, self.settings.k, self.settings.seed, self.graph.edges.n_jobs)
        labels[self.linked] = in_order_of_appearance(points, centers)[1]
        return labels


def fit_power(graph: Graph, settings: Settings, watch: Watcher | None = None) -> Result:
    n, k = len(graph.ids), settings.k
    graph.edges.require_memory(
        _WORKING_COPIES * 8 * n * max(min(settings.n_vectors, n), 4),
        f"{settings.n_vectors} vectors over {n:,} vertices, with their working copies,",
        "lower n_clusters or n_vectors, or allow more memory",
    )
    degrees, squares = graph.degrees()
    linked = degrees > 0
    if k > (n_linked := int(linked.sum())):
        others = f" that have an edge to another (of {n} in all)" * (n_linked < n)
        raise ValueError(f"n_clusters={k} exceeds the graph's {n_linked} vertices{others}")
    iterates = _iterates(graph, degrees, _padding(degrees, squares), settings)
    for n_iter, iterate in enumerate(islice(iterates, settings.max_iter), start=1):
        result = Result(graph, linked, settings, iterate, n_iter)
        if (watch is not None and watch(result)) or result.converged:
            break
    return result


def _start(degrees: np.ndarray, settings: Settings) -> np.ndarray:
    """Random vectors; with the degree start, the first is the degrees."""
    shape = len(degrees), min(settings.n_vectors, int(np.count_nonzero(degrees)))
    start = np.random.default_rng(subseed(settings.seed, "start")).uniform(-1, 1, shape)
    if settings.init == "degree":
        start[:, 0] = degrees / degrees.max()
    return start * (degrees > 0)[:, None]


def _iterates(
    graph: Graph, degrees: np.ndarray, padding: np.ndarray, settings: Settings
) -> Iterator[Iterate]:
    start = _start(degrees, settings)
    share = 1.0 if settings.regularization is None else settings.regularization
    if settings.n_vectors == 1:
        yield from one_vector(graph.times, degrees + share * padding, start)
    for iterate in several_vectors(graph.times, degrees + share * padding, start, settings.k):
        yield iterate
        if iterate.crowded and settings.regularization is None:
            break
    # In a mesh or a long thin shape, padding outweighs the small gaps and pins the vectors to busy spots.
    yield from several_vectors(graph.times, degrees + _LIGHT_SHARE * padding, iterate.vectors, settings.k)


def _padding(degrees: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """What each degree would gain from as many more edges like its own as the mean vertex has.

    Without weights this is the mean degree (Qin and Rohe 2013). With them, it neither drowns a group whose
    edges are all light nor spares a pair with one heavy edge.
    """
    usable = squares > 0
    usual_edge = np.divide(squares, degrees, out=np.zeros_like(degrees), where=usable)
    return usual_edge * (np.mean(degrees[usable] / usual_edge[usable]) if usable.any() else 0)
