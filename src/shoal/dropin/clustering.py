"""MLlib's four clustering methods, as calls to shoal's."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import shoal
from shoal.checks import check_array, check_choice, check_count, check_number
from shoal.cluster.metric import METRICS, distances_from, unit_length
from shoal.dropin.clusters import Centroids, Gaussians
from shoal.dropin.rows import Training, seed_of
from shoal.progress import Progress

_STARTS = {"k-means||": "auto", "random": "random"}
#: The floor under a given mixture's variances, as a share of them: too low to part from MLlib's steps.
_GIVEN_FLOOR = 1e-10

# MLlib's programs set a number of iterations, and expect to reach it.
warnings.filterwarnings("ignore", "the fit had not settled", module=__name__)


@dataclass
class _UntilStill:
    """MLlib's rule: stop once no centre moves by more than `epsilon`."""

    epsilon: float
    metric: str
    centers: np.ndarray | None

    def __call__(self, progress: Progress) -> bool:
        before, self.centers = self.centers, progress.model.cluster_centers_.copy()
        if before is None or not progress.model.cluster_sizes_.all():
            return False
        steps = distances_from(np.square(self.centers - before).sum(axis=1), self.metric)
        return bool(steps.max() <= self.epsilon)


def kmeans(
    training: Training,
    k: int,
    max_iter: int,
    mode: str,
    epsilon: float,
    metric: str,
    seed: int | None,
    start: np.ndarray | None = None,
    runs: int = 1,
) -> Centroids:
    k, max_iter = check_count("k", k), check_count("the number of iterations", max_iter, least=0)
    epsilon, runs = check_number("the tolerance", epsilon), check_count("runs", runs)
    check_choice("the initialization mode", mode, _STARTS)
    check_choice("distanceMeasure", metric, METRICS)
    model = shoal.KMeans(k, n_init=runs, max_iter=max(max_iter, 1), metric=metric, random_state=seed_of(seed))
    if start is not None:
        _require_k(len(start), k)
        start = unit_length(start) if metric == "cosine" else start
    init = _STARTS[mode] if start is None else start
    # A callback that stops one run would stop them all, so several runs use shoal's own rule.
    several = start is None and runs > 1
    searched = start is None and mode == "k-means||"
    model.set_params(
        init=init,
        tol=min(epsilon, 1e-4) if searched or several else 0.0,
        callback=None if several else _UntilStill(epsilon, metric, start),
    )
    with training.open() as data:
        if start is None:
            model.set_params(n_clusters=min(k, data.n_rows))
        else:
            check_array("initialModel", start, (k, data.n_features))
            if max_iter == 0:
                return Centroids(start, metric, cost=-model.from_centers(start, metric=metric).score(data))
        model.fit(data)
    centers = model.cluster_centers_[model.cluster_sizes_ > 0] if start is None else model.cluster_centers_
    return Centroids(centers, metric, cost=model.inertia_, n_iter=model.n_iter_)


def bisecting(
    training: Training, k: int, max_iter: int, least_size: float, metric: str, seed: int | None
) -> Centroids:
    k, max_iter = check_count("k", k), check_count("the number of iterations", max_iter)
    least_size = check_number("minDivisibleClusterSize", least_size, above=True)
    check_choice("distanceMeasure", metric, METRICS)
    if training.weight and least_size != 1:
        raise ValueError(
            "minDivisibleClusterSize counts rows, and with weightCol shoal measures clusters by weight; "
            "leave out one of the two"
        )
    with training.open() as data:
        least_rows = math.ceil(least_size if least_size >= 1 else least_size * data.n_rows)
        model = shoal.BisectingKMeans(
            min(k, data.n_rows),
            bisecting_strategy="by_level",
            min_divisible_size=least_rows if least_rows > 1 else 0,
            n_init=1,
            max_iter=max_iter,
            metric=metric,
            random_state=seed_of(seed),
        ).fit(data)
    return Centroids(model.cluster_centers_, metric, model.tree_, model.inertia_, max_iter)


def mixture(
    training: Training, k: int, max_iter: int, tol: float, seed: int | None, start: Gaussians | None = None
) -> Gaussians:
    """MLlib's tolerance is on the total log-likelihood, and shoal's on the mean."""
    k, max_iter = check_count("k", k), check_count("the number of iterations", max_iter, least=0)
    tol = check_number("the tolerance", tol)
    model = shoal.GaussianMixture(k, max_iter=max_iter, random_state=seed_of(seed))
    if start is not None:
        _require_k(start.k, k)
        model.set_params(**_mixture_start(start))
    with training.open() as data:
        weight = data.total_weight
        model.set_params(tol=tol / (weight or 1)).fit(data)
    parts = model.weights_, model.means_, model.covariances_
    return Gaussians(*parts, log_likelihood=model.log_likelihood_ * weight, n_iter=model.n_iter_)


def _mixture_start(start: Gaussians) -> dict[str, np.ndarray]:
    variances = start.weights @ start.covariances.diagonal(axis1=1, axis2=2)
    # In a constant column, Spark leaves only the rounding of the squared mean.
    varying = variances > 1e-13 * np.square(start.means).max(axis=0)
    floor = _GIVEN_FLOOR * np.where(varying, variances, max(variances.max(), np.square(start.means).max(), 1))
    return {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(start.covariances + np.diag(floor)),
        "reg_covar": floor,
    }


def power_iteration(edges: Any, k: int, max_iter: int, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's id and cluster. MLlib takes no seed here, and gives the same result every time."""
    check_choice("initMode", mode, ("random", "degree"))
    k, max_iter = check_count("k", k), check_count("the number of iterations", max_iter, least=0)
    model = shoal.PowerIterationClustering(k, init=mode, max_iter=max(max_iter, 1), random_state=0).fit(edges)
    return model.ids_, model.labels_


def _require_k(given: int, k: int) -> None:
    if given != k:
        raise ValueError(f"initialModel has {given} clusters, but k is {k}")
