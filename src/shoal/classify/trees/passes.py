"""The passes and row functions of trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.classify.classes import target_of
from shoal.classify.scoring import ProbabilityScorer
from shoal.classify.trees.bagging import Bagging
from shoal.classify.trees.bins import Binning
from shoal.classify.trees.columns import CodeText
from shoal.classify.trees.model import Trees
from shoal.data.block import Block, Listed, Sums
from shoal.data.rows import Rows, read_only
from shoal.kernels.tree_rows import tally_nodes


@dataclass(frozen=True, eq=False)
class Vote(ProbabilityScorer):
    """The mean over the trees of the classes' shares in each row's leaf."""

    trees: Trees
    code_text: CodeText

    def __call__(self, block: Block) -> np.ndarray:
        votes = self.trees.votes(self.code_text(block).rows)
        votes /= len(self.trees)
        return votes

    def best(self, block: Block) -> np.ndarray:
        return self.trees.winners(self.code_text(block).rows)


@dataclass(frozen=True, eq=False)
class Leaves:
    """Each row's `leaf` in the tree at the index `which`, or in each of a slice of them."""

    vote: Vote
    which: int | slice

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return {"leaf": self.vote.trees.leaves(self.vote.code_text(block).rows)[:, self.which]}


@dataclass
class Unseen(Sums):
    """The weight of the rows that were scored rightly, and of all that were scored."""

    right: float
    weight: float
    #: The rows with weight that every tree drew.
    n_unscored: int
    probabilities: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Scores each row with the trees that did not draw it. `factors` takes the class weights out again."""

    trees: Trees
    bagging: Bagging
    factors: np.ndarray
    listed: bool

    def __call__(self, block: Block) -> Unseen:
        votes = np.zeros((len(block), self.trees.n_classes))
        for tree in range(len(self.trees)):
            unseen = np.ones(len(block), bool)
            unseen[self.bagging.entries(block, tree)["row"]] = False
            self.trees.add_votes(tree, block.rows, np.flatnonzero(unseen), votes)
        voters, codes = votes.sum(axis=1), target_of(block)
        weights = block.weights / np.where(self.factors > 0, self.factors, np.inf)[codes] * (voters > 0)
        right = float(weights[votes.argmax(axis=1) == codes].sum())
        votes /= np.where(voters > 0, voters, np.nan)[:, None]
        return Unseen(
            right,
            float(weights.sum()),
            int(np.count_nonzero(block.weights[voters == 0])),
            [votes] * self.listed,
        )


@dataclass(frozen=True, eq=False)
class GatherBins:
    binning: Binning

    def __call__(self, block: Block) -> Listed:
        return Listed([Block(self.binning(block.rows), block.start, block.weight, block.target)])


@dataclass(frozen=True, eq=False)
class OpenNodes:
    """Finds the rows of some nodes in trees that are still growing, by the route that predictions take."""

    binning: Binning
    bagging: Bagging
    #: Names this fit's binned rows in scratch.
    key: str
    #: For each tree: its number, the tree so far, and each node's place among the wanted ones, or -1.
    trees: tuple[tuple[int, Trees, np.ndarray], ...]

    def binned(self, block: Block) -> Rows:
        rows = block.scratch.get(self.key)
        if rows is None:
            block.scratch.keep(self.key, rows := self.binning(block.rows))
        return rows

    def find(self, block: Block, involved: int) -> tuple[np.ndarray, np.ndarray]:
        """One tree's entries, and the wanted node that each is in."""
        number, tree, places = self.trees[involved]
        entries = self.bagging.entries(block, number)
        return entries, places[tree.leaves(block.rows)[entries["row"], 0]]


@dataclass
class NodeHistograms(Sums):
    """Class weights followed by a count of rows: (nodes, k + 1), and (all the candidates' bins, k + 1)."""

    totals: np.ndarray
    histograms: np.ndarray


@dataclass(frozen=True, eq=False)
class TallyNodes:
    """Node j's candidates are the sorted `features[starts[j]:starts[j + 1]]`, whose bins begin at `bases`."""

    nodes: OpenNodes
    starts: np.ndarray
    features: np.ndarray
    bases: np.ndarray

    def __call__(self, block: Block) -> NodeHistograms:
        depth = len(self.nodes.bagging.class_weights) + 1
        totals = np.zeros((len(self.starts) - 1, depth))
        histograms = np.zeros((self.bases[-1], depth))
        rows: Any = self.nodes.binned(block)
        dense, sparse = (None, rows.arrays) if rows.sparse else (rows.values, None)
        candidates = read_only(self.starts), read_only(self.features), read_only(self.bases)
        for involved in range(len(self.nodes.trees)):
            entries, nodes = self.nodes.find(block, involved)
            tally_nodes(dense, sparse, entries, nodes, *candidates, totals, histograms)
        return NodeHistograms(totals, histograms)


@dataclass(frozen=True, eq=False)
class GatherNodes:
    """Lists the binned rows in any wanted node, entries that point to them, and each entry's node."""

    nodes: OpenNodes

    def __call__(self, block: Block) -> Listed:
        found = (self.nodes.find(block, involved) for involved in range(len(self.nodes.trees)))
        wanted = [(entries[places >= 0], places[places >= 0]) for entries, places in found]
        entries, places = (np.concatenate(parts) for parts in zip(*wanted, strict=True))
        rows, entries["row"] = np.unique(entries["row"], return_inverse=True)
        return Listed([(self.nodes.binned(block).take(rows.astype(np.int64)), entries, places)])
