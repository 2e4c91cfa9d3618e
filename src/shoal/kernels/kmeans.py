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


@kernel
def part_halves(
    totals: np.ndarray,  # (k, d + 3) of whole clusters
    far_sums: np.ndarray,  # (k, at least d) of the rows on one side
    far_weights: np.ndarray,  # (k,)
    axes: np.ndarray,  # (k, d) filled with the step from the near half's mean to the far half's
    thresholds: np.ndarray,  # (k,) filled with the product of that axis and the point between the means
    gains: np.ndarray,  # (k,) filled with what the cost falls by with a centre for each half
) -> None:
    """One step of 2-means in every cluster. A cluster with an empty half gets no axis and no gain."""
    k, d = axes.shape
    for j in range(k):
        weight, far_weight = totals[j, d + 1], far_weights[j]
        divided = 1e-9 * weight < far_weight < (1 - 1e-9) * weight
        to_far, to_near = (1 / far_weight, 1 / (weight - far_weight)) if divided else (0.0, 0.0)
        along = squares = splat(0.0, DOUBLES)
        for column in range(0, d, DOUBLES):
            whole, part = (
                load_first(totals, j * (d + 3) + column, d - column, DOUBLES),
                doubles(far_sums, j, column),
            )
            far, near = part * to_far, (whole - part) * to_near
            store_first(axes, j * d + column, d - column, far - near)
            along = fma(far - near, far + near, along)
            squares = fma(far - near, far - near, squares)
        thresholds[j], gains[j] = total(along) / 2, total(squares) / (to_far + to_near) if divided else 0.0
