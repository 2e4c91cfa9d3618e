"""Rows held as a C-ordered matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.data.centers import Centers, round_up
from shoal.data.rows import Rows, read_only
from shoal.data.search import Search
from shoal.kernels import dense, halves, tally
from shoal.kernels.simd import TILE

_TILE_ROWS = np.arange(4 * TILE)


class DenseRows(Rows):
    sparse = False

    def __init__(self, values: np.ndarray) -> None:
        self.values = read_only(np.ascontiguousarray(values))
        self.n_features = values.shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseRows, (self.values,)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def take(self, chosen: np.ndarray) -> "DenseRows":
        return DenseRows(self.values.take(chosen, axis=0))

    def slice(self, first: int, stop: int) -> "DenseRows":
        return DenseRows(self.values[first:stop])

    @classmethod
    def join(cls, parts: Sequence["DenseRows"]) -> "DenseRows":
        return cls(np.concatenate([part.values for part in parts]))

    def to_dense(self) -> np.ndarray:
        return self.values

    def _locate(self, place: int) -> tuple[int, int]:
        return divmod(place, self.n_features)

    def to_unit_length(self) -> tuple["DenseRows", np.ndarray]:
        zero = Centers(np.zeros((1, self.n_features)))
        lengths = np.sqrt(self.squared_distances_by_label(zero, np.zeros(len(self), np.int32)))
        unit = np.empty_like(self.values)
        np.multiply(
            self.values, 1 / np.where(lengths > 0, lengths, 1)[:, None], out=unit, casting="same_kind"
        )
        return DenseRows(unit), lengths > 0

    def nearest(self, centers: Centers) -> np.ndarray:
        search = Search.blank(len(self), centers)
        search.follow(self.values, centers)
        return search.labels

    def assign(self, centers: Centers, weights: np.ndarray, previous: Any) -> tuple[Search, np.ndarray]:
        usable = previous is not None and previous.centers.frame.name == centers.frame.name
        search = previous if usable else Search.blank(len(self), centers)
        return search, search.totals(self.values, read_only(weights), centers)

    def totals(self, centers: Centers, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
        (k, d), points, no_moves = centers.values.shape, centers.values, np.empty((0, 2), np.int32)
        totals = np.empty((k, d + 3))
        tally.update_tally(
            self.values,
            read_only(weights),
            labels,
            no_moves,
            points,
            points,
            True,
            tally.new_tally(k, d),
            totals,
        )
        return totals

    def descend(self, centers: np.ndarray, first_child: np.ndarray) -> np.ndarray:
        nodes = np.zeros(len(self), np.int32)
        if first_child[0]:
            dense.descend(
                self.values, np.ascontiguousarray(centers), first_child, nodes, np.empty(128, np.int64)
            )
        return nodes

    def squared_distances(self, centers: Centers) -> np.ndarray:
        squared = np.empty((len(self), len(centers)))
        tile = np.zeros((len(_TILE_ROWS), round_up(self.n_features, dense.DOUBLES) | dense.DOUBLES))
        dense.all_distances(self.values, centers.strips, tile, _TILE_ROWS, squared)
        return squared

    def squared_distances_by_label(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        squared = np.empty(len(self))
        dense.distances_by_label(self.values, centers.values, labels, squared)
        return squared

    def halve(
        self, weights: np.ndarray, labels: np.ndarray, axes: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sides, sums = np.empty(len(self), np.int32), halves.new_halves(*axes.shape)
        halves.halve_dense(self.values, read_only(weights), labels, axes, thresholds, sides, sums)
        return sides, sums

    def sums_by_label(self, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
        sums = np.zeros((k, round_up(self.n_features, dense.DOUBLES)))
        dense.sums_by_label(self.values, read_only(weights), labels, sums)
        return sums[:, : self.n_features]
