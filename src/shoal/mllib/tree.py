"""`pyspark.mllib.tree`, whose documentation describes the arguments. Regression stays with PySpark."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pyspark import RDD
from pyspark.mllib import tree as spark

from shoal.checks import check_count
from shoal.classify.trees.model import Tree, Trees
from shoal.data.block import Block
from shoal.dropin.folders import Folder
from shoal.dropin.passthrough import missing_names
from shoal.dropin.rows import Training, answer
from shoal.dropin.trees import Forest, Growth, grow
from shoal.kernels.tree_nodes import LEAF
from shoal.mllib.tree_files import read_nodes, write_nodes

__getattr__ = missing_names(__name__)


@dataclass(frozen=True, eq=False)
class _Majority:
    """Each tree votes for one class. Rows may be wider than the features that the trees use."""

    voters: Trees
    n_features: int

    @classmethod
    def of(cls, forest: Forest) -> "_Majority":
        return cls(Trees.of([_decided(tree) for tree in forest.trees]), forest.n_features)

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        if block.rows.n_features < self.n_features:
            raise ValueError(
                f"a row has {block.rows.n_features} features, but the model needs {self.n_features}"
            )
        return {"prediction": self.voters.votes(block.rows).argmax(axis=1).astype(np.float64)}


def _decided(tree: Tree) -> Tree:
    """With all of each leaf's weight on its likeliest class."""
    nodes, leaves = tree.nodes.copy(), tree.nodes["feature"] == LEAF
    nodes["start"][leaves], nodes["count"][leaves] = np.arange(tree.n_leaves), 1
    codes = tree.class_weights()[leaves].argmax(axis=1).astype(tree.codes.dtype)
    return replace(tree, nodes=nodes, codes=codes, weights=np.ones(tree.n_leaves))


class _TreeModel:
    _saved_as: ClassVar[str]

    def __init__(self, forest: Forest) -> None:
        self._forest = forest

    @cached_property
    def _majority(self) -> _Majority:
        return _Majority.of(self._forest)

    def predict(self, x: Any) -> Any:
        """The class of a vector, or an RDD of them for an RDD. It also works inside `map`."""
        return answer(self._majority, None, x, allow_nan=True)

    def _save(self, sc: Any, path: str, **facts: Any) -> None:
        folder = Folder.of(sc, path)
        folder.write_metadata({"class": self._saved_as, "version": "1.0", **facts})
        write_nodes(folder, self._forest)

    @classmethod
    def load(cls, sc: Any, path: str) -> Any:
        """Open a classifier that shoal or Spark saved. A regressor comes back as PySpark's model."""
        folder = Folder.of(sc, path)
        with folder.reading(cls._saved_as) as metadata:
            facts = metadata.get("metadata", metadata)
            if facts["algo"] == "Classification":
                return cls(read_nodes(folder, len(facts.get("treeWeights", [1.0]))))
        return getattr(spark, cls.__name__).load(sc, path)


class DecisionTreeModel(_TreeModel):
    _saved_as = "org.apache.spark.mllib.tree.DecisionTreeModel"

    def numNodes(self) -> int:
        return len(self._forest.trees.nodes)

    def depth(self) -> int:
        return self._forest.trees[0].depth

    def toDebugString(self) -> str:
        return f"{self}\n{self._forest.roots[0].text(2)}"

    def save(self, sc: Any, path: str) -> None:
        self._save(sc, path, algo="Classification", numNodes=self.numNodes())

    def __repr__(self) -> str:
        return f"DecisionTreeModel classifier of depth {self.depth()} with {self.numNodes()} nodes"


class RandomForestModel(_TreeModel):
    _saved_as = "org.apache.spark.mllib.tree.model.RandomForestModel"

    def numTrees(self) -> int:
        return len(self._forest.trees)

    def totalNumNodes(self) -> int:
        return len(self._forest.trees.nodes)

    def toDebugString(self) -> str:
        trees = (f"  Tree {number}:\n{root.text(4)}" for number, root in enumerate(self._forest.roots))
        return f"{self}\n{''.join(trees)}"

    def save(self, sc: Any, path: str) -> None:
        kinds = {"algo": "Classification", "treeAlgo": "Classification", "combiningStrategy": "Vote"}
        self._save(sc, path, metadata=kinds | {"treeWeights": [1.0] * self.numTrees()})

    def __repr__(self) -> str:
        return f"TreeEnsembleModel classifier with {self.numTrees()} trees\n"


class DecisionTree(spark.DecisionTree):
    @classmethod
    def trainClassifier(  # type: ignore[override]
        cls,
        data: RDD,
        numClasses: int,
        categoricalFeaturesInfo: dict[int, int],
        impurity: str = "gini",
        maxDepth: int = 5,
        maxBins: int = 32,
        minInstancesPerNode: int = 1,
        minInfoGain: float = 0.0,
    ) -> DecisionTreeModel:
        """A decision tree for labelled points."""
        limits = impurity, maxDepth, maxBins, minInstancesPerNode, minInfoGain
        growth = Growth(check_count("numClasses", numClasses, least=2), categoricalFeaturesInfo, *limits)
        return DecisionTreeModel(grow(Training(data, label="label"), growth))


class RandomForest(spark.RandomForest):
    @classmethod
    def trainClassifier(  # type: ignore[override]
        cls,
        data: RDD,
        numClasses: int,
        categoricalFeaturesInfo: dict[int, int],
        numTrees: int,
        featureSubsetStrategy: str = "auto",
        impurity: str = "gini",
        maxDepth: int = 4,
        maxBins: int = 32,
        seed: int | None = None,
    ) -> RandomForestModel:
        """A random forest for labelled points, which predicts by majority."""
        growth = Growth(
            check_count("numClasses", numClasses, least=2),
            *(categoricalFeaturesInfo, impurity, maxDepth, maxBins),
            n_trees=numTrees,
            subset=featureSubsetStrategy,
            bootstrap=numTrees != 1,
            seed=seed,
        )
        return RandomForestModel(grow(Training(data, label="label"), growth))
