"""What a fit's trees are to be, and a tree while it grows."""

from dataclasses import dataclass

import numpy as np

from shoal.classify.trees.bagging import Bagging
from shoal.classify.trees.bins import Binning
from shoal.classify.trees.model import ARRAY_TYPES, Tree
from shoal.data.dataset import format_bytes
from shoal.kernels.tree_nodes import LEAF, NODE, TreeArrays, keep_best_first, net_gains
from shoal.kernels.tree_splits import LANES, NODES, STATE, Histograms, Rules, Search

#: Trees may fill this share of the memory, since they are copied once when they are done.
_MODEL_SHARE = 1 / 3
#: The histograms that one sweep over a node's rows fills should stay in the processor's second cache.
_SWEEP_BYTES = 256 << 10
#: Every feature gets the room of the one with most bins, though the cache holds only the cells in use.
_SWEEP_ROOM = 8 << 20


@dataclass(frozen=True, eq=False)
class Plan:
    n_trees: int
    binning: Binning
    bagging: Bagging
    rules: Rules
    max_leaves: int | None
    #: What a split must gain, with those below it, to survive cost-complexity pruning.
    split_cost: float
    memory: int

    @property
    def n_classes(self) -> int:
        return len(self.bagging.class_weights)

    @property
    def n_features(self) -> int:
        return len(self.binning.bins.categorical)

    @property
    def span(self) -> int:
        """A feature's cells in a histogram: whole vectors of flags, and one to stagger them in the cache."""
        return -(-self.binning.width // 64) * 64 + 1

    @property
    def stride(self) -> int:
        return -(-self.n_classes // LANES) * LANES

    def new_histograms(self, n_slots: int, counted: bool) -> Histograms:
        """Room for up to `n_slots` features at once; for fewer in a node with many classes."""
        room = min(_SWEEP_BYTES / self.binning.mean_width, _SWEEP_ROOM / self.span)
        lanes = max(min(n_slots * self.stride, int(room / 8)), self.stride)
        cells = n_slots * self.span
        counts, seen = np.zeros(cells * counted, np.int64), np.zeros(cells, np.uint8)
        return Histograms(np.zeros(self.span * lanes), counts, seen, self.span)

    def new_search(self) -> Search:
        per_class = (np.zeros(self.stride + LANES, kind) for kind in (np.int64, np.float64, np.float64))
        per_bin = (np.zeros(self.span, kind) for kind in (np.int64, np.float64, np.int64, np.uint8))
        return Search(np.zeros(1, STATE), *per_class, *per_bin)


class Sapling:
    """A tree's arrays with room to spare, of which `used` counts the nodes, members and weights."""

    def __init__(self, plan: Plan, n_nodes: int = 0) -> None:
        """It starts as a root that is not settled, with room to settle `n_nodes`."""
        self.plan, self.used = plan, np.array([1, 0, 0])
        self.arrays = TreeArrays(*map(np.empty, self._lengths(*self._room_for(n_nodes)), ARRAY_TYPES))
        self.arrays.nodes[0] = (0.0, 0.0, LEAF, 0, 0, 0, 0, 0)

    def tree(self) -> Tree:
        """A view of the tree so far, in which a node that is not settled is a leaf with no class."""
        n_nodes, n_members, n_weights = self.used.tolist()
        nodes, members, codes, weights = self.arrays
        return Tree(
            nodes[:n_nodes], members[:n_members], codes[:n_weights], weights[:n_weights], self.plan.n_classes
        )

    def make_room(self, n_nodes: int) -> None:
        self._reserve(*self._room_for(n_nodes))

    def graft(self, branch: "Sapling", node: int) -> int:
        """Put `branch` in the place of an unsettled node. Returns what its other nodes' numbers gain."""
        first, n_members, n_weights = self.used.tolist()
        if first == 1:
            self.arrays, self.used = branch.arrays, branch.used
            return 0
        grafted = branch.tree()
        self._reserve(len(grafted.nodes) - 1, len(grafted.members), len(grafted.weights))
        nodes, leaf = grafted.nodes, grafted.nodes["feature"] == LEAF
        nodes["left"] += np.where(leaf, 0, first - 1)
        nodes["start"] += np.where(leaf, n_weights, n_members)
        self.arrays.nodes[node] = nodes[0]
        parts = nodes[1:], grafted.members, grafted.codes, grafted.weights
        for array, start, part in zip(
            self.arrays, (first, n_members, n_weights, n_weights), parts, strict=True
        ):
            array[start : start + len(part)] = part
        self.used += branch.used - (1, 0, 0)
        return first - 1

    def kept_splits(self) -> np.ndarray:
        """A flag for each node: whether the limit on leaves lets it be split, going by the tree so far."""
        nodes = self.arrays.nodes[: self.used[NODES]]
        kept = np.full(len(nodes), self.plan.max_leaves is None)
        if self.plan.max_leaves is not None:
            keep_best_first(nodes, min(self.plan.max_leaves - 1, len(nodes)), kept)
        return kept

    def may_grow(self, numbers: np.ndarray) -> np.ndarray:
        """Whether these nodes can still be in the tree. A split that loses its place never regains it."""
        nodes = self.tree().nodes
        children = nodes["left"][self.kept_splits() & (nodes["feature"] != LEAF)]
        return np.isin(numbers, np.concatenate([[0], children, children + 1]))

    def finish(self) -> Tree:
        """The pruned tree, with its weights in the data's own units."""
        self.check_size()
        tree = self.tree().pruned(self.kept_splits())
        if self.plan.split_cost > 0:
            gains = np.empty(len(tree.nodes))
            net_gains(tree.nodes, self.plan.split_cost, gains)
            tree = tree.pruned(gains > 0)
        if not len(tree.weights):  # On very few rows, a tree may draw none. It knows the classes' shares.
            tree.nodes["count"] = len(codes := np.flatnonzero(weights := self.plan.bagging.class_weights))
            return Tree(tree.nodes, tree.members, codes.astype(np.uint16), weights[codes], tree.n_classes)
        tree.weights[:] *= self.plan.bagging.unit
        return tree

    def check_size(self) -> None:
        plan, allowed = self.plan, self.plan.memory * _MODEL_SHARE
        n_nodes, n_members, n_weights = used = self.used.tolist()
        n_bytes = n_nodes * NODE.itemsize + n_members * 8 + n_weights * 10
        if n_bytes * plan.n_trees > allowed or max(used) >= 2**30:
            what = f"{plan.n_trees:,} trees" if plan.n_trees > 1 else "the tree"
            raise ValueError(
                f"{what} would outgrow memory: one has passed {n_nodes:,} nodes, and "
                f"{format_bytes(allowed)} is allowed for all; set max_depth, min_samples_leaf or "
                "max_leaf_nodes" + ", or lower n_estimators or max_samples" * (plan.n_trees > 1)
            )

    def _reserve(self, n_nodes: int, n_members: int, n_weights: int) -> None:
        self.check_size()
        self.arrays = TreeArrays(*map(enlarged, self.arrays, self._lengths(n_nodes, n_members, n_weights)))

    def _room_for(self, n_nodes: int) -> tuple[int, int, int]:
        """The nodes, members and weights that are usually enough to settle `n_nodes`, and always for one."""
        return (2 * n_nodes, self.plan.span, self.plan.n_classes + n_nodes) if n_nodes else (0, 0, 0)

    def _lengths(self, n_nodes: int, n_members: int, n_weights: int) -> tuple[int, int, int, int]:
        """What the arrays need, to hold this much more."""
        nodes, members, weights = self.used.tolist()
        return nodes + n_nodes, members + n_members, weights + n_weights, weights + n_weights


def enlarged(array: np.ndarray, length: int) -> np.ndarray:
    """The array if it is long enough, and otherwise a longer copy."""
    if length <= len(array):
        return array
    longer = np.empty(max(length, len(array) * 3 // 2), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return longer
