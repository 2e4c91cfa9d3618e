"""Each class's means and variances, and the distances that Gaussian naive Bayes takes from them.

Sums are taken about an `anchor`, the first value seen, so that no offset spoils them and a constant column
has a variance of exactly zero. Rows of weight zero are passed over, and every output starts as zeros.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import kernel
from shoal.kernels.simd import fma, load, prefetch, splat, store, total


@kernel
def dense_moments(
    X: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    masses: np.ndarray,  # (k,): each class's weight
    anchors: np.ndarray,  # (k, d rounded up to `DOUBLES`), as are the next two
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(X)):
        code, weight = codes[i], weights[i]
        if weight == 0:
            continue
        for column in range(0, X.shape[1], DOUBLES):
            prefetch(X, i * X.shape[1] + column + 1024)
            at, values = code * sums.shape[1] + column, doubles(X, i, column)
            if masses[code] == 0:
                store(anchors, at, values)
            gap = values - load(anchors, at, DOUBLES)
            store(sums, at, fma(gap, weight, load(sums, at, DOUBLES)))
            store(squares, at, fma(gap * weight, gap, load(squares, at, DOUBLES)))
        masses[code] += weight


@kernel
def sparse_moments(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    masses: np.ndarray,  # (k,)
    stored: np.ndarray,  # (k, d, 4): the weight, anchor, sum and squares of the stored values alone
) -> None:
    for i in range(len(codes)):
        weight, own = weights[i], stored[codes[i]]
        for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1] if weight else offsets[i])):
            column = np.uint32(indices[at])
            if own[column, 0] == 0:
                own[column, 1] = values[at]
            gap = values[at] - own[column, 1]
            own[column, 0] += weight
            own[column, 2] += weight * gap
            own[column, 3] += weight * gap * gap
        masses[codes[i]] += weight


@kernel
def subtract_scaled_squares(
    X: np.ndarray, means: np.ndarray, factors: np.ndarray, scores: np.ndarray
) -> None:
    """Take from `scores` (n, k) the squared length of (row - means[k]) * factors[k], both zero-padded."""
    for i in range(len(X)):
        for k in range(len(means)):
            squares = splat(0.0, DOUBLES)
            for column in range(0, X.shape[1], DOUBLES):
                at = k * means.shape[1] + column
                gap = (doubles(X, i, column) - load(means, at, DOUBLES)) * load(factors, at, DOUBLES)
                squares = fma(gap, gap, squares)
            scores[i, k] -= min(total(squares), 1e300)
