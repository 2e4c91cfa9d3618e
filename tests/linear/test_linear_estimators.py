"""Logistic regression and the linear SVM as users meet them."""

import numpy as np
import pandas as pd
import pytest
from linear_references import Y_L, L, classes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import shoal
from shoal import LinearSVC, LogisticRegression
from shoal.data.memory import MemoryDataset

both = pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
tall_and_wide = pytest.mark.parametrize(("X", "y"), [(L, Y_L), classes(600, 300, 3)], ids=["tall", "wide"])


@parametrize_with_checks([LogisticRegression(), LinearSVC()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [2, 3, 8, 9, 41])
@pytest.mark.parametrize("d", [1, 7, 8, 15, 16, 70])
def test_answers_follow_from_the_coefficients(k, d):
    r = np.random.default_rng(0)
    coef, intercept = r.normal(size=(k - (k == 2), d)), r.normal(size=k - (k == 2))
    X = (30 * r.normal(size=(101, d)) * (r.random((101, d)) < 0.7)).astype(np.float32)
    model, scores = LogisticRegression.from_coefficients(coef, intercept), X @ coef.T + intercept
    logs = log_softmax(np.c_[0 * scores, scores] if k == 2 else scores, axis=1)
    for rows in X, X.astype(np.float64), csr_array(X):
        assert_allclose(model.decision_function(rows), scores.squeeze(), atol=1e-10)
        assert_allclose(model.predict_log_proba(rows), logs, atol=1e-10)
        assert_allclose(model.predict_proba(rows), np.exp(logs), rtol=1e-9, atol=1e-300)
        labels, probabilities = model.predict(rows, return_probability=True)
        assert_array_equal(labels, logs.argmax(axis=1))
        assert_array_equal(model.predict(rows), labels)
        assert_allclose(probabilities, np.exp(logs.max(axis=1)))


@pytest.mark.parametrize("m", [1, 12])
def test_a_few_sparse_rows_do_not_copy_a_wide_model(m, peak_memory):
    model = LinearSVC.from_coefficients(np.random.default_rng(0).normal(size=(m, 200_000)), 0.5)
    X = csr_array(([2.0, 3, 4], ([0, 0, 2], [7, 199_999, 7])), (3, 200_000))
    assert_allclose(model.decision_function(X), (X @ model.coef_.T + 0.5).squeeze())
    assert_allclose(model.decision_function(X[[1]]), 0.5)
    assert peak_memory(lambda: model.predict(X)) < 100_000


def test_the_first_of_tied_classes_wins():
    model = LinearSVC.from_coefficients(np.zeros((11, 2)), [-3] * 4 + [-1] * 7)
    assert model.predict([[1, 2]]).tolist() == [4]


@both
@tall_and_wide
def test_stopping_short_is_said(kind, X, y):
    with pytest.warns(ConvergenceWarning, match="after 1 iterations; raise max_iter"):
        model = kind(max_iter=1).fit(X, y)
    assert (model.n_iter_, model.converged_) == (1, False)


@both
@tall_and_wide
@pytest.mark.filterwarnings("error")
def test_a_callback_sees_each_iteration_and_can_stop(kind, X, y):
    seen = []
    model = kind(callback=seen.append).fit(X, y)
    assert [progress.iteration for progress in seen] == list(range(1, model.n_iter_ + 1))
    assert_array_equal(model.coef_, kind().fit(X, y).coef_)
    stopped = kind(callback=lambda progress: progress.iteration == 2).fit(X, y)
    assert_array_equal(stopped.coef_, seen[1].model.coef_)


def test_a_callback_does_not_hide_a_solver_that_is_stuck(monkeypatch):
    def find_nothing(*_, **__):
        yield from ()

    monkeypatch.setattr("shoal.classify.linear.descent.search", find_nothing)
    with pytest.warns(ConvergenceWarning, match="lower C or raise tol"):
        LogisticRegression(callback=print).fit(L, Y_L)


@both
def test_a_warm_start_goes_on_from_the_last_fit(kind):
    model = kind(warm_start=True).fit(L, Y_L)
    first = model.objective_
    assert model.fit(L, Y_L).n_iter_ <= 1
    assert model.objective_history_[0] == pytest.approx(first)
    with pytest.raises(ValueError, match="starting coef_"):
        model.fit(L[:, :2], Y_L)
    assert model.n_features_in_ == 3


@both
def test_saving_keeps_labels_and_columns(kind, tmp_path):
    frame = pd.DataFrame(L, columns=list("abc")).assign(left=np.array(["no", "yes"])[Y_L])
    model = kind(class_weight={"yes": 2}).fit(frame, "left")
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(frame[["c", "left", "b", "a"]]), model.predict(L))
    model.coef_ = model.coef_[:, :2]
    model.save(tmp_path / "model")
    for use in lambda: shoal.load(tmp_path / "model"), lambda: model.predict(L):
        with pytest.raises(ValueError, match="coef_"):
            use()


@both
@pytest.mark.parametrize(("X", "y"), [classes(3000, 400, 5), classes(9000, 2000, 3, density=0.01)])
def test_threads_change_no_bit(kind, X, y):
    assert_array_equal(kind(n_jobs=1, C=0.01).fit(X, y).coef_, kind(n_jobs=3, C=0.01).fit(X, y).coef_)


@both
@pytest.mark.parametrize("k", [2, 4])
def test_many_rows_take_few_passes(kind, k, monkeypatch):
    X, y = classes(150_000, 10, k)
    sizes, run = [], MemoryDataset.run
    monkeypatch.setattr(
        MemoryDataset, "run", lambda data, a_pass: sizes.append(data.n_rows) or run(data, a_pass)
    )
    kind().fit(X, y)
    assert sizes.count(len(y)) <= 5


@both
def test_sparse_files_larger_than_the_budget_reach_the_same_optimum(kind, tmp_path):
    from sklearn.datasets import dump_svmlight_file

    X, y = classes(6000, 500, 3, density=0.02)
    dump_svmlight_file(X.toarray(), y, str(tmp_path / "rows.libsvm"))
    model = kind(C=0.1).fit(shoal.scan(tmp_path / "rows.libsvm", memory="1MB"), "label")
    assert model.objective_ == pytest.approx(kind(C=0.1).fit(X, y).objective_, rel=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(C=0), "C=0"),
        (LogisticRegression("l3"), "penalty='l3'"),
        (LogisticRegression(l1_ratio=2), "l1_ratio=2"),
        (LogisticRegression("l2", l1_ratio=0.5), "contradicts"),
        (LogisticRegression(fit_intercept="no"), "fit_intercept='no'"),
        (LinearSVC(loss="log"), "loss='log'"),
        (LinearSVC(tol=-1), "tol=-1"),
        (LinearSVC(max_iter=0), "max_iter=0"),
        (LinearSVC(class_weight="even"), "class_weight='even'"),
        (LinearSVC(class_weight={"yes": 2}), "names 'yes'"),
        (LinearSVC(class_weight={0: 0}), "at least two classes"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(L, Y_L)
