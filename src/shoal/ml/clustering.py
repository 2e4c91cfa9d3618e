"""`pyspark.ml.clustering`, whose documentation describes the Params."""

from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pyspark.ml import clustering as spark
from pyspark.ml.linalg import DenseVector, VectorUDT
from pyspark.ml.param import Param, Params
from pyspark.ml.stat import MultivariateGaussian
from pyspark.mllib import linalg as old
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, IntegerType, IntegralType

from shoal.data.block import RowFunction
from shoal.data.spark.selection import column_named
from shoal.dropin import clustering
from shoal.dropin.bisecting_files import read_bisecting, write_bisecting
from shoal.dropin.clusters import Centroids, Gaussians, as_matrix
from shoal.dropin.folders import Folder, columns, in_order
from shoal.dropin.passthrough import missing_names
from shoal.dropin.rows import Training
from shoal.ml.cluster_summaries import (
    BisectingKMeansSummary,
    ClusteringSummary,
    GaussianMixtureSummary,
    KMeansSummary,
)
from shoal.ml.saving import describe
from shoal.ml.stages import EstimatorStage, Stage, Summarized, nominal, vector_of

__getattr__ = missing_names(__name__)

_PACKAGE = "org.apache.spark.ml.clustering"


class _ClusteringModel(Summarized):
    _summary_type: ClassVar[type[ClusteringSummary]]

    def _training_summary(self, dataset: DataFrame) -> ClusteringSummary:
        return self._summary_type(self._with_every_output(), dataset)

    def _outputs(self) -> dict[str, dict[str, Any]]:
        return {"prediction": nominal(self._model.k)}


class _CenteredModel(_ClusteringModel):
    _model: Centroids

    def clusterCenters(self) -> list[np.ndarray]:
        return list(self._model.centers.copy())

    def _function(self, *outputs: str) -> RowFunction:
        return self._model.label


class KMeansModel(_CenteredModel, spark._KMeansParams):
    _spark_name, _summary_type = f"{_PACKAGE}.KMeansModel", KMeansSummary

    def _write(self, folder: Folder, class_name: str) -> None:
        super()._write(folder, class_name)
        rows = list(enumerate(map(DenseVector, self._model.centers)))
        folder.write_data(rows, columns(clusterIdx=IntegerType(), clusterCenter=VectorUDT()))

    @classmethod
    def _read(cls, folder: Folder, metadata: dict[str, Any]) -> Self:
        centers = [row.clusterCenter for row in in_order(folder.rows(), "clusterIdx")]
        metric = metadata["paramMap"].get("distanceMeasure", "euclidean")
        return cls(Centroids(as_matrix("the centres", centers), metric))


def _to_centers(model: Any) -> list[list[float]]:
    """Lists of numbers can be saved with the other Params."""
    centers = getattr(model, "clusterCenters", model)
    return as_matrix("initialModel", centers() if callable(centers) else centers).tolist()


class KMeans(EstimatorStage, spark._KMeansParams):
    """k-means. Beyond Spark's Params it has `initialModel`, so that a new fit keeps the cluster numbers."""

    initialModel: Param[list[list[float]]] = Param(
        Params._dummy(),
        "initialModel",
        "A k-means model, or its centres, to start from. It also gives k, if that is not set.",
        _to_centers,
    )

    def getInitialModel(self) -> list[list[float]] | None:
        """The centres to start from."""
        return self._value("initialModel")

    def _model_of(self, training: Training) -> KMeansModel:
        start = None if (centers := self.getInitialModel()) is None else np.array(centers)
        k = self.getK() if start is None or self.isSet(self.k) else len(start)
        settings = self.getMaxIter(), self.getInitMode(), self.getTol(), self.getDistanceMeasure()
        model = KMeansModel(clustering.kmeans(training, k, *settings, self.getSeed(), start))
        return model if k == self.getK() else model._set(k=k)


class BisectingKMeansModel(_CenteredModel, spark._BisectingKMeansParams):
    _spark_name, _summary_type = f"{_PACKAGE}.BisectingKMeansModel", BisectingKMeansSummary

    def computeCost(self, dataset: DataFrame) -> float:
        """The sum of the squared distances to the centres, or of 1 - cos."""
        costs = dataset.select(self._expressions(dataset, self._model.costs)["cost"].alias("cost"))
        return costs.agg(F.sum("cost")).collect()[0][0] or 0.0

    def _write(self, folder: Folder, class_name: str) -> None:
        super()._write(folder, class_name)
        write_bisecting(folder / "data", self._model)

    @classmethod
    def _read(cls, folder: Folder, metadata: dict[str, Any]) -> Self:
        return cls(read_bisecting(folder / "data"))


class BisectingKMeans(EstimatorStage, spark._BisectingKMeansParams):
    """Split level by level, larger clusters first."""

    def _model_of(self, training: Training) -> BisectingKMeansModel:
        settings = (
            self.getK(),
            self.getMaxIter(),
            self.getMinDivisibleClusterSize(),
            self.getDistanceMeasure(),
        )
        return BisectingKMeansModel(clustering.bisecting(training, *settings, self.getSeed()))


class GaussianMixtureModel(_ClusteringModel, spark._GaussianMixtureParams):
    _spark_name, _summary_type = f"{_PACKAGE}.GaussianMixtureModel", GaussianMixtureSummary
    _model: Gaussians

    @property
    def weights(self) -> list[float]:
        return self._model.weights.tolist()

    @property
    def gaussians(self) -> list[MultivariateGaussian]:
        return [MultivariateGaussian(mean.asML(), cov.asML()) for mean, cov in self._model.in_spark_types()]

    @property
    def gaussiansDF(self) -> DataFrame:
        schema = columns(mean=old.VectorUDT(), cov=old.MatrixUDT())
        return SparkSession.active().createDataFrame(self._model.in_spark_types(), schema)

    def predictProbability(self, value: Any) -> DenseVector:
        return DenseVector(self._answer(value, "probability"))

    def _outputs(self) -> dict[str, dict[str, Any]]:
        return {"probability": vector_of(self._model.k), **super()._outputs()}

    def _function(self, *outputs: str) -> RowFunction:
        return self._model.explain(*outputs)

    def _write(self, folder: Folder, class_name: str) -> None:
        folder.write_metadata(describe(self, folder, class_name) | self._model.origin)
        means, covariances = map(list, zip(*self._model.in_spark_types(), strict=True))
        schema = columns(
            weights=ArrayType(DoubleType(), containsNull=False),
            mus=ArrayType(old.VectorUDT()),
            sigmas=ArrayType(old.MatrixUDT()),
        )
        folder.write_data([(self.weights, means, covariances)], schema)

    @classmethod
    def _read(cls, folder: Folder, metadata: dict[str, Any]) -> Self:
        (row,) = folder.rows()
        return cls(Gaussians.of(row.weights, row.mus, row.sigmas, metadata))


class GaussianMixture(EstimatorStage, spark._GaussianMixtureParams):
    """Expectation-maximisation with full covariances."""

    def _model_of(self, training: Training) -> GaussianMixtureModel:
        settings = self.getK(), self.getMaxIter(), self.getTol(), self.getSeed()
        return GaussianMixtureModel(clustering.mixture(training, *settings))


class PowerIterationClustering(Stage, spark._PowerIterationClusteringParams):
    """Communities in a graph. As in Spark, it has no model."""

    def assignClusters(self, dataset: DataFrame) -> DataFrame:
        """The `id` and the `cluster` of each vertex."""
        edges = {}
        for role in "src", "dst":
            name = self._column(dataset, f"{role}Col")
            if not isinstance(kind := dataset.schema[name].dataType, IntegralType):
                raise ValueError(f"column {name!r} must hold whole numbers, not {kind.simpleString()} values")
            edges[role] = column_named(name).cast("long")
        if weight := self._column(dataset, "weightCol"):
            edges["weight"] = column_named(weight)
        graph = dataset.select(*(column.alias(role) for role, column in edges.items()))
        ids, clusters = clustering.power_iteration(graph, self.getK(), self.getMaxIter(), self.getInitMode())
        return dataset.sparkSession.createDataFrame(
            pa.table({"id": ids.astype(np.int64), "cluster": clusters})
        )
