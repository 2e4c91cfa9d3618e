import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, recovers, rng
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from shoal import KMeans
from shoal.cluster.kmeans.fit import INITS
from shoal.data.block import Block, Scratch
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset

RANDOM_SEEDING = "a weighted row is drawn like its copies only in distribution"


@parametrize_with_checks(
    [KMeans(n_clusters=3)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": RANDOM_SEEDING for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize(
    ("rows", "centers", "cost"),
    [
        ([[0, 0], [1, 1], [9, 8], [8, 9]], [[0.5, 0.5], [8.5, 8.5]], 2),
        ([[v] * 3 for v in (0, 0.1, 0.2, 9, 9.1, 9.2)], [[0.1] * 3, [9.1] * 3], 0.12),
    ],
)
def test_worked_examples(init, rows, centers, cost):
    model = KMeans(2, init=init, random_state=0).fit(rows)
    assert_allclose(sorted(model.cluster_centers_.tolist()), centers)
    assert model.inertia_ == pytest.approx(cost)


@pytest.mark.parametrize("stop", [{}, {"max_iter": 3}, {"tol": 0}, {"tol": 0.05}])
@pytest.mark.parametrize(("d", "k"), [(3, 7), (20, 5), (30, 70)])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_a_given_start_gives_scikit_learns_result(d, k, stop, form):
    X = rng(d).normal(size=(3000, d)) + 3
    ours, theirs = (kind(k, init=X[:k], **stop).fit(form(X)) for kind in (KMeans, sklearn.cluster.KMeans))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-10)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_predict_transform_and_score_match_scipy(metric, form):
    model, new, weights = KMeans(5, metric=metric, random_state=0).fit(form(U)), U[:300] - 0.2, U[:300, 0]
    distances = cdist(new, model.cluster_centers_, metric)
    labels, own = model.predict(form(new), return_distance=True)
    assert_array_equal(labels, distances.argmin(axis=1))
    assert_allclose(own, distances.min(axis=1))
    assert_allclose(model.transform(form(new)), distances)
    assert model.score(form(new), sample_weight=weights) == pytest.approx(
        -weights @ own ** (1 if metric == "cosine" else 2)
    )
    assert model.score(form(U)) == pytest.approx(-model.inertia_)


def test_cosine_centres_are_the_mean_directions_of_their_rows():
    model = KMeans(6, metric="cosine", tol=0, random_state=0).fit(U * rng(0).lognormal(size=(2000, 1)))
    assert_allclose(model.cluster_centers_, normalize(np.eye(6)[model.labels_].T @ normalize(U)))


@pytest.mark.parametrize("init", INITS)
def test_more_starts_find_a_lower_cost(init):
    costs = [KMeans(30, init=init, n_init=n, tol=0, random_state=2).fit(U).inertia_ for n in (1, 12)]
    assert costs[1] < costs[0]


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("d", [8, 24])
def test_threads_change_no_bit(init, d):
    X = rng(9).random((20_000, d))
    one, *others = (
        KMeans(20, init=init, n_init=2, max_iter=30, random_state=0, n_jobs=n).fit(X) for n in (1, 2, 4)
    )
    for other in others:
        assert_array_equal(other.cluster_centers_, one.cluster_centers_)
        assert_array_equal(other.labels_, one.labels_)


class Forgetful(MemoryDataset):
    def run(self, a_pass):
        return super().run(lambda block: a_pass(replace(block, scratch=Scratch())))


@pytest.mark.parametrize(("d", "k"), [(3, 30), (20, 10), (20, 60)])
def test_dropping_scratch_changes_only_rounding(d, k):
    block = Block(DenseRows(rng(d).random((6000, d))))
    kept, dropped = (KMeans(k, random_state=0).fit(engine.of(block)) for engine in (MemoryDataset, Forgetful))
    assert_array_equal(dropped.labels_, kept.labels_)
    assert_allclose(dropped.cluster_centers_, kept.cluster_centers_, rtol=1e-12)


def test_the_callback_sees_each_iteration_and_can_stop_the_fit():
    seen = []
    model = KMeans(
        20, init="random", random_state=0, callback=lambda p: seen.append(p) or p.iteration == 4
    ).fit(U)
    assert [progress.iteration for progress in seen] == [1, 2, 3, 4]
    assert [progress.objective for progress in seen] == pytest.approx([-p.model.score(U) for p in seen])
    assert (model.n_iter_, model.converged_, model.inertia_) == (4, False, seen[-1].objective)


def test_the_callback_sees_a_fit_that_starts_at_its_optimum():
    seen = []
    model = KMeans(3, random_state=0, callback=seen.append).fit(B)
    assert (len(seen), seen[-1].objective) == (model.n_iter_, model.inertia_)


def test_pipelines_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 3]}, cv=2).fit(rng(0).permutation(B))
    restored = pickle.loads(pickle.dumps(search))
    assert recovers(restored.predict(B), 3)
    assert restored.transform(B).columns.tolist() == ["kmeans0", "kmeans1", "kmeans2"]


def test_renumbering_moves_centres_sizes_and_labels_together():
    model = KMeans(5, random_state=0).fit(U)
    model.renumber(np.argsort(-model.cluster_sizes_))
    assert_array_equal(model.predict(U), model.labels_)
    assert np.bincount(model.labels_).tolist() == sorted(model.cluster_sizes_, reverse=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 601}, "n_clusters=601 exceeds .*600"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"init": "best"}, "init='best' is unknown"),
        ({"init": B[:8, :2]}, r"shape \(8, 2\), but \(8, 4\)"),
        ({"init": np.full((8, 4), np.nan)}, "init holds NaN"),
        ({"metric": "l1"}, "metric='l1' is unknown"),
        ({"tol": -1}, "tol=-1"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**settings).fit(B)


def test_a_wrong_column_count_is_named():
    with pytest.raises(ValueError, match="3 features, but KMeans is expecting 4"):
        KMeans(3).fit(B).predict(B[:, :3])


def test_given_centres_count_by_direction_under_cosine():
    model = KMeans.from_centers([[10, 0], [0, 1]], metric="cosine")
    labels, distances = model.predict([[4.0, 3.0]], return_distance=True)
    assert labels.tolist() == [0]
    assert_allclose(distances, 0.2)


def test_renumbering_takes_each_number_once():
    model = KMeans.from_centers([[0], [1], [2]])
    with pytest.raises(ValueError, match="0 to 2 once"):
        model.renumber([0, 0, 1])
    model.renumber([2, 0, 1])
    assert model.predict([[0], [1], [2]]).tolist() == [1, 2, 0]
