"""Steps of 2-means in k clusters at once.

Cluster j is cut by a plane: its far half is where a row's product with `axes[j]` exceeds `thresholds[j]`.
Row 2j of `halves` (2k, d rounded up to `DOUBLES`, plus `DOUBLES`) is for its near half and row 2j + 1 for its
far half. Each holds the weighted sum of the rows, and in its last place their weight.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import kernel
from shoal.kernels.simd import convert, fma, load, splat, store, store_first, total
from shoal.kernels.sparse import sums_by_label

_WIDE = 4 * DOUBLES
_RUN_VALUES = 1024


def new_halves(k: int, d: int) -> np.ndarray:
    return np.zeros((2 * k, -(-d // DOUBLES) * DOUBLES + DOUBLES))


@kernel
def halve_dense(
    X: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    axes: np.ndarray,
    thresholds: np.ndarray,
    sides: np.ndarray,  # (n,) filled with each row's half
    halves: np.ndarray,
) -> None:
    (n, d), stride = X.shape, halves.shape[1]
    whole, run = d & -_WIDE, max(_RUN_VALUES // d, 1)
    # A run's sides are found first, so that no addition waits to learn its address.
    for first in range(0, n, run):
        for i in range(first, min(first + run, n)):
            j, wide, rest = labels[np.uint64(i)], splat(0.0, _WIDE), splat(0.0, DOUBLES)
            for column in range(0, whole, _WIDE):
                wide = fma(
                    convert(load(X, i * d + column, _WIDE), axes), load(axes, j * d + column, _WIDE), wide
                )
            for column in range(whole, d, DOUBLES):
                rest = fma(doubles(X, i, column), doubles(axes, j, column), rest)
            product = total(rest) + total(wide) if whole else total(rest)
            sides[np.uint64(i)] = 2 * j + (product > thresholds[np.uint64(j)])
        for i in range(first, min(first + run, n)):
            at, weight = sides[np.uint64(i)] * stride, weights[np.uint64(i)]
            for column in range(0, whole, _WIDE):
                values = convert(load(X, i * d + column, _WIDE), axes)
                store(halves, at + column, fma(values, weight, load(halves, at + column, _WIDE)))
            for column in range(whole, d, DOUBLES):
                store(
                    halves,
                    at + column,
                    fma(doubles(X, i, column), weight, load(halves, at + column, DOUBLES)),
                )
            store(halves, at + stride - 1, load(halves, at + stride - 1, 1) + weight)


@kernel
def halve_sparse(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    axes: np.ndarray,
    thresholds: np.ndarray,
    sides: np.ndarray,
    halves: np.ndarray,
) -> None:
    for i in range(len(labels)):
        axis, product = axes[labels[i]], 0.0
        for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            product += values[at] * axis[np.uint32(indices[at])]
        sides[i] = 2 * labels[i] + (product > thresholds[labels[i]])
        halves[sides[i], -1] += weights[i]
    sums_by_label(values, indices, offsets, weights, sides, halves)


@kernel
def part_halves(halves: np.ndarray, axes: np.ndarray, thresholds: np.ndarray, gains: np.ndarray) -> None:
    """Turn the sums into means, and fill the planes midway between them and what each cut saves.

    A cluster with an empty half gets no axis and no gain.
    """
    k, d = axes.shape
    for j in range(k):
        divided = halves[2 * j, -1] > 0 and halves[2 * j + 1, -1] > 0
        to_near, to_far = (1 / halves[2 * j, -1], 1 / halves[2 * j + 1, -1]) if divided else (0.0, 0.0)
        along = squares = splat(0.0, DOUBLES)
        for column in range(0, d, DOUBLES):
            at = 2 * j * halves.shape[1] + column
            near, far = (
                load(halves, at, DOUBLES) * to_near,
                load(halves, at + halves.shape[1], DOUBLES) * to_far,
            )
            store(halves, at, near)
            store(halves, at + halves.shape[1], far)
            store_first(axes, j * d + column, d - column, far - near)
            along = fma(far - near, far + near, along)
            squares = fma(far - near, far - near, squares)
        thresholds[j], gains[j] = total(along) / 2, total(squares) / (to_far + to_near) if divided else 0.0
