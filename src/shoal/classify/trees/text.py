"""A tree as rules that a person can read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal.classify.trees.model import Tree
from shoal.kernels.tree_nodes import LEAF


def describe(
    tree: Tree,
    names: Sequence[str],
    labels: np.ndarray,
    categories: Mapping[int, np.ndarray],
    max_depth: int | None,
) -> str:
    """A line for each branch, indented below its parent's. A leaf's line ends in its class and its weight."""
    if max_depth is not None:
        tree = tree.pruned(_depths(tree) < max_depth)
    lines, waiting = [], [(0, 0, "always")]
    while waiting:
        node, depth, condition = waiting.pop()
        line, split = "|   " * (depth - 1) + condition, tree.nodes[node]
        if split["feature"] == LEAF:
            lines.append(f"{line}: {_verdict(tree, split, labels)}")
            continue
        lines += [line] * (depth > 0)
        feature, child = int(split["feature"]), int(split["left"])
        left, right = _conditions(tree, node, _shown(names[feature]), categories.get(feature))
        branches = [(child, depth + 1, left), (child + 1, depth + 1, right)]
        # The last is written first, and "in" reads better before "not in".
        waiting += branches if split["count"] and split["missing_left"] else branches[::-1]
    return "\n".join(lines)


def _depths(tree: Tree) -> np.ndarray:
    depths = np.zeros(tree.node_count, np.int64)
    for depth, splits in enumerate(tree.splits_by_level()):
        depths[splits] = depth
    return depths


def _conditions(tree: Tree, node: int, name: str, categories: np.ndarray | None) -> list[str]:
    split, listed = tree.nodes[node], tree.listed_categories(node)
    if len(listed):
        if categories is not None and categories.dtype.hasobject:
            listed = categories[listed.astype(np.int64)]
        members = "{" + ", ".join(map(_shown, listed.tolist())) + "}"
        sides = [f"{name} in {members}", f"{name} not in {members}"][:: -1 if split["missing_left"] else 1]
    elif split["threshold"] == np.inf:
        return [f"{name} is present", f"{name} is missing"]
    else:
        sides = [f"{name} {sign} {_number(split['threshold'])}" for sign in ("<=", ">")]
    if split["saw_missing"]:
        sides[0 if split["missing_left"] else 1] += " or missing"
    return sides


def _verdict(tree: Tree, leaf: Any, labels: np.ndarray) -> str:
    codes, weights = (array[leaf["start"] :][: leaf["count"]] for array in (tree.codes, tree.weights))
    share = f"{_number(weights.max())} of " * (len(weights) > 1)
    return f"{_shown(labels.tolist()[codes[weights.argmax()]])} ({share}{_number(weights.sum())})"


def _number(value: float) -> str:
    """Six digits, or three decimals if that is more."""
    whole_digits = int(math.log10(abs(value))) + 1 if 1 <= abs(value) < 1e15 else 0
    return f"{value:.{max(whole_digits + 3, 6)}g}"


def _shown(value: Any) -> str:
    """A name, class or category, in quotes if it could be taken for part of a rule."""
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() and not set(text) & set(",{}|") else repr(text)
