"""What a clustering model tells of its training rows. Each figure is computed when it is first read."""

from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from shoal.data.spark.selection import column_named


class ClusteringSummary:
    def __init__(self, model: Any, dataset: DataFrame) -> None:
        self._stage, self._dataset = model, dataset
        self.k: int = model._model.k
        self.numIter: int = model._model.n_iter
        self.featuresCol: str = model.getFeaturesCol()
        self.predictionCol: str = model.getPredictionCol()

    @cached_property
    def predictions(self) -> DataFrame:
        return self._stage.transform(self._dataset)

    @property
    def cluster(self) -> DataFrame:
        return self.predictions.select(column_named(self.predictionCol))

    @cached_property
    def clusterSizes(self) -> list[int]:
        """Counts of rows, whatever they weigh."""
        counts = {row[0]: row[1] for row in self.cluster.toDF("cluster").groupBy("cluster").count().collect()}
        return [counts.get(cluster, 0) for cluster in range(self.k)]


class KMeansSummary(ClusteringSummary):
    @property
    def trainingCost(self) -> float:
        """The cost of the final centres."""
        return self._stage._model.cost


class BisectingKMeansSummary(KMeansSummary):
    pass


class GaussianMixtureSummary(ClusteringSummary):
    @property
    def probabilityCol(self) -> str:
        return self._stage.getProbabilityCol()

    @property
    def probability(self) -> DataFrame:
        return self.predictions.select(column_named(self.probabilityCol))

    @property
    def logLikelihood(self) -> float:
        """The total under the final model."""
        return self._stage._model.log_likelihood
