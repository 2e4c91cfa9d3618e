"""The node table in which the RDD API saves trees and forests."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from pyspark.sql import Row

from shoal.classify.trees.model import Tree, Trees
from shoal.dropin.folders import Folder
from shoal.dropin.labels import count_classes
from shoal.dropin.nodes import Node
from shoal.dropin.trees import Forest
from shoal.kernels.tree_nodes import LEAF, NODE

_COLUMNS = (
    "treeId int, nodeId int, predict struct<predict: double, prob: double>, impurity double, isLeaf boolean, "
    "split struct<feature: int, threshold: double, featureType: int, categories: array<double>>, "
    "leftNodeId int, rightNodeId int, infoGain double"
)


def write_nodes(folder: Folder, forest: Forest) -> None:
    folder.write_data(
        [row for tree, root in enumerate(forest.roots) for row in _rows(tree, 1, root)], _COLUMNS
    )


def _rows(tree: int, number: int, node: Node) -> Iterator[tuple[Any, ...]]:
    # shoal keeps no impurities, and Spark predicts without them.
    common = tree, number, (node.prediction, node.share), math.nan, not node.children
    if not node.children:
        yield *common, None, None, None, None
        return
    split = node.feature, node.threshold, int(bool(node.categories)), node.categories
    yield *common, split, 2 * number, 2 * number + 1, node.gain
    for side, child in enumerate(node.children):
        yield from _rows(tree, 2 * number + side, child)


def read_nodes(folder: Folder, n_trees: int) -> Forest:
    """The file tells neither the number of features nor that of classes, so those that it uses stand in."""
    rows, by_tree = folder.rows(), defaultdict[int, dict[int, Row]](dict)
    for row in rows:
        by_tree[row.treeId][row.nodeId] = row
    n_classes = count_classes(np.unique([row.predict.predict for row in rows]), None)
    trees = Trees.of([_tree(by_tree[tree], n_classes) for tree in range(n_trees)])
    n_features = int(trees.nodes["feature"].max()) + 1
    trees.check(n_features)
    return Forest(trees, n_features)


def _tree(unvisited: dict[int, Row], n_classes: int) -> Tree:
    nodes, waiting = np.zeros(len(unvisited), NODE), deque([min(unvisited)])
    members: list[float] = []
    verdicts: list[float] = []
    for place, node in enumerate(nodes):
        row = unvisited.pop(waiting.popleft())
        if row.isLeaf:
            node["feature"], node["start"], node["count"] = LEAF, len(verdicts), 1
            verdicts.append(row.predict.predict)
            continue
        listed = sorted(row.split.categories) if row.split.featureType else []
        node["feature"], node["left"] = row.split.feature, place + len(waiting) + 1
        node["threshold"], node["start"], node["count"] = row.split.threshold, len(members), len(listed)
        members += listed
        waiting += [row.leftNodeId, row.rightNodeId]
    return Tree(
        nodes, np.array(members, np.float64), np.array(verdicts, np.uint16), np.ones(len(verdicts)), n_classes
    )
