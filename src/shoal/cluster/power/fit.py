"""A whole fit: degrees, a start, power iteration, and k-means on what it leaves."""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.kmeans.fit import fit_kmeans
from shoal.cluster.power.edges import Graph
from shoal.cluster.power.iterate import Iterate, one_vector, several_vectors
from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.kernels.draws import subseed
from shoal.progress import Watcher

#: The arrays of n x p numbers that an iteration holds at once.
_WORKING_COPIES = 10


@dataclass(frozen=True)
class Settings:
    k: int
    n_vectors: int
    regularization: float
    init: str
    max_iter: int
    tol: float
    seed: int


@dataclass(frozen=True)
class Result:
    ids: np.ndarray
    labels: np.ndarray
    n_iter: int
    change: float
    converged: bool


def fit_power(graph: Graph, settings: Settings, watch: Watcher | None = None) -> Result:
    n, k = len(graph.ids), settings.k
    graph.edges.require_memory(
        _WORKING_COPIES * 8 * n * max(min(settings.n_vectors, n), 4),
        f"{settings.n_vectors} vectors over {n:,} vertices, with their working copies,",
        "lower n_clusters or n_vectors, or allow more memory",
    )
    degrees = graph.times(np.ones((n, 1)))[:, 0]
    linked = degrees > 0
    if k > (n_linked := np.count_nonzero(linked)):
        others = f" that have an edge to another (of {n} in all)" * int(n_linked < n)
        raise ValueError(f"n_clusters={k} exceeds the graph's {n_linked} vertices{others}")
    start = _start(degrees, min(settings.n_vectors, n_linked), settings)
    raised = _regularized(degrees, settings.regularization)
    if settings.n_vectors == 1:
        iterates = one_vector(graph.times, raised, start)
    else:
        iterates = several_vectors(graph.times, raised, start, k)

    def result(iterate: Iterate, n_iter: int) -> Result:
        labels = np.full(n, -1, np.int32)
        labels[linked] = _group(iterate.embedding()[linked], settings, graph.edges.n_jobs)
        return Result(graph.ids, labels, n_iter, iterate.change, iterate.change < settings.tol)

    for n_iter, iterate in enumerate(iterates, start=1):
        stopped = watch is not None and watch(result(iterate, n_iter))
        if stopped or iterate.change < settings.tol or n_iter == settings.max_iter:
            break
    return result(iterate, n_iter)


def _start(degrees: np.ndarray, count: int, settings: Settings) -> np.ndarray:
    """Random vectors; with the degree start, the first is the degrees."""
    start = np.random.default_rng(subseed(settings.seed, "start")).normal(size=(len(degrees), count))
    if settings.init == "degree":
        start[:, 0] = degrees / degrees.max()
    return start * (degrees > 0)[:, None]


def _regularized(degrees: np.ndarray, share: float) -> np.ndarray:
    return degrees + share * degrees[degrees > 0].mean()


def _group(points: np.ndarray, settings: Settings, n_jobs: int | None) -> np.ndarray:
    rows = DenseRows(points)
    with MemoryDataset.of(Block(rows), n_jobs) as data:
        return rows.nearest(fit_kmeans(data, settings.k, subseed(settings.seed, "groups"), n_init=3).centers)
