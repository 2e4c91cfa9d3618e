"""Coordinate ascent on the dual of one SVM: |w|² / 2 plus each row's loss times its cost (Hsieh et al. 2008).

Rows are visited at random, so they are read by address, wherever their blocks lie. `rows` holds a table of
their places, an array of their values' type, and a centre. The caller keeps the blocks alive. Dense rows have
no indices, and only they are read less the centre. It and `w` are padded with zeros to a multiple of 16.

A free intercept ties the duals by one equation. The method of multipliers keeps it: the intercept acts as a
column of squared length `give`, and is anchored anew after each sweep.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from shoal.kernels.jit import inline, kernel
from shoal.kernels.linear import sparse_add, sparse_dot
from shoal.kernels.simd import convert, fma, load, load_first, prefetch, splat, store, total

#: What `state` holds. The imbalance is the signed sum of the duals, and visits count rows.
INTERCEPT, IMBALANCE, OBJECTIVE, GAP, VISITS, ACTIVE = range(6)
#: The columns of `facts`: a row's cost, its squared length and its class.
COST, LENGTH, CODE = range(3)
#: The columns of the places: the addresses of a row's values and of its indices, or 0, and their number.
VALUES, INDICES, COUNT = range(3)
#: A row this near the margin may soon cross it.
_NEAR = 0.02


@intrinsic
def _array_at(_: Any, address: Any, count: Any, like: Any) -> Any:
    """A view of `count` elements of a type such as `np.int32`, or of an array's type."""
    kind = types.Array(like.dtype, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view = context.make_array(kind)(context, builder)
        data, size = builder.inttoptr(values[0], view.data.type), values[1].type(like.dtype.bitwidth // 8)
        context.populate_array(
            view, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return kind(types.int64, types.int64, like), emit


@inline
def _row(rows: tuple, i: int) -> tuple[np.ndarray, np.ndarray]:
    places, like, _ = rows
    count, indices = places[i, COUNT], places[i, INDICES]
    return _array_at(places[i, VALUES], count, like), _array_at(indices, count * (indices != 0), np.int32)


@inline
def _centered(values: np.ndarray, center: np.ndarray, at: int) -> np.ndarray:
    left = len(values) - at
    some = load(values, at, 16) if left >= 16 else load_first(values, at, left, 16)
    return convert(some, np.float64) - load(center, at, 16)


@inline
def _dot(rows: tuple, i: int, w: np.ndarray) -> float:
    values, indices = _row(rows, i)
    if len(indices):
        return sparse_dot(values, indices, 0, len(values), w)
    products = splat(0.0, 16)
    for at in range(0, len(values), 16):
        products = fma(_centered(values, rows[2], at), load(w, at, 16), products)
    return total(products)


@inline
def _add(rows: tuple, i: int, amount: float, w: np.ndarray) -> None:
    values, indices = _row(rows, i)
    if len(indices):
        sparse_add(values, indices, 0, len(values), amount, w)
        return
    for at in range(0, len(values), 16):
        store(w, at, fma(_centered(values, rows[2], at), amount, load(w, at, 16)))


@inline
def _fetch(rows: tuple, i: int) -> None:
    values, indices = _row(rows, i)
    for at in range(0, min(len(values), 128), 8):
        prefetch(values, at)
        if len(indices):
            prefetch(indices, at)


@inline
def _gap(squared: bool, cost: float, dual: float, short: float) -> float:
    """A row's part of the duality gap, if its margin is `short` of 1, in a form that does not cancel."""
    if squared:
        return (2 * cost * max(short, 0) - dual) ** 2 / (4 * cost) - dual * min(short, 0)
    return (cost - dual) * max(short, 0) - dual * min(short, 0)


@kernel
def squared_lengths(rows: tuple, facts: np.ndarray) -> None:
    for i in range(len(facts)):
        values, indices = _row(rows, i)
        squares = splat(0.0, 16)
        for at in range(0, len(values), 16):
            some = convert(load_first(values, at, len(values) - at, 16), np.float64)
            if not len(indices):
                some -= load(rows[2], at, 16)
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
            prefetch(rows[0], 3 * later)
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
