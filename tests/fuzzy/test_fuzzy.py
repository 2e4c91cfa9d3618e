import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks
from soft_checks import expected_failures

import shoal
from shoal import FuzzyCMeans, GaussianMixture
from shoal.io.model_file import write_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WIDE = blobs(5, 200, 100, 10, 11)


def memberships(X, centers, m):
    distances = cdist(X, centers)
    return 1 / ((distances[:, :, None] / distances[:, None, :]) ** (2 / (m - 1))).sum(axis=2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("m", [1.3, 2, 3])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4)])
@pytest.mark.parametrize(("n", "d", "k"), [(131, 2, 3), (1025, 19, 7)])
def test_matches_bezdeks_formulas(m, metric, form, dtype, tolerance, n, d, k):
    given = (blobs(k, d, n, 5, 1)[::k] * (rng(2).random((n, d)) < 0.8)).astype(dtype)
    given[:, 0] += 0.1
    weights, centers = rng(3).random(n), rng(4).normal(size=(k, d))
    model = FuzzyCMeans(k, m=m, metric=metric, init=centers, max_iter=6, tol=0)
    model.fit(form(given), sample_weight=weights)

    place = normalize if metric == "cosine" else np.asarray
    X, means = place(given.astype(float)), centers
    for _ in range(7):
        centers = place(means)
        u = memberships(X, centers, m)
        pull = weights[:, None] * u**m
        means = pull.T @ X / pull.sum(axis=0)[:, None]
    objective = (pull * cdist(X, centers, "cosine" if metric == "cosine" else "sqeuclidean")).sum()
    assert_allclose(model.cluster_centers_, centers, atol=tolerance)
    assert_allclose(model.radii_**2, pull.T @ X**2 / pull.sum(axis=0)[:, None] - means**2, atol=tolerance)
    assert_allclose(
        [model.objective_, -model.score(form(given), sample_weight=weights)], objective, tolerance
    )
    assert_allclose(model.partition_coefficient_, np.average((u**2).sum(axis=1), weights=weights), tolerance)
    labels, found = model.predict(form(given), return_probability=True)
    assert_allclose(found, u, atol=tolerance)
    assert_array_equal(labels, model.labels_)
    assert_allclose(model.cluster_sizes_, np.bincount(labels, weights, k))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_momentum_ends_at_a_fixed_point_in_fewer_passes(metric):
    X, options = U[:, :3] - 0.4, {"m": 1.5, "metric": metric, "tol": 1e-12, "max_iter": 3000}
    early = FuzzyCMeans(9, random_state=0, **options | {"max_iter": 1}).fit(X)
    plain = FuzzyCMeans(9, init=early.cluster_centers_, **options).fit(X)
    model = FuzzyCMeans(9, random_state=0, **options).fit(X)
    assert model.converged_ and model.n_iter_ < 0.6 * plain.n_iter_
    assert_allclose(model.cluster_centers_, plain.cluster_centers_, atol=1e-4)


def test_topics_stay_apart_in_sparse_text():
    topics = np.arange(600) // 150
    words = rng(0).integers(500, size=(600, 40)) + 500 * (topics[:, None] + 1) * (np.arange(40) % 2)
    X = scipy.sparse.csr_array((np.ones(words.size), (np.arange(600).repeat(40), words.ravel())))
    model = FuzzyCMeans(4, metric="cosine", init=X[::150], random_state=0).fit(X)
    assert recovers(model.labels_, 4) and pdist(model.cluster_centers_).min() > 0.5


def test_iris_keeps_the_usual_fuzziness():
    model = FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    assert model.m_ == 2 and model.objective_ == pytest.approx(60.506, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_digits(seed):
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, FuzzyCMeans(10, random_state=seed).fit_predict(X)) >= 0.62


def test_centres_stay_apart_in_many_columns():
    model = FuzzyCMeans(5, random_state=0).fit(WIDE)
    assert model.m_ < 2 and recovers(model.labels_, 5) and pdist(model.cluster_centers_).min() > 10
    model = FuzzyCMeans(5, m=1.2, random_state=0).fit(WIDE)
    assert model.predict_proba(WIDE).max(axis=1).mean() == pytest.approx(0.87, abs=0.005)


@pytest.mark.parametrize("init", ["auto", "random", WIDE[::100]])
def test_merged_centres_get_a_warning_with_a_working_value(init):
    with pytest.warns(ConvergenceWarning, match="merged at m=2") as caught:
        FuzzyCMeans(5, m=2, init=init, random_state=0).fit(WIDE)
    working = float(re.search(r"apart at m=([\d.]+\d)", str(caught[0].message))[1])
    assert pdist(FuzzyCMeans(5, m=working, random_state=0).fit(WIDE).cluster_centers_).min() > 10


@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_a_row_on_a_centre_belongs_to_it_wholly(form):
    X = form(np.eye(3).repeat(50, 0))
    assert set(FuzzyCMeans(3, random_state=0).fit(X).predict_proba(X).ravel()) == {0, 1}
    model = FuzzyCMeans(4, random_state=0).fit(form(U))
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(4))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_nearly_hard_memberships_give_the_group_means(scale):
    model = FuzzyCMeans(3, m=1.001, random_state=0).fit(B * scale)
    assert_allclose(model.cluster_centers_[model.labels_[::200]] / scale, B.reshape(3, 200, 4).mean(axis=1))


@pytest.mark.parametrize(
    ("X", "unit"),
    [
        ((B + 1e5).astype("f4"), 1),
        (B + 1e10, 1),
        (scipy.sparse.csr_array(B + 1e10), 1),
        ((B * 1e-25).astype("f4"), 1e-25),
        ((B * 1e25).astype("f4"), 1e25),
        (B * 1e100, 1e100),
    ],
)
def test_offsets_and_units_change_nothing(X, unit):
    plain, model = (FuzzyCMeans(3, random_state=0).fit(rows) for rows in (B, X))
    assert recovers(model.labels_, 3) and (model.m_, model.n_iter_) == (plain.m_, plain.n_iter_)
    assert_allclose(np.sort(model.radii_, axis=0) / unit, np.sort(plain.radii_, axis=0), rtol=1e-3)
    assert model.objective_ / unit**2 == pytest.approx(plain.objective_, rel=1e-3)


@pytest.mark.parametrize("far", [B + 2e5, [[1e9] * 4], [[1e30] * 4]])
def test_distant_rows_leave_the_others_alone(far):
    X, k = np.vstack([B, far]).astype("f4"), 3 + min(len(far), 3)
    model, plain = FuzzyCMeans(k, random_state=0).fit(X), FuzzyCMeans(3, random_state=0).fit(B)
    near = model.cluster_centers_[model.labels_[:600:200]]
    assert_allclose(near, plain.cluster_centers_[plain.labels_[::200]], atol=0.01)


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (blobs(3, 100, 500, 20, 3), 3),
        (np.c_[B, B[:, 0] + B[:, 1]] * 1e6, 3),
        (blobs(2, 60, 20, 30, 4) * 1e6, 2),
        (np.vstack([B, np.full((200, 4), -20.0)]), 4),
    ],
)
def test_wide_dependent_and_collapsed_groups(X, k):
    assert recovers(FuzzyCMeans(k, random_state=0).fit(X).labels_, k)


def test_sparse_rows_with_wide_indices_give_the_dense_result():
    X = scipy.sparse.csr_array(B)
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    sparse, dense = (FuzzyCMeans(3, random_state=0).fit(rows) for rows in (X, B))
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-9)


def test_a_very_large_m_gives_no_nan():
    model = FuzzyCMeans(3, m=1000, random_state=0).fit(B.astype("f4"))
    assert recovers(model.labels_, 3) and np.isfinite(model.radii_).all()


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = FuzzyCMeans(5, random_state=0).fit(np.eye(3).repeat(50, 0))
    assert recovers(model.labels_, 3) and model.n_iter_ < 5 and model.objective_ == 0


@pytest.mark.parametrize("m", [1.001, 2])
@pytest.mark.parametrize("third", [np.full(4, 1e3), B[0]])
def test_an_idle_or_doubled_centre_moves(m, third):
    assert recovers(FuzzyCMeans(3, m=m, init=[B[0], B[200], third]).fit(B).labels_, 3)


def test_a_row_of_zeros_has_no_direction():
    X = np.vstack([B, np.zeros(4)])
    model, plain = (FuzzyCMeans(3, metric="cosine", init=B[::200]).fit(rows) for rows in (X, B))
    assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    assert model.labels_[-1] == 0 and model.predict_proba(X)[-1].tolist() == [1 / 3] * 3


@pytest.mark.parametrize(("dtype", "unit"), [("f8", 1), ("f4", 1e-60), ("f4", 1e60)])
def test_weights_act_as_copies(dtype, unit):
    X, weights = B.astype(dtype), rng(10).integers(0, 4, 600)
    weighted = FuzzyCMeans(3, init=B[::200]).fit(X, sample_weight=weights * unit)
    repeated = FuzzyCMeans(3, init=B[::200]).fit(X.repeat(weights, 0))
    for name in ["cluster_centers_", "radii_", "partition_coefficient_", "n_iter_", "m_"]:
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-5)


def test_threads_change_no_bit():
    X = rng(9).random((20_000, 8))
    one, four = (FuzzyCMeans(5, max_iter=5, n_jobs=n, random_state=0).fit(X) for n in (1, 4))
    assert_array_equal(one.cluster_centers_, four.cluster_centers_)


@pytest.mark.parametrize("method", ["fuzzy", "mixture"])
def test_no_matrix_of_rows_by_clusters_is_stored(method):
    X, start = (np.arange(50_000.0) % 400)[:, None], np.arange(400.0)[:, None]
    fuzzy = FuzzyCMeans(400, m=2, init=start, n_jobs=2)
    model = fuzzy if method == "fuzzy" else GaussianMixture(400, means_init=start, n_jobs=2)
    model.fit(X[:400])  # Loading the kernels allocates too.
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 400 * 8 / 10
    assert_array_equal(model.labels_, X[:, 0])


def test_callback_sees_a_falling_objective_and_stops_the_fit():
    seen = []
    options = {"m": 1.2, "init": "random", "n_init": 3, "random_state": 0}
    model = FuzzyCMeans(4, callback=lambda step: seen.append(step) or step.iteration == 4, **options).fit(U)
    assert [step.iteration for step in seen] == [1, 2, 3, 4] and model.n_iter_ == 4
    assert (np.diff([step.objective for step in seen]) < 0).all()
    assert -seen[1].model.score(U) == pytest.approx(seen[1].objective)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_more_starts_are_no_worse(init):
    one, five = (FuzzyCMeans(9, m=1.1, init=init, n_init=n, random_state=0).fit(U[:300]) for n in (1, 5))
    assert five.objective_ <= one.objective_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m must exceed 1"),
        ({"m": 0.5}, "m must exceed 1"),
        ({"m": "high"}, "m must exceed 1"),
        ({"n_clusters": 601}, "601.*600"),
        ({"init": np.zeros((2, 3))}, r"init has the shape \(2, 3\)"),
        ({"metric": "taxi"}, "metric"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMeans(**{"n_clusters": 2} | options).fit(B)


def test_saved_and_renumbered_models_agree(tmp_path):
    model = FuzzyCMeans(3, random_state=0).fit(U)
    expected, radii = model.predict_proba(U)[:, [2, 0, 1]], model.radii_[[2, 0, 1]]
    model.renumber(np.array([2, 0, 1]))
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(U), expected)
    assert_array_equal(loaded.predict(U), model.labels_)
    assert_array_equal(loaded.radii_, radii)


@pytest.mark.parametrize(
    "damage",
    [{"cluster_centers_": np.zeros((2, 3))}, {"radii_": np.zeros(2)}, {"m_": 1.0}, {"metric": "taxi"}],
)
def test_damaged_files_are_refused(damage, tmp_path):
    whole = vars(FuzzyCMeans(2, random_state=0).fit(B))
    write_model(tmp_path / "model", "FuzzyCMeans", whole)
    shoal.load(tmp_path / "model")
    write_model(tmp_path / "model", "FuzzyCMeans", whole | damage)
    with pytest.raises(ValueError, match="damaged"):
        shoal.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([FuzzyCMeans()], expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
