"""Where k-means starts: random rows, k-means++ and k-means||, and the sample that large data is seeded on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoal.cluster.kmeans.lloyd import rounding_floor
from shoal.cluster.kmeans.passes import Assign, costs, costs_beyond
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import draw, draw_exactly, gather, sample_limit
from shoal.kernels.draws import subseed
from shoal.kernels.kmeans import keep_best_candidate

#: With 20 rows a centre, searches on the sample miss clusters; with 200 they do not.
_ROWS_A_CENTER = 200
_LEAST_SAMPLE = 4096


def sample_size(data: Dataset, k: int) -> int:
    """How many rows stand in for the data. Where that would be most of them, it is all of them."""
    wanted = max(_ROWS_A_CENTER * k, _LEAST_SAMPLE)
    wanted = data.n_rows if data.n_rows <= 2 * wanted else wanted
    return min(max(min(wanted, sample_limit(data)), 2 * k), data.n_rows)


def representative_sample(
    data: Dataset, k: int, seed: int, size: int | None = None, n_rough: int | None = None
) -> Block:
    """Weighted rows that stand for the data in any clustering into k, in at most two passes.

    Half are drawn evenly and half by their cost under rough centres, so a small, distant group is not missed.
    """
    size = size or sample_size(data, k)
    if size >= data.n_rows:
        return gather(data)
    # Beyond this many, rough centres cost a good share of the fit and show little more.
    n_rough = min(k, n_rough or 128)
    pilot = draw(data, min(max(16 * n_rough, 1024), size), subseed(seed, "pilot"))
    rough = Centers(plus_plus(pilot, n_rough, subseed(seed, "rough")))
    typical = float(np.average(costs(pilot, rough), weights=pilot.weights))
    return draw(
        data, size, subseed(seed, "sample"), _ByCost(rough, 0.5 / max(typical, 1e-290), even_share=0.5)
    )


@dataclass(frozen=True)
class _ByCost:
    centers: Centers
    factor: float
    even_share: float = 0.0

    def __call__(self, block: Block) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.minimum(costs(block, self.centers) * self.factor, 1e200) + self.even_share


def with_missed_rows(data: Dataset, sample: Block, known: np.ndarray, seed: int) -> Block:
    """A sample whose rows are all among the `known` points, joined by one of the rows that are not."""
    missed = draw(data, len(sample), subseed(seed, "missed", len(known)), _Unlike(Centers(known)))
    return Block.join([sample, missed])


@dataclass(frozen=True)
class _Unlike:
    centers: Centers

    def __call__(self, block: Block) -> np.ndarray:
        return costs_beyond(block, self.centers, rounding_floor(self.centers.values)) > 0


def plus_plus(block: Block, k: int, seed: int) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few rows drawn by cost, k times.

    With fewer than k distinct rows, some centres repeat.
    """
    rows, weights = block.rows, block.weights
    trials = 2 + int(math.log(k))
    draws = np.random.default_rng(seed).random((k, trials))
    centers = np.empty((k, rows.n_features))
    row_costs, running = np.full(len(rows), np.inf), np.cumsum(weights)
    for j in range(k):
        if running[-1] == 0:
            centers[j:] = centers[0]
            break
        places = running.searchsorted((1 - draws[j, : trials if j else 1]) * running[-1])
        candidates = Centers(rows.take(places).to_dense())
        centers[j] = candidates.values[
            keep_best_candidate(rows.squared_distances(candidates), weights, row_costs, running)
        ]
    return centers


def random_rows(data: Dataset, k: int, seed: int) -> np.ndarray:
    """k rows drawn by weight, without replacement."""
    rows = draw_exactly(data, k, seed).rows.to_dense()
    return np.resize(rows, (k, data.n_features)).astype(np.float64)


def parallel_plus_plus(data: Dataset, k: int, seed: int, rounds: int = 3) -> np.ndarray:
    """k-means|| (Bahmani et al. 2012): rounds that each draw 2k rows by cost, then k-means++ on those."""
    candidates = draw_exactly(data, 1, subseed(seed, "first"))
    for number in range(rounds):
        by_cost = _ByCost(Centers(candidates.rows.to_dense()), factor=1.0)
        candidates = Block.join(
            [candidates, draw_exactly(data, 2 * k, subseed(seed, "round", number), by_cost)]
        )
    weights = data.run(Assign(Centers(candidates.rows.to_dense()))).weights
    return plus_plus(replace(candidates, weight=weights.copy()), k, subseed(seed, "reduce"))


def thinned(sample: Block, k: int, seed: int, n_jobs: int | None) -> Block:
    """A smaller sample for k-means++, whose k sweeps would otherwise outweigh the search that follows."""
    size = max(16 * k, _LEAST_SAMPLE // 2)
    if 2 * size >= len(sample):
        return sample
    with MemoryDataset.of(sample, n_jobs) as data:
        return representative_sample(data, k, subseed(seed, "thin"), size, n_rough=16)
