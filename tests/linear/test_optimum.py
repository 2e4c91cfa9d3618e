"""Each route through the solver ends at the optimum that another solver finds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_references import classes, hinge_optimum, lasso_hinge_optimum, objective, smooth_optimum
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from shoal import LinearSVC, LogisticRegression

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPES = {
    "tiny": classes(60, 4, 3),
    "two classes": classes(800, 9, 2),
    "several classes": classes(600, 17, 4),
    "many classes": classes(900, 6, 27),
    "started on a sample": classes(40_000, 5, 2),
    "thinned Hessians": classes(4000, 50, 3, strength=6),
    "wide": classes(120, 400, 2),
    "wide, several classes": classes(90, 200, 4),
    "sparse and narrow": classes(500, 20, 3, density=0.3),
    "sparse and tall": classes(6000, 50, 3, density=0.06),
    "sparse and crowded": classes(900, 120, 3, density=0.15),
    "sparse and wide": classes(300, 3000, 2, density=0.002),
    "sparse, many classes": classes(300, 100, 27, density=0.04),
}
every_shape = pytest.mark.parametrize(("X", "y"), SHAPES.values(), ids=SHAPES)


def model_of(loss, **parameters):
    return LogisticRegression(**parameters) if loss == "log" else LinearSVC(loss=loss, **parameters)


def assert_no_worse(reached, reference, margin=1e-6):
    """The reference may stall a little short, but must come near enough to prove something."""
    assert reference * (1 - 10 * max(margin, 1e-4)) < reached < reference * (1 + margin)


@every_shape
@pytest.mark.parametrize("loss", ["log", "squared_hinge"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_smooth_losses(X, y, loss, penalty):
    model, strengths = model_of(loss, penalty=penalty, C=0.5).fit(X, y), {"l2": 0.0, penalty: 2.0}
    reached = objective(model, X, y, loss, **strengths)
    assert_no_worse(reached, smooth_optimum(X, y, loss, **strengths))
    assert model.objective_ == pytest.approx(reached, rel=1e-9) == model.objective_history_[-1]


@pytest.mark.parametrize("shape", [name for name, (_, y) in SHAPES.items() if len(y) < 1000])
def test_the_plain_hinge(shape):
    X, y = SHAPES[shape]
    model = LinearSVC(loss="hinge").fit(X, y)
    assert_no_worse(objective(model, X, y, "hinge"), hinge_optimum(X, y), margin=1e-3)
    assert model.objective_ == pytest.approx(objective(model, X, y, "hinge"), rel=1e-9)


def test_the_plain_hinge_with_the_l1_penalty():
    X, y = classes(300, 12, 2)
    model = LinearSVC("l1", "hinge").fit(X, y)
    assert objective(model, X, y, "hinge", l2=0, l1=1) == pytest.approx(lasso_hinge_optimum(X, y), rel=1e-3)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (0.02, 1), (0.03, 0.5), (np.inf, 0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_logistic_regression_is_scikit_learns(k, C, l1_ratio, fit_intercept):
    X, y = classes(400, 8, k)
    shared = {"C": C, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "class_weight": "balanced"}
    solver = "saga" if l1_ratio else "newton-cg"
    expected = linear_model.LogisticRegression(**shared, solver=solver, tol=1e-10, max_iter=9999).fit(X, y)
    model = LogisticRegression(**shared).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    if k == 2:  # With an even number of classes, the softmax's L1 optimum is not unique.
        assert_allclose(model.coef_, expected.coef_, atol=1e-5)
        assert_array_equal(model.coef_ == 0, expected.coef_ == 0)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_raw_measurements_need_no_scaling(load):
    X, y = (part[:700] for part in load(return_X_y=True))
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert LogisticRegression().fit(X, y).objective_ == pytest.approx(
        objective(expected, X, y, "log"), rel=1e-6
    )
    model = LinearSVC().fit(X, y)
    assert model.objective_ == pytest.approx(LinearSVC(tol=1e-7).fit(X, y).objective_, rel=1e-6)


@given(st.integers(0, 2**32))
def test_random_problems(seed):
    r = rng(seed)
    n, d, k = (int(r.choice(sizes)) for sizes in ([12, 70, 300], [1, 7, 16, 45], [2, 3, 9]))
    X, y = classes(n, d, k, seed, strength=r.choice([0, 2, 30]), density=r.choice([1, 0.2]))
    X, y[:2] = X.astype(r.choice(["f4", "f8"])), [0, 1]
    loss, C, intercept = r.choice(["log", "squared_hinge"]), 10 ** r.uniform(-2, 1.5), r.random() < 0.7
    weights = r.uniform(0.1, 3, n)
    model = model_of(str(loss), C=C, fit_intercept=intercept).fit(X, y, weights)
    expected = smooth_optimum(X, y, loss, 1 / C, weights=weights, intercept=intercept)
    assert_no_worse(objective(model, X, y, loss, 1 / C, weights=weights), expected)
    assert intercept or not model.intercept_.any()


@pytest.mark.parametrize("loss", ["log", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_rows_take_as_few_newton_steps_as_dense_ones(loss, fit_intercept):
    r = rng(0)
    X = np.hstack([np.eye(20)[r.integers(20, size=5000)], np.eye(15)[r.integers(15, size=5000)]])
    X = np.c_[X, 50 + r.normal(size=5000)]
    y = (X[:, :-1] @ r.normal(size=35) + X[:, -1] - 50 + r.logistic(size=5000) > 0).astype(int)
    backwards = csr_array(X[:, ::-1])
    unsorted = csr_array((backwards.data, 35 - backwards.indices, backwards.indptr))
    dense, sparse = (model_of(loss, fit_intercept=fit_intercept).fit(rows, y) for rows in (X, unsorted))
    assert sparse.objective_ == pytest.approx(dense.objective_, rel=1e-8)
    assert sparse.n_iter_ <= dense.n_iter_ + 1 <= 10
