"""The command as a whole process: its start, its first run, and a large CSV."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Table, benchmark, race, seconds

SHOAL = [sys.executable, "-m", "shoal"]

NOTEBOOK = """
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

frame = pd.read_csv(sys.argv[1])
frame["cluster"] = KMeans(8, random_state=0).fit_predict(StandardScaler().fit_transform(frame))
frame.to_csv(sys.argv[2], index=False)
"""


def run(*arguments, **environment):
    subprocess.run(list(map(str, arguments)), check=True, capture_output=True, env=os.environ | environment)


def write_customers(path, n_rows, n_columns=20):
    """Eight overlapping groups, in columns of different units. Returns each row's group."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    groups = rng.integers(8, size=n_rows)
    values = rng.normal(size=(8, n_columns))[groups] + rng.normal(size=(n_rows, n_columns)) + 6
    values = (values * 10.0 ** (np.arange(n_columns) % 4)).round(3)
    pyarrow.csv.write_csv(pa.table({f"measure {j}": each for j, each in enumerate(values.T)}), path)
    return groups


@benchmark("command-start")
def start(quick):
    table = Table(
        "Start-up",
        "Whole processes. A first run compiles kernels into an empty cache, and is timed once; "
        "the others are the best of three. The table has 2,000 rows and 20 columns.",
    )
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.csv")
        write_customers(small, 2000)
        cluster = [*SHOAL, "cluster", small, "-o", Path(folder, "out.csv")]
        cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        began = time.perf_counter()
        run(*cluster, "-k", 8, **cache)
        table.add(job="`shoal cluster -k 8 -o`, first run", time=seconds(time.perf_counter() - began))
        jobs = {
            "`shoal cluster -k 8 -o`, later runs": [*cluster, "-k", 8],
            "`shoal cluster -o`, choosing k": cluster,
            "`shoal --help`": [*SHOAL, "--help"],
            "`import shoal`": [sys.executable, "-c", "import shoal"],
        }
        for name, job in jobs.items():
            timings = race({"shoal": lambda job=job: run(*job, **cache)}, rounds=1 if quick else 3)
            table.add(job=name, time=seconds(timings["shoal"].seconds))
    return table


@benchmark("command-csv")
def large_csv(quick):
    import pyarrow.csv
    from sklearn.metrics import adjusted_rand_score

    n_rows = 100_000 if quick else 1_000_000
    table = Table(
        "From a CSV to a labelled CSV",
        "`shoal cluster FILE -k 8 -o OUT` beside `read_csv`, `StandardScaler`, `KMeans` and `to_csv`, "
        "each as a whole process. In brackets, the adjusted Rand index against the planted groups.",
    )
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.csv") for name in ("in", "ours", "theirs"))
        groups = write_customers(source, n_rows)
        timings = race(
            {
                "shoal": lambda: run(*SHOAL, "cluster", source, "-k", 8, "-o", ours) or ours,
                "pandas + scikit-learn": lambda: (
                    run(sys.executable, "-c", NOTEBOOK, source, theirs) or theirs
                ),
            }
        )

        def agreement(path):
            return f"{adjusted_rand_score(groups, pyarrow.csv.read_csv(path)['cluster']):.3f}"

        table.add_race(f"{n_rows:,} × 20, {source.stat().st_size / 1e6:.0f} MB", timings, agreement)
    return table
