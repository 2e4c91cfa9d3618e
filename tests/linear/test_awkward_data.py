"""Offsets, units, weights, outliers and degenerate columns."""

import numpy as np
import pytest
from linear_references import Y_L, L, classes, objective
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from scipy.sparse import csr_array, hstack
from sklearn.base import clone

from shoal import LinearSVC, LogisticRegression

pytestmark = pytest.mark.filterwarnings("error")

MODELS = {
    "logistic": LogisticRegression(),
    "lasso": LogisticRegression(l1_ratio=1),
    "svm": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
}
DATA = {"tall": (L, Y_L), "wide": classes(90, 60, 3), "tiny": classes(50, 3, 3)}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
every_shape = pytest.mark.parametrize(("X", "y"), DATA.values(), ids=DATA)
both_forms = pytest.mark.parametrize("form", [np.asarray, csr_array])


def assert_same_optimum(model, expected):
    hinge = getattr(model, "loss", None) == "hinge"
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-3 if hinge else 1e-6)


@both_forms
@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
def test_known_coefficients_at_any_offset(offset, form):
    model = LogisticRegression().fit(form(L + offset), Y_L)
    assert_allclose(model.coef_[0], [1.858, -0.959, 0.589], atol=0.002)
    assert model.score(form(L + offset), Y_L) == 0.795


@both_forms
def test_known_objectives_with_uneven_units_and_a_timestamp(form):
    for X, expected in (L * [1, 1e6, 1e3], 439.742), (np.c_[L, 1.7e9 + 3e7 * rng(13).random(1000)], 440.106):
        model = LogisticRegression().fit(form(X), Y_L)
        assert objective(model, X, Y_L, "log") == pytest.approx(expected, abs=0.01)
        assert model.score(X, Y_L) == pytest.approx(0.79, abs=0.01)


@every_model
@every_shape
@both_forms
def test_a_shift_moves_only_the_intercept(model, X, y, form):
    moved = clone(model).fit(form(X + 1e6 * rng(0).normal(size=X.shape[1])), y)
    assert_same_optimum(moved, clone(model).fit(X, y))


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), LinearSVC(loss="hinge")], ids=str)
@every_shape
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_change_of_unit_is_a_change_of_penalty(model, X, y, unit):
    scaled, expected = clone(model).set_params(C=unit**-2).fit(X * unit, y), clone(model).fit(X, y)
    assert_same_optimum(scaled, expected)


@every_model
@every_shape
def test_weights_are_copies_of_rows(model, X, y):
    copies = rng(10).integers(0, 4, len(y))
    weighted = clone(model).fit(np.where(copies[:, None], X, 1e30), y, copies)
    assert_same_optimum(weighted, clone(model).fit(X.repeat(copies, axis=0), y.repeat(copies)))


@every_model
@every_shape
def test_class_weights_are_sample_weights(model, X, y):
    by_class = clone(model).set_params(class_weight={0: 5, 1: 0.5}).fit(X, y)
    assert_same_optimum(by_class, clone(model).fit(X, y, np.array([5, 0.5, 1])[y]))


@every_model
@every_shape
def test_constant_columns_get_no_weight(model, X, y):
    padded = clone(model).fit(np.c_[np.full(len(y), 1e6 + 0.1), np.zeros(len(y)), X], y)
    assert_same_optimum(padded, clone(model).fit(X, y))
    assert_allclose(padded.coef_[:, :2], 0, atol=1e-9)


@every_model
@both_forms
@pytest.mark.parametrize("n", [8, 400])
def test_rows_of_zeros_predict_the_commonest_class(model, form, n):
    X, y = form(np.zeros((n, 40))), np.arange(n) % 4 > 0
    assert clone(model).fit(X, y).predict(X).all()


@every_model
@every_shape
@pytest.mark.parametrize("size", [1e4, 1e9])
def test_an_outlier_on_its_own_side_changes_nothing(model, X, y, size):
    y = y == y[0]
    expected = clone(model).fit(X, y)
    wild = np.vstack([X, size * expected.coef_])
    assert_same_optimum(clone(model).fit(wild, np.r_[y, True]), expected)


@pytest.mark.parametrize("model", [LogisticRegression(C=np.inf), LinearSVC(C=np.inf)], ids=str)
def test_no_penalty_copes_with_repeated_columns_and_separable_classes(model):
    assert_same_optimum(clone(model).fit(np.c_[L, L, L.sum(axis=1)], Y_L), clone(model).fit(L, Y_L))
    y = L[:, :3].argmax(axis=1) if isinstance(model, LogisticRegression) else L[:, 0] > L[:, 1]
    assert_array_equal(clone(model).fit(L, y).predict(L), y)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=str)
def test_a_rare_class_at_the_end_of_sorted_rows_is_learnt(model):
    X, y = rng(0).normal(size=(60_000, 3)), np.repeat([0, 1, 2], [30_000, 29_995, 5])
    X[:, 0] += y == 1
    X[-5:, 1] += 12
    assert_array_equal(clone(model).fit(X, y).predict(X[-5:]), 2)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=str)
def test_empty_columns_of_hashed_text_cost_little(model, peak_memory):
    X, y = classes(200, 300, 2, density=0.05)
    hashed = hstack([csr_array((200, 1 << 20)), X], "csr")
    assert peak_memory(lambda: model.fit(hashed, y)) < 150e6
    assert_same_optimum(model, clone(model).fit(X, y))
    assert not model.coef_[:, : 1 << 20].any()


@pytest.mark.parametrize("n", [200, 1000])
@pytest.mark.parametrize("unit", [1e5, 1e6, 1e7])
def test_parted_classes_in_large_units_get_the_widest_margin(n, unit):
    X = rng(0).normal(size=(n, 5))
    y = X[:, 0] + X[:, 1] > 0
    widest = LinearSVC(C=1e10).fit(X, y).objective_ * 1e10  # Both hinges have this limit.
    model = LinearSVC(loss="hinge").fit(X * unit, y)
    assert objective(model, X * unit, y, "hinge") * unit**2 == pytest.approx(widest, rel=1e-3)
    assert model.objective_ * unit**2 == pytest.approx(widest, rel=1e-3)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(("unit", "C"), [(1e9, 1), (1, 1e42)])
def test_the_log_loss_of_parted_classes_reaches_its_optimum(k, unit, C):
    X, y = L * unit, L[:, :k].argmax(axis=1)
    model = LogisticRegression(C=C).fit(X, y)
    assert model.n_iter_ < 150
    wrong = model.predict_proba(X) * (y[:, None] != np.arange(k))
    residuals = wrong - np.eye(k)[y] * wrong.sum(axis=1, keepdims=True)
    pull = -C * (residuals.T @ X)[-len(model.coef_) :]
    assert_allclose(pull, model.coef_, atol=1e-2 * np.abs(model.coef_).max())
