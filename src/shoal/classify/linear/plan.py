"""How often a Hessian is worth its cost, from the shape of the problem alone."""

import math
from dataclasses import dataclass

from shoal.classify.linear.problem import Problem
from shoal.data.dataset import Dataset
from shoal.kernels.losses import HINGE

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


def make_plan(data: Dataset, problem: Problem, n_scores: int, values_a_row: float) -> Plan:
    n, size = data.n_rows, data.n_features + 1
    coupled = problem.m > 1 and problem.m * size <= _MOST_COUPLED
    kept = max(24 * size, 1e8 / (n_scores * size**2))
    factoring = (n_scores * size) ** 3 / 3 if coupled else n_scores * size**3 / 3
    sweeping = n * (20 * size + 60 * n_scores + 20 * coupled * n_scores**2)
    hessian = min(kept, n) * n_scores * size**2 / 2 + factoring + sweeping
    a_value = (40 + 8 * n_scores) if data.schema.sparse else (10 + 2.5 * n_scores)
    a_pass = n * (values_a_row * a_value + 60 * n_scores) + (_NEAR_START if data.in_memory else _FAR_START)
    period: float = math.ceil(hessian / a_pass)
    # Kinks make earlier steps a poor guide, so those objectives take a new Hessian more readily.
    if period <= (30 if problem.has_l1 or problem.loss == HINGE else 3) and (coupled or problem.m == 1):
        period = 1
    elif problem.has_l1:
        period = math.inf
    if n_scores * size**2 > min(_MOST_ENTRIES, data.memory // 64):
        period = math.inf
    history = min(max((1 << 22) // (n_scores * size), 5), 20)
    return Plan(period, coupled, kept / n, history)
