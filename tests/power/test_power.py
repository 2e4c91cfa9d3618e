"""What power iteration clustering finds."""

import numpy as np
import pandas as pd
import pytest
from graph_samples import G, clique, planted, same_groups
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import recovers, rng
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import shoal
from shoal import PowerIterationClustering
from shoal.io.model_file import reading_model, write_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EDGES, GROUPS = planted([500, 500, 500], degree=16, mixing=0.2)


def fit(edges, k=2, sample_weight=None, seed=0, **options):
    return PowerIterationClustering(k, random_state=seed, **options).fit(edges, sample_weight=sample_weight)


def agreement(model, groups):
    known = model.ids_ < len(groups)
    return adjusted_rand_score(groups[model.ids_[known]], model.labels_[known])


def two_circles():
    angles = 2 * np.pi * np.r_[np.arange(10) / 10, np.arange(40) / 40]
    points = np.repeat([1, 4], [10, 40])[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return [(i, j, np.exp(-np.sum((points[i] - points[j]) ** 2) / 2)) for i, j, _ in clique(0, 50)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "options", [{}, {"init": "degree"}, {"init": "degree", "n_vectors": 1, "regularization": 0}]
)
def test_the_two_circles(options, seed):
    assert same_groups(fit(two_circles(), seed=seed, max_iter=40, **options).labels_, np.arange(50) < 10)


@pytest.mark.parametrize("seed", range(3))
def test_political_blogs(public_data, seed):
    edges, blogs = (
        pd.read_csv(public_data / f"graphs/polblogs-{part}.tsv", sep="\t") for part in ("edges", "labels")
    )
    model = fit(edges, seed=seed)
    right = np.mean(blogs.set_index("id")["label"][model.ids_] == model.labels_)
    assert max(right, 1 - right) >= 0.94


def dense(edges):
    matrix = np.zeros((edges.max() + 1,) * 2)
    np.add.at(matrix, tuple(edges.T), 1)
    return (matrix + matrix.T) * (1 - np.eye(len(matrix)))


def test_one_vector_follows_the_paper_with_a_tenth_held_back():
    matrix = dense(EDGES)
    vector = matrix.sum(axis=1)
    for _ in range(5):
        vector = 0.9 * matrix @ vector / matrix.sum(axis=1) + 0.1 * vector
        vector /= vector.sum()
    model = fit(EDGES, n_vectors=1, regularization=0, init="degree", max_iter=5, tol=0)
    assert_allclose(model.embedding_[:, 0], vector)
    assert (model.n_iter_, model.converged_) == (5, False)


def test_several_vectors_reach_the_regularised_eigenvectors():
    edges, _ = planted([100] * 3, degree=16, mixing=0.2)
    matrix = dense(edges)
    degrees = matrix.sum(axis=1) + matrix.sum(axis=1).mean()
    values, vectors = np.linalg.eigh(matrix / np.sqrt(np.outer(degrees, degrees)))
    expected = vectors[:, -3:] * (1 + values[-3:])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    model = fit(edges, 3, tol=1e-5)
    assert model.converged_
    assert_allclose(model.embedding_ @ model.embedding_.T, expected @ expected.T, atol=1e-4)


@pytest.mark.parametrize("sizes", [[1000, 1000], [3000, 400, 60], [100] * 20])
def test_planted_groups(sizes):
    edges, groups = planted(sizes, degree=20, mixing=0.15)
    assert agreement(fit(edges, len(sizes)), groups) > 0.98


@pytest.mark.parametrize(
    "extra",
    [
        [(2000, 2001, 1)],
        [edge for first in range(2000, 2400, 10) for edge in clique(first, first + 3 + first % 3)],
        [*clique(2000, 2008), (0, 2000, 1)],
        [(0, 2000, 1), *((i, i + 1, 1) for i in range(2000, 2030))],
        [(3, 4, 1e6)],
    ],
    ids=["pair", "many components", "hanging clique", "tail", "heavy edge"],
)
def test_strays_take_no_cluster(extra):
    edges = np.vstack([np.c_[EDGES, np.ones(len(EDGES))], extra])
    assert agreement(fit(edges, 3), GROUPS) > 0.97


def test_a_small_component_stays_together():
    labels = fit([*G, (50, 51, 1), (60, 61, 1), (61, 62, 1)]).labels_
    assert recovers(labels[:40], 2) and len(set(labels[40:42])) == len(set(labels[42:])) == 1


def test_a_group_of_light_edges_is_not_drowned():
    assert agreement(fit(np.c_[EDGES, np.where((EDGES < 500).all(axis=1), 100, 1)], 3), GROUPS) > 0.97


def test_long_thin_shapes():
    X, moon = make_moons(1000, noise=0.07, random_state=0)
    assert same_groups(fit(kneighbors_graph(X, 10)).labels_, moon)


def test_a_long_path_is_cut_once_near_the_middle():
    [cut] = np.flatnonzero(np.diff(fit([(i, i + 1) for i in range(999)]).labels_))
    assert abs(cut - 500) < 25


def test_a_fit_that_does_not_settle_says_so():
    with pytest.warns(ConvergenceWarning, match="had not settled after max_iter=2000"):
        assert recovers(fit(G, tol=0).labels_, 2)


@pytest.mark.parametrize("options", [{}, {"n_vectors": 1, "regularization": 0}])
def test_bipartite_groups_settle(options):
    edges = [(first + i, first + j, 1) for first in (0, 20) for i in range(10) for j in range(10, 20)]
    model = fit(edges, **options)
    assert model.converged_ and recovers(model.labels_, 2)


@pytest.mark.parametrize("options", [{}, {"n_vectors": 1}, {"regularization": 0}, {"init": "degree"}])
@pytest.mark.filterwarnings("ignore:.*no edge to another", "ignore:only")
@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.sampled_from([0, 1e-9, 1, 3])), max_size=30)
)
def test_any_small_graph_gets_one_label_for_each_id(options, edges):
    edges = [(0, 1, 1), *edges]
    model = fit(edges, **options)
    linked = {end for a, b, weight in edges for end in (a, b) if weight and a != b}
    assert model.ids_.tolist() == sorted({end for edge in edges for end in edge[:2]})
    assert set(model.ids_[model.labels_ >= 0]) == linked
    assert np.isfinite(model.embedding_).all()


@settings(max_examples=8)
@given(st.integers(-130, 130))
def test_the_unit_of_similarity_changes_no_label(power):
    assert_array_equal(fit(np.c_[EDGES, np.full(len(EDGES), 10.0**power)], 3).labels_, fit(EDGES, 3).labels_)


def test_weights_are_copies_and_direction_and_order_do_not_count():
    edges = np.c_[EDGES, rng(0).random(len(EDGES))]
    copies = rng(1).integers(0, 4, len(edges))
    repeated = rng(2).permutation(edges.repeat(copies, axis=0))[:, [1, 0, 2]]
    assert_allclose(fit(edges, 3, sample_weight=copies).embedding_, fit(repeated, 3).embedding_, atol=1e-8)


def test_threads_change_no_bit():
    edges, _ = planted([300] * 4, degree=300, mixing=0.9)
    assert_array_equal(fit(edges, 4, n_jobs=1).embedding_, fit(edges, 4, n_jobs=3).embedding_)


def test_a_callback_sees_each_iteration_and_can_stop_the_fit():
    seen = []
    model = fit(EDGES, 3, callback=lambda progress: seen.append(progress) or progress.iteration == 4)
    assert [progress.iteration for progress in seen] == [1, 2, 3, 4]
    assert (model.n_iter_, model.converged_, model.change_) == (4, False, seen[-1].objective)
    assert_array_equal(seen[-1].model.labels_, model.labels_)


@pytest.mark.parametrize("name", [int, "vertex {}".format])
def test_saving_keeps_ids_and_labels(name, tmp_path):
    model = fit([(name(a), name(b), weight) for a, b, weight in G])
    model.save(tmp_path / "m.shoal")
    loaded = shoal.load(tmp_path / "m.shoal")
    assert (loaded.ids_.tolist(), loaded.labels_.tolist()) == (model.ids_.tolist(), model.labels_.tolist())


@pytest.mark.parametrize(
    ("name", "damage"),
    [("ids_", lambda ids: ids[1:]), ("labels_", lambda labels: labels + 5), ("labels_", lambda _: "none")],
)
def test_a_damaged_model_is_refused(name, damage, tmp_path):
    path = tmp_path / "m.shoal"
    fit(G).save(path)
    with reading_model(path, lambda _: {}) as (estimator, contents):
        write_model(path, estimator, {**contents, name: damage(contents[name])})
    with pytest.raises(ValueError, match="is damaged"):
        shoal.load(path)
