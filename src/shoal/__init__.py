"""Clustering and classification for arrays, files larger than memory and Spark.

Names load on first use, so that importing shoal costs nothing and Spark workers skip scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shoal.catalog import ESTIMATORS

if TYPE_CHECKING:
    from shoal import metrics as metrics
    from shoal import plot as plot
    from shoal.classify.bayes.counts import BernoulliNB as BernoulliNB
    from shoal.classify.bayes.counts import MultinomialNB as MultinomialNB
    from shoal.classify.bayes.gaussian import GaussianNB as GaussianNB
    from shoal.classify.linear.logistic import LogisticRegression as LogisticRegression
    from shoal.classify.linear.svm import LinearSVC as LinearSVC
    from shoal.classify.trees.forest import RandomForestClassifier as RandomForestClassifier
    from shoal.classify.trees.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from shoal.cluster.bisecting.estimator import BisectingKMeans as BisectingKMeans
    from shoal.cluster.fuzzy.estimator import FuzzyCMeans as FuzzyCMeans
    from shoal.cluster.kmeans.estimator import KMeans as KMeans
    from shoal.cluster.mixture.estimator import GaussianMixture as GaussianMixture
    from shoal.cluster.power.estimator import PowerIterationClustering as PowerIterationClustering
    from shoal.cluster.spectral.estimator import SpectralClustering as SpectralClustering
    from shoal.data.files.scan import scan as scan
    from shoal.estimator import load as load
    from shoal.explain.choose import choose_k as choose_k
    from shoal.explain.report import report as report

__version__ = "0.1.0"

_HOMES = {
    **ESTIMATORS,
    "load": "shoal.estimator",
    "scan": "shoal.data.files.scan",
    "choose_k": "shoal.explain.choose",
    "report": "shoal.explain.report",
}
_MODULES = ["metrics", "plot"]

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"shoal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
