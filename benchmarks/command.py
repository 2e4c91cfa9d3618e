"""The command as a whole process: its start, its first run, a large CSV, and every method."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Table, benchmark, optional, race, seconds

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

READ = """
import pickle, sys
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from {module} import {name}

frame = pd.read_csv(sys.argv[1])
"""
CLUSTER = """
model = make_pipeline(StandardScaler(), {name}({arguments}))
frame["cluster"] = model.fit_predict(frame)
frame.to_csv(sys.argv[2], index=False)
pickle.dump(model, open(sys.argv[3], "wb"))
"""
FUZZY = """
rows = StandardScaler().fit_transform(frame)
frame["cluster"] = {name}(rows.T, {arguments})[1].argmax(axis=0)
frame.to_csv(sys.argv[2], index=False)
"""
TRAIN = """
from sklearn.model_selection import train_test_split

y = frame.pop("kind")
X, X_held, y_train, y_held = train_test_split(frame, y, test_size=0.2, random_state=0)
model = make_pipeline(StandardScaler(), {name}({arguments}))
print(model.fit(X, y_train).score(X_held, y_held))
pickle.dump(model.fit(frame, y), open(sys.argv[2], "wb"))
"""
PREDICT = """
import pickle, sys
import pandas as pd

model, frame = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
if hasattr(model, "predict_proba"):
    shares = model.predict_proba(frame)
    frame["prediction"], frame["probability"] = model.classes_[shares.argmax(axis=1)], shares.max(axis=1)
else:
    frame["cluster"] = model.predict(frame)
frame.to_csv(sys.argv[3], index=False)
"""
#: Each method's rows, which are few enough for its peer to end in seconds, and that peer.
CLUSTER_PEERS = {
    "kmeans": (150_000, "sklearn.cluster.KMeans", "8, random_state=0"),
    "bisecting": (150_000, "sklearn.cluster.BisectingKMeans", "8, random_state=0"),
    "gmm": (150_000, "sklearn.mixture.GaussianMixture", "8, random_state=0"),
    "fuzzy": (150_000, "skfuzzy.cmeans", "8, m=1.3, error=0.005, maxiter=30, seed=0"),
    "spectral": (4000, "sklearn.cluster.SpectralClustering", "8, affinity='nearest_neighbors', n_jobs=-1"),
}
TRAIN_PEERS = {
    "forest": (15_000, "sklearn.ensemble.RandomForestClassifier", "n_jobs=-1, random_state=0"),
    "tree": (80_000, "sklearn.tree.DecisionTreeClassifier", "random_state=0"),
    "logistic": (150_000, "sklearn.linear_model.LogisticRegression", ""),
    "svm": (150_000, "sklearn.svm.LinearSVC", ""),
    "bayes": (150_000, "sklearn.naive_bayes.GaussianNB", ""),
}
PEER = "pandas + scikit-learn"


def run(*arguments, **environment):
    command = list(map(str, arguments))
    return subprocess.run(command, check=True, capture_output=True, env=os.environ | environment).stdout


def write_customers(path, n_rows, n_columns=20, labelled=False):
    """Eight overlapping groups, in columns of different units. Returns each row's group."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    centers, groups = rng.normal(size=(8, n_columns)), rng.integers(8, size=n_rows)
    values = centers[groups] + rng.normal(size=(n_rows, n_columns)) + 6
    values = (values * 10.0 ** (np.arange(n_columns) % 4)).round(3)
    columns = {f"measure {j}": each for j, each in enumerate(values.T)}
    pyarrow.csv.write_csv(pa.table(columns | ({"kind": groups} if labelled else {})), path)
    return groups


def agreement(groups, path, column="cluster"):
    import pyarrow.csv
    from sklearn.metrics import adjusted_rand_score

    return f"{adjusted_rand_score(groups, pyarrow.csv.read_csv(path)[column]):.3f}"


def labelling(arguments, output, *later):
    """A contestant that runs a process, and gives the file that it wrote."""

    def contestant():
        run(*arguments, output, *later)
        return output

    return contestant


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
    n_rows = 100_000 if quick else 1_000_000
    table = Table(
        "From a CSV to a labelled CSV",
        "`shoal cluster FILE -k 8 -o OUT` beside `read_csv`, `StandardScaler`, `KMeans` and `to_csv`, "
        "each as a whole process. In brackets, the adjusted Rand index against the planted groups.",
    )
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.csv") for name in ("in", "ours", "theirs"))
        groups = write_customers(source, n_rows)
        contestants = {
            "shoal": labelling([*SHOAL, "cluster", source, "-k", 8, "-o"], ours),
            PEER: labelling([sys.executable, "-c", NOTEBOOK, source], theirs),
        }
        job = f"{n_rows:,} × 20, {source.stat().st_size / 1e6:.0f} MB"
        table.add_race(job, race(contestants), partial(agreement, groups))
    return table


@benchmark("survey-command")
def survey(quick):
    table = Table(
        "Every method through the command",
        "Whole processes on a CSV of 16 columns, beside a script that reads, standardises and fits with "
        "pandas and scikit-learn (scikit-fuzzy for fuzzy), and writes the same files. Both sides of `train` "
        "score on a fifth of the rows and then fit on all. Best of two, but a peer that takes over 3 s runs "
        "once. In brackets, the adjusted Rand index against the planted groups, or the held-out accuracy.",
    )
    timed = partial(race, rounds=1 if quick else 2, slow_seconds=3)
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.csv") for name in ("in", "ours", "theirs"))

        def write(n_rows, labelled=False):
            return write_customers(source, max(n_rows // 20, 3000) if quick else n_rows, 16, labelled)

        def models(method):
            return Path(folder, f"{method}.shoal"), Path(folder, f"{method}.pickle")

        for method, (n_rows, peer, arguments) in CLUSTER_PEERS.items():
            if not optional(peer.partition(".")[0]):
                table.add(job=f"`cluster --method {method}`", **{PEER: "missing"})
                continue
            groups, (our_model, their_model) = write(n_rows), models(method)
            command = [*SHOAL, "cluster", source, "-k", 8, "--method", method, "--model", our_model, "-o"]
            python = script(FUZZY if method == "fuzzy" else CLUSTER, peer, arguments)
            timings = timed(
                {"shoal": labelling(command, ours), PEER: labelling([*python, source], theirs, their_model)}
            )
            table.add_race(
                f"`cluster --method {method}`, {len(groups):,} rows", timings, partial(agreement, groups)
            )

        for method, (n_rows, peer, arguments) in TRAIN_PEERS.items():
            groups, (our_model, their_model) = write(n_rows, labelled=True), models(method)
            command = [*SHOAL, "train", source, "--target", "kind", "--method", method, "--model", our_model]
            contestants = {
                "shoal": partial(run, *command, "--json"),
                PEER: partial(run, *script(TRAIN, peer, arguments), source, their_model),
            }
            table.add_race(f"`train --method {method}`, {len(groups):,} rows", timed(contestants), accuracy)

        groups = write(150_000)
        for method, column in (("kmeans", "cluster"), ("forest", "prediction")):
            our_model, their_model = models(method)
            contestants = {
                "shoal": labelling([*SHOAL, "predict", our_model, source, "-o"], ours),
                PEER: labelling([sys.executable, "-c", PREDICT, their_model, source], theirs),
            }
            quality = partial(agreement, groups, column=column)
            table.add_race(f"`predict`, {method}, {len(groups):,} rows", timed(contestants), quality)
    return table


def script(steps, peer, arguments):
    module, _, name = peer.rpartition(".")
    return [sys.executable, "-c", (READ + steps).format(module=module, name=name, arguments=arguments)]


def accuracy(printed):
    result = json.loads(printed)
    return f"{result['accuracy'] if isinstance(result, dict) else result:.3f}"
