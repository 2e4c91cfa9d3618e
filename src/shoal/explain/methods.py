"""What to tell a reader about each clustering method."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Method:
    name: str
    how: str
    #: The fitted attribute that a callback is told, what it is called, and which way it should go.
    attribute: str
    objective: str
    trend: str


_COST = (
    "inertia_",
    "cost",
    "The cost is the rows’ total squared distance to their centres, so lower is better.",
)

_METHODS = {
    "KMeans": Method(
        "k-means",
        "It puts each row with the nearest of several centres, moves each centre to the middle of its rows, "
        "and repeats.",
        *_COST,
    ),
    "BisectingKMeans": Method(
        "bisecting k-means",
        "It starts with all the rows together, and splits one cluster in two at a time.",
        *_COST,
    ),
    "GaussianMixture": Method(
        "a Gaussian mixture",
        "It fits overlapping bell-shaped clouds, and puts each row with the cloud that most likely gave it.",
        "log_likelihood_",
        "mean log-likelihood",
        "The log-likelihood says how well the clouds explain the rows, so higher is better.",
    ),
    "FuzzyCMeans": Method(
        "fuzzy c-means",
        "It shares each row among several centres by nearness. This page counts a row with its nearest.",
        "objective_",
        "cost",
        "The cost is the rows’ squared distance to the centres that share them, so lower is better.",
    ),
    "SpectralClustering": Method(
        "spectral clustering",
        "It links each row to its nearest neighbours, and cuts where the links are fewest.",
        "gap_",
        "spectral gap",
        "Each step tries another way to link the rows, and the widest gap marks the cleanest cut.",
    ),
    "PowerIterationClustering": Method(
        "power iteration clustering",
        "It lets values flow along the edges until closely linked vertices agree, and groups those that do.",
        "change_",
        "change",
        "The change is how far the values have still to move, so it should fall towards zero.",
    ),
}


def kind_of(estimator: Any) -> str:
    """The name of the shoal class that an estimator is or extends, or else of its own class."""
    ours = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith("shoal."))
    return next(ours, type(estimator)).__name__


def check_clusterer(model: Any, name: str = "model", graphs: bool = False) -> None:
    if not hasattr(model, "_require_fit") or kind_of(model) not in _METHODS:
        given = f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"
        raise ValueError(f"{name} must be one of shoal's clustering estimators, not a {given}")
    if not (graphs or hasattr(model, "predict")):
        raise ValueError(f"{name} must cluster rows of numbers, and {kind_of(model)} clusters a graph")


def method_of(estimator: Any) -> Method:
    return _METHODS[kind_of(estimator)]
