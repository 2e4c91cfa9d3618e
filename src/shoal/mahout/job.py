"""A `kmeans` or `fkmeans` job, from its flags to its output folder."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shoal.checks import check_count, check_enough_rows, check_number
from shoal.data.dataset import Dataset
from shoal.data.files.scan import scan
from shoal.data.request import Request
from shoal.data.sources import as_source
from shoal.io.atomic import replacing
from shoal.io.sequencefile.container import SequenceFile, text, write_sequence_file
from shoal.io.sequencefile.writables import INT, POINT, TEXT
from shoal.io.sources import find_files
from shoal.io.tables import Table, open_table
from shoal.mahout import clusters as stored
from shoal.mahout.clusters import Cluster
from shoal.mahout.iterations import iterations, rule_of
from shoal.mahout.output import Output, checksum_of, local_path
from shoal.mahout.points import Classifier, seeds_at, vector_files
from shoal.mahout.spark import configured_master, vectors_on_spark

#: The centres, the radii, and each thread's three sums.
_COPIES = 16


@dataclass(frozen=True)
class Job:
    """Mahout's flags. A job with an `m` is `fkmeans`."""

    input: str
    output: str
    clusters: str
    max_iter: int
    k: int | None = None
    measure: str | None = None
    delta: float = 0.5
    m: float | None = None
    seed: int | None = None
    overwrite: bool = False
    clustering: bool = False
    most_likely: bool = True
    threshold: float = 0.0
    sequential: bool = False
    master: str | None = None
    memory: str | None = None

    @property
    def kind(self) -> str:
        return stored.KLUSTER if self.m is None else stored.SOFT_CLUSTER


class Result(NamedTuple):
    clusters: list[Cluster]
    n_rows: int
    n_iter: int
    folder: Path


def run(job: Job, on_iteration: Callable[[int], None] = lambda _: None) -> Result:
    """Run the job. If it fails or is stopped, the output folder is as it was."""
    job, table = _checked(job), _open_vectors(job.input)
    starts = [] if job.k else stored.cluster_files(job.clusters)
    output = Output(local_path("-o", job.output), job.overwrite, table.files, starts)
    if job.k:
        output.check_seeds(seed_file := local_path("-c", job.clusters) / stored.SEEDS)
    clusters = [] if job.k else _given_clusters(job, table.column("features").width)
    with ExitStack() as stack:
        master = None if job.sequential else job.master or configured_master()
        rows = (
            stack.enter_context(vectors_on_spark(table, master)) if master else scan(table, memory=job.memory)
        )
        data = stack.enter_context(as_source(rows).open(Request(columns=("features",))))
        k = job.k or len(clusters)
        what = f"{_COPIES} working copies of {k:,} centres of {data.n_features:,} columns"
        data.require_memory(_COPIES * 8 * k * data.n_features, what, "use fewer clusters or more --memory")
        seeds = _draw_seeds(job, table, data) if job.k else []
        clusters = clusters or [cluster for _, cluster in seeds]
        if job.k:
            stack.enter_context(_replacing_seeds(seed_file, seeds))
        rule, draft = rule_of(clusters[0].measure, job.m), stack.enter_context(output.replacing())

        if not output.has_start:
            _write_state(job, draft / "clusters-0", clusters, one_file_each=True)
        states = islice(iterations(data, clusters, rule, job.delta), job.max_iter)
        for n_iter, clusters in enumerate(states, start=1):
            _write_state(job, draft / f"clusters-{n_iter}", clusters, one_file_each=job.sequential)
            on_iteration(n_iter)
        (draft / f"clusters-{n_iter}").rename(draft / (final := f"clusters-{n_iter}-final"))
        if job.clustering:
            choice = job.most_likely, job.threshold, job.sequential
            _write_points(job, draft, table, Classifier(clusters, rule, job.m is not None, *choice))
    return Result(clusters, data.n_rows, n_iter, output.folder / final)


def _checked(job: Job) -> Job:
    check_count("--maxIter", job.max_iter)
    check_number("--convergenceDelta", job.delta)
    check_number("the threshold", job.threshold, most=1)
    if job.k is not None:
        check_count("--numClusters", job.k)
    if job.sequential and job.master:
        raise ValueError("-xm sequential runs on this machine, so it takes no --master")
    # Mahout reads m as a float32.
    m = job.m if job.m is None else check_number("m", float(np.float32(min(job.m, 1e38))), 1, above=True)
    return replace(job, m=m, measure=job.measure and stored.measure_class(job.measure))


def _open_vectors(path: str) -> Table:
    files = stored.files_in(path)
    for file in files:
        SequenceFile(file)  # A table could be of any other format too.
    if len(files) == len(find_files(path)):
        return open_table(path, same_columns=False)
    return open_table([f"{path.rstrip('/')}/{Path(file.path).name}" for file in files], same_columns=False)


def _given_clusters(job: Job, width: int) -> list[Cluster]:
    clusters = stored.read_clusters(job.clusters)
    measure, *others = dict.fromkeys(stored.measure_class(cluster.measure) for cluster in clusters)
    if others:
        raise ValueError(f"the clusters in {job.clusters} have different measures: {measure} and {others[0]}")
    if job.measure not in (None, measure):
        warnings.warn(f"as in Mahout, -dm counts only with -k; these clusters bring {measure}", stacklevel=3)
    if sizes := {len(cluster.center) for cluster in clusters} - {width}:
        raise ValueError(
            f"the clusters in {job.clusters} have {sizes.pop()} columns, and the vectors {width}"
        )
    return [replace(cluster, kind=job.kind, measure=measure) for cluster in clusters]


def _draw_seeds(job: Job, table: Table, data: Dataset) -> list[tuple[str, Cluster]]:
    check_enough_rows("--numClusters", job.k or 0, data.n_rows)
    rng = np.random.default_rng(None if job.seed is None else job.seed % 2**64)
    positions = np.sort(rng.choice(min(data.n_rows, 2**31), job.k, replace=False))  # Ids have 32 bits.
    return seeds_at(table, positions, job.kind, job.measure or stored.DEFAULT_MEASURE)


@contextmanager
def _replacing_seeds(path: Path, seeds: list[tuple[str, Cluster]]) -> Iterator[None]:
    """Write the seeds now, while a failure costs nothing, and put them in place after the results."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        # Mahout's seeds are Klusters for either job.
        records = ((text(key), replace(seed, kind=stored.KLUSTER).to_bytes(seed=True)) for key, seed in seeds)
        write_sequence_file(draft, TEXT, stored.CLUSTER, records)
        yield
        checksum_of(path).unlink(missing_ok=True)


def _write_state(job: Job, folder: Path, clusters: list[Cluster], one_file_each: bool) -> None:
    folder.mkdir()
    stored.write_policy(folder / "_policy", job.m, job.delta)
    if one_file_each:
        for key, cluster in enumerate(clusters):
            stored.write_clusters(folder / f"part-{key:05}", [cluster], key)
    else:
        stored.write_clusters(folder / "part-r-00000", clusters)
        (folder / "_SUCCESS").touch()


def _write_points(job: Job, draft: Path, table: Table, classifier: Classifier) -> None:
    stored.write_policy(draft / "_policy", job.m, 0.001 if job.m is None else job.delta)
    (folder := draft / "clusteredPoints").mkdir()
    parts = map(classifier.records, vector_files(table))
    if job.sequential:
        write_sequence_file(folder / "part-m-0", INT, POINT, chain.from_iterable(parts))
    else:
        for number, records in enumerate(parts):
            write_sequence_file(folder / f"part-m-{number:05}", INT, POINT, records)
        (folder / "_SUCCESS").touch()
