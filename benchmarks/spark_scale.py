"""What a billion rows would cost on a cluster, worked out from times measured on two cores."""

import math
import time

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, seconds, timed
from benchmarks.spark import cached, on_executors, session

ROWS, EXECUTORS, CORES, K, WIDTH = 10**9, 100, 4, 100, 27
#: shoal runs three tasks for each core of a cluster.
WAVES = 3
SUMMARY_BYTES = K * (WIDTH + 3) * 8


def time_default_fit(frame):
    """The seconds for converting the rows, for each pass, and for the driver's work between passes."""
    import shoal
    from shoal.data.request import Request
    from shoal.data.sources import as_source

    opening, passes = timed(lambda: as_source(frame).open(Request())), []
    with opening.result as data:
        run = data.run

        def timed_run(a_pass):
            began = time.perf_counter()
            summary = run(a_pass)
            passes.append(time.perf_counter() - began)
            return summary

        data.run = timed_run
        whole = timed(lambda: shoal.KMeans(K, random_state=0).fit(data)).seconds
    return opening.seconds, passes, whole - sum(passes)


def time_scheduling(spark, n_tasks):
    """A job whose tasks do nothing but return a summary's worth of bytes."""
    from pyspark.sql import functions as F

    summary = F.lit(np.random.default_rng(0).bytes(SUMMARY_BYTES))
    return min(
        timed(spark.range(n_tasks, numPartitions=n_tasks).select(summary).collect).seconds for _ in range(2)
    )


@benchmark("spark-scale")
def scale(quick):
    X = workloads.patches(50_000 if quick else 2_000_000).astype(np.float64)
    n_tasks = WAVES * EXECUTORS * CORES
    with session() as spark, on_executors(spark):
        with cached(spark, X[:2000]) as frame:
            time_default_fit(frame)
            latency = float(np.median(time_default_fit(frame)[1]))
        with cached(spark, X) as frame:
            converting, passes, searching = time_default_fit(frame)
        scheduling = time_scheduling(spark, n_tasks)

    more_rows = ROWS / (EXECUTORS * CORES) / (len(X) / 2)
    n_jobs = len(passes) + 3  # The others count the rows, convert them and clean up.
    work = sum(max(each - latency, 0) for each in passes)
    steps = [
        (
            "counting and converting the rows",
            converting,
            f"× {more_rows:g} the rows a core",
            converting * more_rows,
        ),
        (f"arithmetic in {len(passes)} passes", work, f"× {more_rows:g} the rows a core", work * more_rows),
        (
            "starting a Python task",
            latency,
            f"× {WAVES} tasks a core × {n_jobs} jobs",
            latency * WAVES * n_jobs,
        ),
        (
            f"scheduling {n_tasks:,} tasks and fetching their sums",
            scheduling,
            f"× {n_jobs} jobs",
            scheduling * n_jobs,
        ),
        ("the driver's search on its sample", searching, "once", searching),
    ]
    total, (limit, *_) = sum(step[-1] for step in steps), max(steps, key=lambda step: step[-1])
    table = Table(
        "An estimate for a billion rows",
        f"**An estimate: no cluster was run.** A default k-means fit with k = {K} on {ROWS:,} cached rows of "
        f"{WIDTH} columns, on {EXECUTORS} executors of {CORES} cores, scaled from {len(X):,} patches on "
        "`local[2]`. It assumes as many passes, cores like these, no slow machine, and steps that do "
        f"not overlap. Each executor needs {math.ceil(ROWS * WIDTH * 8 / EXECUTORS / 1e9)} GB for Spark's "
        f"cache and as much again for shoal's files. The largest part is {limit}.",
    )
    for step, measured, rule, estimate in steps:
        table.add(step=step, measured_here=seconds(measured), scaled_by=rule, estimate=f"{estimate:,.1f} s")
    table.add(
        step="the whole fit",
        estimate=f"**{total:.0f} s**, or {total * EXECUTORS * CORES / 3600:.1f} core-hours",
    )
    return table
