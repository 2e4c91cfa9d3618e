"""Mahout's iteration, for both of its k-means: shoal's fuzzy pass under Mahout's rule."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shoal.cluster.fuzzy.passes import Rule, Weigh
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.mahout.clusters import MEASURES, Cluster


def rule_of(measure: str, m: float | None) -> Rule:
    """Mahout puts the measure's distance, squared or not, in Bezdek's formula, and weighs by u, not u**m."""
    return Rule(math.inf if m is None else 2 / (m - 1), bezdek=False, measure=MEASURES[measure], zero=1e-10)


def iterations(data: Dataset, clusters: list[Cluster], rule: Rule, delta: float) -> Iterator[list[Cluster]]:
    """The clusters after each iteration, until all have converged."""
    while True:
        centers = Centers(np.array([cluster.center for cluster in clusters]))
        totals = data.run(Weigh(centers, rule, with_squares=True))
        results = zip(clusters, totals.masses, centers.values + totals.steps, totals.radii, strict=True)
        clusters = [_updated(*result, rule, delta) for result in results]
        yield clusters
        if all(cluster.converged for cluster in clusters):
            return


def _updated(
    old: Cluster, mass: float, mean: np.ndarray, radius: np.ndarray, rule: Rule, delta: float
) -> Cluster:
    if mass == 0:
        return replace(old, converged=True)
    return replace(
        old,
        center=mean,
        radius=radius if mass > 1 else old.radius,
        observations=int(mass),
        total_observations=old.total_observations + int(mass),
        converged=bool(rule.distances(DenseRows(mean[None]), Centers(old.center[None]))[0, 0] <= delta),
    )
