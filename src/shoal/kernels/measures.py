"""Distances and products from CSR rows to points, in time that follows the non-zeros.

For the distances, `columns` (d, k or more) holds the points side by side, and `distances` (n, k) is filled.
"""

import numpy as np

from shoal.kernels.jit import kernel


@kernel
def power_sums(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    power: int,
    powers: np.ndarray,  # (d, k) the size of each coordinate, to that power
    wholes: np.ndarray,  # (k,) their sums
    distances: np.ndarray,
) -> None:
    """The sum of each gap's size to a whole `power`."""
    for i in range(len(distances)):
        for j in range(len(wholes)):
            stored = covered = 0.0
            for at in range(offsets[i], offsets[i + 1]):
                stored += abs(values[at] - columns[indices[at], j]) ** power
                covered += powers[indices[at], j]
            distances[i, j] = stored + max(wholes[j] - covered, 0.0)


@kernel
def largest_gaps(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    ranked: np.ndarray,  # (k, d) each point's columns, from its largest coordinate down
    last_row: np.ndarray,  # (d,) workspace, filled with -1
    distances: np.ndarray,
) -> None:
    for i in range(len(distances)):
        for j in range(len(ranked)):
            largest = 0.0
            for at in range(offsets[i], offsets[i + 1]):
                largest = max(largest, abs(values[at] - columns[indices[at], j]))
                last_row[indices[at]] = i
            for column in ranked[j]:
                if last_row[column] != i:
                    largest = max(largest, abs(columns[column, j]))
                    break
            distances[i, j] = largest


@kernel
def add_products(
    values: np.ndarray,
    indices: np.ndarray,
    offsets: np.ndarray,
    other_values: np.ndarray,  # These three hold a (d, k) CSR matrix, with the points side by side.
    other_indices: np.ndarray,
    other_offsets: np.ndarray,
    products: np.ndarray,  # (n, k), added to
) -> None:
    for i in range(len(products)):
        row = products[i]
        for at in range(offsets[i], offsets[i + 1]):
            value, column = values[at], indices[at]
            # Unsigned places spare the test for a negative index.
            for other in range(np.uint64(other_offsets[column]), np.uint64(other_offsets[column + 1])):
                row[np.uint64(other_indices[other])] += value * other_values[other]
