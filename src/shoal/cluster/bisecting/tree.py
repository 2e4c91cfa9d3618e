"""The tree of splits, and the passes that send rows down it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shoal.checks import check_array
from shoal.cluster.kmeans.passes import Label, Totals
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.rows import Rows


@dataclass(frozen=True)
class ClusterTree:
    """Node 0 is the root. Split number s divides node `splits[s]` into nodes 2s + 1 and 2s + 2."""

    #: (2k - 1, d)
    centers: np.ndarray
    #: (k - 1,) int64
    splits: np.ndarray
    #: (2k - 1,) the weight of each node's rows, and their weighted squared distances to its centre.
    sizes: np.ndarray
    costs: np.ndarray

    def __post_init__(self) -> None:
        n_nodes = 2 * len(self.splits) + 1
        check_array("the tree's splits", self.splits, (len(self.splits),), np.int64)
        check_array("the tree's centres", self.centers, (n_nodes, None))
        check_array("the tree's sizes", self.sizes, (n_nodes,))
        check_array("the tree's costs", self.costs, (n_nodes,))
        exists = (self.splits >= 0) & (self.splits < np.arange(1, n_nodes, 2))
        if not exists.all() or len(set(self.splits.tolist())) < len(self.splits):
            raise ValueError("the tree splits a node twice, or before that node exists")

    @cached_property
    def first_child(self) -> np.ndarray:
        """For each node; 0 for a leaf."""
        first = np.zeros(len(self.centers), np.int64)
        first[self.splits] = np.arange(1, len(self.centers), 2)
        return first

    @property
    def cost(self) -> float:
        return float(self.costs[self.first_child == 0].sum())

    def leaves(self) -> np.ndarray:
        """From left to right."""
        leaves, waiting = [], [0]
        while waiting:
            node = waiting.pop()
            if left := self.first_child[node]:
                waiting += [left + 1, left]
            else:
                leaves.append(node)
        return np.array(leaves, np.int64)

    def cut(self, k: int) -> "ClusterTree":
        """The tree as it was with k leaves."""
        nodes = np.s_[: 2 * k - 1]
        return ClusterTree(self.centers[nodes], self.splits[: k - 1], self.sizes[nodes], self.costs[nodes])

    def measured(self, totals: Totals) -> "ClusterTree":
        """With the sizes and costs of the leaves' `totals`, to which the inner nodes' are added in place."""
        for left, node in reversed(list(zip(range(1, len(self.centers), 2), self.splits, strict=True))):
            children = Totals(totals.table[left : left + 2])
            totals.table[node] = children.table.sum(axis=0)
            totals.costs[node] = children.cost_about(self.centers[node], self.centers[left : left + 2])
        return replace(self, sizes=totals.weights.copy(), costs=totals.costs.copy())

    def linkage(self, leaves: np.ndarray) -> np.ndarray:
        """SciPy's form, with `leaves` as the observations. A height is the whole cost before that split."""
        k = len(leaves)
        number, count = np.empty(len(self.centers), np.int64), np.ones(len(self.centers))
        number[leaves] = np.arange(k)
        merges, cost = np.empty((k - 1, 4)), self.costs[leaves].sum()
        for merge, node in enumerate(self.splits[::-1]):
            pair = self.first_child[node] + np.arange(2)
            cost += max(self.costs[node] - self.costs[pair].sum(), 0)
            number[node], count[node] = k + merge, count[pair].sum()
            merges[merge] = *number[pair], cost, count[node]
        return merges


@dataclass(frozen=True)
class Descend:
    """Send each row to its leaf, and total the leaves. Inner nodes get zeros."""

    centers: Centers
    first_child: np.ndarray

    def __call__(self, block: Block) -> Totals:
        nodes = block.rows.descend(self.centers.values, self.first_child)
        return Totals(block.rows.totals(self.centers, block.weights, nodes))


@dataclass(frozen=True, kw_only=True)
class LabelLeaf(Label):
    """Each row's cluster by descent, where `centers` are the clusters' own."""

    tree: ClusterTree
    leaves: np.ndarray

    def labels(self, block: Block, rows: Rows) -> np.ndarray:
        cluster = np.zeros(len(self.tree.centers), np.int32)
        cluster[self.leaves] = np.arange(len(self.leaves))
        return cluster[rows.descend(self.tree.centers, self.tree.first_child)]
