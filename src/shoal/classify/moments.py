"""Weighted means and variances by class, which no offset can spoil."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shoal.data.block import Block
from shoal.data.centers import round_up
from shoal.data.sparse import SparseRows
from shoal.kernels.dense import DOUBLES
from shoal.kernels.moments import dense_moments, sparse_moments


@dataclass
class Moments:
    #: (k, 1), or (k, d) where each column has its own.
    weights: np.ndarray
    #: (k, d)
    means: np.ndarray
    #: (k, d): the weighted sums of squared differences from the means.
    squares: np.ndarray

    @classmethod
    def of(cls, block: Block, codes: np.ndarray, k: int) -> "Moments":
        rows, d, masses = block.rows, block.rows.n_features, np.zeros(k)
        if isinstance(rows, SparseRows):
            stored = np.zeros((k, d, 4))
            sparse_moments(*rows.arrays, block.weights, codes, masses, stored)
            listed = cls._about(*stored.transpose(2, 0, 1))
            both = listed.merge(cls(masses[:, None] - listed.weights, np.zeros((1, d)), np.zeros((1, d))))
            return cls(masses[:, None], both.means, both.squares)
        sums = np.zeros((3, k, round_up(d, DOUBLES)))
        dense_moments(rows.values, block.weights, codes, masses, *sums)
        return cls._about(masses[:, None], *sums[:, :, :d])

    @classmethod
    def _about(cls, weights: np.ndarray, anchors: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> Self:
        shifts = sums / _or_one(weights)
        return cls(weights, anchors + shifts, np.maximum(squares - shifts * sums, 0))

    def merge(self, later: Self) -> Self:
        """Chan, Golub and LeVeque's formula."""
        weights = self.weights + later.weights
        share, gap = later.weights / _or_one(weights), later.means - self.means
        squares = self.squares + later.squares + gap * gap * (self.weights * share)
        return type(self)(weights, self.means + gap * share, squares)

    @property
    def variances(self) -> np.ndarray:
        return self.squares / _or_one(self.weights)


def _or_one(weights: np.ndarray) -> np.ndarray:
    return weights + (weights == 0)
