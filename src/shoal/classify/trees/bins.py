"""Each feature's bins, chosen from a sample, and rows as bin numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows, read_only
from shoal.data.sampling import draw, sample_limit
from shoal.data.sparse import SparseRows
from shoal.kernels.tree_bins import FAN, Bins, bin_dense, bin_sparse, choose_bins
from shoal.kernels.tree_detail import find_patterns, hash_rows

MOST_BINS = 65_535

_SAMPLE_ROWS = 50_000
_FEWEST_ROWS = 4_000
_SAMPLE_VALUES = 4 << 20
_VALUES_AT_ONCE = 1 << 17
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
    #: For each feature, whether the sample's classes follow a pattern within its bins.
    patterned: np.ndarray

    @property
    def mean_width(self) -> float:
        return float(self.bins.starts[-1] / len(self.bins.categorical) + 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.width <= 256 else np.uint16)

    def __call__(self, rows: Any) -> Rows:
        if rows.sparse:
            return SparseRows(
                self._of(rows.values, rows.indices), rows.indices, rows.offsets, rows.n_features
            )
        binned = np.empty(rows.values.shape, self.dtype)
        bin_dense(rows.values, self._arrays(), np.empty(FAN), binned)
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
    data: Dataset, class_weights: np.ndarray, limits: np.ndarray, categories: Mapping[int, np.ndarray]
) -> Binning:
    """One pass. `limits` has each feature's most bins, and `categories` the categorical ones' values."""
    sparse = data.schema.sparse
    size = _SAMPLE_ROWS if sparse else np.clip(_SAMPLE_VALUES // data.n_features, _FEWEST_ROWS, _SAMPLE_ROWS)
    size = min(max(int(size), 4 * int(limits.max())), sample_limit(data))
    sampled = data.n_rows > size
    sample = draw(data, size, _SAMPLE_SEED, _FavourRareClasses.of(class_weights) if sampled else None)
    row_values = sample.rows.values.size / len(sample)
    sample = _distinct_and_shuffled(sample)
    bounds, sizes, patterned = _bin_as_numbers(sample, limits, sampled, data.n_jobs)
    bins = _with_categories(bounds, sizes, categories)
    width = int(np.diff(bins.starts).max()) + 1
    value_bytes = (1 if width <= 256 else 2) + 4 * sparse
    return Binning(bins, width, row_values * value_bytes + 8 * sparse, patterned & ~bins.categorical)


@dataclass(frozen=True, eq=False)
class _FavourRareClasses:
    """Half of the sample follows the weights, and half is shared equally between the classes."""

    importances: np.ndarray

    @classmethod
    def of(cls, class_weights: np.ndarray) -> "_FavourRareClasses":
        return cls(0.5 + 0.5 * class_weights.mean() / np.where(class_weights > 0, class_weights, np.inf))

    def __call__(self, block: Block) -> np.ndarray:
        return self.importances[block.target]


def _distinct_and_shuffled(sample: Block) -> Block:
    """Neither copies of a row nor rows sorted by class may pass for a pattern."""
    rows: Any = sample.rows
    hashes = np.array(sample.target, np.uint64)
    if rows.sparse:
        hash_rows(rows.values, rows.indices, rows.offsets, hashes)
    else:
        hash_rows(rows.values.reshape(-1), None, np.arange(len(rows) + 1) * rows.n_features, hashes)
    order = hashes.argsort()
    firsts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    return replace(sample.take(order[firsts]), weight=np.add.reduceat(sample.weights[order], firsts))


def _bin_as_numbers(sample: Block, limits: np.ndarray, sampled: bool, n_jobs: int | None) -> list[np.ndarray]:
    """The lows, highs and edges (3, bins); each feature's count of bins, and whether they hide a pattern."""
    rows: Any = sample.rows
    X, sort = (rows.to_scipy().tocsc(), _sort_sparse) if rows.sparse else (rows.values, _sort_dense)
    weights, codes = sample.weights, np.array(sample.target)
    n_classes = int(codes.max()) + 1

    def bin_columns(_: Dataset, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, owners, offsets = sort(X[:, first : first + step])
        lengths, most = np.diff(offsets) + 2, limits[first : first + step]
        bounds, sizes = np.empty((3, np.minimum(lengths, most).sum())), np.empty(len(lengths), np.int64)
        columns, distinct = (values.astype(np.float64), owners, offsets), np.empty((lengths.max(), 3))
        choose_bins(*columns, weights, codes, most, sampled, distinct, bounds, sizes)
        patterned = np.zeros(len(sizes), bool)
        find_patterns(*columns, codes, bounds[2], sizes, np.zeros(n_classes, np.int64), patterned)
        return bounds[:, : sizes.sum()], sizes, patterned

    step = max(rows.n_features * _VALUES_AT_ONCE // (rows.values.size + rows.n_features), 1)
    with MemoryDataset.of(sample, n_jobs) as pool:
        parts = pool.each(bin_columns, range(0, rows.n_features, step))
    return [np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)]


def _with_categories(bounds: np.ndarray, sizes: np.ndarray, categories: Mapping[int, np.ndarray]) -> Bins:
    """Replace each categorical feature's bins by one for each category."""
    categorical = np.zeros(len(sizes), bool)
    if categories:
        categorical[list(categories)] = True
        bounds = bounds[:, np.repeat(~categorical, sizes)]
        # A column with no category at all still needs a bin.
        listed = [categories[f] if len(categories[f]) else np.zeros(1) for f in sorted(categories)]
        places = np.cumsum(sizes * ~categorical)[categorical]
        sizes[categorical] = [len(each) for each in listed]
        bounds = np.insert(bounds, np.repeat(places, sizes[categorical]), np.concatenate(listed), axis=1)
    starts, (lows, highs, edges) = np.append(0, np.cumsum(sizes)), np.ascontiguousarray(bounds)
    edges[starts[1:] - 1] = np.inf
    return Bins(starts, lows, highs, np.append(edges, np.zeros(FAN)), categorical)


def _sort_dense(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's values in order, the rows that they come from, and where each column begins."""
    columns = np.array(X.T, order="C")
    rows = columns.argsort(axis=1)
    columns.sort(axis=1)
    return columns.ravel(), rows.ravel(), np.arange(len(columns) + 1) * len(X)


def _sort_sparse(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `_sort_dense` for a CSC matrix, with one value from the row -1 for a column's implicit zeros."""
    counts = np.diff(X.indptr)
    with_zeros = np.flatnonzero(counts < X.shape[0])
    values = np.append(X.data, np.zeros(len(with_zeros), X.dtype))
    rows = np.append(X.indices, np.full(len(with_zeros), -1))
    columns = np.append(np.repeat(np.arange(len(counts)), counts), with_zeros)
    by_value = values.argsort()
    order = by_value[np.sort(columns[by_value] << 32 | np.arange(len(values))) & 0xFFFFFFFF]
    return values[order], rows[order], np.append(0, np.cumsum(counts + (counts < X.shape[0])))
