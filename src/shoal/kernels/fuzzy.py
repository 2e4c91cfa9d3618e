"""Fuzzy memberships, and the sums that they weigh.

`shares` (k, batch or more) holds a batch's distances, one row in each lane, and is turned into its weights.
"""

import numpy as np

from shoal.kernels.batches import LANES, fetch_ahead, turn
from shoal.kernels.elementary import exp, log
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    convert,
    fma,
    load,
    load_first,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
    width,
)


@inline
def _power(base: np.ndarray, exponent: float) -> np.ndarray:
    tiny = 1e-37 if width(base) == 16 else 1e-307
    return where(base > 0, exp(log(maximum(base, tiny)) * exponent), 0)


@kernel
def weigh(
    shares: np.ndarray,
    weights: np.ndarray,  # (count,) float64: the rows' own
    unit: float,  # the results count weight in this unit, which suits float32
    exponent: float,  # a membership u is proportional to the distance to the power of minus this
    bezdek: bool,  # weigh by u**m, where m = 1 + 1 / exponent, and not by u
    nearest: np.ndarray,  # (batch,) filled with each row's nearest centre
    sizes: np.ndarray,  # (k,) float64, to which each row's weight is added by `nearest`
) -> tuple[float, float]:
    """Return the weighted sums of u**m times the distance, and of u²."""
    (k, stride), count, lanes = shares.shape, len(weights), width(shares)
    zero = splat(shares.dtype.type(0), lanes)
    objective = sharpness = convert(zero, np.float64)
    negligible = 1e-24 if lanes == 16 else 1e-280  # Their products would be subnormal, which is slow.
    for b in range(0, (count + LANES - 1) & -LANES, lanes):
        least, best, whole, squares = zero + np.inf, zero, zero, zero
        for j in range(k):
            distance = load(shares, j * stride + b, lanes)
            best, least = where(distance < least, j, best), minimum(distance, least)
        for j in range(k):
            # Ratios to the least distance cannot overflow, and a row on a centre belongs to it wholly.
            distance = load(shares, j * stride + b, lanes)
            ratio = where(distance > least, least / distance, 1)
            share = ratio if exponent == 1 else _power(ratio, exponent)
            share = where(share > negligible, share, 0)
            whole, squares = whole + share, fma(share, share, squares)
            store(shares, j * stride + b, share * ratio if bezdek else share)
        weight = load_first(weights, b, count - b, lanes)
        damping = 1 / whole if exponent == 1 else _power(whole, -1 / exponent)
        objective = fma(convert(least * damping, np.float64), weight, objective)
        sharpness = fma(convert(squares / (whole * whole), np.float64), weight, sharpness)
        factor = convert(weight / unit, shares) / whole
        factor = factor * damping if bezdek else factor
        for j in range(k):
            share = load(shares, j * stride + b, lanes) * factor
            store(shares, j * stride + b, where(share > negligible, share, 0))
        store(nearest, b, best)
    for b in range(count):
        sizes[np.uint32(nearest[b])] += weights[b]
    return total(objective), total(sharpness)


@inline
def _add_gaps(
    values: np.ndarray, span: int, shares: np.ndarray, pivots: np.ndarray, squared: bool, sums: np.ndarray
) -> None:
    """Add one column's weighted gaps to each centre. Two centres share each load of it."""
    k, stride = shares.shape
    for j in range(0, k, 2):
        other = min(j + 1, k - 1)
        first = second = splat(values.dtype.type(0), LANES)
        for b in range(0, span, LANES):
            value = load(values, b, LANES)
            gap = value - pivots[j]
            first = fma(load(shares, j * stride + b, LANES), gap * gap if squared else gap, first)
            gap = value - pivots[other]
            second = fma(load(shares, other * stride + b, LANES), gap * gap if squared else gap, second)
        sums[j] += total(first)
        sums[other] += total(second) if other > j else 0


@kernel
def sweep(
    X: np.ndarray,  # (n, d)
    weights: np.ndarray,
    unit: float,
    exponent: float,
    bezdek: bool,
    pivots: np.ndarray,  # (k, d) the centres, in the type of X
    masses: np.ndarray,  # (2, k) float64, added to: the weight by membership, and by nearest centre
    moments: np.ndarray,  # (1 or 2, d, k) float64, added to: weighted gaps to the pivots, and squared gaps
    columns: np.ndarray,  # workspace, like all below: (column_rows(d), batch or more)
    shares: np.ndarray,
    nearest: np.ndarray,  # (batch,)
) -> tuple[float, float]:
    """Measure, `weigh` and sum dense rows under the squared Euclidean distance, a batch at a time."""
    (n, d), k, stride = X.shape, len(pivots), shares.shape[1]
    zero = splat(X.dtype.type(0), LANES)
    objective = sharpness = 0.0
    for first in range(0, n, len(nearest)):
        count = min(len(nearest), n - first)
        span = turn(X, first, count, columns)
        for b in range(0, span, LANES):
            for j in range(k):
                squared = zero
                for column in range(d):
                    gap = load(columns, column * stride + b, LANES) - pivots[j, column]
                    squared = fma(gap, gap, squared)
                store(shares, j * stride + b, squared)
        scores = weigh(shares, weights[first : first + count], unit, exponent, bezdek, nearest, masses[1])
        objective, sharpness = objective + scores[0], sharpness + scores[1]
        for j in range(k):
            sums = zero
            for b in range(0, span, LANES):
                sums += load(shares, j * stride + b, LANES)
            masses[0, j] += total(sums)
        for column in range(d):
            fetch_ahead(X, first + span, span, column, d)
            _add_gaps(columns[column], span, shares, pivots[:, column], False, moments[0, column])
            if len(moments) > 1:
                _add_gaps(columns[column], span, shares, pivots[:, column], True, moments[1, column])
    return objective, sharpness


@kernel
def add_sparse(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,  # (n, k) float64
    centers: np.ndarray,  # (d, k or more)
    masses: np.ndarray,  # (k,) added to
    moments: np.ndarray,  # (1 or 3, d, k) added to
) -> None:
    """Over the stored entries, sum the weighted values and, given room, squared gaps and the weights too."""
    for i in range(len(shares)):
        low, high = 0, shares.shape[1]  # Hard shares narrow this to one cluster.
        while low < high and shares[i, low] == 0:
            low += 1
        while low < high and shares[i, high - 1] == 0:
            high -= 1
        share, clusters = shares[i], range(np.uint64(low), np.uint64(high))
        for j in clusters:
            masses[j] += share[j]
        for at in range(offsets[i], offsets[i + 1]):
            value, column = values[at], np.uint32(indices[at])
            for j in clusters:
                moments[0, column, j] += share[j] * value
            if len(moments) > 1:
                for j in clusters:
                    moments[1, column, j] += share[j] * (value - centers[column, j]) ** 2
                    moments[2, column, j] += share[j]
