"""Offsets, units, duplicates, poor starts, weights and sizes on which k-means tends to go wrong."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from shoal import KMeans
from shoal.cluster.kmeans.fit import INITS


def fit(X, k, weights=None, random_state=0, **settings):
    return KMeans(k, random_state=random_state, **settings).fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("X", "k", "inertia"),
    [
        ((B + 1e5).astype("f4"), 3, 2393.301),
        (B + 1e10, 3, 2393.167),
        (scipy.sparse.csr_array(B + 1e10), 3, 2393.167),
        (np.vstack([B - 1e5, B + 1e5]).astype("f4"), 6, 4786.602),
        (blobs(4, 4, 5000, 10, 8), 4, 79921.78),
    ],
)
def test_groups_are_recovered_wherever_they_lie(X, k, inertia):
    model = fit(X, k)
    assert recovers(model.labels_, k)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-6)
    dense = X.toarray() if scipy.sparse.issparse(X) else X
    assert_allclose(model.transform(X), cdist(dense, model.cluster_centers_), rtol=1e-7, atol=1e-5)


def test_forty_million_float32_rows_keep_their_sums():
    model = fit(np.tile(np.float32([[0], [1]]), (20_000_000, 1)), 1)
    assert (model.cluster_centers_[0, 0], model.inertia_) == pytest.approx((0.5, 1e7), rel=1e-12)


@pytest.mark.parametrize("init", INITS)
def test_a_change_of_unit_changes_nothing(init):
    first, *others = (
        fit(U * unit, 20, init=init, n_init=1) for unit in (1, 2.0**-20, 2.0**20, 2.0**-200, 2.0**200)
    )
    for other in others:
        assert_array_equal(other.labels_, first.labels_)
        assert other.n_iter_ == first.n_iter_


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("X", [np.eye(3).repeat(50, 0), 0.1 + np.eye(3, 20).repeat(9000, 0) / 7])
def test_too_few_distinct_rows_stop_the_fit_with_a_warning(X, init):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = fit(X, 5, init=init)
    assert recovers(model.labels_, 3)
    assert model.inertia_ < 1e-20 and model.n_iter_ < 6


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("seed", range(4))
def test_no_cluster_is_empty_while_there_are_distinct_rows(init, seed):
    X = np.r_[np.zeros(20_000), np.arange(30).repeat(40)][:, None]
    model = fit(X, 30, init=init, n_init=1, random_state=seed)
    assert (len(set(model.labels_)), model.inertia_) == (30, pytest.approx(0, abs=1e-15))


def test_an_empty_centre_moves():
    assert recovers(fit(B, 3, init=[B[:200].mean(0), B[200:400].mean(0), np.full(4, 1e3)]).labels_, 3)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_row_of_zeros_moves_no_cosine_centre(form):
    X = form(np.vstack([B, np.zeros(4)]))
    model = fit(X, 3, metric="cosine")
    assert_allclose(model.cluster_centers_, fit(B, 3, metric="cosine").cluster_centers_)
    assert (model.labels_[-1], model.predict(X, return_distance=True)[1][-1]) == (0, 1)


@pytest.mark.parametrize("seed", range(10))
def test_every_cell_of_a_grid_is_found(seed):
    cell = np.arange(5000) // 50
    X = 10 * np.c_[cell // 10, cell % 10] + rng(6).normal(size=(5000, 2))
    assert fit(X, 100, random_state=seed).inertia_ == pytest.approx(9936.59, rel=1e-6)


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||"])
def test_a_tiny_distant_group_is_not_sampled_away(init):
    X = rng(7).normal(size=(200_000, 2))
    X[100_000:, 0] += 10
    X[-10:, 1] += 5000
    assert fit(X, 3, init=init).inertia_ == pytest.approx(398951.4, rel=1e-6)


@pytest.mark.parametrize("n", [200, 20_000])
def test_one_wild_row_takes_one_cluster_and_spoils_no_other(n):
    X = blobs(5, 12, n, 12, 1)
    assert recovers(fit(np.vstack([X, np.full(12, 1e15)]), 6).labels_[:-1], 5)


@pytest.mark.parametrize("name", ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"])
def test_every_true_cluster_of_the_public_sets_is_found(public_data, name):
    frame = pq.read_table(public_data / "centroids" / f"{name}.parquet").to_pandas()
    true, X = frame.groupby("label").mean().to_numpy(), frame.drop(columns="label")
    matched = [
        len(set(cdist(fit(X, len(true), random_state=s).cluster_centers_, true).argmin(1))) for s in range(20)
    ]
    assert matched.count(len(true)) >= 19


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_weight_is_so_many_copies(metric):
    weights = rng(10).integers(0, 4, 2000)
    weighted, repeated = (
        fit(U, 9, weights, init=U[:9], metric=metric),
        fit(U.repeat(weights, 0), 9, init=U[:9], metric=metric),
    )
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert (weighted.inertia_, weighted.n_iter_) == (pytest.approx(repeated.inertia_), repeated.n_iter_)


def test_a_row_of_almost_no_weight_gets_no_centre():
    assert_allclose(
        np.sort(fit([[0], [4], [1000]], 2, [1, 1, 1e-12]).cluster_centers_.ravel()), [0, 4], atol=1e-8
    )


@pytest.mark.parametrize("init", INITS)
def test_rows_of_no_weight_get_no_centre(init):
    model = fit(np.vstack([B, B + 1e4]), 3, np.repeat([1, 0], 600), init=init)
    assert model.inertia_ == pytest.approx(2393.167, rel=1e-6)


def test_rows_times_centres_may_exceed_32_bits(peak_memory):
    X = (np.arange(2_200_000) % 1000)[:, None]
    model = KMeans(1000, init=X[:1000])
    assert peak_memory(lambda: model.fit(X)) < 200e6
    assert_array_equal(model.labels_, X.ravel())
    assert model.inertia_ == 0


def test_centres_too_large_for_memory_are_refused_before_any_work():
    with pytest.raises(ValueError, match=r"1,718\.0 GB each"):
        fit(scipy.sparse.eye_array(300, 2**30, format="csr"), 200)


def test_a_few_distant_rows_do_not_keep_one_of_two_centres():
    X = rng(0).normal(size=(3000, 2)) * 0.3
    X[1500:, 0] += 2
    X[:20, 1] += 8
    costs = [KMeans(2, random_state=seed).fit(X).inertia_ for seed in range(30)]
    assert max(costs) < 0.5 * ((X - X.mean(axis=0)) ** 2).sum()


def test_swaps_find_sparse_topics_by_cosine():
    topics = np.repeat(np.arange(4), 100)
    chances = 0.004 + 0.08 * np.eye(4)[topics].repeat(250, axis=1)
    X = scipy.sparse.csr_array(1.0 * (rng(0).random(chances.shape) < chances))
    for seed in range(10):
        assert adjusted_rand_score(KMeans(4, metric="cosine", random_state=seed).fit(X).labels_, topics) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_large_fit_hurries_and_still_ends_at_the_means(metric):
    X = rng(0).normal(size=(30_000, 5))
    model = fit(X, 12, metric=metric)
    further = fit(X, 12, metric=metric, init=model.cluster_centers_, max_iter=1)
    assert model.converged_ and model.n_iter_ < 60
    assert further.inertia_ == pytest.approx(model.inertia_, rel=1e-4)


def test_a_small_distant_group_gets_the_centre_that_it_is_worth():
    X = rng(0).normal(size=(20_000, 3))
    X[:12] += 30
    assert {fit(X, 2, random_state=seed).cluster_sizes_.min() for seed in range(8)} == {12}
