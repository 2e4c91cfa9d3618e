"""Float64 arithmetic on dense rows by direct differences, which no offset can spoil.

Throughout, X is (n, d) in float32 or float64, `points` is (k, d) in float64, and `labels` is (n,) in int32.
"""

import numpy as np

from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    TILE,
    add_squared_gaps,
    convert,
    fma,
    load,
    load_first,
    new_tile,
    splat,
    store,
    store_first,
    tile_starts,
    total,
)

DOUBLES = 8


@inline
def doubles(matrix: np.ndarray, row: int, column: int) -> np.ndarray:
    """A row's next `DOUBLES` values as float64, with zeros past its end."""
    d = matrix.shape[1]
    return convert(load_first(matrix, row * d + column, d - column, DOUBLES), np.float64)


@inline
def squared_distance(X: np.ndarray, i: int, points: np.ndarray, j: int) -> float:
    d = X.shape[1]
    whole = d & -16
    squares = others = splat(0.0, 16)
    for column in range(0, whole, 16):  # Two sums take turns, so that neither waits for its last step.
        gap = convert(load(X, i * d + column, 16), np.float64) - load(points, j * d + column, 16)
        squares, others = others, fma(gap, gap, squares)
    rest = convert(load_first(X, i * d + whole, d - whole, 16), np.float64)
    gap = rest - load_first(points, j * d + whole, d - whole, 16)
    return total(fma(gap, gap, squares) + others)


@kernel
def first_outside(values: np.ndarray, limit: float, allow_nan: bool) -> int:
    """The place of the first of the flat `values` whose size exceeds `limit`, or -1."""
    for first in range(0, len(values), 4096):
        stretch = values[first : first + 4096]
        outside = False
        for i in range(len(stretch)):
            outside |= not abs(stretch[i]) <= limit
        for i in range(len(stretch) if outside else 0):
            if abs(stretch[i]) > limit or not (allow_nan or stretch[i] == stretch[i]):
                return first + i
    return -1


@kernel
def distances_by_label(X: np.ndarray, points: np.ndarray, labels: np.ndarray, squared: np.ndarray) -> None:
    """Fill `squared` (n,) with each row's squared distance to its own point."""
    for i in range(len(X)):
        squared[i] = squared_distance(X, i, points, labels[i])


@kernel
def sums_by_label(X: np.ndarray, weights: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each weighted row to its label's row of `sums` (k, d rounded up to `DOUBLES`)."""
    for i in range(len(X)):
        for column in range(0, X.shape[1], DOUBLES):
            at = labels[i] * sums.shape[1] + column
            store(sums, at, fma(doubles(X, i, column), weights[i], load(sums, at, DOUBLES)))


@kernel
def all_distances(
    X: np.ndarray, strips: np.ndarray, tile: np.ndarray, rows: np.ndarray, squared: np.ndarray
) -> None:
    """Fill `squared` (n, k) with the squared distance from every row to every point.

    `strips` (k / DOUBLES, d, DOUBLES) holds the points side by side. `tile` (b, d rounded up to `DOUBLES`)
    is workspace, with b a multiple of `TILE`, and `rows` counts from 0 to b.
    """
    (n, d), k = X.shape, squared.shape[1]
    for first in range(0, n, len(tile)):
        count = min(len(tile), n - first)
        for b in range(count):
            for column in range(0, d, DOUBLES):
                store(tile, b * tile.shape[1] + column, doubles(X, first + b, column))
        for strip in range(len(strips)):
            for b in range(0, count, TILE):
                starts = tile_starts(rows, b, tile.shape[1])
                sums = new_tile(splat(0.0, DOUBLES))
                for column in range(d):
                    values = load(strips, (strip * d + column) * DOUBLES, DOUBLES)
                    sums = add_squared_gaps(tile, starts, column, values, sums)
                for r in range(TILE):
                    room = k - strip * DOUBLES if b + r < count else 0
                    store_first(squared, (first + b + r) * k + strip * DOUBLES, room, sums[r])


@kernel
def descend(
    X: np.ndarray, points: np.ndarray, first_child: np.ndarray, nodes: np.ndarray, moving: np.ndarray
) -> None:
    """Move each row from its entry in `nodes` (n,) to the nearer child, down to a leaf. Ties go to the first.

    Rows go down a level together, a batch at a time, so that no row waits for its own last step.
    """
    for first in range(0, len(X), len(moving)):
        count = min(len(moving), len(X) - first)
        for b in range(count):
            moving[b] = first + b
        while count:
            before, count = count, 0
            for b in range(before):
                i = moving[b]
                left = first_child[np.uint32(nodes[i])]
                node = left + (
                    squared_distance(X, i, points, left + 1) < squared_distance(X, i, points, left)
                )
                nodes[i], moving[np.uint64(count)] = node, i
                count += first_child[np.uint64(node)] > 0
