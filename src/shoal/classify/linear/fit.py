"""Fitting a linear classifier: pose the problem, start from a sample, and finish on all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.classify.classes import Encode, encode
from shoal.classify.linear.descent import FIRST_WIDTH
from shoal.classify.linear.dual import solve_dual, suits_dual
from shoal.classify.linear.passes import Narrow, densify
from shoal.classify.linear.plan import make_plan
from shoal.classify.linear.problem import Penalty, Problem
from shoal.classify.linear.solver import State, solve
from shoal.classify.linear.survey import Survey
from shoal.data.block import Block, Step
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import gather
from shoal.kernels.losses import HINGE, LOGISTIC, SOFTMAX
from shoal.progress import Watcher

#: Sparse rows of up to this many columns are quicker, and can be centred exactly, as dense ones.
_NARROW = 32
#: The dense form may outgrow the sparse one by this many bytes.
_MOST_ADDED_BYTES = 32 << 20
_MOST_GATHERED_BYTES = 1 << 30
#: The solver holds about this many arrays of the coefficients' size.
_COPIES = 24


@dataclass(frozen=True)
class Settings:
    loss: int
    penalty: Penalty
    fit_intercept: bool
    class_weight: object
    tol: float
    max_iter: int
    #: The coefficients and intercepts to start from.
    start: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True)
class Fit:
    #: (m, d) and (m,), with m = 1 for two classes.
    coef: np.ndarray
    intercept: np.ndarray
    #: The objective at the start and after each iteration over all the rows.
    objectives: tuple[float, ...]
    converged: bool
    #: Whether the watcher asked for the end.
    stopped: bool = False


def fit_linear(given: Dataset, survey: Survey, settings: Settings, watch: Watcher | None = None) -> Fit:
    """Minimise the weighted sum of losses plus the penalty."""
    classes, factors = survey.classes, survey.classes.factors(settings.class_weight)
    columns, reshape = _useful_columns(given, survey)
    given.require_memory(
        8 * survey.n_scores * (_COPIES * len(columns) + 2 * given.n_features),
        f"fitting {len(classes):,} classes on {given.n_features:,} columns",
        "use fewer classes or columns, or allow more memory",
    )
    data = encode(given, classes, settings.class_weight)
    problem = _pose(survey, settings, columns, data.total_weight)
    if reshape:
        data = data.derive(reshape, n_features=len(columns), sparse=reshape is not densify)

    def result(state: State) -> Fit:
        points, coef = np.hstack(state.points), np.zeros((given.n_features, survey.n_scores))
        coef[columns] = points[:-1]
        return Fit(coef.T, points[-1] - problem.center @ points[:-1], state.objectives, state.converged)

    stopped = False

    def show(state: State) -> bool:
        nonlocal stopped
        stopped = watch is not None and watch(result(state))
        return stopped

    def finish(rows: Dataset, state: State) -> Fit:
        plan, over = make_plan(rows, problem, survey), False
        limits = settings.tol, settings.max_iter, show if watch else None
        if dual and rows.in_memory:
            state, over = solve_dual(rows, problem, plan, state, *limits)
        state = state if over else solve(rows, problem, plan, state, *limits)
        return replace(result(state), stopped=stopped)

    state = _first_state(problem, classes.weights * factors, columns, settings.start)
    can_gather = survey.nbytes <= min(data.memory // 4, _MOST_GATHERED_BYTES)
    at_hand = data.in_memory or can_gather
    dual = settings.start is None and at_hand and suits_dual(data, problem, survey)
    enough = max(1000, 10 * survey.n_scores * len(columns))
    sampled = settings.start is None and not dual and sum(map(len, survey.sample)) >= enough
    if sampled:
        sample = Encode(classes.labels, factors)(Block.join(survey.sample))
        with _held(reshape(sample) if reshape else sample, data) as rows:
            plan, rough = make_plan(rows, problem, survey), 1e-4 if problem.loss == HINGE else 3e-3
            state = replace(solve(rows, problem, plan, state, rough, settings.max_iter), objectives=())
    # A few Newton steps are quicker where the rows lie. Many steps repay fetching the rows, if they fit.
    few_passes = sampled and problem.loss != HINGE and make_plan(data, problem, survey).period == 1
    if data.in_memory or few_passes or not can_gather:
        return finish(data, state)
    with _held(gather(data), data) as rows:
        return finish(rows, state)


def _held(block: Block, origin: Dataset) -> MemoryDataset:
    """Rows fetched from `origin`, whose budget goes on limiting the Hessians."""
    rows = MemoryDataset.of(block, origin.n_jobs)
    rows.memory = origin.memory
    return rows


def _useful_columns(data: Dataset, survey: Survey) -> tuple[np.ndarray, Step | None]:
    """The columns to solve for, and the step, if any, that gives rows of just those."""
    every = np.arange(data.n_features)
    if not data.schema.sparse:
        return every, None
    added = (data.n_rows * data.n_features - survey.n_values) * data.schema.dtype.itemsize
    if data.n_features <= _NARROW and added <= min(_MOST_ADDED_BYTES, data.memory // 16):
        return every, densify
    used = np.flatnonzero((survey.moments.means[0] != 0) | (survey.moments.squares[0] != 0))
    if not 0 < len(used) < 0.8 * data.n_features:
        return every, None
    places = np.zeros(data.n_features, np.int32)
    places[used] = np.arange(len(used))
    return used, Narrow(places, len(used))


def _pose(survey: Survey, settings: Settings, columns: np.ndarray, total_weight: float) -> Problem:
    center, scales = survey.centers_and_scales(settings.fit_intercept)

    def by_column(values: float | np.ndarray, last: float) -> np.ndarray:
        rows = np.atleast_2d(values + np.zeros(len(center)))[:, columns].T
        return np.concatenate([rows, np.full((1, rows.shape[1]), last)])

    softmax = settings.loss == LOGISTIC and survey.n_scores > 1
    return Problem(
        SOFTMAX if softmax else settings.loss,
        survey.n_scores if softmax else 1,
        settings.fit_intercept,
        center[columns],
        by_column(scales, 1.0),
        by_column(settings.penalty.l2, 0.0),
        by_column(settings.penalty.l1, 0.0),
        total_weight,
    )


def _first_state(
    problem: Problem, weights: np.ndarray, columns: np.ndarray, start: tuple[np.ndarray, np.ndarray] | None
) -> State:
    """The given start, or the best that an intercept can do alone."""
    shares = np.maximum(weights / weights.sum(), 1e-12)
    own = shares[1:] if len(shares) == 2 else shares
    points = np.zeros((len(columns) + 1, len(own)))
    if start is not None:
        points[:-1] = start[0][:, columns].T
        points[-1] = start[1] + problem.center @ points[:-1]
    elif problem.loss in (LOGISTIC, SOFTMAX):
        points[-1] = np.log(own / shares[0])
    else:
        points[-1] = 2 * own - 1
    points[-1] *= problem.has_intercept
    problem.level(points)
    parts = [points[:, first : first + problem.m].copy() for first in range(0, len(own), problem.m)]
    return State(parts, [FIRST_WIDTH] * len(parts))
