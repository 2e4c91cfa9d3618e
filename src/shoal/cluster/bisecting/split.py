"""Splitting one cluster's rows in two by 2-means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal.cluster.kmeans.lloyd import rounding_floor
from shoal.cluster.metric import unit_length
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.kernels.halves import part_halves

#: Starts are compared after rough fits, and only the best is finished.
_ROUGH_TOL = 1e-2


@dataclass
class Leaf:
    """A cluster of the sample."""

    block: Block
    center: np.ndarray
    depth: int = 0

    @cached_property
    def size(self) -> float:
        return float(self.block.weights.sum())

    @cached_property
    def labels(self) -> np.ndarray:
        return np.zeros(len(self.block), np.int32)

    @cached_property
    def squared(self) -> np.ndarray:
        """Each row's squared distance to the centre."""
        return self.block.rows.squared_distances_by_label(Centers(self.center[None]), self.labels)

    @cached_property
    def cost(self) -> float:
        return float((self.block.weights * self.squared).sum())


@dataclass(frozen=True)
class Split:
    #: (2, d) the halves' centres.
    centers: np.ndarray
    #: 0 or 1 for each row.
    sides: np.ndarray
    gain: float
    far_share: float

    @property
    def merit(self) -> float:
        """Of splits that gain about the same, the more even one makes a shallower and quicker tree."""
        return self.gain * max(self.far_share * (1 - self.far_share), 1e-6) ** 0.03

    def children(self, leaf: Leaf) -> list[Leaf]:
        blocks = {side: leaf.block.take(np.flatnonzero(self.sides == side)) for side in (0, 1)}
        return [Leaf(block, self.centers[side], leaf.depth + 1) for side, block in blocks.items()]


@dataclass(frozen=True)
class TwoMeans:
    n_init: int
    max_iter: int
    tol: float
    spherical: bool

    def propose(self, leaf: Leaf, seed: int) -> Split | None:
        """The best of a few rough splits, or None if the rows are all alike."""
        farthest = int(leaf.squared.argmax())
        if leaf.squared[farthest] <= rounding_floor(leaf.center[None])[0]:
            return None
        running = np.cumsum(leaf.block.weights * leaf.squared)
        draws = np.random.default_rng(seed).random(2 * max(self.n_init - 2, 0))
        places = np.concatenate([[farthest], running.searchsorted((1 - draws) * running[-1])])
        rows = leaf.block.rows.take(places).to_dense()
        # A plane through the centre, or between two rows, finds even splits. One halfway out to the farthest
        # row finds a small, distant group, which shows its gain at once.
        starts = [(2 * leaf.center - rows[0], rows[0], _ROUGH_TOL), (leaf.center, rows[0], 0.5)]
        starts += [(rows[at], rows[at + 1], _ROUGH_TOL) for at in range(1, len(rows), 2)]
        best = None
        for near, far, tol in starts[: self.n_init]:
            split = self._iterate(leaf, np.array([near, far], np.float64), max(self.tol, tol))
            if split and (best is None or split.merit > best.merit * (1 + 1e-12)):
                best = split
        return best

    def finish(self, leaf: Leaf, split: Split) -> Split:
        return self._iterate(leaf, split.centers, self.tol) or split

    def _iterate(self, leaf: Leaf, centers: np.ndarray, tol: float) -> Split | None:
        rows, weights, split = leaf.block.rows, leaf.block.weights, None
        axes, gains = centers[1:] - centers[:1], np.empty(1)
        thresholds = np.einsum("ij,j->i", axes, centers[0] + centers[1]) / 2
        for _ in range(self.max_iter):
            sides, halves = rows.halve(weights, leaf.labels, axes, thresholds)
            part_halves(halves, axes, thresholds, gains)
            centers, gain = halves[:, : rows.n_features], gains[0]
            if not gain > 0:
                break
            if self.spherical:
                means, centers = centers, unit_length(centers)
                axes[0], thresholds[0] = centers[1] - centers[0], 0
                gain = 2 * np.einsum("i,ij,ij->", halves[:, -1], means, centers - leaf.center)
            previous, split = split, Split(centers, sides, gain, halves[1, -1] / leaf.size)
            if previous and gain - previous.gain <= tol * gain:
                break
        return split
