"""Finding a node's best split in its histograms, and writing it into a tree.

Weights are whole numbers here (see `Bagging`), so their sums and differences are exact in any order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal.kernels.draws import hash_at
from shoal.kernels.elementary import log
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import bits, load, lowest_bit, maximum, splat, store, total
from shoal.kernels.tree_bins import MISSING, Bins, as_int, between
from shoal.kernels.tree_nodes import TreeArrays, make_leaf

#: A bin holds its classes in vectors of this many lanes.
LANES = 4
#: The places in a growing tree's counts of what its arrays hold.
NODES, MEMBERS, WEIGHTS = 0, 1, 2
#: The node being searched and its best split, which sends the first `cut` of `n_bins` chosen bins left.
STATE = np.dtype(
    [(name, np.int64) for name in ("n_rows", "n_classes", "stride", "feature", "n_bins", "cut")]
    + [(name, np.float64) for name in ("weight", "unsplit", "score", "gap", "left_weight")],
    align=True,
)

#: Scores within this share of the node's weight tie. The widest gap then wins, and after that the first.
_TIE = 1e-12
#: With over two classes, up to this many categories are tried in every subset; more are sorted by the
#: share of each of a few classes.
_EXHAUSTIVE_CATEGORIES = 7
_SORTING_CLASSES = 8


class Rules(NamedTuple):
    entropy: bool
    #: How many features a node draws.
    n_candidates: int
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    #: The least fall in impurity: within the node, and times the node's share of `total_weight`.
    min_gain: float
    min_decrease: float
    total_weight: float


class Histograms(NamedTuple):
    """Bin b of the feature in slot s is the cell `s * span + b`. Searching a slot empties it."""

    #: `stride` class weights for each cell.
    weights: np.ndarray
    #: The rows in each cell, where `min_leaf_rows` needs them, and a flag for the cells that have any.
    counts: np.ndarray
    seen: np.ndarray
    span: int


class Search(NamedTuple):
    """Working space for one node at a time. Its classes are numbered among those that it has."""

    state: np.ndarray
    #: The node's classes and their weights, and the weights to the left of a cut.
    codes: np.ndarray
    totals: np.ndarray
    left: np.ndarray
    #: The occupied bins in the order being tried, the keys that sort them, and the best order so far.
    order: np.ndarray
    keys: np.ndarray
    chosen: np.ndarray
    #: For the split that was made, whether each occupied bin goes left.
    goes_left: np.ndarray


@inline
def child_key(key: int, side: int) -> int:
    """A node's draws depend on its key, which depends on the seed, the tree and the path alone."""
    return as_int(hash_at(key, side) >> np.uint64(1))


@kernel
def child_keys(key: int) -> tuple[int, int]:
    return child_key(key, as_int(0)), child_key(key, as_int(1))


@kernel
def draw_candidates(key: int, rules: Rules, drawn: int, features: np.ndarray, ranks: np.ndarray) -> int:
    """Shuffle the next batch of candidates to `features[drawn:]`, and return its end. `ranks` is the inverse.

    A node draws again while it has found no split, twice as many each time.
    """
    if rules.n_candidates == len(features):
        return len(features)
    stop = 2 * drawn + rules.n_candidates if 2 * drawn + rules.n_candidates < len(features) else len(features)
    for i in range(drawn, stop):
        j = i + (as_int(hash_at(key, 2 + i) >> np.uint64(32)) * (len(features) - i) >> 32)
        features[i], features[j] = features[j], features[i]
        ranks[features[i]], ranks[features[j]] = i, j
    return stop


@kernel
def begin_node(class_weights: np.ndarray, n_rows: int, depth: int, rules: Rules, search: Search) -> bool:
    """Start on a node with these weights (k,). Returns whether it may be split."""
    state, n_classes, weight, purity = search.state[0], 0, 0.0, 0.0
    for code in range(len(class_weights)):
        search.codes[n_classes], search.totals[n_classes] = code, class_weights[code]
        n_classes += class_weights[code] > 0
    store(search.totals, n_classes, splat(0.0, LANES))
    for amount in search.totals[:n_classes]:
        weight += amount
        purity += amount * (math.log(amount) if rules.entropy else amount)
    state.n_rows, state.n_classes, state.stride = n_rows, n_classes, (n_classes + LANES - 1) & -LANES
    state.weight, state.feature, state.score, state.gap = weight, -1, -np.inf, 0.0
    state.unsplit = purity - weight * math.log(weight) if rules.entropy else purity / weight
    return n_classes > 1 and depth < rules.max_depth and n_rows >= rules.min_split_rows


@kernel
def search_slot(
    histograms: Histograms,
    slot: int,
    feature: int,
    reach: tuple[int, int],
    bins: Bins,
    rules: Rules,
    search: Search,
) -> None:
    """Try the splits of one feature, and keep one that beats the best so far.

    The occupied bins lie from `reach[0]` to `reach[1]`.
    """
    state, order, base = search.state[0], search.order, slot * histograms.span
    n_bins = trial = as_int(0)
    for first in range(reach[0] & -64, reach[1] + 1, 64):
        occupied = bits(load(histograms.seen, base + first, 64) != 0)
        store(histograms.seen, base + first, splat(np.uint8(0), 64))
        while occupied:
            order[np.uintp(n_bins)] = first + lowest_bit(occupied)
            n_bins, occupied = n_bins + 1, occupied & (occupied - 1)
    bin_share = 0.0 if bins.categorical[feature] else 1 / (bins.starts[feature + 1] - bins.starts[feature])
    while n_bins > 1:
        if bins.categorical[feature]:
            trial = _order_categories(histograms, base, n_bins, trial, search)
        else:
            trial = _order_values(order, n_bins, trial)
        if trial < 0:
            break
        if _try_cuts(histograms, base, n_bins, bin_share, rules, search):
            state.feature, state.n_bins = feature, n_bins
            for i in range(n_bins):
                search.chosen[i] = order[i]
    for lane in range(0, state.stride, LANES):
        for i in range(n_bins):
            store(histograms.weights, (base + order[i]) * state.stride + lane, splat(0.0, LANES))
    for i in range(n_bins if len(histograms.counts) else 0):
        histograms.counts[base + order[i]] = 0


@inline
def _order_values(order: np.ndarray, n_bins: int, trial: int) -> int:
    """Arrange the bins for a trial, and return the next one or -1. Missing values go last, and then first."""
    if trial == 0 and order[0] != MISSING:
        return 2
    if trial == 0:
        for i in range(n_bins - 1):
            order[i] = order[i + 1]
        order[n_bins - 1] = MISSING
    elif trial == 1:
        for i in range(n_bins - 1, 0, -1):
            order[i] = order[i - 1]
        order[0] = MISSING
    return trial + 1 if trial < 2 else -1


@inline
def _order_categories(histograms: Histograms, base: int, n_bins: int, trial: int, search: Search) -> int:
    """Like `_order_values`. With two classes the best subset is a prefix in order of share (Breiman 1984)."""
    state, order, keys = search.state[0], search.order, search.keys
    if state.n_classes > 2 and n_bins <= _EXHAUSTIVE_CATEGORIES:
        if trial + 1 == 1 << (n_bins - 1):
            return -1
        for i in range(n_bins):
            rank = 0
            for other in order[:n_bins]:
                rank += other < order[i]
            keys[i] = (trial + 1) >> rank & 1
    else:
        chosen, passed = -1, 0
        for code in range(state.n_classes):
            if search.totals[code] * state.n_classes >= state.weight:
                chosen, passed = code if passed == trial else chosen, passed + 1
        if chosen < 0 or trial == (1 if state.n_classes == 2 else _SORTING_CLASSES):
            return -1
        for i in range(n_bins):
            cell, weight = (base + order[i]) * state.stride, 0.0
            for code in range(state.n_classes):
                weight += histograms.weights[cell + code]
            keys[i] = histograms.weights[cell + chosen] / weight
    _sort_by_keys(order, keys, n_bins)
    return trial + 1


@inline
def _sort_by_keys(order: np.ndarray, keys: np.ndarray, count: int) -> None:
    """Shell's sort, which needs no memory."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 8 else 1
        for i in range(gap, count):
            item, key, j = order[i], keys[i], i
            while j >= gap and keys[j - gap] > key:
                order[j], keys[j] = order[j - gap], keys[j - gap]
                j -= gap
            order[j], keys[j] = item, key


@inline
def _try_cuts(
    histograms: Histograms, base: int, n_bins: int, bin_share: float, rules: Rules, search: Search
) -> bool:
    """Score each prefix of the ordered bins as a left child. Returns whether one is the best so far.

    A score is a constant less the children's weighted impurities. A gap is `bin_share` for each empty bin.
    """
    state, zeros = search.state[0], splat(0.0, LANES)
    stride, weight, margin = state.stride, state.weight, _TIE * state.weight
    to_match, cut, left_rows = state.score - margin, 0, 0
    for lane in range(0, stride, LANES):
        store(search.left, lane, zeros)
    for i in range(n_bins - 1):
        cell = base + search.order[i]
        left_sum = left_purity = right_purity = zeros
        for lane in range(0, stride, LANES):
            left = load(search.left, lane, LANES) + load(histograms.weights, cell * stride + lane, LANES)
            right = load(search.totals, lane, LANES) - left
            store(search.left, lane, left)
            left_sum += left
            left_purity += left * (_log(left) if rules.entropy else left)
            right_purity += right * (_log(right) if rules.entropy else right)
        left_weight = total(left_sum)
        right_weight = weight - left_weight
        if rules.entropy:
            mixing = left_weight * math.log(left_weight) + right_weight * math.log(right_weight)
            score = total(left_purity + right_purity) - mixing
        else:
            score = total(left_purity * right_weight + right_purity * left_weight) / (
                left_weight * right_weight
            )
        if rules.min_leaf_rows > 1:
            left_rows += histograms.counts[cell]
            if left_rows < rules.min_leaf_rows or state.n_rows - left_rows < rules.min_leaf_rows:
                continue
        if (
            score > to_match
            and left_weight >= rules.min_leaf_weight
            and right_weight >= rules.min_leaf_weight
        ):
            below, above = search.order[i], search.order[i + 1]
            gap = (above - below - 1) * bin_share if above > below != MISSING else 0.0
            if score > state.score + margin or gap > state.gap:
                to_match, cut = score - margin, i + 1
                state.score, state.gap, state.cut, state.left_weight = score, gap, cut, left_weight
    return cut > 0


@inline
def _log(weights: Any) -> Any:
    return log(maximum(weights, 1.0))


@kernel
def settle_node(
    tree: TreeArrays, used: np.ndarray, number: int, bins: Bins, rules: Rules, search: Search
) -> bool:
    """Write the best split, with two empty children, or else a leaf. Returns whether it was a split."""
    state, node, chosen = search.state[0], tree.nodes[number], search.chosen
    gain = state.score - state.unsplit
    gain = 0.0 if gain < _TIE * state.weight else gain / math.log(2) if rules.entropy else gain
    enough = gain >= rules.min_gain * state.weight and gain >= rules.min_decrease * rules.total_weight
    make_leaf(node, used[WEIGHTS])
    if state.feature < 0 or not enough:
        for i in range(state.n_classes):
            tree.codes[node.start + i], tree.weights[node.start + i] = search.codes[i], search.totals[i]
        node.count = state.n_classes
        used[WEIGHTS] += state.n_classes
        return False
    node.feature, node.gain, node.left = state.feature, gain / rules.total_weight, used[NODES]
    node.start = used[MEMBERS]
    for child in range(used[NODES], used[NODES] + 2):
        make_leaf(tree.nodes[child], used[WEIGHTS])
    used[NODES] += 2

    # What the node has not seen goes with its missing values or, if it has none, to the heavier child.
    node.missing_left = 2 * state.left_weight >= state.weight
    for i in range(state.n_bins):
        if chosen[i] == MISSING:
            node.missing_left, node.saw_missing = i < state.cut, True
    before, stop = bins.starts[state.feature] - 1, bins.starts[state.feature + 1]
    if bins.categorical[state.feature]:
        search.goes_left[: stop - before] = node.missing_left
    for i in range(state.n_bins):
        search.goes_left[chosen[i]] = i < state.cut
    if bins.categorical[state.feature]:
        for place in range(before + 1, stop):
            if search.goes_left[place - before] != node.missing_left:
                tree.members[node.start + node.count] = bins.lows[place]
                node.count += 1
        used[MEMBERS] += node.count
    elif chosen[state.cut] == MISSING:
        node.threshold = np.inf
    else:
        node.threshold = between(
            bins.highs[before + chosen[state.cut - 1]], bins.lows[before + chosen[state.cut]]
        )
    return True
