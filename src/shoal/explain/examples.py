"""Each cluster's typical and unusual rows, and how other columns' categories spread over the clusters."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shoal.data.block import Block
from shoal.data.categories import as_text
from shoal.data.centers import Centers
from shoal.explain.labels import labels_of
from shoal.explain.profiles import Profile
from shoal.explain.scene import AsModelSees
from shoal.explain.scores import SumRows

#: Many clusters share this many example rows of each kind, and a few get three each.
_ROWS_IN_ALL = 30
#: A column with more values than this holds ids, amounts or free text.
_MOST_CATEGORIES = 500


@dataclass
class Ranked:
    """The few rows of each cluster with the lowest keys, by cluster and then by key."""

    block: Block
    positions: np.ndarray
    keys: np.ndarray
    count: int

    @classmethod
    def of(cls, block: Block, positions: np.ndarray, keys: np.ndarray, count: int) -> Self:
        order = np.lexsort((keys, labels_of(block)))
        order = order[np.isfinite(keys[order])]
        labels = labels_of(block)[order]
        chosen = order[np.arange(len(order)) - labels.searchsorted(labels) < count]
        return cls(block.take(chosen), positions[chosen], keys[chosen], count)

    def merge(self, later: Self) -> Self:
        both = Block.join([self.block, later.block])
        return self.of(both, np.r_[self.positions, later.positions], np.r_[self.keys, later.keys], self.count)


@dataclass
class Examples:
    typical: Ranked
    unusual: Ranked
    #: For each left-out column of categories: each category's weight in each cluster. None is an empty cell.
    categories: dict[str, dict[str | None, np.ndarray]]

    def merge(self, later: Self) -> Self:
        self.typical, self.unusual = self.typical.merge(later.typical), self.unusual.merge(later.unusual)
        for name, counts in list(self.categories.items()):
            for category, more in later.categories.get(name, {}).items():
                counts[category] = counts.get(category, 0) + more
            if name not in later.categories or len(counts) > _MOST_CATEGORIES:
                del self.categories[name]
        return self


@dataclass(frozen=True)
class FindExamples:
    """The pass that ranks rows by their distance to their cluster's middle, and counts categories."""

    seen: AsModelSees
    middles: Centers
    #: The numbers of the clusters that are wanted, and after them everything else is counted as one.
    clusters: np.ndarray

    @classmethod
    def for_model(cls, model: Any, found: Profile, clusters: np.ndarray) -> Self:
        seen = AsModelSees.of(model)
        return cls(seen.uncapped(), Centers(SumRows(len(found.clusters))(seen(found.sample)).means), clusters)

    def __call__(self, block: Block) -> Examples:
        labels = labels_of(block)
        places = np.full(len(self.middles), len(self.clusters))
        places[self.clusters] = np.arange(len(self.clusters))
        squared = self.seen(block).rows.squared_distances_by_label(self.middles, labels)
        gapped = (
            np.zeros(len(block), bool) if block.rows.sparse else np.isnan(block.rows.to_dense()).any(axis=1)
        )
        if gapped.any():
            squared[gapped] = np.square(self.offsets(block.take(np.flatnonzero(gapped)))).sum(axis=1)
        squared[(block.weights == 0) | (places[labels] == len(self.clusters))] = np.nan
        block = replace(
            block, cells={name: as_text(cells) for name, cells in block.cells.items() if _has_text(cells)}
        )
        counts = {
            name: self._count(cells, places[labels], block.weights) for name, cells in block.cells.items()
        }
        count = min(max(_ROWS_IN_ALL // len(self.clusters), 1), 3)
        whole_rows_first = np.where(gapped, squared + 1e300, squared)
        return Examples(
            Ranked.of(block, block.positions, whole_rows_first, count),
            Ranked.of(block, block.positions, -squared, count),
            {name: each for name, each in counts.items() if each is not None},
        )

    def offsets(self, block: Block) -> np.ndarray:
        """(n, d): from the middle of each row's cluster to the row. A gap is no sign of anything."""
        offsets = self.seen(block).rows.to_dense() - self.middles.values[labels_of(block)]
        return np.where(np.isnan(block.rows.to_dense()), 0, offsets)

    def _count(
        self, cells: pa.Array, places: np.ndarray, weights: np.ndarray
    ) -> dict[str | None, np.ndarray] | None:
        coded, width = cells.dictionary_encode(null_encoding="encode"), len(self.clusters) + 1
        if len(coded.dictionary) > _MOST_CATEGORIES:
            return None
        table = np.bincount(coded.indices.to_numpy() * width + places, weights, len(coded.dictionary) * width)
        return dict(zip(coded.dictionary.to_pylist(), table.reshape(-1, width), strict=True))


def _has_text(cells: pa.Array) -> bool:
    """Whether the cells can be shown, unlike lists and raw bytes."""
    tests = pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    return not (any(test(cells.type) for test in tests) or isinstance(cells.type, pa.BaseExtensionType))


def association(table: np.ndarray) -> float:
    """Cramér's V of a table of counts, with Bergsma's correction, so that chance gives about 0."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    n, (r, c) = table.sum(), table.shape
    if min(r, c) < 2 or n <= max(r, c):
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / n
    excess = np.sum((table - expected) ** 2 / expected) / n - (r - 1) * (c - 1) / (n - 1)
    return float(np.sqrt(max(excess, 0) / min(each - 1 - (each - 1) ** 2 / (n - 1) for each in (r, c))))
