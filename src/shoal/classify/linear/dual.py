"""A short cut for SVMs on wide or sparse rows in memory: move one row's dual variable at a time.

There, few rows touch the margin and they are nearly independent, which suits the dual and stalls descent.
The duality gap proves when the optimum is reached. If that takes too long, descent goes on from here.
"""

from collections.abc import Callable

import numpy as np

from shoal.classify.classes import target_of
from shoal.classify.linear.line_search import ROUNDING
from shoal.classify.linear.plan import Plan
from shoal.classify.linear.problem import Problem
from shoal.classify.linear.solver import State
from shoal.classify.linear.survey import Survey
from shoal.classify.products import aligned_zeros, padded_vector
from shoal.data.block import Block, Listed
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows
from shoal.data.sparse import SparseRows
from shoal.kernels.dual import (
    CODE,
    COST,
    COUNT,
    GAP,
    IMBALANCE,
    INDICES,
    INTERCEPT,
    LENGTH,
    OBJECTIVE,
    VALUES,
    measure,
    squared_lengths,
    sweep,
)
from shoal.kernels.losses import HINGE, SQUARED_HINGE

#: Work counts the values that are read. A visit to a row costs so much more, and a moment is 0.1 ms or so.
_A_VISIT, _A_MOMENT = 60, 2.5e5
#: Beside the bytes of one copy of the rows, if they were not converted, the dual may hold this many.
_SPARE_BYTES, _SPARE_BYTES_A_ROW = 64 << 20, 24


def suits_dual(data: Dataset, problem: Problem, survey: Survey) -> bool:
    n, size, l2 = data.n_rows, data.n_features + 1, problem.l2[:-1]
    if problem.loss not in (HINGE, SQUARED_HINGE) or problem.has_l1 or not 0 < l2.min() == l2.max():
        return False
    wide = n <= (100 if data.schema.sparse else 15) * size
    # On so few rows, each descent's own bookkeeping is what takes the time.
    tiny = n <= 200 and (survey.n_scores > 1 or problem.loss == HINGE)
    return (wide or tiny) and survey.n_values > 0 and _has_room(data, survey)


def _has_room(data: Dataset, survey: Survey) -> bool:
    """The dual holds every block at once, with some facts of each row and a variable for each class."""
    n, itemsize = data.n_rows, data.schema.dtype.itemsize
    borrowed = survey.n_borrowed if data.in_memory else survey.n_values
    if isinstance(data, MemoryDataset) and data.mapped and (survey.n_values - borrowed) * itemsize > 1 << 20:
        return False  # Its converted blocks would be a copy of the whole map.
    room = min(_SPARE_BYTES + _SPARE_BYTES_A_ROW * n + borrowed * itemsize, data.memory // 8)
    return n * (48 + 12 * survey.n_scores) <= room


class _Machines:
    """Every class's SVM, with the objective divided by the penalty's strength."""

    def __init__(self, data: Dataset, problem: Problem, start: State) -> None:
        n, k, self._problem, self._sparse = data.n_rows, len(start.points), problem, data.schema.sparse
        #: The kernels know these by their addresses alone.
        self._blocks: list[Block] = data.run(lambda block: Listed([block])).items
        places, self._facts = np.zeros((n, 3), np.int64), np.empty((n, 3))
        for block in self._blocks:
            own = np.s_[block.start : block.start + len(block)]
            _locate(block.rows, places[own])
            self._facts[own, COST], self._facts[own, CODE] = (
                block.weights / problem.l2[0, 0],
                target_of(block),
            )
        self._rows = places, np.empty(0, self._blocks[0].rows.dtype), padded_vector(problem.center, 0)
        squared_lengths(self._rows, self._facts)
        costs = self._facts[:, COST]
        #: A usual row's cost times its squared length. The sweeps that crowded rows need grow with it.
        self.tension = costs @ self._facts[:, LENGTH] / np.count_nonzero(costs)
        # About the most that the intercept must move to undo a unit of imbalance.
        self._sway = problem.has_intercept * (self.tension + 0.5) * np.count_nonzero(costs) / costs.sum()
        self._w, self._duals = aligned_zeros(k, len(self._rows[2])), np.zeros((k, n))
        self._active, self.states = np.zeros((k, n), np.int32), np.zeros((k, 6))
        self.states[:, INTERCEPT] = [point[-1, 0] for point in start.points]
        #: The visits that take a moment.
        self.moment = _A_MOMENT / (_A_VISIT + places[:, COUNT].mean())

    def advance(self, data: Dataset, classes: list[int], targets: np.ndarray, most_visits: float) -> None:
        def advance_one(_: Dataset, k: int) -> None:
            posed = self._rows, self._facts, self._problem.loss == SQUARED_HINGE, k + (len(self._w) == 1)
            own = self._w[k], self._duals[k], self._active[k], self.states[k]
            sweep(*posed, *own, self._sway / 30, targets[k], most_visits)
            measure(*posed, *own)

        if data.n_rows > self.moment:
            data.each(advance_one, classes)
        else:
            for k in classes:
                advance_one(data, k)

    def objective(self) -> float:
        return float(self.states[:, OBJECTIVE].sum() * self._problem.l2[0, 0])

    def gaps(self) -> np.ndarray:
        """An imbalance hides a gain of its size times the intercept's error. A hinge can be flat for 1."""
        imbalance = np.abs(self.states[:, IMBALANCE])
        flat = self._problem.has_intercept and self._problem.loss == HINGE
        return self.states[:, GAP] + imbalance * (self._sway * imbalance + flat)

    def state(self, objectives: list[float], converged: bool = False) -> State:
        center = self._problem.center
        points = np.column_stack([self._w[:, : len(center)], self.states[:, INTERCEPT]])
        if self._sparse:
            points[:, -1] += points[:, :-1] @ center
        return State(list(points[:, :, None]), [0.5] * len(points), tuple(objectives), converged)


def _locate(rows: Rows, places: np.ndarray) -> None:
    if isinstance(rows, SparseRows):
        offsets = rows.offsets
        places[:, INDICES] = rows.indices.ctypes.data + rows.indices.itemsize * offsets[:-1]
    else:
        offsets = rows.n_features * np.arange(len(rows) + 1)
    places[:, VALUES] = rows.values.ctypes.data + rows.values.itemsize * offsets[:-1]
    places[:, COUNT] = np.diff(offsets)


def solve_dual(
    data: Dataset,
    problem: Problem,
    plan: Plan,
    start: State,
    tol: float,
    max_iter: int,
    watch: Callable[[State], bool] | None,
) -> tuple[State, bool]:
    """Also says whether the fit is over. An iteration is some sweeps and then a measure of all the rows."""
    svms, n, objectives = _Machines(data, problem, start), data.n_rows, list[float]()
    tolerance = max(tol if problem.loss == HINGE else tol**2, ROUNDING)
    # In visits for each row: about what descent would cost.
    budget = (15 if plan.period == 1 else 100) * (10 if problem.loss == HINGE else 1) + 6 * svms.moment / n
    running, targets, most_visits = list(range(len(start.points))), np.zeros(len(start.points)), 0.0
    while True:
        svms.advance(data, running, targets, most_visits)
        objectives.append(svms.objective())
        gaps, allowed = svms.gaps(), tolerance * svms.states[:, OBJECTIVE]
        running = np.flatnonzero(~(gaps <= allowed)).tolist()
        stopped = watch is not None and len(objectives) > 1 and watch(svms.state(objectives))
        if not running or stopped or len(objectives) > max_iter:
            return svms.state(objectives, converged=not running), True
        if len(objectives) == 1:  # Even where fewer digits are asked for, a moment's work is free.
            most_visits = max(1.5 * n, svms.moment)
            continue
        *_, visits, active = svms.states.mean(axis=0)
        crowded = svms.tension > 8 and active > 2 * (data.n_features + 1) and n > svms.moment / 15
        if visits > budget * n or len(objectives) > 100 or (crowded and problem.loss != HINGE):
            return (svms.state(objectives) if objectives[-1] < objectives[0] else start), False
        targets, most_visits = np.maximum(gaps / 300, allowed / 2), 4 * n + 2 * svms.moment
