"""How close the main passes come to the machine's limits, and what the first fit on it costs."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import shoal
from benchmarks import workloads
from benchmarks.harness import Table, benchmark, race, seconds
from shoal.catalog import ESTIMATORS


def best(run):
    return race({"shoal": run})["shoal"].seconds


def limits():
    """One core's float32 and float64 flops a second, and the bytes a second that it reads."""
    with threadpool_limits(1):
        squares = [np.ones((2048, 2048), dtype) for dtype in (np.float32, np.float64)]
        single, double = (2 * 2048**3 / best(partial(np.matmul, A, A)) for A in squares)
        long = np.ones(100_000_000, np.float32)
        return single, double, long.nbytes / best(partial(np.dot, long, long))


@benchmark("kernels")
def kernels(quick):
    single, double, bandwidth = limits()
    table = Table(
        "Kernels beside the machine's limits",
        f"One thread, whole library calls on float32 rows, input checks included. NumPy's matrix product "
        f"reaches {single / 1e9:.0f} GFLOPS here ({double / 1e9:.0f} in float64), and its dot product reads "
        f"{bandwidth / 1e9:.0f} GB/s. Work is what the textbook method needs.",
    )
    scale = 10 if quick else 1

    def add(job, run, flops=0, n_bytes=0):
        taken = best(run)
        rate = f"{flops / taken / 1e9:.0f} GFLOPS" if flops else f"{n_bytes / taken / 1e9:.0f} GB/s"
        share = flops / single / taken if flops else n_bytes / bandwidth / taken
        table.add(job=job, time=seconds(taken), rate=rate, share_of_the_limit=f"{share:.0%}")

    fashion = workloads.fashion(60_000 // scale)
    for X, k in [(workloads.patches(200_000 // scale, side=6), 1024), (fashion, 256)]:
        model = shoal.KMeans.from_centers(X[:k], n_jobs=1)
        add(f"Nearest centre, {X.shape[1]} columns, k = {k:,}", partial(model.predict, X), 2 * X.size * k)
    model = shoal.KMeans.from_centers(fashion[:10], n_jobs=1)
    add("Nearest centre, 784 columns, k = 10", partial(model.predict, fashion), n_bytes=fashion.nbytes)
    X = workloads.patches(100_000 // scale, side=6)
    model = shoal.GaussianMixture(16, tol=1e9, random_state=0, n_jobs=1).fit(X[:5000])
    add("Mixture densities, 108 columns, k = 16", partial(model.score_samples, X), X.size * 109 * 16)
    model = shoal.FuzzyCMeans(64, random_state=0, n_jobs=1).fit(X[:5000])
    add("Fuzzy memberships, 108 columns, k = 64", partial(model.predict_proba, X), 3 * X.size * 64)
    y = np.arange(len(fashion)) % 2
    model = shoal.LogisticRegression(n_jobs=1).fit(fashion[:200], y[:200])
    add("Linear scores, 784 columns", partial(model.decision_function, fashion), n_bytes=fashion.nbytes)
    add(
        "Gaussian Bayes fit, 784 columns",
        partial(shoal.GaussianNB(n_jobs=1).fit, fashion, y),
        n_bytes=fashion.nbytes,
    )
    return table


FIRST_FIT = """
import sys, time
began = time.perf_counter()
import numpy as np, shoal
X = np.random.default_rng(0).random((20_000, 20))
model = getattr(shoal, sys.argv[1])()
if sys.argv[1].startswith("Power"):
    X = (1000 * X[:, :2]).astype(int)
if "n_components" in model.get_params():
    model.set_params(n_components=8)
if "n_estimators" in model.get_params():
    model.set_params(n_estimators=10)
model.fit(X, X[:, 0] > X[:, 1])
print(time.perf_counter() - began)
"""


@benchmark("first-fit")
def first_fit(quick):
    table = Table(
        "The first fit ever",
        "Imports and a default fit on 20,000 × 20 rows in a new process: with an empty cache, and again.",
    )
    for name in list(ESTIMATORS)[: 1 if quick else None]:
        with tempfile.TemporaryDirectory() as cache:
            command, environment = (
                [sys.executable, "-c", FIRST_FIT, name],
                os.environ | {"NUMBA_CACHE_DIR": cache},
            )
            first, later = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
        table.add(estimator=name, first=seconds(first), later=seconds(later))
    return table
