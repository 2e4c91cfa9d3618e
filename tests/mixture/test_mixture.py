import numpy as np
import pytest
import scipy.sparse
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from soft_checks import expected_failures

import shoal
from shoal import GaussianMixture
from shoal.io.model_file import write_model

KINDS = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def start(X, k, kind):
    d = X.shape[1]
    precisions = {
        "full": np.tile(np.eye(d), (k, 1, 1)),
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.arange(1, k + 1) / (k * (k + 1) / 2),
        "means_init": X[:k].astype(float),
        "precisions_init": precisions[kind] / X.var(),
        "reg_covar": 1e-4,
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-8), ("f4", 1e-4)])
@pytest.mark.parametrize(("n", "d", "k"), [(333, 1, 2), (700, 3, 5), (1025, 17, 3), (3001, 40, 2)])
def test_matches_scikit_learn(kind, dtype, tolerance, n, d, k):
    X = (rng(d).normal(size=(n, d)) + 2 * rng(1).integers(k, size=(n, 1)) + 50).astype(dtype)
    exact, options = X.astype(float), start(X, k, kind) | {"max_iter": 15}
    ours, theirs = GaussianMixture(**options).fit(X), sklearn.mixture.GaussianMixture(**options).fit(exact)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance, atol=tolerance)
    for name in ["predict_proba", "score_samples", "score", "bic", "aic"]:
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(exact), rtol=tolerance, atol=tolerance)
    assert_array_equal(ours.labels_, ours.predict(X))
    assert_array_equal(ours.labels_, ours.predict_proba(X).argmax(axis=1))
    assert_array_equal(ours.cluster_sizes_, np.bincount(ours.labels_, minlength=k))
    assert ours.log_likelihood_ == pytest.approx(ours.score(X))


def test_three_pairs():
    X = [(-0.1, -0.05), (-0.01, -0.1), (0.9, 0.8), (0.75, 0.935), (-0.83, -0.68), (-0.91, -0.76)]
    model = GaussianMixture(3, tol=1e-4, max_iter=50, random_state=10).fit(X)
    labels, probabilities = model.predict(X, return_probability=True)
    assert recovers(labels, 3) and probabilities.max(axis=1).min() > 0.97


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "X",
    [
        (B + 1e5).astype("f4"),
        B + 1e10,
        scipy.sparse.csr_array(B + 1e10),
        np.vstack([B - 1e5, B + 1e5]).astype("f4"),
        (B * 1e-25).astype("f4"),
        (B * 1e25).astype("f4"),
        B * 1e100,
    ],
)
def test_offsets_and_extreme_units_cost_no_digits(X, kind):
    k = X.shape[0] // 200
    model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(X)
    assert recovers(model.labels_, k)
    groups = (X.toarray() if scipy.sparse.issparse(X) else X).astype(float).reshape(k, 200, 4)
    variances = model._mixture().diagonals(model.covariances_)
    assert_allclose(variances.mean(), groups.var(axis=1).mean(), rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-5, 1, 1e8])
def test_score_follows_the_unit(scale):
    model = GaussianMixture(3, random_state=0).fit(B * scale)
    assert model.score(B * scale) + 4 * np.log(scale) == pytest.approx(-6.752, abs=5e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_each_column_may_have_its_own_unit(unit):
    model = GaussianMixture(3, random_state=0).fit(B * [1, 1, 1, unit])
    assert recovers(model.labels_, 3)
    assert_allclose(np.sort(model.covariances_[:, 3, 3]) / unit**2, [0.956, 1.086, 1.109], atol=5e-4)


def test_each_column_may_have_its_own_floor():
    model = GaussianMixture(1, covariance_type="diag", reg_covar=[0, 1, 2, 3]).fit(B)
    assert_allclose(model.covariances_[0], B.var(axis=0) + np.arange(4))


def test_a_hundred_columns():
    X = blobs(3, 100, 500, 20, 3)
    model = GaussianMixture(3, random_state=0).fit(X)
    assert recovers(model.labels_, 3) and model.score(X) == pytest.approx(-137.49, abs=0.005)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "reg_covar", ["auto", pytest.param(0, marks=pytest.mark.filterwarnings("ignore:the fit had not settled"))]
)
@pytest.mark.parametrize(
    ("X", "k"),
    [
        (np.c_[B, B[:, 0] + B[:, 1]] * 1e6, 3),
        (blobs(2, 60, 20, 30, 4) * 1e6, 2),
        (np.c_[B, np.full(600, 0.1), np.zeros(600)], 3),
        (np.eye(3).repeat(50, 0), 3),
        (np.zeros((5, 2)), 1),
    ],
)
def test_singular_covariances_never_abort(X, k, reg_covar, dtype):
    model = GaussianMixture(k, reg_covar=reg_covar, random_state=0).fit(X.astype(dtype))
    assert recovers(model.labels_, k) and np.isfinite(model.score(X))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("copies", "place"), [(50, -20), (1, 1e9), (1, 1e30)])
def test_a_collapsed_component_leaves_the_others_alone(copies, place, dtype):
    X = np.vstack([B, np.full((copies, 4), place)]).astype(dtype)
    model = GaussianMixture(4, random_state=0).fit(X)
    assert recovers(model.labels_[:600], 3)
    assert model.weights_.min() == pytest.approx(copies / len(X))
    assert_allclose(np.sort(model.covariances_[:, 3, 3])[1:], [0.956, 1.086, 1.109], atol=5e-4)


def test_far_rows_get_valid_probabilities():
    model = GaussianMixture(3, random_state=0).fit(B.astype("f4"))
    far = np.float32([[1e30, 0, 0, 0], [0, 10, 0, 0]])
    assert_allclose(model.predict_proba(far), model.predict_proba(far.astype(float)), atol=1e-6)
    assert_allclose(model.predict_proba([[1e139, -1e139, 0, 0]]).sum(), 1)


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = GaussianMixture(5, random_state=0).fit(np.eye(3).repeat(50, 0))
    assert recovers(model.labels_, 3) and model.n_iter_ < 5


@pytest.mark.parametrize("whole", [False, True])
def test_an_idle_component_moves(whole):
    options = start(B, 3, "full") if whole else {"n_components": 3}
    options["means_init"] = [B[:200].mean(axis=0), B[200:400].mean(axis=0), np.full(4, 1e3)]
    assert recovers(GaussianMixture(**options).fit(B).labels_, 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "unit"), [("f8", 1), ("f4", 1e-60), ("f4", 1e60)])
def test_weights_act_as_copies(kind, dtype, unit):
    X, weights = U.astype(dtype), rng(10).integers(0, 4, len(U))
    options = {"covariance_type": kind, "means_init": U[:3], "max_iter": 5, "tol": 0}
    weighted = GaussianMixture(3, **options).fit(X, sample_weight=weights * unit)
    repeated = GaussianMixture(3, **options).fit(X.repeat(weights, 0))
    for name in ["weights_", "means_", "covariances_", "log_likelihood_"]:
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-5)
    assert weighted.bic(X, weights) == pytest.approx(repeated.bic(X.repeat(weights, 0)), rel=1e-5)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_sparse_rows_and_threads_change_nothing(kind):
    X = rng(9).random((20_000, 8)).round(1) * (rng(1).random((20_000, 8)) < 0.7)
    options = {"covariance_type": kind, "means_init": X[:4], "max_iter": 4, "tol": 0}
    one, four = (GaussianMixture(4, n_jobs=n, **options).fit(X) for n in (1, 4))
    assert_array_equal(one.covariances_, four.covariances_)
    sparse = scipy.sparse.csr_array(X)
    sparse.indices, sparse.indptr = sparse.indices.astype("i8"), sparse.indptr.astype("i8")
    assert_allclose(GaussianMixture(4, **options).fit(sparse).covariances_, one.covariances_, atol=1e-9)


def test_covariances_too_large_are_refused(monkeypatch):
    monkeypatch.setattr("shoal.data.memory.usable_memory", lambda: 10**9)
    X = scipy.sparse.random_array((300, 20_000), density=1e-3, rng=0)
    with pytest.raises(ValueError, match=r"6\.4 GB.*diag"):
        GaussianMixture(2).fit(X)
    assert np.isfinite(GaussianMixture(2, covariance_type="diag", random_state=0).fit(X).log_likelihood_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 601}, "601.*600"),
        ({"covariance_type": "round"}, "'full', 'tied'"),
        ({"reg_covar": -1}, "reg_covar"),
        ({"init_params": "best"}, "init_params"),
        ({"means_init": np.zeros((2, 3))}, r"means_init has the shape \(2, 3\)"),
        ({"weights_init": [0.5, 0.6]}, "add up to 1"),
        ({"precisions_init": np.ones((2, 4))}, "precisions_init has the shape"),
        ({"precisions_init": np.zeros((2, 4, 4))}, "positive definite"),
        ({"precisions_init": [np.triu(np.ones((4, 4)))] * 2}, "symmetric"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**{"n_components": 2} | options).fit(B)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random_from_data"])
def test_more_starts_are_no_worse(init):
    one, five = (GaussianMixture(6, init_params=init, n_init=n, random_state=0).fit(U[:300]) for n in (1, 5))
    assert five.log_likelihood_ >= one.log_likelihood_


def test_callback_sees_rising_likelihood_and_stops_the_fit():
    seen = []
    model = GaussianMixture(
        4, tol=0, n_init=3, random_state=0, callback=lambda step: seen.append(step) or step.iteration == 4
    ).fit(U)
    assert [step.iteration for step in seen] == [1, 2, 3, 4] and model.n_iter_ == 4
    assert (np.diff([step.objective for step in seen]) > 0).all()
    assert seen[1].model.score(U) == pytest.approx(seen[1].objective)
    assert_array_equal(model.labels_, seen[-1].model.predict(U))


def test_an_unsettled_fit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        GaussianMixture(4, max_iter=2, tol=1e-9, random_state=0).fit(U)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_model(kind):
    skewed = B @ np.triu(np.ones((4, 4)))
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(skewed)
    rows, labels = model.sample(60_000)
    again = GaussianMixture(3, covariance_type=kind, means_init=model.means_).fit(rows)
    assert_allclose(np.bincount(labels) / 60_000, model.weights_, atol=0.01)
    assert_allclose(again.covariances_, model.covariances_, rtol=0.05, atol=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_renumbered_and_rebuilt_models_agree(kind, tmp_path):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(U)
    expected = model.predict_proba(U)[:, [2, 0, 1]]
    model.renumber(np.array([2, 0, 1]))
    model.save(tmp_path / "fitted.shoal")
    GaussianMixture.from_parameters(model.weights_, model.means_, model.covariances_, kind).save(
        tmp_path / "b"
    )
    for each in [model, shoal.load(tmp_path / "fitted.shoal"), shoal.load(tmp_path / "b")]:
        assert_allclose(each.predict_proba(U), expected, atol=1e-12)
        assert_array_equal(each.predict(U), model.labels_)


@pytest.mark.parametrize(
    "damage",
    [
        {"means_": np.zeros((2, 3))},
        {"means_": np.full((2, 2), np.nan)},
        {"weights_": np.ones(3) / 3},
        {"weights_": np.array([2.0, -1.0])},
        {"covariances_": np.ones((2, 2, 2))},
        {"covariances_": np.ones((2, 1, 1))},
        {"covariance_type": "diag"},
        {"cluster_sizes_": np.ones(1)},
    ],
)
def test_damaged_files_are_refused(damage, tmp_path):
    GaussianMixture(2, random_state=0).fit(B[:, :2]).save(tmp_path / "model")
    whole = {name: value for name, value in vars(shoal.load(tmp_path / "model")).items() if name[0] != "_"}
    write_model(tmp_path / "model", "GaussianMixture", whole)
    shoal.load(tmp_path / "model")
    write_model(tmp_path / "model", "GaussianMixture", whole | damage)
    with pytest.raises(ValueError, match="damaged"):
        shoal.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([GaussianMixture(3)], expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_float32_rows_keep_their_component_when_a_constant_column_changes(kind):
    before, after = (np.c_[B, np.full(len(B), value)].astype(np.float32) for value in (0, 100))
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(before)
    assert_array_equal(model.predict(after), model.labels_)
