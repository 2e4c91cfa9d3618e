"""Lloyd's iteration: assign each row to its nearest centre, and move each centre to its rows' mean."""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.kmeans.passes import Assign, Costliest, Totals
from shoal.cluster.metric import unit_length
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.kernels.kmeans import move_to_means
from shoal.progress import Watcher


@dataclass(frozen=True)
class Stopping:
    max_iter: int = 300
    #: Stop when the centres' squared steps add up to this share of a column's mean variance.
    tol: float = 1e-4
    #: Measure that variance within the clusters, where neither an outlier nor wide gaps inflate it.
    within: bool = False
    #: Also stop when a pass lowers the cost by less than this share.
    least_gain: float = 0.0
    #: While passes gain more than that, go past the means by this share of their last step (Nesterov).
    momentum: float = 0.0


@dataclass(frozen=True)
class Run:
    """Centres, and the totals of the rows nearest to them."""

    centers: Centers
    totals: Totals
    n_iter: int
    converged: bool
    #: Whether the callback ended it.
    stopped: bool = False

    @property
    def cost(self) -> float:
        return self.totals.cost


def lloyd(
    data: Dataset,
    start: np.ndarray | Centers,
    stopping: Stopping,
    spherical: bool = False,
    watch: Watcher | None = None,
) -> Run:
    """Iterate from `start`. With `spherical`, the rows have unit length and the centres are kept so."""
    centers = start if isinstance(start, Centers) else Centers.moving(start, data.schema.sparse)
    totals = data.run(Assign(centers))
    cost = totals.cost
    overall = 0.0 if stopping.within or stopping.tol == 0 else totals.cost_about(totals.mean, centers.values)
    tolerance = stopping.tol / (totals.weights.sum() * data.n_features)
    earlier_means = None
    for iteration in range(1, stopping.max_iter + 1):
        moved, shift = move_centers(data, centers, totals, spherical)
        means, far_to_go = moved.values, shift > tolerance * cost and iteration < stopping.max_iter
        if pushed := earlier_means is not None and far_to_go and totals.counts.all():
            ahead = means + stopping.momentum * (means - earlier_means)
            moved = centers.moved(unit_length(ahead) if spherical else ahead)
        previous_cost = cost
        if shift > 0:
            del totals  # With large k, one summary less in memory matters.
            centers, totals = moved, data.run(Assign(moved))
            cost = totals.cost
        stalled = stopping.least_gain > 0 and previous_cost - cost < stopping.least_gain * cost
        earlier_means = means if stopping.momentum and not stalled else None
        settled = not pushed and (stalled or shift <= tolerance * (overall or cost))
        # An empty cluster is refilled in the next step, unless nothing moves but for rounding.
        converged = bool(settled if totals.counts.all() else shift <= rounding_floor(centers.values).sum())
        stopped = watch is not None and watch(Run(centers, totals, iteration, converged))
        if stopped or converged:
            return Run(centers, totals, iteration, converged, stopped)
    return Run(centers, totals, stopping.max_iter, converged=False)


def move_centers(data: Dataset, centers: Centers, totals: Totals, spherical: bool) -> tuple[Centers, float]:
    """The clusters' means, with empty clusters refilled, and the sum of the squared steps."""
    means, shifts = np.empty_like(centers.values), np.empty(len(centers))
    n_empty = move_to_means(totals.table, centers.values, means, shifts)
    if n_empty:
        _refill(data, centers, totals, means)
    if spherical:
        means = unit_length(means)
        cancelled = ~means.any(axis=1)
        means[cancelled] = centers.values[cancelled]
    if n_empty or spherical:
        shifts = np.square(means - centers.values).sum(axis=1)
    shift = float(shifts.sum())
    return centers.moved(means, farthest=shift**0.5), shift


def _refill(data: Dataset, centers: Centers, totals: Totals, means: np.ndarray) -> None:
    """Move the empty clusters' means onto the costliest rows, and take those rows out of their clusters."""
    empty = np.flatnonzero(totals.counts == 0)
    # Ask for more than is needed, since the costliest rows may be copies of each other.
    found = data.run(Costliest(centers, 2 * len(empty) + 8, rounding_floor(centers.values)))
    if not len(found.keys):
        return
    block = found.block.take(np.argsort(found.keys, kind="stable"))
    rows, donors = block.rows.to_dense().astype(np.float64), block.rows.nearest(centers)
    distinct = sorted({row.tobytes(): place for place, row in reversed(list(enumerate(rows)))}.values())
    weights = totals.weights.copy()
    for cluster, place in zip(empty, distinct, strict=False):
        row, donor, weight = rows[place], donors[place], block.weights[place]
        means[cluster] = row
        if weights[donor] - weight > 1e-6 * totals.weights[donor]:
            weights[donor] -= weight
            means[donor] += (means[donor] - row) * (weight / weights[donor])


def rounding_floor(centers: np.ndarray) -> np.ndarray:
    """For each centre, the squared distance within which a row is on it but for rounding."""
    return 2.0**-96 * np.einsum("ij,ij->i", centers, centers)
