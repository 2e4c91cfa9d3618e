"""Fitting a linear classifier: a start from a sample, then descents that share their passes."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.classify.classes import Encode, encode
from shoal.classify.linear.curvature import class_pairs
from shoal.classify.linear.descent import FIRST_WIDTH, Descent
from shoal.classify.linear.passes import Grams, Measure, Narrow, densify
from shoal.classify.linear.plan import Plan, make_plan
from shoal.classify.linear.problem import Penalty, Problem, Reading
from shoal.classify.linear.survey import Survey
from shoal.classify.products import blank_matrix, padded_vector
from shoal.data.block import Block, Step
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import gather
from shoal.kernels.dense import DOUBLES
from shoal.kernels.losses import CURVATURE, EXCESS, HINGE, LOGISTIC, LOSS, SLACK, SOFTMAX
from shoal.progress import Watcher

#: Sparse rows of up to this many columns are quicker, and can be centred exactly, as dense ones.
_NARROW = 32
_MOST_GATHERED_BYTES = 1 << 30


@dataclass(frozen=True)
class Settings:
    loss: int
    penalty: Penalty
    fit_intercept: bool
    class_weight: object
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Fit:
    #: (m, d) and (m,), with m = 1 for two classes.
    coef: np.ndarray
    intercept: np.ndarray
    #: The objective at the start and after each iteration over all the rows.
    objectives: list[float]
    converged: bool


@dataclass(frozen=True)
class _State:
    """The descents' points side by side, (d + 1, scores), and the width of each one's hinge."""

    points: np.ndarray
    widths: list[float]
    objectives: list[float]
    converged: bool = False


def fit_linear(
    given: Dataset,
    survey: Survey,
    settings: Settings,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    watch: Watcher | None = None,
) -> Fit:
    """Minimise the weighted sum of losses plus the penalty. `start` holds coefficients and intercepts."""
    classes, factors = survey.classes, survey.classes.factors(settings.class_weight)
    n_scores = 1 if len(classes) == 2 else len(classes)
    columns, reshape = _useful_columns(given, survey)
    given.require_memory(
        8 * n_scores * (24 * len(columns) + 2 * given.n_features),
        f"fitting {len(classes):,} classes on {given.n_features:,} columns",
        "use fewer classes or columns, or allow more memory",
    )
    data = encode(given, classes, settings.class_weight)
    problem = _pose(survey, settings, columns, n_scores, data.total_weight)
    sample = Encode(classes.labels, factors)(
        Block.join([part for part in survey.sample if len(part)] or survey.sample)
    )
    if reshape:
        data = data.derive(reshape, n_features=len(columns), sparse=reshape is not densify)
        sample = reshape(sample)
    values_a_row = survey.n_values / data.n_rows if data.schema.sparse else data.n_features

    def solve(rows: Dataset, state: _State, tol: float, polish: bool, watch: Watcher | None) -> _State:
        plan = make_plan(rows, problem, n_scores, values_a_row)
        return _descend(rows, problem, plan, state, tol, settings.max_iter, polish, watch)

    def result(state: _State) -> Fit:
        coef = np.zeros((n_scores, given.n_features), order="F")
        coef[:, columns] = state.points[:-1].T
        intercept = state.points[-1] - problem.center @ state.points[:-1]
        return Fit(coef, intercept, state.objectives, state.converged)

    state = _first_state(problem, classes.weights * factors, columns, start)
    sampled = start is None and len(sample) >= max(1000, 10 * state.points.size)
    if sampled:
        with MemoryDataset.of(sample, data.n_jobs) as rows:
            state = solve(
                rows, state, max(settings.tol, 3e-4 if problem.loss == HINGE else 3e-3), False, None
            )
    shown = watch and (lambda state: watch(result(state)))
    few_passes = (
        sampled and problem.loss != HINGE and make_plan(data, problem, n_scores, values_a_row).period == 1
    )
    if data.in_memory or few_passes or survey.nbytes > min(data.memory // 4, _MOST_GATHERED_BYTES):
        return result(solve(data, state, settings.tol, not sampled, shown))
    with MemoryDataset.of(gather(data), data.n_jobs) as rows:
        return result(solve(rows, state, settings.tol, not sampled, shown))


def _useful_columns(data: Dataset, survey: Survey) -> tuple[np.ndarray, Step | None]:
    """The columns to solve for, and the step, if any, that gives rows of just those."""
    every = np.arange(data.n_features)
    if not data.schema.sparse:
        return every, None
    if data.n_features <= _NARROW:
        return every, densify
    used = np.flatnonzero((survey.moments.means[0] != 0) | (survey.moments.squares[0] != 0))
    if not 0 < len(used) < 0.8 * data.n_features:
        return every, None
    places = np.zeros(data.n_features, np.int32)
    places[used] = np.arange(len(used))
    return used, Narrow(places, len(used))


def _pose(
    survey: Survey, settings: Settings, columns: np.ndarray, n_scores: int, total_weight: float
) -> Problem:
    center, scales = survey.centers_and_scales(settings.fit_intercept)

    def for_each_column(values: float | np.ndarray, last: float) -> np.ndarray:
        by_column = np.atleast_2d(values + np.zeros(len(center)))[:, columns].T
        return np.concatenate([by_column, np.full((1, by_column.shape[1]), last)])

    softmax = settings.loss == LOGISTIC and n_scores > 1
    return Problem(
        SOFTMAX if softmax else settings.loss,
        n_scores if softmax else 1,
        settings.fit_intercept,
        center[columns],
        for_each_column(scales, 1.0),
        for_each_column(settings.penalty.l2, 0.0),
        for_each_column(settings.penalty.l1, 0.0),
        total_weight,
    )


def _first_state(
    problem: Problem, weights: np.ndarray, columns: np.ndarray, start: tuple[np.ndarray, np.ndarray] | None
) -> _State:
    """The given start, or the best that an intercept can do alone."""
    shares = np.maximum(weights / weights.sum(), 1e-12)
    points = np.zeros((len(columns) + 1, 1 if len(shares) == 2 else len(shares)))
    if start is not None:
        points[:-1] = start[0][:, columns].T
        points[-1] = start[1] + problem.center @ points[:-1]
    elif problem.loss == SOFTMAX:
        points[-1] = np.log(shares)
    else:
        points[-1] = (
            np.log(shares[1] / shares[0]) if problem.loss == LOGISTIC else 2 * shares[-points.shape[1] :] - 1
        )
    points[-1] *= problem.has_intercept
    return _State(problem.level(points), [FIRST_WIDTH] * (points.shape[1] // problem.m), [])


def _descend(
    data: Dataset,
    problem: Problem,
    plan: Plan,
    start: _State,
    tol: float,
    max_iter: int,
    polish: bool,
    watch: Watcher | None,
) -> _State:
    """One descent for the softmax, or one for each class against the rest. A pass serves all that still run."""
    descents = [Descent(problem, plan, width) for width in start.widths]
    points = np.split(start.points, len(descents), axis=1)
    runs = [each.run(point.copy(), tol, polish) for each, point in zip(descents, points, strict=True)]
    trials = {number: next(run) for number, run in enumerate(runs)}
    objectives: list[float] = []

    def state() -> _State:
        points, widths = np.hstack([each.here.point for each in descents]), [each.width for each in descents]
        return _State(points, widths, list(objectives), all(each.converged for each in descents))

    while trials:
        for number, reading in zip(list(trials), _read(data, descents, trials), strict=True):
            trials[number] = next_trial = _send(runs[number], reading)
            if next_trial is None or descents[number].n_iter >= max_iter:
                del trials[number]
        n_iter, before = max(each.n_iter for each in descents), len(objectives)
        objectives[n_iter:] = [sum(each.here.value + each.here.excess for each in descents)]
        if watch and n_iter and len(objectives) > before and watch(state()):
            break
    return state()


def _send(run, reading):
    try:
        return run.send(reading)
    except StopIteration:
        return None


def _read(data: Dataset, descents: list[Descent], trials: dict[int, np.ndarray]) -> list[Reading]:
    """One pass, which measures each descent's trial point."""
    problem, plan, d = descents[0].problem, descents[0].plan, data.n_features
    m, count = problem.m, problem.m * len(trials)
    coefficients = blank_matrix(d, count)
    for place, point in enumerate(trials.values()):
        coefficients[: d + 1, place * m : place * m + m] = point
    center = padded_vector(problem.center, -1.0 * problem.has_intercept)
    if data.schema.sparse:
        coefficients[d] = -center @ coefficients
    classes, widths = (
        np.full(max(coefficients.shape[1], DOUBLES), -1, np.int32),
        np.ones(max(coefficients.shape[1], DOUBLES)),
    )
    lanes = np.s_[: count if count > 1 else DOUBLES]
    classes[lanes] = range(m) if m > 1 else list(trials) if len(descents) > 1 else 1
    widths[lanes] = [descents[number].width for number in trials]
    wanting = [place for place, number in enumerate(trials) if descents[number].wants_hessian]
    grams = None
    if wanting:
        pairs = (
            class_pairs(m) if plan.coupled else np.array([(k, k) for k in (range(m) if m > 1 else wanting)])
        )
        grams = Grams(pairs, padded_vector(1 / problem.scales[:-1, 0], 1), plan.share)
    totals = data.run(Measure(problem.loss, center, coefficients, classes, widths, grams))
    if data.schema.sparse:
        totals.gradient[:d] -= np.outer(problem.center, totals.gradient[d])
        totals.gradient[d] *= problem.has_intercept
    sums = totals.sums if count > 1 else totals.sums.sum(axis=1, keepdims=True)
    readings = []
    for place, point in enumerate(trials.values()):
        own = np.s_[place * m : place * m + m]
        gradient = problem.l2 * point
        value = sums[LOSS, own.start] + np.vdot(gradient, point) / 2
        if problem.has_l1:
            value += (problem.l1 * np.abs(point)).sum()
        gradient += totals.gradient[: d + 1, own]
        matrices = None
        if place in wanting:
            matrices = totals.grams if m > 1 else totals.grams[wanting.index(place)][None]
        readings.append(
            Reading(
                point,
                float(value),
                gradient,
                sums[CURVATURE, own],
                matrices,
                sums[EXCESS, own.start],
                sums[SLACK, own.start],
            )
        )
    return readings
