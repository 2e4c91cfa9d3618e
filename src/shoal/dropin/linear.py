"""MLlib's linear objectives, posed for shoal's solver."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shoal.checks import check_array, check_number
from shoal.classify.classes import Classes
from shoal.classify.linear.fit import Settings, fit_linear
from shoal.classify.linear.problem import Penalty
from shoal.classify.linear.survey import Survey, survey
from shoal.classify.products import LinearScorer
from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.sparse import SparseRows
from shoal.data.threads import serial_blas
from shoal.dropin.labels import count_classes
from shoal.dropin.rows import Training
from shoal.kernels.losses import HINGE, LOGISTIC

_MOST_ITERATIONS = 1000
#: An L2 penalty this many times the loss's own curvature holds a coefficient at zero.
_PIN = 1e10


@dataclass(frozen=True, eq=False)
class Linear:
    """`coef` (m, d) and `intercept` (m,), where m is 1 for a binomial model and else counts the classes."""

    coef: np.ndarray
    intercept: np.ndarray
    #: The objective at the start and after each iteration.
    history: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def __post_init__(self) -> None:
        check_array("the coefficients", self.coef, (None, None))
        check_array("the intercepts", self.intercept, (len(self.coef),))

    @property
    def n_features(self) -> int:
        return self.coef.shape[1]

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(max(len(self.coef), 2), dtype=np.float64)

    @cached_property
    def scorer(self) -> LinearScorer:
        return LinearScorer(self.coef, self.intercept)

    def raw(self, block: Block) -> np.ndarray:
        scores = self.scorer(block)
        return scores[:, 1:] * [-1, 1] if len(self.coef) == 1 else scores


@dataclass(frozen=True)
class Objective:
    """The mean loss plus `strength` (l1_share |w|₁ + (1 - l1_share) |w|² / 2)."""

    strength: float
    l1_share: float
    intercept: bool
    hinge: bool = False
    #: Whether the penalty sees each coefficient times its column's standard deviation.
    standardized: bool = True
    #: Whether the intercept is the coefficient of a column of ones, and so is penalised.
    intercept_is_weight: bool = False
    #: Whether a constant column gets the coefficient 0, as it does wherever MLlib scales the columns.
    skips_constants: bool = True
    #: For many classes: whether the first one's coefficients are 0.
    pivot: bool = False
    #: For two classes: whether each has coefficients of its own.
    softmax: bool = False

    def __post_init__(self) -> None:
        check_number("regParam", self.strength)
        check_number("elasticNetParam", self.l1_share, most=1)


def fit(training: Training, objective: Objective, n_classes: int | None, tol: float = 1e-6) -> Linear:
    """Find the optimum. `tol` is MLlib's, on an iteration's gain; it can only ask for more precision."""
    ones = objective.intercept and objective.intercept_is_weight and objective.strength > 0
    gain_left = min(max(check_number("the tolerance", tol), 1e-12), 1e-6)
    loss, tol = (HINGE, gain_left / 10) if objective.hinge else (LOGISTIC, gain_left**0.5 / 10)
    with serial_blas(), training.open() as given:
        data = given.derive(_with_ones, n_features=given.n_features + 1) if ones else given
        found = survey(data, seed=0)
        n_classes = count_classes(found.classes.labels, n_classes)
        found.classes = found.classes.merge(Classes.listing(np.arange(n_classes, dtype=np.float64)))
        penalty, pinned = _penalty(found, objective, ones)
        settings = Settings(loss, penalty, objective.intercept and not ones, None, tol, _MOST_ITERATIONS)
        result = fit_linear(data, found, settings)
    if not result.converged:
        warnings.warn("the fit stopped short of the optimum; a larger regParam helps", stacklevel=3)
    coef, intercept = np.where(pinned, 0.0, result.coef), result.intercept
    if ones:
        coef, intercept = coef[:, :-1], coef[:, -1]
    if n_classes == 2 and objective.softmax:
        coef, intercept = np.vstack([-coef, coef]) / 2, np.hstack([-intercept, intercept]) / 2
    elif n_classes > 2 and objective.pivot:
        coef, intercept = coef - coef[0], intercept - intercept[0]
    elif n_classes > 2:
        intercept = intercept - intercept.mean()
    return Linear(coef, intercept, np.array(result.objectives) / found.classes.weights.sum())


def _penalty(found: Survey, objective: Objective, ones: bool) -> tuple[Penalty, np.ndarray]:
    """The penalty beside the sum of the losses, and which columns it holds at zero."""
    weight, means, variances = found.classes.weights.sum(), found.moments.means[0], found.moments.variances[0]
    unbiased = variances / (1 - found.squared_weight / weight**2)
    scales = np.sqrt(unbiased) if objective.standardized else np.ones(len(means))
    pinned = (variances == 0) & (means != 0) & objective.skips_constants
    if ones:
        scales[-1], pinned[-1] = 1, False
    strength, pin = weight * objective.strength, _PIN * weight * (variances + means**2)
    # Two rows of half the size have half the squares, and the same absolute sum.
    halved = 2 if objective.softmax and len(found.classes) == 2 else 1
    l2 = np.where(pinned, pin, strength * (1 - objective.l1_share) / halved * scales**2)
    if objective.pivot and len(found.classes) > 2 and strength:
        l2 = np.vstack([pin, *[l2] * (len(found.classes) - 1)])
    return Penalty(l2, strength * objective.l1_share * scales), pinned


def _with_ones(block: Block) -> Block:
    import scipy.sparse

    rows, ones = block.rows, np.ones((len(block), 1), block.rows.dtype)
    if isinstance(rows, SparseRows):
        return replace(block, rows=SparseRows.from_scipy(scipy.sparse.hstack([rows.to_scipy(), ones], "csr")))
    return replace(block, rows=DenseRows(np.hstack([rows.values, ones])))
