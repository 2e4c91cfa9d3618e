"""The pass of fuzzy c-means, and its output for each row."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shoal.cluster.kmeans.passes import Label
from shoal.cluster.precision import DOUBLE, SINGLE, pieces_as, squares_fit_single, workspace
from shoal.data.block import Block, Sums
from shoal.data.centers import Centers, round_up
from shoal.data.dense import DenseRows
from shoal.data.rows import Rows, read_only
from shoal.data.sparse import SparseRows
from shoal.kernels import fuzzy
from shoal.kernels.batches import LANES

#: A picklable function that gives the (n, k) distances from rows to centres.
Measure = Callable[[Rows, Centers], np.ndarray]


@dataclass(frozen=True)
class Rule:
    """How distances become memberships u, and memberships become weights."""

    #: u is proportional to the distance to the power of minus this. Infinity gives k-means.
    exponent: float
    #: Weigh a row by Bezdek's u**m, and not by u itself.
    bezdek: bool = True
    #: None is the squared Euclidean distance.
    measure: Measure | None = None
    #: What a distance of zero counts as, under a `measure`.
    zero: float = 0.0

    @classmethod
    def of(cls, m: float) -> "Rule":
        return cls(1 / (m - 1))

    def distances(self, rows: Rows, centers: Centers) -> np.ndarray:
        return self.measure(rows, centers) if self.measure else rows.squared_distances(centers)

    def weigh(
        self, distances: np.ndarray, weights: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, tuple[float, float]]:
        """Each row's weight in each cluster (n, k), and the objective and sharpness. It adds to `sizes`."""
        n, k = distances.shape
        if self.exponent == math.inf:
            labels, shares = distances.argmin(axis=1), np.zeros((n, k))
            shares[np.arange(n), labels] = weights
            sizes += np.bincount(labels, weights, k)
            return shares, (float((weights * distances.min(axis=1)).sum()), float(weights.sum()))
        shares, nearest = np.ones((k, round_up(n, LANES) + 8)), np.empty(round_up(n, LANES))
        shares[:, :n] = (np.where(distances > 0, distances, self.zero) if self.zero else distances).T
        scores = fuzzy.weigh(shares, read_only(weights), 1.0, self.exponent, self.bezdek, nearest, sizes)
        return shares[:, :n].T, scores

    def memberships(self, distances: np.ndarray) -> np.ndarray:
        n, k = distances.shape
        return replace(self, bezdek=False).weigh(distances, np.ones(n), np.zeros(k))[0]


@dataclass
class Totals(Sums):
    """What the rows add up to under their weight in each cluster. A gap is a row less the centre."""

    objective: float
    #: The weighted sum of the squared memberships.
    sharpness: float
    #: (k,) the weight of the rows whose nearest centre this is.
    sizes: np.ndarray
    #: (k,)
    masses: np.ndarray
    #: (k, d)
    gaps: np.ndarray
    #: (k, d), where they were asked for.
    squares: np.ndarray | None

    @property
    def steps(self) -> np.ndarray:
        """From each centre to its weighted mean."""
        return self._averaged(self.gaps)

    @property
    def radii(self) -> np.ndarray:
        """Each column's weighted deviation about that mean."""
        assert self.squares is not None
        return np.sqrt(np.maximum(self._averaged(self.squares) - self.steps**2, 0))

    def _averaged(self, sums: np.ndarray) -> np.ndarray:
        return sums / np.where(self.masses > 0, self.masses, 1)[:, None]


@dataclass(frozen=True)
class Weigh:
    """Share each row among the clusters, and total them."""

    centers: Centers
    rule: Rule
    with_squares: bool = False

    def __call__(self, block: Block) -> Totals:
        if block.rows.sparse or self.rule.measure or self.rule.exponent == math.inf:
            return self._in_stages(block)
        if block.rows.dtype == SINGLE and self._suits_single:
            with np.errstate(invalid="ignore", over="ignore"):
                totals = self._fused(block, SINGLE)
                spread = totals.gaps if totals.squares is None else totals.squares
                if np.isfinite(totals.objective + spread.sum()):  # No outlier overflowed.
                    return totals
        return self._fused(block, DOUBLE)

    @cached_property
    def _suits_single(self) -> bool:
        """Whether float32 tells the centres well apart, and holds the least weight, which is k**-m."""
        values = self.centers.values
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        return (
            math.log(len(values)) * (1 + 1 / self.rule.exponent) < 25
            and squares_fit_single(lengths)
            and bool((lengths < 3000 * separations(self.centers)).all())
        )

    def _fused(self, block: Block, dtype: np.dtype) -> Totals:
        """Dense rows under the Euclidean distance, in one kernel."""
        (k, d), weights, rule = self.centers.values.shape, block.weights, self.rule
        unit = 1.0 if block.weight is None else float(weights.max()) or 1.0
        pivots, scores = self.centers.values.astype(dtype), np.zeros(2)
        masses, moments = np.zeros((2, k)), np.zeros((1 + self.with_squares, d, k))
        for span, X in pieces_as(block.rows, dtype):
            batch, *room = workspace(X, k, column_bytes=1024)  # Its shares then stay in the first cache.
            room.append(np.empty(batch, dtype))
            scores += fuzzy.sweep(
                X, weights[span], unit, rule.exponent, rule.bezdek, pivots, masses, moments, *room
            )
        mass, gaps, rounding = masses[0] * unit, moments[0].T * unit, pivots - self.centers.values
        moved = gaps + mass[:, None] * rounding
        squares = moments[1].T * unit + rounding * (gaps + moved) if self.with_squares else None
        return Totals(scores[0], scores[1], masses[1], mass, moved, squares)

    def _in_stages(self, block: Block) -> Totals:
        """Any rows under any measure, a few thousand distances at a time."""
        (k, d), columns = self.centers.values.shape, self.centers.columns
        scores, sizes, masses = np.zeros(2), np.zeros(k), np.zeros(k)
        moments = np.zeros((3 if self.with_squares else 1, d, k))
        for span, rows in stretches(block.rows, k):
            shares, found = self.rule.weigh(
                self.rule.distances(rows, self.centers), block.weights[span], sizes
            )
            fuzzy.add_sparse(*as_sparse(rows).arrays, np.ascontiguousarray(shares), columns, masses, moments)
            scores += found
        centers = columns[:, :k]
        # Each zero that is not stored lies a centre's whole coordinate away.
        squares = (moments[1] + (masses - moments[2]) * centers**2).T if self.with_squares else None
        moments[0] -= masses * centers
        return Totals(scores[0], scores[1], sizes, masses, moments[0].T, squares)


def stretches(rows: Rows, k: int) -> Iterator[tuple[slice, Rows]]:
    """Runs of rows whose distances to k centres stay in the cache."""
    step = max((1 << 15) // k, LANES)
    for first in range(0, len(rows), step):
        stop = min(first + step, len(rows))
        yield slice(first, stop), rows.slice(first, stop)


def as_sparse(rows: Rows) -> SparseRows:
    if isinstance(rows, SparseRows):
        return rows
    n, d = rows.values.shape
    return SparseRows(
        rows.values.reshape(-1), np.tile(np.arange(d, dtype=np.int32), n), np.arange(n + 1) * d, d
    )


def separations(centers: Centers) -> np.ndarray:
    """Each centre's distance to the nearest other one."""
    least = np.empty(len(centers))
    for span, rows in stretches(DenseRows(centers.values), len(centers)):
        squared = rows.squared_distances(centers)
        np.fill_diagonal(squared[:, span], np.inf)
        least[span] = squared.min(axis=1)
    return np.sqrt(least)


@dataclass(frozen=True)
class Memberships:
    """Each row's membership of every cluster, in the rows' own type, and if asked its label."""

    centers: Centers
    rule: Rule
    metric: str = "euclidean"
    with_label: bool = False

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        rows, has_direction = block.rows.to_unit_length() if self.metric == "cosine" else (block.rows, None)
        memberships = np.empty((len(rows), len(self.centers)), rows.dtype)
        for span, some in stretches(rows, len(self.centers)):
            memberships[span] = self.rule.memberships(self.rule.distances(some, self.centers))
        if has_direction is not None:
            memberships[~has_direction] = 1 / len(self.centers)
        labels = Label(self.centers, self.metric)(block) if self.with_label else {}
        return labels | {"probability": memberships}
