"""Running descents side by side: one for the softmax, or one for each class against the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger

from shoal.classify.linear.curvature import class_pairs
from shoal.classify.linear.descent import Descent
from shoal.classify.linear.passes import Grams, Measure, Totals
from shoal.classify.linear.plan import Plan
from shoal.classify.linear.problem import Problem, Reading
from shoal.classify.products import blank_matrix, padded_vector
from shoal.data.dataset import Dataset
from shoal.kernels.dense import DOUBLES
from shoal.kernels.losses import CURVATURE, EXCESS, LOSS, SLACK


@dataclass(frozen=True)
class State:
    #: For each descent, its point and the width of its hinge.
    points: list[np.ndarray]
    widths: list[float]
    #: The objective at the start and after each iteration.
    objectives: tuple[float, ...] = ()
    converged: bool = False


def solve(
    data: Dataset,
    problem: Problem,
    plan: Plan,
    start: State,
    tol: float,
    max_iter: int,
    watch: Callable[[State], bool] | None = None,
) -> State:
    """Each pass serves all the descents that have not ended. Iterations count on from those of `start`."""
    descents = [Descent(problem, plan, *each, tol) for each in zip(start.points, start.widths, strict=True)]
    running = dict(enumerate(descents, start=len(descents) == 1))  # By the class that each one singles out.
    objectives = list(start.objectives)
    earlier = max(len(objectives) - 1, 0)

    def state() -> State:
        points, widths = [each.here.point for each in descents], [each.width for each in descents]
        return State(points, widths, tuple(objectives), all(each.converged for each in descents))

    while running:
        for descent, reading in zip(running.values(), _read(data, problem, plan, running), strict=True):
            descent.advance(reading)
        running = {
            k: each for k, each in running.items() if not each.ended and earlier + each.n_iter < max_iter
        }
        n_iter, known = earlier + max(each.n_iter for each in descents), len(objectives)
        objectives[n_iter:] = [sum(each.here.value + each.here.excess for each in descents)]
        if watch and 0 < known <= n_iter and watch(state()):
            break
    return state()


def _read(data: Dataset, problem: Problem, plan: Plan, running: dict[int, Descent]) -> list[Reading]:
    """One pass, which measures each descent's trial point in its own `m` lanes."""
    d, m, descents = data.n_features, problem.m, list(running.values())
    count, center = m * len(descents), padded_vector(problem.center, -1.0 * problem.has_intercept)
    coefficients = blank_matrix(d, count)
    coefficients[: d + 1, :count] = _side_by_side([each.trial for each in descents])
    if data.schema.sparse:  # Sparse rows are centred through the intercept.
        coefficients[d] = -center @ coefficients
    lanes = max(coefficients.shape[1], DOUBLES)
    classes, widths = np.full(lanes, -1, np.int32), np.ones(lanes)
    used = np.s_[: count if count > 1 else lanes]
    classes[used], widths[used] = range(m) if m > 1 else list(running), [each.width for each in descents]
    asked = [place * m + k for place, each in enumerate(descents) if each.wants_hessian for k in range(m)]
    grams = None
    if asked:
        pairs = class_pairs(m) if plan.coupled else np.array([(lane, lane) for lane in asked])
        grams = Grams(pairs, padded_vector(1 / problem.scales[:-1, 0], 1), plan.share, plan.sparse)
    totals = data.run(Measure(problem.loss, center, coefficients, classes, widths, grams))
    if data.schema.sparse:
        residuals, totals.gradient[d] = totals.gradient[d].copy(), 0
        totals.gradient = dger(-1.0, residuals, center, a=totals.gradient.T, overwrite_a=True).T
    if plan.sparse and totals.grams is not None:
        _center_grams(totals.grams, center[: d + 1], problem.has_intercept)
    if count == 1:
        totals.sums = totals.sums.sum(axis=1, keepdims=True)
    return [_reading(problem, each.trial, totals, place * m, asked) for place, each in enumerate(descents)]


def _center_grams(grams: np.ndarray, center: np.ndarray, has_intercept: bool) -> None:
    """From the upper triangles for rows that end in a 1, to those for the rows less `center`."""
    d = len(center) - 1
    if not has_intercept:
        grams[:, :, d] = 0
        return
    for gram in grams:
        shift, sums = np.zeros((2, gram.shape[1]))
        shift[:d], sums[: d + 1] = center[:d], gram[:, d]
        sums -= gram[d, d] / 2 * shift
        dger(-1.0, sums, shift[: d + 1], a=gram.T, overwrite_a=True)
        dger(-1.0, shift, sums[: d + 1], a=gram.T, overwrite_a=True)


def _side_by_side(points: list[np.ndarray]) -> np.ndarray:
    # Stacking and then turning over is far kinder to the cache than filling one column at a time.
    return points[0] if len(points) == 1 else np.array(points)[:, :, 0].T


def _reading(problem: Problem, point: np.ndarray, totals: Totals, lane: int, asked: list[int]) -> Reading:
    """Take one descent's part of the totals, and add the penalty."""
    own, sums, grams = np.s_[lane : lane + problem.m], totals.sums, None
    gradient = problem.l2 * point
    value = sums[LOSS, lane] + np.vdot(gradient, point) / 2
    if problem.has_l1:
        value += (problem.l1 * np.abs(point)).sum()
    gradient += totals.gradient[: len(point), own]
    if totals.grams is not None and lane in asked:
        grams = totals.grams if problem.m > 1 else totals.grams[asked.index(lane)][None]
    excess, slack = float(sums[EXCESS, lane]), float(sums[SLACK, lane])
    return Reading(point, float(value), gradient, sums[CURVATURE, own], grams, excess, slack)
