"""Trees against a plain search and scikit-learn, and the laws that every way of growing them obeys."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from sklearn import tree as reference
from sklearn.base import clone

from shoal import DecisionTreeClassifier, RandomForestClassifier
from shoal.classify.trees import fit, grower
from shoal.data.memory import MemoryDataset
from shoal.data.request import Request
from shoal.data.sources import as_source


def mixed(n, k=3, seed=0):
    """Smooth, coarse, mostly zero, constant and categorical (5 and 6) columns, with gaps; y and weights."""
    r = rng(seed)
    X = np.c_[
        r.normal(size=(n, 2)),
        r.integers(-3, 4, n),
        r.normal(size=n) * (r.random(n) < 0.2),
        np.zeros(n),
        r.integers(5, size=n),
        r.integers(30, size=n),
    ]
    signal = X[:, 0] + X[:, 2] * X[:, 1] / 2 + X[:, 3] + X[:, 5] % 2 + X[:, 6] % 3 + r.normal(size=n) / 2
    X[:, [0, 5]] = np.where(r.random((n, 2)) < 0.1, np.nan, X[:, [0, 5]])
    return X, (signal.argsort().argsort() * k) // n, r.random(n) * (r.random(n) < 0.9)


def assert_same_trees(a, b):
    for name in ("nodes", "members", "codes", "weights", "starts"):
        assert_array_equal(getattr(a.trees_, name), getattr(b.trees_, name), name)


def impurity(y, w, criterion):
    """Times the weight."""
    shares = np.bincount(y, w) / w.sum()
    shares = shares[shares > 0]
    return w.sum() * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))


def best_gain(X, y, w, criterion, categorical, min_leaf):
    """The best of every split there is."""
    sides = []
    for feature, x in enumerate(X.T):
        values = np.unique(x[~np.isnan(x)])
        if feature in categorical:
            sides += [
                np.isin(x, some) for n in range(len(values)) for some in itertools.combinations(values, n + 1)
            ]
        else:
            sides += [(x <= value) | (np.isnan(x) & gaps) for value in values for gaps in (False, True)]
    after = [
        impurity(y[left], w[left], criterion) + impurity(y[~left], w[~left], criterion)
        for left in sides
        if min_leaf <= left.sum() <= len(y) - min_leaf
    ]
    return impurity(y, w, criterion) - min(after) if after else None


@given(
    seed=st.integers(0, 10**6),
    k=st.sampled_from([2, 3, 6]),
    criterion=st.sampled_from(["gini", "entropy"]),
    min_leaf=st.sampled_from([1, 4]),
    sparse=st.booleans(),
)
def test_every_node_takes_the_best_split_and_holds_the_rows_that_predict_sends_it(
    seed, k, criterion, min_leaf, sparse
):
    X, y, w = mixed(40, k, seed)
    X, w = X[:, :6], w + 0.1
    # With two classes and a least leaf size, the best allowed subset need not be a prefix.
    categorical = [5] if min_leaf == 1 else []
    model = DecisionTreeClassifier(
        criterion=criterion, max_depth=3, min_samples_leaf=min_leaf, categorical_features=categorical
    )
    rows = scipy.sparse.csr_array(X) if sparse else X
    tree, leaves = model.fit(rows, y, w).tree_, model.apply(rows)
    totals = tree.class_weights()

    def visit(number, depth):
        node = tree.nodes[number]
        here = leaves == number
        if node["feature"] >= 0:
            here = visit(node["left"], depth + 1) | visit(node["left"] + 1, depth + 1)
        assert_allclose(totals[number], np.bincount(y[here], w[here], k), atol=1e-9)
        if depth < 3 and len(set(y[here])) > 1:
            best = best_gain(X[here], y[here], w[here], criterion, categorical, min_leaf)
            assert (best is None) == (node["feature"] < 0)
            assert node["gain"] * w.sum() == pytest.approx(best or 0, abs=1e-9)
        return here

    assert visit(0, 0).all()


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_depth": 3, "criterion": "log_loss"},
        {"max_depth": 3, "class_weight": {0: 3, 1: 1, 2: 0.5}},
        {"min_samples_leaf": 40},
        {"min_samples_leaf": 0.05},
        {"min_samples_split": 200},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.005},
        {"max_leaf_nodes": 12},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"ccp_alpha": 0.006, "min_samples_leaf": 15},
    ],
    ids=str,
)
def test_on_columns_of_few_values_the_tree_is_scikit_learns(limits):
    r = rng(3)
    X, new = r.integers(60, size=(1500, 4)) ** 2 / 4, r.random((2000, 4)) * 900
    y, w = (
        np.digitize(X @ [1, 0.6, -0.8, 0] + r.normal(size=1500) * 90, [80, 380]),
        r.integers(1, 1024, 1500) / 1024,
    )
    ours = DecisionTreeClassifier(**limits).fit(X, y, w)
    theirs = reference.DecisionTreeClassifier(**limits, random_state=0).fit(X, y, w)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


MODELS = [
    DecisionTreeClassifier(categorical_features=[5, 6]),
    DecisionTreeClassifier(criterion="entropy", max_depth=5, min_samples_leaf=7, max_bins=20),
    DecisionTreeClassifier(max_leaf_nodes=25, categorical_features=[5, 6], class_weight="balanced"),
    RandomForestClassifier(3, max_features=1, categorical_features=[5, 6], ccp_alpha=1e-4, random_state=0),
    RandomForestClassifier(3, bootstrap=False, max_samples=0.5, max_leaf_nodes=30, random_state=0),
]


@pytest.fixture(scope="module", params=range(len(MODELS)))
def fitted(request):
    X, y, w = mixed(9000, k=2 + 3 * (request.param % 2))
    return clone(MODELS[request.param]).set_params(n_jobs=1).fit(X, y, w), X, y, w


@pytest.mark.parametrize(("sparse", "histogram_bytes"), [(False, 1 << 20), (True, 1 << 20), (False, 20_000)])
def test_growing_by_passes_gives_the_same_trees(fitted, sparse, histogram_bytes, monkeypatch):
    model, X, y, w = fitted
    monkeypatch.setattr(fit, "_MOST_GATHERED", 1000)
    monkeypatch.setattr(fit, "_MOST_HISTOGRAM_BYTES", histogram_bytes)
    passes, run = [], MemoryDataset.run
    monkeypatch.setattr(MemoryDataset, "run", lambda data, a: passes.append(type(a).__name__) or run(data, a))
    assert_same_trees(clone(model).fit(scipy.sparse.csr_array(X) if sparse else X, y, w), model)
    assert "TallyNodes" in passes


def test_threads_give_the_same_trees(fitted, monkeypatch):
    model, X, y, w = fitted
    monkeypatch.setattr(grower, "_WORTH_SHARING", 100)
    assert_same_trees(clone(model).set_params(n_jobs=4).fit(X, y, w), model)


def test_sparse_rows_give_the_same_trees_and_answers(fitted):
    model, X, y, w = fitted
    sparse = scipy.sparse.csr_array(X)
    assert_same_trees(clone(model).fit(sparse, y, w), model)
    assert_array_equal(model.predict_proba(sparse), model.predict_proba(X))


def test_wide_sparse_rows_give_the_trees_of_their_dense_form():
    X = scipy.sparse.random_array((400, 5000), density=0.004, format="csr", rng=0)
    y = rng(0).integers(3, size=400)
    for model in (DecisionTreeClassifier(), RandomForestClassifier(3, random_state=0)):
        dense = clone(model).fit(X.toarray(), y)
        assert_same_trees(model.fit(X, y), dense)
        assert_array_equal(model.apply(X), dense.apply(X.toarray()))


def test_rows_that_fit_take_three_passes(monkeypatch):
    X, y, _ = mixed(500)
    passes, run = [], MemoryDataset.run
    monkeypatch.setattr(MemoryDataset, "run", lambda data, a_pass: passes.append(a_pass) or run(data, a_pass))
    RandomForestClassifier(10).fit(X, y)
    assert len(passes) == 3


def test_repeated_rows_and_rows_in_order_of_class_are_no_pattern(monkeypatch):
    X, y = np.round(rng(0).normal(size=(3000, 12)), 2).repeat(3, axis=0), np.arange(9000) >= 4500
    passes, run = [], MemoryDataset.run
    monkeypatch.setattr(MemoryDataset, "run", lambda data, a_pass: passes.append(a_pass) or run(data, a_pass))
    DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert len(passes) == 3


def test_fine_bins_give_the_same_tree_by_passes(monkeypatch):
    X = rng(0).random((6000, 3))
    y = (X[:, 1] * 400 % 2 > 1) ^ (X[:, 2] < 0.1)
    model = DecisionTreeClassifier(max_depth=4).fit(X, y)
    assert model.to_text() != clone(model).set_params(max_bins=255).fit(X, y).to_text()
    monkeypatch.setattr(fit, "_MOST_GATHERED", 1000)
    assert_same_trees(clone(model).fit(X, y), model)


def test_a_forest_that_would_outgrow_memory_is_refused_with_the_limits_to_set():
    X, y = rng(0).random((5000, 4)), rng(1).integers(2, size=5000)
    with as_source(X).open(Request(target=y)) as data:
        data.memory = 8_000_000
        with pytest.raises(ValueError, match=r"100 trees would outgrow memory.*max_depth.*n_estimators"):
            RandomForestClassifier().fit(data)
        assert len(RandomForestClassifier(max_depth=5).fit(data).trees_) == 100
