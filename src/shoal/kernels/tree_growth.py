"""Growing a tree from rows that are in memory."""

from typing import Any, NamedTuple

import numpy as np

from shoal.kernels.jit import inline, kernel
from shoal.kernels.tree_bins import Bins, as_int
from shoal.kernels.tree_nodes import TreeArrays
from shoal.kernels.tree_rows import part_dense, part_sparse, search_dense, search_sparse
from shoal.kernels.tree_splits import (
    MEMBERS,
    NODES,
    WEIGHTS,
    Histograms,
    Rules,
    Search,
    begin_node,
    child_key,
    draw_candidates,
    settle_node,
)

#: A node that is still to be settled, whose entries run from `first` to `stop`.
BUD = np.dtype([(name, np.int64) for name in ("node", "depth", "key", "first", "stop")], align=True)

#: `grow` returns after about this many rows times candidates, so that Ctrl-C is felt.
_STINT = 50_000_000


class Workspace(NamedTuple):
    search: Search
    histograms: Histograms
    #: The features in their order, which each node shuffles and restores, and each one's place among them.
    features: np.ndarray
    ranks: np.ndarray
    #: The node's weight in each class, and the place of each of its classes in a bin.
    class_weights: np.ndarray
    lanes: np.ndarray


@kernel
def grow(
    dense: Any,
    sparse: Any,
    entries: np.ndarray,
    spare: np.ndarray,
    bins: Bins,
    rules: Rules,
    work: Workspace,
    tree: TreeArrays,
    used: np.ndarray,
    buds: np.ndarray,
    height: int,
    last_depth: int,
    paused: np.ndarray,
    n_paused: int,
) -> tuple[int, int]:
    """Settle the stack `buds[:height]` depth first, until an array is full. Returns `height` and `n_paused`.

    Nodes below `last_depth` are added to `paused`. Either `dense` is the bins (n, d) or `sparse` is
    `SparseBins`; the other is None.
    """
    search, state, effort = work.search, work.search.state[0], 0
    while height and effort < _STINT and height < len(buds) and n_paused + 2 <= len(paused):
        if not _has_room(tree, used, work):
            break
        height -= 1
        bud = buds[height]
        number, depth, key, first, stop = bud.node, bud.depth, bud.key, bud.first, bud.stop
        here, drawn = entries[first:stop], as_int(0)
        _weigh_classes(here, work.class_weights)
        if begin_node(work.class_weights, len(here), depth, rules, search):
            for lane in range(state.n_classes):
                work.lanes[search.codes[lane]] = lane
            while state.feature < 0 and drawn < len(work.features):
                tried, drawn = drawn, draw_candidates(key, rules, drawn, work.features, work.ranks)
                shared = work.lanes, work.histograms, bins, rules, search
                if dense is not None:
                    search_dense(dense, here, work.features[tried:drawn], *shared)
                if sparse is not None:
                    search_sparse(sparse, here, work.features, work.ranks, tried, drawn, *shared)
            if rules.n_candidates < len(work.features):
                _restore_order(work.features, work.ranks, drawn)
        effort += len(here) * (drawn + 1)
        if not settle_node(tree, used, number, bins, rules, search):
            continue
        if dense is not None:
            n_left = part_dense(dense, state.feature, search.goes_left, here, spare)
        if sparse is not None:
            n_left = part_sparse(sparse, state.feature, search.goes_left, here, spare)
        for i in range(len(here) - n_left):
            here[np.uintp(n_left + i)] = spare[i]
        for side in range(1, -1, -1):
            child = buds[height] if depth < last_depth else paused[n_paused]
            height, n_paused = height + (depth < last_depth), n_paused + (depth >= last_depth)
            child.node, child.depth, child.key = (
                tree.nodes[number].left + side,
                depth + 1,
                child_key(key, side),
            )
            child.first, child.stop = (first + n_left, stop) if side else (first, first + n_left)
    return height, n_paused


@inline
def _has_room(tree: TreeArrays, used: np.ndarray, work: Workspace) -> bool:
    return (
        used[NODES] + 2 <= len(tree.nodes)
        and used[MEMBERS] + work.histograms.span <= len(tree.members)
        and used[WEIGHTS] + len(work.class_weights) <= len(tree.weights)
    )


@inline
def _weigh_classes(entries: np.ndarray, class_weights: np.ndarray) -> None:
    class_weights[:] = 0.0
    for i in range(len(entries)):
        class_weights[entries[i].code] += entries[i].weight


@inline
def _restore_order(features: np.ndarray, ranks: np.ndarray, drawn: int) -> None:
    """Undo the draws, in time that follows their number. Only the drawn features' places have changed."""
    for i in range(drawn):
        feature = features[i]
        if feature >= drawn:
            features[feature] = ranks[feature] = feature
        features[i] = ranks[i] = i
