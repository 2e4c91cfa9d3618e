import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, blobs, recovers, rng
from sklearn.metrics import silhouette_score

import shoal
from shoal.explain.chance import look_alikes
from shoal.explain.choose import compare_ks
from shoal.plot import History

METHODS = ["KMeans", "BisectingKMeans", "GaussianMixture", "FuzzyCMeans", "SpectralClustering"]
KMEANS = shoal.KMeans(random_state=0)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_clear_groups(method):
    estimator = getattr(shoal, method)(random_state=0)
    choice = shoal.choose_k(estimator, B, range(2, 7))
    assert (choice.best_k, choice.clear, list(choice.scores)) == (3, True, [2, 3, 4, 5, 6])
    assert recovers(choice.best_estimator.labels_, 3)
    assert not hasattr(estimator, "n_features_in_")
    assert all(f"{k} (" in choice.summary() for k in choice.runners_up)
    assert len(set(choice.runners_up) - {3}) == 2


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_none_in_noise(method):
    X = np.c_[rng(0).random((400, 3)), rng(1).random(400) < 0.4]
    choice = shoal.choose_k(getattr(shoal, method)(random_state=0), X, range(2, 6))
    assert choice.clear is False
    assert "no clear groups" in choice.summary()
    assert f"{choice.best_k} clusters as a convenient split" in choice.summary()


@pytest.mark.parametrize("kind", ["uniform", "normal", "lognormal"])
@pytest.mark.parametrize(
    ("n", "d", "flags"), [(40, 1, 0), (300, 2, 0), (300, 2, 2), (1500, 5, 1), (100, 30, 3)]
)
def test_noise_has_no_groups(kind, n, d, flags):
    X = getattr(rng(n + d), kind)(size=(n, d))
    assert compare_ks(KMEANS, np.c_[X / X.std(axis=0), rng(0).random((n, flags)) < 0.4]).clear is False


@pytest.mark.parametrize("method", ["KMeans", "BisectingKMeans"])
def test_a_stray_row_neither_makes_nor_hides_groups(method):
    estimator = getattr(shoal, method)(random_state=0)
    choice = shoal.choose_k(estimator, np.r_[B, [[1e4, 0, 0, 0]]], range(2, 7))
    assert (choice.best_k, choice.clear) == (4, True) and recovers(choice.best_estimator.labels_[:-1], 3)
    assert "too few rows: 2" in choice.summary()
    assert compare_ks(estimator, np.r_[rng(0).normal(size=(300, 3)), [[100, 0, 0]]]).clear is False


def test_copied_or_heavy_rows_are_no_groups():
    X = rng(0).normal(size=(900, 3))
    choices = [compare_ks(KMEANS, X[:90].repeat(count, axis=0)) for count in (2, 15)]
    choices.append(shoal.choose_k(KMEANS, X, sample_weight=rng(1).lognormal(0, 1.5, 900)))
    assert [(each.clear, max(each.scores)) for each in choices] == [(False, 10)] * 3
    assert compare_ks(KMEANS, B.repeat(2, axis=0)).best_k == 3


@pytest.mark.parametrize("n_far", [40, 300])
def test_a_small_far_group_is_a_group(n_far):
    X = rng(0).normal(size=(20_000, 3)) + 30 * (np.arange(20_000) < n_far)[:, None]
    comparison = compare_ks(KMEANS, X, [2, 3, 4])
    assert (comparison.best_k, comparison.clear) == (2, True)


def test_correlation_is_not_groups():
    assert compare_ks(KMEANS, rng(0).normal(size=(500, 4)) + 2 * rng(1).normal(size=(500, 1))).clear is False


@pytest.mark.parametrize(
    ("X", "k"),
    [
        ([[0, 0], [1, 1], [9, 8], [8, 9]], 2),
        (blobs(2, 1, 200, 7, 0), 2),
        (blobs(4, 200, 60, 8, 0), 4),
        (np.c_[blobs(3, 3, 150, 4, 0), rng(1).random((450, 3)) < 0.5], 3),
        (np.eye(3).repeat(50, axis=0), 3),
    ],
)
def test_groups_of_other_shapes(X, k):
    comparison = compare_ks(KMEANS, X)
    assert (comparison.best_k, comparison.clear) == (k, True)


def test_rings_are_groups_to_spectral_clustering():
    turn = rng(0).uniform(0, 2 * np.pi, 600)
    X = np.repeat([1, 3], 300)[:, None] * np.c_[np.cos(turn), np.sin(turn)] + 0.05 * rng(1).normal(
        size=(600, 2)
    )
    choice = shoal.choose_k(shoal.SpectralClustering(random_state=0), X, range(2, 6))
    assert choice.clear
    assert recovers(choice.best_estimator.labels_, 2)


def test_sparse_topics_by_cosine():
    chances = 0.004 + 0.08 * np.eye(4).repeat(100, axis=0).repeat(250, axis=1)
    X = scipy.sparse.csr_array(1.0 * (rng(0).random(chances.shape) < chances))
    comparison = compare_ks(shoal.KMeans(metric="cosine", random_state=0), X, range(2, 7))
    assert (comparison.best_k, comparison.clear) == (4, True)


def test_scores_are_those_of_plain_fits():
    choice = shoal.choose_k(KMEANS, B, [4, 2, 3])
    fits = {k: shoal.KMeans(k, random_state=0).fit(B) for k in choice.scores}
    assert choice.scores == pytest.approx({k: silhouette_score(B, fit.labels_) for k, fit in fits.items()})
    assert_array_equal(choice.best_estimator.cluster_centers_, fits[3].cluster_centers_)


def test_a_mixture_may_choose_one():
    X = rng(0).normal(size=(500, 2))
    choice = shoal.choose_k(shoal.GaussianMixture(random_state=0), X, range(1, 4))
    assert (choice.best_k, choice.clear) == (1, False)
    assert_allclose(choice.scores[1], choice.best_estimator.bic(X))


def test_the_end_of_the_range_is_flagged():
    assert "more may fit better" in compare_ks(KMEANS, blobs(6, 6, 50, 10, 0), range(2, 5)).summary()


@pytest.mark.parametrize("method", ["KMeans", "GaussianMixture"])
def test_the_usual_range_grows_to_reach_many_groups(method):
    X = 12 * np.indices((4, 4)).reshape(2, -1).T.repeat(30, axis=0) + rng(0).normal(size=(480, 2))
    comparison = compare_ks(getattr(shoal, method)(random_state=0), X)
    assert (comparison.best_k, comparison.clear, comparison.at_limit) == (16, True, False)


def test_a_hundred_groups_are_not_taken_for_none():
    X = 5 * np.indices((10, 10)).reshape(2, -1).T.repeat(40, axis=0) + rng(0).normal(size=(4000, 2))
    comparison = compare_ks(KMEANS, X)
    assert (comparison.best_k, comparison.clear) == (100, True)
    assert "in up to 5 clusters" in compare_ks(KMEANS, X, range(2, 6)).summary()


def test_a_column_of_whole_numbers_is_not_scores_of_groups():
    X = np.c_[rng(0).integers(0, 11, 3000) / 11, rng(1).random(3000)]
    assert max(compare_ks(KMEANS, X).scores) == 10


def test_the_usual_range_suits_few_rows_and_ratings():
    assert max(compare_ks(KMEANS, rng(0).random((32, 3))).scores) == 6
    assert max(compare_ks(KMEANS, rng(0).integers(1, 6, (600, 2))).scores) == 10


def test_groups_that_hardly_stand_apart_are_called_faint():
    assert "faint" in compare_ks(KMEANS, blobs(3, 30, 100, 4, 0)).summary()
    assert "faint" not in compare_ks(KMEANS, B).summary()


def test_rows_of_no_weight_do_not_count():
    X, weights = blobs(4, 4, 100, 10, 0), np.repeat([1, 2, 1, 0], 100)
    assert shoal.choose_k(KMEANS, X, sample_weight=weights).best_k == 3


def test_only_the_final_fit_calls_back():
    history = History()
    shoal.choose_k(shoal.GaussianMixture(random_state=0, callback=history), B, [2, 3, 4])
    assert len(history.runs) == 1


def test_files_agree_with_memory_on_a_sample(tmp_path):
    frame = pd.DataFrame(blobs(4, 4, 4000, 8, 0), columns=list("abcd"))
    frame.to_parquet(tmp_path / "rows.parquet")
    ours, theirs = (shoal.choose_k(KMEANS, X, range(3, 6)) for X in (shoal.scan(tmp_path), frame))
    assert ours.n_sampled < len(frame) == ours.best_estimator.cluster_sizes_.sum()
    assert ours.scores == pytest.approx(theirs.scores)
    assert (ours.best_k, ours.best_estimator.input_columns_) == (4, tuple("abcd"))


@pytest.mark.parametrize("name", ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance"])
def test_the_true_k_of_public_sets(name, public_data):
    frame = pd.read_parquet(public_data / "centroids" / f"{name}.parquet")
    comparison = compare_ks(KMEANS, frame.drop(columns="label"), range(2, 61))
    assert (comparison.best_k, comparison.clear) == (frame["label"].nunique(), True)


def test_look_alikes_keep_all_but_the_dip():
    side = rng(0).choice([-4, 4], 4000)
    X = np.c_[
        side + rng(1).normal(size=4000),
        np.exp(side / 8 + rng(2).normal(size=4000)),
        rng(3).random(4000) < 0.2,
    ]
    alike = look_alikes(X, 1, seed=0)[0]
    assert np.mean(np.abs(X[:, 0]) < 1) < 0.01 < 0.1 < np.mean(np.abs(alike[:, 0]) < 1)
    assert_allclose(np.quantile(alike[:, 1], [0.5, 0.95]), np.quantile(X[:, 1], [0.5, 0.95]), rtol=0.1)
    assert set(alike[:, 2]) == {0, 1}
    assert_allclose(*(pd.DataFrame(each).corr("spearman") for each in (alike, X)), atol=0.06)


@pytest.mark.parametrize(
    ("estimator", "X", "ks", "message"),
    [
        (KMEANS, B, 5, "such as range"),
        (KMEANS, B, [], "from 1 to 500"),
        (KMEANS, B, range(2, 10**12), "from 1 to 500"),
        (KMEANS, B, [1, 2], "k=1 must be .* at least 2"),
        (KMEANS, B, [2.5], "whole number"),
        (KMEANS, B[:5], [2, 5], "k=5 cannot be scored on 5 rows"),
        (KMEANS, B[:2], None, "at least 3 rows"),
        (shoal.KMeans(2, init=B[:2]), B, None, "init gives a start"),
        (shoal.PowerIterationClustering(), B, None, "clusters a graph"),
        (sklearn.cluster.KMeans(), B, None, "not a sklearn.KMeans"),
    ],
)
def test_bad_input(estimator, X, ks, message):
    with pytest.raises(ValueError, match=message):
        shoal.choose_k(estimator, X, ks)
