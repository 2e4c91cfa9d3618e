"""The nearest-centre search for few columns or centres: a row in each lane, one bound (Hamerly 2010)."""

from typing import Any

import numpy as np

from shoal.kernels.batches import LANES
from shoal.kernels.bounds import DOWN, HUGE, INFINITY, ROUNDING, TINY, UP, closer, relabel
from shoal.kernels.dense import doubles
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    convert,
    fma,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    splat,
    sqrt,
    store,
    where,
)
from shoal.kernels.transpose import SIDE, transpose

#: Centres are measured in threes, which hides the latency of multiply-add.
TOGETHER = 3
BATCH = 1024
#: The workspace's last rows, after the columns.
_FOUND, _UPPER, _LOWER = -3, -2, -1
_AHEAD = 16


def workspace(d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    work = np.empty((-(-d // SIDE) * SIDE + 3, LANES), np.float32)
    return work, np.empty((SIDE, SIDE), np.float32), np.empty(BATCH + LANES + _AHEAD, np.uint32)


@inline
def _turn(
    X: np.ndarray,
    batch: np.ndarray,
    first: int,
    origin: np.ndarray,
    scale: float,
    square: np.ndarray,
    work: np.ndarray,
) -> None:
    """Move `LANES` of the batch's rows to the origin, scale them, and lay each column in a row of `work`."""
    d = X.shape[1]
    for lane in range(0, LANES, SIDE):
        for column in range(0, d, SIDE):
            middle = load_first(origin, column, d - column, SIDE)
            for r in range(SIDE):
                prefetch(X, load(batch, first + lane + r + _AHEAD, 1)[0] * d + column)
                values = doubles(X, load(batch, first + lane + r, 1)[0], column)
                store(square, r * SIDE, convert((values - middle) * scale, np.float32))
            transpose(square, work, column * LANES + lane, LANES)


@inline
def _add_square(values: Any, coordinate: float, squared: Any) -> Any:
    return fma(values - coordinate, values - coordinate, squared)


@inline
def _rank(squared: Any, j: int, found: Any, best: Any, second: Any) -> tuple[Any, Any, Any]:
    return where(squared < best, j, found), minimum(squared, best), minimum(maximum(squared, best), second)


@inline
def _screen(work: np.ndarray, scaled: np.ndarray) -> None:
    """Find the nearest two centres for the rows in the lanes."""
    k, d = scaled.shape
    zero = splat(np.float32(0), LANES)
    best = second = zero + INFINITY
    found = splat(np.int32(0), LANES)
    for j in range(0, k, TOGETHER):
        a = b = c = zero
        for column in range(d):
            values = load(work, column * LANES, LANES)
            a = _add_square(values, load(scaled, j * d + column, 1)[0], a)
            b = _add_square(values, load(scaled, (j + 1) * d + column, 1)[0], b)
            c = _add_square(values, load(scaled, (j + 2) * d + column, 1)[0], c)
        found, best, second = _rank(a, j, found, best, second)
        found, best, second = _rank(b, j + 1, found, best, second)
        found, best, second = _rank(c, j + 2, found, best, second)
    length = zero
    for column in range(d):
        values = load(work, column * LANES, LANES)
        length = fma(values, values, length)
    # Rounding the row and a centre to float32 moves each by a share of its length.
    error, slack = where(length < HUGE, fma(sqrt(length), 4 * ROUNDING, TINY), INFINITY), (d + 8) * ROUNDING
    store(work, (len(work) + _FOUND) * LANES, reinterpret(found))
    store(work, (len(work) + _UPPER) * LANES, fma(sqrt(best), 1 + slack, error))
    store(work, (len(work) + _LOWER) * LANES, maximum(sqrt(second) * (1 - slack) - error, 0))


@kernel
def search_lanes(
    X: np.ndarray,  # (n, d)
    centers: np.ndarray,  # (k, d) float64
    scaled: np.ndarray,  # float32 (centers - origin) * scale, with infinite rows up to a multiple of TOGETHER
    origin: np.ndarray,
    scale: float,
    drift: np.ndarray,  # (k,) how far each centre moved since the bounds were true
    most_drift: np.float32,
    labels: np.ndarray,  # (n,) updated, like the bounds
    upper: np.ndarray,  # (n,)
    lower: np.ndarray,  # (n, 1)
    moves: np.ndarray,  # (n, 2) filled with each row that changes label, and its old label
    work: np.ndarray,  # from `workspace`, like the next two
    square: np.ndarray,
    batch: np.ndarray,
) -> int:
    """Give each row its nearest centre, and return the number of moves."""
    n = len(X)
    found, ups, lows = work[_FOUND].view(np.int32), work[_UPPER], work[_LOWER]
    n_moves = done = 0
    while done < n:
        count = 0
        while done < n and count <= BATCH - 4 * LANES:
            stop = min(done + BATCH - count, n)
            for i in range(np.uint64(done), np.uint64(stop)):
                up = (upper[i] + drift[np.uint32(labels[i])]) * UP
                low = (lower[i, 0] - most_drift) * DOWN
                upper[i], lower[i, 0] = up, low
                batch[np.uint64(count)] = i
                count += not up < low
            done = stop
        for b in range(count, count + LANES + _AHEAD):
            batch[b] = 0
        for first in range(0, count, LANES):
            _turn(X, batch, first, origin, scale, square, work)
            _screen(work, scaled)
            for lane in range(min(LANES, count - first)):
                row, label = batch[np.uint64(first + lane)], found[lane]
                upper[row], lower[row, 0] = ups[lane], lows[lane]
                if not ups[lane] < lows[lane]:
                    label, least = 0, np.inf
                    for j in range(len(centers)):
                        label, least = closer(X, row, centers, j, label, least)
                    upper[row], lower[row, 0] = INFINITY, 0
                n_moves = relabel(row, label, labels, moves, n_moves)
    return n_moves
