"""One pass that learns what choosing and preparing columns needs to know."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.sampling import Lowest
from shoal.kernels.draws import uniform

_MOST_SAMPLED_ROWS = 50_000
_MOST_SAMPLED_VALUES = 2_000_000


@dataclass
class Survey:
    """Each column's gaps and range over all the rows, and an even sample of the rows."""

    n_rows: int
    gaps: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    drawn: Lowest

    def merge(self, later: Self) -> Self:
        self.n_rows += later.n_rows
        self.gaps += later.gaps
        self.lowest, self.highest = np.fmin(self.lowest, later.lowest), np.fmax(self.highest, later.highest)
        self.drawn = self.drawn.merge(later.drawn)
        return self

    @property
    def sample(self) -> Block:
        return self.drawn.block

    def values(self, place: int) -> np.ndarray:
        """One column's sampled values, sorted, without its gaps."""
        column = np.sort(self.sample.rows.to_dense()[:, place].astype(np.float64))
        return column[: column.searchsorted(np.nan)]


def survey(data: Dataset) -> Survey:
    """The sample depends on the data's shape alone, so a table is always prepared in the same way."""
    size = max(min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_VALUES // data.n_features), 1000)
    return data.run(_Look(size / data.n_rows))


@dataclass(frozen=True)
class _Look:
    share: float

    def __call__(self, block: Block) -> Survey:
        values = block.rows.to_dense()
        drawn = Lowest.of(block, uniform(0, block.positions), 2 * _MOST_SAMPLED_ROWS, self.share)
        gaps = np.isnan(values)
        counts = np.count_nonzero(gaps, axis=0) if gaps.any() else np.zeros(values.shape[1], np.intp)
        return Survey(len(block), counts, np.fmin.reduce(values), np.fmax.reduce(values), drawn)
