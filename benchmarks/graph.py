"""Spectral and power iteration clustering: speed, growth, and quality with default settings."""

import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import shapes, workloads
from benchmarks.harness import Table, benchmark, race, seconds, timed


def _ours(X, k):
    import shoal

    with warnings.catch_warnings(action="ignore"):
        return shoal.SpectralClustering(k, random_state=0).fit(X).labels_


def _theirs(X, k):
    from sklearn.cluster import SpectralClustering

    with warnings.catch_warnings(action="ignore"):
        return SpectralClustering(k, affinity="nearest_neighbors", random_state=0, n_jobs=-1).fit(X).labels_


def _ari(classes, labels):
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])


def _moons(n):
    from sklearn.datasets import make_moons

    X, classes = make_moons(n, noise=0.05, random_state=0)
    return X.astype(np.float32), classes


def _peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@benchmark("spectral")
def spectral(quick):
    from sklearn.metrics import normalized_mutual_info_score

    table = Table(
        "Spectral clustering", "Default settings and the true k, beside scikit-learn's neighbour graph."
    )
    jobs = [
        (f"two moons, {n:,} rows", *_moons(n), "ARI") for n in ([2000] if quick else [2000, 10_000, 100_000])
    ]
    if workloads.PUBLIC_DATA.is_dir():
        jobs += [
            (name, *workloads.public(f"real/{name}"), "NMI") for name in ["pendigits", "letters"][: 2 - quick]
        ]
    for job, X, classes, name in jobs:
        k, measure = len(set(classes)), _ari if name == "ARI" else normalized_mutual_info_score
        timings = race({"shoal": partial(_ours, X, k), "scikit-learn": partial(_theirs, X, k)})
        table.add_race(job, timings, lambda labels, n=name, m=measure, c=classes: f"{n} {m(c, labels):.3f}")
    return table


@benchmark("spectral-growth")
def spectral_growth(quick):
    table = Table(
        "Spectral clustering at ten times the rows", "Two moons. Memory is the peak of a fit's allocations."
    )
    for n in (20_000, 200_000) if quick else (100_000, 1_000_000):
        X, classes = _moons(n)
        run = partial(_ours, X, 2)
        timing = race({"shoal": run})["shoal"]
        quality, memory = f"{_ari(classes, timing.result):.3f}", f"{_peak_bytes(run) / 1e6:.0f} MB"
        table.add(rows=f"{n:,}", time=seconds(timing.seconds), ARI=quality, memory=memory)
    return table


@benchmark("spectral-shapes")
def spectral_shapes(quick):
    table = Table(
        "Spectral clustering of shapes",
        "Mean ARI with default settings and the true k, beside scikit-learn's neighbour graph. The made "
        "shapes are those of `benchmarks/shapes.py`. The held-out ones had no part in setting any constant.",
    )
    seeds = range(100, 101 if quick else 103)
    public = sorted(path.stem for path in (workloads.PUBLIC_DATA / "shapes").glob("*.parquet"))
    families = {
        "public": {name: [workloads.public(f"shapes/{name}")] for name in public},
        **{
            title: {name: [shapes.make(shape, seed) for seed in seeds] for name, shape in family.items()}
            for title, family in [("made", shapes.SHAPES), ("made, held out", shapes.HELD_OUT)]
        },
    }
    for title, family in families.items():
        if not family:
            continue
        ours, theirs = (
            {name: _mean_ari(fit, sets) for name, sets in family.items()} for fit in (_ours, _theirs)
        )
        row = {
            "shapes": f"{len(family)} {title}",
            "shoal": f"{np.mean([*ours.values()]):.3f}",
            "scikit-learn": f"{np.mean([*theirs.values()]):.3f}",
            "shoal's lowest": ", ".join(
                f"{name} {ours[name]:.2f}" for name in sorted(ours, key=ours.get)[:3]
            ),
        }
        table.add(**row)
    return table


def _mean_ari(fit, sets):
    return np.mean([_ari(classes, fit(X, len(set(classes) - {-1}))) for X, classes in sets])


def planted_edges(n_edges, n_vertices, k, mixing=0.2):
    """A table of edges among k equal groups; vertex v is in group v % k."""
    import pyarrow as pa

    rng = np.random.default_rng(0)
    sources, anywhere = rng.integers(n_vertices // k * k, size=(2, n_edges))
    targets = np.where(rng.random(n_edges) < mixing, anywhere, anywhere // k * k + sources % k)
    return pa.table({"src": sources, "dst": targets, "weight": rng.uniform(0.5, 1, n_edges).round(3)})


@benchmark("power-iteration")
def power_iteration(quick):
    import pandas as pd
    import pyarrow.parquet

    import shoal

    def fit(edges, k, **options):
        return shoal.PowerIterationClustering(k, random_state=0, **options).fit(edges)

    table = Table(
        "Power iteration clustering", "Whole fits, reading included, with default settings unless stated."
    )

    def add(job, run, quality):
        timing = race({"shoal": run}, rounds=2)["shoal"]
        model = timing.result
        table.add(job=job, time=seconds(timing.seconds), iterations=model.n_iter_, quality=quality(model))

    def planted(model):
        return f"ARI {_ari(model.ids_ % 4, model.labels_):.3f}"

    n_edges = 200_000 if quick else 5_000_000
    edges = planted_edges(n_edges, n_edges // 50, 4)
    add(
        f"{n_edges // 10:,} edges in memory",
        partial(fit, planted_edges(n_edges // 10, n_edges // 500, 4), 4),
        planted,
    )
    add(f"{n_edges:,} edges in memory", partial(fit, edges, 4), planted)
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.parquet.write_table(edges, path := Path(folder, "edges.parquet"))
        add("the same from Parquet", lambda: fit(shoal.scan(path), 4), planted)
        add("the same, streamed within 128 MB", lambda: fit(shoal.scan(path, memory="128MB"), 4), planted)
    if workloads.PUBLIC_DATA.is_dir():
        links, blogs = (
            pd.read_csv(workloads.PUBLIC_DATA / f"graphs/polblogs-{part}.tsv", sep="\t")
            for part in ("edges", "labels")
        )

        def accuracy(model):
            right = np.mean(blogs.set_index("id")["label"][model.ids_] == model.labels_)
            return f"accuracy {max(right, 1 - right):.3f}"

        add("political blogs", partial(fit, links, 2), accuracy)
        add("the same with one vector", partial(fit, links, 2, n_vectors=1, regularization=0), accuracy)
    return table


@benchmark("power-iteration-spark")
def power_iteration_spark(quick):
    import pyarrow.csv
    import pyarrow.parquet
    from pyspark.ml.clustering import PowerIterationClustering

    import shoal
    from benchmarks.spark import cached, on_executors, session

    n_edges = 100_000 if quick else 5_000_000
    edges = planted_edges(n_edges, n_edges // 50, 4)
    table = Table(
        "Power iteration beside MLlib",
        f"{n_edges:,} weighted edges among {n_edges // 50:,} vertices in four planted groups, to the "
        "labels on the driver. shoal makes all 20 iterations, and MLlib at most 20. Spark is `local[2]`, "
        "with the edges cached. MLlib runs once, after warming on a few edges. Reading a file is timed too.",
    )

    def ours(source):
        model = shoal.PowerIterationClustering(4, max_iter=20, tol=0, random_state=0).fit(source)
        return model.ids_, model.labels_

    def theirs(frame, max_iter=20):
        found = PowerIterationClustering(k=4, maxIter=max_iter, weightCol="weight").assignClusters(frame)
        return [column.to_numpy() for column in found.toArrow().columns]

    def add(job, timing):
        ids, labels = timing.result
        cells = {"time": seconds(timing.seconds), "ARI": f"{_ari(ids % 4, labels):.3f}"}
        table.add(job=job, **cells, **{"speed-up": f"**{peer.seconds / timing.seconds:.1f}×**"})

    def best(run, rounds=2):
        return race({"shoal": run}, rounds)["shoal"]

    columns = {name: edges[name] for name in edges.column_names}
    with session() as spark, cached(spark, **columns) as frame:
        theirs(frame.limit(2000), max_iter=2)
        on_spark = best(partial(ours, frame))
        with on_executors(spark):
            # A budget too small for the edges keeps them on the executors.
            spark.conf.set("spark.shoal.memory", str(100 * n_edges))
            as_jobs = timed(partial(ours, frame))
        peer = timed(partial(theirs, frame))
    add("MLlib", peer)
    add("shoal on Spark, which fetches edges this few once", on_spark)
    add("shoal on Spark, with a job for each iteration", as_jobs)
    with tempfile.TemporaryDirectory() as folder:
        for kind, write in {"Parquet": pyarrow.parquet.write_table, "CSV": pyarrow.csv.write_csv}.items():
            write(edges, path := Path(folder, f"edges.{kind.lower()}"))
            add(f"shoal from a {kind} file", best(lambda path=path: ours(shoal.scan(path))))
    return table
