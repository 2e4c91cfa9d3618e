"""Scores of a clustering, equal to scikit-learn's, for arrays, scanned files and Spark DataFrames."""

from shoal.explain.scores import (
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)

__all__ = ["calinski_harabasz_score", "davies_bouldin_score", "silhouette_samples", "silhouette_score"]
