"""Minimising one problem, as a generator that yields points and is sent what a pass reads there.

Several descents can so share each pass. The method is L-BFGS on top of the Hessian, which is renewed as often
as the plan allows: at every step it is Newton's method, and never it is L-BFGS on a diagonal.
"""

import math
from collections.abc import Generator
from typing import TypeVar

import numpy as np

from shoal.classify.linear.curvature import Diagonal, Hessian, History
from shoal.classify.linear.plan import Plan
from shoal.classify.linear.problem import Problem, Reading
from shoal.kernels.losses import HINGE

Result = TypeVar("Result")
Search = Generator[np.ndarray, Reading, Result]

#: At the start every margin is about zero, and the rounded part of the hinge must reach them.
FIRST_WIDTH = 4.0
_ROUNDING = 1e-14


class Descent:
    def __init__(self, problem: Problem, plan: Plan, width: float) -> None:
        self.problem, self.plan = problem, plan
        #: The span of margins over which the hinge is rounded.
        self.width = width
        self.here: Reading
        self.n_iter = 0
        self.converged = False
        self._history = History(plan.history)
        self._hessian: Hessian | None = None
        self._age, self._finishing = 0, False

    @property
    def wants_hessian(self) -> bool:
        return self._age + 1 >= self.plan.period and not self._finishing

    def run(self, start: np.ndarray, tol: float, polish: bool) -> Search[None]:
        """With `polish`, a Newton step too small to matter is still taken, which doubles the digits."""
        if self.problem.loss == HINGE:
            self.converged = yield from self._sharpen(start, tol)
        else:
            self.converged = yield from self._minimize(start, max(tol**2, _ROUNDING), polish)

    def _sharpen(self, start: np.ndarray, tol: float) -> Search[bool]:
        """Minimise ever less rounded hinges, until the rounding can cost no more than `tol`."""
        earlier, tol = None, max(tol, 1e-9)
        while True:
            settled = yield from self._minimize(start, tol / 10, polish=False)
            point, allowed = self.here.point, tol * self._size()
            if self.here.slack <= allowed or not settled:
                return settled
            width = self.width * min(max(0.8 * math.sqrt(allowed / self.here.slack), 0.25), 0.5)
            # While the same rows stay in the rounded part, the optimum is linear in the width.
            start = point
            if earlier and not self.problem.has_l1 and self.width < 1:
                start = point + (point - earlier[0]) * (width - self.width) / (self.width - earlier[1])
            earlier, self.width = (point, self.width), width

    def _minimize(self, start: np.ndarray, tolerance: float, polish: bool) -> Search[bool]:
        """Step until the gain that is left is `tolerance` of the objective. False means it got stuck."""
        self._history.pairs.clear()
        self._arrive((yield start))
        calm = 0
        while True:
            slopes = self._slopes()
            step, rate = self._step(slopes)
            gain = -rate / 2 / self._size()
            fresh = self._hessian is not None and self._age == 0
            calm = calm + 1 if gain <= max(tolerance, self.here.slack / self._size() / 100) else 0
            # Without a fresh Hessian the gain is a guess, and one small guess is not enough.
            done = calm >= (1 if fresh else 3) and self._is_flat(slopes, tolerance)
            if rate >= 0 or (done and not (polish and fresh)):
                return True
            self._finishing = done
            there = yield from self._search(step, rate, slopes, tries=1 if done else 30)
            if there is not None:
                if self.plan.period > 1:
                    self._history.add(there.point - self.here.point, there.gradient - self.here.gradient)
                self._arrive(there)
                self.n_iter += 1
            elif self._history.pairs and not done:
                self._history.pairs.clear()
            else:
                return gain <= max(tolerance, 1e-10)
            if done:
                return True

    def _arrive(self, reading: Reading) -> None:
        self.here, self._age = reading, self._age + 1
        if reading.grams is not None:
            self._hessian, self._age = Hessian(self.problem, reading.grams, self.plan.coupled), 0

    def _size(self) -> float:
        """What tolerances are shares of. Without a penalty, separable classes drive the objective to zero."""
        least = 1e-300 if self.problem.is_penalized else 1e-4 * self.problem.total_weight
        return max(self.here.value, least)

    def _slopes(self) -> np.ndarray:
        """The gradient; where the L1 penalty has a kink, the subgradient nearest to zero."""
        point, gradient, l1 = self.here.point, self.here.gradient, self.problem.l1
        if not self.problem.has_l1:
            return gradient
        return gradient + np.where(point == 0, np.clip(-gradient, -l1, l1), np.copysign(l1, point))

    def _is_flat(self, slopes: np.ndarray, tolerance: float) -> bool:
        """An outlier's huge curvature makes the gain look small, but it cannot hide the slopes."""
        steepest = np.abs(slopes / self.problem.scales).max()
        return bool(
            steepest**2 <= 100 * tolerance * self._size() * self.problem.total_weight / self.width_factor
        )

    @property
    def width_factor(self) -> float:
        return min(self.width, 1) ** 2

    def _step(self, slopes: np.ndarray) -> tuple[np.ndarray, float]:
        """The step to the model's minimum, and the rate at which the objective falls along it."""
        problem, here = self.problem, self.here
        if problem.has_l1 and self._hessian:
            step = problem.level(self._hessian.lasso_step(here, problem.l1))
            shrinkage = (problem.l1 * (np.abs(here.point + step) - np.abs(here.point))).sum()
            return step, float(np.vdot(here.gradient, step) + shrinkage)
        if problem.has_l1:
            held = (here.point == 0) & (problem.l1 > 0)
            step = -self._history.solve_within(~held | (slopes != 0), slopes, Diagonal.at(here, problem))
            step[held & (step * slopes > 0)] = 0
        else:
            step = self._history.solve(slopes, self._hessian or Diagonal.at(here, problem))
            step *= -1
        return problem.level(step), float(np.vdot(slopes, step))

    def _search(
        self, step: np.ndarray, rate: float, slopes: np.ndarray, tries: int
    ) -> Search[Reading | None]:
        """Shorten the step until the objective falls by a fair part of what `rate` promises."""
        here, problem = self.here, self.problem
        # In a flat direction the step can be absurd, so scores may at most grow a few times over.
        length = min(1.0, (10 + 3 * self._reach(here.point)) / max(self._reach(step), 1e-300))
        for _ in range(tries):
            point = here.point + (step if length == 1 else length * step)
            if problem.has_l1 and not self._hessian:  # A coefficient stops at zero (OWL-QN).
                point[(point * here.point < 0) & (problem.l1 > 0)] = 0
            there = yield point
            rise = there.value - here.value
            if rise <= 1e-4 * length * rate + _ROUNDING * here.value * (length == 1):
                return there
            end_rate = rate if problem.has_l1 else float(np.vdot(there.gradient, step))
            length *= _shortening(length * rate, rise, length * end_rate)
            if -length * rate < _ROUNDING * here.value / 10:
                break
        return None

    def _reach(self, point: np.ndarray) -> float:
        """About the size of the scores."""
        return math.sqrt(np.einsum("ij,ij->i", point, point) @ self.problem.scales[:, 0] ** 2)


def _shortening(rate: float, rise: float, end_rate: float) -> float:
    """The minimum, between 0 and 1, of a line that bends into a parabola with these slopes and this rise."""
    if not math.isfinite(rise + end_rate):
        return 0.01
    above_tangent, turn = rise - rate, end_rate - rate
    if turn > 2 * above_tangent:
        bent = 2 * above_tangent / turn
        return min(max(1 - bent - bent * rate / turn, 0.001), 0.95)
    return min(max(-rate / (2 * above_tangent), 0.001), 0.5)
