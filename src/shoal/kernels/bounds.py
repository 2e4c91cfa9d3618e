"""What both nearest-centre searches share: bounds on distances, and the exact recheck.

A search screens in float32, on rows moved to an origin and scaled into range. Each row keeps an upper bound
on the distance to its own centre and lower bounds on the distances to the others, all in scaled units and
rounded outwards. While the upper bound lies under the lower ones, the label is certain.
"""

import math

import numpy as np

from shoal.kernels.dense import squared_distance
from shoal.kernels.jit import inline, kernel

#: The relative error of one float32 operation.
ROUNDING = 2.0**-24
UP = np.float32(1 + 4 * ROUNDING)
DOWN = np.float32(1 - 4 * ROUNDING)
#: Covers what underflow can take from a scaled distance.
TINY = np.float32(1e-15)
#: A scaled row whose squared length is beyond this may overflow the screen.
HUGE = np.float32(1e36)
INFINITY = np.float32(np.inf)


@inline
def upper_bound(squared: float, scale: float) -> np.float32:
    return np.float32(math.sqrt(squared) * scale) * UP + TINY


@inline
def closer(X: np.ndarray, i: int, centers: np.ndarray, j: int, label: int, least: float) -> tuple[int, float]:
    """Centre j and its squared distance, if that beats the label's. Ties go to the lower index."""
    squared = squared_distance(X, i, centers, j)
    return (j, squared) if squared < least or (squared == least and j < label) else (label, least)


@inline
def relabel(i: int, label: int, labels: np.ndarray, moves: np.ndarray, n_moves: int) -> int:
    """Set a row's label, list it in `moves` if that is a change, and return the new number of moves."""
    old = labels[np.uint64(i)]
    moves[np.uint64(n_moves), 0], moves[np.uint64(n_moves), 1], labels[np.uint64(i)] = i, old, label
    return n_moves + (label != old)


@kernel
def measure_drift(
    old: np.ndarray,
    new: np.ndarray,
    scale: float,
    group_of: np.ndarray,
    drift: np.ndarray,
    group_drift: np.ndarray,
) -> None:
    """Fill `drift` (k,) with how far each centre moved, and raise `group_drift` to each group's farthest."""
    for j in range(len(new)):
        drift[j] = upper_bound(squared_distance(new, j, old, j), scale)
        group_drift[group_of[j]] = max(group_drift[group_of[j]], drift[j])
