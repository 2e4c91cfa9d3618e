"""How each clustering method scores many values of k, and what work those values share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from shoal.cluster.kmeans.seeding import representative_sample, sample_size
from shoal.cluster.metric import in_metric
from shoal.data.block import Block
from shoal.data.dataset import Dataset, Result
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import sample_limit
from shoal.explain.chance import ENOUGH_ROWS, LEAST_GROUP
from shoal.explain.methods import check_clusterer, kind_of
from shoal.explain.silhouette import Distances
from shoal.kernels.draws import subseed

_FEW_LEVELS = 20
_LEAST_ISLAND = 10


def size_parameter(estimator: Any) -> str:
    return "n_components" if hasattr(estimator, "n_components") else "n_clusters"


def with_k(estimator: Any, k: int | str, **changes: Any) -> Any:
    return clone(estimator).set_params(**{size_parameter(estimator): k}, **changes)


@dataclass(frozen=True)
class Scored:
    scores: list[float]
    n_sampled: int
    #: The values of k whose scores cannot be trusted.
    unsound: tuple[int, ...] = ()
    #: Those that find a small group far from all others. Look-alikes would take it for a long tail.
    with_island: tuple[int, ...] = ()


class Judged(NamedTuple):
    score: float
    #: Whether the score comes from fitting, or setting aside, too few rows.
    is_unsound: bool
    has_island: bool = False


class Sweep:
    """One sample, on which an estimator is fitted for each of the ascending `ks`."""

    def __init__(self, estimator: Any, data: Dataset, ks: list[int]) -> None:
        self.estimator, self.data, self.ks = estimator, data, ks
        self.metric = getattr(estimator, "metric", "euclidean")
        size = min(max(sample_size(data, ks[-1]), 5000), max(sample_limit(data), 2 * ks[-1]))
        # With more rough centres than one, a far group might get its own, and then be drawn as thinly as any.
        sample = representative_sample(in_metric(data, self.metric), 1, self.seed("sweep"), size)
        if size < data.n_rows:  # A sample holds only as much evidence as it has rows.
            sample = replace(sample, weight=sample.weights / sample.weights.mean())
        self.sample = Block(sample.rows, weight=sample.weight)

    def each_fit(self, judge: Callable[[Any, Dataset], Result]) -> list[Result]:
        def fit_and_judge(rows: Dataset, k: int) -> Result:
            return judge(with_k(self.estimator, k, n_jobs=1).fit(rows), rows)

        with self.rows() as rows:
            return rows.each(fit_and_judge, self.ks[::-1])[::-1]  # The slowest go first.

    def scored(self, judged: list[Judged]) -> Scored:
        scores, *flags = zip(*judged, strict=True)
        return Scored(list(scores), len(self.sample), *(tuple(compress(self.ks, each)) for each in flags))

    def rows(self) -> Dataset:
        return MemoryDataset.of(self.sample, self.data.n_jobs)

    def distances(self) -> Distances:
        """Among the rows that judge every k. They are the same rows each time, so their luck cancels."""
        size = min(max(50 * self.ks[-1], 2000), 3000)
        with self.rows() as rows:
            size = len(self.sample) if len(self.sample) <= 1.25 * size else size
            judges = representative_sample(rows, 1, self.seed("judges"), size)
        return Distances(judges, cosine=self.metric == "cosine")

    def seed(self, use: str) -> int:
        return subseed(self.estimator.random_state, use)


def _ask(predict: Callable[[Dataset], np.ndarray], block: Block) -> np.ndarray:
    with MemoryDataset.of(block, n_jobs=1) as rows:
        return predict(rows)


def _judge(judges: Distances, n_rows: int, labels: np.ndarray, emphasis: np.ndarray | float = 1.0) -> Judged:
    sizes = np.bincount(labels, judges.block.weights)
    counts = np.maximum(np.bincount(labels), sizes * n_rows / sizes.sum())  # Of the data's `n_rows`.
    score = judges.silhouette(labels, emphasis)
    small = np.flatnonzero((counts >= _LEAST_ISLAND) & (sizes < sizes.max() / 20))
    has_island = False
    if len(small) and score > 0.7:
        widest = judges.table.max(where=labels[:, None] == labels, initial=0)
        gaps = (judges.table[labels == each][:, labels != each].min() for each in small)
        # Clusters of no width are mere codes.
        has_island = 1.5 * widest < max(gaps) < 1e6 * widest
    n_groups = int(np.count_nonzero(counts >= LEAST_GROUP))
    return Judged(score, len(labels) >= ENOUGH_ROWS and n_groups < 2, has_island)


def _silhouettes(estimator: Any, data: Dataset, ks: list[int]) -> Scored:
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()
    return sweep.scored(
        sweep.each_fit(lambda model, _: _judge(judges, data.n_rows, _ask(model.predict, judges.block)))
    )


def _silhouettes_of_cuts(estimator: Any, data: Dataset, ks: list[int]) -> Scored:
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()
    with sweep.rows() as rows:
        tree = with_k(estimator, ks[-1]).fit(rows)
    cuts = (tree.cut(min(k, len(tree.cluster_centers_))) for k in ks)
    return sweep.scored([_judge(judges, data.n_rows, _ask(cut.predict, judges.block)) for cut in cuts])


def _fuzzy_silhouettes(estimator: Any, data: Dataset, ks: list[int]) -> Scored:
    """Campello and Hruschka (2006): a row counts by the lead of its first membership over its second.

    Unlike the partition coefficient, this compares fits whose fuzziness m differs.
    """
    sweep = Sweep(estimator, data, ks)
    judges = sweep.distances()

    def score(model: Any, _: Dataset) -> Judged:
        memberships = _ask(model.predict_proba, judges.block)
        second, first = np.sort(memberships, axis=1)[:, -2:].T
        return _judge(
            judges, data.n_rows, memberships.argmax(axis=1).astype(np.int32), first - second + 1e-12
        )

    return sweep.scored(sweep.each_fit(score))


def _bics(estimator: Any, data: Dataset, ks: list[int]) -> Scored:
    """A component that shrinks onto one value, or onto a few rows, has a likelihood without bound."""
    sweep = Sweep(estimator, data, ks)
    if not data.schema.sparse:
        sweep.sample = replace(sweep.sample, rows=_blurred(sweep.sample.rows.to_dense(), sweep.seed("blur")))
    fewest = {"full": data.n_features + 2, "tied": 1}.get(estimator.covariance_type, 3)

    def judge(model: Any, rows: Dataset) -> Judged:
        counts = np.bincount(model.labels_[sweep.sample.weights > 0], minlength=model.n_components)
        return Judged(model.bic(rows), bool(((counts > 0) & (counts < fewest)).any()))

    return sweep.scored(sweep.each_fit(judge))


def _blurred(values: np.ndarray, seed: int) -> DenseRows:
    """Noise that fills the steps of each column with few values, such as a flag or a rating."""
    blurred, rng = values.copy(), np.random.default_rng(seed)
    for column in blurred.T:
        levels = np.unique(column)
        if 2 <= len(levels) <= min(_FEW_LEVELS, len(column) // 5):
            column += (
                rng.normal(size=len(column)) * np.median(np.diff(levels)) * (1 if len(levels) == 2 else 0.5)
            )
    return DenseRows(blurred)


def _gaps(estimator: Any, data: Dataset, ks: list[int]) -> Scored:
    gaps = with_k(estimator, "auto", max_clusters=ks[-1]).fit(data).gaps_
    return Scored([gaps.get(k, 0.0) for k in ks], data.n_rows)


@dataclass(frozen=True)
class Criterion:
    name: str
    #: What it measures, for a reader who has never met it.
    meaning: str
    score: Callable[[Any, Dataset, list[int]], Scored]
    #: Scores that lie this close give no reason to prefer either.
    tolerance: float = 0.02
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
        tolerance=6.0,
        higher_is_better=False,
        least_k=1,
        round_clusters=False,
    ),
    "SpectralClustering": Criterion(
        "spectral gap",
        "how much harder it would be to cut off one more cluster",
        _gaps,
        tolerance=0.2,
        round_clusters=False,
    ),
}


def criterion_for(estimator: Any) -> Criterion:
    check_clusterer(estimator, "estimator")
    return _CRITERIA[kind_of(estimator)]
