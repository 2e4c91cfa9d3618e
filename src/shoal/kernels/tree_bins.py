"""Choosing each feature's bins, and putting values in them."""

from typing import NamedTuple

import numpy as np

from shoal.kernels.jit import inline, kernel

#: The bin of NaN and of unknown categories. A feature's other bins count from 1, in the order of their values.
MISSING = 0

ROWS_AT_ONCE = 64


class Bins(NamedTuple):
    """Bin b of feature f is described at `starts[f] + b - 1`. Each category is a bin."""

    starts: np.ndarray
    #: The least and the greatest value that the sample has in each bin.
    lows: np.ndarray
    highs: np.ndarray
    #: The greatest value that falls in each bin.
    edges: np.ndarray
    categorical: np.ndarray


@inline
def between(low: float, high: float) -> float:
    """A threshold that `low` does not exceed and `high` does."""
    middle = (low + high) / 2
    return middle if middle < high else low


@inline
def first_not_below(values: np.ndarray, first: int, stop: int, value: float) -> int:
    """Binary search in `values[first:stop]`, with no branch on the data."""
    count = stop - first
    while count > 1:
        half = count >> 1
        first += half * (values[np.uintp(first + half - 1)] < value)
        count -= half
    return first + (count > 0 and values[np.uintp(first)] < value)


@kernel
def choose_bins(
    values: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    most: int,
    sampled: bool,
    distinct: np.ndarray,
    bounds: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill `bounds` (3, bins) with lows, highs and edges, and `sizes` (d,) with each column's count of bins.

    Column f has the sorted `values[offsets[f]:offsets[f + 1]]`, from those `rows`. The row -1 stands for all
    the implicit zeros of a sparse column. `distinct` (longest column + 2, 3) is working space.
    """
    total, used = 0.0, 0
    for weight in weights:
        total += weight
    for feature in range(len(sizes)):
        first, stop = offsets[feature], offsets[feature + 1]
        count = _merge_equal_values(values[first:stop], rows[first:stop], weights, codes, total, distinct[1:])
        found = distinct[1 : count + 1]
        if count > most:
            _share_out_bins(found, most)
        elif sampled and count + 2 <= most:
            # A rare flag may be constant in the sample, so values beyond the sample's get bins of their own.
            distinct[0, 0], distinct[count + 1, 0] = np.nextafter(found[0, 0], -np.inf), found[-1, 0]
            found = distinct[: count + 2]
        opened, sizes[feature] = 0, 0
        for i in range(len(found)):
            last = i == len(found) - 1
            if last or count <= most or found[i, 1] > 0:
                bounds[0, used], bounds[1, used] = found[opened, 0], found[i, 0]
                bounds[2, used] = np.inf if last else between(found[i, 0], found[i + 1, 0])
                opened, used = i + 1, used + 1
                sizes[feature] += 1


@inline
def _merge_equal_values(
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    total: float,
    distinct: np.ndarray,
) -> int:
    """List each value with its weight and its class, or -1 if that is mixed. At least one is listed."""
    count, zero, implicit = 0, -1, total
    distinct[0, 0] = 0.0
    for i in range(len(values)):
        weight = 0.0 if rows[i] < 0 else weights[rows[i]]
        implicit -= weight
        if np.isnan(values[i]):
            continue
        code = -1 if values[i] == 0 else codes[rows[i]]
        if count == 0 or values[i] != distinct[count - 1, 0]:
            distinct[count, 0], distinct[count, 1], distinct[count, 2] = values[i] + 0.0, 0.0, code
            count += 1
        distinct[count - 1, 1] += weight
        if code != distinct[count - 1, 2]:
            distinct[count - 1, 2] = -1
        if rows[i] < 0:
            zero = count - 1
    if zero >= 0:
        distinct[zero, 1] += implicit
    return count + (count == 0)


@inline
def _share_out_bins(distinct: np.ndarray, most: int) -> None:
    """Replace each value's weight by 1 if a bin ends there, and by 0 if not.

    Half of the bins follow the weight, and half the changes of class from one value to the next. So a sharp
    boundary gets an edge of its own, and so does a rare class in a tail.
    """
    total = capped = changes = 0.0
    for i in range(len(distinct)):
        total += distinct[i, 1]
    for i in range(len(distinct)):
        changed = i + 1 < len(distinct) and (distinct[i, 2] < 0 or distinct[i, 2] != distinct[i + 1, 2])
        # A common value needs one bin, however common it is.
        distinct[i, 1] = total / most if distinct[i, 1] > total / most else distinct[i, 1]
        distinct[i, 2] = changed
        capped, changes = capped + distinct[i, 1], changes + changed
    per_weight, per_change = 1 / capped, 1 / changes if changes else 0.0
    unshared, filled = 2.0 if changes else 1.0, 0.0
    for i in range(len(distinct)):
        filled += distinct[i, 1] * per_weight + distinct[i, 2] * per_change
        # The margin keeps rounding from deciding where equal weights fill a bin exactly.
        distinct[i, 1] = most > 1 and filled * most > unshared * (1 - 1e-7)
        if distinct[i, 1]:
            unshared, filled, most = unshared - filled, 0.0, most - 1


@inline
def _bin_at(bins: Bins, feature: int, place: int, value: float) -> int:
    """The bin of a value, given the place of the first of the feature's edges that is not below it."""
    known = bins.lows[place] == value if bins.categorical[feature] else value == value
    return place - bins.starts[feature] + 1 if known else MISSING


@kernel
def bin_dense(X: np.ndarray, bins: Bins, places: np.ndarray, binned: np.ndarray) -> None:
    """X (n, d); fills `binned` (n, d). Several rows search in step, which hides the wait for each edge."""
    edges = bins.edges
    for first in range(0, len(X), ROWS_AT_ONCE):
        tile = X[first : first + ROWS_AT_ONCE]
        for feature in range(X.shape[1]):
            places[:] = bins.starts[feature]
            count = bins.starts[feature + 1] - bins.starts[feature]
            while count > 1:
                half = count >> 1
                for i in range(len(tile)):
                    places[i] += half * (edges[np.uintp(places[i] + half - 1)] < tile[i, feature])
                count -= half
            for i in range(len(tile)):
                binned[first + i, feature] = _bin_at(bins, feature, places[i], tile[i, feature])


@kernel
def bin_sparse(values: np.ndarray, features: np.ndarray, bins: Bins, binned: np.ndarray) -> None:
    """Fills `binned` with the bin of each value, which belongs to the feature at the same place."""
    for i in range(len(values)):
        feature = features[i]
        place = first_not_below(bins.edges, bins.starts[feature], bins.starts[feature + 1] - 1, values[i])
        binned[i] = _bin_at(bins, feature, place, values[i])
