"""Bezdek's iteration: share the rows among the centres, and move each centre to its weighted mean."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.cluster.fuzzy.passes import Rule, Totals, Weigh, separations
from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.metric import unit_length
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.progress import Watcher


@dataclass(frozen=True)
class Run:
    """Centres, and the totals of the rows' memberships in them."""

    centers: Centers
    totals: Totals
    m: float
    n_iter: int
    converged: bool
    #: Whether the callback ended it.
    stopped: bool = False


def iterate(
    data: Dataset,
    start: np.ndarray,
    m: float,
    stopping: Stopping,
    spherical: bool,
    watch: Watcher | None = None,
    radii: bool = True,
) -> Run:
    """Move each centre to its rows' mean under the weights u**m, until the centres rest."""
    rule, centers = Rule.of(m), Centers(start)
    totals, stalled = data.run(Weigh(centers, rule)), False
    for iteration in range(1, stopping.max_iter + 1):
        moved = _move(data, centers, totals, spherical)
        shift = np.square(moved - centers.values).sum()
        rounding = np.square(1e-15 * moved).sum() if stopping.tol else 0
        variance = totals.objective / (totals.masses.sum() * data.n_features or 1)
        converged = bool(stalled or shift <= stopping.tol * variance + rounding)
        last = converged or iteration == stopping.max_iter
        centers, before = Centers(moved), totals.objective
        totals = data.run(Weigh(centers, rule, with_squares=radii and (last or watch is not None)))
        stalled = stopping.least_gain > 0 and before - totals.objective < stopping.least_gain * before
        run = Run(centers, totals, m, iteration, converged)
        if watch is not None and watch(run):
            return replace(run, stopped=True)
        if last:
            break
    return run


def _move(data: Dataset, centers: Centers, totals: Totals, spherical: bool) -> np.ndarray:
    idle = np.flatnonzero(totals.sizes == 0)
    # A centre that no row weighs on, or that lies on another, would never move. k-means refills it.
    if len(idle) and not (totals.masses.all() and separations(centers)[idle].all()):
        return lloyd(data, centers.values, Stopping(max_iter=1), spherical).centers.values
    means = centers.values + totals.steps
    return np.where(means.any(axis=1)[:, None], unit_length(means), centers.values) if spherical else means
