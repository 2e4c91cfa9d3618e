"""MLlib's trees and forests, grown by shoal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import shoal
from shoal.checks import check_choice, check_count, check_number
from shoal.classify.trees.columns import CodeText
from shoal.classify.trees.model import Tree, Trees
from shoal.classify.trees.passes import Vote
from shoal.data.block import Block
from shoal.dropin.labels import count_classes
from shoal.dropin.nodes import Node, leaf_numbers
from shoal.dropin.rows import Training, seed_of

#: Spark numbers a node's children 2i and 2i + 1, in 32 bits.
_MOST_DEPTH = 30
#: MLlib makes no split that gains nothing but rounding.
_LEAST_GAIN = 1e-14


@dataclass(frozen=True, eq=False)
class Forest:
    """One tree or more, whose classes are MLlib's labels."""

    trees: Trees
    n_features: int

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(self.trees.n_classes, dtype=np.float64)

    @cached_property
    def scorer(self) -> Vote:
        return Vote(self.trees, CodeText((), {}))

    @cached_property
    def roots(self) -> list[Node]:
        return [Node.root_of(tree) for tree in self.trees]

    def raw(self, block: Block) -> np.ndarray:
        return self.trees.votes(block.rows)

    def importances(self) -> np.ndarray:
        shares = np.sum([tree.importances(self.n_features) for tree in self.trees], axis=0)
        return shares / (shares.sum() or 1)

    @cached_property
    def leaves(self) -> "NumberLeaves":
        return NumberLeaves(self.trees, [leaf_numbers(root) for root in self.roots], slice(None))


class OneTree(Forest):
    """Its raw scores are a leaf's class weights, where a forest's are sums of shares."""

    @cached_property
    def _class_weights(self) -> np.ndarray:
        return self.trees[0].class_weights()

    def raw(self, block: Block) -> np.ndarray:
        return self._class_weights[self.trees.leaves(block.rows)[:, 0]]

    @cached_property
    def leaves(self) -> "NumberLeaves":
        return replace(super().leaves, which=0)


@dataclass(frozen=True, eq=False)
class NumberLeaves:
    """Each row's `leaf`, counted from the left, in the tree at `which` or in a slice of them."""

    trees: Trees
    numbers: list[np.ndarray]
    which: int | slice

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        nodes = self.trees.leaves(block.rows).T
        return {"leaf": np.column_stack(list(map(np.take, self.numbers, nodes)))[:, self.which]}


@dataclass(frozen=True)
class Growth:
    """MLlib's arguments for a tree or a forest."""

    n_classes: int | None
    #: The number of categories in each categorical feature.
    arities: Mapping[int, int]
    impurity: str
    max_depth: int
    max_bins: int
    min_rows: int = 1
    min_gain: float = 0.0
    min_weight_share: float = 0.0
    prune: bool = True
    n_trees: int = 1
    subset: str = "all"
    bootstrap: bool = False
    subsample: float = 1.0
    seed: int | None = 0


def grow(training: Training, growth: Growth) -> Forest:
    check_choice("impurity", growth.impurity, ("gini", "entropy"))
    subsample = check_number("subsamplingRate", growth.subsample, most=1, above=True)
    model = shoal.RandomForestClassifier(
        check_count("numTrees", growth.n_trees),
        criterion=growth.impurity,
        max_depth=int(check_number("maxDepth", growth.max_depth, most=_MOST_DEPTH)),
        max_bins=check_count("maxBins", growth.max_bins, least=2),
        min_samples_leaf=check_count("minInstancesPerNode", growth.min_rows),
        min_weight_fraction_leaf=check_number("minWeightFractionPerNode", growth.min_weight_share, most=0.5),
        min_gain=max(check_number("minInfoGain", growth.min_gain), _LEAST_GAIN),
        categorical_features=list(growth.arities) or None,
        bootstrap=growth.bootstrap,
        max_samples=subsample if subsample < 1 else None,
        random_state=seed_of(growth.seed),
    )
    with training.open() as data:
        model.set_params(max_features=_count_candidates(growth, data.n_features)).fit(data)
    n_classes = count_classes(model.classes_, growth.n_classes)
    for feature, arity in growth.arities.items():
        if len(strays := [v for v in model.categories_[feature].tolist() if v % 1 or not 0 <= v < arity]):
            raise ValueError(
                f"feature {feature} has categories from 0 to {arity - 1}, but holds {strays[0]:g}"
            )
    trees = Trees.of([_pruned(tree) for tree in model.trees_]) if growth.prune else model.trees_
    nodes = trees.nodes.copy()
    nodes["missing_left"][nodes["count"] == 0] = False  # As in Spark, NaN is not at most any threshold.
    codes = model.classes_.astype(trees.codes.dtype)[trees.codes]
    return Forest(replace(trees, nodes=nodes, codes=codes, n_classes=n_classes), model.n_features_in_)


def _count_candidates(growth: Growth, d: int) -> int:
    named = {"all": d, "sqrt": math.sqrt(d), "log2": math.log2(d), "onethird": d / 3}
    named["auto"] = named["all" if growth.n_trees == 1 else "sqrt"]
    subset = str(growth.subset).lower()
    if subset in named:
        return max(math.ceil(named[subset]), 1)
    if subset.isdigit() and int(subset) > 0:
        return min(int(subset), d)
    if subset.replace(".", "", 1).isdigit() and 0 < float(subset) <= 1:
        return math.ceil(float(subset) * d)
    raise ValueError(
        f"featureSubsetStrategy={growth.subset!r} must be one of {', '.join(named)}, a count or a share"
    )


def _pruned(tree: Tree) -> Tree:
    """Without the splits below which every leaf predicts the same."""
    verdicts = tree.class_weights().argmax(axis=1)
    for splits in reversed(list(tree.splits_by_level())):
        left = tree.nodes["left"][splits]
        verdicts[splits] = np.where(verdicts[left] == verdicts[left + 1], verdicts[left], -1)
    return tree.pruned(verdicts < 0)
