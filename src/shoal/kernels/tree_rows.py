"""A node's rows: drawing them, adding them to histograms, and parting them between its children."""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal.kernels.draws import uniform_at
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import bits, load, lowest_bit, prefetch
from shoal.kernels.tree_bins import Bins, as_int, first_not_below
from shoal.kernels.tree_splits import Histograms, Rules, Search, search_slot

#: A row as one tree has it. A node's entries lie together, in the rows' order.
ENTRY = np.dtype([("row", np.uint32), ("code", np.uint32), ("weight", np.float64)], align=True)
#: A stored value of a sparse row, chained to the last one of the same feature.
LINK = np.dtype([("previous", np.int32), ("entry", np.uint32), ("bin", np.uint32)], align=True)
EVERY_ROW, WITH_REPLACEMENT, WITHOUT_REPLACEMENT = 0, 1, 2

_AHEAD = 48
#: Reading a node by rows costs about this many times as much for each value as reading whole columns.
_ROW_COST = 2


class SparseBins(NamedTuple):
    """Binned sparse rows, both by row and by column, and one thread's working space for them."""

    row_starts: np.ndarray
    row_features: np.ndarray
    row_bins: np.ndarray
    column_starts: np.ndarray
    column_rows: np.ndarray
    column_bins: np.ndarray
    #: The bin that each feature's zeros fall in.
    zero_bins: np.ndarray
    #: Where each row's entry was last seen.
    places: np.ndarray
    links: np.ndarray
    #: For each candidate, whether it has links, and the last of them.
    linked: np.ndarray
    last_links: np.ndarray


@kernel
def draw_entries(
    seed: int,
    start: int,
    codes: np.ndarray,
    weights: np.ndarray,
    method: int,
    rates: np.ndarray,
    worths: np.ndarray,
    unit: float,
    entries: np.ndarray,
) -> int:
    """Fill `entries` with the rows that a tree draws, in whole `unit`s of weight, and count them.

    With replacement, a row is drawn `weight * rates[code]` times on average, each worth `worths[code]`.
    Without, its chance is `rates[code]`.
    """
    count, last_mean, none = 0, 0.0, 1.0
    for row in range(len(codes)):
        code, weight = np.uint32(codes[row]), weights[row]
        if method == WITH_REPLACEMENT:
            mean = weight * rates[code]
            if mean != last_mean:
                last_mean, none = mean, math.exp(-mean)
            weight = _poisson(seed, start + row, mean, none) * worths[code]
        elif method == WITHOUT_REPLACEMENT:
            weight *= uniform_at(seed, start + row) < rates[code]
        entry, units = entries[np.uintp(count)], np.rint(weight / unit)
        entry.row, entry.code, entry.weight = row, code, units if units > 1 else 1.0
        count += weight > 0
    return count


@inline
def _poisson(seed: int, position: int, mean: float, none: float) -> float:
    """A Poisson count, given the chance of `none`. For a large mean it is a rounded normal draw."""
    draw = uniform_at(seed, position)
    if mean > 64:
        normal = math.sqrt(-2 * math.log(draw)) * math.cos(2 * math.pi * uniform_at(~seed, position))
        return np.rint(abs(mean + math.sqrt(mean) * normal))
    # Few counts exceed three, so these are told with no branch.
    one = none * mean
    two = one * mean * (1 / 2)
    chance = two * mean * (1 / 3)
    below = none + one + two + chance
    count = (draw > none) + (draw > none + one) + (draw > none + one + two)
    while draw > below and chance > 0:
        count += 1
        chance *= mean / count
        below += chance
    return float(count)


@inline
def search_dense(
    binned: np.ndarray,
    entries: np.ndarray,
    features: np.ndarray,
    lanes: np.ndarray,
    histograms: Histograms,
    bins: Bins,
    rules: Rules,
    search: Search,
) -> None:
    """Try `features` on a node's entries, as many in each sweep as the histograms hold."""
    weights, counts, seen, span = histograms
    stride = search.state[0].stride
    at_once = min(len(weights) // stride, len(seen)) // span
    for first in range(0, len(features), at_once):
        group = features[first : first + at_once]
        for i in range(len(entries)):
            entry = entries[i]
            row, lane, weight = binned[entry.row], lanes[entry.code], entry.weight
            if i + _AHEAD < len(entries):
                prefetch(binned, entries[np.uintp(i + _AHEAD)].row * binned.shape[1] + group[0])
            for slot in range(len(group)):
                cell = slot * span + row[group[slot]]
                weights[np.uintp(cell * stride + lane)] += weight
                seen[np.uintp(cell)] = 1
        for i in range(len(entries) if len(counts) else 0):
            for slot in range(len(group)):
                counts[np.uintp(slot * span + binned[entries[i].row, group[slot]])] += 1
        for slot in range(len(group)):
            feature = as_int(group[slot])
            search_slot(
                histograms, slot, feature, _reach(binned, entries, feature, bins), bins, rules, search
            )


@inline
def _reach(binned: np.ndarray, entries: np.ndarray, feature: int, bins: Bins) -> tuple[int, int]:
    """Bounds on the entries' bins, which are tight where the entries are far fewer than the bins."""
    low, high = as_int(0), bins.starts[feature + 1] - bins.starts[feature]
    if len(entries) * 256 < high:
        low, high = high, low
        for i in range(len(entries)):
            own = as_int(binned[entries[i].row, feature])
            low, high = own if own < low else low, own if own > high else high
    return low, high


@inline
def part_dense(
    binned: np.ndarray, feature: int, goes_left: np.ndarray, entries: np.ndarray, spare: np.ndarray
) -> int:
    """Move the entries that go left to the front and the others to `spare`. Returns how many go left."""
    n_left = as_int(0)
    for first in range(0, len(entries), 64):
        some, lefts = entries[first : first + 64], 0
        for i in range(len(some)):
            coming = entries[np.uintp(min(first + i + 64, len(entries) - 1))].row
            prefetch(binned, coming * binned.shape[1] + feature)
            lefts |= as_int(goes_left[binned[some[i].row, np.uintp(feature)]]) << i
        n_left = _deal(some, lefts, entries, n_left, spare[first - n_left :])
    return n_left


@inline
def _deal(some: np.ndarray, lefts: int, entries: np.ndarray, n_left: int, spare: np.ndarray) -> int:
    """Part up to 64 entries by the bits of `lefts`, so that no copy waits for a row's bin."""
    rights, n_right = ~lefts & (-1 if len(some) == 64 else (1 << len(some)) - 1), 0
    while rights:
        spare[np.uintp(n_right)] = some[np.uintp(lowest_bit(rights))]
        n_right, rights = n_right + 1, rights & (rights - 1)
    while lefts:
        entries[np.uintp(n_left)] = some[np.uintp(lowest_bit(lefts))]
        n_left, lefts = n_left + 1, lefts & (lefts - 1)
    return n_left


@inline
def search_sparse(
    sparse: SparseBins,
    entries: np.ndarray,
    features: np.ndarray,
    ranks: np.ndarray,
    first: int,
    stop: int,
    lanes: np.ndarray,
    histograms: Histograms,
    bins: Bins,
    rules: Rules,
    search: Search,
) -> None:
    """Try `features[first:stop]` on a node's entries: by columns if it is large, and else by rows."""
    column_cost = (stop - first) * (1 + len(sparse.row_bins) / len(features))
    row_cost = _ROW_COST * len(entries) * len(sparse.row_bins) / len(sparse.places)
    by_rows = row_cost < column_cost and _link_values(sparse, entries, ranks, first, stop)
    for i in range(0 if by_rows else len(entries)):
        sparse.places[entries[i].row] = i
    for word in range(first, stop, 64):
        wanted = bits(load(sparse.linked, word, 64) != 0) if by_rows else -1
        while wanted and word + lowest_bit(wanted) < stop:
            rank, wanted = word + lowest_bit(wanted), wanted & (wanted - 1)
            feature, stored = as_int(features[rank]), 0
            zero = as_int(sparse.zero_bins[feature])
            if by_rows:
                at = sparse.last_links[rank]
                while at >= 0:
                    link = sparse.links[at]
                    _move(entries[link.entry], zero, as_int(link.bin), lanes, histograms, search)
                    at, stored = link.previous, stored + 1
            else:
                for value in range(sparse.column_starts[feature], sparse.column_starts[feature + 1]):
                    row = sparse.column_rows[np.uintp(value)]
                    place = sparse.places[np.uintp(row)]
                    if place < len(entries) and entries[place].row == row:
                        _move(
                            entries[place],
                            zero,
                            as_int(sparse.column_bins[value]),
                            lanes,
                            histograms,
                            search,
                        )
                        stored += 1
            sparse.linked[rank] = 0
            if stored:
                _add_node_to_zero_bin(zero, histograms, search)
                reach = as_int(0), bins.starts[feature + 1] - bins.starts[feature]
                search_slot(histograms, as_int(0), feature, reach, bins, rules, search)


@inline
def _link_values(sparse: SparseBins, entries: np.ndarray, ranks: np.ndarray, first: int, stop: int) -> bool:
    """Chain the entries' stored values by candidate. Returns False if there are too many."""
    count = 0
    for i in range(len(entries)):
        row = entries[i].row
        for value in range(sparse.row_starts[row], sparse.row_starts[row + 1]):
            rank = ranks[np.uint32(sparse.row_features[np.uintp(value)])]
            if first <= rank < stop:
                if count == len(sparse.links):
                    return False
                link = sparse.links[np.uintp(count)]
                link.previous = sparse.last_links[rank] if sparse.linked[rank] else -1
                link.entry, link.bin = i, sparse.row_bins[np.uintp(value)]
                sparse.linked[rank], sparse.last_links[rank] = 1, count
                count += 1
    return True


@inline
def _move(
    entry: Any, source: int, target: int, lanes: np.ndarray, histograms: Histograms, search: Search
) -> None:
    """Every row starts in the bin of zero, and a stored value moves it to its own."""
    stride, lane = search.state[0].stride, lanes[entry.code]
    histograms.weights[np.uintp(source * stride + lane)] -= entry.weight
    histograms.weights[np.uintp(target * stride + lane)] += entry.weight
    histograms.counts[np.uintp(source)] -= 1
    histograms.counts[np.uintp(target)] += 1
    histograms.seen[np.uintp(target)] = 1


@inline
def _add_node_to_zero_bin(zero: int, histograms: Histograms, search: Search) -> None:
    state = search.state[0]
    cell = histograms.weights[zero * state.stride :]
    for lane in range(state.n_classes):
        cell[lane] += search.totals[lane]
    histograms.counts[zero] += state.n_rows
    histograms.seen[zero] = histograms.counts[zero] > 0


@inline
def part_sparse(
    sparse: SparseBins, feature: int, goes_left: np.ndarray, entries: np.ndarray, spare: np.ndarray
) -> int:
    """Like `part_dense`. The entries and the feature's column are both in the rows' order."""
    at, last = sparse.column_starts[feature], sparse.column_starts[feature + 1] - 1
    rows, n_left, zeros_go_left = sparse.column_rows, as_int(0), goes_left[sparse.zero_bins[feature]]
    for first in range(0, len(entries), 64):
        some, lefts = entries[first : first + 64], 0
        for i in range(len(some)):
            row = some[i].row
            if rows[np.uintp(at)] < row and at < last:
                reach = 1
                while at + reach < last and rows[at + reach] < row:
                    reach *= 2
                at = first_not_below(rows, at, min(at + reach, last), row)
            stored = rows[np.uintp(at)] == row
            lefts |= as_int(goes_left[sparse.column_bins[at]] if stored else zeros_go_left) << i
        n_left = _deal(some, lefts, entries, n_left, spare[first - n_left :])
    return n_left


@kernel
def tally_nodes(
    dense: Any,
    sparse: Any,
    entries: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    bases: np.ndarray,
    totals: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Add entry i to node `nodes[i]`, unless that is -1. Node j has the sorted features from `starts[j]`.

    `totals` is (nodes, k + 1) and `histograms` (cells, k + 1), with counts of rows last. Slot s has the cells
    from `bases[s]`. Either `dense` is the bins (n, d), or `sparse` is their CSR arrays, less implicit zeros.
    """
    for i in range(len(entries)):
        node, entry = nodes[i], entries[i]
        if node < 0:
            continue
        totals[node, entry.code] += entry.weight
        totals[node, -1] += 1
        if dense is not None:
            for slot in range(starts[node], starts[node + 1]):
                own = dense[entry.row, features[np.uintp(slot)]]
                cell = histograms[np.uintp(bases[np.uintp(slot)] + own)]
                cell[entry.code] += entry.weight
                cell[-1] += 1
        if sparse is not None:
            binned, indices, offsets = sparse
            for value in range(offsets[entry.row], offsets[entry.row + 1]):
                slot = first_not_below(features, starts[node], starts[node + 1] - 1, indices[value])
                if features[slot] == indices[value]:
                    histograms[bases[slot] + binned[value], entry.code] += entry.weight
                    histograms[bases[slot] + binned[value], -1] += 1
