"""The three naive Bayes models beside scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from scipy.sparse import csr_array
from sklearn import naive_bayes
from sklearn.utils.estimator_checks import parametrize_with_checks

import shoal
from shoal import BernoulliNB, GaussianNB, MultinomialNB

every_kind = pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, BernoulliNB])
both_forms = pytest.mark.parametrize("form", [np.asarray, csr_array])


def counts(n=600, d=9, k=3, seed=0):
    y = rng(seed).permutation(np.arange(n) % k)
    return rng(seed).poisson(rng(seed + 1).uniform(0.5, 3, (k, d))[y]).astype(float), y


X, Y = counts()


def assert_same_model(model, expected, rows=X):
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_joint_log_proba(rows), expected.predict_joint_log_proba(rows), rtol=1e-9)


def expected_failures(model):
    reason = "the check feeds negative counts, whatever the tags say"
    return {"check_class_weight_classifiers": reason} if isinstance(model, MultinomialNB) else {}


@parametrize_with_checks(
    [GaussianNB(), MultinomialNB(), BernoulliNB()],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "BernoulliNB"])
@given(seed=st.integers(0, 2**31), d=st.sampled_from([1, 7, 8, 17, 40]), k=st.sampled_from([2, 3, 8, 11, 27]))
def test_models_are_scikit_learns(name, seed, d, k):
    (rows, y), r = counts(40 * k + 3, d, k, seed), rng(seed)
    weights, priors = r.uniform(0.1, 3, len(y)), r.dirichlet(np.ones(k)) if seed % 2 else None
    alpha = r.uniform(0.1, 2, d) if seed % 3 else 0.5
    parameters = {
        "GaussianNB": {"var_smoothing": 0, "priors": priors},
        "MultinomialNB": {"alpha": alpha, "class_prior": priors, "fit_prior": seed % 5 > 1},
        "BernoulliNB": {"alpha": 0.3, "class_prior": priors, "binarize": seed % 3},
    }[name]
    given_rows = [np.asarray, csr_array][r.integers(2)](rows.astype(r.choice(["f4", "f8", "i8"])))
    model = getattr(shoal, name)(**parameters).fit(given_rows, y, weights)
    expected = getattr(naive_bayes, name)(**parameters).fit(rows, y, weights)
    for attribute in {"theta_", "var_", "class_count_", "feature_count_", "feature_log_prob_"} & {
        *vars(expected)
    }:
        assert_allclose(getattr(model, attribute), getattr(expected, attribute), rtol=1e-10, atol=1e-12)
    for method in "predict_joint_log_proba", "predict_log_proba", "predict_proba":
        assert_allclose(getattr(model, method)(given_rows), getattr(expected, method)(rows), atol=1e-9)
    scores = expected.predict_joint_log_proba(rows)
    assert_allclose(scores[np.arange(len(y)), model.predict(given_rows)], scores.max(axis=1), atol=1e-9)


@every_kind
def test_weights_are_copies_of_rows(kind):
    copies = rng(10).integers(0, 4, len(Y))
    weighted = kind().fit(np.where(copies[:, None], X, -1e30), Y, copies)
    assert_same_model(weighted, kind().fit(X.repeat(copies, axis=0), Y.repeat(copies)))


@every_kind
def test_class_weights_are_sample_weights(kind):
    assert_same_model(kind(class_weight={0: 5}).fit(X, Y), kind().fit(X, Y, np.where(Y == 0, 5, 1)))
    assert_same_model(
        kind(class_weight="balanced").fit(X, Y > 0), kind().fit(X, Y > 0, np.where(Y, 0.75, 1.5))
    )


@every_kind
@both_forms
@pytest.mark.parametrize("declared", [None, [0, 1, 2]])
def test_batches_add_up_to_one_fit_even_across_a_save(kind, form, declared, tmp_path):
    model, order = kind(), np.argsort(-Y, kind="stable")
    for batch in np.split(order, [5, 6, 450] if declared else [250, 251]):
        model.partial_fit(form(X[batch]), Y[batch], declared).save(tmp_path / "model")
        assert model.predict_proba(X).sum() == pytest.approx(len(X))
        model = shoal.load(tmp_path / "model")
    assert_same_model(model, kind().fit(X, Y))


@every_kind
def test_a_refused_batch_leaves_the_model_whole(kind):
    with pytest.raises(ValueError, match="list all the labels"):
        kind().partial_fit(X[Y == 0], Y[Y == 0])
    model = kind().partial_fit(X, Y)
    with pytest.raises(ValueError, match="holds 3, which is not among"):
        model.partial_fit(X, Y + 1, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="looks continuous"):
        model.partial_fit(X, rng(0).random(len(X)))
    assert_same_model(model, kind().fit(X, Y))


@every_kind
def test_blocks_that_each_hold_other_classes_merge(kind):
    rows, y = counts(60_000, 9, 5)
    order = np.argsort(-y)
    assert_same_model(kind().fit(rows[order], y[order].astype(str)), kind().fit(rows, y.astype(str)))


@both_forms
def test_gaussian_columns_keep_their_own_units(form):
    r, y = rng(14), np.repeat([0, 1], 500)
    rows = form(np.c_[1e6 * r.normal(size=1000), 1e-3 * (r.normal(size=1000) + 6 * y)])
    assert GaussianNB().fit(rows, y).score(rows, y) == 0.999


@both_forms
@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-30), (0, 1e30)])
def test_gaussian_probabilities_ignore_offsets_and_units(form, offset, unit):
    moved = form((X + offset * (np.arange(9) % 2)) * unit)
    found, expected = (GaussianNB().fit(rows, Y).predict_proba(rows) for rows in (moved, X))
    assert_allclose(found, expected, atol=1e-3 if offset else 1e-9)


@both_forms
def test_constant_columns_leave_the_priors(form):
    model = GaussianNB().fit(form(np.ones((4, 2))), [0, 0, 0, 1])
    assert_allclose(model.predict_proba(form([[1.0, 1], [5, 0]])), [[0.75, 0.25]] * 2)


def test_one_unusual_value_does_not_rule_a_class_out():
    y = np.repeat([0, 1], 50)
    rows = np.c_[rng(0).normal(size=100) + 30 * y, y * (np.arange(100) % 2)]
    assert GaussianNB().fit(rows, y).predict([[0, 1]]).tolist() == [0]


@pytest.mark.parametrize("model", [GaussianNB(), MultinomialNB(alpha=0), BernoulliNB(alpha=0)], ids=str)
@both_forms
def test_rows_unlike_any_class_still_get_probabilities(model, form):
    model.fit([[1, 0, 0], [2, 0, 0], [0, 1, 0], [0, 3, 0]], [0, 0, 1, 1])
    assert_allclose(model.predict_proba(form([[1, 1, 1], [0, 0, 0], [1e99, 1e99, 0]])).sum(axis=1), 1)


@both_forms
def test_a_negative_count_is_located(form):
    rows = X.copy()
    rows[41, 3] = -2
    with pytest.raises(ValueError, match=r"41.*3.*holds -2\. Negative values .* GaussianNB"):
        MultinomialNB().fit(form(rows), Y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GaussianNB(priors=[0.5, 0.5]), "priors"),
        (GaussianNB(priors=[0.5, 0.5, 0.5]), "sum to 1"),
        (GaussianNB(var_smoothing=-1), "var_smoothing=-1"),
        (MultinomialNB(alpha=-1), "alpha holds a negative"),
        (MultinomialNB(alpha=[1, 1]), "alpha"),
        (MultinomialNB(class_prior=[0, 0, 0]), "zero for every class"),
        (BernoulliNB(binarize=None), "from 0 to 1"),
        (BernoulliNB(binarize=-1), "would fill sparse rows"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(csr_array(X), Y)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(GaussianNB, "var_"), (MultinomialNB, "feature_log_prob_"), (BernoulliNB, "feature_log_prob_")],
)
@pytest.mark.parametrize("damage", [np.negative, np.transpose])
def test_a_damaged_model_is_refused(kind, name, damage, tmp_path):
    model = kind().fit(X, Y)
    setattr(model, name, damage(getattr(model, name)))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=name):
        shoal.load(tmp_path / "model")
    if damage is np.transpose:
        with pytest.raises(ValueError, match=name):
            model.predict(X)


def test_tables_that_would_outgrow_the_budget_are_refused(tmp_path):
    (tmp_path / "rows.libsvm").write_text("0 1:1\n1 9000000:1\n")
    with pytest.raises(ValueError, match="2 classes on 9,000,000 columns would take"):
        MultinomialNB().fit(shoal.scan(tmp_path / "rows.libsvm", memory="50MB"), "label")


def test_light_rows_of_many_classes_do_not_look_continuous():
    y, weights = np.arange(len(X)) % 24, np.full(len(X), 1 / len(X))
    model = GaussianNB().partial_fit(X, y, sample_weight=weights).partial_fit(X[:1], [24])
    assert_same_model(model, GaussianNB().fit(np.r_[X, X[:1]], np.r_[y, 24], np.r_[weights, 1]))


def test_numpy_flags_from_a_grid_are_flags():
    assert_allclose(MultinomialNB(fit_prior=np.False_).fit(X[1:], Y[1:]).class_log_prior_, -np.log(3))
