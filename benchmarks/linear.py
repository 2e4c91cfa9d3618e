"""Logistic regression, the linear SVM and naive Bayes beside scikit-learn and its Intel extension."""

import warnings
from functools import partial

import numpy as np
from scipy.special import logsumexp

import shoal
from benchmarks import workloads
from benchmarks.harness import Table, benchmark, optional, race


def contestants(name, intel=False, **parameters):
    from sklearn.utils import all_estimators

    kinds = {"shoal": getattr(shoal, name), "scikit-learn": dict(all_estimators("classifier"))[name]}
    if intel and (module := optional("sklearnex.linear_model")):
        kinds["Intel"] = module.LogisticRegression
    return {who: kind(**parameters) for who, kind in kinds.items()}


def quality(X, y, model):
    """The objective in float64, with the intercept free; for naive Bayes, which has none, the accuracy."""
    if not hasattr(model, "C"):
        return f"accuracy {model.score(X, y):.4f}"
    coef, own = model.coef_.astype(np.float64), y[:, None] == model.classes_
    scores = X @ coef.T + model.intercept_
    if hasattr(model, "loss"):
        short = np.maximum(1 - np.where(own[:, -len(coef) :], scores, -scores), 0)
        loss = short.sum() if model.loss == "hinge" else np.square(short).sum()
    else:
        scores = np.c_[0 * scores, scores] if len(coef) == 1 else scores
        loss = (logsumexp(scores, axis=1) - scores[own]).sum()
    return f"{loss + np.square(coef).sum() / 2:,.7g}"


def race_fits(table, job, X, y, name, intel=False, **parameters):
    fits = {who: partial(model.fit, X, y) for who, model in contestants(name, intel, **parameters).items()}
    with warnings.catch_warnings(action="ignore"):  # The peers stop short, which their objectives show.
        timings = race(fits, rounds=1 if X.shape[1] * len(set(y)) > 1e6 else 3, slow_seconds=1.5)
    table.add_race(f"{name}, {job}", timings, partial(quality, X, y), peers=["Intel"] * intel)


@benchmark("linear")
def on_the_table(quick):
    X, y = workloads.table(50_000 if quick else 500_000)
    table = Table(
        "Linear models and naive Bayes",
        f"Default fits on the table, {len(X):,} × 28. In brackets, the objective: lower is better.",
    )
    for rows in X, X.astype(np.float64):
        race_fits(table, rows.dtype, rows, y, "LogisticRegression", intel=True)
        race_fits(table, rows.dtype, rows, y, "LinearSVC")
        race_fits(table, rows.dtype, rows, y, "GaussianNB")
    return table


@benchmark("linear-shapes")
def on_other_shapes(quick):
    from sklearn.datasets import make_classification

    table = Table(
        "Linear models and naive Bayes: sparse text and many classes",
        "Default fits. In brackets, the objective: lower is better.",
    )
    X, topics = workloads.text(5000 if quick else 100_000)
    text = f"text {X.shape[0]:,} × {X.shape[1]:,}"
    for name in "LogisticRegression", "LinearSVC":
        race_fits(table, f"{text}, 2 classes", X, topics % 2, name)
    race_fits(table, f"plain hinge, {text}, 2 classes", X, topics % 2, "LinearSVC", loss="hinge")
    for name in "LogisticRegression", "LinearSVC", "MultinomialNB", "BernoulliNB":
        race_fits(table, f"{text}, 50 classes", X, topics, name)
    n = 3000 if quick else 30_000
    X, y = make_classification(n, 40, n_informative=30, n_classes=100, n_clusters_per_class=1, random_state=0)
    for name in "LogisticRegression", "LinearSVC", "GaussianNB":
        race_fits(table, f"{n:,} × 40, 100 classes", X, y, name, intel=name == "LogisticRegression")
    return table


@benchmark("linear-predict")
def predictions(quick):
    table = Table(
        "Linear models and naive Bayes: prediction",
        "Each model is fitted on the first 5,000 rows. In brackets, the accuracy of `predict`.",
    )
    dense, text = workloads.table(50_000 if quick else 500_000), workloads.text(10_000 if quick else 100_000)
    jobs = [("table", *dense, name) for name in ("LogisticRegression", "LinearSVC", "GaussianNB")]
    jobs += [("text, 50 classes", *text, name) for name in ("LinearSVC", "MultinomialNB", "BernoulliNB")]
    for data, X, y, name in jobs:
        models = contestants(name, intel=name == "LogisticRegression")
        models = {who: model.fit(X[:5000], y[:5000]) for who, model in models.items()}
        calls = [("`predict`", "predict", X, lambda labels, y=y: f"{np.mean(labels == y):.4f}")]
        calls += [("`predict_proba`", "predict_proba", X, None)] * (name != "LinearSVC")
        for label, method, rows, accuracy in [*calls, ("one row", "predict", X[:1], None)]:
            timings = race({who: partial(getattr(model, method), rows) for who, model in models.items()})
            table.add_race(f"{name}, {data}, {label}", timings, accuracy)
    return table
