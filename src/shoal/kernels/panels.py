"""The nearest-centre search for most data: tiles of rows against panels of centres.

Centres that lie near each other share a panel, and consecutive panels share a group. Each row keeps one lower
bound a group (Yinyang k-means, Ding et al. 2015), and meets only the groups whose bound fails. Where one
panel holds every centre, a row keeps a bound for each (Elkan 2003).

The screen computes (1 - slack)(|x|² + |c|²) - 2 x·c, where `slack` covers all rounding. So each value is a
lower bound on the squared distance, and is within 2 slack (|x|² + |c|²) of it.
"""

from typing import Any

import numpy as np

from shoal.kernels.bounds import DOWN, HUGE, INFINITY, ROUNDING, TINY, UP, closer, relabel, upper_bound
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
    reinterpret,
    smallest,
    splat,
    sqrt,
    store,
    store_tile,
    tile_minima,
    tile_starts,
    total,
    where,
    width,
)

PANEL = 16
_TWO_PANELS = 2 * PANEL
#: A row's lower bounds come in vectors of this many, and its failed groups fit one integer.
BOUND_LANES = 8
MOST_GROUPS = 64
#: The tile takes this many columns a step, so panels are padded to a multiple.
STEP = 4
#: Rows of the integer workspace; one queue for each group follows them.
_ROW, _LENGTHS, QUEUES = range(3)
#: What a row of the batch keeps in each lane: its best two scores, and the panel of the best.
_BEST, _SECOND, _PANEL, MARKS = range(0, 4 * PANEL, PANEL)
_AHEAD = 4


@inline
def _slack(d: int) -> float:
    return (2 * d + 24) * ROUNDING


@kernel
def pack_panels(
    centers: np.ndarray, origin: np.ndarray, scale: float, order: np.ndarray, panels: np.ndarray
) -> None:
    """Fill `panels` (k / PANEL, d rounded up to STEP + 1, PANEL) with -2c, and last with |c|² less slack."""
    (k, d), last = centers.shape, panels.shape[1] - 1
    for place in range(len(panels) * PANEL):
        panel, lane = place // PANEL, place % PANEL
        norm = 0.0
        for column in range(last):
            value = (
                (centers[order[place], column] - origin[column]) * scale if place < k and column < d else 0.0
            )
            panels[panel, column, lane] = -2 * value
            norm += value * value
        panels[panel, last, lane] = norm * (1 - _slack(d)) if place < k else np.inf


@inline
def _pack_row(
    X: np.ndarray, i: int, origin: np.ndarray, scale: float, packed: np.ndarray, b: int
) -> np.float32:
    """Move a row to the origin, scale it and round it to float32. Returns its squared length."""
    d = X.shape[1]
    whole = (d - 1) & -16
    squares = splat(np.float32(0), 16)
    for column in range(0, whole, 16):
        values = convert(load(X, i * d + column, 16), np.float64)
        moved = convert((values - load(origin, column, 16)) * scale, np.float32)
        store(packed, b * packed.shape[1] + column, moved)
        squares = fma(moved, moved, squares)
    values = convert(load_first(X, i * d + whole, d - whole, 16), np.float64)
    moved = convert((values - load_first(origin, whole, d - whole, 16)) * scale, np.float32)
    store(packed, b * packed.shape[1] + whole, moved)
    return total(fma(moved, moved, squares))


@inline
def _screen(
    packed: np.ndarray,
    panels: np.ndarray,
    panel: int,
    group: int,
    index: np.ndarray,
    marks: np.ndarray,
    least: np.ndarray,
    X: np.ndarray,
    coming: np.ndarray,
) -> None:
    """Score a group's queue of rows against one of its panels, and meanwhile fetch the `coming` rows of X."""
    depth, g = panels.shape[1] - 1, least.shape[1]
    queue, first = (QUEUES + group) * index.shape[1], panel * (depth + 1) * PANEL
    this_panel = reinterpret(splat(np.int32(panel), PANEL))
    spare = (len(marks) - TILE) * MARKS
    for place in range(queue, queue + index[_LENGTHS, group], TILE):
        starts = tile_starts(index, place, packed.shape[1])
        tile = new_tile(load(panels, first + depth * PANEL, PANEL))
        # Where there is one panel, reading long rows would take as long as scoring them.
        fetch = place - queue + TILE <= len(coming)
        for step in range(depth // STEP):
            if fetch:
                row = load(coming, 2 * (place - queue + (step & 7) % TILE), 1)[0]
                for line in range(0, 8 * STEP, width(X)):
                    prefetch(X, row * X.shape[1] + (step & -8) * STEP + line)
            for offset in range(STEP):
                column = step * STEP + offset
                tile = add_products(packed, starts, column, load(panels, first + column * PANEL, PANEL), tile)
        store_tile(marks, spare, tile)
        minima = tile_minima(tile)
        for r in range(TILE):
            b = load(index, place + r, 1)[0]
            scores, best = load(marks, spare + r * PANEL, PANEL), load(marks, b * MARKS + _BEST, PANEL)
            second, owner = load(marks, b * MARKS + _SECOND, PANEL), load(marks, b * MARKS + _PANEL, PANEL)
            store(marks, b * MARKS + _BEST, minimum(scores, best))
            store(marks, b * MARKS + _SECOND, minimum(maximum(scores, best), second))
            store(marks, b * MARKS + _PANEL, where(scores < best, this_panel, owner))
            if g:
                store(least, b * g + group, minimum(minima[r], load(least, b * g + group, 1)))


@inline
def _distance_from(scores: Any, offset: np.float32) -> Any:
    """Lower bounds on the distances behind some scores."""
    return sqrt(maximum(scores + offset, 0)) * DOWN - TINY


@inline
def _place_in_lane(marks: np.ndarray, b: int, lane: int) -> int:
    """Where in the panels a lane's best centre is."""
    return int(reinterpret(load(marks, b * MARKS + _PANEL + lane, 1))[0] * PANEL + lane)


@inline
def _settle(
    marks: np.ndarray,
    least: np.ndarray,
    b: int,
    norm: np.float32,
    d: int,
    lower: np.ndarray,
    i: int,
    each: bool,
) -> tuple[int, np.float32, np.float32]:
    """Renew a row's lower bounds from its scores, for `each` centre or else for each group.

    Returns the winner's place in the panels, an upper bound on its distance and a lower one on any rival's.
    """
    if not norm < HUGE:
        return 0, INFINITY, -INFINITY
    scores, g = load(marks, b * MARKS + _BEST, PANEL), lower.shape[1]
    best = smallest(scores)
    winners = bits(scores == best)
    others = where(scores == best, load(marks, b * MARKS + _SECOND, PANEL), scores)
    second = best if winners & (winners - 1) else smallest(others)
    offset = norm * np.float32(1 - _slack(d))
    if each:
        store(lower, i * g, _distance_from(others if second > best else scores, offset))
    for group in range(0, 0 if each else g, BOUND_LANES):
        score = load(least, b * g + group, BOUND_LANES)
        fresh = _distance_from(where(score == best, second, score), offset)
        store(lower, i * g + group, where(score < INFINITY, fresh, load(lower, i * g + group, BOUND_LANES)))
    # The error has a term in |c|², which is at most 2|x|² plus twice the squared distance.
    most = (best + offset + np.float32(6 * _slack(d)) * norm) * np.float32(1 / max(1 - 4 * _slack(d), 0.0))
    place = _place_in_lane(marks, b, lowest_bit(winners))
    return place, np.sqrt(max(most, np.float32(0))) * UP + TINY, _distance_from(splat(second, 1), offset)[0]


@inline
def _recheck(
    X: np.ndarray,
    i: int,
    centers: np.ndarray,
    scale: float,
    order: np.ndarray,
    winner: int,
    marks: np.ndarray,
    b: int,
    norm: np.float32,
) -> tuple[int, np.float32]:
    """Decide in float64 between the screen's winner and the centres whose scores allow them to be nearer."""
    label, least = winner, squared_distance(X, i, centers, winner)
    up = upper_bound(least, scale)
    offset, sound = norm * np.float32(1 - _slack(X.shape[1])), norm < HUGE
    near = bits(_distance_from(load(marks, b * MARKS + _BEST, _TWO_PANELS), offset) <= up) if sound else -1
    for lane in range(PANEL):
        if near >> (_SECOND + lane) & 1:
            first, stride = lane, PANEL
        else:
            first, stride = _place_in_lane(marks, b, lane) if near >> lane & 1 else len(order), len(order)
        for place in range(first, len(order), stride):
            label, least = closer(X, i, centers, order[place], label, least)
    # The bounds are void if they leave out a winner that has lost, or if the screen overflowed.
    return label, up if sound and label == winner else INFINITY


@inline
def _loosen(upper: np.float32, lower: np.ndarray, i: int, group_drift: np.ndarray) -> bool:
    """Lower a row's bounds by the drift, and say whether any now fails."""
    floor = splat(INFINITY, BOUND_LANES)
    for group in range(0, lower.shape[1], BOUND_LANES):
        at = i * lower.shape[1] + group
        low = (load(lower, at, BOUND_LANES) - load(group_drift, group, BOUND_LANES)) * DOWN
        store(lower, at, low)
        floor = minimum(low, floor)
    return bits(floor <= upper) != 0


@inline
def _failed_groups(lower: np.ndarray, i: int, upper: np.float32) -> int:
    failed = 0
    for group in range(0, lower.shape[1], BOUND_LANES):
        failed |= bits(load(lower, i * lower.shape[1] + group, BOUND_LANES) <= upper) << group
    return failed


@kernel
def search_panels(
    X: np.ndarray,  # (n, d)
    centers: np.ndarray,  # (k, d) float64
    panels: np.ndarray,  # from pack_panels
    origin: np.ndarray,
    scale: float,
    order: np.ndarray,  # (k,) the centre in each lane of each panel
    group_of: np.ndarray,  # (k,) which of a row's lower bounds covers each centre
    group_panels: int,  # panels in a group
    drift: np.ndarray,  # (k,) how far each centre moved since the bounds were true
    group_drift: np.ndarray,  # (g,) with g a multiple of BOUND_LANES; 0 where no bounds are kept
    labels: np.ndarray,  # (n,) updated, like the bounds
    upper: np.ndarray,  # (n,) infinite for a row whose bounds are void
    lower: np.ndarray,  # (n, g)
    moves: np.ndarray,  # (n, 2) filled with each row that changes label, and its old label
    packed: np.ndarray,  # (b + 1, over d rounded up to 16) float32 workspace for b rows and a spare
    marks: np.ndarray,  # (b + 1 + TILE, MARKS) float32 workspace
    least: np.ndarray,  # (b + 1, g) float32 workspace for each group's lowest score
    index: np.ndarray,  # (QUEUES + groups, max(b + TILE, groups)) int64 workspace
) -> int:
    """Give each row its nearest centre, and return the number of moves."""
    (n, d), g = X.shape, lower.shape[1]
    n_groups, spare, each = len(index) - QUEUES, len(packed) - 1, len(panels) == 1 and g == PANEL
    all_groups = ~(-2 << (n_groups - 1))
    n_moves = done = listed = taken = 0
    while done < n or taken < listed:
        # Rows in doubt wait in the unused part of `moves`, which lists one batch ahead.
        while done < n and listed < taken + 2 * spare:
            up = upper[done] = (upper[done] + drift[np.uint32(labels[done])]) * UP
            moves[np.uint64(listed), 0] = done
            listed += up == INFINITY or _loosen(up, lower, done, group_drift)
            done += 1
        first, taken = taken, min(taken + spare, listed)

        # Queue each row that its true distance leaves in doubt, for its own group and those that fail.
        for group in range(n_groups):
            index[_LENGTHS, group] = 0
        count = 0
        for b in range(first, taken):
            i, coming = moves[b, 0], moves[min(b + _AHEAD, listed - 1), 0]
            for column in range(0, min(d, 256) + width(X), width(X)):
                prefetch(X, coming * d + column)
            failed = all_groups
            if upper[i] < INFINITY:
                upper[i] = upper_bound(squared_distance(X, i, centers, labels[i]), scale)
                failed = _failed_groups(lower, i, upper[i])
                if failed == 0:
                    continue
                failed = all_groups if each else (failed | 1 << group_of[labels[i]]) & all_groups
            index[_ROW, count] = i
            packed[count, -1] = _pack_row(X, i, origin, scale, packed, count)
            store(marks, count * MARKS + _BEST, splat(INFINITY, _TWO_PANELS))
            for group in range(0, g, BOUND_LANES):
                store(least, count * g + group, splat(INFINITY, BOUND_LANES))
            while failed:
                group = lowest_bit(failed)
                length = index[_LENGTHS, np.uint64(group)]
                index[np.uint64(QUEUES + group), np.uint64(length)] = count
                index[_LENGTHS, np.uint64(group)] = length + 1
                failed ^= 1 << group
            count += 1

        for panel in range(len(panels)):
            group = panel // group_panels
            for r in range(TILE):
                index[QUEUES + group, index[_LENGTHS, group] + r] = spare
            _screen(
                packed,
                panels,
                panel,
                group,
                index,
                marks,
                least,
                X,
                moves[taken : listed if len(panels) == 1 else 0],
            )

        for b in range(count):
            i = index[_ROW, b]
            place, up, rival = _settle(marks, least, b, packed[b, -1], d, lower, i, each)
            label = order[np.uint64(place)]
            if not up < rival:
                label, up = _recheck(X, i, centers, scale, order, label, marks, b, packed[b, -1])
            upper[i] = up
            n_moves = relabel(i, label, labels, moves, n_moves)
    return n_moves
