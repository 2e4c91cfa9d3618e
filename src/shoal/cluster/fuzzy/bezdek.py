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


class Walk:
    """Centres on their way to rest. With `spherical` they keep unit length.

    Overlapping clusters creep the same way for dozens of passes. `momentum` carries each step further while
    they do (Nesterov's, restarted as O'Donoghue and Candès 2015 propose), and ends at a fixed point too.
    """

    def __init__(
        self, data: Dataset, start: np.ndarray, m: float, stopping: Stopping, spherical: bool, momentum: bool
    ) -> None:
        self.centers, self.m, self.n_iter, self.converged = Centers(start), m, 0, False
        self._data, self._stopping, self._spherical, self._momentum = data, stopping, spherical, momentum
        self._means, self._streak = start, 0

    @property
    def done(self) -> bool:
        return self.converged or self.n_iter == self._stopping.max_iter

    def weigh(self, with_squares: bool = False) -> Totals:
        return self._data.run(Weigh(self.centers, Rule.of(self.m), with_squares))

    def move(self, totals: Totals) -> None:
        """Take one step, given the `totals` of the present centres."""
        refilling = self._is_stuck(totals)
        means = self._refilled() if refilling else self._placed(self.centers.values + totals.steps)
        steps, course = means - self.centers.values, means - self._means
        self.n_iter, self.converged = self.n_iter + 1, self._is_at_rest(totals, steps, means, refilling)
        onwards = self._momentum and not (self.done or refilling) and np.vdot(steps, course) > 0
        self._means, self._streak = means, self._streak + 1 if onwards else 0
        if self._streak > 1:
            means = self._placed(means + (self._streak - 1) / (self._streak + 2) * course)
        self.centers = Centers(means)

    def _is_stuck(self, totals: Totals) -> bool:
        """A centre that no row weighs on, or that lies on another, would never move."""
        idle = np.flatnonzero(totals.sizes == 0)
        return len(idle) > 0 and not (totals.masses.all() and separations(self.centers)[idle].all())

    def _refilled(self) -> np.ndarray:
        return lloyd(self._data, self.centers.values, Stopping(max_iter=1), self._spherical).centers.values

    def _placed(self, means: np.ndarray) -> np.ndarray:
        if not self._spherical:
            return means
        return np.where(means.any(axis=1, keepdims=True), unit_length(means), self.centers.values)

    def _is_at_rest(self, totals: Totals, steps: np.ndarray, means: np.ndarray, refilling: bool) -> bool:
        shifts, tol = np.einsum("ij,ij->i", steps, steps), self._stopping.tol
        variance = totals.objective / (totals.masses.sum() * steps.shape[1] or 1)
        rounding = 1e-30 * np.vdot(means, means) if tol else 0
        # The step itself gains half of this, and the memberships that follow it up to about as much again.
        gain = np.inf if refilling else 2 * totals.masses @ shifts
        return bool(
            shifts.sum() <= tol * variance + rounding or gain < self._stopping.least_gain * totals.objective
        )


def iterate(walk: Walk, watch: Watcher | None = None) -> Run:
    """Move each centre to its rows' mean under the weights u**m, until the centres rest."""
    totals = walk.weigh()
    while True:
        walk.move(totals)
        totals = walk.weigh(with_squares=walk.done or watch is not None)
        run = Run(walk.centers, totals, walk.m, walk.n_iter, walk.converged)
        if watch is not None and watch(run):
            return replace(run, stopped=True)
        if walk.done:
            return run
