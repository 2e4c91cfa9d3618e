"""How each clustering method scores many values of k, and what work those values share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from shoal.cluster.kmeans.seeding import representative_sample, sample_size
from shoal.cluster.metric import in_metric
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import sample_limit
from shoal.explain.methods import check_clusterer, kind_of
from shoal.explain.silhouette import Distances
from shoal.kernels.draws import subseed


def size_parameter(estimator: Any) -> str:
    return "n_components" if hasattr(estimator, "n_components") else "n_clusters"


def with_k(estimator: Any, k: int | str, **changes: Any) -> Any:
    return clone(estimator).set_params(**{size_parameter(estimator): k}, **changes)


class Sweep:
    """One sample, on which an estimator is fitted for each of the ascending `ks`."""

    def __init__(self, estimator: Any, data: Dataset, ks: list[int]) -> None:
        self.estimator, self.data, self.ks = estimator, data, ks
        self.metric = getattr(estimator, "metric", "euclidean")
        size = min(max(sample_size(data, ks[-1]), 5000), max(sample_limit(data), 2 * ks[-1]))
        sample = representative_sample(in_metric(data, self.metric), ks[-1], self._seed("sweep"), size)
        if len(sample) < data.n_rows:  # A sample holds only as much evidence as it has rows.
            sample = replace(sample, weight=sample.weights / sample.weights.mean())
        self.sample = Block(sample.rows, weight=sample.weight)

    def each_fit(self, score: Callable[[Any, Dataset], float]) -> list[float]:
        def fit_and_score(rows: Dataset, k: int) -> float:
            return score(with_k(self.estimator, k, n_jobs=1).fit(rows), rows)

        with self.rows() as rows:
            return rows.each(fit_and_score, self.ks[::-1])[::-1]

    def rows(self) -> Dataset:
        return MemoryDataset.of(self.sample, self.data.n_jobs)

    def distances(self) -> Distances:
        """Among the rows that judge every k. They are the same rows each time, so their luck cancels."""
        size = min(max(50 * self.ks[-1], 2000), 3000)
        with self.rows() as rows:
            size = len(self.sample) if len(self.sample) <= 1.25 * size else size
            judges = representative_sample(rows, self.ks[-1], self._seed("judges"), size)
        return Distances(judges, cosine=self.metric == "cosine")

    def _seed(self, use: str) -> int:
        return subseed(self.estimator.random_state, use)


def _ask(predict: Callable[[Dataset], np.ndarray], block: Block) -> np.ndarray:
    with MemoryDataset.of(block, n_jobs=1) as rows:
        return predict(rows)


def _silhouettes(estimator: Any, data: Dataset, ks: list[int]) -> tuple[list[float], int]:
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()
    return sweep.each_fit(lambda model, _: judges.silhouette(_ask(model.predict, judges.block))), len(
        sweep.sample
    )


def _silhouettes_of_cuts(estimator: Any, data: Dataset, ks: list[int]) -> tuple[list[float], int]:
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()
    with sweep.rows() as rows:
        tree = with_k(estimator, ks[-1]).fit(rows)
    cuts = [tree.cut(min(k, len(tree.cluster_centers_))) for k in ks]
    return [judges.silhouette(_ask(cut.predict, judges.block)) for cut in cuts], len(sweep.sample)


def _fuzzy_silhouettes(estimator: Any, data: Dataset, ks: list[int]) -> tuple[list[float], int]:
    """Campello and Hruschka (2006): a row counts by the lead of its first membership over its second.

    Unlike the partition coefficient, this compares fits whose fuzziness m differs.
    """
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()

    def score(model: Any, _: Dataset) -> float:
        memberships = _ask(model.predict_proba, judges.block)
        second, first = np.sort(memberships, axis=1)[:, -2:].T
        return judges.silhouette(memberships.argmax(axis=1).astype(np.int32), first - second + 1e-12)

    return sweep.each_fit(score), len(sweep.sample)


def _bics(estimator: Any, data: Dataset, ks: list[int]) -> tuple[list[float], int]:
    sweep = Sweep(estimator, data, ks)
    return sweep.each_fit(lambda model, rows: model.bic(rows)), len(sweep.sample)


def _gaps(estimator: Any, data: Dataset, ks: list[int]) -> tuple[list[float], int]:
    gaps = with_k(estimator, "auto", max_clusters=ks[-1]).fit(data).gaps_
    return [gaps.get(k, 0.0) for k in ks], data.n_rows


@dataclass(frozen=True)
class Criterion:
    name: str
    #: What it measures, for a reader who has never met it.
    meaning: str
    #: The score of each k, and the number of rows behind them.
    scores: Callable[[Any, Dataset, list[int]], tuple[list[float], int]]
    higher_is_better: bool = True
    least_k: int = 2
    #: Whether the method finds only round clusters, which silhouettes judge fairly.
    round_clusters: bool = True


_NEARER = "how much nearer rows are to their own cluster than to the next one"

_CRITERIA = {
    "KMeans": Criterion("silhouette", _NEARER, _silhouettes),
    "BisectingKMeans": Criterion("silhouette", _NEARER, _silhouettes_of_cuts),
    "FuzzyCMeans": Criterion("fuzzy silhouette", _NEARER, _fuzzy_silhouettes),
    "GaussianMixture": Criterion(
        "BIC",
        "how poorly the clusters fit the rows, plus a charge for each extra cluster",
        _bics,
        higher_is_better=False,
        least_k=1,
        round_clusters=False,
    ),
    "SpectralClustering": Criterion(
        "spectral gap",
        "how much harder it would be to cut off one more cluster",
        _gaps,
        round_clusters=False,
    ),
}


def criterion_for(estimator: Any) -> Criterion:
    check_clusterer(estimator, "estimator")
    return _CRITERIA[kind_of(estimator)]
