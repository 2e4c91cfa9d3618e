import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import shoal
from shoal import BisectingKMeans
from shoal.cluster.bisecting.tree import ClusterTree

EIGHT = [[0, 0], [1, 1], [9, 8], [8, 9], [5, 4], [4, 5], [3, 4], [4, 2]]


def fit(X, k, weights=None, **settings):
    return BisectingKMeans(k, random_state=0, **settings).fit(X, sample_weight=weights)


@parametrize_with_checks([BisectingKMeans(n_clusters=3, n_init=2)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_worked_example():
    by_level = fit(EIGHT, 4, bisecting_strategy="by_level", n_init=1)
    assert sorted(by_level.cluster_centers_.tolist()) == [[0.5, 0.5], [3.5, 3], [4.5, 4.5], [8.5, 8.5]]
    assert by_level.inertia_ == 5.5
    assert fit(EIGHT, 4).inertia_ <= 5.5


@pytest.mark.parametrize(
    ("strategy", "divided"), [("best_gain", 0), ("biggest_inertia", 1), ("largest_cluster", 2)]
)
def test_each_strategy_splits_its_own_cluster(strategy, divided):
    two_spots, wide, tight = (
        np.eye(2, 20).repeat(20, 0) * 6,
        rng(0).normal(size=(100, 20)),
        U[:300, :1] * np.ones(20) / 50,
    )
    groups = [two_spots + 100, wide, tight - 1000]
    model = fit(np.vstack(groups[:2] if divided < 2 else groups[::2]), 3, bisecting_strategy=strategy)
    assert len(set(model.predict(groups[divided]))) == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("n", [2000, 30_000])
def test_labels_descend_the_tree_and_every_figure_counts_all_rows(metric, form, n):
    X, weights = rng(1).random((n, 8)), rng(2).integers(0, 3, n)
    model = fit(form(X), 11, weights, metric=metric)
    tree, nodes = model.tree_, np.zeros(n, int)
    costs = cdist(X, tree.centers, "cosine" if metric == "cosine" else "sqeuclidean")
    for number, node in enumerate(tree.splits):
        assert weights[nodes == node] @ costs[nodes == node, node] == pytest.approx(
            tree.costs[node] / (1 + (metric == "cosine"))
        )
        nodes[nodes == node] = (
            2 * number + 1 + costs[nodes == node, 2 * number + 1 : 2 * number + 3].argmin(axis=1)
        )
    assert_array_equal(model.leaves_[model.labels_], nodes)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, weights))
    assert model.inertia_ == pytest.approx(weights @ costs[np.arange(n), nodes])
    assert model.score(form(X), sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize(
    ("X", "k", "inertia"),
    [
        ((B + 1e5).astype("f4"), 3, 2393.301),
        (B + 1e10, 3, 2393.167),
        (scipy.sparse.csr_array(B + 1e10), 3, 2393.167),
        (B * 1e-20, 3, 2393.167e-40),
        (np.vstack([B - 1e5, B + 1e5]).astype("f4"), 6, 4786.602),
        (blobs(4, 4, 5000, 10, 8), 4, 79921.78),
    ],
)
def test_groups_are_recovered_wherever_they_lie(X, k, inertia):
    model = fit(X, k)
    assert recovers(model.labels_, k)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", range(5))
def test_groups_in_many_columns_are_recovered(seed):
    assert recovers(fit(blobs(7, 200, 100, 15, seed), 7).labels_, 7)


def test_a_tiny_distant_group_is_not_sampled_away():
    X = rng(7).normal(size=(200_000, 2))
    X[100_000:, 0] += 10
    X[-10:, 1] += 5000
    assert fit(X, 3).inertia_ == pytest.approx(398951.4, rel=1e-4)


def test_centred_data_and_a_change_of_unit_change_nothing():
    for X in (U - U.mean(axis=0), U * 2.0**-20, U * 2.0**20):
        assert_array_equal(fit(X, 20).labels_, fit(U, 20).labels_)


def test_a_weight_is_so_many_copies():
    weights = rng(10).integers(0, 4, 2000)
    assert_allclose(fit(U, 9, weights).cluster_centers_, fit(U.repeat(weights, 0), 9).cluster_centers_)


def test_too_few_distinct_rows_give_fewer_clusters_and_a_warning():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = fit(0.1 + np.eye(3).repeat(5000, 0), 5)
    assert recovers(model.labels_, 3) and len(model.cluster_centers_) == 3


@pytest.mark.parametrize("least", [201, 0.34])
def test_small_clusters_are_not_split(least):
    with pytest.warns(ConvergenceWarning, match="too small"):
        assert recovers(fit(B, 8, min_divisible_size=least).labels_, 3)


def test_cuts_agree_with_smaller_fits_and_with_the_linkage():
    model = fit(U, 12, tol=0)
    model.renumber(np.argsort(model.cluster_sizes_))
    linkage = model.linkage()
    assert hierarchy.is_valid_linkage(linkage) and hierarchy.is_monotonic(linkage)
    for k in (1, 2, 7):
        cut, direct = model.cut(k), fit(U, k, tol=0)
        assert_array_equal(cut.labels_, direct.labels_)
        assert_array_equal(cut.predict(U), cut.labels_)
        assert (cut.inertia_, linkage[-k, 2]) == pytest.approx((direct.inertia_, direct.inertia_))
        assert (
            adjusted_rand_score(hierarchy.fcluster(linkage, k, "maxclust")[model.labels_], cut.labels_) == 1
        )


def test_the_callback_sees_each_split_and_can_stop_the_fit():
    seen = []
    model = fit(U, 20, callback=lambda progress: seen.append(progress) or progress.iteration == 4)
    assert [len(progress.model.cluster_centers_) for progress in seen] == [2, 3, 4, 5]
    assert (len(model.cluster_centers_), model.converged_) == (5, False)


def test_a_saved_model_keeps_its_tree_and_numbers(tmp_path):
    model = fit(U, 6)
    model.renumber(np.arange(6)[::-1])
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model")
    assert_array_equal(loaded.predict(U), model.labels_)
    assert_array_equal(loaded.linkage(), model.linkage())


@pytest.mark.parametrize("splits", [[0, 0], [0, 3], [1, 0], [0, -1]])
def test_a_tree_that_points_outside_itself_is_refused(splits):
    with pytest.raises(ValueError, match="tree splits a node"):
        ClusterTree(np.zeros((5, 2)), np.array(splits), np.zeros(5), np.zeros(5))
