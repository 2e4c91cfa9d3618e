"""The inner loops with which the linear models' solver chooses a step."""

import numpy as np

from shoal.kernels.jit import kernel
from shoal.kernels.simd import fma, load, splat, total


@kernel
def correct(
    probes: np.ndarray,  # (slots, size)
    shifts: np.ndarray,  # (slots, size)
    products: np.ndarray,  # (slots,): of each probe with its shift
    order: np.ndarray,
    amounts: np.ndarray,  # (slots,): zeros before the first loop, which fills them for the second
    vector: np.ndarray,
) -> None:
    """Either of the two loops of L-BFGS, which differ in their order and swap steps with changes."""
    size = len(vector)
    for slot in order:
        sums = splat(0.0, 16)
        for at in range(0, size & -16, 16):
            sums = fma(load(probes, slot * size + at, 16), load(vector, at, 16), sums)
        dot = total(sums)
        for at in range(size & -16, size):
            dot += probes[slot, at] * vector[at]
        amount = amounts[slot] = dot / products[slot] - amounts[slot]
        for at in range(size):
            vector[at] -= amount * shifts[slot, at]


@kernel
def lasso_sweeps(
    hessian: np.ndarray, l1: np.ndarray, point: np.ndarray, gradient: np.ndarray, count: int
) -> None:
    """Coordinate descent on a quadratic plus Σ l1 |point|. It moves `point` and its `gradient`."""
    for _ in range(count):
        for j in range(len(point)):
            pull = point[j] * hessian[j, j] - gradient[j]
            moved = np.copysign(max(abs(pull) - l1[j], 0.0), pull) / hessian[j, j]
            change, point[j] = moved - point[j], moved
            for other in range(len(point) if change else 0):
                gradient[other] += change * hessian[j, other]
