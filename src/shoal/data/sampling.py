"""Gathering rows into memory: all of them, some that a rule picks, or a weighted sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.data.block import Block, Listed
from shoal.data.dataset import Dataset
from shoal.kernels.draws import uniform

#: A picklable function that gives a number, or a flag, for each row of a block.
RowScore = Callable[[Block], np.ndarray]

_USUAL_SAMPLE_BYTES = 256 << 20
_ALWAYS_ALLOWED_BYTES = 32 << 20


def sample_limit(data: Dataset) -> int:
    """The most rows that a sample may hold. Only a budget under 1 GB makes it depend on the engine."""
    allowed = min(_USUAL_SAMPLE_BYTES, max(data.memory // 4, _ALWAYS_ALLOWED_BYTES))
    row_bytes = (
        min(data.n_features, 256) * 12 if data.schema.sparse else data.n_features * data.schema.dtype.itemsize
    )
    return allowed // (row_bytes + 16)


def gather(data: Dataset, chosen: RowScore | None = None) -> Block:
    """The rows that `chosen` flags, or all of them. The caller knows that they fit."""
    return Block.join(data.run(_Gather(chosen)).items)


@dataclass(frozen=True)
class _Gather:
    chosen: RowScore | None

    def __call__(self, block: Block) -> Listed:
        return Listed(
            [block.take(np.flatnonzero(self.chosen(block))) if self.chosen else block.slice(0, len(block))]
        )


@dataclass
class Lowest:
    """The `limit` rows with the lowest keys, in the rows' order. Ties go to the earlier row."""

    limit: int
    blocks: list[Block]
    keys: np.ndarray
    positions: np.ndarray
    #: The lowest key of any row left out.
    cutoff: float

    @classmethod
    def of(cls, block: Block, keys: np.ndarray, limit: int, cutoff: float = np.inf) -> "Lowest":
        """The summary of one block, with only the rows whose keys lie under `cutoff`."""
        chosen = np.flatnonzero(keys < cutoff)
        if len(chosen) > limit:
            kept, cutoff = _lowest(keys[chosen], limit)
            chosen = chosen[kept]
        return cls(limit, [block.take(chosen)], keys[chosen], block.start + chosen, cutoff)

    def merge(self, later: Self) -> Self:
        self.blocks += later.blocks
        self.keys = np.concatenate([self.keys, later.keys])
        self.positions = np.concatenate([self.positions, later.positions])
        self.cutoff = min(self.cutoff, later.cutoff)
        if len(self.keys) > self.limit:
            kept, cutoff = _lowest(self.keys, self.limit)
            self.blocks, self.cutoff = [self.block.take(kept)], min(self.cutoff, cutoff)
            self.keys, self.positions = self.keys[kept], self.positions[kept]
        return self

    @property
    def block(self) -> Block:
        self.blocks = [Block.join(self.blocks)]
        return self.blocks[0]


def _lowest(keys: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The places of the `count` lowest keys, in order, and the next key."""
    cutoff = np.partition(keys, count)[count]
    kept = keys < cutoff
    kept[np.flatnonzero(keys == cutoff)[: count - np.count_nonzero(kept)]] = True
    return np.flatnonzero(kept), float(cutoff)


@dataclass(frozen=True)
class _Draw:
    seed: int
    importance: RowScore | None
    limit: int
    cutoff: float

    def __call__(self, block: Block) -> Lowest:
        importance = block.weights if self.importance is None else block.weights * self.importance(block)
        with np.errstate(divide="ignore", over="ignore"):
            keys = uniform(self.seed, block.positions) / importance
        return Lowest.of(block, keys, self.limit, self.cutoff)


def draw(data: Dataset, size: int, seed: int, importance: RowScore | None = None) -> Block:
    """About `size` rows, weighted so that they stand for all the rows, in one pass.

    A row's chance follows its weight times its `importance`, which should average about 1. Rows of weight
    zero are never drawn. This is priority sampling (Duffield, Lund and Thorup 2007), so a few rows of
    huge importance are taken for certain without crowding out the rest.
    """
    cutoff = size / data.total_weight if size < data.n_rows else np.inf
    drawn = data.run(_Draw(seed, importance, size + size // 4, cutoff))
    if len(drawn.keys) < size // 2 and cutoff < np.inf:  # A few rows hold most of the weight.
        drawn = data.run(_Draw(seed, importance, size, np.inf))
    if drawn.cutoff == np.inf:
        return drawn.block
    inverse_importance = drawn.keys / uniform(seed, drawn.positions)
    return replace(drawn.block, weight=drawn.block.weights * np.maximum(inverse_importance / drawn.cutoff, 1))


def draw_exactly(data: Dataset, count: int, seed: int, importance: RowScore | None = None) -> Block:
    """`count` rows drawn without replacement, with their own weights; fewer if no more have weight."""
    return data.run(_Draw(seed, importance, count, np.inf)).block
