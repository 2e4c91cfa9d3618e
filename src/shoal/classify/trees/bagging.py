"""Which rows each tree gets, and with what weight."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.classify.classes import Classes, target_of
from shoal.data.block import Block, Sums
from shoal.data.dataset import Dataset
from shoal.data.rows import read_only
from shoal.kernels.draws import subseed
from shoal.kernels.tree_rows import ENTRY, EVERY_ROW, WITH_REPLACEMENT, WITHOUT_REPLACEMENT, draw_entries

#: All the weight comes to under 2**47 units. float64 adds whole numbers exactly up to 64 times that.
_UNIT_BITS = 47
#: Rows with no weights are given ones, which for all the rows at once would take 8 to 16 bytes a row.
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Bagging:
    """A row's draws depend on the seed, the tree and the row's position alone.

    Weights are rounded to a whole number of tiny units. Their sums are then exact in any order, so a tree
    is the same however its rows are divided between blocks, threads and machines.
    """

    seed: int
    method: int
    #: For each class, how often a row is drawn, and what a draw weighs; see `draw_entries`.
    rates: np.ndarray
    worths: np.ndarray
    #: The weight of each class that a tree gets on average, and about how many rows.
    class_weights: np.ndarray
    n_rows: int
    #: What one copy of a row weighs on average.
    row_weight: float
    unit: float
    #: (trees, k): what each tree multiplies each class's draws by, if anything.
    tree_factors: np.ndarray | None = None

    @classmethod
    def of(
        cls, classes: Classes, factors: np.ndarray, seed: int, bootstrap: bool, max_samples: float | None
    ) -> Self:
        """`factors` are the class weights, and `max_samples` is a count of draws or, as a float, a share."""
        n_rows, weight = int(classes.counts.sum()), classes.weights.sum()
        # A weight of w is w copies of a row. Weights that average under 1 can only be relative.
        copies = max(weight, n_rows) if bootstrap else n_rows
        share = max_samples / copies if isinstance(max_samples, int) else max_samples or 1.0
        if bootstrap:
            worths = factors * (weight / copies)
            method, rates = WITH_REPLACEMENT, share / np.where(worths > 0, worths, np.inf)
        else:
            share = min(share, 1.0)
            method, worths = EVERY_ROW if share == 1 else WITHOUT_REPLACEMENT, factors
            rates = np.full(len(classes), share)
        drawn = n_rows * -math.expm1(-share * copies / n_rows) if bootstrap else n_rows * share
        class_weights = classes.weights * factors
        row_weight = float(class_weights.sum() / max(weight, n_rows))
        # The odd factor keeps a round total, such as 1, away from a step that its last bit could tip.
        exponent = math.frexp(class_weights.sum() * share / 1.37)[1] + 1 - _UNIT_BITS
        unit = math.ldexp(1.0, max(exponent, -1074))
        # Two draws must weigh exactly twice one, or rounding would choose between equal splits.
        if bootstrap:
            worths = np.where(worths > unit * 2**20, np.rint(worths / unit) * unit, worths)
        return cls(seed, method, rates, worths, class_weights * share, math.ceil(drawn), row_weight, unit)

    def balanced_in_each_tree(self, data: Dataset, n_trees: int) -> Self:
        """In one pass, give the classes that a tree draws equal shares of its weight."""
        drawn = data.run(WeighDraws(self, n_trees)).weights
        each = self.class_weights.sum() / self.unit / np.maximum(np.count_nonzero(drawn, axis=1), 1)
        return replace(self, tree_factors=each[:, None] / np.maximum(drawn, 1))

    def entries(self, block: Block, tree: int) -> np.ndarray:
        """The block's rows that the tree draws."""
        entries, count, seed = np.empty(len(block), ENTRY), 0, subseed(self.seed, "rows", tree)
        how = self.method, read_only(self.rates), read_only(self.worths), self.unit
        for first in range(0, len(block), _ROWS_AT_ONCE):
            part = block.slice(first, first + _ROWS_AT_ONCE) if len(block) > _ROWS_AT_ONCE else block
            rows = seed, part.start, read_only(target_of(part)), part.weights
            n_drawn = draw_entries(*rows, *how, entries[count:])
            if first:
                entries["row"][count : count + n_drawn] += first
            count += n_drawn
        entries.resize(count, refcheck=False)  # A slice would keep all the memory.
        if self.tree_factors is not None:
            entries["weight"] = np.ceil(entries["weight"] * self.tree_factors[tree][entries["code"]])
        return entries

    def root_key(self, tree: int) -> int:
        return subseed(self.seed, "features", tree)


@dataclass
class Drawn(Sums):
    #: (trees, k), in units.
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class WeighDraws:
    bagging: Bagging
    n_trees: int

    def __call__(self, block: Block) -> Drawn:
        weights = np.zeros((self.n_trees, len(self.bagging.class_weights)))
        for tree, totals in enumerate(weights):
            entries = self.bagging.entries(block, tree)
            totals += np.bincount(entries["code"], entries["weight"], len(totals))
        return Drawn(weights)
