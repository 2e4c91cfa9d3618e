"""Clustering and classification for arrays, files larger than memory and Spark.

Names load on first use, so that importing shoal costs nothing and Spark workers skip scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shoal.catalog import ESTIMATORS

if TYPE_CHECKING:
    from shoal.cluster.kmeans.estimator import KMeans as KMeans
    from shoal.estimator import load as load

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
