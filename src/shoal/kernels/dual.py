"""Coordinate ascent on the dual of one SVM: |w|² / 2 plus each row's loss times its cost (Hsieh et al. 2008).

`rows` holds the values, indices and offsets of CSR rows, and a centre. Dense rows have flat values and no
indices, and only they are read less the centre. It and `w` are padded with zeros to a multiple of 16.

A free intercept ties the duals by one equation. The method of multipliers keeps it: the intercept acts as a
column of squared length `give`, and is anchored anew after each sweep.
"""

import numpy as np

from shoal.kernels.jit import inline, kernel
from shoal.kernels.linear import sparse_add, sparse_dot
from shoal.kernels.simd import convert, fma, load, load_first, prefetch, splat, store, total

#: What `state` holds. The imbalance is the signed sum of the duals, and visits count rows.
INTERCEPT, IMBALANCE, OBJECTIVE, GAP, VISITS, ACTIVE = range(6)
#: The columns of `facts`: a row's cost, its squared length and its class.
COST, LENGTH, CODE = range(3)
#: A row this near the margin may soon cross it.
_NEAR = 0.02


@inline
def _centered(rows: tuple, first: int, stop: int, at: int) -> np.ndarray:
    return convert(load_first(rows[0], at, stop - at, 16), np.float64) - load(rows[3], at - first, 16)


@inline
def _dot(rows: tuple, i: int, w: np.ndarray) -> float:
    values, indices, offsets, _ = rows
    first, stop = offsets[i], offsets[i + 1]
    if len(indices):
        return sparse_dot(values, indices, first, stop, w)
    products = splat(0.0, 16)
    for at in range(first, stop, 16):
        products = fma(_centered(rows, first, stop, at), load(w, at - first, 16), products)
    return total(products)


@inline
def _add(rows: tuple, i: int, amount: float, w: np.ndarray) -> None:
    values, indices, offsets, _ = rows
    first, stop = offsets[i], offsets[i + 1]
    if len(indices):
        sparse_add(values, indices, first, stop, amount, w)
        return
    for at in range(first, stop, 16):
        store(w, at - first, fma(_centered(rows, first, stop, at), amount, load(w, at - first, 16)))


@inline
def _fetch(rows: tuple, i: int) -> None:
    values, indices, offsets, _ = rows
    for at in range(offsets[i], min(offsets[i + 1], offsets[i] + 128), 8):
        prefetch(values, at)
        prefetch(indices, at * (len(indices) > 0))


@inline
def _gap(squared: bool, cost: float, dual: float, short: float) -> float:
    """A row's part of the duality gap, if its margin is `short` of 1, in a form that does not cancel."""
    if squared:
        return (2 * cost * max(short, 0) - dual) ** 2 / (4 * cost) - dual * min(short, 0)
    return (cost - dual) * max(short, 0) - dual * min(short, 0)


@kernel
def squared_lengths(rows: tuple, facts: np.ndarray) -> None:
    values, indices, offsets, center = rows
    for i in range(len(facts)):
        squares = splat(0.0, 16)
        for at in range(offsets[i], offsets[i + 1], 16):
            some = convert(load_first(values, at, offsets[i + 1] - at, 16), np.float64)
            if not len(indices):
                some -= load(center, at - offsets[i], 16)
            squares = fma(some, some, squares)
        facts[i, LENGTH] = total(squares)


@inline
def _shuffle(items: np.ndarray, count: int, seed: int) -> None:
    for at in range(count - 1, 0, -1):
        seed = seed * 6364136223846793005 + 1442695040888963407
        other = ((seed >> 32) & 0xFFFFFFFF) * (at + 1) >> 32
        items[at], items[other] = items[other], items[at]


@kernel
def sweep(
    rows: tuple,
    facts: np.ndarray,  # (n, 3)
    squared: bool,
    positive: int,  # the class that is set against the rest
    w: np.ndarray,
    duals: np.ndarray,  # (n,)
    active: np.ndarray,  # (n,) int32: it begins with the rows whose duals may move
    state: np.ndarray,
    give: float,
    target: float,
    most_visits: float,
) -> None:
    """Visit the active rows in random orders, until their gap seems to be under `target`."""
    intercept, imbalance, count = state[INTERCEPT], state[IMBALANCE], int(state[ACTIVE])
    gap, leeway, last_visit = np.inf, np.inf, state[VISITS] + most_visits
    while count and gap + give * imbalance**2 > target and state[VISITS] < last_visit:
        state[VISITS] += count
        _shuffle(active, count, int(state[VISITS]))
        intercept += give * imbalance
        gap, kept, worst = 0.0, 0, 0.0
        for at in range(count):
            i, later = active[at], active[min(at + 8, count - 1)]
            _fetch(rows, active[min(at + 3, count - 1)])
            prefetch(rows[2], later)
            prefetch(facts, 3 * later)
            prefetch(duals, later)
            sign, cost, dual = 2.0 * (facts[i, CODE] == positive) - 1, facts[i, COST], duals[i]
            softness = 0.5 / cost if squared else 0.0
            reach = 1 / (facts[i, LENGTH] + give + softness + 1e-300)
            short = 1 - sign * (_dot(rows, i, w) + intercept)
            slope = short - softness * dual
            duals[i] = min(max(dual + slope * reach, 0), np.inf if squared else cost)
            change = sign * (duals[i] - dual)
            if change:
                _add(rows, i, change, w)
                intercept, imbalance = intercept + give * change, imbalance + change
                gap, worst = gap + _gap(squared, cost, dual, short), max(worst, abs(slope))
            if change or abs(slope) < leeway:  # A dual that is pressed hard to its bound rests.
                active[kept] = i
                kept += 1
        count, leeway = kept, worst / 2
    state[INTERCEPT], state[IMBALANCE] = intercept, imbalance


@kernel
def measure(
    rows: tuple,
    facts: np.ndarray,
    squared: bool,
    positive: int,
    w: np.ndarray,
    duals: np.ndarray,
    active: np.ndarray,
    state: np.ndarray,
) -> None:
    """Find the objective and the gap over all the rows, and list the active ones anew."""
    objective, gap, count = 0.0, 0.0, 0
    for i in range(len(facts)):
        cost, dual = facts[i, COST], duals[i]
        if cost:
            short = 1 - (2.0 * (facts[i, CODE] == positive) - 1) * (_dot(rows, i, w) + state[INTERCEPT])
            objective += cost * max(short, 0) * (short if squared else 1)
            gap += _gap(squared, cost, dual, short)
            active[count] = i
            count += ((dual > 0) | (short > -_NEAR)) & (squared | (dual < cost) | (short < _NEAR))
    for j in range(len(w)):
        objective += w[j] * w[j] / 2
    state[OBJECTIVE], state[GAP], state[ACTIVE] = objective, gap, count
    state[VISITS] += len(facts) / 2
