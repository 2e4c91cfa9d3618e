"""Bisecting k-means: grow the tree on a sample, then refine all its splits together on all the rows."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from shoal.cluster.bisecting.split import Leaf, Split, TwoMeans
from shoal.cluster.bisecting.tree import ClusterTree, Descend
from shoal.cluster.kmeans.passes import Totals
from shoal.cluster.kmeans.seeding import representative_sample, with_missed_rows
from shoal.cluster.metric import unit_length
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.kernels.draws import subseed
from shoal.progress import Watcher

#: Which leaf splits next: the one with the lowest key. Until a leaf's gain is known, its cost bounds it.
STRATEGIES: dict[str, Callable[[Leaf, Split | None], tuple[float, ...]]] = {
    "best_gain": lambda leaf, split: (-split.gain if split else -leaf.cost,),
    "biggest_inertia": lambda leaf, _: (-leaf.cost,),
    "largest_cluster": lambda leaf, _: (-leaf.size,),
    "by_level": lambda leaf, _: (leaf.depth, -leaf.size),
}
_MOST_PASSES = 10


@dataclass(frozen=True)
class Growth:
    tree: ClusterTree
    n_iter: int
    converged: bool = False


def fit_bisecting(
    data: Dataset,
    k: int,
    seed: int,
    strategy: str,
    least_size: float,
    two_means: TwoMeans,
    watch: Watcher | None,
) -> Growth:
    sample = representative_sample(data, k, seed, n_rough=16)
    if not sample.weights.all():
        sample = sample.take(np.flatnonzero(sample.weights))
    n_splits, stopped = -1, False
    while True:
        n_before = n_splits
        for n_splits, snapshot in enumerate(_grow(sample, seed, strategy, least_size, two_means)):
            is_news = n_splits > max(n_before, 0)
            stopped = is_news and watch is not None and watch(Growth(snapshot(), n_splits))
            if stopped or n_splits == k - 1:
                break
        tree = snapshot()
        if stopped or n_splits == k - 1 or least_size or n_splits <= n_before:
            break
        # The sample ran out of distinct rows, but it may have missed rare ones.
        sample = with_missed_rows(data, sample, tree.centers[tree.leaves()], seed)
    tree, totals = _measure(data, tree)
    if stopped:
        return Growth(tree, n_splits)
    for n_iter in range(n_splits + 1, n_splits + _MOST_PASSES + 1):
        cost = tree.cost
        tree, totals = _refine(data, tree, totals, two_means.spherical)
        growth = Growth(tree, n_iter, converged=cost - tree.cost <= 10 * two_means.tol * cost)
        if (watch is not None and watch(growth)) or growth.converged:
            break
    return growth


def _grow(
    sample: Block, seed: int, strategy: str, least_size: float, two_means: TwoMeans
) -> Iterator[Callable[[], ClusterTree]]:
    """Split while any leaf can be split. Before each split, yield a function that builds the tree so far."""
    key = STRATEGIES[strategy]
    total = sample.rows.sums_by_label(sample.weights, np.zeros(len(sample), np.int32), 1)
    new = [Leaf(sample, (unit_length(total) if two_means.spherical else total / sample.weights.sum())[0])]
    nodes: list[tuple[np.ndarray, float, float]] = []
    splits: list[int] = []
    waiting: list[tuple[tuple[float, ...], int, Leaf, Split | None]] = []

    def snapshot() -> ClusterTree:
        centers, sizes, costs = map(np.array, zip(*nodes, strict=True))
        return ClusterTree(centers, np.array(splits, np.int64), sizes, costs)

    while new:
        for leaf in new:
            if leaf.size >= least_size:
                heapq.heappush(waiting, (key(leaf, None), len(nodes), leaf, None))
            nodes.append((leaf.center, leaf.size, leaf.cost))
        yield snapshot
        new = []
        while waiting and not new:
            _, node, leaf, split = heapq.heappop(waiting)
            if split:
                splits.append(node)
                new = two_means.finish(leaf, split).children(leaf)
            elif split := two_means.propose(leaf, subseed(seed, "split", node)):
                heapq.heappush(waiting, (key(leaf, split), node, leaf, split))


def _measure(data: Dataset, tree: ClusterTree) -> tuple[ClusterTree, Totals]:
    totals = data.run(Descend(Centers(tree.centers), tree.first_child))
    return tree.measured(totals), totals


def _refine(data: Dataset, tree: ClusterTree, totals: Totals, spherical: bool) -> tuple[ClusterTree, Totals]:
    """Move every node to its rows' mean. A split's move shifts rows below it, so keep only what helps."""
    if not totals.counts.all():
        return tree, totals
    means = unit_length(totals.sums) if spherical else totals.sums / totals.weights[:, None]
    if (np.square(means - tree.centers).sum(axis=1) * tree.sizes <= 1e-20 * tree.costs).all():
        return tree, totals
    moved, moved_totals = _measure(data, replace(tree, centers=means))
    return (moved, moved_totals) if moved.cost < tree.cost and moved_totals.counts.all() else (tree, totals)
