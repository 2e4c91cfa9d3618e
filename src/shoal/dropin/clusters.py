"""Fitted clusterings as small values, which travel to executors without scikit-learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pyspark.mllib.linalg import DenseMatrix, DenseVector

from shoal.checks import check_array, check_choice
from shoal.cluster.bisecting.tree import ClusterTree, LabelLeaf
from shoal.cluster.kmeans.passes import Label
from shoal.cluster.metric import METRICS, unit_length
from shoal.cluster.mixture.model import Mixture
from shoal.cluster.mixture.passes import Explain
from shoal.data.block import Block
from shoal.data.centers import Centers


def as_matrix(name: str, vectors: Any) -> np.ndarray:
    """Spark's vectors, or sequences of numbers, as the rows of a float64 array."""
    rows = [each.toArray() if hasattr(each, "toArray") else each for each in vectors]
    if len({np.shape(row) for row in rows}) != 1:
        raise ValueError(f"{name} must be one or more vectors of one length")
    check_array(name, matrix := np.array(rows, np.float64), (None, None))
    return matrix


@dataclass(frozen=True, eq=False)
class Centroids:
    """A k-means model or, with a tree whose leaves are the centres, a bisecting one."""

    centers: np.ndarray
    metric: str = "euclidean"
    tree: ClusterTree | None = None
    cost: float = 0.0
    n_iter: int = 0

    def __post_init__(self) -> None:
        check_choice("distanceMeasure", self.metric, METRICS)

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def n_features(self) -> int:
        return self.centers.shape[1]

    @cached_property
    def label(self) -> Label:
        return self._label(with_distance=False)

    @cached_property
    def costs(self) -> "Costs":
        return Costs(self._label(with_distance=True))

    def _label(self, with_distance: bool) -> Label:
        centers = Centers(unit_length(self.centers) if self.metric == "cosine" else self.centers)
        if self.tree is None:
            return Label(centers, self.metric, with_distance)
        return LabelLeaf(centers, self.metric, with_distance, tree=self.tree, leaves=self.tree.leaves())


@dataclass(frozen=True)
class Costs:
    """Each row's squared distance to its centre, or 1 - cos."""

    label: Label

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return {"cost": self.label(block)["distance"] ** (1 if self.label.metric == "cosine" else 2)}


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A mixture with full covariances."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    #: Whether Spark fitted it. Spark has no floor under its variances, and ignores directions that lack one.
    from_spark: bool = False
    log_likelihood: float = 0.0
    n_iter: int = 0

    @classmethod
    def of(cls, weights: Any, means: Any, covariances: Any, metadata: dict[str, Any]) -> "Gaussians":
        """From Spark's vectors and matrices, and the metadata that they were saved with."""
        means, weights = as_matrix("the means", means), np.array(weights, np.float64)
        covariances = np.array([each.toArray() for each in covariances], np.float64)
        check_array("the weights", weights, means.shape[:1])
        check_array("the covariances", covariances, (*means.shape, means.shape[1]))
        if weights.min() < 0:
            raise ValueError("a weight is negative")
        model = cls(weights, means, covariances, from_spark=metadata.get("fittedBy") != "shoal")
        _ = model.mixture  # Covariances that cannot be factorised are refused now, not in a job.
        return model

    @property
    def origin(self) -> dict[str, str]:
        """For the metadata of a saved model. Spark ignores it."""
        return {"fittedBy": "spark" if self.from_spark else "shoal"}

    def in_spark_types(self) -> list[tuple[DenseVector, DenseMatrix]]:
        d, pairs = self.n_features, zip(self.means.copy(), self.covariances, strict=True)
        return [(DenseVector(mean), DenseMatrix(d, d, matrix.flatten("F"))) for mean, matrix in pairs]

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    @cached_property
    def mixture(self) -> Mixture:
        parts = self.weights, self.means, self.covariances
        return _SparkMixture.reading(*parts) if self.from_spark else Mixture.of("full", *parts)

    def explain(self, *outputs: str) -> Explain:
        return Explain(self.mixture, outputs)


@dataclass(frozen=True, eq=False)
class _SparkMixture(Mixture):
    """Covariances as Spark means them: through the pseudo-inverse and the pseudo-determinant."""

    heights: np.ndarray

    @classmethod
    def reading(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "_SparkMixture":
        from scipy.linalg import rq

        d, (variances, axes) = means.shape[1], np.linalg.eigh(covariances)
        kept = variances > np.finfo(float).eps * d * variances[:, -1:].clip(0)
        variances = np.where(kept, variances, 1)
        factors = np.array([rq(root, mode="r") for root in axes * (kept / np.sqrt(variances))[:, None]])
        heights = np.log(weights.clip(1e-300)) - np.log(2 * np.pi * variances).sum(axis=1) / 2
        return cls("full", weights, means, covariances, factors, heights)

    @cached_property
    def peaks(self) -> np.ndarray:
        return self.heights

    @cached_property
    def suits_single(self) -> bool:
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*super().__reduce__()[1], self.heights)
