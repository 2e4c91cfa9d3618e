"""The decision tree and the random forest as stages."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml import classification as spark
from pyspark.ml.linalg import DenseVector, SparseVector

from shoal.classify.trees.model import Trees
from shoal.data.block import Block, RowFunction
from shoal.dropin.rows import Training
from shoal.dropin.trees import Forest, Growth, OneTree, grow
from shoal.ml.classifiers import Evaluated, ProbabilisticModel, arity, attribute_of
from shoal.ml.stages import EstimatorStage, nominal, vector_of


@dataclass(frozen=True)
class _Both:
    first: RowFunction
    second: RowFunction

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return self.first(block) | self.second(block)


class _TreeModel(ProbabilisticModel):
    _allows_nan = True
    _kind: ClassVar[type[Forest]]
    _model: Forest

    @property
    def featureImportances(self) -> SparseVector:
        shares = self._model.importances()
        return SparseVector(len(shares), np.flatnonzero(shares), shares[shares != 0])

    def _function(self, *outputs: str) -> RowFunction:
        classify = super()._function(*(name for name in outputs if name != "leaf"))
        return _Both(classify, self._model.leaves) if "leaf" in outputs else classify

    def _arrays(self) -> dict[str, Any]:
        trees = self._model.trees
        return {each.name: getattr(trees, each.name) for each in fields(trees)} | {"width": self.numFeatures}

    @classmethod
    def _of_arrays(cls, **arrays: Any) -> Self:
        n_features, arrays["n_classes"] = int(arrays.pop("width")), int(arrays["n_classes"])
        trees = Trees(**arrays)
        trees.check(n_features)
        return cls(cls._kind(trees, n_features))


class DecisionTreeClassificationModel(_TreeModel, spark._DecisionTreeClassifierParams):
    _kind = OneTree

    @property
    def depth(self) -> int:
        return self._model.trees[0].depth

    @property
    def numNodes(self) -> int:
        return len(self._model.trees.nodes)

    @property
    def toDebugString(self) -> str:
        return f"{self}\n{self._model.roots[0].text(2)}"

    def predictLeaf(self, value: Any) -> float:
        """The leaf's number, from the left."""
        return self._answer(value, "leaf")

    def __repr__(self) -> str:
        return (
            super()
            .__repr__()
            .replace("numClasses", f"depth={self.depth}, numNodes={self.numNodes}, numClasses")
        )

    def _outputs(self) -> dict[str, dict[str, Any]]:
        return super()._outputs() | {"leaf": nominal(self._model.trees[0].n_leaves)}


class RandomForestClassificationModel(Evaluated, _TreeModel, spark._RandomForestClassifierParams):
    _kind = Forest

    @property
    def trees(self) -> list[DecisionTreeClassificationModel]:
        parts = (OneTree(Trees.of([tree]), self.numFeatures) for tree in self._model.trees)
        return [self._copyValues(DecisionTreeClassificationModel(part)) for part in parts]

    @property
    def getNumTrees(self) -> int:  # type: ignore[override]
        """A property, as in PySpark."""
        return len(self._model.trees)

    @property
    def treeWeights(self) -> list[float]:
        return [1.0] * self.getNumTrees

    @property
    def totalNumNodes(self) -> int:
        return len(self._model.trees.nodes)

    @property
    def toDebugString(self) -> str:
        trees = (
            f"  Tree {number} (weight 1.0):\n{root.text(4)}" for number, root in enumerate(self._model.roots)
        )
        return f"{self}\n{''.join(trees)}"

    def predictLeaf(self, value: Any) -> DenseVector:
        """The leaf's number, from the left, in each tree."""
        return DenseVector(self._answer(value, "leaf"))

    def __repr__(self) -> str:
        return super().__repr__().replace("numClasses", f"numTrees={self.getNumTrees}, numClasses")

    def _outputs(self) -> dict[str, dict[str, Any]]:
        leaves = [{"num_vals": tree.n_leaves, "idx": place} for place, tree in enumerate(self._model.trees)]
        return super()._outputs() | {"leaf": vector_of(len(leaves)) | {"attrs": {"nominal": leaves}}}

    def _summary_kind(self) -> tuple[str, tuple[str, ...]]:
        params = "predictionCol", "labelCol", "weightCol"
        if self.numClasses == 2:
            return "BinaryRandomForestClassification", ("probabilityCol", *params)
        return "RandomForestClassification", params


def _grow(stage: Any, training: Training, **more: Any) -> Forest:
    listed = attribute_of(training, training.features).get("attrs", {})
    features = [each | {"type": kind} for kind in ("nominal", "binary") for each in listed.get(kind, [])]
    growth = Growth(
        n_classes=arity(attribute_of(training, training.label)),
        arities={each["idx"]: count for each in features if (count := arity(each))},
        impurity=stage.getImpurity().lower(),
        max_depth=stage.getMaxDepth(),
        max_bins=stage.getMaxBins(),
        min_rows=stage.getMinInstancesPerNode(),
        min_gain=stage.getMinInfoGain(),
        min_weight_share=stage.getMinWeightFractionPerNode(),
        prune=stage._value("pruneTree") is not False,  # Older releases always prune.
        seed=stage.getSeed(),
        **more,
    )
    return grow(training, growth)


class DecisionTreeClassifier(
    EstimatorStage, spark.ProbabilisticClassifier, spark._DecisionTreeClassifierParams
):
    """A decision tree. The features' metadata tells which are categorical."""

    def _model_of(self, training: Training) -> DecisionTreeClassificationModel:
        forest = _grow(self, training)
        return DecisionTreeClassificationModel(OneTree(forest.trees, forest.n_features))


class RandomForestClassifier(
    EstimatorStage, spark.ProbabilisticClassifier, spark._RandomForestClassifierParams
):
    """A random forest, whose trees' probabilities are averaged."""

    def _model_of(self, training: Training) -> RandomForestClassificationModel:
        forest = _grow(
            self,
            training,
            n_trees=self.getNumTrees(),
            subset=self.getFeatureSubsetStrategy(),
            bootstrap=self.getBootstrap(),
            subsample=self.getSubsamplingRate(),
        )
        return RandomForestClassificationModel(forest)
