"""Moving centres from crowded regions to neglected ones, which Lloyd's iteration cannot do.

After Fränti's random swap (2018) and Fritzke's breathing k-means (2020), but each swap is chosen by estimate:
split the cluster that gains most from a second centre, and merge the pair that loses least.
"""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.kmeans.lloyd import Run, Stopping, lloyd
from shoal.cluster.kmeans.passes import nearest
from shoal.cluster.metric import unit_length
from shoal.data.block import Block, Sums
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.kernels.halves import part_halves
from shoal.kernels.kmeans import move_to_means

_SETTLE = Stopping(max_iter=10, within=True, least_gain=1e-3)
_SPLIT_STEPS = 3
_LEAST_GAIN = 1e-3
_MOST_ROUNDS = 50


def search(data: Dataset, start: np.ndarray, spherical: bool) -> Run:
    """Settle the centres, then swap while that lowers the cost."""
    best = lloyd(data, start, _SETTLE, spherical)
    for _ in range(_MOST_ROUNDS if len(start) > 1 else 0):
        swapped = _swap(data, best)
        if swapped is None:
            break
        trial = lloyd(
            data, best.centers.moved(unit_length(swapped) if spherical else swapped), _SETTLE, spherical
        )
        worthwhile = trial.cost < best.cost * (1 - _LEAST_GAIN)
        best = trial if trial.cost < best.cost else best
        if not worthwhile:
            break
    return best


def _swap(data: Dataset, run: Run) -> np.ndarray | None:
    """The centres after every swap that promises a gain or, failing that, the best near miss."""
    # Estimates use the means, which on the sphere lie inside the centres, so that gains and losses compare.
    weights, means = run.totals.weights, np.empty_like(run.centers.values)
    move_to_means(run.totals.table, run.centers.values, means, np.empty(len(means)))
    losses, partners = merge_losses(Centers(means), weights)
    if losses.min() > 2 * run.totals.costs.max():  # No split gains more than its cluster's cost.
        return None
    halves, gains = _estimate_splits(data, run, means)
    swapped, touched = means.copy(), set[int]()
    mergers = iter(np.argsort(losses, kind="stable").tolist())
    for split in np.argsort(-gains, kind="stable").tolist():
        if split in touched:
            continue
        # The freed centre's partner may be the cluster that splits, whose halves then take its rows.
        freed = next((j for j in mergers if j != split and not {j, partners[j]} & touched), None)
        if freed is None or gains[split] <= losses[freed] * (1 if touched else 0.5):
            break
        partner = partners[freed]
        share = weights[freed] / (weights[freed] + weights[partner] or 1)
        swapped[partner] += share * (means[freed] - means[partner])
        swapped[[split, freed]] = halves[split]
        touched |= {split, freed, partner}
    return swapped if touched else None


def merge_losses(centers: Centers, weights: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each cluster's cheapest partner, and what merging with it adds to the cost (Ward's formula)."""
    k, points = len(centers), DenseRows(centers.values)
    inverse = 1 / np.maximum(weights, 1e-300)
    losses, partners = np.empty(k), np.empty(k, np.intp)
    for first in range(0, k, 128):
        span = np.s_[first : first + 128]
        ward = points.slice(first, first + 128).squared_distances(centers) / (inverse[span, None] + inverse)
        np.fill_diagonal(ward[:, span], np.inf)
        losses[span], partners[span] = ward.min(axis=1), ward.argmin(axis=1)
    return losses, partners.tolist()


def _estimate_splits(data: Dataset, run: Run, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few steps of 2-means in every cluster at once, starting towards its farthest row.

    Returns (k, 2, d) the means of each cluster's halves, and (k,) what a centre for each half would save.
    """
    farthest = data.run(_Farthest(run.centers)).rows

    def two_means(share: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
        axes, gains = farthest - means, np.empty(len(means))
        thresholds = np.einsum("ij,ij->i", axes, means) + share * np.einsum("ij,ij->i", axes, axes)
        for _ in range(steps):
            halves = data.run(_Halve(run.centers, axes, thresholds)).table
            part_halves(halves, axes, thresholds, gains)
        return halves.reshape(len(means), 2, -1)[:, :, : data.n_features], gains

    # A plane through the mean finds even splits, and one halfway out finds a small, distant group.
    (halves, gains), (peeled, peeled_gains) = two_means(0, _SPLIT_STEPS), two_means(0.5, 1)
    better = peeled_gains > gains
    halves[better], gains[better] = peeled[better], peeled_gains[better]
    return halves, gains


@dataclass
class _Extremes:
    squared: np.ndarray
    rows: np.ndarray

    def merge(self, later: "_Extremes") -> "_Extremes":
        farther = later.squared > self.squared
        self.squared[farther], self.rows[farther] = later.squared[farther], later.rows[farther]
        return self


@dataclass(frozen=True)
class _Farthest:
    """Each cluster's farthest row."""

    centers: Centers

    def __call__(self, block: Block) -> _Extremes:
        labels = nearest(block, self.centers)
        squared = block.rows.squared_distances_by_label(self.centers, labels) * (block.weights > 0)
        most, places = np.zeros(len(self.centers)), np.zeros(len(self.centers), np.intp)
        np.maximum.at(most, labels, squared)
        winners = np.flatnonzero(squared == most[labels])[::-1]
        places[labels[winners]] = winners
        return _Extremes(most, block.rows.take(places).to_dense().astype(np.float64))


@dataclass
class _Halves(Sums):
    table: np.ndarray


@dataclass(frozen=True)
class _Halve:
    """The totals of each cluster's rows on either side of a plane across its axis."""

    centers: Centers
    axes: np.ndarray
    thresholds: np.ndarray

    def __call__(self, block: Block) -> _Halves:
        labels = nearest(block, self.centers)
        return _Halves(block.rows.halve(block.weights, labels, self.axes, self.thresholds)[1])
