"""The nearest-centre search for very few columns: a row in each lane, and one bound (Hamerly 2010)."""

import numpy as np

from shoal.kernels.bounds import DOWN, HUGE, INFINITY, ROUNDING, TINY, UP, closer
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import TILE, fma, load, maximum, minimum, reinterpret, splat, sqrt, store, where

MOST_COLUMNS = 8
#: Four registers a vector, or two where there are only sixteen.
LANES = 64 if TILE == 8 else 16
BATCH = 1024
#: Rows of the workspace, after the batch's columns.
_FOUND, _UPPER, _LOWER = MOST_COLUMNS, MOST_COLUMNS + 1, MOST_COLUMNS + 2
WORKSPACE = (MOST_COLUMNS + 3, BATCH)


@inline
def _screen(work: np.ndarray, first: int, scaled: np.ndarray) -> None:
    """Find the nearest two centres for the `LANES` rows of the batch from `first` on."""
    k, d = scaled.shape
    zero = splat(np.float32(0), LANES)
    best = second = zero + INFINITY
    found = splat(np.int32(0), LANES)
    for j in range(k):
        squared = zero
        for column in range(d):
            gap = load(work, column * BATCH + first, LANES) - scaled[j, column]
            squared = fma(gap, gap, squared)
        found = where(squared < best, j, found)
        second = minimum(maximum(squared, best), second)
        best = minimum(squared, best)
    length = zero
    for column in range(d):
        values = load(work, column * BATCH + first, LANES)
        length = fma(values, values, length)
    # Rounding the row and a centre to float32 moves each by a share of its length.
    error = where(length < HUGE, fma(sqrt(length), 4 * ROUNDING, TINY), INFINITY)
    store(work, _FOUND * BATCH + first, reinterpret(found))
    store(work, _UPPER * BATCH + first, fma(sqrt(best), 1 + 16 * ROUNDING, error))
    store(work, _LOWER * BATCH + first, maximum(sqrt(second) * (1 - 16 * ROUNDING) - error, 0))


@kernel
def search_lanes(
    X: np.ndarray,  # (n, d)
    centers: np.ndarray,  # (k, d) float64
    scaled: np.ndarray,  # (k, d) float32: (centers - origin) * scale
    origin: np.ndarray,
    scale: float,
    drift: np.ndarray,  # (k,) how far each centre moved since the bounds were true
    most_drift: np.float32,
    labels: np.ndarray,  # (n,) updated, like the bounds
    upper: np.ndarray,  # (n,)
    lower: np.ndarray,  # (n, 1)
    moves: np.ndarray,  # (n, 2) filled with each row that changes label, and its old label
    work: np.ndarray,  # WORKSPACE, float32
    batch: np.ndarray,  # (BATCH,) uint32
) -> int:
    """Give each row its nearest centre, and return the number of moves."""
    n, d = X.shape
    found = work[_FOUND].view(np.int32)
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
        for column in range(d):
            for b in range(count):
                work[column, b] = (X[batch[b], column] - origin[column]) * scale
        for first in range(0, count, LANES):
            _screen(work, first, scaled)
        for b in range(count):
            row, label = batch[b], found[b]
            upper[row], lower[row, 0] = work[_UPPER, b], work[_LOWER, b]
            if not work[_UPPER, b] < work[_LOWER, b]:
                label, least = 0, np.inf
                for j in range(len(centers)):
                    label, least = closer(X, row, centers, j, label, least)
                upper[row], lower[row, 0] = INFINITY, 0
            moves[np.uint64(n_moves), 0], moves[np.uint64(n_moves), 1] = row, labels[row]
            n_moves += label != labels[row]
            labels[row] = label
    return n_moves
