"""The pass that multiplies a graph's edges with a few vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from shoal.data.block import Block
from shoal.data.centers import aligned, round_up
from shoal.data.rows import read_only
from shoal.kernels.graph import EDGE_LANES, add_along_edges


@dataclass(frozen=True)
class Multiply:
    vectors: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Multiply":
        n, p = vectors.shape
        padded = aligned((n, round_up(p, EDGE_LANES)), np.float64)
        padded[:, :p], padded[:, p:] = vectors, 0
        return cls(padded)

    def __call__(self, block: Block) -> "Product":
        product = Product(self.vectors, block)
        return product.settled() if len(block) >= len(self.vectors) else product


class Product:
    """Sums for every vertex. A block with few edges for them waits to be added to an earlier block's sums."""

    def __init__(self, vectors: np.ndarray, block: Block) -> None:
        self._waiting: tuple[np.ndarray, ...] = (
            read_only(np.asarray(block.target)),
            block.weights,
            read_only(vectors),
        )

    @cached_property
    def sums(self) -> np.ndarray:
        sums = aligned(self._waiting[-1].shape, np.float64)
        sums[:] = 0
        self._add_to(sums)
        return sums

    def settled(self) -> Self:
        self.sums  # noqa: B018
        return self

    def merge(self, later: Self) -> Self:
        later._add_to(self.sums)
        return self

    def _add_to(self, sums: np.ndarray) -> None:
        if self._waiting:
            ends, weights, vectors = self._waiting
            add_along_edges(ends, weights, vectors, sums)
            self._waiting = ()
        else:
            sums += self.sums

    def __getstate__(self) -> dict[str, Any]:
        return {"sums": self.sums, "_waiting": ()}
