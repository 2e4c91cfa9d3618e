"""What the clusterers with centres share, and those among them in which each row belongs to one centre."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from shoal.checks import check_array, check_choice
from shoal.cluster.base import Clusterer
from shoal.cluster.kmeans.passes import Distances, Label, Totals
from shoal.cluster.metric import METRICS, in_metric, unit_length
from shoal.data.block import Pass
from shoal.data.centers import Centers


class CenteredClusterer(Clusterer):
    metric: str
    cluster_centers_: np.ndarray

    def _centers(self) -> Centers:
        self._require_fit()
        # Users assign to cluster_centers_, and the kernels trust its shape.
        centers = Centers(self.cluster_centers_)
        check_array("cluster_centers_", centers.values, (None, self.n_features_in_))
        if self._spherical and abs(np.einsum("ij,ij->i", centers.values, centers.values) - 1).max() > 1e-6:
            return Centers(unit_length(centers.values))
        return centers

    def _check_stored(self) -> None:
        check_choice("metric", self.metric, METRICS)
        self._centers()

    def _cost(self, squared_distances: float) -> float:
        """A sum of squared distances in the metric's own terms: 1 - cos is half of one."""
        return float(squared_distances / 2 if self._spherical else squared_distances)

    @property
    def _spherical(self) -> bool:
        return self.metric == "cosine"


class HardClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CenteredClusterer):
    def predict(self, X: Any, return_distance: bool = False) -> Any:
        """Each row's cluster and, with `return_distance`, its distance to that cluster's centre.

        Data in memory gives an array, or a pair of them. A Spark DataFrame or a scan gives its rows, lazily,
        with the columns `prediction` and `distance` added.
        """
        return self._annotate(X, self._label(return_distance))

    def transform(self, X: Any) -> Any:
        """Each row's distance to every centre: Euclidean, or 1 - cos."""
        return self._annotate(X, Distances(self._centers(), self.metric))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X under this model, so that higher is better."""
        with self._reading(X, sample_weight=sample_weight) as data:
            return -self._cost(in_metric(data, self.metric).run(self._totals()).cost)

    def _label(self, with_distance: bool = False) -> Label:
        raise NotImplementedError

    def _totals(self) -> Pass[Totals]:
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
