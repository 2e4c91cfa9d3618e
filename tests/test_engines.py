"""The same rows and seed give the same model on every engine. An estimator joins with one line in CASES."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import B, U, rng
from sklearn.base import clone, is_classifier
from sklearn.metrics import adjusted_rand_score
from spark_fixtures import configured, spread

import shoal


def table_of(X, **more):
    return pa.table({f"x{j}": column for j, column in enumerate(X.T)} | more)


UNIFORM = table_of(U)
SINGLE = table_of(U.astype(np.float32))
WEIGHTED = table_of(U, w=rng(1).integers(0, 4, len(U)).astype(float))
BLOBS = table_of(B)
CLASSES = table_of(
    U, y=np.array(["a", "b", "c"])[(U[:, :3] + 0.3 * rng(2).random((len(U), 3))).argmax(axis=1)]
)
_ends = rng(3).integers(0, 40, (2, 900)) + 40 * (np.arange(900) % 2)
EDGES = pa.table({"src": np.r_[_ends[0], 0], "dst": np.r_[_ends[1], 79], "weight": rng(4).random(901) + 0.5})


@dataclass(frozen=True, eq=False)
class Case:
    estimator: str
    parameters: dict
    table: pa.Table
    #: The attributes that must agree, within `tolerance`. Without any, the groups may be numbered differently.
    attributes: str = ""
    tolerance: float = 1e-9
    fit: dict = field(default_factory=dict)

    def fitted(self, data):
        model = getattr(shoal, self.estimator)(**self.parameters)
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        return model.fit(data, **self.fit, **({"y": "y"} if is_classifier(model) else {}))


# ruff: noqa: E501
# fmt: off
CASES = {
    "k-means": Case("KMeans", {"n_clusters": 20}, UNIFORM, "cluster_centers_ inertia_ n_iter_"),
    "k-means-float32": Case("KMeans", {"n_clusters": 9, "init": "k-means||", "max_iter": 3}, SINGLE, "cluster_centers_"),
    "k-means-cosine": Case("KMeans", {"n_clusters": 5, "metric": "cosine", "max_iter": 4}, WEIGHTED, "cluster_centers_", fit={"sample_weight": "w"}),
    "bisecting": Case("BisectingKMeans", {"n_clusters": 7}, WEIGHTED, "cluster_centers_ inertia_", fit={"sample_weight": "w"}),
    "mixture": Case("GaussianMixture", {"n_components": 3, "tol": 1e-2}, UNIFORM, "means_ covariances_ weights_", 1e-7),
    "mixture-float32": Case("GaussianMixture", {"n_components": 3, "covariance_type": "diag", "tol": 1e-2}, SINGLE, "means_ covariances_", 1e-4),
    "fuzzy": Case("FuzzyCMeans", {"n_clusters": 3}, BLOBS, "cluster_centers_ radii_", 1e-7),
    "logistic": Case("LogisticRegression", {}, CLASSES, "objective_", 1e-6),
    "svm": Case("LinearSVC", {}, CLASSES, "objective_", 1e-6),
    "gaussian-bayes": Case("GaussianNB", {}, CLASSES, "theta_ var_"),
    "multinomial-bayes": Case("MultinomialNB", {}, CLASSES, "feature_log_prob_"),
    "bernoulli-bayes": Case("BernoulliNB", {"binarize": 0.5}, CLASSES, "feature_log_prob_"),
    "tree": Case("DecisionTreeClassifier", {"max_depth": 6}, CLASSES, "feature_importances_"),
    "forest": Case("RandomForestClassifier", {"n_estimators": 4, "max_depth": 4}, CLASSES, "feature_importances_"),
    "spectral": Case("SpectralClustering", {"n_clusters": 3}, BLOBS),
    "spectral-landmarks": Case("SpectralClustering", {"n_clusters": 3, "n_landmarks": 60}, BLOBS),
    "power-iteration": Case("PowerIterationClustering", {"n_clusters": 2}, EDGES),
}
# fmt: on


def files(count, memory=None):
    def open_rows(table, request):
        folder = request.getfixturevalue("tmp_path")
        edges = np.linspace(0, len(table), count + 1).astype(int)
        for number in range(count):
            pq.write_table(table[edges[number] : edges[number + 1]], folder / f"part-{number}.parquet")
        return nullcontext(shoal.scan(folder, memory=memory))

    return open_rows


def partitions(count, **settings):
    @contextmanager
    def open_rows(table, request):
        spark = request.getfixturevalue("spark")
        with configured(spark, **settings):
            yield spread(spark, table, count)

    return open_rows


ENGINES = [
    pytest.param(files(1), id="1 file"),
    pytest.param(files(7), id="7 files"),
    pytest.param(files(7, memory="1MB"), id="7 files read again"),
    pytest.param(partitions(1), id="1 partition on the driver", marks=pytest.mark.spark),
    pytest.param(partitions(3, collectLimit="0"), id="3 partitions", marks=pytest.mark.spark),
]


@cache
def in_memory(case):
    return case.fitted(case.table)


def groups(model, table):
    return model.predict(table) if hasattr(model, "predict") else model.labels_


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_engines_agree(name, engine, request):
    case = CASES[name]
    with engine(case.table, request) as rows:
        model = case.fitted(rows)
    expected = in_memory(case)
    for attribute in case.attributes.split():
        np.testing.assert_allclose(
            getattr(model, attribute), getattr(expected, attribute), rtol=case.tolerance, atol=case.tolerance
        )
    found, wanted = groups(model, case.table), groups(expected, case.table)
    assert np.array_equal(found, wanted) if case.attributes else adjusted_rand_score(found, wanted) == 1
    assert len(set(wanted)) > 1


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.table is not EDGES])
def test_an_array_agrees_with_a_table(name):
    case = CASES[name]
    columns = {name: case.table[name].to_numpy() for name in case.table.column_names}
    X = np.column_stack([values for name, values in columns.items() if name.startswith("x")])
    model = clone(in_memory(case)).fit(X, columns.get("y"), sample_weight=columns.get("w"))
    assert np.array_equal(model.predict(X), in_memory(case).predict(case.table))
