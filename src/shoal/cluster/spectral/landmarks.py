"""Large data: a graph over landmarks, woven from the rows that lie between them (after Huang et al. 2020)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.kmeans.seeding import representative_sample, with_missed_rows
from shoal.cluster.spectral.anchors import Nearby, searchable, shares
from shoal.cluster.spectral.graphs import by_row, distinct, gaussian, scaled, solidity
from shoal.cluster.spectral.neighbors import Index
from shoal.data.block import Block, Sums
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows
from shoal.data.sampling import sample_limit
from shoal.kernels.draws import subseed

#: Landmarks are evenly spaced, so their local scales can be narrower than those of rows.
_SHARPNESS = 1.5
#: As in `LocalScales`.
_THINNING = 2
_ROWS_A_LANDMARK = 20
_SETTLE = Stopping(max_iter=5, tol=0.0)


def choose_landmarks(data: Dataset, count: int, least: int, seed: int) -> tuple[Rows, bool]:
    """At most `count` landmarks, and whether they are simply all the distinct rows of a sample.

    They are k-means centres of the sample. Wide sparse rows stand for themselves, since centres are dense.
    """
    size = min(_ROWS_A_LANDMARK * count, max(sample_limit(data), 2 * count))
    sample = representative_sample(data, count, subseed(seed, "sample"), size)
    sample = sample.take(np.flatnonzero(sample.weights > 0))
    n_before = 0
    while True:
        points, masses, _ = distinct(Block(searchable(sample.rows), weight=sample.weight))
        if not n_before < len(points) < least:
            break
        # There are too few for the clusters, but the sample may have missed rare ones.
        n_before, sample = len(points), with_missed_rows(data, sample, points.to_dense(), seed)
    if len(points) <= count:
        return points, True
    # The sample favours rows far from the bulk, so an even draw from it reaches small, distant groups.
    start = points.take(np.random.default_rng(subseed(seed, "landmarks")).choice(len(points), count, False))
    if points.sparse:
        return start, False
    with MemoryDataset.of(Block(points, weight=masses), data.n_jobs) as rows:
        return DenseRows(lloyd(rows, start.to_dense(), _SETTLE).centers.values), False


@dataclass(frozen=True)
class Tie:
    """How a row divides itself among its `count` nearest landmarks."""

    count: int
    #: Shares fall with this power of the squared distance; 0 makes them equal.
    power: int = 2
    #: If given, they follow exp(-γd²) instead.
    gamma: float | None = None

    def shares(self, squared: np.ndarray) -> np.ndarray:
        if self.gamma is None:
            return shares(squared, self.power)
        weights = np.exp(-self.gamma * (squared - squared[:, :1]))
        return weights / weights.sum(axis=1, keepdims=True)


@dataclass
class Gram(Sums):
    #: ZᵀWZ, sparse: Z holds the rows' shares, and W their weights.
    matrix: Any
    #: The weight of the rows that are nearest to each landmark.
    masses: np.ndarray


@dataclass(frozen=True)
class Weave:
    nearby: Nearby
    tie: Tie

    def __call__(self, block: Block) -> Gram:
        found, p, span = self.nearby(block), len(self.nearby.index), np.s_[:, : self.tie.count]
        parts = self.tie.shares(found.squared[span]) * np.sqrt(block.weights)[:, None]
        links = by_row(found.indices[span], parts, p)
        return Gram(links.T.tocsr() @ links, np.bincount(found.indices[:, 0], block.weights, p))


def sharpened(gram: Any, index: Index, masses: np.ndarray) -> csr_array:
    """The landmarks' graph with local scales, and with lighter edges where the rows are sparse."""
    scales = np.sqrt(index.nearest(index.points, 6).squared[:, 1:]).mean(axis=1)
    edges = gram.tocoo()
    weights = gaussian(_squared_lengths(gram, index), scales[edges.row] * scales[edges.col] / _SHARPNESS)
    matrix = csr_array((edges.data * weights, edges.coords), shape=gram.shape)
    # On a surface, m rows in a cell of width h lie h / √m apart. That serves in other dimensions too.
    return scaled(matrix, solidity(scales / np.sqrt(masses), masses, _THINNING))


def _squared_lengths(graph: Any, index: Index) -> np.ndarray:
    """The squared distance between the two landmarks of each stored edge."""
    spans = [(first, min(first + 256, len(index))) for first in range(0, len(index), 256)]
    squared = [index.all_squared(index.points.slice(a, b))[graph[a:b].tocoo().coords] for a, b in spans]
    return np.concatenate(squared)
