"""The leading eigenvectors of a normalised graph, in a bounded number of steps.

This is subspace iteration with Chebyshev filters (Zhou and Saad 2007). Unlike Lanczos, it finds every copy of
a repeated eigenvalue, and a graph in pieces has one copy of 1 for each.
"""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.centers import aligned, round_up
from shoal.data.threads import Threads, thread_count
from shoal.kernels.dense import DOUBLES
from shoal.kernels.graph import recur

_MOST_ROUNDS = 40
_MOST_DEGREE = 400
#: A round may favour the best vector over the worst by this much and still keep them independent.
_AMPLIFICATION = 1e3
#: The sine of the angle that a vector may still be off by.
_TOLERANCE = 0.05
#: With fewer entries, handing work to a thread costs more than it saves.
_LEAST_SHARED = 20_000


@dataclass(frozen=True)
class Spectrum:
    #: Descending. The last few, and their vectors, are only estimates.
    values: np.ndarray
    vectors: np.ndarray
    converged: bool


def _block_width(count: int) -> int:
    """How many vectors are iterated to find `count`: spare ones widen the gap that sets the pace."""
    return round_up(count + max(3, count // 4), DOUBLES)


def leading_eigenvectors(
    matrix: Any, count: int, known: np.ndarray, seed: int, n_jobs: int | None = 1
) -> Spectrum:
    """At least the `count` largest eigenpairs of a symmetric CSR matrix whose spectrum lies in [-1, 1].

    `known` (n, at most `count`) holds eigenvectors to start from.
    """
    n, width = matrix.shape[0], _block_width(count)
    if n <= max(3 * width, 64):
        values, vectors = np.linalg.eigh(matrix.toarray())
        return Spectrum(values[::-1][:width], vectors[:, ::-1][:, :width], converged=True)
    arrays = matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
    current = _aligned_copy(np.random.default_rng(seed).random((n, width)) - 0.5)
    current[:, : known.shape[1]] = known / np.linalg.norm(known, axis=0) * math.sqrt(n / 12)
    other = aligned((n, width), np.float64)
    with closing(Threads(thread_count(n_jobs) if matrix.nnz > _LEAST_SHARED else 1)) as threads:
        for _ in range(_MOST_ROUNDS):
            other[:] = 0
            recur(*arrays, current, other, 1.0, 0.0, 1)
            values, rotation = _best_within(current, other)
            vectors, products = current @ rotation, other @ rotation
            residuals = products[:, :count] - vectors[:, :count] * values[:count]
            errors = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
            if (excess := float((errors / _allowed(values)[:count]).max())) < 1:
                return Spectrum(values, vectors, converged=True)
            # Chebyshev's polynomials stay within 1 from -1 up to the lowest estimate, and soar beyond it.
            radius = (min(max(values[-1], -0.9), 1 - 1e-9) + 1) / 2
            wanted = min(_AMPLIFICATION, 20 * excess)
            degree = min(math.ceil(math.acosh(wanted) / math.acosh(2 / radius - 1)), _MOST_DEGREE)
            current[:] = (products + (1 - radius) * vectors) / radius
            _raise_degree(arrays, current, vectors, radius, degree, threads)
    return Spectrum(values, vectors, converged=False)


def _raise_degree(
    arrays: tuple[Any, Any, Any],
    first: np.ndarray,
    zeroth: np.ndarray,
    radius: float,
    degree: int,
    threads: Threads,
) -> None:
    """Take `first` from the polynomial of degree 1 to that of `degree`. Each thread has its own columns."""

    def work(span: slice) -> None:
        odd, even = _aligned_copy(first[:, span]), _aligned_copy(zeroth[:, span])
        recur(*arrays, odd, even, 2 / radius, radius - 1, degree - 1)
        first[:, span] = odd if degree % 2 else even

    width = first.shape[1]
    step = round_up(math.ceil(width / threads.count), DOUBLES)
    threads.feed(work, [slice(at, at + step) for at in range(0, width, step)], lambda _: None, brief=True)


def _aligned_copy(values: np.ndarray) -> np.ndarray:
    copy = aligned(values.shape, np.float64)
    copy[:] = values
    return copy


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
