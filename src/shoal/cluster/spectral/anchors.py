"""Placing any row in the embedding, from the fitted points that lie near it."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal.cluster.metric import unit_length
from shoal.cluster.spectral.graphs import by_row
from shoal.cluster.spectral.neighbors import Index, Neighbors
from shoal.data.block import Block, Sums
from shoal.data.centers import Centers
from shoal.data.dense import DenseRows
from shoal.data.request import BadRowError
from shoal.data.rows import Rows

#: A row is placed among this many anchors.
N_ANCHORS = 3
#: Sparse rows no wider than this are searched as dense ones, which is quicker and loses no digits.
_NARROW = 64


def searchable(rows: Rows) -> Rows:
    return DenseRows(rows.to_dense()) if rows.sparse and rows.n_features <= _NARROW else rows


def shares(squared: np.ndarray, power: int = 2) -> np.ndarray:
    """Weights that add up to 1 and fall with a power of the squared distance. An anchor at 0 takes all."""
    floor = np.maximum(squared[:, :1], 1e-300)
    weights = (floor / np.maximum(squared, floor)) ** power
    return weights / np.einsum("ij->i", weights)[:, None]


@dataclass(frozen=True)
class Nearby:
    """Finds a block's nearest anchors, once for all the passes of a fit."""

    index: Index
    count: int = N_ANCHORS
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    def __call__(self, block: Block) -> Neighbors:
        found = block.scratch.get(self.name)
        if found is None:
            found = self.index.nearest(block.rows, self.count)
            block.scratch.keep(self.name, found)
        return found

    def links(self, block: Block) -> Any:
        found = self(block)
        return by_row(found.indices[:, :N_ANCHORS], shares(found.squared[:, :N_ANCHORS]), len(self.index))


class Given:
    """Each row is its own affinities to the fitted rows."""

    def links(self, block: Block) -> Any:
        return affinity_rows(block)


def affinity_rows(block: Block) -> Any:
    rows: Any = block.rows
    matrix = rows.to_scipy() if rows.sparse else rows.values
    if rows.values.size and rows.values.min() < 0:
        row, column = (int(places[0]) for places in (matrix < 0).nonzero())
        problem = f"holds {matrix[row, column]:g}. Negative values in data are no affinities: "
        raise BadRowError(block.start + row, column, problem + "negative affinities are not allowed")
    return matrix


@dataclass(frozen=True)
class Place:
    """Each row's cluster, its place in the embedding, or both."""

    finder: Nearby | Given
    vectors: np.ndarray
    centers: np.ndarray
    cosine: bool
    outputs: tuple[str, ...] = ("prediction",)

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        rows, has_direction = block.rows.to_unit_length() if self.cosine else (block.rows, True)
        points = self.finder.links(Block(rows, block.start, scratch=block.scratch)) @ self.vectors
        points = unit_length(points * np.reshape(has_direction, (-1, 1)))
        results = {"weight": block.weights, "embedding": points}
        results["prediction"] = DenseRows(points).nearest(Centers(self.centers)) * points.any(axis=1)
        if "embedding" in self.outputs:
            results["embedding"] = leading(points, len(self.centers))
        return {name: results[name] for name in self.outputs}


def leading(vectors: np.ndarray, k: int) -> np.ndarray:
    """The embedding of Ng, Jordan and Weiss: the first k columns, at unit length."""
    return unit_length(vectors[:, :k])


@dataclass
class Sizes(Sums):
    weights: np.ndarray


@dataclass(frozen=True)
class Weigh:
    place: Place

    def __call__(self, block: Block) -> Sizes:
        return Sizes(np.bincount(self.place(block)["prediction"], block.weights, len(self.place.centers)))
