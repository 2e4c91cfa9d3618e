"""What the solver minimises: a weighted sum of losses, plus a penalty on all but the intercept.

A point is an array (d + 1, m) with one column of coefficients for each score. Its last row holds the scores
at the columns' centre, not at the origin, which unties the intercept from the rest.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal.kernels.losses import SOFTMAX


@dataclass(frozen=True)
class Penalty:
    """Σ l2 w² / 2 + Σ l1 |w|. Each is a number, or an array of the shape (d,) or, for the softmax, (m, d)."""

    l2: float | np.ndarray = 0.0
    l1: float | np.ndarray = 0.0


@dataclass(frozen=True)
class Problem:
    loss: int
    #: The columns of a point: every class for the softmax, and otherwise one.
    m: int
    has_intercept: bool
    #: (d,)
    center: np.ndarray
    #: (d + 1, 1): each column's usual distance from its centre.
    scales: np.ndarray
    #: (d + 1, 1 or m), with zeros for the intercept.
    l2: np.ndarray
    l1: np.ndarray
    total_weight: float

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def is_penalized(self) -> bool:
        return self.has_l1 or bool(self.l2.any())

    @cached_property
    def squared_scales(self) -> np.ndarray:
        return self.scales**2

    def reach(self, point: np.ndarray) -> float:
        """About the size of the scores that a point gives, or of their change over a step."""
        return math.sqrt(np.vdot(point * self.squared_scales, point))

    def level(self, point: np.ndarray) -> np.ndarray:
        """Adding one number to every class changes no softmax, so make the rows sum to zero, in place.

        That is the optimum of a penalty that is smooth and the same for each class.
        """
        if self.loss == SOFTMAX:
            rows = point[-1:] if self.has_l1 or self.l2.shape[1] > 1 else point
            rows -= rows @ np.full((self.m, 1), 1 / self.m)
        return point


@dataclass
class Reading:
    """The objective at a point. The gradient leaves out the L1 penalty, and the curvatures any penalty."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    #: (m,): the sum of each score's second derivatives.
    curvature: np.ndarray
    #: (m or m (m - 1) / 2, d + 1, padded), where they were asked for: see `passes.Grams`.
    grams: np.ndarray | None
    #: Of the hinge: what smoothing leaves out of `value`, and the most that it can cost at the optimum.
    excess: float
    slack: float
