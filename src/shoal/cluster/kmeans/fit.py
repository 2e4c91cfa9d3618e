"""A whole k-means fit: seed, search on a sample, restart, and finish on all the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from shoal.cluster.kmeans import seeding
from shoal.cluster.kmeans.lloyd import Run, Stopping, lloyd
from shoal.cluster.kmeans.swaps import search
from shoal.cluster.metric import unit_length
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.kernels.draws import subseed
from shoal.progress import Watcher

INITS = ("auto", "k-means++", "k-means||", "random")


def fit_kmeans(
    data: Dataset,
    k: int,
    seed: int,
    init: str | np.ndarray = "auto",
    n_init: int = 1,
    stopping: Stopping = Stopping(),  # noqa: B008
    spherical: bool = False,
    watch: Watcher | None = None,
) -> Run:
    """The cheapest of `n_init` runs. With `spherical`, the rows already have unit length."""
    if not isinstance(init, str):
        return lloyd(data, unit_length(init) if spherical else init, stopping, spherical, watch)
    seeds = [subseed(seed, "restart", number) for number in range(n_init)]
    if init == "auto":
        start = best_on_sample(
            data, seeding.representative_sample(data, k, seed), k, seeds, spherical
        ).centers
        return lloyd(data, start, _patience(data, stopping), spherical, watch)
    sample = seeding.representative_sample(data, k, seed) if init == "k-means++" else None

    def run_once(view: Dataset, seed: int) -> Run:
        if sample is not None:
            start = seeding.plus_plus(sample, k, seed)
        else:
            start = (seeding.random_rows if init == "random" else seeding.parallel_plus_plus)(view, k, seed)
        return lloyd(view, start, stopping, spherical, watch)

    if watch is None:
        return min(data.each(run_once, seeds), key=lambda run: run.cost)
    runs = [run_once(data, seeds[0])]  # A callback sees the runs one after another, and may end them.
    while len(runs) < n_init and not runs[-1].stopped:
        runs.append(run_once(data, seeds[len(runs)]))
    return min(runs, key=lambda run: run.cost)


def best_on_sample(data: Dataset, sample: Block, k: int, seeds: list[int], spherical: bool = False) -> Run:
    """k-means++ and swaps on a sample of `data`, once for each seed. It makes no pass over files or Spark."""

    def search_once(view: Dataset, seed: int) -> Run:
        return search(
            view, seeding.plus_plus(seeding.thinned(sample, k, seed, view.n_jobs), k, seed), spherical
        )

    with _opened(sample, data) as rows:
        return min(rows.each(search_once, seeds), key=lambda run: run.cost)


@contextmanager
def _opened(sample: Block, data: Dataset) -> Iterator[Dataset]:
    if data.in_memory and len(sample) == data.n_rows:
        yield data  # Its bounds then carry over to the last passes.
    else:
        with MemoryDataset.of(sample, data.n_jobs) as rows:
            yield rows


def _patience(data: Dataset, stopping: Stopping) -> Stopping:
    """On large data the last 0.25% of the cost can take hundreds of passes, so hurry and stop early."""
    if data.n_rows <= 10_000:
        return replace(stopping, within=True)
    least_gain = stopping.tol if data.n_rows > 1_000_000 else stopping.tol / 3
    return replace(stopping, within=True, least_gain=least_gain, momentum=0.8)
