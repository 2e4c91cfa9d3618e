"""k-means on an embedding, which ends both spectral and power iteration clustering."""

import numpy as np

from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.kmeans.seeding import plus_plus, representative_sample, thinned
from shoal.cluster.kmeans.swaps import merge_losses, search
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.kernels.draws import subseed

#: Along a smooth curve, such as a path's embedding, the centres creep, and the usual tolerance stops short.
_STOPPING = Stopping(max_iter=100, tol=1e-6)
_CENTERS_A_CLUSTER = 3


def embedded_centers(
    points: np.ndarray, masses: np.ndarray | None, k: int, seed: int, n_jobs: int | None
) -> np.ndarray:
    """Start with too many centres and merge them, which on an embedding beats several restarts."""
    seed, many = subseed(seed, "groups"), min(_CENTERS_A_CLUSTER * k, len(points))
    with MemoryDataset.of(Block(DenseRows(points), weight=masses), n_jobs) as data:
        sample = representative_sample(data, k, seed)
        with MemoryDataset.of(sample, n_jobs) as rows:
            fine = lloyd(rows, plus_plus(thinned(sample, k, seed, n_jobs), many, seed), Stopping(max_iter=3))
            start = search(rows, _merged(fine.centers.values, fine.totals.weights, k), spherical=False)
        return lloyd(data, start.centers.values, _STOPPING).centers.values


def _merged(centers: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Ward's method down to k centres. Pairs that are each other's cheapest partner merge side by side."""
    centers, weights = centers.copy(), np.maximum(weights, 1e-300)
    while len(centers) > k:
        losses, partners = merge_losses(Centers(centers), weights)
        kept, free = np.ones(len(centers), bool), np.ones(len(centers), bool)
        for j in np.argsort(losses, kind="stable")[: len(centers) - k].tolist():
            partner = partners[j]
            if free[j] and free[partner]:
                weights[partner] += weights[j]
                centers[partner] += (centers[j] - centers[partner]) * (weights[j] / weights[partner])
                kept[j] = False
            free[j] = free[partner] = False
        centers, weights = centers[kept], weights[kept]
    return centers


def in_order_of_appearance(points: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the points' labels, numbered so that equal groups get equal labels on any run."""
    labels = DenseRows(points).nearest(Centers(centers))
    firsts = np.full(len(centers), len(labels))
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    order = np.argsort(firsts, kind="stable")
    return centers[order], np.argsort(order).astype(np.int32)[labels]
