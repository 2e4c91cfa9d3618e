"""`pyspark.mllib.clustering`, whose documentation describes the arguments."""

from array import array
from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.mllib import clustering as spark
from pyspark.mllib.linalg import DenseVector, MatrixUDT, VectorUDT
from pyspark.mllib.stat.distribution import MultivariateGaussian
from pyspark.sql.types import DoubleType, IntegerType

from shoal.dropin import clustering
from shoal.dropin.bisecting_files import read_bisecting, write_bisecting
from shoal.dropin.clusters import Centroids, Gaussians, as_matrix
from shoal.dropin.folders import Folder, columns, in_order
from shoal.dropin.passthrough import missing_names
from shoal.dropin.rows import Training, answer

__getattr__ = missing_names(__name__)

_PACKAGE = "org.apache.spark.mllib.clustering"


class _CenteredModel:
    _model: Centroids

    @classmethod
    def _of(cls, model: Centroids) -> Self:
        made = cls.__new__(cls)
        made._model = model
        return made

    @property
    def clusterCenters(self) -> list[np.ndarray]:
        return list(self._model.centers.copy())

    centers = clusterCenters

    @property
    def k(self) -> int:
        return self._model.k

    def predict(self, x: Any) -> Any:
        """The cluster of a vector, or an RDD of them for an RDD."""
        return answer(self._model.label, self._model.n_features, x)

    def computeCost(self, rdd: Any) -> float:
        """The sum of the squared distances to the centres, or of 1 - cos."""
        costs = answer(self._model.costs, self._model.n_features, rdd)
        return float(costs.sum() if isinstance(costs, RDD) else costs)


class KMeansModel(_CenteredModel, spark.KMeansModel):  # type: ignore[misc]
    """Unlike PySpark's, it remembers its distance measure."""

    def __init__(self, centers: Any, distanceMeasure: str = "euclidean") -> None:
        self._model = Centroids(as_matrix("centers", centers), distanceMeasure)

    def save(self, sc: Any, path: str) -> None:
        folder, model = Folder.of(sc, path), self._model
        facts = {"k": model.k, "distanceMeasure": model.metric, "trainingCost": model.cost}
        folder.write_metadata({"class": f"{_PACKAGE}.KMeansModel", "version": "2.0", **facts})
        rows = list(enumerate(map(DenseVector, model.centers)))
        folder.write_data(rows, columns(id=IntegerType(), point=VectorUDT()))

    @classmethod
    def load(cls, sc: Any, path: str) -> Self:
        folder = Folder.of(sc, path)
        with folder.reading(f"{_PACKAGE}.KMeansModel") as metadata:
            centers = [row.point for row in in_order(_k_rows(folder, metadata), "id")]
            return cls(centers, metadata.get("distanceMeasure", "euclidean"))


def _runs_in_fourth_place(train: Callable[..., KMeansModel]) -> Callable[..., KMeansModel]:
    """Before Spark 3, `runs` stood between `maxIterations` and `initializationMode`."""

    @wraps(train)
    def either_order(cls: type, *args: Any, **kwargs: Any) -> KMeansModel:
        if len(args) > 3 and isinstance(args[3], Integral):
            return train(cls, *args[:3], *args[4:], runs=args[3], **kwargs)
        return train(cls, *args, **kwargs)

    return either_order


class KMeans:
    @classmethod
    @_runs_in_fourth_place
    def train(
        cls,
        rdd: RDD,
        k: int,
        maxIterations: int = 100,
        initializationMode: str = "k-means||",
        seed: int | None = None,
        initializationSteps: int = 2,
        epsilon: float = 1e-4,
        initialModel: spark.KMeansModel | None = None,
        distanceMeasure: str = "euclidean",
        *,
        runs: int = 1,
    ) -> KMeansModel:
        """k-means. The cheapest of `runs` starts is kept."""
        if not isinstance(initialModel, spark.KMeansModel | None):
            raise TypeError(f"initialModel must be a KMeansModel, not {type(initialModel).__name__}")
        start = None if initialModel is None else as_matrix("initialModel", initialModel.clusterCenters)
        settings = k, maxIterations, initializationMode, epsilon, distanceMeasure, seed
        return KMeansModel._of(clustering.kmeans(Training(rdd), *settings, start, runs))


class BisectingKMeansModel(_CenteredModel):
    """`predict` descends the tree of splits. Its folder is the one that Spark's Scala API uses."""

    def computeCost(self, x: Any) -> float:
        return super().computeCost(x)

    def save(self, sc: Any, path: str) -> None:
        write_bisecting(Folder.of(sc, path), self._model)

    @classmethod
    def load(cls, sc: Any, path: str) -> Self:
        return cls._of(read_bisecting(Folder.of(sc, path)))


class BisectingKMeans:
    @classmethod
    def train(
        cls,
        rdd: RDD,
        k: int = 4,
        maxIterations: int = 20,
        minDivisibleClusterSize: float = 1.0,
        seed: int = -1888008604,
    ) -> BisectingKMeansModel:
        """Split level by level, larger clusters first."""
        settings = k, maxIterations, minDivisibleClusterSize, "euclidean", seed
        return BisectingKMeansModel._of(clustering.bisecting(Training(rdd), *settings))


class GaussianMixtureModel:
    def __init__(self, model: Gaussians) -> None:
        self._model = model

    @property
    def k(self) -> int:
        return self._model.k

    @property
    def weights(self) -> np.ndarray:
        return self._model.weights.copy()

    @property
    def gaussians(self) -> list[MultivariateGaussian]:
        return [MultivariateGaussian(mu, sigma) for mu, sigma in self._model.in_spark_types()]

    def predict(self, x: Any) -> Any:
        """The likeliest component of a vector, or an RDD of them for an RDD."""
        return answer(self._model.explain("prediction"), self._model.n_features, x)

    def predictSoft(self, x: Any) -> Any:
        """The probability of each component."""
        shares = answer(self._model.explain("probability"), self._model.n_features, x)
        return shares.map(partial(array, "d")) if isinstance(x, RDD) else shares

    def save(self, sc: Any, path: str) -> None:
        folder = Folder.of(sc, path)
        metadata = {"class": f"{_PACKAGE}.GaussianMixtureModel", "version": "1.0", "k": self.k}
        folder.write_metadata(metadata | self._model.origin)
        rows = [(weight, *each) for weight, each in zip(self.weights.tolist(), self.gaussians, strict=True)]
        folder.write_data(rows, columns(weight=DoubleType(), mu=VectorUDT(), sigma=MatrixUDT()))

    @classmethod
    def load(cls, sc: Any, path: str) -> Self:
        folder = Folder.of(sc, path)
        with folder.reading(f"{_PACKAGE}.GaussianMixtureModel") as metadata:
            rows = _k_rows(folder, metadata)
            weights, means, covariances = ([row[name] for row in rows] for name in ("weight", "mu", "sigma"))
            return cls(Gaussians.of(weights, means, covariances, metadata))


class GaussianMixture:
    @classmethod
    def train(
        cls,
        rdd: RDD,
        k: int,
        convergenceTol: float = 1e-3,
        maxIterations: int = 100,
        seed: int | None = None,
        initialModel: Any = None,
    ) -> GaussianMixtureModel:
        """Expectation-maximisation with full covariances. `initialModel` may be shoal's or PySpark's."""
        start = None
        if initialModel is not None:
            means, covariances = zip(*initialModel.gaussians, strict=True)
            start = Gaussians.of(initialModel.weights, means, covariances, {})
        fitted = clustering.mixture(Training(rdd), k, maxIterations, convergenceTol, seed, start)
        return GaussianMixtureModel(fitted)


class PowerIterationClusteringModel:
    def __init__(self, sc: Any, k: int, ids: np.ndarray, clusters: np.ndarray) -> None:
        self._sc, self._k, self._ids, self._clusters = sc, k, ids, clusters

    @property
    def k(self) -> int:
        return self._k

    def assignments(self) -> RDD:
        """An `Assignment(id, cluster)` for each vertex."""
        pairs = list(zip(self._ids.tolist(), self._clusters.tolist(), strict=True))
        return self._sc.parallelize(pairs).map(lambda pair: spark.PowerIterationClustering.Assignment(*pair))

    def save(self, sc: Any, path: str) -> None:
        folder = Folder.of(sc, path)
        name = f"{_PACKAGE}.PowerIterationClusteringModel"
        folder.write_metadata({"class": name, "version": "1.0", "k": self.k})
        folder.write_data(pa.table({"id": self._ids, "cluster": self._clusters}))

    @classmethod
    def load(cls, sc: Any, path: str) -> Self:
        folder = Folder.of(sc, path)
        with folder.reading(f"{_PACKAGE}.PowerIterationClusteringModel") as metadata:
            table = folder.data().toArrow()
            return cls(sc, metadata["k"], table["id"].to_numpy(), table["cluster"].to_numpy())


class PowerIterationClustering:
    Assignment = spark.PowerIterationClustering.Assignment

    @classmethod
    def train(
        cls, rdd: RDD, k: int, maxIterations: int = 100, initMode: str = "random"
    ) -> PowerIterationClusteringModel:
        """Communities in a graph whose rows are (i, j, similarity)."""
        ids, clusters = clustering.power_iteration(rdd, int(k), int(maxIterations), initMode)
        return PowerIterationClusteringModel(rdd.context, int(k), ids, clusters)


def _k_rows(folder: Folder, metadata: dict[str, Any]) -> list[Any]:
    if len(rows := folder.rows()) != metadata["k"]:
        raise ValueError(f"it has {len(rows)} of its {metadata['k']} clusters")
    return rows
