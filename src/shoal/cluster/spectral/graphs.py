"""Graphs over distinct points: who is whose neighbour, and how much each edge weighs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from shoal.cluster.spectral.neighbors import Neighbors
from shoal.data.block import Block
from shoal.data.rows import Rows
from shoal.kernels.graph import join_directions

#: A point's density is judged from this many neighbours.
DENSITY_NEIGHBORS = 10


def distinct(block: Block) -> tuple[Rows, np.ndarray, np.ndarray]:
    """The distinct rows, the total weight of each, and each row's place among them.

    They are sorted, so that the order of the rows changes nothing, and neighbours lie close in memory.
    """
    _, firsts, places = np.unique(_sort_keys(block.rows), return_index=True, return_inverse=True)
    return block.rows.take(firsts), np.bincount(places, block.weights), places


def _sort_keys(rows: Any) -> np.ndarray:
    """Bytes for each row that are equal when the rows are, and that sort as dense rows do."""
    if rows.sparse:
        matrix = rows.to_scipy().copy()
        matrix.eliminate_zeros()
        spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
        return np.array([matrix.indices[s].tobytes() + matrix.data[s].tobytes() for s in spans], object)
    size = rows.dtype.itemsize
    bits = (rows.values + 0).view(f"i{size}")  # Adding 0 turns -0 into 0.
    bits ^= (bits >> (8 * size - 1)) | np.iinfo(bits.dtype).min
    return bits.astype(f">i{size}").view(f"V{size * rows.n_features}").ravel()


def without_self(found: Neighbors) -> Neighbors:
    """The neighbours of points among themselves. A point's twin in all but rounding may come before it."""
    n, m = found.indices.shape
    others = found.indices != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False
    return Neighbors(found.indices[others].reshape(n, m - 1), found.squared[others].reshape(n, m - 1))


@dataclass(frozen=True)
class LocalScales:
    """exp(-d² / σᵢσⱼ) between neighbours (Zelnik-Manor and Perona 2004). The defaults give just that."""

    n_neighbors: int
    scale_neighbor: int
    #: Take for σ the mean distance to the neighbours around the scale neighbour, which varies less by chance.
    smooth: bool = False
    #: The share of its weight that an edge keeps if only one of its ends has the other as a neighbour.
    one_sided: float = 1.0
    #: Local scales make noise look as solid as a cluster. So a point whose neighbours lie r times as far
    #: away as is usual has its edges divided by r to this power.
    thinning: float = 0.0

    @property
    def reach(self) -> int:
        return max(self.n_neighbors, 2 * self.scale_neighbor - 1, DENSITY_NEIGHBORS)

    def affinities(self, found: Neighbors) -> csr_array:
        distances = np.sqrt(found.squared[:, : self.reach])
        if self.smooth:
            scales = distances[:, : 2 * self.scale_neighbor - 1].mean(axis=1)
        else:
            scales = distances[:, : self.scale_neighbor][:, -1]
        indices = found.indices[:, : self.n_neighbors]
        weights = gaussian(found.squared[:, : self.n_neighbors], scales[:, None] * scales.take(indices))
        spacing = distances[:, :DENSITY_NEIGHBORS].mean(axis=1)
        solid = solidity(spacing, np.ones(len(spacing)), self.thinning)
        weights *= solid[:, None] * solid.take(indices)
        return _symmetric(indices, weights, self.one_sided)


@dataclass(frozen=True)
class FixedWidth:
    """exp(-γd²). Without a γ, the width is the usual distance to a near neighbour."""

    n_neighbors: int
    gamma: float | None

    @property
    def reach(self) -> int:
        return self.n_neighbors

    def affinities(self, found: Neighbors) -> csr_array:
        squared = found.squared[:, : self.n_neighbors]
        usual = np.median(squared[:, :DENSITY_NEIGHBORS][:, -1])
        exponents = ratio(squared, usual) if self.gamma is None else self.gamma * squared
        weights = np.where(exponents < 600, np.exp(-np.minimum(exponents, 600)), 0)
        return _symmetric(found.indices[:, : self.n_neighbors], weights, one_sided=1.0)


@dataclass(frozen=True)
class Connectivity:
    """1 between mutual neighbours, and 1/2 where only one has the other. A point counts among its own."""

    n_neighbors: int

    @property
    def reach(self) -> int:
        return max(self.n_neighbors - 1, 1)

    def affinities(self, found: Neighbors) -> csr_array:
        indices = found.indices[:, : self.reach]
        return _symmetric(indices, np.ones(indices.shape), one_sided=0.5)


Neighborhood = LocalScales | FixedWidth | Connectivity


def solidity(spacing: np.ndarray, masses: np.ndarray, power: float) -> np.ndarray:
    """1 where points lie as close as is usual, and less with a power of their spacing beyond that."""
    return np.maximum(ratio(spacing, weighted_median(spacing, masses)), 1) ** -power


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return values[order[np.searchsorted(running, running[-1] / 2)]]


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a / b, capped where b is as good as zero."""
    return a / np.maximum(b, a * 1e-20 + 1e-300)


def gaussian(squared: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """exp(-squared / widths), but never zero, so that the farthest outlier still hangs on its neighbours."""
    with np.errstate(all="ignore"):
        exponents = squared / -np.maximum(widths, 1e-320)
    return np.exp(np.maximum(exponents, -200, out=exponents), out=exponents)


def by_row(indices: np.ndarray, weights: np.ndarray, n_columns: int) -> csr_array:
    """The matrix whose row i has `weights[i]` in the columns `indices[i]`."""
    n, m = indices.shape
    offsets = np.arange(n + 1, dtype=_index_type(n * m)) * m
    return csr_array((weights.ravel(), indices.ravel(), offsets), shape=(n, n_columns))


def _index_type(n_entries: int) -> type:
    return np.int32 if n_entries < 2**31 else np.int64


def _symmetric(neighbors: np.ndarray, weights: np.ndarray, one_sided: float) -> csr_array:
    """Each edge both ways. Its weight must not depend on the end that lists it."""
    neighbors, (n, m) = np.ascontiguousarray(neighbors), neighbors.shape
    incoming = np.bincount(neighbors.ravel(), minlength=n)
    values, indices = np.empty(2 * n * m), np.empty(2 * n * m, np.int32)
    offsets = np.empty(n + 1, _index_type(len(values)))
    ends = np.cumsum(incoming + m) - incoming
    join_directions(neighbors, weights, one_sided, ends, np.full(n, -1), values, indices, offsets)
    return csr_array((values[: offsets[-1]], indices[: offsets[-1]], offsets), shape=(n, n))


def scaled(matrix: csr_array, factors: np.ndarray) -> csr_array:
    """Each entry times the factors of its row and of its column."""
    values = np.repeat(factors, np.diff(matrix.indptr))
    values *= factors.take(matrix.indices)
    values *= matrix.data
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalized(matrix: csr_array) -> tuple[csr_array, np.ndarray]:
    """D^(-1/2) A D^(-1/2), and the roots of the degrees.

    A vertex with no edge gets a loop, and so the eigenvalue 1, like any other component.
    """
    degrees = matrix @ np.ones(matrix.shape[0])
    if not degrees.all():
        matrix, degrees = matrix + diags_array((degrees == 0) * 1.0), np.where(degrees == 0, 1, degrees)
    roots = np.sqrt(degrees)
    return scaled(matrix, 1 / roots), roots
