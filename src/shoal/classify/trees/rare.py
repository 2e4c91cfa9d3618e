"""Leaving out the rare categories that a tree could only learn by heart.

A split may choose any set of categories. With many rare ones, as in a column of ids, some set fits the
training rows almost perfectly, and would win against every column that says something about new rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shoal.classify.classes import target_of
from shoal.classify.trees.columns import CodeText
from shoal.data.block import Block, Sums
from shoal.data.dataset import Dataset

#: A category is rare with fewer rows than this. Up to `_HARMLESS` rare ones in a column are always kept.
_ENOUGH_ROWS, _HARMLESS = 10, 32
#: How many standard deviations show that the rows of a rare category tend to share a class.
_SIGNIFICANT = 3
#: Beyond this many classes, some share a count.
_MOST_CLASSES = 32


def without_rare(
    data: Dataset, code_text: CodeText, named: set[int], factors: np.ndarray
) -> dict[int, np.ndarray]:
    """What remains of each text feature that has many categories and is not `named`; one pass if any has.

    `factors` are the class weights, which the rows' weights include.
    """
    crowded = {
        feature: listed
        for feature, listed in code_text.categories.items()
        if len(listed) > _HARMLESS and feature not in named
    }
    if not crowded:
        return {}
    sizes = {feature: len(listed) for feature, listed in crowded.items()}
    counts = data.run(CountClasses(code_text, sizes, factors)).counts
    tables = np.split(counts, np.cumsum(list(sizes.values()))[:-1])
    return {f: crowded[f][_worth_keeping(table)] for f, table in zip(crowded, tables, strict=True)}


@dataclass
class ClassCounts(Sums):
    #: (categories, classes), with the features' categories end to end.
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class CountClasses:
    """Counts rows by category and class. A weight of 2 or more is that many copies of a row."""

    code_text: CodeText
    sizes: Mapping[int, int]
    factors: np.ndarray

    def __call__(self, block: Block) -> ClassCounts:
        values, codes = self.code_text(block).rows.to_dense(), target_of(block)
        weights = block.weights / np.where(self.factors > 0, self.factors, np.inf)[codes]
        copies = np.clip(np.floor(weights + 1e-9), weights > 0, _ENOUGH_ROWS)
        n_classes, tables = min(len(self.factors), _MOST_CLASSES), []
        for feature, size in self.sizes.items():
            known = ~np.isnan(values[:, feature])
            cells = values[known, feature].astype(np.int64) * n_classes + codes[known] % n_classes
            tables.append(np.bincount(cells, copies[known], size * n_classes).astype(np.float64))
        return ClassCounts(np.concatenate(tables).reshape(-1, n_classes))


def _worth_keeping(counts: np.ndarray) -> np.ndarray:
    """A flag for each category of (categories, classes)."""
    rows = counts.sum(axis=1)
    rare, single = rows < _ENOUGH_ROWS, rows == 1
    if rare.sum() > _HARMLESS and not _share_classes(counts[rare]):
        return ~rare
    return ~single | (single.sum() <= _HARMLESS)


def _share_classes(counts: np.ndarray) -> bool:
    """Whether two rows of one category have the same class more often than chance allows.

    Each row is its class's unit vector less the mean of all. By chance, the products of pairs add up to zero.
    """
    rows, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    n_pairs, covariance = (rows * (rows - 1)).sum() / 2, np.diag(shares) - np.outer(shares, shares)
    products = (np.square(counts - np.outer(rows, shares)).sum() - rows.sum() * covariance.trace()) / 2
    return bool(n_pairs > 0 and products > _SIGNIFICANT * np.sqrt(n_pairs * np.square(covariance).sum()))
