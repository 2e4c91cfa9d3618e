"""Batches of dense rows turned on their side, so that each lane of a vector holds one row.

The soft methods need every row's distance to every cluster. With rows in the lanes no k or d wastes a lane,
and the sums over clusters that normalise a row's shares need no shuffling.
"""

import numpy as np

from shoal.kernels.jit import inline
from shoal.kernels.simd import TILE

#: A batch is a multiple of this: four registers of float32, or two where there are only sixteen.
LANES = 64 if TILE == 8 else 16
#: float32 sums run over no more rows than this before they join a float64 total.
_MOST_ROWS = 256
_CACHE_BYTES = 512 << 10


def batch_rows(X: np.ndarray) -> int:
    """As many of the rows of X as stay in the cache."""
    fitting = _CACHE_BYTES // (X.shape[1] * X.itemsize * LANES)
    return max(min(fitting, _MOST_ROWS // LANES, -(-len(X) // LANES)), 1) * LANES


@inline
def turn(X: np.ndarray, first: int, count: int, columns: np.ndarray) -> int:
    """Copy `count` rows into `columns` (d, batch or more), and return the lanes used, padding included."""
    span = (count + LANES - 1) & -LANES
    last = first + count - 1
    for b in range(0, span, 4):
        p, q = X[min(first + b, last)], X[min(first + b + 1, last)]
        r, s = X[min(first + b + 2, last)], X[min(first + b + 3, last)]
        for column in range(X.shape[1]):
            four = columns[column, b:]
            four[0], four[1], four[2], four[3] = p[column], q[column], r[column], s[column]
    return span
