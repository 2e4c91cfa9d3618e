"""Power iteration on a graph: with one vector as Lin and Cohen (2010) have it, or with several at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal.cluster.metric import unit_length

#: Multiplies the matrix of similarities with vectors (n, p).
Times = Callable[[np.ndarray], np.ndarray]

#: A vector is a stray's if it lives on less than this share of a cluster's due of the vertices.
_STRAY_SHARE = 0.02
#: Such a vector's lead over the spare ones counts this much.
_STRAY_DISCOUNT = 0.2
#: Keeps a step from wiping out a vector altogether.
_MARGIN = 1e-6
#: The spectrum is crowded if the last spare eigenvalue is this share of the first.
_CROWDED = 0.95


@dataclass(frozen=True)
class Iterate:
    vectors: np.ndarray
    #: How far the iteration is from its end, to be compared with `tol`.
    change: float
    #: The columns that say most about the groups, or None for a single vector.
    used: np.ndarray | None = None
    #: Whether even the spare vectors' eigenvalues are nearly the largest.
    crowded: bool = False

    @cached_property
    def embedding(self) -> np.ndarray:
        """The points that k-means groups."""
        return self.vectors if self.used is None else unit_length(self.vectors[:, self.used])


def one_vector(times: Times, degrees: np.ndarray, start: np.ndarray) -> Iterator[Iterate]:
    """v ← D⁻¹Av / ‖D⁻¹Av‖₁, which has settled when the size of its step stops changing.

    The change is scaled so that 0.01 is the paper's threshold of 1e-5 / n, with MLlib's floor of 1e-8.
    """
    vector, step = start / np.abs(start).sum(), np.inf
    inverse = np.divide(1, degrees, out=np.zeros_like(degrees), where=degrees > 0)[:, None]
    while True:
        # Keeping a little of v stops it from swinging for ever between the sides of a bipartite graph.
        moved = 0.9 * inverse * times(vector) + 0.1 * vector
        moved /= np.abs(moved).sum()
        last_step, step, vector = step, float(np.abs(moved - vector).sum()), moved
        yield Iterate(vector, abs(step - last_step) * min(len(vector), 1000) * 1000)


def several_vectors(times: Times, degrees: np.ndarray, start: np.ndarray, k: int) -> Iterator[Iterate]:
    """Orthogonal vectors that tend to the leading eigenvectors of M = D^(-1/2) A D^(-1/2).

    Each step is shifted and has momentum (Xu et al. 2018), so that everything from -1 up to the lowest of the
    vectors' own eigenvalues dies away at Chebyshev's rate. The change is the angle that the k vectors in use
    may still have to turn: their residual over their lead.
    """
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)[:, None]
    vectors = start @ _orthonormalizer(start)
    previous, work = np.zeros_like(vectors), np.empty_like(vectors)
    while True:
        products = times(np.multiply(scale, vectors, out=work))
        products *= scale
        values, rotation = np.linalg.eigh(vectors.T @ products)
        values, rotation = values[::-1], rotation[:, ::-1]
        # One lazy step more stills what swings between the two ends of a lone edge.
        estimates = np.add(vectors, products, out=work) @ rotation
        used = _most_telling(np.multiply(estimates, scale, out=work), values, k)
        squares = np.einsum("ij,ij->j", rotation, (products.T @ products) @ rotation) - values**2
        angles = np.sqrt(np.maximum(squares, 0)) / np.maximum(values - values[-1], 1e-4)
        yield Iterate(
            estimates, float(angles[used].max()), used, bool(values[-1] > _CROWDED * values[0] > 0.1)
        )
        radius = (max(values[-1], -0.9) + 1) / 2
        products += np.multiply(vectors, 1 - radius + _MARGIN, out=work)
        products -= np.multiply(previous, radius**2 / 4, out=work)
        basis = _orthonormalizer(products)
        np.matmul(vectors, basis, out=previous)
        np.matmul(products, basis, out=vectors)


def _most_telling(vectors: np.ndarray, values: np.ndarray, k: int) -> np.ndarray:
    """The k leading vectors, but one that lives on a handful of vertices yields to a clear later one.

    `vectors` is used up.
    """
    vectors /= max(vectors.max(), -vectors.min()) or 1
    squares = np.square(vectors, out=vectors)
    spread = np.einsum("ij->j", squares) ** 2 / np.maximum(np.einsum("ij,ij->j", squares, squares), 1e-300)
    leads = (values - values[-1]) * np.where(spread < _STRAY_SHARE * len(vectors) / k, _STRAY_DISCOUNT, 1)
    return np.argsort(-leads, kind="stable")[:k]


def _orthonormalizer(vectors: np.ndarray) -> np.ndarray:
    """The (p, p) matrix that makes the vectors orthonormal."""
    squares, axes = np.linalg.eigh(vectors.T @ vectors)
    return axes / np.sqrt(np.maximum(squares, 1e-15 * squares[-1]))
