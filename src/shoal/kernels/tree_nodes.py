"""A tree's arrays: sending rows down them, and pruning them."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from shoal.kernels.jit import allocating_kernel, inline, kernel
from shoal.kernels.tree_bins import as_int, first_not_below

LEAF = -1
#: Model files hold these records. `start` and `count` give a leaf's run of `codes` and `weights`, or a
#: categorical split's run of `members`; a numeric split has the count 0. The right child is `left + 1`.
NODE = np.dtype(
    [
        ("threshold", "<f8"),
        ("gain", "<f8"),
        ("feature", "<i4"),
        ("left", "<i4"),
        ("start", "<i4"),
        ("count", "<u2"),
        ("missing_left", "u1"),
        ("saw_missing", "u1"),
    ]
)

_CACHED_NODES = 32_768


class TreeArrays(NamedTuple):
    nodes: np.ndarray
    #: For each categorical split, the sorted categories that do not go the way of missing values.
    members: np.ndarray
    #: For each leaf, the classes that it has and their weights.
    codes: np.ndarray
    weights: np.ndarray


@kernel
def walk_dense(
    trees: TreeArrays,
    starts: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    work: np.ndarray,
    votes: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Send some `rows` of X (n, d) down every tree. Tree t's nodes, members and leaves begin at `starts[t]`.

    Adds to `votes` (n, k) and fills `leaves` (n, trees), unless they are empty. A tile of rows takes one step
    at a time, so that their waits overlap and no branch is guessed. `work` is uint32 (2, tile).
    """
    places, walkers = work[0], work[1]
    for first in range(0, len(rows), len(places)):
        tile = rows[first : first + len(places)]
        for tree in range(len(starts) - 1):
            nodes, members = trees.nodes[starts[tree, 0] :], trees.members[starts[tree, 1] :]
            for i in range(len(tile)):
                places[i], walkers[i] = 0, i
            walking = len(tile) if nodes[0].feature != LEAF else 0
            while walking:
                still = 0
                for at in range(walking):
                    walker = walkers[at]
                    node = nodes[places[walker]]
                    value = np.float64(X[np.uintp(tile[walker]), np.uint32(node.feature)])
                    child = np.uint32(node.left + _goes_right(node, members, value))
                    places[walker], walkers[np.uintp(still)] = child, walker
                    still += nodes[child].feature != LEAF
                walking = still
            for i in range(len(tile)):
                _arrive(trees, starts, tree, as_int(places[i]), tile[i], votes, leaves)


@kernel
def walk_sparse(
    trees: TreeArrays,
    starts: np.ndarray,
    csr: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    spread: np.ndarray,
    votes: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Like `walk_dense`. Each row is spread over zeros (d,), for as many trees as the cache holds."""
    (values, indices, offsets), stop = csr, 0
    while stop < len(starts) - 1:
        first, stop = stop, stop + 1
        while stop < len(starts) - 1 and starts[stop + 1, 0] - starts[first, 0] <= _CACHED_NODES:
            stop += 1
        for row in rows:
            stored, features = values[offsets[row] : offsets[row + 1]], indices[offsets[row] :]
            for i in range(len(stored)):
                spread[np.uint32(features[i])] = stored[i]
            for tree in range(first, stop):
                nodes, members = trees.nodes[starts[tree, 0] :], trees.members[starts[tree, 1] :]
                _arrive(trees, starts, tree, _descend(nodes, members, spread), row, votes, leaves)
            for i in range(len(stored)):
                spread[np.uint32(features[i])] = 0


@inline
def _descend(nodes: np.ndarray, members: np.ndarray, row: np.ndarray) -> int:
    place = np.uint32(0)
    while nodes[place].feature != LEAF:
        # Most values are zeros that go left. As a loop of its own, that is guessed rather than waited for.
        while not _goes_right(nodes[place], members, np.float64(row[np.uint32(nodes[place].feature)])):
            place = np.uint32(nodes[place].left)
            if nodes[place].feature == LEAF:
                return as_int(place)
        place = np.uint32(nodes[place].left + 1)
    return as_int(place)


@inline
def _goes_right(node: Any, members: np.ndarray, value: float) -> bool:
    if node.count == 0:
        return (value > node.threshold) | (np.isnan(value) & (node.missing_left == 0))
    place = first_not_below(members, as_int(node.start), node.start + node.count - 1, value)
    return (members[place] == value) == (node.missing_left != 0)


@inline
def _arrive(
    trees: TreeArrays,
    starts: np.ndarray,
    tree: int,
    leaf: int,
    row: int,
    votes: np.ndarray,
    leaves: np.ndarray,
) -> None:
    if len(leaves):
        leaves[row, tree] = leaf
    if len(votes):
        node, weight = trees.nodes[np.uintp(starts[tree, 0] + leaf)], 0.0
        first = starts[tree, 2] + node.start
        for at in range(first, first + node.count):
            weight += trees.weights[np.uintp(at)]
        for at in range(first, first + node.count):
            votes[np.uintp(row), trees.codes[np.uintp(at)]] += trees.weights[np.uintp(at)] / weight


@kernel
def rewrite(
    tree: TreeArrays, kept: np.ndarray, stack: np.ndarray, totals: np.ndarray, new: TreeArrays
) -> tuple[int, int, int]:
    """Copy a tree to `new` depth first, so that its arrays do not depend on the order in which it grew.

    A split that is not `kept` becomes a leaf. `stack` is (nodes, 2), and `totals` (k,) zeros. Returns the
    counts of nodes, members and weights.
    """
    n_nodes, n_members, n_weights, height = 1, 0, 0, 1
    stack[0, 0] = stack[0, 1] = 0
    while height:
        height -= 1
        number, place = stack[height, 0], stack[height, 1]
        new.nodes[place] = tree.nodes[number]
        old, node = tree.nodes[number], new.nodes[place]
        if old.feature == LEAF:
            node.start = n_weights
            for at in range(old.start, old.start + old.count):
                new.codes[n_weights], new.weights[n_weights] = tree.codes[at], tree.weights[at]
                n_weights += 1
        elif kept[number]:
            node.left, node.start = n_nodes, n_members if old.count else 0
            for at in range(old.start, old.start + old.count):
                new.members[n_members] = tree.members[at]
                n_members += 1
            for side in range(2):
                stack[height + 1 - side, 0], stack[height + 1 - side, 1] = old.left + side, n_nodes + side
            n_nodes, height = n_nodes + 2, height + 2
        else:
            _add_up_leaves(tree, stack[height:], totals)
            n_weights = make_leaf(node, n_weights)
            for code in range(len(totals)):
                if totals[code] > 0:
                    new.codes[n_weights], new.weights[n_weights], totals[code] = code, totals[code], 0.0
                    node.count, n_weights = node.count + 1, n_weights + 1
    return n_nodes, n_members, n_weights


@inline
def make_leaf(node: Any, start: int) -> int:
    """Make the node a leaf with no classes yet."""
    node.feature, node.start = LEAF, start
    node.threshold = node.gain = node.left = node.count = node.missing_left = node.saw_missing = 0
    return start


@inline
def _add_up_leaves(tree: TreeArrays, stack: np.ndarray, totals: np.ndarray) -> None:
    """Add the class weights below the node `stack[0, 0]` to `totals`."""
    height = 1
    while height:
        height -= 1
        node = tree.nodes[stack[height, 0]]
        if node.feature == LEAF:
            for at in range(node.start, node.start + node.count):
                totals[tree.codes[at]] += tree.weights[at]
        else:
            stack[height, 0], stack[height + 1, 0] = node.left, node.left + 1
            height += 2


@allocating_kernel
def keep_best_first(nodes: np.ndarray, most: int, kept: np.ndarray) -> None:
    """Flag the `most` splits that are made by always splitting the leaf that gains most."""
    waiting, arrivals = [(-nodes[0].gain, 0, 0)], 1
    while waiting and most:
        number = heapq.heappop(waiting)[2]
        if nodes[number].feature != LEAF:
            kept[number], most = True, most - 1
            for child in range(nodes[number].left, nodes[number].left + 2):
                heapq.heappush(waiting, (-nodes[child].gain, arrivals, child))
                arrivals += 1


@kernel
def net_gains(nodes: np.ndarray, cost: float, gains: np.ndarray) -> None:
    """Fill `gains` with the most that each node's subtree can gain, at a `cost` for each split."""
    for number in range(len(nodes) - 1, -1, -1):
        node = nodes[number]
        net = 0.0 if node.feature == LEAF else node.gain - cost + gains[node.left] + gains[node.left + 1]
        gains[number] = net if net > 0 else 0.0
