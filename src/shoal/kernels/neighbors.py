"""Each row's few nearest points, picked from float32 estimates and then measured exactly."""

import numpy as np

from shoal.kernels.dense import squared_distance
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import bits, load, lowest_bit, minimum, splat, store, where

LANES = 16


@inline
def _bound(estimates: np.ndarray, count: int, least: np.ndarray) -> float:
    """A value that `count` estimates, or a few more, do not exceed: a rank among interleaved minima."""
    for group in range(0, len(least), LANES):
        lowest = splat(np.float32(np.inf), LANES)
        for at in range(group, len(estimates), len(least)):
            lowest = minimum(load(estimates, at, LANES), lowest)
        store(least, group, lowest)
    bound = splat(np.float32(np.inf), LANES)
    for group in range(0, len(least), LANES):
        own, rank = load(least, group, LANES), splat(np.int32(0), LANES)
        for other in range(len(least)):
            rank = where(own >= least[other], rank + 1, rank)
        bound = minimum(where(rank >= count, own, np.inf), bound)
    result = bound[0]
    for lane in range(1, LANES):
        result = min(result, bound[lane])
    return result


@kernel
def keep_nearest(
    estimates: np.ndarray,  # (n, k rounded up to LANES) float32: squared distances, never too high
    slack: np.ndarray,  # (n,) an estimate e is of a distance of at most e * stretch + slack
    stretch: float,
    X: np.ndarray,  # (n, d) float64; with no columns, the estimates are taken as exact
    points: np.ndarray,  # (k, d) float64
    least: np.ndarray,  # float32 workspace, a multiple of LANES and longer than m
    indices: np.ndarray,  # (n, m) int32, filled with the nearest first; ties go to the lowest index
    squared: np.ndarray,  # (n, m) filled with their squared distances
) -> None:
    m = indices.shape[1]
    for i in range(len(estimates)):
        row, found = estimates[i], 0
        limit = np.float32(max(_bound(row, m, least), 0.0) * stretch + slack[i])
        for first in range(0, len(row), LANES):
            # Estimates that overflowed compare false, and so stay in.
            candidates = bits(load(row, first, LANES) > limit) ^ ((1 << LANES) - 1)
            while candidates:
                j = first + lowest_bit(candidates)
                candidates &= candidates - 1
                if j >= len(points):
                    break
                distance = squared_distance(X, i, points, j) if X.shape[1] else np.float64(row[j])
                if found == m and distance >= squared[i, m - 1]:
                    continue
                found = min(found + 1, m)
                place = found - 1
                while place > 0 and squared[i, np.uint64(place - 1)] > distance:
                    squared[i, np.uint64(place)] = squared[i, np.uint64(place - 1)]
                    indices[i, np.uint64(place)] = indices[i, np.uint64(place - 1)]
                    place -= 1
                squared[i, np.uint64(place)], indices[i, np.uint64(place)] = distance, j
