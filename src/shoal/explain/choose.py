"""Choosing the number of clusters, and saying when no number is right."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal.checks import check_count, seed_from
from shoal.cluster.metric import in_metric
from shoal.data.dataset import Dataset
from shoal.data.threads import serial_blas
from shoal.explain.chance import Evidence, Trial
from shoal.explain.criteria import Criterion, criterion_for, with_k
from shoal.explain.labels import cluster_count
from shoal.explain.methods import kind_of
from shoal.explain.wording import listed

_USUAL_LIMIT = 10
_MOST_KS = 500
#: The largest guess up to which every k is tried. Slow methods go no further.
_LARGE_GUESS = 40
_MOST_JUDGED_CLUSTERS, _MOST_JUDGED_COLUMNS = 30, 64
#: Kaufman and Rousseeuw's (1990) least silhouette of any substance.
_FAINT = 0.25
STARTS = ("init", "means_init", "weights_init", "precisions_init")


@dataclass(frozen=True)
class Comparison:
    """How each number of clusters scored."""

    scores: dict[int, float]
    #: The values of k, best first.
    ranking: list[int]
    criterion: str
    meaning: str = field(repr=False)
    higher_is_better: bool = field(repr=False)
    tolerance: float = field(repr=False)
    #: False when the rows split no better than look-alikes without groups. None for a precomputed affinity.
    clear: bool | None
    #: The silhouettes of such look-alikes at some k, where they compare with `scores`.
    by_chance: dict[int, float] = field(repr=False)
    n_sampled: int = field(repr=False)
    #: The values of k whose scores rest on clusters of too few rows.
    unsound: tuple[int, ...] = field(repr=False)

    @property
    def best_k(self) -> int:
        return self.ranking[0]

    @property
    def runners_up(self) -> list[int]:
        return self.ranking[1:3]

    @property
    def at_limit(self) -> bool:
        """Whether the best k is the largest tried, so that a larger one might be better still."""
        return len(self.scores) > 1 and self.best_k == max(self.scores)

    @property
    def passed_over(self) -> list[int]:
        """The values of k that outscore the best only by chance, or by fitting a few rows."""
        sign = 1 if self.higher_is_better else -1
        return [k for k in self.scores if sign * (self.scores[k] - self.scores[self.best_k]) > 1e-9]

    @property
    def faint(self) -> bool:
        """Whether the groups, though more than chance, are hardly farther apart than they are wide."""
        return bool(self.clear) and "silhouette" in self.criterion and self.scores[self.best_k] < _FAINT

    def is_as_good(self, k: int) -> bool:
        """Whether k was tried, and fits about as well as the best."""
        is_sound = k in self.scores and k not in self.passed_over
        return is_sound and abs(self.scores[k] - self.scores[self.best_k]) <= self.tolerance

    def summary(self) -> str:
        """The verdict in plain sentences."""
        k, first, last = self.best_k, min(self.scores), max(self.scores)
        if self.clear is False:
            verdict = (
                f"There are no clear groups: in up to {last} clusters, "
                "these rows split hardly better than similar rows without any."
            )
            sentences = [verdict, *[f"Take the {k} clusters as a convenient split."] * (k > 1)]
        else:
            tried = f"{first} to {last}" if 1 < len(self.scores) == last - first + 1 else "those tried"
            sentences = [f"{k} clusters fit best of {tried} ({self.criterion} {self._shown(k)})."]
        if self.runners_up:
            others = listed([f"{other} ({self._shown(other)})" for other in self.runners_up])
            sentences.append(f"Next best{f' by {self.criterion}' * (self.clear is False)}: {others}.")
        for is_unsound, reason in enumerate(["hardly above chance", "on clusters of too few rows"]):
            if passed := [each for each in self.passed_over if (each in self.unsound) == is_unsound]:
                sentences.append(f"Passed over, with a better score but {reason}: {listed(passed)}.")
        if self.faint:
            sentences.append("The groups are faint: rows differ nearly as much within them as between them.")
        if self.at_limit and self.clear is not False:
            sentences.append(f"{k} is the most that was tried, so more may fit better.")
        return " ".join(sentences)

    def _shown(self, k: int) -> str:
        score = self.scores[k]
        return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3f}"


@dataclass(frozen=True)
class Choice(Comparison):
    """A comparison of values of k, and the estimator fitted to all the rows with the best of them."""

    best_estimator: Any


def choose_k(estimator: Any, X: Any, ks: Iterable[int] | None = None, *, sample_weight: Any = None) -> Choice:
    """Find the number of clusters that suits the data best, and fit a copy of `estimator` with it.

    k-means and bisecting are scored by the silhouette, fuzzy c-means by the fuzzy silhouette, a mixture by
    BIC, and spectral clustering by the gap between eigenvalues. All values of k share one sample, so files
    and Spark see only a few more passes than for a single fit.

    Parameters
    ----------
    estimator : a shoal clusterer, whose other parameters are kept. It is not changed.
    X : array, sparse matrix, table, scan or Spark DataFrame
    ks : the numbers of clusters to try. None is 2 to 10: fewer if there are under 50 rows, and up to 270 if a
        first look finds many groups.
    sample_weight : array of shape (n_rows,), a column's name, or None

    Returns
    -------
    Choice, with `best_k`, `best_estimator`, `scores` by k, `runners_up`, `clear` and `summary()`.

    Examples
    --------
    >>> import numpy as np, shoal
    >>> X = np.random.default_rng(0).normal(size=(300, 3)) + 8 * np.eye(3).repeat(100, axis=0)
    >>> choice = choose_k(shoal.KMeans(random_state=0), X)
    >>> choice.best_k, choice.clear
    (3, True)
    """
    with _opened(estimator, X, sample_weight) as (seeded, data):
        comparison = _compare(seeded, data, ks)
        best = with_k(seeded, comparison.best_k)
        best.callback = estimator.callback  # The callback itself, where a clone would have a copy.
        return Choice(**vars(comparison), best_estimator=best.fit(data))


def compare_ks(
    estimator: Any, X: Any, ks: Iterable[int] | None = None, *, also: Iterable[int] = ()
) -> Comparison:
    """`choose_k` without the final fit. `also` adds to the values that it would try by itself."""
    with _opened(estimator, X, None) as (seeded, data):
        return _compare(seeded, data, ks, also)


def has_groups(model: Any, data: Dataset) -> bool | None:
    """A quick verdict for a given k. None unless the method finds round clusters and a sample can tell."""
    sizes, k = model.cluster_sizes_, cluster_count(model)
    is_modest = 2 <= k <= _MOST_JUDGED_CLUSTERS and data.n_features <= _MOST_JUDGED_COLUMNS
    has_tiny = sizes.min() < max(10, sizes.sum() / 100, sizes.mean() / 10)
    if not (criterion_for(model).round_clusters and is_modest) or has_tiny:
        return None
    seed = model.random_state if is_seeded(model) else 0
    with _trying():
        trial = Trial(in_metric(data, model.metric), seed)
        # The given k may simply be the wrong one, so others are tried before the verdict is no.
        return (
            trial.silhouettes([k], k).clear
            or trial.silhouettes(usual_ks(data.n_rows), 2).clear
            or trial.many_groups()[0] > 0
        )


def is_seeded(model: Any) -> bool:
    return isinstance(model.random_state, int | np.integer)


@contextmanager
def _trying() -> Iterator[None]:
    """A trial fit with the wrong k may well not settle. Only the final fit has anything to tell the user."""
    with serial_blas(), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


@contextmanager
def _opened(estimator: Any, X: Any, sample_weight: Any) -> Iterator[tuple[Any, Dataset]]:
    """The rows, and a copy of the estimator with one seed for all its fits and no callback."""
    criterion_for(estimator)
    parameters = estimator.get_params()
    for name in STARTS:
        if not isinstance(parameters.get(name), str | None):
            raise ValueError(f"{name} gives a start for one number of clusters; leave it out to choose k")
    seeded = type(estimator)(
        **parameters | {"callback": None, "random_state": seed_from(estimator.random_state)}
    )
    with seeded._fitting(X, sample_weight=sample_weight) as data:
        yield seeded, data


def _compare(
    estimator: Any, data: Dataset, given: Iterable[int] | None, also: Iterable[int] = ()
) -> Comparison:
    criterion = criterion_for(estimator)
    if data.n_rows < 3:
        raise ValueError(f"choosing k takes at least 3 rows, and the data has {data.n_rows}")
    ks = [] if given is None else _checked(given, criterion, data.n_rows)
    sign = -1 if criterion.higher_is_better else 1
    with _trying():
        trial = None
        if getattr(estimator, "affinity", None) != "precomputed":
            trial = Trial(in_metric(data, getattr(estimator, "metric", "euclidean")), estimator.random_state)
        if not ks:
            guess, trial = trial.many_groups() if trial else (0, None)
            guess = guess if criterion.round_clusters else min(guess, _LARGE_GUESS)
            ks = sorted({*usual_ks(data.n_rows, guess), *also})
        scored = criterion.score(estimator, data, ks)
        scores = dict(zip(ks, map(float, scored.scores), strict=True))
        ranking = sorted(ks, key=lambda k: (k in scored.unsound, sign * round(scores[k], 12)))
        clear, by_chance = None, {}
        if trial:
            evidence = trial.silhouettes(ks, ranking[0])
            if trial.as_given and criterion.name == "silhouette" and estimator.metric == "euclidean":
                by_chance = dict(zip(evidence.ks.tolist(), evidence.expected.tolist(), strict=True))
                evidence = evidence.capped(scores) if kind_of(estimator) == "KMeans" else evidence
            is_island = ranking[0] in scored.with_island
            clear = ranking[0] > 1 and (
                evidence.clear or is_island or _finds_shapes(estimator, criterion, trial, ranking[0])
            )
            if clear and criterion.round_clusters and not is_island:
                ranking = sorted(_chance_last(ranking, evidence), key=scored.unsound.__contains__)
    about = criterion.name, criterion.meaning, criterion.higher_is_better, criterion.tolerance
    return Comparison(scores, ranking, *about, clear, by_chance, scored.n_sampled, scored.unsound)


def _finds_shapes(estimator: Any, criterion: Criterion, trial: Trial, k: int) -> bool:
    if criterion.round_clusters:
        return False
    return trial.cuts_through_gaps(lambda rows: with_k(estimator, min(k, len(rows))).fit_predict(rows))


def _chance_last(ranking: list[int], evidence: Evidence) -> list[int]:
    """Lopsided rows split well in two whatever their groups, so a k that hardly beats chance goes last."""
    least = max(map(evidence.lead, ranking)) / 7
    return sorted(ranking, key=lambda k: evidence.lead(k) < least)


def usual_ks(n_rows: int, guess: int = 0) -> list[int]:
    """From 2 to 10 or well past a `guess`, but not so far that clusters hold under five rows."""
    if guess > _LARGE_GUESS:
        near = range(3 * guess // 4, 27 * guess // 20 + 1)
        return [*range(2, _USUAL_LIMIT), *range(_USUAL_LIMIT, near[0], 10), *near]
    most = min(max(_USUAL_LIMIT, 3 * guess // 2), max(n_rows // 5, 4), n_rows - 1)
    return list(range(2, most + 1))


def _checked(given: Iterable[int], criterion: Criterion, n_rows: int) -> list[int]:
    if isinstance(given, str) or not np.iterable(given):
        raise ValueError(f"ks={given!r} must list the numbers of clusters to try, such as range(2, 11)")
    ks = {check_count("k", k, criterion.least_k) for k, _ in zip(given, range(_MOST_KS + 1), strict=False)}
    if not 0 < len(ks) <= _MOST_KS:
        raise ValueError(
            f"from 1 to {_MOST_KS} values of k can be tried at once; a wide range can go in steps"
        )
    if max(ks) >= n_rows:
        raise ValueError(f"k={max(ks)} cannot be scored on {n_rows} rows; try up to {n_rows - 1}")
    return sorted(ks)
