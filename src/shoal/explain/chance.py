"""Whether there are groups at all, judged beside rows that are alike in every way but that.

Any data can be split, and skewed, correlated or yes-or-no columns split with good scores. So a score is
compared with those of look-alike rows, which have the same correlations (a Gaussian copula) and each
column's own distribution, less any dip between two peaks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from shoal.cluster.kmeans.fit import fit_kmeans
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.rows import Rows
from shoal.data.sampling import draw
from shoal.explain.projection import principal_axes
from shoal.explain.silhouette import Distances, as_matrix
from shoal.kernels.draws import subseed

#: Among `ENOUGH_ROWS` or more, fewer rows than `LEAST_GROUP` are strays, and no group.
ENOUGH_ROWS, LEAST_GROUP = 30, 3
_ROWS = 1000
_MOST_COLUMNS, _AXES = 64, 30
_MOST_KS = 9
#: A column with so few values is a code or a rating, whose gaps are no sign of groups.
_FEW_VALUES = 10
_KNOTS = 100
_NEIGHBORS = 5
_FEW_KS, _MANY_KS = (2, 3, 4, 6), (10, 12, 15, 20, 28, 40)
_SCORES_OF_KS = (40, 60, 80, 100, 125, 160, 200, 250)


@dataclass(frozen=True)
class Evidence:
    """The silhouettes of k-means on some of the rows, and on their look-alikes, for each of `ks`."""

    ks: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    #: The lead that luck could explain, or that is too small to matter.
    margin: np.ndarray

    @property
    def clear(self) -> bool:
        return bool((self.observed - self.expected > self.margin).any())

    def capped(self, scores: dict[int, float]) -> "Evidence":
        """With no silhouette above its `scores`, which come from more rows and so owe less to luck."""
        return replace(self, observed=np.minimum(self.observed, [scores.get(k, 1) for k in self.ks.tolist()]))

    def lead(self, k: int) -> float:
        return float(np.interp(k, self.ks, self.observed - self.expected))


class Trial:
    """Up to about `size` of the rows, and several sets of look-alikes."""

    def __init__(self, data: Dataset, seed: int, size: int = _ROWS) -> None:
        rows = _even_rows(data, size, seed)
        #: Whether the rows are in their own columns, so that their scores compare with the whole data's.
        self.as_given = not rows.sparse and rows.n_features <= _MOST_COLUMNS
        values = as_matrix(rows)
        if not self.as_given:
            values = principal_axes(values, np.ones(len(rows)), min(_AXES, len(rows) - 1))[0]
        self._rows = Block(DenseRows(_without_strays(_without_copies(values), data.n_rows / len(rows))))
        self._data, self._seed = data, seed

    @cached_property
    def _blocks(self) -> list[Block]:
        tables = look_alikes(self._rows.rows.to_dense(), min(max(4000 // len(self._rows), 4), 12), self._seed)
        return [self._rows, *(Block(DenseRows(table)) for table in tables)]

    def silhouettes(self, ks: list[int], best: int) -> Evidence:
        """Compare at the k that did best, and at a few of `ks` spread over their range."""
        places = np.geomspace(1, len(ks), _MOST_KS).round().astype(int) - 1
        some = ks if len(ks) <= _MOST_KS else [best, *(ks[place] for place in places)]
        tried = np.unique(np.clip(some, 2, max(len(self._rows) // 3, 2)))

        observed, *others = np.array(
            self._data.each(lambda _, block: self._curve(block, tried), self._blocks)
        )
        variance = np.var(others, axis=0, ddof=1)
        expected, luck = np.mean(others, axis=0), 0.02 + 3 * np.sqrt((variance + np.median(variance)) / 2)
        # A handful of rows varies so much that only this cap lets their groups count, however far apart.
        return Evidence(tried, observed, expected, np.maximum(np.minimum(luck, 0.6 * (1 - expected)), 0.04))

    def many_groups(self) -> tuple[int, "Trial"]:
        """Roughly how many groups there are, or 0 for under ten; and a trial large enough to see them."""
        # Among ratings and codes, each combination of values would pass for a group.
        if 2 * len(np.unique(self._rows.rows.to_dense(), axis=0)) < len(self._rows):
            return 0, self
        ks, scores = self._ladder((*_FEW_KS, *_MANY_KS))
        if self._data.n_rows >= 1.5 * _ROWS:
            larger = Trial(self._data, self._seed, 2 * _ROWS)
            more_ks, more = larger._ladder(_SCORES_OF_KS)
            # Only a peak counts: along a column of whole numbers, ever more clusters fit ever better.
            is_peak = more.max() > max(scores.max(), more[0] + 0.05, more[-1] + 0.04)
            if is_peak and larger._beats_chance(k := more_ks[more.argmax()]):
                return k, larger
        is_far_better = len(ks) > len(_FEW_KS) and scores.max() > scores[: len(_FEW_KS)].max() + 0.05
        return (k if is_far_better and self._beats_chance(k := ks[scores.argmax()]) else 0), self

    def _ladder(self, ks: tuple[int, ...]) -> tuple[list[int], np.ndarray]:
        """Those of `ks` that leave a cluster eight rows, and their silhouettes."""
        some = [k for k in ks if 8 * k <= len(self._rows)]
        return some, np.array(self._curve(self._rows, np.array(some)) or [0.0])

    def _beats_chance(self, k: int) -> bool:
        return self.silhouettes([k], k).clear

    def _curve(self, block: Block, ks: np.ndarray) -> list[float]:
        distances = Distances(block)
        with MemoryDataset.of(block, n_jobs=1) as rows:
            fits = [fit_kmeans(rows, k, self._seed, n_init=3 if k < 4 else 1) for k in ks.tolist()]
        return [distances.silhouette(block.rows.nearest(fit.centers)) for fit in fits]

    def cuts_through_gaps(self, cluster: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Whether a method parts far fewer near neighbours in the rows than it must in their look-alikes.

        That tells rings and long, thin clusters, whose silhouettes are poor, from no clusters at all.
        """
        observed, *others = [_links_cut(block, cluster(block.rows.to_dense())) for block in self._blocks[:5]]
        return bool(
            5 * observed + 3 * _NEIGHBORS < np.median(others) and 3 * observed + _NEIGHBORS < min(others)
        )


def _even_rows(data: Dataset, size: int, seed: int) -> Rows:
    """Rows that count equally, of which a heavy one may be several."""
    block = draw(data, size, subseed(seed, "trial"))
    running = np.cumsum(block.weights)
    steps = (np.arange(len(block)) + 0.5) * running[-1] / len(block)
    return block.rows.take(running.searchsorted(steps))


def _without_copies(values: np.ndarray) -> np.ndarray:
    """A row that was entered twice, or is heavy, would pass for a tight group that no look-alike has."""
    distinct, first, which, counts = np.unique(values, True, True, True, axis=0)
    if not ENOUGH_ROWS <= len(distinct) < len(values):
        return values
    # Where columns have few values, as ratings and ages do, equal rows are no copies.
    if sum(len(np.unique(column)) > 0.8 * len(distinct) for column in distinct.T) < 2:
        return values
    is_common = counts > len(values) / 10
    return values[np.isin(np.arange(len(values)), first) | is_common[which.ravel()]]


def _without_strays(values: np.ndarray, rows_each: float) -> np.ndarray:
    """A far row or two, such as a typing error, split off with a perfect score, but make no group."""
    if len(values) < ENOUGH_ROWS:
        return values
    away = np.linalg.norm(values - np.median(values, axis=0), axis=1)
    is_stray = away > 2 * np.sort(away)[-LEAST_GROUP]
    # In a sample of many more rows, they are rather the sign of a small group.
    return values if is_stray.sum() * rows_each > 10 else values[~is_stray]


def _links_cut(block: Block, labels: np.ndarray) -> int:
    table = Distances(block).table
    count = min(_NEIGHBORS, len(block) - 1)
    return int(np.count_nonzero(labels[np.argpartition(table, count)[:, : count + 1]] != labels[:, None]))


def look_alikes(values: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` tables in the shape of the (n, d) `values`, with no groups."""
    normal = ndtri((rankdata(values, axis=0) - 0.5) / len(values))
    root = np.linalg.qr(normal - normal.mean(axis=0), mode="r")
    drawn = np.random.default_rng(seed).normal(size=(count, len(values), len(root))) @ root
    ordered = np.column_stack([with_one_peak(np.sort(column)) for column in values.T])
    spread = np.linalg.norm(root, axis=0)
    ranks = ndtr(drawn / np.where(spread > 0, spread, 1)) * len(values)
    return np.take_along_axis(ordered[None], ranks.astype(np.intp).clip(max=len(values) - 1), axis=1)


def with_one_peak(ordered: np.ndarray) -> np.ndarray:
    """The sorted values, moved a little so that the gaps between them shrink to one peak and then grow."""
    if len(ordered) < 4 or np.count_nonzero(np.diff(ordered)) < min(_FEW_VALUES, len(ordered) // 3):
        return ordered
    places = np.linspace(0, len(ordered) - 1, min(_KNOTS, len(ordered)))
    knots = np.interp(places, np.arange(len(ordered)), ordered)
    gaps = np.diff(knots)

    def peaking_at(peak: int) -> np.ndarray:
        sides = isotonic_regression(gaps[:peak], increasing=False).x, isotonic_regression(gaps[peak:]).x
        return knots[0] + np.cumsum(np.concatenate([[0], *sides]))

    peaks = np.unique(np.linspace(1, len(gaps) - 1, 12).astype(int))
    moved = min(map(peaking_at, peaks), key=lambda each: np.abs(each - knots).sum())
    # Each value keeps its offset from the line between its knots, so that long tails stay as they are.
    return np.sort(ordered + np.interp(np.arange(len(ordered)), places, moved - knots))
