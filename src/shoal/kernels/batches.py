"""Batches of dense rows turned on their side, so that each lane of a vector holds one row.

The soft methods need every row's distance to every cluster. With rows in the lanes no k or d wastes a lane,
and the sums over clusters that normalise a row's shares need no shuffling.
"""

import numpy as np

from shoal.kernels.jit import inline
from shoal.kernels.simd import TILE, load_first, prefetch, store, width
from shoal.kernels.transpose import SIDE, transpose

#: A batch is a multiple of this: four registers of float32, or two where there are only sixteen.
LANES = 64 if TILE == 8 else 16
#: float32 sums run over no more rows than this before they join a float64 total.
_MOST_ROWS = 256
_CACHE_BYTES = 512 << 10


def batch_rows(X: np.ndarray) -> int:
    """As many of the rows of X as stay in the cache."""
    fitting = _CACHE_BYTES // (X.shape[1] * X.itemsize * LANES)
    return max(min(fitting, _MOST_ROWS // LANES, -(-len(X) // LANES)), 1) * LANES


def column_rows(d: int) -> int:
    """The rows of `columns`: whole squares, and then room for one square in the narrowest batch."""
    return (d + SIDE - 1 & -SIDE) + SIDE * SIDE // LANES


@inline
def turn(X: np.ndarray, first: int, count: int, columns: np.ndarray) -> int:
    """Copy `count` rows into `columns`, and return the lanes used. The last row fills the spare ones."""
    span, last, d = (count + LANES - 1) & -LANES, first + count - 1, X.shape[1]
    square, stride = columns[d + SIDE - 1 & -SIDE :], columns.shape[1]
    for b in range(0, span, SIDE):
        for column in range(0, d, SIDE):
            for r in range(SIDE):
                values = load_first(X, min(first + b + r, last) * d + column, d - column, SIDE)
                store(square, r * SIDE, values)
            transpose(square, columns, column * stride + b, stride)
    return span


@inline
def fetch_ahead(X: np.ndarray, first: int, count: int, part: int, n_parts: int) -> None:
    """Ask for one part of the next batch, so that it arrives during this batch's work."""
    size = count * X.shape[1] // n_parts
    start = first * X.shape[1] + part * size
    for at in range(start, min(start + size, X.size), width(X)):
        prefetch(X, at)
