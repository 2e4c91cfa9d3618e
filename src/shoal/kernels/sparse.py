"""Float64 arithmetic on CSR rows, in time that follows the non-zeros.

Throughout, rows are `values` (float32 or float64), `indices` (int32) and `offsets` (int64). `columns` (d, k
rounded up to `DOUBLES`) holds k points side by side, and `norms` (2, as wide) their squared lengths, each as
a sum of two numbers.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES, doubles
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import fma, load, load_first, minimum, prefetch, smallest, splat, store, total

_WIDE = 4 * DOUBLES


@inline
def _two_sum(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to the number high + low, keeping in `low` what rounding takes from `high` (Knuth)."""
    rounded = high + term
    taken = rounded - high
    return rounded, low + ((high - (rounded - taken)) + (term - taken))


@kernel
def is_canonical(indices: np.ndarray, offsets: np.ndarray, n_features: int) -> bool:
    """Whether each row's indices rise, and lie among the columns."""
    falls = outside = 0
    for at in range(len(indices)):
        outside += (indices[at] < 0) | (indices[at] >= n_features)
    for at in range(len(indices) - 1):
        falls += indices[at + 1] <= indices[at]
    for i in range(len(offsets) - 1):
        first, stop = offsets[i], offsets[i + 1]
        if not 0 <= first <= stop <= len(indices):
            return False
        falls -= 0 < first < stop and indices[first] <= indices[first - 1]
    return falls == outside == 0


@kernel
def pack_columns(points: np.ndarray, columns: np.ndarray) -> None:
    for column in range(len(columns)):
        for j in range(0, columns.shape[1], DOUBLES):
            store(columns, column * columns.shape[1] + j, splat(0.0, DOUBLES))
        for j in range(len(points)):
            columns[column, j] = points[j, column]


@kernel
def measure_norms(points: np.ndarray, norms: np.ndarray) -> None:
    """Fill `norms`. No row is near the padding, whose length is infinite."""
    for j in range(norms.shape[1]):
        highs = lows = splat(0.0, DOUBLES)
        for column in range(0, points.shape[1] if j < len(points) else 0, DOUBLES):
            values = doubles(points, j, column)
            highs, lows = _two_sum(highs, lows, values * values)
        high, low = 0.0, total(lows)
        for lane in range(DOUBLES):
            high, low = _two_sum(high, low, highs[lane])
        norms[0, j], norms[1, j] = high if j < len(points) else np.inf, low


@inline
def _exact(values: np.ndarray, indices: np.ndarray, columns: np.ndarray, norms: np.ndarray, j: int) -> float:
    """One row's squared distance: differences where it has values, and the rest of the point's length."""
    squared, high, low = 0.0, norms[0, j], norms[1, j]
    for at in range(len(values)):
        coordinate = columns[indices[at], j]
        squared += (values[at] - coordinate) ** 2
        high, low = _two_sum(high, low, -(coordinate * coordinate))
    return squared + (max(high + low, 0.0) if len(values) < len(columns) else 0.0)


@inline
def _screen(
    values: np.ndarray, indices: np.ndarray, columns: np.ndarray, norms: np.ndarray, scores: np.ndarray
) -> float:
    """Fill `scores` with one row's |x|² - 2 x·c + |c|², and return |x|²."""
    wide = columns.shape[1]
    length = 0.0
    for at in range(len(values)):
        length += np.float64(values[at]) ** 2
        for j in range(0, min(wide, 128), DOUBLES):  # Rare columns miss the cache; let the misses overlap.
            prefetch(columns, indices[at] * wide + j)
    for j in range(0, wide, _WIDE):
        dots = splat(0.0, _WIDE)
        for at in range(len(values)):
            dots = fma(load_first(columns, indices[at] * wide + j, wide - j, _WIDE), values[at], dots)
        store(scores, j, fma(dots, -2.0, load_first(norms, j, wide - j, _WIDE) + length))
    return length


@inline
def _error(n_values: int, length: float, score: float) -> float:
    """A bound on a score's rounding error, using |c|² <= 2|x|² + twice the squared distance."""
    return (n_values + 8) * 2.0**-51 * (3 * length + 2 * abs(score))


@kernel
def nearest(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    norms: np.ndarray,
    scores: np.ndarray,  # (k + 32,) workspace
    labels: np.ndarray,  # (n,) filled; ties go to the lowest index
    squared: np.ndarray,  # (n,) filled with the squared distance to that point
) -> None:
    for i in range(len(labels)):
        row, where = values[offsets[i] : offsets[i + 1]], indices[offsets[i] : offsets[i + 1]]
        length = _screen(row, where, columns, norms, scores)
        least = splat(np.inf, DOUBLES)
        for j in range(0, columns.shape[1], DOUBLES):
            least = minimum(load(scores, j, DOUBLES), least)
        best = smallest(least)
        error = _error(len(row), length, best)
        label = rivals = 0
        for j in range(columns.shape[1]):
            rivals += scores[j] <= best + 2 * error
            label += j * (scores[j] == best)
        if rivals > 1 or error > 1e-11 * best:
            limit, best = best + 2 * error, np.inf
            for j in range(columns.shape[1]):
                exact = _exact(row, where, columns, norms, j) if scores[j] <= limit else np.inf
                if exact < best:
                    label, best = j, exact
        labels[i], squared[i] = label, best


@kernel
def all_distances(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    norms: np.ndarray,
    scores: np.ndarray,  # (k + 32,) workspace
    squared: np.ndarray,  # (n, k) filled
) -> None:
    for i in range(len(squared)):
        row, where = values[offsets[i] : offsets[i + 1]], indices[offsets[i] : offsets[i + 1]]
        length = _screen(row, where, columns, norms, scores)
        for j in range(squared.shape[1]):
            sound = _error(len(row), length, scores[j]) <= 1e-11 * scores[j]
            squared[i, j] = scores[j] if sound else _exact(row, where, columns, norms, j)


@kernel
def distances_by_label(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,  # (k, d)
    norms: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,  # (n,) filled with each row's squared distance to its own point
) -> None:
    for i in range(len(labels)):
        first, stop = offsets[i], offsets[i + 1]
        squared[i] = _exact(values[first:stop], indices[first:stop], points.T, norms, labels[i])


@kernel
def sums_by_label(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each weighted row to its label's row of `sums` (k, at least d)."""
    for i in range(len(labels)):
        added, weight = sums[labels[i]], weights[i]
        for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            added[np.uint32(indices[at])] += weight * values[at]


@kernel
def descend(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,  # (m, d) each node's centre
    first_child: np.ndarray,  # (m,) 0 for a leaf
    thresholds: np.ndarray,  # (m,) for a first child, the step to its sibling times the point between them
    nodes: np.ndarray,  # (n,) filled with each row's leaf
    order: np.ndarray,  # (2, n) whose first row counts from 0; workspace
    spans: np.ndarray,  # (m, 2) workspace for where each node's rows are in the order
) -> None:
    """Take the nodes in turn, and not the rows, so that a node's two children stay in the cache."""
    spans[0, 0], spans[0, 1] = 0, len(nodes)
    for node in range(len(first_child)):
        left, first, stop = first_child[node], spans[node, 0], spans[node, 1]
        middle, n_far = first, 0
        for place in range(first, stop):
            i, dot = order[0, place], 0.0
            nodes[i] = node
            for at in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1] if left else 0)):
                column = np.uint32(indices[at])
                dot += values[at] * (points[left + 1, column] - points[left, column])
            order[0, middle] = order[1, n_far] = i
            n_far += dot > thresholds[left]
            middle = place + 1 - n_far
        if left:
            for place in range(n_far):
                order[0, middle + place] = order[1, place]
            spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = (
                first,
                middle,
                middle,
                stop,
            )
