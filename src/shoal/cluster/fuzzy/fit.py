"""A whole fuzzy fit: a start, a fuzziness that keeps the centres apart, and passes over all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shoal.cluster.fuzzy.bezdek import Run, Walk, iterate
from shoal.cluster.fuzzy.passes import separations
from shoal.cluster.kmeans import seeding
from shoal.cluster.kmeans.fit import best_on_sample
from shoal.cluster.kmeans.lloyd import Stopping
from shoal.cluster.metric import unit_length
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.kernels.draws import subseed
from shoal.progress import Watcher

INITS = ("auto", "k-means++", "random")

#: The values that "auto" chooses from. What matters is m - 1, which falls by about a quarter each time.
_LADDER = (2.0, 1.75, 1.55, 1.4, 1.3, 1.25, 1.2, 1.15, 1.1, 1.07, 1.05, 1.03, 1.02, 1.01)
_TRIAL = Stopping(max_iter=20, tol=1e-4)
#: The shares of k-means' separations that the centres must keep: each of them, and on average.
_EACH_KEEPS, _ALL_KEEP = 0.4, 0.75
#: Two centres have merged when this share of their rows' spread exceeds the distance between them.
_MERGED = 0.1


@dataclass(frozen=True)
class Search:
    """What is tried out on a sample, which is drawn only if it is needed."""

    data: Dataset
    k: int
    seed: int
    n_init: int
    #: Whether the rows have unit length, and the centres are kept so.
    spherical: bool

    @cached_property
    def sample(self) -> Block:
        return seeding.representative_sample(self.data, self.k, self.seed)

    @property
    def seeds(self) -> list[int]:
        return [subseed(self.seed, "restart", number) for number in range(self.n_init)]

    @cached_property
    def hard_centers(self) -> np.ndarray:
        return best_on_sample(self.data, self.sample, self.k, self.seeds, self.spherical).centers.values

    def starts(self, init: str | np.ndarray) -> list[np.ndarray]:
        if not isinstance(init, str):
            return [unit_length(init) if self.spherical else init]
        if init == "random":
            return [seeding.random_rows(self.data, self.k, seed) for seed in self.seeds]
        if init == "k-means++":
            return [seeding.plus_plus(self.sample, self.k, seed) for seed in self.seeds]
        return [self.hard_centers]

    def fuzziness(self, below: float = np.inf) -> tuple[float, np.ndarray]:
        """The largest m on the ladder at which k-means' centres stay apart, and where they go under it."""
        ladder, centers = [m for m in _LADDER[:-1] if m < below] + [_LADDER[-1]], self.hard_centers
        apart = separations(Centers(centers))
        distinct = np.isfinite(apart) & (apart > 0)

        def stay_apart(walk: Walk) -> bool:
            while not walk.done:
                walk.move(walk.weigh())
                kept = separations(walk.centers)[distinct] / apart[distinct]
                if kept.min() < _EACH_KEEPS or kept.sum() < _ALL_KEEP * len(kept):
                    return False
            return True

        # The top is tried first. Each trial starts where the last one that passed has ended.
        low, high, place = 0, (len(ladder) - 1) * bool(distinct.any()), 0
        with MemoryDataset.of(self.sample, self.data.n_jobs) as rows:
            while low < high:
                if stay_apart(walk := Walk(rows, centers, ladder[place], _TRIAL, self.spherical, True)):
                    high, centers = place, walk.centers.values
                else:
                    low = place + 1
                place = (low + high) // 2
        return ladder[high], centers


def fit_fuzzy(
    search: Search, m: float | None, init: str | np.ndarray, stopping: Stopping, watch: Watcher | None = None
) -> tuple[Run, float | None]:
    """The best run and, if the given `m` merged its centres, a value that does not. None chooses m."""
    data, starts, auto = search.data, search.starts(init), isinstance(init, str) and init == "auto"
    fuzziness, tried = (m, starts[0]) if m else search.fuzziness()
    if auto and data.n_rows > 10_000:
        stopping = replace(stopping, least_gain=stopping.tol)
    while True:
        runs: list[Run] = []
        for start in [tried] if auto else starts:
            runs.append(iterate(Walk(data, start, fuzziness, stopping, search.spherical, auto), watch))
            if runs[-1].stopped:
                break
        best = min(runs, key=lambda run: run.totals.objective)
        if runs[-1].stopped or fuzziness <= _LADDER[-1] or not _has_merged(best):
            return best, None
        # All the rows can merge centres that a sample keeps apart.
        fuzziness, tried = search.fuzziness(below=fuzziness)
        if m is not None:
            return best, fuzziness


def _has_merged(run: Run) -> bool:
    spreads = np.sqrt(np.square(run.totals.radii).sum(axis=1))
    return bool((separations(run.centers) < _MERGED * spreads).any())
