"""Minimising one problem, as a generator that yields points and is sent what a pass reads there.

Several descents can so share each pass. The method is L-BFGS on top of the Hessian, which is renewed as often
as the plan allows: at every step it is Newton's method, and never it is L-BFGS on a diagonal.
"""

import math
from collections.abc import Generator

import numpy as np

from shoal.classify.linear.curvature import Diagonal, Hessian, History
from shoal.classify.linear.line_search import ROUNDING, Step, search
from shoal.classify.linear.plan import Plan
from shoal.classify.linear.problem import Problem, Reading
from shoal.kernels.losses import HINGE, LOGISTIC, SOFTMAX

#: At the start every margin is about zero, and the rounded part of the hinge must reach them.
FIRST_WIDTH = 4.0


class Descent:
    def __init__(self, problem: Problem, plan: Plan, start: np.ndarray, width: float, tol: float) -> None:
        self.problem, self.plan = problem, plan
        #: What the next pass should measure.
        self.trial: np.ndarray
        self.wants_hessian = plan.period == 1
        #: The span of margins over which the hinge is rounded.
        self.width = width
        #: The best reading so far.
        self.here: Reading
        self.n_iter, self.ended, self.converged = 0, False, False
        self._history = History(plan.history, start.size)
        self._curvature: Hessian | Diagonal
        self._age, self._damping = 0, 0.0
        self._run = self._sharpen(start, tol) if problem.loss == HINGE else self._minimize(start, tol**2)
        self.trial = next(self._run)

    def advance(self, reading: Reading) -> None:
        """Take the reading at `trial`."""
        try:
            self.trial = self._run.send(reading)
        except StopIteration as end:
            self.ended, self.converged = True, end.value

    def _sharpen(self, start: np.ndarray, tol: float) -> Generator[np.ndarray, Reading, bool]:
        """Minimise ever less rounded hinges, until the rounding can cost no more than five times `tol`."""
        earlier, tol = None, max(5 * tol, 1e-9)
        while True:
            settled = yield from self._minimize(start, tol / 30)
            point, allowed = self.here.point, tol * self._size()
            if self.here.slack <= allowed or not settled:
                return settled
            if not earlier and self._is_parted() and (yield from self._try_hard_margin(tol)):
                return True
            width = self.width * min(max(0.8 * math.sqrt(allowed / self.here.slack), 0.25), 0.5)
            # While the same rows stay in the rounded part, the optimum is linear in the width.
            start = point
            if earlier and not self.problem.has_l1 and self.width < 1:
                start = point + (point - earlier[0]) * (width - self.width) / (self.width - earlier[1])
            earlier, self.width = (point, self.width), width

    def _try_hard_margin(self, tol: float) -> Generator[np.ndarray, Reading, bool]:
        """Where the classes are parted, rounding only stretches the optimum, and sharpening loses digits."""
        yield from self._minimize(self.here.point, ROUNDING, share_of_slack=0)
        width, stretch = self.width, 1 + self.width / 2
        lowest_possible = self.here.value / stretch ** (2 if self.problem.l2.any() else 1)
        self.width, self.wants_hessian = tol / 4, False
        there = yield self.here.point * (1 + tol / 4) / stretch
        self.width = width
        if proven := there.value + there.excess <= (1 + tol) * lowest_possible:
            self.here = there
        return proven

    def _minimize(
        self, start: np.ndarray, tolerance: float, share_of_slack: float = 1e-3
    ) -> Generator[np.ndarray, Reading, bool]:
        """Step until the gain that is left is `tolerance` of the objective. False means it got stuck."""
        newton, calm, tolerance = self.plan.period == 1, 0, max(tolerance, ROUNDING)
        self._history.slots.clear()
        self.wants_hessian |= newton
        self._arrive((yield start))
        gains: list[float] = []
        while True:
            slopes = self._slopes()
            allowed = max(tolerance * self._size(), self.here.slack * share_of_slack)
            step = self._undamped_step(slopes, allowed)
            calm = calm + 1 if -step.rate / 2 <= allowed else 0
            # Without a fresh Hessian the gain is a guess, and one small guess is not enough.
            done = calm >= (1 if self._age == 0 else 3) and self._is_flat(slopes, allowed)
            # One more exact Newton step doubles the digits, and costs little on small data.
            polish = self._age == 0 and self.plan.share >= 1 and self.problem.loss != HINGE
            if step.rate >= 0 or (done and not polish):
                return True
            # The Hessian of many rows hardly changes over a short step.
            reuse = newton and self.plan.share < 1 and self._age == 0 and self._is_short(step)
            gains.append(-step.rate / 2)
            self.wants_hessian = (newton or self._is_slow(gains, allowed)) and not (done or reuse)
            found = yield from search(self.problem, self.here, step, tries=1 if done else 40)
            if found:
                self._move(*found, step)
            if done:
                return True
            if not found:
                if not self._history.slots:
                    return -step.rate / 2 <= max(allowed, 1e-10 * self._size())
                self._history.slots.clear()

    def _move(self, there: Reading, length: float, step: Step) -> None:
        as_foreseen = abs((there.value - self.here.value) / step.rate - 0.5) < 0.1
        if self.plan.period > 1:
            self._history.add(self.here, there)
        elif length >= 1:
            self._damping /= 6
        elif length < 0.5:  # The step met curvature that the Hessian lacked.
            self._damping += 0.3 * step.rate * (1 - 1 / length) / self.problem.reach(step.direction) ** 2
        self._arrive(there)
        self.n_iter += 1
        if self.plan.period == 1 and as_foreseen and self.plan.share < 1:
            self._age = 0

    def _arrive(self, reading: Reading) -> None:
        self.here, self._age = reading, self._age + 1
        if reading.grams is not None:
            self._curvature = Hessian(self.problem, reading, self.plan.coupled, self._damping)
            self._age = 0
            self._history.slots.clear()
        elif not isinstance(getattr(self, "_curvature", None), Hessian):
            self._curvature = Diagonal.at(reading, self.problem)

    def _is_parted(self) -> bool:
        """Whether a penalised hinge has next to no loss left."""
        problem = self.problem
        return (
            problem.loss == HINGE and problem.is_penalized and self.here.value < 1e-5 * problem.total_weight
        )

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

    def _is_flat(self, slopes: np.ndarray, allowed: float) -> bool:
        """An outlier's huge curvature makes the gain look small, but it cannot hide the slopes."""
        stiffest = (
            self.problem.total_weight / min(self.width, 1) * self.problem.squared_scales + self.problem.l2
        )
        return bool((slopes**2 <= 100 * allowed * stiffest).all())

    def _is_slow(self, gains: list[float], allowed: float) -> bool:
        """Whether a Hessian is due and, at the pace of the last steps, would save more than it costs."""
        if self._age + 1 < self.plan.period:
            return False
        span = min(int(self.plan.period), len(gains) - 1)
        return not span or gains[-1] * min(gains[-1] / gains[-1 - span], 1) ** 2 > allowed

    def _is_short(self, step: Step) -> bool:
        return self.problem.reach(step.direction) < 0.1 * min(self.width, 1)

    def _undamped_step(self, slopes: np.ndarray, allowed: float) -> Step:
        """Damping hides gains, so it is eased until the step is worth taking or none is left."""
        step = self._step(slopes)
        while -step.rate / 2 <= allowed and self._damping and isinstance(self._curvature, Hessian):
            self._damping *= (self._damping > 1e-15 * self.problem.total_weight) / 10
            self._curvature.damp(self._damping)
            step = self._step(slopes)
        return step

    def _step(self, slopes: np.ndarray) -> Step:
        """To the minimum of the quadratic model."""
        problem, here, curvature = self.problem, self.here, self._curvature
        if not problem.has_l1:
            direction = problem.level(self._history.solve(slopes, curvature))
            direction *= -1
            rate = float(np.vdot(slopes, direction))
            # The log loss of well-parted classes falls exponentially, well past the quadratic's minimum.
            falls_on = self.plan.period == 1 and problem.loss in (LOGISTIC, SOFTMAX)
            return Step(direction, rate, length=1 + falls_on * 0.6 * min(-rate / self._size(), 1))
        if isinstance(curvature, Hessian):
            direction = problem.level(curvature.lasso_step(here, problem.l1))
            shrinkage = (problem.l1 * (np.abs(here.point + direction) - np.abs(here.point))).sum()
            return Step(direction, float(np.vdot(here.gradient, direction) + shrinkage))
        at_zero = (here.point == 0) & (problem.l1 > 0)
        direction = problem.level(-self._history.solve_within(~at_zero | (slopes != 0), slopes, curvature))
        direction[at_zero & (direction * slopes > 0)] = 0
        return Step(direction, float(np.vdot(slopes, direction)), stops_at_zero=True)
