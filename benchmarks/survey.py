"""Every estimator's default fit and predictions beside its peers', on many shapes and kinds of input."""

import tempfile
import tracemalloc
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np

import shoal
from benchmarks.harness import Table, benchmark, optional, race, seconds, timed

CLUSTERERS = ["KMeans", "BisectingKMeans", "GaussianMixture", "FuzzyCMeans", "SpectralClustering"]
CLASSIFIERS = ["LogisticRegression", "LinearSVC", "GaussianNB", "MultinomialNB", "BernoulliNB"]
CLASSIFIERS += ["DecisionTreeClassifier", "RandomForestClassifier"]
K = 6
#: The most cells that an estimator is given, so that its slowest peer ends in seconds.
MOST_CELLS = {
    "GaussianMixture": 5e5,
    "FuzzyCMeans": 5e5,
    "SpectralClustering": 4e4,
    "LinearSVC": 1e6,
    "DecisionTreeClassifier": 1e6,
    "RandomForestClassifier": 1e5,
    "LogisticRegression": 4e6,
}


def groups(n, d, gap=4.0):
    """Overlapping, stretched groups of uneven size, with no negative value."""
    rng = np.random.default_rng(n + d)
    y = rng.choice(K, n, p=np.arange(2, K + 2) / np.arange(2, K + 2).sum())
    X = (
        rng.normal(size=(K, d))[y] * gap / d**0.35
        + rng.normal(size=(n, d)) * rng.uniform(0.5, 1.5, (K, d))[y]
    )
    return np.maximum(X + 1, 0) if d > 2 else X + 30, y


def inputs(most_cells):
    """(description, X, y, weights)"""
    import pandas as pd
    import polars as pl
    import scipy.sparse

    def sized(n, d, **more):
        return groups(min(n, max(int(most_cells / d), 300)), d, **more)

    yield "float64", *groups(150, 5), None
    X, y = sized(10_000_000, 2)
    yield "float32", X.astype(np.float32), y, None
    yield "float64", *sized(4000, 2000 if most_cells > 5e5 else 200), None
    X, y = sized(150_000, 13)
    yield "weighted", X, y, np.random.default_rng(0).uniform(0.1, 3, len(X))
    yield "integer", (10 * X).astype(np.int64), y, None
    yield "pandas", pd.DataFrame(X).add_prefix("x"), y, None
    X, y = sized(40_000, 45)
    yield "Fortran", np.asfortranarray(X), y, None
    yield "Polars", pl.DataFrame(X), y, None
    yield "noise", *sized(60_000, 19, gap=0), None
    X, y = sized(20_000, 300)
    yield "sparse", scipy.sparse.csr_matrix(X * (np.random.default_rng(1).random(X.shape) < 0.05)), y, None


class Fuzzy:
    """The package fuzzy-c-means behind scikit-learn's methods."""

    def __init__(self, k):
        self.model = optional("fcmeans").FCM(n_clusters=k, random_state=0)

    def fit(self, X, y=None):
        self.model.fit(np.asarray(X, float))
        return self

    def predict(self, X):
        return self.model.predict(np.asarray(X, float))


@cache
def peers(name):
    from sklearn.utils import all_estimators

    if name == "FuzzyCMeans":
        return {"fuzzy-c-means": Fuzzy} if optional("fcmeans") else {}
    found = {"scikit-learn": dict(all_estimators())[name]}
    module = {"KMeans": "cluster", "LogisticRegression": "linear_model", "RandomForestClassifier": "ensemble"}
    if name in module and (intel := optional(f"sklearnex.{module[name]}")):
        found["Intel"] = getattr(intel, name)
    return found


def make(kind, name):
    model = kind(K) if name in CLUSTERERS else kind()
    wanted = {"random_state": 0, "n_jobs": -1 if "Forest" in name else None}
    if name == "SpectralClustering" and kind is not shoal.SpectralClustering:
        wanted["affinity"] = "nearest_neighbors"  # Its default needs an n by n matrix.
    known = model.get_params() if hasattr(model, "get_params") else {}
    return model.set_params(**{key: wanted[key] for key in wanted.keys() & known.keys()}) if known else model


def accepts(call):
    """Whether a peer takes this kind of input at all. Intel's k-means cannot predict after some fits."""
    try:
        call()
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def quality(name, y, labels):
    from sklearn.metrics import adjusted_rand_score

    return f"{adjusted_rand_score(y, labels) if name in CLUSTERERS else np.mean(labels == y):.3f}"


def survey(name, quick):
    measure = "adjusted Rand index" if name in CLUSTERERS else "training accuracy"
    table = Table(
        f"Survey: {name}", f"Default settings, beside the fastest peer. In brackets, the {measure}."
    )
    for label, X, y, weights in inputs(MOST_CELLS.get(name, 2e7) / (10 if quick else 1)):
        more = {} if weights is None else {"sample_weight": weights}
        fits = {"shoal": partial(make(getattr(shoal, name), name).fit, X, y, **more)}
        for who, kind in peers(name).items():
            if accepts(
                partial(make(kind, name).fit, X[:150], y[:150], **{k: w[:150] for k, w in more.items()})
            ):
                fits[who] = partial(make(kind, name).fit, X, y, **more)
        if len(fits) == 1:
            continue
        fitted = race(fits, rounds=2, slow_seconds=0.5)
        peer = min(list(fitted)[1:], key=lambda who: fitted[who].seconds)
        predicts = {
            who: partial(t.result.predict, X)
            for who, t in fitted.items()
            if accepts(lambda model=t.result, X=X: model.predict(X[:2]))
        }
        predicted = race(predicts, rounds=2, slow_seconds=0.5)
        row = {"input": f"{X.shape[0]:,} × {X.shape[1]:,}, {label}"}
        for title, who in {"shoal": "shoal", "peer": peer}.items():
            labels = predicted[who].result if who in predicted else fitted[who].result.labels_
            cell = f"{seconds(fitted[who].seconds)} ({quality(name, y, labels)})"
            row[title] = cell if who == title else f"{who} {cell}"
        row["fit"] = f"{fitted[peer].seconds / fitted['shoal'].seconds:.1f}×"
        if len(predicted) > 1:
            ours, *others = (timing.seconds for timing in predicted.values())
            row["predict"] = f"{min(others) / ours:.1f}× ({seconds(ours)})"
        table.rows.append(row)
    return table


def quietly(name, quick):
    with warnings.catch_warnings(action="ignore"):
        return survey(name, quick)


for _name in CLUSTERERS + CLASSIFIERS:
    benchmark(f"survey-{_name}")(partial(quietly, _name))


@benchmark("survey-files")
def from_files(quick):
    import pandas as pd

    table = Table(
        "Survey: from a Parquet file",
        "A default fit from a file of 17 float64 columns, and predictions for it in memory. The peer reads "
        "the file with pandas for each. In brackets, the adjusted Rand index or the training accuracy.",
    )
    for name in CLUSTERERS + CLASSIFIERS:
        X, y = groups(int(MOST_CELLS.get(name, 1e7) / 17 / (10 if quick else 1)), 17)
        frame, target = pd.DataFrame(X).add_prefix("x"), "y" if name in CLASSIFIERS else None
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            frame.assign(y=y).to_parquet(path := Path(folder, "rows.parquet"))
            contestants = {"shoal": partial(scanned, name, path, list(frame), target)}
            contestants |= {who: partial(loaded, kind, name, path) for who, kind in peers(name).items()}
            timings = race(contestants, rounds=2, slow_seconds=0.5)
        fastest = min(list(timings)[1:], key=lambda who: timings[who].seconds)
        pair = {"shoal": timings["shoal"], "fastest peer": timings[fastest]}
        table.add_race(f"{name}, {len(X):,} rows", pair, partial(quality, name, y))
    return table


def scanned(name, path, columns, target):
    rows = shoal.scan(path, columns=columns)
    return make(getattr(shoal, name), name).fit(rows, target).predict(rows).collect()


def loaded(kind, name, path):
    import pandas as pd

    frame = pd.read_parquet(path)
    model = make(kind, name).fit(frame.drop(columns="y"), frame["y"])
    return (
        model.predict(pd.read_parquet(path).drop(columns="y")) if hasattr(model, "predict") else model.labels_
    )


@benchmark("growth")
def growth(quick):
    small, d = 100_000 if quick else 1_000_000, 12
    table = Table(
        "Ten times the rows",
        f"Default fits on {d} float32 columns, one run each; the forest has 10 trees of depth 12. Extra "
        f"memory is the peak of NumPy's allocations, beside {10 * small * d * 4 / 1e6:,.0f} MB of data.",
    )
    X, y = groups(10 * small, d)
    X = X.astype(np.float32)
    for name in CLUSTERERS + CLASSIFIERS:
        model = make(getattr(shoal, name), name)
        if "Forest" in name:
            model.set_params(n_estimators=10, max_depth=12)
        model.fit(X[: small // 4], y[: small // 4])
        few = timed(partial(model.fit, X[:small], y[:small])).seconds
        many = timed(partial(model.fit, X, y)).seconds
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = {f"{small:,} rows": seconds(few), f"{10 * small:,} rows": seconds(many)}
        table.add(estimator=name, **times, growth=f"{many / few:.1f}×", extra_memory=f"{peak / 1e6:,.0f} MB")
    return table
