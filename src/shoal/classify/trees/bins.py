"""Each feature's bins, chosen once from a sample, and rows as bin numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows, read_only
from shoal.data.sampling import draw, sample_limit
from shoal.data.sparse import SparseRows
from shoal.kernels.tree_bins import ROWS_AT_ONCE, Bins, bin_dense, bin_sparse, choose_bins

MOST_BINS = 65_535

_SAMPLE_ROWS = 50_000
_FEWEST_SAMPLE_ROWS = 4_000
_SAMPLE_VALUES = 4 << 20
_VALUES_AT_ONCE = 1 << 18
#: Bins do not depend on `random_state`, so neither does a tree that considers every feature.
_SAMPLE_SEED = 0


@dataclass(frozen=True, eq=False)
class Binning:
    """Maps rows to rows of bin numbers, which take one byte each unless a feature has over 255 bins."""

    bins: Bins
    #: The most bins in a feature, with the one for missing values.
    width: int
    #: About what a row of bin numbers takes.
    row_bytes: float

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.width <= 256 else np.uint16)

    def __call__(self, rows: Any) -> Rows:
        if rows.sparse:
            return SparseRows(
                self._of(rows.values, rows.indices), rows.indices, rows.offsets, rows.n_features
            )
        binned = np.empty(rows.values.shape, self.dtype)
        bin_dense(rows.values, self._arrays(), np.empty(ROWS_AT_ONCE, np.int64), binned)
        return DenseRows(binned)

    def zero_bins(self, dtype: np.dtype) -> np.ndarray:
        """Each feature's bin for zero. `dtype` is the rows' own, so that nothing more is compiled."""
        n_features = len(self.bins.categorical)
        return self._of(
            read_only(np.zeros(n_features, dtype)), read_only(np.arange(n_features, dtype=np.int32))
        )

    def _of(self, values: np.ndarray, features: np.ndarray) -> np.ndarray:
        binned = np.empty(len(values), self.dtype)
        bin_sparse(values, features, self._arrays(), binned)
        return binned

    def _arrays(self) -> Bins:
        return Bins(*map(read_only, self.bins))


def find_binning(
    data: Dataset, class_weights: np.ndarray, max_bins: int, categories: Mapping[int, np.ndarray]
) -> Binning:
    """One pass. `categories` has the sorted values of each categorical feature."""
    sparse, n_features = data.schema.sparse, data.n_features
    size = (
        _SAMPLE_ROWS if sparse else min(max(_SAMPLE_VALUES // n_features, _FEWEST_SAMPLE_ROWS), _SAMPLE_ROWS)
    )
    size = min(max(size, 4 * max_bins), sample_limit(data))
    sampled = data.n_rows > size
    sample = draw(data, size, _SAMPLE_SEED, _FavourRareClasses.of(class_weights) if sampled else None)

    def bin_columns(_: Any, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        ordered = _sort_sparse(sample.rows) if sparse else _sort_dense(sample.rows.values[:, columns])
        return _choose(*ordered, sample, max_bins, sampled)

    step = n_features if sparse else max(_VALUES_AT_ONCE // len(sample), 1)
    with MemoryDataset.of(sample, data.n_jobs) as pool:
        parts = pool.each(bin_columns, [slice(first, first + step) for first in range(0, n_features, step)])
    bounds, sizes = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    categorical = np.zeros(n_features, bool)
    if categories:
        categorical[list(categories)] = True
        bounds = bounds[:, np.repeat(~categorical, sizes)]
        sizes[categorical] = 0
        # A column with no category at all still needs a bin.
        listed = [categories[f] if len(categories[f]) else np.zeros(1) for f in sorted(categories)]
        counts = [len(each) for each in listed]
        bounds = np.insert(
            bounds, np.repeat(np.cumsum(sizes)[categorical], counts), np.concatenate(listed), 1
        )
        sizes[categorical] = counts
    lows, highs, edges = np.ascontiguousarray(bounds)
    width = int(sizes.max()) + 1
    value_bytes = (1 if width <= 256 else 2) + 4 * sparse
    row_bytes = sample.rows.values.size / len(sample) * value_bytes + 8 * sparse
    return Binning(Bins(np.append(0, np.cumsum(sizes)), lows, highs, edges, categorical), width, row_bytes)


@dataclass(frozen=True, eq=False)
class _FavourRareClasses:
    """Half of the sample follows the weights, and half is shared equally between the classes."""

    importances: np.ndarray

    @classmethod
    def of(cls, class_weights: np.ndarray) -> "_FavourRareClasses":
        return cls(0.5 + 0.5 * class_weights.mean() / np.where(class_weights > 0, class_weights, np.inf))

    def __call__(self, block: Block) -> np.ndarray:
        return self.importances[block.target]


def _sort_dense(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's values in order, the rows that they come from, and where each column begins."""
    columns = np.array(X.T, order="C")
    rows = columns.argsort(axis=1)
    columns.sort(axis=1)
    return columns.ravel(), rows.ravel(), np.arange(len(columns) + 1) * len(X)


def _sort_sparse(sample: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `_sort_dense`, with one value from the row -1 for all of a column's implicit zeros."""
    counts = np.bincount(sample.indices, minlength=sample.n_features)
    with_zeros = np.flatnonzero(counts < len(sample))
    counts[with_zeros] += 1
    values = np.append(sample.values, np.zeros(len(with_zeros), sample.dtype))
    rows = np.append(np.repeat(np.arange(len(sample)), np.diff(sample.offsets)), np.full(len(with_zeros), -1))
    by_value = values.argsort()
    keys = np.append(sample.indices, with_zeros)[by_value] << 32 | np.arange(len(values))
    keys.sort()
    order = by_value[keys & 0xFFFFFFFF]
    return values[order], rows[order], np.append(0, np.cumsum(counts))


def _choose(
    values: np.ndarray, rows: np.ndarray, offsets: np.ndarray, sample: Block, max_bins: int, sampled: bool
) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.diff(offsets) + 2
    bounds, sizes = np.empty((3, np.minimum(lengths, max_bins).sum())), np.empty(len(lengths), np.int64)
    given = values.astype(np.float64, copy=False), rows, offsets, sample.weights, np.array(sample.target)
    choose_bins(*given, max_bins, sampled, np.empty((lengths.max(), 3)), bounds, sizes)
    return bounds[:, : sizes.sum()], sizes
