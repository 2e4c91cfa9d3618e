"""The passes of k-means, and its output for each row."""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.metric import distances_from
from shoal.data.block import Block, Sums
from shoal.data.centers import Centers
from shoal.data.rows import Rows
from shoal.data.sampling import Lowest

_SCRATCH = "nearest"


@dataclass
class Totals(Sums):
    """What each cluster's rows add up to."""

    #: (k, d + 3), in one array so that a merge is one addition.
    table: np.ndarray

    @property
    def sums(self) -> np.ndarray:
        return self.table[:, :-3]

    @property
    def counts(self) -> np.ndarray:
        """Of the rows that have weight."""
        return self.table[:, -3]

    @property
    def weights(self) -> np.ndarray:
        return self.table[:, -2]

    @property
    def costs(self) -> np.ndarray:
        """Weighted squared distances to the centres that the rows were assigned to."""
        return self.table[:, -1]

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @property
    def mean(self) -> np.ndarray:
        return self.sums.sum(axis=0) / self.weights.sum()

    def cost_about(self, point: np.ndarray, centers: np.ndarray) -> float:
        """The cost if all the rows had `point` as their centre, and not the `centers` that they have."""
        away = centers - point
        offsets = self.sums - self.weights[:, None] * (centers - away / 2)
        return self.cost + 2 * float(np.einsum("ij,ij->", away, offsets))


@dataclass(frozen=True)
class Assign:
    """Give each row to its nearest centre, and total the clusters."""

    centers: Centers

    def __call__(self, block: Block) -> Totals:
        assignment, table = block.rows.assign(self.centers, block.weights, block.scratch.take(_SCRATCH))
        block.scratch.keep(_SCRATCH, assignment)
        return Totals(table)


def nearest(block: Block, centers: Centers) -> np.ndarray:
    """The rows' labels, which cost nothing just after `Assign` with the same centres."""
    known = block.scratch.get(_SCRATCH)
    if known is not None and (
        known.centers is centers or np.array_equal(known.centers.values, centers.values)
    ):
        return known.labels
    return block.rows.nearest(centers)


def costs(block: Block, centers: Centers) -> np.ndarray:
    """Each row's squared distance to its nearest centre."""
    return block.rows.squared_distances_by_label(centers, nearest(block, centers))


def costs_beyond(block: Block, centers: Centers, floor: np.ndarray) -> np.ndarray:
    """Like `costs`, but 0 for a row that lies within its centre's `floor`."""
    labels = nearest(block, centers)
    squared = block.rows.squared_distances_by_label(centers, labels)
    return np.where(squared > floor[labels], squared, 0)


@dataclass(frozen=True)
class Costliest:
    """The rows that lie farthest from their centres, among those that have weight and lie beyond `floor`."""

    centers: Centers
    count: int
    floor: np.ndarray

    def __call__(self, block: Block) -> Lowest:
        squared = costs_beyond(block, self.centers, self.floor)
        usable = (block.weights > 0) & (squared > 0)
        return Lowest.of(block, np.where(usable, -squared, np.inf), self.count)


@dataclass(frozen=True)
class Label:
    """Each row's cluster and, if asked, its distance to the centre."""

    centers: Centers
    metric: str = "euclidean"
    with_distance: bool = False

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        rows, has_direction = block.rows.to_unit_length() if self.metric == "cosine" else (block.rows, None)
        outputs = {"prediction": self.labels(block, rows)}
        if self.with_distance:
            squared = rows.squared_distances_by_label(self.centers, outputs["prediction"])
            outputs["distance"] = distances_from(squared, self.metric)
        if has_direction is not None:
            outputs["prediction"][~has_direction] = 0
            if self.with_distance:
                outputs["distance"][~has_direction] = 1
        return outputs

    def labels(self, block: Block, rows: Rows) -> np.ndarray:
        return nearest(block, self.centers) if rows is block.rows else rows.nearest(self.centers)


@dataclass(frozen=True)
class Distances:
    """Each row's distance to every centre, in the rows' own type."""

    centers: Centers
    metric: str = "euclidean"

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        rows, has_direction = block.rows.to_unit_length() if self.metric == "cosine" else (block.rows, None)
        distances = np.empty((len(rows), len(self.centers)), rows.dtype)
        step = max((1 << 16) // len(self.centers), 64)  # The float64 squares stay in cache.
        for first in range(0, len(rows), step):
            squared = rows.slice(first, first + step).squared_distances(self.centers)
            distances[first : first + step] = distances_from(squared, self.metric)
        if has_direction is not None:
            distances[~has_direction] = 1
        return {"distances": distances}
