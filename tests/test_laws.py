"""Laws that every estimator keeps, on seeded random groups: shifts, units, weights, copies and outliers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import adjusted_rand_score

import shoal

K = 3
CLUSTERERS = [
    kind(K, random_state=0)
    for kind in (
        shoal.KMeans,
        shoal.BisectingKMeans,
        shoal.GaussianMixture,
        shoal.FuzzyCMeans,
        shoal.SpectralClustering,
    )
]
TREES = [shoal.DecisionTreeClassifier(random_state=0), shoal.RandomForestClassifier(15, random_state=0)]
LINEAR = [shoal.LogisticRegression(random_state=0), shoal.LinearSVC(random_state=0)]
ALL = [*CLUSTERERS, *TREES, *LINEAR, shoal.GaussianNB()]


def for_each(estimators):
    def decorate(test):
        drawn = settings(max_examples=6)(given(groups=separated_groups())(test))
        return pytest.mark.parametrize("estimator", estimators, ids=lambda each: type(each).__name__)(drawn)

    return decorate


@st.composite
def separated_groups(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    d = draw(st.sampled_from([3, 5, 12]))
    y = rng.permutation(np.repeat(np.arange(K), rng.integers(80, 200, K)))
    centers = 20 * np.linalg.qr(rng.normal(size=(d, d)))[0][:K]
    return centers[y] + rng.normal(size=(len(y), d)), y, rng


def predictions(estimator, X, y, weights=None, asked=None):
    model = clone(estimator).fit(X, y if is_classifier(estimator) else None, sample_weight=weights)
    return model.predict(X if asked is None else asked)


def assert_same_groups(found, y):
    assert adjusted_rand_score(found, y) == 1


@for_each(ALL)
def test_a_shift_changes_nothing(estimator, groups):
    X, y, rng = groups
    assert_same_groups(predictions(estimator, X + 1e9 * rng.normal(size=X.shape[1]), y), y)
    assert_same_groups(predictions(estimator, (X + 1e5).astype(np.float32), y), y)


# A linear model's penalty is in the data's units.
@for_each([*CLUSTERERS, *TREES, shoal.GaussianNB()])
def test_a_change_of_unit_changes_nothing(estimator, groups):
    X, y, _ = groups
    for unit, dtype in [(1e-30, np.float64), (1e30, np.float64), (1e-25, np.float32), (1e25, np.float32)]:
        assert_same_groups(predictions(estimator, (X * unit).astype(dtype), y), y)


@for_each(ALL)
def test_rows_of_no_weight_count_for_nothing(estimator, groups):
    X, y, rng = groups
    ignored = 1e6 * rng.normal(size=(50, X.shape[1]))
    weights = np.r_[np.zeros(50), np.ones(len(X))]
    assert_same_groups(predictions(estimator, np.vstack([ignored, X]), np.r_[y[:50], y], weights, asked=X), y)


@for_each(ALL)
def test_weights_and_copies_give_the_same_groups(estimator, groups):
    X, y, rng = groups
    copies = rng.integers(1, 30, len(X))
    assert_same_groups(predictions(estimator, X, y, copies), y)
    assert_same_groups(predictions(estimator, X.repeat(copies, axis=0), y.repeat(copies), asked=X), y)


@for_each([*CLUSTERERS, *TREES, shoal.GaussianNB()])
def test_the_unit_of_the_weights_changes_nothing(estimator, groups):
    X, y, rng = groups
    for unit in (1e-9, 1e9):
        assert_same_groups(predictions(estimator, X, y, unit * rng.uniform(0.5, 2, len(X))), y)


@for_each(ALL)
def test_constant_columns_change_nothing(estimator, groups):
    X, y, _ = groups
    assert_same_groups(predictions(estimator, np.c_[np.full(len(X), 1e6 + 0.1), X, np.zeros(len(X))], y), y)


@for_each(ALL)
def test_one_outlier_costs_at_most_its_own_cluster(estimator, groups):
    X, y, rng = groups
    counts = {name: K + 1 for name in ("n_clusters", "n_components") if name in estimator.get_params()}
    if isinstance(estimator, shoal.SpectralClustering | shoal.GaussianNB):
        counts = {}
    wild = np.vstack([X, 300 * rng.normal(size=X.shape[1])])
    assert_same_groups(predictions(clone(estimator).set_params(**counts), wild, np.r_[y, 0], asked=X), y)


@for_each(ALL)
def test_sparse_rows_and_tables_are_the_same_rows(estimator, groups):
    X, y, _ = groups
    for form in (scipy.sparse.csr_array(X), pd.DataFrame(X).add_prefix("x")):
        assert_same_groups(predictions(estimator, form, y), y)


@pytest.mark.parametrize("estimator", ALL, ids=lambda each: type(each).__name__)
def test_threads_pickling_and_saving_change_no_bit(estimator, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((12_000, 10))
    y = (X[:, :3] + rng.random((len(X), 3))).argmax(axis=1) if is_classifier(estimator) else None
    one, four = (clone(estimator).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4))
    for name, model in {"one": one, "four": pickle.loads(pickle.dumps(four)).set_params(n_jobs=1)}.items():
        model.save(tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "four").read_bytes()
    assert_array_equal(shoal.load(tmp_path / "one").predict(X), four.predict(X))


@pytest.mark.parametrize("name", ["KMeans", "BisectingKMeans", "FuzzyCMeans", "SpectralClustering"])
@pytest.mark.filterwarnings("error")
def test_rare_rows_that_a_sample_misses_still_fill_the_clusters(name):
    X = np.r_[np.arange(30).repeat(1000), np.arange(10) + 0.01][:, None]
    assert len(set(getattr(shoal, name)(40, random_state=0).fit_predict(X))) == 40


@pytest.mark.parametrize("estimator", CLUSTERERS, ids=lambda each: type(each).__name__)
def test_a_shift_of_wide_sparse_rows_changes_nothing(estimator):
    y = np.arange(300) % K
    X = np.c_[1e10 + 20 * np.eye(K)[y] + np.random.default_rng(0).normal(size=(300, K)), np.zeros((300, 70))]
    assert_same_groups(predictions(estimator, scipy.sparse.csr_array(X), y), y)
