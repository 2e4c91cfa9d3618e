"""Trees and forests beside scikit-learn, its Intel extension and LightGBM's forest mode."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, optional, race

FOREST_PEERS = ("scikit-learn", "Intel extension", "LightGBM")


def _trees(**limits):
    from sklearn.tree import DecisionTreeClassifier

    import shoal

    return {
        "shoal": shoal.DecisionTreeClassifier(**limits),
        "scikit-learn": DecisionTreeClassifier(**limits, random_state=0),
    }


def _forests(n_trees, max_depth=None, n_features=None):
    """With `n_features`, the other peers join in."""
    from sklearn.ensemble import RandomForestClassifier

    import shoal

    options = {"n_estimators": n_trees, "max_depth": max_depth, "random_state": 0, "n_jobs": -1}
    models = {
        "shoal": shoal.RandomForestClassifier(**options),
        "scikit-learn": RandomForestClassifier(**options),
    }
    if n_features and (intel := optional("sklearnex.ensemble")):
        models["Intel extension"] = intel.RandomForestClassifier(**options)
    if n_features and (lightgbm := optional("lightgbm")):
        models["LightGBM"] = lightgbm.LGBMClassifier(
            boosting_type="rf",
            num_leaves=2**max_depth,
            subsample=0.632,
            subsample_freq=1,
            feature_fraction_bynode=int(n_features**0.5) / n_features,
            min_child_samples=1,
            verbose=-1,
            **options,
        )
    return models


def _add_races(table, job, models, X, y, peers=()):
    """Fit on all but the last tenth of the rows, which gives the accuracy; predict all of them."""
    held_out = len(y) // 10
    train, test = (X[:-held_out], y[:-held_out]), (X[-held_out:], y[-held_out:])
    fits = race({name: partial(model.fit, *train) for name, model in models.items()})
    table.add_race(f"{job}: fit", fits, lambda model: f"{model.score(*test):.3f}", peers)
    predictions = race({name: partial(model.predict, X) for name, model in models.items()})
    table.add_race(f"{job}: predict", predictions, peers=peers)


@benchmark("trees")
def trees(quick):
    X, y = workloads.table(55_555 if quick else 555_555)
    table = Table(
        "Trees and forests",
        f"The table workload: {len(y) - len(y) // 10:,} rows of 28 columns to fit, and a tenth more "
        "held out, whose accuracy is in brackets. Prediction is timed on both parts together.",
    )
    _add_races(table, "tree, depth 12", _trees(max_depth=12), X, y)
    _add_races(table, "20 trees, depth 12", _forests(20, 12, X.shape[1]), X, y, FOREST_PEERS)
    return table


@benchmark("trees-other")
def other_shapes(quick):
    from sklearn.datasets import make_classification

    scale = 5 if quick else 1
    table = Table(
        "Trees and forests with no depth limit",
        "The last tenth of the rows is held out of the fit, and its accuracy is in brackets.",
    )
    shapes = {
        "table": workloads.table(50_000 // scale),
        "sparse text, 50 classes": workloads.text(10_000 // scale),
        "200 classes": make_classification(
            20_000 // scale,
            20,
            n_informative=16,
            n_classes=200,
            n_clusters_per_class=1,
            class_sep=2,
            random_state=0,
        ),
    }
    for name, (X, y) in shapes.items():
        shape = f"{name}, {X.shape[0]:,} × {X.shape[1]:,}"
        _add_races(table, f"tree, {shape}", _trees(), X, y)
        _add_races(table, f"10 trees, {shape}", _forests(10), X, y)
    return table


def _fine_patterns(n):
    """Classes that 255 bins in each column would blur."""
    rng = np.random.default_rng(0)
    place, noise = rng.random((n, 2)), rng.normal(size=(n, 2))
    codes = rng.integers(2000, size=n)
    return {
        "2,000 numeric codes": (
            np.c_[codes, noise],
            rng.integers(2, size=2000)[codes] ^ (place[:, 0] < 0.05),
        ),
        "30 × 30 chessboard": (place, np.floor(place * 30).sum(axis=1) % 2),
    }


@benchmark("trees-accuracy")
def accuracy(quick):
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    table = Table(
        "Held-out accuracy of trees and forests",
        "Default settings, but for 20 trees in a forest. Each figure is the mean over several seeds, each of "
        "which holds out another third of the rows.",
    )
    sets = {"digits": (load_digits(return_X_y=True), 40)}
    if workloads.PUBLIC_DATA.is_dir():
        sets |= {name: (workloads.public(f"real/{name}"), 10) for name in ("pendigits", "letters")}
    sets["table"] = workloads.table(15_000), 10
    sets |= {name: (rows, 3) for name, rows in _fine_patterns(90_000).items()}
    for name, ((X, y), n_seeds) in sets.items():
        seeds, row = range(1 if quick else n_seeds), {}
        splits = [train_test_split(X, y, test_size=1 / 3, random_state=seed) for seed in seeds]
        for kind, models in {"tree": _trees(), "forest": _forests(20)}.items():
            for who, model in models.items():
                scores = [
                    model.set_params(random_state=seed).fit(train, y_train).score(test, y_test)
                    for seed, (train, test, y_train, y_test) in enumerate(splits)
                ]
                row[f"{who} {kind}"] = f"{np.mean(scores):.4f}"
        table.add(data=f"{name}, {len(y):,} × {X.shape[1]}", seeds=len(seeds), **row)
    return table
