"""The steps of greedy k-means++ and of Lloyd's method that touch no rows."""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import kernel
from shoal.kernels.simd import fma, load_first, minimum, splat, store_first, total


@kernel
def keep_best_candidate(
    squared: np.ndarray,  # (n, t) from each row to each candidate
    weights: np.ndarray,  # (n,)
    costs: np.ndarray,  # (n,) from each row to its nearest centre so far; updated
    running: np.ndarray,  # (n,) filled with the running total of the weighted costs
) -> int:
    """Choose the candidate that leaves the lowest cost; ties go to the first."""
    n, t = squared.shape
    best, least = 0, np.inf
    for first in range(0, t, DOUBLES):
        sums = splat(0.0, DOUBLES)
        for i in range(n):
            sums = fma(minimum(doubles(squared, i, first), costs[i]), weights[i], sums)
        for lane in range(min(DOUBLES, t - first)):
            if sums[lane] < least:
                best, least = first + lane, sums[lane]
    so_far = 0.0
    for i in range(n):
        costs[i] = min(costs[i], squared[i, best])
        so_far += weights[i] * costs[i]
        running[i] = so_far
    return best


@kernel
def move_to_means(totals: np.ndarray, old: np.ndarray, new: np.ndarray, shifts: np.ndarray) -> int:
    """Fill `new` (k, d) from `totals` (k, d + 3), and `shifts` (k,) with each squared step.

    An empty cluster's centre stays where it is. Returns how many are empty.
    """
    k, d = old.shape
    n_empty = 0
    for j in range(k):
        empty = totals[j, d] == 0
        n_empty += empty
        squares = splat(0.0, DOUBLES)
        for column in range(0, d, DOUBLES):
            before = doubles(old, j, column)
            sums = load_first(totals, j * (d + 3) + column, d - column, DOUBLES)
            after = before if empty else sums / totals[j, d + 1]
            store_first(new, j * d + column, d - column, after)
            squares = fma(after - before, after - before, squares)
        shifts[j] = total(squares)
    return n_empty
