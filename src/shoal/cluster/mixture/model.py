"""A mixture's parameters, and the form in which the kernel reads them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shoal.cluster.precision import SINGLE, squares_fit_single
from shoal.data.centers import round_up
from shoal.kernels.simd import TILE

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
#: The types whose covariances are matrices.
MATRICES = ("full", "tied")

#: Where whitening stretches a column by more than this, float32 sums lose the thinnest direction.
_MOST_STRETCH = 300


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def inverse_factors(covariances: np.ndarray, kind: str) -> np.ndarray:
    """Upper triangular U for which U Uᵀ is each inverse, in the shape of `covariances`.

    Raises LinAlgError unless they are positive definite.
    """
    if kind not in MATRICES:
        if not (covariances > 0).all():
            raise np.linalg.LinAlgError("a variance is not positive")
        return covariances**-0.5
    from scipy.linalg.lapack import dtrtri

    lower = np.linalg.cholesky(covariances).reshape(-1, *covariances.shape[-2:])
    return np.stack([dtrtri(each.T, overwrite_c=True)[0] for each in lower]).reshape(covariances.shape)


class Packed(NamedTuple):
    """The arguments of `kernels.mixture.sweep` that describe the model."""

    pivots: np.ndarray
    scales: np.ndarray
    panels: np.ndarray
    shifts: np.ndarray
    peaks: np.ndarray
    cutoffs: np.ndarray


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weights (k,), means (k, d), and covariances with their `inverse_factors`, shaped as in scikit-learn."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray
    _packed: dict[np.dtype, Packed] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, kind: str, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Mixture":
        return cls(kind, weights, means, covariances, inverse_factors(covariances, kind))

    @classmethod
    def of_cells(cls, centers: np.ndarray, deviations: np.ndarray | None = None) -> "Mixture":
        """A mixture whose likeliest component is the nearest centre, in units of the `deviations`."""
        k, d = centers.shape
        if deviations is None:
            deviations = np.full(d, np.ptp(centers, axis=0).max() or np.abs(centers).max() or 1.0)
        return cls.of("diag", np.full(k, 1 / k), centers, np.tile(deviations**2, (k, 1)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.kind, self.weights, self.means, self.covariances, self.factors)

    @property
    def n_parameters(self) -> int:
        k, d = self.means.shape
        triangle = d * (d + 1) // 2
        return (
            k * d + k - 1 + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[self.kind]
        )

    def diagonals(self, matrices: np.ndarray) -> np.ndarray:
        """(k, d): each component's diagonal of the covariances, or of anything in their shape."""
        if self.kind in MATRICES:
            matrices = matrices.diagonal(axis1=-2, axis2=-1)
        return np.broadcast_to(matrices[:, None] if self.kind == "spherical" else matrices, self.means.shape)

    @cached_property
    def peaks(self) -> np.ndarray:
        """Each component's weighted log-density at its own mean."""
        heights = np.log(self.diagonals(self.factors)).sum(axis=1) + np.log(np.maximum(self.weights, 1e-300))
        return heights - self.means.shape[1] / 2 * math.log(2 * math.pi)

    @cached_property
    def suits_single(self) -> bool:
        deviations = np.sqrt(self.diagonals(self.covariances))
        stretch = (deviations * self.diagonals(self.factors)).max()
        reach = np.abs(self.means).max(axis=0)
        return stretch < _MOST_STRETCH and squares_fit_single(deviations) and squares_fit_single(reach)

    def packed(self, dtype: np.dtype) -> Packed:
        if dtype not in self._packed:
            self._packed[dtype] = self._pack(dtype)
        return self._packed[dtype]

    def _pack(self, dtype: np.dtype) -> Packed:
        d = self.means.shape[1]
        pivots = self.means.astype(dtype)
        if self.kind in MATRICES:
            factors = self.factors.reshape(-1, d, d)
            # Zero columns go first, where the triangle is shortest and they cost least.
            padded = np.zeros((len(factors), d, round_up(d, TILE)), dtype)
            padded[:, :, -d:] = factors
            panels = padded.reshape(len(factors), d, -1, TILE).transpose(0, 2, 1, 3)
            scales, shifts = np.empty((0, d)), ((pivots - self.means).astype(dtype)[:, None] @ padded)[:, 0]
        else:
            panels, scales = np.empty((0, 0, d, TILE)), self.diagonals(self.factors)
            shifts = (pivots - self.means) * scales
        # All that is skipped weighs less than this share of the component.
        cutoffs = np.maximum(self.weights, 1e-100) * (1e-6 if dtype == SINGLE else 1e-12)
        parts = pivots, scales, panels, shifts, self.peaks - self.peaks.max(), cutoffs
        return Packed(*(np.array(part, dtype, order="C") for part in parts))

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """n rows, ordered by component, and those components."""
        k, d = self.means.shape
        counts = rng.multinomial(n, self.weights / self.weights.sum())
        rows = rng.standard_normal((n, d))
        roots = np.linalg.cholesky(self.covariances) if self.kind in MATRICES else np.sqrt(self.covariances)
        for j, part in enumerate(np.split(rows, np.cumsum(counts)[:-1])):
            root = roots if self.kind == "tied" else roots[j]
            part[:] = self.means[j] + (part @ root.T if self.kind in MATRICES else part * root)
        return rows, np.repeat(np.arange(k, dtype=np.int32), counts)
