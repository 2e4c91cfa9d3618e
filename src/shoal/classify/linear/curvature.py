"""Approximations of the Hessian, and the step that each of them proposes."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from shoal.classify.linear.problem import Problem, Reading
from shoal.kernels.losses import LOGISTIC, SOFTMAX
from shoal.kernels.steps import correct, lasso_sweeps


class Curvature(Protocol):
    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """A new array: the inverse times `gradient`."""


@dataclass(frozen=True)
class Diagonal:
    inverse: np.ndarray

    @classmethod
    def at(cls, reading: Reading, problem: Problem) -> "Diagonal":
        """As if the columns were independent, and every row had the mean curvature. It costs no pass."""
        curvature = max(reading.curvature.mean(), 1e-6 * problem.total_weight)
        return cls(1 / (curvature * problem.squared_scales + problem.l2))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return gradient * self.inverse


class Hessian:
    """One matrix for all coefficients or, where that would be too large, one for each class."""

    def __init__(self, problem: Problem, at: Reading, coupled: bool, damping: float) -> None:
        assert at.grams is not None
        grams, size = at.grams, at.grams.shape[1]
        self.matrices = _couple(grams[:, :, :size], problem.m) if coupled else grams[:, :, :size]
        self._shape = self.matrices.shape[:2]
        self._problem, self._diagonals = problem, np.einsum("kii->ki", self.matrices)
        self._bare = self._diagonals * (1 + 1e-13)
        # The floor keeps flat directions, such as a repeated column's, from dividing by zero. The log loss's
        # curvature falls with its value as the classes part, so the floor must fall too.
        falls = problem.loss in (LOGISTIC, SOFTMAX)
        self._floor = 1e-15 * min(problem.total_weight, 1e3 * at.value + 1e-100 if falls else np.inf)
        self.damp(damping)

    def damp(self, damping: float) -> None:
        """Add this curvature for each standardised coefficient, which shortens steps (Levenberg)."""
        problem = self._problem
        added = problem.l2 + (damping + self._floor) * problem.squared_scales
        self._diagonals[:] = self._bare + self.by_class(added.repeat(problem.m // added.shape[1], axis=1))
        self._factors: list[np.ndarray] = []

    def by_class(self, point: np.ndarray) -> np.ndarray:
        return point.T.reshape(self._shape)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        self._factors = self._factors or [_cholesky(matrix) for matrix in self.matrices]
        parts = zip(self._factors, self.by_class(gradient), strict=True)
        solved = np.array([_divide(part, factor) for factor, part in parts])
        return np.ascontiguousarray(solved.reshape(gradient.T.shape).T)

    def lasso_step(self, at: Reading, l1: np.ndarray) -> np.ndarray:
        """The step to the minimum of the quadratic model with its L1 penalty (proximal Newton)."""
        parts = (self.by_class(each)[0].copy() for each in (at.point, at.gradient, l1 + 0 * at.point))
        moved = _lasso(_mirrored(self.matrices)[0], *parts)
        return moved.reshape(at.point.T.shape).T - at.point


def _mirrored(upper: np.ndarray) -> np.ndarray:
    return np.where(np.tri(upper.shape[1], dtype=bool), upper.transpose(0, 2, 1), upper)


def class_pairs(m: int) -> np.ndarray:
    return np.array([(one, other) for one in range(m) for other in range(one + 1, m)])


def _couple(grams: np.ndarray, m: int) -> np.ndarray:
    """The softmax's Hessian, in which each pair of classes pulls the two together."""
    size, (ones, others), own = grams.shape[1], class_pairs(m).T, np.arange(m)
    hessian = np.zeros((m, size, m, size))
    hessian[ones, :, others] = hessian[others, :, ones] = -_mirrored(grams)
    hessian[own, :, own] = -hessian.sum(axis=0).transpose(1, 0, 2)
    return hessian.reshape(1, m * size, m * size)


def _cholesky(upper: np.ndarray) -> np.ndarray:
    """The lower factor. The diagonal is raised until rounding cannot make it fail."""
    factor, failed = dpotrf(upper.T, lower=True, clean=False)
    for share in 1e-11, 1e-8, 1e-5, 1e-2, 10:
        if not failed:
            break
        factor, failed = dpotrf(upper.T + np.diag(share * upper.diagonal()), lower=True, clean=False)
    return factor


def _divide(vector: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """LAPACK's own solve is meant for many vectors, and is several times slower on one."""
    return dtrsv(factor, dtrsv(factor, vector, lower=True), lower=True, trans=1)


def _lasso(hessian: np.ndarray, point: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """Coordinate descent finds which coefficients are zero, and a linear solve finishes the others."""
    hessian = np.ascontiguousarray(hessian)
    for _ in range(8):
        lasso_sweeps(hessian, l1, point, gradient, 30)
        for _ in range(8):
            free = np.flatnonzero((point != 0) | (l1 == 0))
            slope = (gradient + l1 * np.sign(point))[free]
            step = -_divide(slope, _cholesky(hessian[free][:, free]))
            crossing = (l1[free] > 0) & (step * point[free] < 0)
            room = np.divide(-point[free], step, out=np.full(len(free), np.inf), where=crossing)
            length = min(room.min(), 1)
            point[free] = np.where(room <= length, 0, point[free] + length * step)
            gradient += length * step @ hessian[free]
            if length == 1:
                break
        if length == 1 and (np.abs(gradient) <= l1 * (1 + 1e-9))[(point == 0) & (l1 > 0)].all():
            break
    return point


class History:
    """The last steps and the changes of gradient along them, which correct a curvature (L-BFGS)."""

    def __init__(self, length: int, size: int) -> None:
        self._steps, self._changes = np.empty((2, length + 1, size))
        self._products = np.empty(length + 1)
        #: The rows that are in use, oldest first. One is always spare.
        self.slots: deque[int] = deque(maxlen=length)

    def add(self, here: Reading, there: Reading) -> None:
        slot = (self.slots[-1] + 1) % len(self._products) if self.slots else 0
        step = np.subtract(there.point.ravel(), here.point.ravel(), self._steps[slot])
        change = np.subtract(there.gradient.ravel(), here.gradient.ravel(), self._changes[slot])
        self._products[slot] = step @ change
        if self._products[slot] > 0:
            self.slots.append(slot)

    def solve(self, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        """Nocedal's two loops."""
        if not self.slots:
            return curvature.solve(gradient)
        shape, vector, order = gradient.shape, gradient.flatten(), np.array(self.slots)
        amounts = np.zeros(len(self._products))
        correct(self._steps, self._changes, self._products, order[::-1].copy(), amounts, vector)
        vector = curvature.solve(vector.reshape(shape)).ravel()
        if isinstance(curvature, Diagonal):  # It only guesses at the size of the curvature.
            change = self._changes[order[-1]]
            vector *= self._products[order[-1]] / np.vdot(change, curvature.solve(change.reshape(shape)))
        correct(self._changes, self._steps, self._products, order, amounts, vector)
        return vector.reshape(shape)

    def solve_within(self, free: np.ndarray, gradient: np.ndarray, curvature: Diagonal) -> np.ndarray:
        """`solve` for the coefficients that `free` flags, with the others held still."""
        places, solved = np.flatnonzero(free), np.zeros(gradient.shape)
        part = History(len(self.slots), len(places))
        for own, slot in enumerate(self.slots):
            part._steps[own], part._changes[own] = self._steps[slot][places], self._changes[slot][places]
            part._products[own] = part._steps[own] @ part._changes[own]
            if part._products[own] > 0:
                part.slots.append(own)
        inverse = np.broadcast_to(curvature.inverse, gradient.shape)[free]
        solved[free] = part.solve(gradient[free], Diagonal(inverse))
        return solved
