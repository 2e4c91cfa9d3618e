"""Choosing each feature's bins, and putting values in them."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import bits, load, lowest_bit

#: In a kernel, `int` keeps a narrow type, and a step is compiled again for each such type and each literal.
as_int: Callable[[Any], int] = cast(Any, np.int64)

#: The bin of NaN and of unknown categories. A feature's other bins count from 1, in order of value.
MISSING = 0
#: How many edges one instruction compares a value with.
FAN = 16

_ROWS_AT_ONCE = 256
#: A value is common if it weighs as much as this many bins would on average.
_COMMON = 4
#: Some rows' weight and count, and the sums of their codes and of those squared, which tell if all are equal.
_Sums = tuple[float, int, int, int]


class Bins(NamedTuple):
    """Bin b of feature f is described at `starts[f] + b - 1`. Each category is a bin."""

    starts: np.ndarray
    #: The least and the greatest value that the sample has in each bin.
    lows: np.ndarray
    highs: np.ndarray
    #: The greatest value that falls in each bin: infinity in a feature's last. `FAN` spare places follow.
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
    limits: np.ndarray,
    sampled: bool,
    distinct: np.ndarray,
    bounds: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill `bounds` (3, bins) with lows, highs and edges, and `sizes` (d,) with counts, up to `limits`.

    Column f has the sorted `values[offsets[f]:offsets[f + 1]]`, from those `rows`. The row -1 stands for all
    the implicit zeros of a sparse column. `distinct` (longest column + 2, 3) is working space.
    """
    total, used = (0.0, as_int(0), as_int(0), as_int(0)), 0
    for row in range(len(weights)):
        total = _counted(total, 1, weights[row], codes[row])
    for feature in range(len(sizes)):
        first, stop, most = offsets[feature], offsets[feature + 1], limits[feature]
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
def _counted(sums: _Sums, sign: int, weight: float, code: int) -> _Sums:
    return sums[0] + sign * weight, sums[1] + sign, sums[2] + sign * code, sums[3] + sign * code * code


@inline
def _merge_equal_values(
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    total: _Sums,
    distinct: np.ndarray,
) -> int:
    """List each value with its weight and its class, or -1 if that is mixed. At least one is listed."""
    count, implicit = 0, total
    distinct[0, 0] = 0.0
    for row in rows:
        if row >= 0:
            implicit = _counted(implicit, -1, weights[row], codes[row])
    zero_weight, n_zeros, code_sum, square_sum = implicit
    zero_code = code_sum // n_zeros if n_zeros else -1
    zero_code = zero_code if square_sum == n_zeros * zero_code * zero_code else -1
    for i in range(len(values)):
        if np.isnan(values[i]):
            continue
        weight, code = (zero_weight, zero_code) if rows[i] < 0 else (weights[rows[i]], as_int(codes[rows[i]]))
        if count == 0 or values[i] != distinct[count - 1, 0]:
            distinct[count, 0], distinct[count, 1], distinct[count, 2] = values[i] + 0.0, 0.0, code
            count += 1
        distinct[count - 1, 1] += weight
        if code != distinct[count - 1, 2]:
            distinct[count - 1, 2] = -1
    return count + (count == 0)


@inline
def _share_out_bins(distinct: np.ndarray, most: int) -> None:
    """Replace each value's weight by 1 if a bin ends there, and by 0 if not.

    Half of the bins follow the weight, and half the changes of class from one value to the next. So a sharp
    boundary gets an edge of its own, and so does a rare class in a tail. A common value is alone in its bin.
    """
    total = capped = changes = 0.0
    for i in range(len(distinct)):
        total += distinct[i, 1]
    common = _COMMON * total / most
    for i in range(len(distinct)):
        changed = i + 1 < len(distinct) and (distinct[i, 2] < 0 or distinct[i, 2] != distinct[i + 1, 2])
        distinct[i, 1] = common if distinct[i, 1] > common * (1 - 1e-7) else distinct[i, 1]
        distinct[i, 2] = changed
        capped, changes = capped + distinct[i, 1], changes + changed
    per_weight, per_change = 1 / capped, 1 / changes if changes else 0.0
    unshared, filled = 2.0 if changes else 1.0, 0.0
    for i in range(len(distinct)):
        filled += distinct[i, 1] * per_weight + distinct[i, 2] * per_change
        # The margin keeps rounding from deciding where equal weights fill a bin exactly.
        full = filled * most > unshared * (1 - 1e-7)
        beside_common = distinct[i, 1] == common or (i + 1 < len(distinct) and distinct[i + 1, 1] == common)
        distinct[i, 1] = most > 1 and (full or beside_common)
        if distinct[i, 1]:
            unshared, filled, most = unshared - filled, 0.0, most - 1


@kernel
def bin_dense(X: np.ndarray, bins: Bins, signposts: np.ndarray, binned: np.ndarray) -> None:
    """X (n, d); fills `binned` (n, d). Two comparisons, each with `FAN` edges, tell up to 256 bins."""
    for first in range(0, len(X), _ROWS_AT_ONCE):
        tile, binned_tile = X[first : first + _ROWS_AT_ONCE], binned[first:]
        for feature in range(X.shape[1]):
            start, last = bins.starts[feature], bins.starts[feature + 1] - 1
            step, categorical = (last - start) // FAN + 1, bins.categorical[feature]
            for post in range(FAN):
                signposts[post] = bins.edges[min(start + (post + 1) * step - 1, last)]
            posts = load(signposts, 0, FAN)
            for i in range(len(tile)):
                value = np.float64(tile[i, feature])
                place = start + step * lowest_bit(~bits(posts < value))
                binned_tile[i, feature] = _bin_near(bins, start, last, place, step, categorical, value)


@kernel
def bin_sparse(values: np.ndarray, features: np.ndarray, bins: Bins, binned: np.ndarray) -> None:
    """Fills `binned` with the bin of each value, which belongs to the feature at the same place."""
    for i in range(len(values)):
        feature, value = features[i], np.float64(values[i])
        start, last = bins.starts[feature], bins.starts[feature + 1] - 1
        # Edges are seldom in the cache. Unlike a binary search's, these reads do not wait for each other.
        step, passed = (last - start) // FAN + 1, 0
        for post in range(1, FAN if step > 1 else 0):
            passed += bins.edges[np.uintp(min(start + post * step - 1, last))] < value
        binned[i] = _bin_near(
            bins, start, last, start + step * passed, step, bins.categorical[feature], value
        )


@inline
def _bin_near(
    bins: Bins, start: int, last: int, place: int, step: int, categorical: bool, value: float
) -> int:
    """The bin of a value whose edge is among the `step` from `place`. All run from `start` to `last`."""
    if step <= FAN:
        place += lowest_bit(~bits(load(bins.edges, place, FAN) < value))
    else:
        place = first_not_below(bins.edges, place, min(place + step, last), value)
    known = bins.lows[place] == value if categorical else value == value
    return place - start + 1 if known else MISSING
