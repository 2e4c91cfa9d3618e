"""The leading eigenvectors of a normalised graph, in a bounded number of steps.

This is subspace iteration with Chebyshev filters (Zhou and Saad 2007). Unlike Lanczos, it finds every copy of
a repeated eigenvalue, and a graph in pieces has one copy of 1 for each.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.centers import aligned, round_up
from shoal.kernels.dense import DOUBLES
from shoal.kernels.graph import recur

_MOST_ROUNDS = 40
_MOST_DEGREE = 400
#: A round may favour the best vector over the worst by this much and still keep them independent.
_AMPLIFICATION = 1e3
#: The sine of the angle that a vector may still be off by.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Spectrum:
    #: Descending. The last few, and their vectors, are only estimates.
    values: np.ndarray
    vectors: np.ndarray
    converged: bool


def _block_width(count: int) -> int:
    """How many vectors are iterated to find `count`: spare ones widen the gap that sets the pace."""
    return round_up(count + max(3, count // 4), DOUBLES)


def leading_eigenvectors(matrix: Any, count: int, known: np.ndarray, seed: int) -> Spectrum:
    """At least the `count` largest eigenpairs of a symmetric CSR matrix whose spectrum lies in [-1, 1].

    `known` (n, at most `count`) holds eigenvectors to start from.
    """
    n, width = matrix.shape[0], _block_width(count)
    if n <= max(3 * width, 64):
        values, vectors = np.linalg.eigh(matrix.toarray())
        return Spectrum(values[::-1][:width], vectors[:, ::-1][:, :width], converged=True)
    arrays = matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
    current, other = aligned((n, width), np.float64), aligned((n, width), np.float64)
    current[:] = np.random.default_rng(seed).random((n, width)) - 0.5
    current[:, : known.shape[1]] = known / np.linalg.norm(known, axis=0) * math.sqrt(n / 12)
    for _ in range(_MOST_ROUNDS):
        other[:] = 0
        recur(*arrays, current, other, 1.0, 0.0, 1)
        values, rotation = _best_within(current, other)
        vectors, products = current @ rotation, other @ rotation
        residuals = products[:, :count] - vectors[:, :count] * values[:count]
        excess = float(
            (np.sqrt(np.einsum("ij,ij->j", residuals, residuals)) / _allowed(values)[:count]).max()
        )
        if excess < 1:
            return Spectrum(values, vectors, converged=True)
        # Chebyshev's polynomials stay within 1 from -1 up to the lowest estimate, and soar beyond it.
        radius = (min(max(values[-1], -0.9), 1 - 1e-9) + 1) / 2
        wanted = min(_AMPLIFICATION, 20 * excess)
        degree = min(math.ceil(math.acosh(wanted) / math.acosh(2 / radius - 1)), _MOST_DEGREE)
        current[:], other[:] = (products + (1 - radius) * vectors) / radius, vectors
        recur(*arrays, current, other, 2 / radius, radius - 1, degree - 1)
        if degree % 2 == 0:
            current, other = other, current
    return Spectrum(values, vectors, converged=False)


def _allowed(values: np.ndarray) -> np.ndarray:
    """The residuals at which the vectors, and the eigenvalues' distances from 1, are known well enough.

    A vector is off by about its residual over its lead, and its eigenvalue by the residual times that.
    """
    leads = values - values[-1] + 0.1 * (1 - values[-1]) + 1e-9
    return _TOLERANCE * np.sqrt(leads * np.clip(1 - values, 1e-5 * leads, leads))


def _best_within(vectors: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rayleigh-Ritz: descending eigenvalue estimates, and the mixtures of `vectors` that go with them."""
    squares, axes = np.linalg.eigh(vectors.T @ vectors)
    basis = axes / np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
    values, rotation = np.linalg.eigh(basis.T @ (vectors.T @ products) @ basis)
    return values[::-1], basis @ rotation[:, ::-1]
