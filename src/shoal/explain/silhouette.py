"""Exact silhouettes (Rousseeuw 1987), from the sum of each row's distances to each cluster."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from shoal.data.block import Block, Sums
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.rows import Rows
from shoal.data.sampling import gather, sample_limit
from shoal.explain.labels import labels_of
from shoal.kernels.measures import add_products

_SUMS_BYTES = 16 << 20


def as_matrix(rows: Any) -> Any:
    """A NumPy or SciPy matrix in float64. The two multiply alike."""
    return (rows.to_scipy() if rows.sparse else rows.to_dense()).astype(np.float64)


def _side_by_side(matrix: Any) -> Any:
    return matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()


def _product(left: Any, right: Any) -> np.ndarray:
    """Always dense. SciPy would first build it sparse, at three times the cost."""
    if isinstance(left, np.ndarray):
        return left @ right
    table = np.zeros((left.shape[0], right.shape[1]))
    add_products(left.data, left.indices, left.indptr, right.data, right.indices, right.indptr, table)
    return table


@dataclass(frozen=True)
class Points:
    """Rows in the form in which one matrix product gives their distances to others."""

    matrix: Any
    #: Half of each row's squared length.
    halves: np.ndarray
    cosine: bool

    @classmethod
    def of(cls, rows: Rows, origin: np.ndarray | None, cosine: bool) -> "Points":
        matrix = as_matrix(rows)
        if origin is not None:
            matrix -= origin
        squares = matrix.power(2).sum(axis=1) if rows.sparse else np.einsum("ij,ij->i", matrix, matrix)
        if not cosine:
            return cls(matrix, squares / 2, cosine)
        unit = scipy.sparse.diags_array(1 / np.sqrt(np.where(squares > 0, squares, 1))) @ matrix
        return cls(unit, np.full(len(rows), 0.5), cosine)

    @cached_property
    def transposed(self) -> Any:
        return _side_by_side(self.matrix)

    def distances(self, others: "Points") -> np.ndarray:
        """1 - cos, or Euclidean distances over √2: a silhouette is a ratio, so the factor cancels."""
        table = _product(self.matrix, others.transposed)
        np.subtract(self.halves[:, None], table, out=table)
        table += others.halves
        np.abs(table, out=table)  # Rounding can push the expanded square below zero.
        return table if self.cosine else np.sqrt(table, out=table)


def origin_for(rows: Rows, cosine: bool) -> np.ndarray | None:
    """A point among the rows, about which the expanded square keeps its digits."""
    if cosine or rows.sparse:
        return None
    return np.median(rows.to_dense()[:: -(-len(rows) // 31)], axis=0).astype(np.float64)


def silhouettes(sums: np.ndarray, block: Block, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From `sums` (k, n), the weighted distances of a block's rows to each cluster. A lone row scores 0."""
    own = labels, np.arange(len(labels))
    others = sizes[labels] - block.weights
    with np.errstate(divide="ignore", invalid="ignore"):
        within = sums[own] / others
        means = sums / sizes[:, None]
        means[sizes == 0] = means[own] = np.inf
        nearest = means.min(axis=0)
        scores = (nearest - within) / np.maximum(within, nearest)
    return np.where((others > 0) & np.isfinite(scores), scores, 0.0)


class Distances:
    """All the distances among a few thousand rows, computed once to judge many clusterings of them."""

    def __init__(self, block: Block, cosine: bool = False) -> None:
        points = Points.of(block.rows, origin_for(block.rows, cosine), cosine)
        self.block, self.table = block, points.distances(points)
        np.fill_diagonal(self.table, 0)

    def silhouette(self, labels: np.ndarray, emphasis: np.ndarray | float = 1.0) -> float:
        """The mean silhouette, in which each row counts by its weight times its `emphasis`."""
        weights = self.block.weights
        sizes = np.bincount(labels, weights)
        sums = DenseRows(self.table).sums_by_label(weights, labels, len(sizes))
        return float(np.average(silhouettes(sums, self.block, labels, sizes), weights=weights * emphasis))


@dataclass(frozen=True)
class _Tile:
    """A few consecutive rows, whose distances to another tile's stay in cache."""

    span: slice
    points: Points
    weights: np.ndarray
    clusters: np.ndarray
    #: Each row's place in `clusters`.
    members: np.ndarray

    def total(self, distances: np.ndarray) -> np.ndarray:
        return DenseRows(distances).sums_by_label(self.weights, self.members, len(self.clusters))


def _tile_rows(rows: Rows) -> int:
    # A product of wide rows gains more from size than from the cache.
    return 1024 if rows.sparse else 512 if rows.n_features > 128 else 256


def _tiles(block: Block, offset: int, origin: np.ndarray | None) -> Iterator[_Tile]:
    """Cut a block whose first row has the place `offset`, at whole multiples of the tile's size."""
    size = _tile_rows(block.rows)
    for first, stop in pairwise([0, *range(size - offset % size, len(block), size), len(block)]):
        part = block.slice(first, stop)
        clusters, members = np.unique(labels_of(part), return_inverse=True)
        points = Points.of(part.rows, origin, cosine=False)
        yield _Tile(
            slice(offset + first, offset + stop), points, part.weights, clusters, members.astype(np.int32)
        )


@dataclass
class _Totals(Sums):
    sums: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class _SumDistances:
    """The distances from the asked rows, which begin at the position `start`, to each cluster."""

    asked: list[_Tile]
    start: int
    k: int
    origin: np.ndarray | None

    def __call__(self, block: Block) -> _Totals:
        count = self.asked[-1].span.stop
        sums = np.zeros((self.k, count))
        for tile in _tiles(block, block.start - self.start, self.origin):
            # Two rows that are both asked about share one distance.
            shared = 0 <= tile.span.start < count
            for other in self.asked:
                distances = tile.points.distances(other.points)
                meets_itself = shared and tile.span.start < other.span.stop
                if meets_itself:
                    np.fill_diagonal(distances[:, tile.span.start - other.span.start :], 0)
                sums[tile.clusters, other.span] += tile.total(distances)
                if meets_itself:
                    break
                if shared:
                    sums[other.clusters, tile.span] += other.total(distances.T)
        return _Totals(sums, np.bincount(labels_of(block), block.weights, self.k))


@dataclass(frozen=True)
class At:
    """Flags the rows at the sorted `positions`."""

    positions: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        first, stop = self.positions.searchsorted([block.start, block.start + len(block)])
        flags = np.zeros(len(block), bool)
        flags[self.positions[first:stop] - block.start] = True
        return flags


def euclidean_silhouettes(data: Dataset, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's silhouette and its weight. Two passes serve as many rows as memory allows."""
    step = max(min(sample_limit(data) // 3, _SUMS_BYTES // (8 * k)) // 1024, 1) * 1024
    scores, weights = np.empty(data.n_rows), np.empty(data.n_rows)
    for start in range(0, data.n_rows, step):
        span = slice(start, min(start + step, data.n_rows))
        asked = gather(data, At(np.arange(span.start, span.stop)))
        origin = origin_for(asked.rows, cosine=False)
        totals = data.run(_SumDistances(list(_tiles(asked, 0, origin)), start, k, origin))
        check_label_count(totals.sizes, data.n_rows)
        scores[span], weights[span] = (
            silhouettes(totals.sums, asked, labels_of(asked), totals.sizes),
            asked.weights,
        )
    return scores, weights


def cosine_silhouettes(data: Dataset, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The same in linear time: a row's cosines with a cluster add up to its product with their sum."""
    totals = data.run(_SumDirections(k))
    check_label_count(totals.sizes, data.n_rows)
    found = data.collect(_ScoreDirections(_side_by_side(totals.sums), totals.sizes))
    return found["silhouette"], found["weight"]


@dataclass(frozen=True)
class _SumDirections:
    k: int

    def __call__(self, block: Block) -> _Totals:
        places = labels_of(block), np.arange(len(block))
        members = scipy.sparse.csr_array((block.weights, places), (self.k, len(block)), np.float64)
        return _Totals(members @ Points.of(block.rows, None, cosine=True).matrix, members.sum(axis=1))


@dataclass(frozen=True)
class _ScoreDirections:
    #: (d, k): each cluster's sum of unit rows.
    directions: Any
    sizes: np.ndarray

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        step = max(_SUMS_BYTES // (32 * len(self.sizes)), 1)
        parts = [block.slice(first, min(first + step, len(block))) for first in range(0, len(block), step)]
        return {"silhouette": np.concatenate([[], *map(self._score, parts)]), "weight": block.weights}

    def _score(self, block: Block) -> np.ndarray:
        unit, labels, sizes = Points.of(block.rows, None, True).matrix, labels_of(block), self.sizes
        sums = sizes[:, None] - _product(unit, self.directions).T
        sums[labels, np.arange(len(block))] -= block.weights * (
            abs(unit).sum(axis=1) == 0
        )  # Zeros, to itself.
        sums[sums < 1e-13 * sizes[:, None]] = 0  # All that rounding leaves between rows of one direction.
        return silhouettes(sums, block, labels, sizes)


def check_label_count(sizes: np.ndarray, n_rows: int) -> None:
    if not 2 <= (used := np.count_nonzero(sizes)) < n_rows:
        raise ValueError(
            f"the number of labels is {used}, and a score needs from 2 to one fewer than the {n_rows} rows"
        )
