"""Scores of a clustering that need no true labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.checks import check_choice, check_count, seed_from
from shoal.cluster.metric import METRICS
from shoal.data.block import Block, Sums
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import gather, sample_limit
from shoal.data.threads import serial_blas
from shoal.explain.labels import labelled, labels_of
from shoal.explain.silhouette import At, check_label_count, cosine_silhouettes, euclidean_silhouettes

_MOST_EXACT_ROWS = 1_000_000
_MOST_SHUFFLED_ROWS = 10_000_000


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> float:
    """The mean silhouette: near 1 when rows lie far nearer to their own cluster than to the next, 0 when not.

    Parameters
    ----------
    X : array, sparse matrix, table, scan or Spark DataFrame
    labels : array of shape (n_rows,), the name of one of X's columns, or a fitted clustering model
    metric : "euclidean" or "cosine"
    sample_size : int or None
        Score this many rows, drawn evenly, among themselves. None scores every row against every other.
        By Euclidean distance that takes time as their square, and over a million rows are refused.
    random_state : int, NumPy generator or None
        An integer draws the rows that scikit-learn draws, on up to ten million rows.
    n_jobs : int or None

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [9], [10]], ["a", "a", "b", "b"]), 3)
    0.889
    """
    check_choice("metric", metric, METRICS)
    with labelled(X, labels, n_jobs) as (data, k):
        if sample_size is None or check_count("sample_size", sample_size, least=3) >= data.n_rows:
            scores, weights = _exact(data, k, metric)
        else:
            with MemoryDataset.of(_sample(data, sample_size, random_state), n_jobs) as sample:
                scores, weights = _exact(sample, k, metric)
    return float(np.average(scores, weights=weights))


def silhouette_samples(
    X: Any, labels: Any, *, metric: str = "euclidean", n_jobs: int | None = None
) -> np.ndarray:
    """Each row's silhouette, as an array in the rows' order. The parameters are `silhouette_score`'s."""
    check_choice("metric", metric, METRICS)
    with labelled(X, labels, n_jobs) as (data, k):
        return _exact(data, k, metric)[0]


def _exact(data: Dataset, k: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    if metric != "cosine" and data.n_rows > _MOST_EXACT_ROWS:
        raise ValueError(
            f"an exact silhouette compares every pair of rows, and takes up to {_MOST_EXACT_ROWS:,} rows, "
            f"not {data.n_rows:,}; use silhouette_score with a sample_size such as 20000"
        )
    with serial_blas():
        return (cosine_silhouettes if metric == "cosine" else euclidean_silhouettes)(data, k)


def _sample(data: Dataset, size: int, random_state: Any) -> Block:
    if size > (limit := min(sample_limit(data), _MOST_EXACT_ROWS)):
        raise ValueError(f"sample_size={size} is too large to hold and compare; choose {limit} or fewer")
    seed = seed_from(random_state)
    if data.n_rows <= _MOST_SHUFFLED_ROWS:
        positions = np.random.RandomState(seed % 2**32).permutation(data.n_rows)[:size]
    else:
        positions = np.random.default_rng(seed).choice(data.n_rows, size, replace=False)
    return gather(data, At(np.sort(positions)))


def davies_bouldin_score(X: Any, labels: Any, *, n_jobs: int | None = None) -> float:
    """How like its likest neighbour each cluster is, on average (Davies and Bouldin 1979). Lower is better.

    X and `labels` are as in `silhouette_score`. It takes two passes over all the rows.

    >>> round(davies_bouldin_score([[0], [1], [9], [10]], [0, 0, 1, 1]), 3)
    0.111
    """
    sizes, means, distances, _ = _spread(X, labels, n_jobs)
    radii, centers = distances / sizes, Centers(means)
    likeness = np.empty(len(means))
    for first in range(0, len(means), 256):
        span = np.s_[first : first + 256]
        gaps = np.sqrt(DenseRows(means[span]).squared_distances(centers))
        likeness[span] = ((radii[span, None] + radii) / np.where(gaps > 0, gaps, np.inf)).max(axis=1)
    return float(likeness.mean())


def calinski_harabasz_score(X: Any, labels: Any, *, n_jobs: int | None = None) -> float:
    """The variance between clusters over that within them (Caliński and Harabasz 1974). Higher is better.

    X and `labels` are as in `silhouette_score`. It takes two passes over all the rows.

    >>> calinski_harabasz_score([[0], [1], [9], [10]], [0, 0, 1, 1])
    162.0
    """
    sizes, means, _, squares = _spread(X, labels, n_jobs)
    between = sizes @ np.square(means - np.average(means, axis=0, weights=sizes)).sum(axis=1)
    within, k = squares.sum(), len(sizes)
    return float(between * (sizes.sum() - k) / (within * (k - 1))) if within > 0 else 1.0


def _spread(X: Any, labels: Any, n_jobs: int | None) -> tuple[np.ndarray, ...]:
    """For each cluster with rows: its size, its mean, and its rows' total distance and squared distance."""
    with labelled(X, labels, n_jobs) as (data, k):
        data.require_memory(32 * k * data.n_features, f"the means of {k:,} clusters", "use fewer labels")
        totals = data.run(SumRows(k))
        check_label_count(totals.sizes, data.n_rows)
        used, means = totals.sizes > 0, totals.means
        spread = data.run(_MeasureSpread(Centers(means)))
    return totals.sizes[used], means[used], spread.distances[used], spread.squares[used]


@dataclass
class RowSums(Sums):
    sizes: np.ndarray
    sums: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.where(self.sizes > 0, self.sizes, 1)[:, None]


@dataclass(frozen=True)
class SumRows:
    k: int

    def __call__(self, block: Block) -> RowSums:
        labels, weights = labels_of(block), block.weights
        return RowSums(
            np.bincount(labels, weights, self.k), block.rows.sums_by_label(weights, labels, self.k)
        )


@dataclass
class _Spread(Sums):
    distances: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class _MeasureSpread:
    means: Centers

    def __call__(self, block: Block) -> _Spread:
        labels, k = labels_of(block), len(self.means)
        squared = block.rows.squared_distances_by_label(self.means, labels)
        return _Spread(
            *(np.bincount(labels, block.weights * each, k) for each in (np.sqrt(squared), squared))
        )
