"""The nearest-centre search for most data: tiles of rows against panels of centres.

Centres that lie near each other share a panel, and consecutive panels share a group. Each row keeps one lower
bound a group (Yinyang k-means, Ding et al. 2015), and meets only the groups whose bound fails.

The screen computes (1 - slack)(|x|² + |c|²) - 2 x·c, where `slack` covers all rounding. So each value is a
lower bound on the squared distance, and is within 2 slack (|x|² + |c|²) of it.
"""

import numpy as np

from shoal.kernels.bounds import DOWN, HUGE, INFINITY, ROUNDING, TINY, UP, closest, upper_bound
from shoal.kernels.dense import squared_distance
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    TILE,
    add_products,
    bits,
    convert,
    fma,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    new_tile,
    prefetch,
    smallest,
    splat,
    sqrt,
    store,
    tile_starts,
    total,
    where,
)

PANEL = 16
#: A row's lower bounds come in vectors of this many, and its failed groups fit one integer.
BOUND_LANES = 8
MOST_GROUPS = 56
#: Rows of the integer workspace; one queue for each group follows them.
_ROW, _FAILED, _PANEL, _LENGTHS, QUEUES = range(5)
#: Columns of the float workspace, after the scores of the best panel so far.
_NORM, _BEST, _SECOND, MARKS = PANEL, PANEL + 1, PANEL + 2, 2 * PANEL
_AHEAD = 4


@inline
def _slack(d: int) -> float:
    return (2 * d + 24) * ROUNDING


@kernel
def pack_panels(
    centers: np.ndarray, origin: np.ndarray, scale: float, order: np.ndarray, panels: np.ndarray
) -> None:
    """Fill `panels` (k / PANEL, d + 1, PANEL) with -2c and then |c|² less slack."""
    k, d = centers.shape
    for place in range(len(panels) * PANEL):
        panel, lane = place // PANEL, place % PANEL
        norm = 0.0
        for column in range(d):
            value = (centers[order[place], column] - origin[column]) * scale if place < k else 0.0
            panels[panel, column, lane] = -2 * value
            norm += value * value
        panels[panel, d, lane] = norm * (1 - _slack(d)) if place < k else np.inf


@inline
def _pack_row(
    X: np.ndarray, i: int, origin: np.ndarray, scale: float, packed: np.ndarray, b: int
) -> np.float32:
    d = X.shape[1]
    squares = splat(np.float32(0), 16)
    for column in range(0, d, 16):
        values = convert(load_first(X, i * d + column, d - column, 16), np.float64)
        moved = convert((values - load_first(origin, column, d - column, 16)) * scale, np.float32)
        store(packed, b * packed.shape[1] + column, moved)
        squares = fma(moved, moved, squares)
    return total(squares)


@inline
def _failed_groups(lower: np.ndarray, i: int, upper: np.float32, n_groups: int) -> int:
    failed = 0
    for group in range(0, n_groups, BOUND_LANES):
        failed |= bits(load(lower, i * lower.shape[1] + group, BOUND_LANES) <= upper) << group
    return failed & ((1 << n_groups) - 1)


@inline
def _screen(
    packed: np.ndarray,
    panels: np.ndarray,
    panel: int,
    group: int,
    index: np.ndarray,
    marks: np.ndarray,
    least: np.ndarray,
) -> None:
    """Score a group's queue of rows against one of its panels, keeping each row's best panel."""
    d, batch = panels.shape[1] - 1, index.shape[1]
    queue, first = (QUEUES + group) * batch, panel * (d + 1) * PANEL
    for place in range(0, index[_LENGTHS, group], TILE):
        starts = tile_starts(index, queue + place, packed.shape[1])
        tile = new_tile(load(panels, first + d * PANEL, PANEL))
        for column in range(d):
            tile = add_products(packed, starts, column, load(panels, first + column * PANEL, PANEL), tile)
        for r in range(TILE):
            b = np.uint64(index[np.uint64(QUEUES + group), np.uint64(place + r)])
            score, best, at = smallest(tile[r]), marks[b, _BEST], np.int64(b) * MARKS
            least[b, np.uint64(group)] = min(score, least[b, np.uint64(group)])
            marks[b, _SECOND] = min(max(score, best), marks[b, _SECOND])
            marks[b, _BEST] = min(score, best)
            # Chosen without a branch, which could not be predicted.
            better = np.int64(score < best)
            index[_PANEL, b] += better * (panel - index[_PANEL, b])
            store(marks, better * at + (1 - better) * (len(marks) - 1) * MARKS, tile[r])


@inline
def _settle(
    marks: np.ndarray, least: np.ndarray, b: int, d: int, group_panels: int, lower: np.ndarray, i: int
) -> tuple[int, np.float32, np.float32]:
    """Renew a row's lower bounds from its scores.

    Returns the winner's lane, an upper bound on its distance, and a lower bound on any rival's.
    """
    norm, best, g = marks[b, _NORM], marks[b, _BEST], lower.shape[1]
    if not norm < HUGE:
        return 0, INFINITY, -INFINITY
    scores = load(marks, b * MARKS, PANEL)
    winners = bits(scores == best)
    runner_up = best if winners & (winners - 1) else smallest(where(scores == best, INFINITY, scores))
    second = min(runner_up, marks[b, _SECOND])
    # The winner's group is bounded without the winner.
    without_winner = runner_up if group_panels == 1 and second > best else second
    offset = norm * np.float32(1 - _slack(d))
    for group in range(0, g, BOUND_LANES):
        score = load(least, b * g + group, BOUND_LANES)
        fresh = sqrt(maximum(where(score == best, without_winner, score) + offset, 0)) * DOWN - TINY
        store(lower, i * g + group, where(score < INFINITY, fresh, load(lower, i * g + group, BOUND_LANES)))
    # The error has a term in |c|², which is at most 2|x|² plus twice the squared distance.
    most = (best + offset + np.float32(6 * _slack(d)) * norm) * np.float32(1 / max(1 - 4 * _slack(d), 0.0))
    zero = np.float32(0)
    return (
        lowest_bit(winners),
        np.sqrt(max(most, zero)) * UP + TINY,
        np.sqrt(max(second + offset, zero)) * DOWN - TINY,
    )


@inline
def _recheck(
    X: np.ndarray,
    i: int,
    centers: np.ndarray,
    scale: float,
    order: np.ndarray,
    group_size: int,
    winner: int,
    rival: np.float32,
    lower: np.ndarray,
) -> tuple[int, np.float32]:
    """Decide in float64 between the screen's winner and the groups that may hold a nearer centre."""
    label, least = winner, squared_distance(X, i, centers, winner)
    up = upper_bound(least, scale)
    if up < rival:
        return label, up
    n_groups = (len(order) + group_size - 1) // group_size
    for group in range(n_groups):
        members = order[group * group_size : (group + 1) * group_size]
        if lower[i, group] <= up or rival == -INFINITY:
            label, least = closest(X, i, centers, members, label, least)
    if label != winner or rival == -INFINITY:
        # The bounds left out a winner that has lost, or come from a screen that overflowed.
        for group in range(n_groups):
            lower[i, group] = 0
    return label, up


@kernel
def search_panels(
    X: np.ndarray,  # (n, d)
    centers: np.ndarray,  # (k, d) float64
    panels: np.ndarray,  # from pack_panels
    origin: np.ndarray,
    scale: float,
    order: np.ndarray,  # (k,) the centre in each lane of each panel
    group_of: np.ndarray,  # (k,)
    group_panels: int,  # panels in a group
    drift: np.ndarray,  # (k,) how far each centre moved since the bounds were true
    group_drift: np.ndarray,  # (g,) with g the groups, rounded up to BOUND_LANES
    labels: np.ndarray,  # (n,) updated, like the bounds
    upper: np.ndarray,  # (n,)
    lower: np.ndarray,  # (n, g)
    moves: np.ndarray,  # (n, 2) filled with each row that changes label, and its old label
    packed: np.ndarray,  # (b + 1, d rounded up to 16) float32 workspace for a batch of b rows and a spare one
    marks: np.ndarray,  # (b + 1, MARKS) float32 workspace
    least: np.ndarray,  # (b + 1, g) float32 workspace
    index: np.ndarray,  # (QUEUES + groups, max(b + TILE, groups)) int64 workspace
) -> int:
    """Give each row its nearest centre, and return the number of moves."""
    (n, d), k, g = X.shape, len(centers), lower.shape[1]
    n_groups, spare = len(index) - QUEUES, len(packed) - 1
    n_moves = done = 0
    while done < n:
        # Loosen the bounds by the drift, until a batch of rows is in doubt.
        doubtful = 0
        while done < n and doubtful < spare:
            up = upper[done] = (upper[done] + drift[labels[done]]) * UP
            floor = splat(INFINITY, BOUND_LANES)
            for group in range(0, g, BOUND_LANES):
                low = (
                    load(lower, done * g + group, BOUND_LANES) - load(group_drift, group, BOUND_LANES)
                ) * DOWN
                store(lower, done * g + group, low)
                floor = minimum(low, floor)
            index[_ROW, doubtful] = done
            doubtful += bits(floor <= up) != 0
            done += 1

        # Queue each row that its true distance leaves in doubt, for its own group and those that fail.
        for group in range(n_groups):
            index[_LENGTHS, group] = 0
        count = 0
        for b in range(doubtful):
            i, coming = index[_ROW, b], index[_ROW, min(b + _AHEAD, doubtful - 1)]
            for column in range(0, min(d, 256) + 8, 8):
                prefetch(X, coming * d + column)
            if upper[i] < INFINITY:
                upper[i] = upper_bound(squared_distance(X, i, centers, labels[i]), scale)
            failed = _failed_groups(lower, i, upper[i], n_groups)
            if failed == 0:
                continue
            failed |= 1 << group_of[labels[i]]
            index[_ROW, count], index[_FAILED, count], index[_PANEL, count] = i, failed, 0
            marks[count, _NORM] = _pack_row(X, i, origin, scale, packed, count)
            marks[count, _BEST] = marks[count, _SECOND] = INFINITY
            for group in range(0, g, BOUND_LANES):
                store(least, count * g + group, splat(INFINITY, BOUND_LANES))
            while failed:
                group = lowest_bit(failed)
                index[QUEUES + group, index[_LENGTHS, group]] = count
                index[_LENGTHS, group] += 1
                failed &= failed - 1
            count += 1

        for panel in range(len(panels)):
            group = panel // group_panels
            for r in range(TILE):
                index[QUEUES + group, index[_LENGTHS, group] + r] = spare
            _screen(packed, panels, panel, group, index, marks, least)

        for b in range(count):
            i = index[_ROW, b]
            place, up, rival = _settle(marks, least, b, d, group_panels, lower, i)
            label = order[min(index[_PANEL, b] * PANEL + place, k - 1)]
            if not up < rival:
                label, up = _recheck(X, i, centers, scale, order, group_panels * PANEL, label, rival, lower)
            upper[i] = up
            moves[n_moves, 0], moves[n_moves, 1] = i, labels[i]
            n_moves += label != labels[i]
            labels[i] = label
    return n_moves
