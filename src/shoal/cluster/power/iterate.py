"""Power iteration on a graph: with one vector as Lin and Cohen (2010) have it, or with several at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shoal.cluster.metric import unit_length

#: Multiplies the matrix of similarities with vectors (n, p).
Times = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Iterate:
    #: Gives the points (n, at most k) that k-means groups.
    embedding: Callable[[], np.ndarray]
    #: How far the iteration is from its end, to be compared with `tol`.
    change: float


def one_vector(times: Times, degrees: np.ndarray, start: np.ndarray) -> Iterator[Iterate]:
    """v ← D⁻¹Av / ‖D⁻¹Av‖₁, which has settled when the size of its step stops changing."""
    vector, step = start / np.abs(start).sum(), np.inf
    inverse = np.divide(1, degrees, out=np.zeros_like(degrees), where=degrees > 0)[:, None]
    while True:
        # Keeping a little of v stops it from swinging for ever between the sides of a bipartite graph.
        moved = 0.9 * inverse * times(vector) + 0.1 * vector
        moved /= np.abs(moved).sum()
        last_step, step, vector = step, float(np.abs(moved - vector).sum()), moved
        yield Iterate(vector.copy, abs(step - last_step) * len(vector) * 100)


def several_vectors(times: Times, degrees: np.ndarray, start: np.ndarray, k: int) -> Iterator[Iterate]:
    """Orthogonal vectors that tend to the leading eigenvectors of M = D^(-1/2) A D^(-1/2).

    Each step is shifted and has momentum (Xu et al. 2018), so that everything from -1 up to the lowest of the
    vectors' own eigenvalues dies away at Chebyshev's rate. The change is the angle that the k leading vectors
    may still have to turn: their residual over their lead.
    """
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)[:, None]
    vectors = start @ _orthonormalizer(start)
    previous = np.zeros_like(vectors)
    while True:
        products = scale * times(scale * vectors)
        quotients = vectors.T @ products
        values, rotation = np.linalg.eigh(quotients)
        leading = rotation[:, ::-1][:, :k]
        squares = np.einsum("ij,ij->j", leading, (products.T @ products) @ leading) - values[::-1][:k] ** 2
        lead = np.maximum(values[::-1][:k] - values[0], 1e-4)
        change = float((np.sqrt(np.maximum(squares, 0)) / lead).max())
        yield Iterate(_embedding(vectors, products, leading), change)
        # The margin keeps the lowest vector alive where its eigenvalue is -1 or is repeated.
        radius = (max(values[0], -0.9) + 1) / 2
        moved = products + (1.0001 - radius) * vectors - radius**2 / 4 * previous
        basis = _orthonormalizer(moved)
        vectors, previous = moved @ basis, vectors @ basis


def _embedding(vectors: np.ndarray, products: np.ndarray, leading: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: unit_length((vectors + products) @ leading)


def _orthonormalizer(vectors: np.ndarray) -> np.ndarray:
    """The (p, p) matrix that makes the vectors orthonormal."""
    squares, axes = np.linalg.eigh(vectors.T @ vectors)
    return axes / np.sqrt(np.maximum(squares, 1e-15 * squares[-1]))
