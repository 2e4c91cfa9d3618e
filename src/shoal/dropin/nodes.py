"""Trees as Spark shows them: linked nodes, with the listed categories on the left."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shoal.classify.trees.model import Tree
from shoal.kernels.tree_nodes import LEAF


@dataclass(frozen=True)
class Node:
    #: Its place in the tree's `nodes`.
    place: int
    prediction: float
    #: The predicted class's share of the weight.
    share: float
    gain: float
    feature: int
    threshold: float
    categories: list[float]
    children: list["Node"]

    @classmethod
    def root_of(cls, tree: Tree) -> "Node":
        weights = tree.class_weights()
        totals = weights.sum(axis=1)
        verdicts, shares = weights.argmax(axis=1).tolist(), (weights.max(axis=1) / totals).tolist()
        gains = (tree.nodes["gain"] * totals[0] / totals).tolist()

        def node_at(place: int) -> Node:
            split, listed = tree.nodes[place], tree.listed_categories(place).tolist()
            left, feature = int(split["left"]), int(split["feature"])
            sides = [left + 1, left] if listed and split["missing_left"] else [left, left + 1]
            children = [] if feature == LEAF else [node_at(side) for side in sides]
            figures = float(verdicts[place]), shares[place], gains[place]
            return cls(place, *figures, feature, float(split["threshold"]), listed, children)

        return node_at(0)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def text(self, indent: int) -> str:
        """The body of `toDebugString`."""
        margin = " " * indent
        if not self.children:
            return f"{margin}Predict: {self.prediction}\n"
        listed = "{" + ",".join(map(str, self.categories)) + "}"
        tests = (
            (f"in {listed}", f"not in {listed}")
            if self.categories
            else (f"<= {self.threshold}", f"> {self.threshold}")
        )
        return "".join(
            f"{margin}{word} (feature {self.feature} {test})\n{child.text(indent + 1)}"
            for word, test, child in zip(("If", "Else"), tests, self.children, strict=True)
        )


def leaf_numbers(root: Node) -> np.ndarray:
    """For each place that holds a leaf, its number from the left."""
    places = [node.place for node in root.walk() if not node.children]
    numbers = np.zeros(2 * len(places) - 1)
    numbers[places] = np.arange(len(places))
    return numbers
