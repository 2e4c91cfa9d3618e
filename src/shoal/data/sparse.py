"""Rows held as compressed sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.centers import Centers
from shoal.data.request import BadRowError
from shoal.data.rows import Rows, read_only
from shoal.kernels import halves, sparse


@dataclass
class _Labels:
    centers: Centers
    labels: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.labels.nbytes


class SparseRows(Rows):
    """Row i has `values[offsets[i]:offsets[i + 1]]` in the columns that `indices` gives, none twice."""

    sparse = True

    def __init__(self, values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, n_features: int) -> None:
        self.values = read_only(np.ascontiguousarray(values))
        self.indices = read_only(np.ascontiguousarray(indices, np.int32))
        self.offsets = read_only(np.ascontiguousarray(offsets, np.int64))
        self.n_features = n_features

    @classmethod
    def checked(
        cls, values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, n_features: int, start: int
    ) -> "SparseRows":
        """Rows from outside, whose indices may be out of range, out of order or repeated."""
        if n_features >= 2**31:
            raise ValueError(
                f"sparse rows may have up to {2**31 - 1:,} columns, and these have {n_features:,}"
            )
        if len(indices) != len(values):
            raise BadRowError(start, None, "or one soon after it has unequal numbers of indices and values")
        rows = cls(values, indices, offsets, n_features)
        narrowed = indices.dtype != np.int32 and not np.array_equal(indices, rows.indices)
        if not narrowed and sparse.is_canonical(rows.indices, rows.offsets, n_features):
            return rows
        if (np.diff(offsets) < 0).any() or offsets[-1] != len(values):
            raise BadRowError(start, None, "or one soon after it has offsets that are out of order")
        if not (indices.min() >= 0 and indices.max() < n_features):
            place = int(np.argmax((indices < 0) | (indices >= n_features)))
            row = int(np.searchsorted(offsets, place, side="right")) - 1
            raise BadRowError(
                start + row, None, f"has the index {indices[place]}, outside its {n_features} columns"
            )
        matrix = rows.to_scipy().copy()
        matrix.sum_duplicates()
        return cls.from_scipy(matrix)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseRows":
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        offsets = self.offsets.astype(np.int32) if len(self.values) < 2**31 else self.offsets
        return csr_array((self.values, self.indices, offsets), shape=(len(self), self.n_features))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values, self.indices, self.offsets

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseRows, (*self.arrays, self.n_features)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def take(self, chosen: np.ndarray) -> "SparseRows":
        counts = self.offsets[chosen + 1] - self.offsets[chosen]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        places = np.repeat(self.offsets[chosen] - offsets[:-1], counts) + np.arange(offsets[-1])
        return SparseRows(self.values[places], self.indices[places], offsets, self.n_features)

    def slice(self, first: int, stop: int) -> "SparseRows":
        offsets = self.offsets[first : stop + 1]
        span = np.s_[offsets[0] : offsets[-1]]
        return SparseRows(self.values[span], self.indices[span], offsets - offsets[0], self.n_features)

    @classmethod
    def join(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
        values, indices = (
            np.concatenate([p.values for p in parts]),
            np.concatenate([p.indices for p in parts]),
        )
        return cls(values, indices, offsets, parts[0].n_features)

    def to_dense(self) -> np.ndarray:
        dense = np.zeros((len(self), self.n_features), self.dtype)
        dense[self._row_of_each_value(), self.indices] = self.values
        return read_only(dense)

    def _row_of_each_value(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def _locate(self, place: int) -> tuple[int, int]:
        return int(np.searchsorted(self.offsets, place, side="right")) - 1, int(self.indices[place])

    def to_unit_length(self) -> tuple["SparseRows", np.ndarray]:
        rows = self._row_of_each_value()
        lengths = np.sqrt(np.bincount(rows, np.square(self.values, dtype=np.float64), len(self)))
        unit = (self.values * (1 / np.where(lengths > 0, lengths, 1))[rows]).astype(self.dtype)
        return SparseRows(unit, self.indices, self.offsets, self.n_features), lengths > 0

    def nearest(self, centers: Centers) -> np.ndarray:
        return self._nearest(centers)[0]

    def _nearest(self, centers: Centers) -> tuple[np.ndarray, np.ndarray]:
        labels, squared = np.empty(len(self), np.int32), np.empty(len(self))
        sparse.nearest(
            *self.arrays, centers.columns, centers.norms, np.empty(len(centers) + 32), labels, squared
        )
        return labels, squared

    def assign(self, centers: Centers, weights: np.ndarray, previous: Any) -> tuple[_Labels, np.ndarray]:
        labels, squared = self._nearest(centers)
        return _Labels(centers, labels), self._totals(len(centers), weights, labels, squared)

    def totals(self, centers: Centers, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._totals(len(centers), weights, labels, self.squared_distances_by_label(centers, labels))

    def _totals(self, k: int, weights: np.ndarray, labels: np.ndarray, squared: np.ndarray) -> np.ndarray:
        totals = np.zeros((k, self.n_features + 3))
        sparse.sums_by_label(*self.arrays, read_only(weights), labels, totals)
        for place, amounts in enumerate([weights > 0, weights, weights * squared], start=-3):
            totals[:, place] = np.bincount(labels, amounts, k)
        return totals

    def descend(self, centers: np.ndarray, first_child: np.ndarray) -> np.ndarray:
        left, right = centers[1::2], centers[2::2]
        nodes, thresholds = np.empty(len(self), np.int32), np.zeros(len(centers))
        thresholds[1::2] = [np.einsum("i,i->", b - a, b + a) / 2 for a, b in zip(left, right, strict=True)]
        work = np.tile(np.arange(len(self)), (2, 1)), np.zeros((len(centers), 2), np.int64)
        sparse.descend(*self.arrays, np.ascontiguousarray(centers), first_child, thresholds, nodes, *work)
        return nodes

    def squared_distances(self, centers: Centers) -> np.ndarray:
        squared = np.empty((len(self), len(centers)))
        sparse.all_distances(
            *self.arrays, centers.columns, centers.norms, np.empty(len(centers) + 32), squared
        )
        return squared

    def squared_distances_by_label(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        squared = np.empty(len(self))
        sparse.distances_by_label(*self.arrays, centers.values, centers.norms, labels, squared)
        return squared

    def halve(
        self, weights: np.ndarray, labels: np.ndarray, axes: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sides, sums = np.empty(len(self), np.int32), halves.new_halves(*axes.shape)
        halves.halve_sparse(*self.arrays, read_only(weights), labels, axes, thresholds, sides, sums)
        return sides, sums

    def sums_by_label(self, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
        sums = np.zeros((k, self.n_features))
        sparse.sums_by_label(*self.arrays, read_only(weights), labels, sums)
        return sums
