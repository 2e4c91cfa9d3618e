"""A whole fit: choose the vertices by the data's size, try a few graphs on them, and keep the clearest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from shoal.cluster.spectral.anchors import N_ANCHORS, Nearby, affinity_rows, searchable
from shoal.cluster.spectral.graphs import (
    Connectivity,
    FixedWidth,
    LocalScales,
    Neighborhood,
    distinct,
    scaled,
    without_self,
)
from shoal.cluster.spectral.landmarks import Tie, Weave, choose_landmarks, sharpened
from shoal.cluster.spectral.neighbors import FindNearest, Index, Neighbors
from shoal.cluster.spectral.partition import Partition, Task, partition
from shoal.cluster.spectral.pieces import ByAffinity, ByDistance
from shoal.data.block import Block, Listed
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows
from shoal.data.sampling import gather, sample_limit
from shoal.progress import Watcher

#: The most rows that get a graph of their own. Landmarks cover up to three columns well enough at half that.
_MOST_EXACT = 20_000
#: The most points between all of which "rbf" is computed.
_MOST_COMPLETE = 2000
_BYTES_A_POINT_AND_CLUSTER = 80
_BYTES_AN_EDGE = 70

#: From wide to narrow. Wide graphs see through noise, and narrow ones follow thin shapes.
_NEIGHBORHOODS = (
    LocalScales(30, 7, smooth=True, one_sided=0.3, thinning=2),
    LocalScales(14, 4, smooth=True, one_sided=0.2, thinning=2),
    LocalScales(8, 3, smooth=True, one_sided=0.1, thinning=1),
)

#: A narrower graph has wider gaps by chance, so each step down must gain this much.
_HANDICAP = 0.2
#: A gap this wide ends the search.
_DECISIVE = 4.0


@dataclass(frozen=True)
class Settings:
    #: The fewest and the most clusters.
    least: int
    most: int
    affinity: str
    n_neighbors: int | None
    scale_neighbor: int | None
    gamma: float | None
    n_landmarks: int | None
    seed: int


@dataclass(frozen=True)
class Vertices:
    masses: np.ndarray
    #: Built one at a time, when asked for.
    graphs: Iterator[csr_array]
    #: None where the affinities were given.
    nearby: Nearby | None
    #: Each row's vertex, where every row has one.
    places: np.ndarray | None


@dataclass(frozen=True)
class Result:
    vertices: Vertices
    partition: Partition
    #: The graphs that were tried.
    n_iter: int


def fit_spectral(data: Dataset, settings: Settings, watch: Watcher | None = None) -> Result:
    if settings.affinity == "precomputed":
        vertices = _given(data)
    elif settings.n_landmarks is None and data.n_rows <= _most_exact(data):
        vertices = _all_rows(data, settings)
    else:
        vertices = _landmarks(data, settings)
    n, best_score = len(vertices.masses), -np.inf
    what = f"the eigenvectors for {settings.most:,} clusters of {n:,} points, with their working copies,"
    data.require_memory(
        _BYTES_A_POINT_AND_CLUSTER * n * min(settings.most, n),
        what,
        "ask for fewer clusters or allow more memory",
    )
    for number, graph in enumerate(vertices.graphs):
        nearness = ByDistance(vertices.nearby.index.points) if vertices.nearby else ByAffinity(graph)
        most = min(settings.most, n if settings.least == settings.most else max(n // 4, 2), n)
        task = Task(min(settings.least, n), most, vertices.masses, nearness, settings.seed, data.n_jobs)
        trial = partition(graph, task)
        if (score := trial.gap - number * _HANDICAP) > best_score:
            best, best_score = trial, score
        result = Result(vertices, best, number + 1)
        # A graph in too many pieces has no fewer when it is narrower.
        if (watch is not None and watch(result)) or trial.gap > _DECISIVE or trial.n_pieces > most:
            break
    return result


def _most_exact(data: Dataset) -> int:
    return min(_MOST_EXACT if data.n_features > 3 else _MOST_EXACT // 2, sample_limit(data))


def _all_rows(data: Dataset, settings: Settings) -> Vertices:
    block = gather(data)
    counted = block if block.weights.all() else block.take(np.flatnonzero(block.weights))
    points, masses, places = distinct(replace(counted, rows=searchable(counted.rows)))
    graphs = _neighbor_graphs(points, masses, settings, data)
    return Vertices(masses, graphs, Nearby(Index(points)), places if counted is block else None)


def _neighbor_graphs(
    points: Rows, masses: np.ndarray, settings: Settings, data: Dataset
) -> Iterator[csr_array]:
    if len(points) == 1:
        yield csr_array((1, 1))
        return
    neighborhoods = _neighborhoods(settings, len(points))
    count = min(max(each.reach for each in neighborhoods) + 1, len(points))
    if count - 1 > _NEIGHBORHOODS[0].reach:  # The usual graph is bounded already, by `_most_exact`.
        what = f"the edges from {len(points):,} points to {count - 1:,} neighbours each"
        advice = "lower n_neighbors or allow more memory"
        data.require_memory(_BYTES_AN_EDGE * len(points) * count, what, advice)
    with MemoryDataset.of(Block(points), data.n_jobs) as rows:
        found = without_self(Neighbors(**rows.collect(FindNearest(Index(points), count))))
    for neighborhood in neighborhoods:
        graph = neighborhood.affinities(found)
        # An edge stands for one between every copy of its two ends.
        yield scaled(graph, masses / masses.max()) if np.ptp(masses) else graph


def _neighborhoods(settings: Settings, n: int) -> list[Neighborhood]:
    count, scale = settings.n_neighbors, settings.scale_neighbor
    if settings.affinity == "rbf":
        return [FixedWidth(count or (n if n <= _MOST_COMPLETE else 100), settings.gamma)]
    if settings.affinity == "nearest_neighbors":
        return [Connectivity(count or 10)]
    if count and scale:
        return [LocalScales(count, scale)]
    # Among few points, a neighbourhood must not outgrow a cluster.
    most = max(n // max(settings.least, 3), 2)
    fitted = [
        replace(
            each,
            n_neighbors=count or min(each.n_neighbors, most),
            scale_neighbor=scale or min(each.scale_neighbor, (most + 1) // 2),
        )
        for each in _NEIGHBORHOODS
    ]
    return list(dict.fromkeys(fitted))


def _landmarks(data: Dataset, settings: Settings) -> Vertices:
    count = min(settings.n_landmarks or max(1000, 20 * settings.most), data.n_rows)
    points, are_rows = choose_landmarks(data, count, settings.least, settings.seed)
    tie = _tie(settings)
    nearby = Nearby(Index(points), max(N_ANCHORS, tie.count))
    gram = data.run(Weave(nearby, tie))
    masses = np.maximum(gram.masses, 1e-9 * gram.masses.max())
    if are_rows:  # No rows lie between them to weave a graph from.
        graphs = _neighbor_graphs(points, masses, settings, data)
    elif settings.affinity == "auto":
        graphs = iter([sharpened(gram.matrix, nearby.index, masses)])
    else:
        graphs = iter([gram.matrix])
    return Vertices(masses, graphs, nearby, places=None)


def _tie(settings: Settings) -> Tie:
    count = settings.n_neighbors
    if settings.affinity == "nearest_neighbors":
        return Tie(count or 3, power=0)
    if settings.affinity == "rbf" and settings.gamma:
        # Two steps, from a row to a landmark and on to a row, make up the width that was asked for.
        return Tie(count or 20, gamma=2 * settings.gamma)
    return Tie(count or 3)


def _given(data: Dataset) -> Vertices:
    if data.n_rows != data.n_features:
        raise ValueError(
            f"a precomputed affinity matrix must be square, and this one has {data.n_rows} rows "
            f"and {data.n_features} columns"
        )
    if not data.schema.sparse:
        data.require_memory(48 * data.n_rows**2, "the graph of a dense matrix", "give it as a sparse one")
    parts = data.run(_affinities).items
    matrix = vstack([part for part, _ in parts], format="csr")
    masses = np.concatenate([weights for _, weights in parts])
    matrix = (matrix + matrix.T).tocsr()
    matrix = matrix - diags_array(matrix.diagonal())
    # A row of weight zero keeps a trace of its edges, so that it follows its neighbours.
    masses = np.maximum(masses, 1e-12 * masses.max())
    return Vertices(masses, iter([scaled(matrix, masses / masses.max())]), None, np.arange(data.n_rows))


def _affinities(block: Block) -> Listed:
    return Listed([(csr_array(affinity_rows(block), dtype=np.float64), block.weights)])
