"""Fits from files: peak memory under a budget, and time beside reading everything first."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Table, benchmark, race, seconds, timed

# A process of its own, so that its peak is the fit's. VmHWM, unlike ru_maxrss, is not inherited.
FIT = """
import json, re, sys, time
import numpy as np, shoal

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

path, memory, k, max_iter, given_start = json.loads(sys.argv[1])
shoal.KMeans(2).fit(np.eye(40, dtype="f4"))
rows = shoal.scan(path, memory=memory)
start = {"init": np.load(given_start)} if given_start else {}
idle, began = peak(), time.perf_counter()
model = shoal.KMeans(k, max_iter=max_iter, random_state=0, **start).fit(rows)
print(json.dumps([idle, peak(), time.perf_counter() - began, model.n_iter_]))
"""


def write_blobs(folder, n_rows, n_features, n_files, as_vectors):
    """Parquet files of float32 rows around 16 centres, one row group to a file."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    centers = rng.normal(size=(16, n_features)).astype("f4")
    Path(folder).mkdir()
    for part in range(n_files):
        X = rng.random((n_rows // n_files, n_features), "f4")
        X += centers[rng.integers(16, size=len(X))]
        if as_vectors:
            table = pa.table({"embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), n_features)})
        else:
            table = pa.table({f"x{j}": X[:, j] for j in range(n_features)})
        pq.write_table(table, f"{folder}/part-{part}.parquet", use_dictionary=False, write_statistics=False)
    return sum(file.stat().st_size for file in Path(folder).iterdir())


def save_first_rows(source, n_rows, path):
    import numpy as np
    import pyarrow.parquet as pq

    np.save(path, pq.read_table(source)[0][:n_rows].combine_chunks().flatten().to_numpy().reshape(n_rows, -1))
    return path


@benchmark("files-memory")
def memory(quick):
    table = Table(
        "Files larger than the memory budget",
        'k-means from Parquet with `memory="512MB"`, each in a process of its own. The peak is the whole '
        "process's resident size; idle is that size with the libraries loaded, before the fit.",
    )
    scale = 8 if quick else 1
    jobs = [
        ("32 columns, k = 16, default start", 32_000_000 // scale, 32, 32 // scale, 16, 3, False),
        ("768-wide vectors, k = 10,000, given start", 12_000 if quick else 60_000, 768, 1, 10_000, 1, True),
    ]
    for job, n_rows, n_features, n_files, k, max_iter, given_start in jobs:
        with tempfile.TemporaryDirectory() as folder:
            size = write_blobs(f"{folder}/rows", n_rows, n_features, n_files, as_vectors=n_features > 100)
            start = given_start and save_first_rows(f"{folder}/rows/part-0.parquet", k, f"{folder}/start.npy")
            settings = json.dumps([f"{folder}/rows", "512MB", k, max_iter, start])
            output = subprocess.run([sys.executable, "-c", FIT, settings], check=True, stdout=subprocess.PIPE)
        idle, peak, time, n_iter = json.loads(output.stdout)
        table.add(
            job=f"{n_rows:,} rows, {job}",
            files=f"{size / 1e9:.2f} GB",
            iterations=n_iter,
            time=seconds(time),
            idle=f"{idle / 1e6:.0f} MB",
            peak=f"**{peak / 1e6:.0f} MB**",
        )
    return table


@benchmark("files-speed")
def speed(quick):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    import shoal
    from benchmarks.workloads import patches

    table = Table(
        "Files that would have fitted in memory",
        "A default k-means fit with k = 16 on image patches, from `shoal.scan` and from the same file read "
        "whole by PyArrow or NumPy. The cost stands in brackets. Under 1×, the scan is the slower.",
    )
    X = patches(100_000 if quick else 1_000_000)
    columns = pa.table({f"x{j}": X[:, j] for j in range(X.shape[1])})
    vectors = pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])})
    formats = {
        "columns.parquet": (lambda path: pq.write_table(columns, path), pq.read_table),
        "vectors.parquet": (lambda path: pq.write_table(vectors, path), pq.read_table),
        "rows.csv": (lambda path: pyarrow.csv.write_csv(columns, path), pyarrow.csv.read_csv),
        "rows.npy": (lambda path: np.save(path, X), np.load),
    }

    def fit(data):
        return shoal.KMeans(16, random_state=0).fit(data).inertia_

    for name, (write, read) in formats.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := f"{folder}/{name}")
            contestants = {
                "shoal": lambda path=path: fit(shoal.scan(path)),
                "read whole, then shoal": lambda path=path, read=read: fit(read(path)),
            }
            table.add_race(
                f"{name}, {len(X):,} × {X.shape[1]}", race(contestants, rounds=2), lambda cost: f"{cost:.6g}"
            )
    return table


def write_repeated(path, X, times):
    """X's rows, so many times over, in the format that the name tells."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq
    from sklearn.datasets import dump_svmlight_file

    frame = pd.DataFrame(X, columns=list("abcd"))
    if path.suffix == ".npy":
        np.save(path, np.tile(X, (times, 1)))
    elif path.suffix == ".parquet":
        pq.write_table(pa.concat_tables([pa.table(frame)] * times), path)
    else:
        writers = {
            ".csv": lambda: frame.to_csv(path, header=False, index=False),
            ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
            ".libsvm": lambda: dump_svmlight_file(X, np.zeros(len(X)), str(path)),
        }
        writers[path.suffix]()
        path.write_bytes(path.read_bytes() * times)


@benchmark("files-growth")
def growth(quick):
    import numpy as np

    import shoal

    X, times = np.random.default_rng(0).integers(1000, size=(20_000, 4)) / 8, 2 if quick else 50
    n_rows = len(X) * times
    table = Table(
        "Readers at ten times the rows",
        "From `shoal.scan` of four columns to the end of one k-means iteration with k = 8. The limit is 12×.",
    )

    def fit(path):
        return shoal.KMeans(8, init=X[:8], max_iter=1).fit(shoal.scan(path))

    for name in "rows.parquet", "rows.npy", "rows.csv", "rows.jsonl", "rows.libsvm":
        with tempfile.TemporaryDirectory() as folder:
            write_repeated(path := Path(folder, name), X, times)
            small = race({"shoal": partial(fit, path)}, rounds=2)["shoal"].seconds
            write_repeated(path, X, 10 * times)
            large = min(timed(partial(fit, path)).seconds for _ in range(2 if small < 0.5 else 1))
        times_taken = {f"{n_rows:,} rows": seconds(small), f"{10 * n_rows:,} rows": seconds(large)}
        table.add(file=name, **times_taken, growth=f"**{large / small:.1f}×**")
    return table
