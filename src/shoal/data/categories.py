"""The categories in a column, and the codes of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.data.block import Block
from shoal.data.dataset import Dataset

#: A column with more different values than this holds ids or free text, and counting them stops.
MOST_COUNTED = 100_000


def find_categories(data: Dataset, columns: Sequence[str | int], limit: int) -> list[np.ndarray | None]:
    """In one pass, each column's `limit` commonest categories, sorted; None where there are too many."""
    return [tally.commonest(limit) for tally in data.run(CountCategories(tuple(columns))).tallies]


def category_codes(cells: Any, categories: np.ndarray) -> np.ndarray:
    """Each cell's place among the text `categories` as int32; -1 for an empty cell or another category."""
    known = pa.array(categories, pa.large_string())
    return pc.index_in(as_text(cells), value_set=known).fill_null(-1).to_numpy()


def as_text(cells: Any) -> pa.Array:
    """An Arrow or NumPy array as trimmed text, in which 3, 3.0 and "3" agree. Blanks and NaN are null."""
    cells = pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
    if pa.types.is_dictionary(cells.type) and pa.types.is_floating(cells.type.value_type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_floating(cells.type):
        return _floats_as_text(cells)
    text = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _floats_as_text(cells: pa.Array) -> pa.Array:
    text = pc.if_else(pc.is_nan(cells), None, cells).cast(pa.large_string())
    # Arrow writes 10000000000.0 as 1e+10, and -0.0 as -0.
    whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
    return pc.coalesce(pc.if_else(whole, cells, None).cast(pa.int64()).cast(pa.large_string()), text)


@dataclass
class Tally:
    """The total weight of each category in one column. Empty cells and rows of weight zero are left out."""

    #: Has the columns `category` and `weight`; None once there are more than `MOST_COUNTED` categories.
    table: pa.Table | None

    @classmethod
    def of(cls, categories: pa.Array, weights: np.ndarray) -> Self:
        rows = pa.table({"category": categories, "weight": weights})
        return cls._summed(rows.filter(pc.and_(categories.is_valid(), pa.array(weights > 0))))

    @classmethod
    def _summed(cls, rows: pa.Table) -> Self:
        sums = rows.group_by("category", use_threads=False).aggregate([("weight", "sum")])
        table = pa.table({"category": sums["category"], "weight": sums["weight_sum"]})
        return cls(table if len(table) <= MOST_COUNTED else None)

    def merge(self, later: Self) -> Self:
        if self.table is None or later.table is None:
            return type(self)(None)
        return self._summed(pa.concat_tables([self.table, later.table]))

    def commonest(self, limit: int) -> np.ndarray | None:
        """The `limit` heaviest categories, sorted: str objects or float64. Ties go to the first in order."""
        if self.table is None:
            return None
        table = self.table.sort_by("category")
        # In float32, sums that differ only by the order of their terms are equal.
        heaviest = np.argsort(-table["weight"].to_numpy().astype(np.float32), kind="stable")[:limit]
        return table["category"].to_numpy()[np.sort(heaviest)]


@dataclass
class Tallies:
    tallies: list[Tally]

    def merge(self, later: Self) -> Self:
        return type(self)(
            [ours.merge(theirs) for ours, theirs in zip(self.tallies, later.tallies, strict=True)]
        )


@dataclass(frozen=True)
class CountCategories:
    """The pass that tallies columns. A name is one of `Block.cells`, and a number a feature of the rows."""

    columns: tuple[str | int, ...]

    def __call__(self, block: Block) -> Tallies:
        return Tallies([Tally.of(_categories_in(block, column), block.weights) for column in self.columns])


def _categories_in(block: Block, column: str | int) -> pa.Array:
    if isinstance(column, str):
        return as_text(block.cells[column])
    rows: Any = block.rows
    values = rows.to_scipy()[:, [column]].toarray()[:, 0] if rows.sparse else rows.values[:, column]
    return pa.array(values.astype(np.float64) + 0.0, from_pandas=True)  # Adding zero turns -0.0 into 0.0.
