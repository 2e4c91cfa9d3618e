"""Choosing how far to go along a step, for a convex objective that may bend sharply."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from shoal.classify.linear.problem import Problem, Reading

#: Below this share of the objective, a difference is rounding.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Step:
    direction: np.ndarray
    #: The objective's derivative along it, which is negative.
    rate: float
    #: Whether a coefficient stops at zero instead of changing sign (OWL-QN; Andrew and Gao 2007).
    stops_at_zero: bool = False
    #: The length to try first.
    length: float = 1.0


@dataclass(frozen=True)
class _Probe:
    length: float
    value: float
    rate: float


def search(
    problem: Problem, here: Reading, step: Step, tries: int
) -> Generator[np.ndarray, Reading, tuple[Reading, float] | None]:
    """A reading that is lower by a fair part of what the step promises, and its length; or None."""
    # In a flat direction the step can be absurd, so scores may at most grow a few times over.
    length, reach = step.length, problem.reach(step.direction)
    if length * reach > 10:
        length = min(length, (10 + 3 * problem.reach(here.point)) / reach)
    short, far, found = _Probe(0.0, here.value, step.rate), None, None
    for _ in range(tries):
        point = here.point + (step.direction if length == 1 else length * step.direction)
        if step.stops_at_zero:
            point[(point * here.point < 0) & (problem.l1 > 0)] = 0
        there = yield point
        noise = ROUNDING * here.value
        lower = there.value <= min(here.value + 1e-4 * length * step.rate, short.value) + noise * (
            far is None
        )
        if lower and far is None:
            return there, length
        gradient = there.gradient + problem.l1 * np.sign(point) if problem.has_l1 else there.gradient
        moving = step.direction * (point != 0) if step.stops_at_zero else step.direction
        probe = _Probe(length, there.value, float(np.vdot(gradient, moving)))
        if lower:
            short, found = probe, (there, length)
            # Stopping short of a sharp bend would only bring the same step again.
            if probe.rate > 0.9 * step.rate:
                break
        else:
            far = probe
        assert far is not None
        if (far.length - short.length) * -step.rate < noise / 10:
            break
        length = _lowest_between(short, far)
    return found


def _lowest_between(short: _Probe, far: _Probe) -> float:
    span = far.length - short.length
    fall, turn = -short.rate * span, (far.rate - short.rate) * span
    above_tangent = far.value - short.value + fall
    if not (math.isfinite(turn) and 0 < above_tangent < math.inf):
        share = 0.1
    elif turn > 2 * above_tangent:  # A line, and then a parabola.
        share = 1 - 2 * above_tangent / turn * (1 - fall / turn)
    elif above_tangent < turn < 1.5 * above_tangent:  # Two lines.
        share = 1 - above_tangent / turn
    else:
        share = min(fall / (2 * above_tangent), 0.5)
    return short.length + span * min(max(share, 0.001), 0.95)
