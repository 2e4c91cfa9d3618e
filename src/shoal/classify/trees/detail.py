"""How many bins each feature gets: few, which is fast, unless that would blur what the trees could learn."""

from collections.abc import Callable

import numpy as np

from shoal.classify.trees.bins import MOST_BINS
from shoal.classify.trees.fit import grow_trees
from shoal.classify.trees.model import Tree, Trees
from shoal.classify.trees.sapling import Plan
from shoal.data.dataset import Dataset
from shoal.data.rows import read_only
from shoal.kernels.tree_bins import Bins
from shoal.kernels.tree_detail import weigh_cornered
from shoal.kernels.tree_nodes import TreeArrays

_USUAL_BINS = 255
#: The most bins times classes in a feature's histogram; fewer under a small memory budget.
_MOST_CELLS, _BUDGET_PER_CELL = 1 << 21, 128
_MOST_REFINEMENTS = 2
#: A feature needs more bins if this much impurity is left in nodes of this many rows that lie within one bin.
_NOTABLE_IMPURITY, _NOTABLE_ROWS = 0.004, 10


def grow_in_enough_detail(data: Dataset, plan_for: Callable[[np.ndarray], Plan]) -> Trees:
    """Start again with fine bins for any feature whose bins hide a pattern, or run out in the first tree.

    `plan_for` takes each feature's most bins.
    """
    limits = np.full(data.n_features, _USUAL_BINS)
    for _ in range(_MOST_REFINEMENTS):
        plan = plan_for(limits)
        finest = min(min(_MOST_CELLS, data.memory // _BUDGET_PER_CELL) // plan.stride, MOST_BINS)
        blurred = plan.binning.patterned & (limits < finest)
        if not blurred.any():
            trees = grow_trees(data, plan)
            first = next(trees)
            cornered = _cornered(first, plan) * (limits < finest)
            if cornered.max() < _NOTABLE_IMPURITY:
                return Trees.of([first, *trees])
            blurred = cornered > _NOTABLE_IMPURITY / 4  # Near misses would cost another round.
            del first, trees
        limits[blurred] = finest
    return Trees.of(list(grow_trees(data, plan_for(limits))))


def _cornered(tree: Tree, plan: Plan) -> np.ndarray:
    """For each feature, the impurity left in the nodes where the tree has run out of its bins."""
    cornered, size = np.zeros(plan.n_features), tree.node_count
    arrays = TreeArrays(*map(read_only, tree.arrays)), Bins(*map(read_only, plan.binning.bins))
    # The half keeps rounding from deciding about a whole number of rows.
    least_weight = (_NOTABLE_ROWS - 0.5) * plan.bagging.row_weight
    weigh_cornered(*arrays, least_weight, np.empty(size, np.int64), np.empty((2, size)), cornered)
    return cornered
