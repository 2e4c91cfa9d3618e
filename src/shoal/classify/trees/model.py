"""Grown trees: reading them, pruning them, checking them and sending rows down them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shoal.checks import check_array, check_count
from shoal.data.rows import Rows, read_only
from shoal.kernels.tree_nodes import LEAF, NODE, TreeArrays, rewrite, walk_dense, walk_sparse

#: The types of `TreeArrays`.
ARRAY_TYPES = (NODE, np.dtype(np.float64), np.dtype(np.uint16), np.dtype(np.float64))

_TILE_BYTES = 512 << 10
#: Votes are counted after these shares of the trees, if there are enough rows times trees to repay it.
_COUNTS, _WORTH_COUNTING = (0.5, 0.6, 0.75), 10_000
_NO_VOTES, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int64)


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree. Node 0 is the root, and children come after their parent.

    `nodes` is a record array with these fields:

    - `feature`: the feature that is tested, or -1 in a leaf;
    - `left`: the left child, which the right child follows;
    - `threshold`: values up to this go left, unless the feature is categorical (see `left_categories`);
    - `missing_left`: whether missing values go left, and `saw_missing`, whether that was learned from any;
    - `gain`: the fall in impurity, times the node's share of all the weight;
    - `start`, `count`: a leaf's run of `codes` and `weights`, or a categorical split's run of `members`.
    """

    nodes: np.ndarray
    members: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    n_classes: int

    @property
    def arrays(self) -> TreeArrays:
        return TreeArrays(self.nodes, self.members, self.codes, self.weights)

    @property
    def node_count(self) -> int:
        return len(self.nodes)

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + 1) // 2

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.splits_by_level())

    def class_weights(self) -> np.ndarray:
        """(n_nodes, k): the training weight of each class that reached each node."""
        totals = np.zeros((len(self.nodes), self.n_classes))
        leaves = np.flatnonzero(self.nodes["feature"] == LEAF)
        starts, counts = self.nodes["start"][leaves], self.nodes["count"][leaves]
        places = _runs(starts, counts)
        totals[np.repeat(leaves, counts), self.codes[places]] = self.weights[places]
        for splits in reversed(list(self.splits_by_level())):
            left = self.nodes["left"][splits]
            totals[splits] = totals[left] + totals[left + 1]
        return totals

    def listed_categories(self, node: int) -> np.ndarray:
        """The categories that a split sends away from its missing values; none if it is numeric.

        A text column's categories are given by their places in the model's `categories_`.
        """
        split = self.nodes[node]
        return self.members[split["start"] :][: 0 if split["feature"] == LEAF else split["count"]]

    def left_categories(self, node: int, known: Any) -> np.ndarray:
        """Those of the `known` categories that a categorical split sends left."""
        listed = np.isin(known, self.listed_categories(node))
        return np.asarray(known)[listed != bool(self.nodes["missing_left"][node])]

    def importances(self, n_features: int) -> np.ndarray:
        """Each feature's share of the gains; zeros if there are none."""
        gains = np.bincount(self.nodes["feature"] + 1, self.nodes["gain"], n_features + 1)[1:]
        return gains / (gains.sum() or 1)

    def pruned(self, keep: Any) -> "Tree":
        """A copy in which each split whose flag in `keep` (n_nodes,) is false has become a leaf."""
        keep = np.array(keep, bool)
        if keep.shape != self.nodes.shape:
            raise ValueError(f"keep has the shape {keep.shape}, but the tree has {len(self.nodes)} nodes")
        new = TreeArrays(*map(np.empty_like, self.arrays))
        stack = np.empty((len(self.nodes), 2), np.int64)
        old = TreeArrays(*map(read_only, self.arrays))
        n_nodes, n_members, n_weights = rewrite(old, keep, stack, np.zeros(self.n_classes), new)
        codes, weights = new.codes[:n_weights], new.weights[:n_weights]
        return Tree(new.nodes[:n_nodes], new.members[:n_members], codes, weights, self.n_classes)

    def splits_by_level(self) -> Iterator[np.ndarray]:
        """The numbers of the splits at each depth, from the root down."""
        level = np.zeros(1, np.int32)
        while len(splits := level[self.nodes["feature"][level] != LEAF]):
            yield splits
            level = np.concatenate([self.nodes["left"][splits], self.nodes["left"][splits] + 1])


@dataclass(frozen=True, eq=False)
class Trees:
    """A sequence of `Tree`s whose arrays lie end to end. Model files hold this record."""

    nodes: np.ndarray
    members: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    #: (trees + 1, 3): where each tree's nodes, members and leaf weights begin.
    starts: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        sizes = [(0, 0, 0), *((len(tree.nodes), len(tree.members), len(tree.weights)) for tree in trees)]
        if len(trees) == 1:
            return cls(*trees[0].arrays, np.array(sizes, np.int64), trees[0].n_classes)
        # Bytes are joined many times as fast as records.
        nodes, members, codes, weights = (
            np.concatenate([part.view(np.uint8) for part in parts]).view(kind)
            for parts, kind in zip(
                zip(*(tree.arrays for tree in trees), strict=True), ARRAY_TYPES, strict=True
            )
        )
        return cls(nodes, members, codes, weights, np.cumsum(sizes, 0, np.int64), trees[0].n_classes)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Tree:
        index = range(len(self))[index]
        nodes, members, leaves = map(slice, *self.starts[index : index + 2].tolist())
        return Tree(
            self.nodes[nodes], self.members[members], self.codes[leaves], self.weights[leaves], self.n_classes
        )

    def __iter__(self) -> Iterator[Tree]:
        return map(self.__getitem__, range(len(self)))

    def votes(self, rows: Rows) -> np.ndarray:
        """(n, k): the sum over the trees of the classes' shares in each row's leaf."""
        votes = np.zeros((len(rows), self.n_classes))
        self._walk(rows, np.arange(len(rows)), self.starts, votes=votes)
        return votes

    def winners(self, rows: Rows) -> np.ndarray:
        """(n,): the class with the highest mean share. A row stops once a class has a majority."""
        votes, open_rows, n_trees = np.zeros((len(rows), self.n_classes)), np.arange(len(rows)), len(self)
        counts = _COUNTS if len(rows) * n_trees > _WORTH_COUNTING and n_trees > self.n_classes else ()
        first = 0
        for stop in sorted({int(share * n_trees) + 1 for share in counts} - {n_trees}):
            self._walk(rows, open_rows, self.starts[first : stop + 1], votes=votes)
            won = np.flatnonzero(votes > n_trees * (0.5 + 1e-9)) // self.n_classes
            first, open_rows = stop, np.delete(np.arange(len(rows)), won)
        self._walk(rows, open_rows, self.starts[first:], votes=votes)
        if n_trees > 1:
            votes /= n_trees  # This can make a tie, which must fall as it does in the probabilities.
        return votes.argmax(axis=1)

    def add_votes(self, tree: int, rows: Rows, chosen: np.ndarray, votes: np.ndarray) -> None:
        """Add one tree's votes on the rows at the int64 indices `chosen`."""
        self._walk(rows, chosen, self.starts[tree : tree + 2], votes=votes)

    def leaves(self, rows: Rows) -> np.ndarray:
        """(n, trees): the node that each row ends in."""
        leaves = np.empty((len(rows), len(self)), np.int64)
        self._walk(rows, np.arange(len(rows)), self.starts, leaves=leaves)
        return leaves

    def _walk(
        self,
        rows: Any,
        chosen: np.ndarray,
        starts: np.ndarray,
        votes: np.ndarray = _NO_VOTES,
        leaves: np.ndarray = _NO_LEAVES,
    ) -> None:
        trees = (
            TreeArrays(*map(read_only, (self.nodes, self.members, self.codes, self.weights))),
            read_only(starts),
        )
        if rows.sparse:
            walk_sparse(*trees, rows.arrays, chosen, np.zeros(rows.n_features, rows.dtype), votes, leaves)
        else:
            tile = min(max(_TILE_BYTES // (rows.n_features * rows.dtype.itemsize), 256), 8192)
            walk_dense(*trees, rows.values, chosen, np.empty((2, tile), np.uint32), votes, leaves)

    def check(self, n_features: int) -> None:
        """Raise a ValueError unless every path ends in a leaf, and every index lies within its array."""
        check_count("n_classes", self.n_classes)
        check_array("the trees' starts", self.starts, (None, 3), np.int64)
        for name, kind in zip(TreeArrays._fields, ARRAY_TYPES, strict=True):
            array = getattr(self, name)
            _require(
                isinstance(array, np.ndarray) and array.dtype == kind and array.ndim == 1, f"malformed {name}"
            )
        ends = [len(self.nodes), len(self.members), len(self.weights)]
        ordered = len(self) > 0 and (self.starts[:-1] <= self.starts[1:]).all()
        _require(ordered and self.starts[[0, -1]].tolist() == [[0, 0, 0], ends], "bounds outside its arrays")
        _require(len(self.codes) == len(self.weights), "unequal numbers of classes and weights")
        _require((self.codes < self.n_classes).all(), "a leaf of an unknown class")
        _require(
            ((self.weights > 0) & (self.weights < np.inf)).all(), "a weight that is not positive and finite"
        )
        for tree in self:
            _check_nodes(tree, n_features)

    def check_categories(self, known: Mapping[int, np.ndarray]) -> None:
        """After `check`, raise a ValueError unless splits list only their features' `known` categories."""
        splits = np.flatnonzero((self.nodes["feature"] != LEAF) & (self.nodes["count"] > 0))
        nodes, owners = self.nodes[splits], np.searchsorted(self.starts[:, 0], splits, "right") - 1
        listed = self.members[_runs(self.starts[owners, 1] + nodes["start"], nodes["count"])]
        features = np.repeat(nodes["feature"], nodes["count"])
        for feature in np.unique(features).tolist():
            _require(
                np.isin(listed[features == feature], known.get(feature, [])).all(), "an unknown category"
            )


def _runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The indices of several runs, end to end."""
    ends = np.cumsum(counts, dtype=np.int64)
    return np.repeat(starts - (ends - counts), counts) + np.arange(counts.sum(dtype=np.int64))


def _check_nodes(tree: Tree, n_features: int) -> None:
    feature, left, start, count = (
        tree.nodes[f].astype(np.int64) for f in ("feature", "left", "start", "count")
    )
    _require(((feature >= LEAF) & (feature < n_features)).all(), "a split on an unknown feature")
    leaf = feature == LEAF
    # Each node but the root is the child of exactly one earlier node.
    whole = len(leaf) % 2 == 1 and np.array_equal(np.sort(left[~leaf]), np.arange(1, len(leaf), 2))
    _require(
        whole and (left[~leaf] > np.flatnonzero(~leaf)).all(), "a child outside its arrays or out of order"
    )
    inside = (start >= 0) & (start + count <= np.where(leaf, len(tree.weights), len(tree.members)))
    filled = count[leaf].sum() == len(tree.weights) and count[~leaf].sum() == len(tree.members)
    _require(inside.all() and filled and count[leaf].all(), "a node that points outside its arrays")
    usable = np.isfinite(tree.nodes["gain"]) & ~np.isnan(tree.nodes["threshold"])
    _require(usable.all(), "a gain or a threshold that is not a number")


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"a tree has {fault}")
