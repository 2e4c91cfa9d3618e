"""How often a Hessian is worth its cost, from the shape of the problem alone."""

import math
from dataclasses import dataclass

from shoal.classify.linear.problem import Problem
from shoal.classify.linear.survey import Survey
from shoal.data.dataset import Dataset
from shoal.kernels.losses import HINGE, SQUARED_HINGE

#: The most coefficients in the softmax's whole Hessian, and the most entries in those of all classes.
_MOST_COUPLED, _MOST_ENTRIES = 1024, 1 << 23
#: Costs count multiply-adds in a matrix product. These are of starting a pass, in memory and elsewhere.
_NEAR_START, _FAR_START = 5e6, 3e9


@dataclass(frozen=True)
class Plan:
    #: The steps from one Hessian to the next. 1 is Newton's method, and infinity is plain L-BFGS.
    period: float
    #: Whether the Hessian has the terms between the softmax's classes.
    coupled: bool
    #: The share of the rows that goes into each class's Hessian.
    share: float
    #: The steps that L-BFGS remembers.
    history: int
    #: Whether Hessians are summed from sparse rows as they are, which is exact and leaves out none.
    sparse: bool


def make_plan(data: Dataset, problem: Problem, survey: Survey) -> Plan:
    """Spend about as much on Hessians as on the passes between them."""
    n, size, n_scores = data.n_rows, data.n_features + 1, survey.n_scores
    coupled = problem.m > 1 and problem.m * size <= _MOST_COUPLED
    start = _NEAR_START if data.in_memory else _FAR_START
    values = survey.n_values / survey.n_rows
    a_row = values * (40 + 8 * n_scores) if data.schema.sparse else size * (15 + 4 * n_scores)
    a_pass = start + n * (a_row + 100 * n_scores)
    outer_products = n_scores * size**2 / 2
    # A hinge's curvature comes from few rows, and each that is left out can spoil a step.
    hinged = problem.loss in (HINGE, SQUARED_HINGE)
    kept = max(8 * size, ((5e7 if hinged else 1e7) + start + a_pass / 8) / outer_products)
    factoring = (n_scores * size) ** 3 / 3 if coupled else n_scores * size**3 / 3
    choosing = n * (10 * size + 30 * n_scores + 20 * coupled * n_scores**2)
    summing = min(kept, n) * outer_products + choosing
    scattering = n * (n_scores * (n_scores - 1) / 2 if coupled else n_scores) * 20 * (values + 4) ** 2
    # Centring afterwards cancels the digits of a column that lies far from zero.
    sparse = (
        data.schema.sparse
        and scattering < summing
        and (abs(problem.center) < 1e3 * problem.scales[:-1, 0]).all()
    )
    period: float = math.ceil(((scattering if sparse else summing) + factoring) / a_pass)
    # Where the objective bends sharply, earlier steps are a poor guide and a new Hessian is worth more.
    newton_up_to = (
        40 if problem.has_l1 or problem.loss == HINGE else 8 if problem.loss == SQUARED_HINGE else 3
    )
    if n_scores * size**2 > min(_MOST_ENTRIES, data.memory // 64):
        period = math.inf
    elif period <= newton_up_to and (coupled or problem.m == 1):
        period = 1
    elif problem.has_l1:
        period = math.inf
    else:
        period = max(period // 2 if hinged and not sparse else period, 3)
    history = min(max((1 << 21) // (n_scores * size), 5), 20)
    return Plan(period, coupled, kept / n, history, bool(sparse))
