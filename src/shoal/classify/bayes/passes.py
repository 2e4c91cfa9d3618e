"""Naive Bayes' one pass, which finds the classes as it sums over them, and its scorers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.classify.classes import Classes
from shoal.classify.moments import Moments
from shoal.classify.products import LinearScorer
from shoal.classify.scoring import Scorer
from shoal.data.block import Block
from shoal.data.centers import round_up
from shoal.data.dataset import format_bytes
from shoal.data.dense import DenseRows
from shoal.data.request import BadRowError
from shoal.data.rows import Rows
from shoal.data.sparse import SparseRows
from shoal.kernels.dense import DOUBLES
from shoal.kernels.moments import subtract_scaled_squares

#: While they are summed and merged, the tables of classes by columns exist about this many times.
_COPIES = 8


@dataclass
class Tables:
    """Arrays (k, d) over the classes: either sums alone, or means and sums of squared differences."""

    classes: Classes
    arrays: tuple[np.ndarray, ...]
    #: The bytes that they may take.
    memory: int

    def merge(self, later: Self) -> Self:
        classes = self.classes.merge(later.classes)
        _require_room(classes, self.arrays[0].shape[1], later.memory)
        mine, theirs = (
            [
                each.classes.spread(array, classes.labels)
                for array in (each.classes.weights[:, None], *each.arrays)
            ]
            for each in (self, later)
        )
        if len(self.arrays) == 1:
            mine[1] += theirs[1]
            return type(self)(classes, (mine[1],), later.memory)
        moments = Moments(*mine).merge(Moments(*theirs))
        return type(self)(classes, (moments.means, moments.squares), later.memory)


@dataclass(frozen=True)
class Tabulate:
    #: Gives the arrays for a block, its codes and the number of classes.
    measure: Callable[[Block, np.ndarray, int], tuple[np.ndarray, ...]]
    memory: int

    def __call__(self, block: Block) -> Tables:
        classes, codes = Classes.with_codes(block)
        _require_room(classes, block.rows.n_features, self.memory)
        arrays = self.measure(block, codes, max(len(classes), 1))
        return Tables(classes, tuple(array[: len(classes)] for array in arrays), self.memory)


def _require_room(classes: Classes, n_features: int, memory: int) -> None:
    if len(classes) > 1 and (needed := _COPIES * 8 * len(classes) * n_features) > memory:
        classes.checked()
        raise ValueError(
            f"fitting {len(classes):,} classes on {n_features:,} columns would take {format_bytes(needed)}, "
            f"and {format_bytes(memory)} of memory is allowed; "
            "use fewer classes or columns, or allow more memory"
        )


def measure_moments(block: Block, codes: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    moments = Moments.of(block, codes, k)
    return moments.means, moments.squares


@dataclass(frozen=True)
class Counting:
    """Reads rows as counts: as they are, or as 1 above `threshold` and 0 elsewhere."""

    threshold: float | None = None
    most: float = np.inf

    def __call__(self, block: Block, codes: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        if self.threshold is None:
            self._check(block)
        return (self.read(block.rows).sums_by_label(block.weights, codes, k),)

    def read(self, rows: Rows) -> Rows:
        if self.threshold is None:
            return rows
        if rows.sparse and self.threshold < 0:
            raise ValueError(
                f"binarize={self.threshold} would fill sparse rows; use 0 or more, or dense rows"
            )
        return _with_values(rows, (rows.values > self.threshold).astype(np.float32))

    def _check(self, block: Block) -> None:
        values = block.rows.values.reshape(-1)
        if values.min(initial=0) >= 0 and (self.most == np.inf or values.max(initial=0) <= self.most):
            return
        counted = np.flatnonzero(block.weights)
        rows = block.rows.take(counted)
        flags = _with_values(rows, np.where((rows.values < 0) | (rows.values > self.most), np.nan, 0))
        if found := flags.first_unusable(allow_nan=False):
            row, column, _ = found
            value = rows.slice(row, row + 1).to_dense()[0, column]
            raise BadRowError(block.start + int(counted[row]), column, f"holds {value:g}. {self._rule}")

    @property
    def _rule(self) -> str:
        if self.most == np.inf:
            return "Negative values in data cannot be counts; use GaussianNB for measurements"
        return "With binarize=None, values must lie from 0 to 1"


def _with_values(rows: Rows, values: np.ndarray) -> Rows:
    if isinstance(rows, SparseRows):
        return SparseRows(values, rows.indices, rows.offsets, rows.n_features)
    return DenseRows(values)


@dataclass(frozen=True)
class CountScorer(Scorer):
    counting: Counting
    linear: LinearScorer

    def __call__(self, block: Block) -> np.ndarray:
        return self.linear(Block(self.counting.read(block.rows)))

    def _padded(self, block: Block) -> tuple[np.ndarray, int]:
        return self.linear._padded(Block(self.counting.read(block.rows)))


@dataclass(frozen=True)
class GaussianScorer(Scorer):
    """Log joint densities. A column whose variances are zero is constant, and is left out."""

    log_priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        rows, known = block.rows, self.variances > 0
        variances = np.where(known, self.variances, 1 / (2 * np.pi))
        factors, scores = known / np.sqrt(2 * variances), np.empty((len(block), len(self.means)))
        scores[:] = self.log_priors - np.log(2 * np.pi * variances).sum(axis=1) / 2
        if not isinstance(rows, SparseRows):
            _subtract_squares(rows.values, self.means, factors, scores)
            return scores
        # Expanding the square suits sparse rows, except in columns where it would cancel.
        far = (np.abs(self.means * factors) > 1e3).any(axis=0)
        if far.any():
            for first, X in SparseRows.from_scipy(rows.to_scipy()[:, far]).dense_pieces():
                _subtract_squares(X, self.means[:, far], factors[:, far], scores[first : first + len(X)])
        precisions = factors**2 * ~far
        at_zero = -(self.means**2 * precisions).sum(axis=1)
        scores += LinearScorer(2 * self.means * precisions, at_zero)(block)
        squared = replace(block, rows=_with_values(rows, np.square(rows.values, dtype=np.float64)))
        return scores - LinearScorer(precisions, np.zeros(len(precisions)))(squared)


def _subtract_squares(X: np.ndarray, means: np.ndarray, factors: np.ndarray, scores: np.ndarray) -> None:
    padded = np.zeros((2, len(means), round_up(X.shape[1], DOUBLES)))
    padded[:, :, : X.shape[1]] = means, factors
    subtract_scaled_squares(X, padded[0], padded[1], scores)
