"""What each cluster is like: its size, and the columns that set it apart, in their own units."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from shoal.data.block import Block, Sums
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.sampling import gather, sample_limit
from shoal.explain.labels import Predicted, cluster_count, labels_of
from shoal.explain.methods import check_clusterer
from shoal.explain.silhouette import as_matrix
from shoal.explain.wording import amount, percent, shortened
from shoal.kernels.draws import subseed, uniform

#: Up to this many cells, medians are exact.
_SAMPLE_CELLS = 2_000_000
_ROWS_A_CLUSTER = 4000
#: A contrast of 0.25 means that a cluster's row beats another's five times in eight.
_LEAST_CONTRAST = 0.25
_FAIR_CONTRAST, _STRONG_CONTRAST = 0.35, 0.6
_MOST_TRAITS = 3


@dataclass(frozen=True)
class Trait:
    """A column that sets a cluster apart: its `statistic` there, and over all the rows."""

    column: str
    value: float
    overall: float
    #: "median"; "mean" for a column with many equal values; or "share" for one of zeros and ones.
    statistic: str
    #: As in `Profile.contrasts`.
    contrast: float

    @property
    def higher(self) -> bool:
        return self.contrast > 0

    @property
    def level(self) -> str:
        if self.statistic == "share":
            return "more often" if self.higher else "less often"
        return "fairly " * (abs(self.contrast) < _STRONG_CONTRAST) + ("high" if self.higher else "low")

    @property
    def figures(self) -> str:
        if self.statistic == "share":
            return f"{percent(self.value)} vs {percent(self.overall)}"
        digits = next((n for n in range(3, 16) if amount(self.value, n) != amount(self.overall, n)), 3)
        kind = "mean " * (self.statistic == "mean")
        return f"{kind}{amount(self.value, digits)} vs {amount(self.overall, digits)}"

    def __str__(self) -> str:
        return f"{self.level} {shortened(self.column)} ({self.figures})"


@dataclass(frozen=True)
class Cluster:
    number: int
    #: Its rows' count, or their total weight.
    size: float
    share: float
    traits: list[Trait]
    description: str


@dataclass(frozen=True)
class Profile:
    """The clusters' values in the original units. Tables are (k, d), and gaps count in none of them."""

    clusters: list[Cluster]
    columns: tuple[str, ...]
    means: np.ndarray = field(repr=False)
    #: None for sparse rows.
    medians: np.ndarray | None = field(repr=False)
    #: The statistic that suits each column, its value in each cluster, and its value over all the rows.
    statistics: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    overall: np.ndarray = field(repr=False)
    #: From -1, where all of a cluster's rows lie below all others, to 1 (Cliff's delta).
    contrasts: np.ndarray = field(repr=False)
    n_rows: int
    #: The rows of no weight, such as those too incomplete to label.
    unlabelled: int
    #: The rows behind the medians: all of them, or some of each cluster, weighted to stand for the rest.
    sample: Block = field(repr=False)

    def shown(self, value: float, column: int) -> str:
        return percent(value) if self.statistics[column] == "share" else amount(value, self.digits(column))

    def digits(self, column: int) -> int:
        """Three figures, or as many as tell the clusters apart, as in one town's latitudes."""
        low, high = np.fmin.reduce(self.values[:, column]), np.fmax.reduce(self.values[:, column])
        size = max(abs(low), abs(high))
        if not high - low > 1e-7 * size:
            return 3
        return max(int(np.floor(np.log10(size)) - np.floor(np.log10(high - low))) + 1, 3)

    def telling_columns(self, count: int) -> np.ndarray:
        """The places of the columns that differ most between clusters, with each cluster's own first."""
        strength = np.abs(self.contrasts)
        leading = np.isin(np.arange(len(self.columns)), strength[self.largest(count)].argmax(axis=1))
        spread = np.square(strength).mean(axis=0)
        chosen = np.lexsort((-spread, ~leading))[:count]
        return chosen[np.argsort(-spread[chosen], kind="stable")]

    def largest(self, count: int) -> np.ndarray:
        """The numbers, in order, of the `count` largest clusters."""
        return np.sort(np.argsort([-cluster.size for cluster in self.clusters], kind="stable")[:count])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        return {"clusters": [asdict(cluster) for cluster in self.clusters], "unlabelled": self.unlabelled}


def profile(model: Any, X: Any, *, sample_weight: Any = None) -> Profile:
    """Describe a fitted model's clusters on the rows of X, in two passes.

    X is an array, a table, a scan or a Spark DataFrame, in its original units. An open `Dataset` must be
    so too: the model's preparation of the columns is applied here.

    >>> import pandas as pd, shoal
    >>> people = pd.DataFrame({"age": [20, 22, 24, 26, 28, 60, 62, 64, 66]})
    >>> model = shoal.KMeans(2, init=[[20], [60]]).fit(people)
    >>> [(cluster.size, cluster.description) for cluster in profile(model, people).clusters]
    [(5, 'low age (24 vs 28)'), (4, 'high age (63 vs 28)')]
    """
    with with_clusters(model, X, sample_weight) as data:
        return describe(data, cluster_count(model))


@contextmanager
def with_clusters(model: Any, X: Any, sample_weight: Any, carry: Sequence[str] = ()) -> Iterator[Dataset]:
    """The rows in their original units, with their clusters as the target."""
    check_clusterer(model)
    request = model._fitted_request(sample_weight=sample_weight)
    request = replace(request, carry=tuple(dict.fromkeys([*request.carry, *carry])))
    with model._open(X, request) as data:
        yield data.derive(Predicted.by(model))


def describe(data: Dataset, k: int) -> Profile:
    totals = data.run(_Total(k))
    if not totals.sizes.any():
        raise ValueError("no row has both a label and a weight, so there is nothing to describe")
    sample = _sample(data, totals.counts)
    present = totals.sizes[:, None] - totals.gaps
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.where(present > 1e-12 * totals.sizes[:, None], totals.sums / present, np.nan)
        grand_means = totals.sums.sum(axis=0) / present.sum(axis=0)
        # A centred column's mean is zero but for rounding.
        grand_means[np.abs(grand_means) < 1e-6 * np.fmax.reduce(np.abs(means))] = 0
        ranks = _by_moments(sample, means, totals.sizes) if data.schema.sparse else _by_ranks(sample, k)
    by_median = ranks.statistics == "median"
    found = Profile(
        clusters=[],
        columns=data.schema.feature_names or tuple(f"x{j}" for j in range(data.n_features)),
        means=means,
        medians=None if data.schema.sparse else ranks.medians[:k],
        statistics=ranks.statistics,
        values=np.where(by_median, ranks.medians[:k], means),
        overall=np.where(by_median, ranks.medians[-1], grand_means),
        contrasts=ranks.contrasts,
        n_rows=data.n_rows,
        unlabelled=data.n_rows - int(totals.counts.sum()),
        sample=sample,
    )
    for number, size in enumerate(totals.sizes.tolist()):
        traits = _traits(found, number, totals.counts)
        words = ", ".join(map(str, traits)) or _middling(found, number, ranks.narrowness[number])
        share = size / float(totals.sizes.sum())
        size = int(size) if size.is_integer() else size
        found.clusters.append(Cluster(number, size, share, traits, words if size else "no rows"))
    return found


def _traits(found: Profile, number: int, counts: np.ndarray) -> list[Trait]:
    contrasts, values = found.contrasts[number], found.values[number]
    strength = np.abs(contrasts) * (contrasts * (values - found.overall) > 0)
    fewer = max(min(counts[number], counts.sum() - counts[number]), 1)
    # A contrast must beat chance and stand near the strongest, unless it is all but complete.
    near_strongest = max(min(strength.max(), _FAIR_CONTRAST), strength.max() / 2.5)
    least = min(max(_LEAST_CONTRAST, 1.5 / fewer**0.5, near_strongest), 0.9)
    return [
        Trait(
            found.columns[j],
            float(values[j]),
            float(found.overall[j]),
            str(found.statistics[j]),
            float(contrasts[j]),
        )
        for j in np.argsort(-strength, kind="stable")[:_MOST_TRAITS]
        if strength[j] >= least
    ]


def _middling(found: Profile, number: int, narrowness: np.ndarray) -> str:
    """For a cluster that is neither high nor low: the columns in which it keeps closest to the middle."""
    narrow = [j for j in np.argsort(-narrowness, kind="stable")[:2] if narrowness[j] > 0.5]
    words = [
        f"middling {shortened(found.columns[j])} ({found.shown(found.values[number, j], j)})" for j in narrow
    ]
    return ", ".join(words) or "no single column sets it apart"


@dataclass
class _Totals(Sums):
    #: Of the rows that have weight.
    counts: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    #: (k, d), or (k, 1) of zeros for sparse rows: the weight of the rows that lack each column.
    gaps: np.ndarray


@dataclass(frozen=True)
class _Total:
    k: int

    def __call__(self, block: Block) -> _Totals:
        rows, by_label = block.rows, (block.weights, labels_of(block), self.k)
        sums = rows.sums_by_label(*by_label)
        gaps = np.zeros((self.k, 1 if rows.sparse else rows.n_features))
        if np.isnan(sums).any():
            values = rows.to_dense()
            missing = np.isnan(values)
            sums = DenseRows(np.where(missing, 0, values)).sums_by_label(*by_label)
            gaps += DenseRows(missing.astype(rows.dtype)).sums_by_label(*by_label)
        counts, sizes = (
            np.bincount(by_label[1], each, self.k) for each in (block.weights > 0, block.weights)
        )
        return _Totals(counts, sizes, sums, gaps)


@dataclass(frozen=True)
class _ByCluster:
    chances: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        lucky = uniform(subseed(0, "profile"), block.positions) < self.chances[labels_of(block)]
        return lucky & (block.weights > 0)


def _sample(data: Dataset, counts: np.ndarray) -> Block:
    """About as many rows from each cluster, so that a small one is described as well as a large one."""
    room = min(max(_SAMPLE_CELLS // min(data.n_features, 400), 1), sample_limit(data))
    each = np.inf if counts.sum() <= room else min(max(room // len(counts), 20), _ROWS_A_CLUSTER)
    chances = np.minimum(each / np.maximum(counts, 1), 1)
    sample = gather(data, _ByCluster(chances))
    return replace(sample, weight=sample.weights / chances[labels_of(sample)])


@dataclass(frozen=True)
class _Ranks:
    statistics: np.ndarray
    #: A row for each cluster, and a last for all the rows.
    medians: np.ndarray
    contrasts: np.ndarray
    #: 1 less the variance of a cluster's ranks over that of all the rows' ranks.
    narrowness: np.ndarray


def _by_ranks(sample: Block, k: int) -> _Ranks:
    """Compare the clusters by rank, which no unit, long tail or typing error can sway."""
    d = sample.rows.n_features
    found = _Ranks(np.full(d, "median"), np.full((k + 1, d), np.nan), np.zeros((k, d)), np.zeros((k, d)))
    for j, column in enumerate(sample.rows.to_dense().T):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        if not len(order):
            continue
        values, labels, weights = column[order], labels_of(sample)[order], sample.weights[order]
        level = np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])
        shares = np.bincount(level, weights) / weights.sum()
        ranks = (2 * np.cumsum(shares) - shares - 1)[level]
        sizes, sums, squares = (np.bincount(labels, weights * ranks**power, k) for power in range(3))
        found.contrasts[:, j] = np.nan_to_num(sums / sizes / (1 - sizes / sizes.sum()), posinf=0, neginf=0)
        found.narrowness[:, j] = np.nan_to_num(1 - squares / sizes / (squares.sum() / sizes.sum()))
        found.medians[:k, j] = _medians(values, weights, labels, k)
        found.medians[k, j] = _medians(values, weights, np.zeros_like(labels), 1)[0]
        if len(shares) <= 2 and np.isin(values[[0, -1]], (0, 1)).all():
            found.statistics[j] = "share"
        elif shares.max() >= 0.3 and len(shares) < len(values):  # Most clusters would share one median.
            found.statistics[j] = "mean"
    return found


def _medians(values: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Each cluster's weighted median of the sorted `values`."""
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    sizes = np.bincount(labels, weights, k)
    running, middles = np.cumsum(weights[order]), np.cumsum(sizes) - sizes / 2
    places = running.searchsorted([middles - 1e-9 * sizes, middles + 1e-9 * sizes])
    return np.where(
        sizes > 0, values[order[places.clip(max=len(order) - 1)]].mean(axis=0, dtype=float), np.nan
    )


def _by_moments(sample: Block, means: np.ndarray, sizes: np.ndarray) -> _Ranks:
    """Sparse columns are mostly zero, so compare their means, in units of their spread."""
    overall = sizes @ np.nan_to_num(means) / sizes.sum()
    squares = sample.weights @ as_matrix(sample.rows).power(2) / sample.weights.sum()
    between = sizes @ np.nan_to_num(means - overall) ** 2 / sizes.sum()
    spread = np.sqrt(np.maximum(squares - overall**2, between))
    from_the_rest = (means - overall) / (1 - sizes / sizes.sum())[:, None]
    contrasts = np.tanh(np.nan_to_num(from_the_rest / spread, posinf=0, neginf=0) / 1.7)
    return _Ranks(np.full(len(overall), "mean"), means, contrasts, np.broadcast_to(0.0, means.shape))
