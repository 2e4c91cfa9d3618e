"""The folder of a bisecting model, which is the same under both of Spark's APIs."""

from collections import deque
from itertools import count

import numpy as np
from pyspark.mllib.linalg import DenseVector, VectorUDT
from pyspark.sql import Row
from pyspark.sql.types import ArrayType, DoubleType, IntegerType, LongType

from shoal.cluster.bisecting.tree import ClusterTree
from shoal.cluster.metric import distances_from, unit_length
from shoal.dropin.clusters import Centroids, as_matrix
from shoal.dropin.folders import Folder, columns

_CLASS = "org.apache.spark.mllib.clustering.BisectingKMeansModel"
_NODE = columns(
    index=IntegerType(),
    size=LongType(),
    center=VectorUDT(),
    norm=DoubleType(),
    cost=DoubleType(),
    height=DoubleType(),
    children=ArrayType(IntegerType(), containsNull=False),
)


def write_bisecting(folder: Folder, model: Centroids) -> None:
    tree = model.tree
    assert tree is not None
    index, costs = _spark_indices(tree), tree.costs / (2 if model.metric == "cosine" else 1)
    rows = []
    for node, (center, left) in enumerate(zip(tree.centers, tree.first_child, strict=True)):
        children = [left, left + 1] if left else []
        gaps = distances_from(np.square(tree.centers[children] - center).sum(axis=1), model.metric)
        figures = map(float, [np.linalg.norm(center), costs[node], gaps.max(initial=0)])
        size = round(float(tree.sizes[node]))
        rows.append((index[node], size, DenseVector(center), *figures, [index[child] for child in children]))
    facts = {"rootId": index[0], "distanceMeasure": model.metric, "trainingCost": model.cost}
    folder.write_metadata({"class": _CLASS, "version": "3.0", **facts})
    folder.write_data(rows, _NODE)


def _spark_indices(tree: ClusterTree) -> dict[int, int]:
    """Depth first, leaves count up from 0 and inner nodes down from -1."""
    index, leaves, inner, waiting = {}, count(), count(-1, -1), [0]
    while waiting:
        node = waiting.pop()
        left = int(tree.first_child[node])
        index[node] = next(inner if left else leaves)
        waiting += [left + 1, left] if left else []
    return index


def read_bisecting(folder: Folder) -> Centroids:
    with folder.reading(_CLASS) as metadata:
        nodes, splits = _by_level({row["index"]: row for row in folder.rows()}, metadata["rootId"])
        metric = metadata.get("distanceMeasure", "euclidean")
        centers = as_matrix("the centres", [node.center for node in nodes])
        sizes, costs = (np.array([node[name] for node in nodes], np.float64) for name in ("size", "cost"))
        if metric == "cosine":
            centers, costs = unit_length(centers), 2 * costs
        tree = ClusterTree(centers, np.array(splits, np.int64), sizes, costs)
        leaves = tree.leaves()
        if [nodes[leaf]["index"] for leaf in leaves] != list(range(len(leaves))):
            raise ValueError("its leaves are not numbered from left to right")
        return Centroids(centers[leaves], metric, tree, metadata.get("trainingCost", 0.0))


def _by_level(unvisited: dict[int, Row], root: int) -> tuple[list[Row], list[int]]:
    """The nodes in the order of a `ClusterTree`, and its splits."""
    nodes: list[Row] = []
    splits, waiting = [], deque([root])
    while waiting:
        node = unvisited.pop(waiting.popleft())
        children = node.children
        while len(children) == 1:  # Spark keeps a split that left one side empty.
            only = unvisited.pop(children[0])
            node, children = Row(**node.asDict() | {"index": only["index"]}), only.children
        if children:
            splits.append(len(nodes))
            waiting += children
        nodes.append(node)
    return nodes, splits
