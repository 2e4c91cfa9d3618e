"""Float64 products of rows with a linear model's coefficients and residuals.

Dense rows X (n, d) are read less a `center`, which is padded with zeros to a multiple of 16 beyond d. Its
element d is -1 where there is an intercept, so that each row ends in a 1. Values for m classes lie side by
side in `lanes` places: 1 for one class, and otherwise m rounded up to `DOUBLES`. `tile` is workspace for a
multiple of `TILE` centred rows and a spare one, and starts as zeros.
"""

from typing import Any

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    TILE,
    add_products,
    convert,
    fma,
    load,
    load_first,
    new_tile,
    prefetch,
    splat,
    store,
    tile_starts,
    total,
)

#: A constant is passed as `np.int64`, since Numba would compile anew for each literal.
_Int = Any
_PLACES = np.arange(TILE)
_AHEAD = 1024
_GOLDEN = 0.6180339887498949


@inline
def _add_tile(sums: np.ndarray, C: np.ndarray, i: int, j: int, height: int) -> None:
    for r in range(TILE):
        if i + r < height:
            at = (i + r) * C.shape[1] + j
            store(C, at, load(C, at, DOUBLES) + sums[r])


@kernel
def _multiply(
    A: np.ndarray,
    down: _Int,
    across: _Int,
    B: np.ndarray,
    C: np.ndarray,
    height: int,
    depth: int,
    upper: _Int,
) -> None:
    """C[i] += the sum of A.flat[i * down + t * across] * B[t] over t < depth, for each i < height.

    With `upper` 1, it leaves out most of what lies under the diagonal.
    """
    starts, zeros = tile_starts(_PLACES, 0, down), new_tile(splat(0.0, DOUBLES))
    for i in range(0, height, TILE):
        j = upper * (i & -DOUBLES)
        while j < C.shape[1]:
            sums = more = zeros
            # With 32 registers there is room for two tiles, which share the loads from A.
            both = TILE == 8 and j + DOUBLES < C.shape[1]
            if both:
                for t in range(depth):
                    column, at = i * down + t * across, t * B.shape[1] + j
                    sums = add_products(A, starts, column, load(B, at, DOUBLES), sums)
                    more = add_products(A, starts, column, load(B, at + DOUBLES, DOUBLES), more)
                _add_tile(more, C, i, j + DOUBLES, height)
            else:
                for t in range(depth):
                    column, at = i * down + t * across, t * B.shape[1] + j
                    sums = add_products(A, starts, column, load(B, at, DOUBLES), sums)
            _add_tile(sums, C, i, j, height)
            j += DOUBLES << both


@inline
def _centered(X: np.ndarray, i: int, center: np.ndarray, column: int) -> np.ndarray:
    d = X.shape[1]
    return convert(load_first(X, i * d + column, d - column, 16), np.float64) - load(center, column, 16)


@inline
def _place(X: np.ndarray, i: int, center: np.ndarray, factor: float, tile: np.ndarray, row: int) -> None:
    for column in range(0, X.shape[1] + 1, DOUBLES):
        prefetch(X, i * X.shape[1] + column + _AHEAD)
        values = doubles(X, i, column) - load(center, column, DOUBLES)
        store(tile, row * tile.shape[1] + column, values * factor)


@kernel
def dense_scores(
    X: np.ndarray, center: np.ndarray, coefficients: np.ndarray, tile: np.ndarray, scores: np.ndarray
) -> None:
    """Add the rows times `coefficients` (as long as `center`, lanes) to `scores` (n, lanes)."""
    n, d = X.shape
    if scores.shape[1] == 1:
        for i in range(n):
            products = splat(0.0, 16)
            for column in range(0, d + 1, 16):
                prefetch(X, i * d + column + _AHEAD)
                prefetch(X, i * d + column + _AHEAD + DOUBLES)
                products = fma(_centered(X, i, center, column), load(coefficients, column, 16), products)
            scores[i, 0] += total(products)
        return
    for first in range(0, n, len(tile) - 1):
        count = min(len(tile) - 1, n - first)
        for row in range(count):
            _place(X, first + row, center, 1.0, tile, row)
        _multiply(tile, tile.shape[1], np.int64(1), coefficients, scores[first:], count, d + 1, np.int64(0))


@kernel
def dense_gradient(
    X: np.ndarray, center: np.ndarray, residuals: np.ndarray, tile: np.ndarray, gradient: np.ndarray
) -> None:
    """Add each row times its `residuals` (n, lanes) to `gradient` (as long as `center`, lanes)."""
    n, d = X.shape
    if residuals.shape[1] == 1:
        for first in range(0, n, 16):
            for column in range(0, d + 1, 16):
                sums = load(gradient, column, 16)
                for i in range(first, min(first + 16, n)):
                    prefetch(X, (i + 16) * d + column)
                    sums = fma(_centered(X, i, center, column), residuals[i, 0], sums)
                store(gradient, column, sums)
        return
    for first in range(0, n, len(tile) - 1):
        count = min(len(tile) - 1, n - first)
        for row in range(count):
            _place(X, first + row, center, 1.0, tile, row)
        _multiply(tile, np.int64(1), tile.shape[1], residuals[first:], gradient, d + 1, count, np.int64(0))


@kernel
def scaled_lengths(X: np.ndarray, center: np.ndarray, factors: np.ndarray, lengths: np.ndarray) -> None:
    """Fill `lengths` (n,) with the rows' squared lengths, with each column multiplied by its factor."""
    for i in range(len(X)):
        squares = splat(0.0, 16)
        for column in range(0, X.shape[1] + 1, 16):
            prefetch(X, i * X.shape[1] + column + _AHEAD)
            scaled = _centered(X, i, center, column) * load(factors, column, 16)
            squares = fma(scaled, scaled, squares)
        lengths[i] = total(squares)


@kernel
def add_grams(
    X: np.ndarray,
    center: np.ndarray,
    left: np.ndarray,  # (m, n)
    right: np.ndarray,  # (m, n)
    pairs: np.ndarray,  # (q, 2): in Gram matrix g, row i weighs left[pairs[g, 0], i] * right[pairs[g, 1], i]
    lengths: np.ndarray,  # (n,)
    quanta: np.ndarray,  # (q,)
    seed: int,
    tile: np.ndarray,
    grams: np.ndarray,  # (q, d + 1, d + 1 rounded up to `DOUBLES`); only the upper triangles are right
) -> None:
    """Add the rows' weighted outer products.

    A row whose weight times its length is under the quantum is thinned out: such rows pool that amount, and
    the one that fills a quantum stands for them all.
    """
    n, d = X.shape
    for g in range(len(pairs)):
        one, other, quantum = left[pairs[g, 0]], right[pairs[g, 1]], quanta[g]
        pool, count = quantum * ((seed + g + 1) * _GOLDEN % 1), 0
        for i in range(n):
            amount = one[i] * other[i] * lengths[i]
            pool += min(amount, quantum)
            if pool > quantum:
                pool -= quantum
                _place(X, i, center, np.sqrt(max(amount, quantum) / lengths[i]), tile, count)
                count += 1
            if count == len(tile) - 1 or (i == n - 1 and count):
                _multiply(tile, np.int64(1), tile.shape[1], tile, grams[g], d + 1, count, np.int64(1))
                count = 0


@inline
def sparse_dot(values: np.ndarray, indices: np.ndarray, first: int, stop: int, vector: np.ndarray) -> float:
    """Two sums, so that one need not wait for the other."""
    even = odd = splat(0.0, 1)
    for at in range(first, stop - 1, 2):
        even = fma(load(vector, load(indices, at, 1)[0], 1), load(values, at, 1)[0], even)
        odd = fma(load(vector, load(indices, at + 1, 1)[0], 1), load(values, at + 1, 1)[0], odd)
    if (stop - first) & 1:
        even = fma(load(vector, indices[stop - 1], 1), values[stop - 1], even)
    return (even + odd)[0]


@inline
def sparse_add(
    values: np.ndarray, indices: np.ndarray, first: int, stop: int, amount: float, vector: np.ndarray
) -> None:
    for at in range(np.uint64(first), np.uint64(stop)):
        store(vector, indices[at], load(vector, indices[at], 1) + amount * values[at])


@inline
def _add_panel(rows: tuple, coefficients: np.ndarray, j: int, width: int, scores: np.ndarray) -> None:
    (n, lanes), (values, indices, offsets) = scores.shape, rows
    for i in range(n):
        dots = load(scores, i * lanes + j, width)
        for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            dots = fma(load(coefficients, indices[at] * lanes + j, width), values[at], dots)
        store(scores, i * lanes + j, dots)


@kernel
def sparse_scores(rows: tuple, coefficients: np.ndarray, scores: np.ndarray) -> None:
    """Add CSR rows times `coefficients` (at least d, lanes) to `scores` (n, lanes)."""
    (n, lanes), (values, indices, offsets) = scores.shape, rows
    for i in range(n if lanes == 1 else 0):
        scores[i, 0] += sparse_dot(values, indices, offsets[i], offsets[i + 1], coefficients)
    # A few lanes at a time, the coefficients of common columns stay in the cache.
    for j in range(0, lanes & -16, 16):
        _add_panel(rows, coefficients, j, 16, scores)
    if lanes & DOUBLES:
        _add_panel(rows, coefficients, lanes - DOUBLES, DOUBLES, scores)


@kernel
def sparse_gradient(rows: tuple, residuals: np.ndarray, gradient: np.ndarray) -> None:
    """Add each CSR row times its `residuals` (n, lanes) to `gradient` (at least d, lanes)."""
    (n, lanes), (values, indices, offsets) = residuals.shape, rows
    for i in range(n):
        first, stop = offsets[i], offsets[i + 1]
        if lanes == 1:
            sparse_add(values, indices, first, stop if residuals[i, 0] else first, residuals[i, 0], gradient)
        elif lanes == DOUBLES:
            some = load(residuals, i * lanes, DOUBLES)
            for at in range(np.uint64(first), np.uint64(stop)):
                place = indices[at] * DOUBLES
                store(gradient, place, fma(some, values[at], load(gradient, place, DOUBLES)))
        else:
            for entry in range(first, stop):
                place, soon = indices[entry] * lanes, indices[min(entry + 8, len(indices) - 1)] * lanes
                for j in range(0, lanes, DOUBLES):
                    prefetch(gradient, soon + j)
                    some = load(residuals, i * lanes + j, DOUBLES)
                    store(gradient, place + j, fma(some, values[entry], load(gradient, place + j, DOUBLES)))


@kernel
def sparse_grams(
    rows: tuple, left: np.ndarray, right: np.ndarray, pairs: np.ndarray, grams: np.ndarray
) -> None:
    """As `add_grams`, for all CSR rows, uncentred and ending in a 1. Their indices must ascend."""
    values, indices, offsets = rows
    for g in range(len(pairs)):
        gram, d = grams[g], grams.shape[1] - 1
        for i in range(len(offsets) - 1):
            weight = left[pairs[g, 0], i] * right[pairs[g, 1], i]
            for at in range(offsets[i], offsets[i + 1] if weight else 0):
                sparse_add(values, indices, at, offsets[i + 1], weight * values[at], gram[indices[at]])
                gram[indices[at], d] += weight * values[at]
            gram[d, d] += weight
