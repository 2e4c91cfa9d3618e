"""Float64 products of rows with a linear model's coefficients and residuals.

Dense rows X (n, d) are read less a `center`, which is padded with zeros to a multiple of 16 beyond d. Its
element d is -1 where there is an intercept, so that each row ends in a 1. Values for m classes lie side by
side in `lanes` places: 1 for one class, and otherwise m rounded up to `DOUBLES`. `tile` is workspace for a
multiple of `TILE` centred rows and a spare one, and starts as zeros.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    TILE,
    add_products,
    bits,
    convert,
    fma,
    load,
    load_first,
    new_tile,
    prefetch,
    splat,
    store,
    store_first,
    tile_starts,
    total,
)

_PLACES = np.arange(TILE)
_WIDE = 4 * DOUBLES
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
    A: np.ndarray, down: int, across: int, B: np.ndarray, C: np.ndarray, height: int, depth: int, upper: int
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


@kernel
def sparse_scores(
    values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, coefficients: np.ndarray, scores: np.ndarray
) -> None:
    """Add CSR rows times `coefficients` (at least d, lanes) to `scores` (n, lanes)."""
    lanes = scores.shape[1]
    for i in range(len(offsets) - 1):
        first, stop = np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        if lanes == 1:
            dot = 0.0
            for at in range(first, stop):
                dot += values[at] * load(coefficients, indices[at], 1)[0]
            scores[i, 0] += dot
            continue
        for j in range(0, lanes, _WIDE):
            dots = load_first(scores, i * lanes + j, lanes - j, _WIDE)
            for at in range(first, stop):
                dots = fma(
                    load_first(coefficients, indices[at] * lanes + j, lanes - j, _WIDE), values[at], dots
                )
            store_first(scores, i * lanes + j, lanes - j, dots)


@kernel
def sparse_gradient(
    values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, residuals: np.ndarray, gradient: np.ndarray
) -> None:
    """Add each CSR row times its `residuals` (n, lanes) to `gradient` (at least d, lanes)."""
    lanes = residuals.shape[1]
    for i in range(len(offsets) - 1):
        first, stop = np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        if lanes == 1:
            residual = residuals[i, 0]
            for at in range(first, stop if residual else first):
                store(gradient, indices[at], load(gradient, indices[at], 1) + residual * values[at])
            continue
        for j in range(0, lanes, DOUBLES):
            some = load(residuals, i * lanes + j, DOUBLES)
            for at in range(first, stop if bits(some != 0) else first):
                place = indices[at] * lanes + j
                store(gradient, place, fma(some, values[at], load(gradient, place, DOUBLES)))


@kernel
def lasso_sweeps(
    hessian: np.ndarray, l1: np.ndarray, point: np.ndarray, gradient: np.ndarray, count: int
) -> None:
    """Coordinate descent on a quadratic plus Σ l1 |point|. It moves `point` and its `gradient`."""
    for _ in range(count):
        for j in range(len(point)):
            pull = point[j] * hessian[j, j] - gradient[j]
            moved = np.copysign(max(abs(pull) - l1[j], 0.0), pull) / hessian[j, j]
            change, point[j] = moved - point[j], moved
            for other in range(len(point) if change else 0):
                gradient[other] += change * hessian[j, other]
