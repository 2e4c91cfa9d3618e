"""Each cluster's sums, kept from pass to pass so that only the rows that moved are read.

A cluster's row of the tally holds its weighted offsets from its centre, padded to whole vectors, and then the
figures named below. Offsets about the centre keep their digits however far the data lies from the origin.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import fma, load, splat, store, store_first, total

_COUNT, _WEIGHT, _COST, _PEAK_WEIGHT, _PEAK_COST, _STALE = range(-DOUBLES, -2)
#: Rounding builds up in proportion to a sum's peak. Under this share of it, the sum is made afresh.
_WORN = 1e-4


def new_tally(k: int, d: int) -> np.ndarray:
    return np.zeros((k, -(-d // DOUBLES) * DOUBLES + DOUBLES))


@inline
def _add(X: np.ndarray, i: int, weight: float, centers: np.ndarray, j: int, tally: np.ndarray) -> None:
    """Add a row to cluster j or, with its weight negated, take it out."""
    squares = others = splat(0.0, DOUBLES)
    for column in range(0, X.shape[1], DOUBLES):
        gap, at = doubles(X, i, column) - doubles(centers, j, column), j * tally.shape[1] + column
        store(tally, at, fma(gap, weight, load(tally, at, DOUBLES)))
        squares, others = others, fma(gap, gap, squares)
    tally[j, _COUNT] += np.int64(weight > 0) - np.int64(weight < 0)
    tally[j, _WEIGHT] += weight
    tally[j, _COST] += weight * total(squares + others)


@inline
def _follow(old: np.ndarray, centers: np.ndarray, j: int, tally: np.ndarray) -> None:
    """Restate cluster j's sums about its new centre."""
    change = splat(0.0, DOUBLES)
    for column in range(0, centers.shape[1], DOUBLES):
        step, at = doubles(centers, j, column) - doubles(old, j, column), j * tally.shape[1] + column
        before = load(tally, at, DOUBLES)
        after = before - step * tally[j, _WEIGHT]
        store(tally, at, after)
        change = fma(step, before + after, change)
    cost = tally[j, _COST] - total(change)
    tally[j, _PEAK_COST] = max(tally[j, _PEAK_COST], max(tally[j, _COST], cost))
    tally[j, _PEAK_WEIGHT] = max(tally[j, _PEAK_WEIGHT], tally[j, _WEIGHT])
    tally[j, _COST] = cost


@kernel
def update_tally(
    X: np.ndarray,  # (n, d)
    weights: np.ndarray,  # (n,)
    labels: np.ndarray,  # (n,)
    moves: np.ndarray,  # (m, 2) each row that changed label, and its old label
    old: np.ndarray,  # (k, d) the centres that the tally is about
    centers: np.ndarray,  # (k, d)
    fresh: bool,  # whether the tally is new, so that every row is to be added
    tally: np.ndarray,
    totals: np.ndarray,  # (k, d + 3) filled with each cluster's sum of rows, count, weight and cost
) -> None:
    k, d = centers.shape
    any_stale = fresh
    if not fresh:
        for j in range(k):
            _follow(old, centers, j, tally)
        for side in range(2 * len(moves)):
            i, leaving = moves[side >> 1, 0], side & 1
            j = moves[side >> 1, 1] if leaving else labels[i]
            _add(X, i, weights[i] * (1 - 2 * leaving), centers, j, tally)
        for j in range(k):
            worn = (
                tally[j, _WEIGHT] < _WORN * tally[j, _PEAK_WEIGHT]
                or tally[j, _COST] < _WORN * tally[j, _PEAK_COST]
            )
            tally[j, _STALE] = 0
            if worn or tally[j, _COUNT] == 0:
                stale = tally[j, _COUNT] > 0
                for at in range(tally.shape[1]):
                    tally[j, at] = 0
                tally[j, _STALE] = stale
                any_stale |= stale
    for i in range(len(X) if any_stale else 0):
        if fresh or tally[labels[i], _STALE]:
            _add(X, i, weights[i], centers, labels[i], tally)
    for j in range(k):
        for column in range(0, d, DOUBLES):
            offsets = load(tally, j * tally.shape[1] + column, DOUBLES)
            store_first(
                totals,
                j * (d + 3) + column,
                d - column,
                fma(doubles(centers, j, column), tally[j, _WEIGHT], offsets),
            )
        totals[j, d], totals[j, d + 1], totals[j, d + 2] = (
            tally[j, _COUNT],
            tally[j, _WEIGHT],
            tally[j, _COST],
        )
