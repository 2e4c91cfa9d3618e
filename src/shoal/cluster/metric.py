"""The cosine metric, as Euclidean distance between rows of unit length: |x - c|² = 2(1 - cos)."""

from dataclasses import replace

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import Dataset

METRICS = ("euclidean", "cosine")


def to_sphere(block: Block) -> Block:
    """Rows at unit length. A row of zeros has no direction, so it gets no weight."""
    rows, has_direction = block.rows.to_unit_length()
    return replace(
        block, rows=rows, weight=block.weight if has_direction.all() else block.weights * has_direction
    )


def in_metric(data: Dataset, metric: str) -> Dataset:
    if metric != "cosine":
        return data
    on_sphere = data.derive(to_sphere, weighted=True)
    if on_sphere.total_weight == 0:
        raise ValueError("every row is all zeros, so none has a direction for the cosine metric")
    return on_sphere


def unit_length(points: np.ndarray) -> np.ndarray:
    """The points at length 1; those of length 0 stay so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    return points / np.where(lengths > 0, lengths, 1)


def distances_from(squared: np.ndarray, metric: str) -> np.ndarray:
    """Squared distances turned, in place, into the metric's own: their root, or 1 - cos."""
    return np.multiply(squared, 0.5, out=squared) if metric == "cosine" else np.sqrt(squared, out=squared)
