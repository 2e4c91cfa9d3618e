"""Other distances for the fuzzy pass. Each gives (n, k) from dense or sparse rows to centres."""

from functools import lru_cache

import numpy as np

from shoal.cluster.fuzzy.passes import as_sparse
from shoal.data.centers import Centers
from shoal.data.rows import Rows
from shoal.kernels import measures


def squared_euclidean(rows: Rows, centers: Centers) -> np.ndarray:
    return rows.squared_distances(centers)


def euclidean(rows: Rows, centers: Centers) -> np.ndarray:
    return np.sqrt(rows.squared_distances(centers))


def manhattan(rows: Rows, centers: Centers) -> np.ndarray:
    return _power_sums(rows, centers, 1)


def cubic(rows: Rows, centers: Centers) -> np.ndarray:
    """Minkowski's distance with the exponent 3."""
    return np.cbrt(_power_sums(rows, centers, 3))


def chebyshev(rows: Rows, centers: Centers) -> np.ndarray:
    distances, room = np.empty((len(rows), len(centers))), np.full(rows.n_features, -1)
    columns = centers.columns
    measures.largest_gaps(*as_sparse(rows).arrays, columns, _ranked(centers), room, distances)
    return distances


def cosine(rows: Rows, centers: Centers) -> np.ndarray:
    """1 - cos, and 0 where either vector is zero."""
    dots, row_squares, center_squares = _products(rows, centers)
    return _shortfall(dots, np.sqrt(row_squares) * np.sqrt(center_squares))


def tanimoto(rows: Rows, centers: Centers) -> np.ndarray:
    """1 - a·b / (|a|² + |b|² - a·b), and 0 where both vectors are zero."""
    dots, row_squares, center_squares = _products(rows, centers)
    return _shortfall(dots, row_squares + center_squares - dots)


def closeness(distances: np.ndarray) -> np.ndarray:
    """Scores in proportion to 1 / (1 + distance), which add up to 1 in each row."""
    scores = 1 / (1 + distances)
    return scores / scores.sum(axis=1, keepdims=True)


def _products(rows: Rows, centers: Centers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, norms, k = centers.columns, centers.norms, len(centers)
    matrix = as_sparse(rows).to_scipy().astype(np.float64, copy=False)
    return (matrix @ columns)[:, :k], matrix.power(2).sum(axis=1)[:, None], norms[0, :k]


def _shortfall(dots: np.ndarray, most: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.divide(dots, most, out=np.ones_like(dots), where=most > 0), 0)


def _power_sums(rows: Rows, centers: Centers, power: int) -> np.ndarray:
    distances, columns = np.empty((len(rows), len(centers))), centers.columns
    measures.power_sums(*as_sparse(rows).arrays, columns, power, *_powers(centers, power), distances)
    return distances


@lru_cache(maxsize=1)
def _powers(centers: Centers, power: int) -> tuple[np.ndarray, np.ndarray]:
    powers = np.ascontiguousarray(np.abs(centers.values.T) ** power)
    # Summed in the kernel's order, so that a row that covers a whole centre leaves exactly nothing of it.
    return powers, np.cumsum(powers, axis=0)[-1].copy()


@lru_cache(maxsize=1)
def _ranked(centers: Centers) -> np.ndarray:
    return np.argsort(-np.abs(centers.values), axis=1)
