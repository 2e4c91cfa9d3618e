"""Large data: a graph over landmarks, woven from the rows that lie between them (after Huang et al. 2020)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.kmeans.seeding import representative_sample
from shoal.cluster.spectral.anchors import Nearby, searchable, shares
from shoal.cluster.spectral.graphs import by_row, distinct
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows
from shoal.data.sampling import sample_limit
from shoal.kernels.draws import subseed

_ROWS_A_LANDMARK = 20
_SETTLE = Stopping(max_iter=5, tol=0.0)


def choose_landmarks(data: Dataset, count: int, seed: int) -> tuple[Rows, bool]:
    """At most `count` landmarks, and whether they are simply all the distinct rows of a sample.

    They are k-means centres of the sample. Wide sparse rows stand for themselves, since centres are dense.
    """
    size = min(_ROWS_A_LANDMARK * count, max(sample_limit(data), 2 * count))
    sample = representative_sample(data, count, subseed(seed, "sample"), size)
    sample = sample.take(np.flatnonzero(sample.weights > 0))
    points, masses, _ = distinct(Block(searchable(sample.rows), weight=sample.weight))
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
class Grams:
    #: For each tie, ZᵀWZ: Z holds the rows' shares, and W their weights.
    matrices: list[Any]
    #: The weight of the rows that are nearest to each landmark.
    masses: np.ndarray

    def merge(self, later: Self) -> Self:
        self.matrices = [a + b for a, b in zip(self.matrices, later.matrices, strict=True)]
        self.masses += later.masses
        return self


@dataclass(frozen=True)
class Weave:
    """One pass for the graphs of all the ties."""

    nearby: Nearby
    ties: tuple[Tie, ...]

    def __call__(self, block: Block) -> Grams:
        found, p = self.nearby(block), len(self.nearby.index)
        roots, matrices = np.sqrt(block.weights)[:, None], []
        for tie in self.ties:
            links = by_row(
                found.indices[:, : tie.count], tie.shares(found.squared[:, : tie.count]) * roots, p
            )
            matrices.append(links.T.tocsr() @ links)
        return Grams(matrices, np.bincount(found.indices[:, 0], block.weights, p))
