"""What spectral clustering computes, and its interface."""

import numpy as np
import pandas as pd
import pytest
from graph_samples import rings, same_groups
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

import shoal
from shoal import SpectralClustering
from shoal.io.model_file import reading_model, write_model

BOTH_PATHS = pytest.mark.parametrize("n_landmarks", [None, 100])
R = rings(1000)


def fit(X, k=2, sample_weight=None, **options):
    return SpectralClustering(k, random_state=0, **options).fit(X, sample_weight=sample_weight)


def documents():
    """Wide sparse rows from three topics, of very different lengths."""
    words = rng(0).integers(150, size=(600, 30)) + 100 * np.repeat([0, 1, 2], 200)[:, None]
    lengths = np.repeat(rng(1).integers(1, 100, 600), 30).astype(float)
    return sparse.csr_array((lengths, (np.arange(600).repeat(30), words.ravel())), shape=(600, 5000))


@pytest.mark.filterwarnings("ignore:the graph has", "ignore:only")
@parametrize_with_checks([SpectralClustering(3), SpectralClustering(3, affinity="rbf")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def local_scales(X):
    distances = cdist(X, X)
    ranked = np.sort(distances)
    near = distances <= ranked[:, [12]]
    return np.exp(-(distances**2) / np.outer(ranked[:, 5], ranked[:, 5])) * (near | near.T)


def connectivity(X):
    directed = kneighbors_graph(X, 10, include_self=True).toarray()
    return directed + directed.T


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"n_neighbors": 12, "scale_neighbor": 5}, local_scales),
        ({"affinity": "rbf", "gamma": 0.3}, lambda X: np.exp(-0.3 * cdist(X, X, "sqeuclidean"))),
        ({"gamma": 0.3}, lambda X: np.exp(-0.3 * cdist(X, X, "sqeuclidean"))),
        ({"affinity": "nearest_neighbors"}, connectivity),
        ({"affinity": "precomputed"}, local_scales),
    ],
)
def test_the_embedding_is_that_of_ng_jordan_and_weiss(options, reference):
    X = blobs(3, 3, 100, 4, 0)
    A = reference(X) * (1 - np.eye(len(X)))
    values, vectors = np.linalg.eigh(A / np.sqrt(np.outer(A.sum(axis=0), A.sum(axis=0))))
    expected = vectors[:, -3:] / np.linalg.norm(vectors[:, -3:], axis=1, keepdims=True)
    model = fit(reference(X) if options.get("affinity") == "precomputed" else X, 3, **options)
    assert_allclose(model.eigenvalues_, values[::-1][:3], atol=1e-5)
    assert_allclose(model.embedding_ @ model.embedding_.T, expected @ expected.T, atol=0.01)


@BOTH_PATHS
@pytest.mark.parametrize(
    "options", [{}, {"affinity": "rbf"}, {"gamma": 20}, {"affinity": "nearest_neighbors"}, {"n_neighbors": 9}]
)
def test_each_affinity_follows_rings(options, n_landmarks):
    assert recovers(fit(R[::2], n_landmarks=n_landmarks, **options).labels_, 2)


@BOTH_PATHS
def test_fitted_rows_are_predicted_as_they_were_labelled(n_landmarks):
    model = fit(U, 5, n_landmarks=n_landmarks)
    assert_array_equal(model.predict(U), model.labels_)
    assert_allclose(model.embed(U), model.embedding_, atol=1e-12)
    assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))
    assert model.embedding_.shape == (2000, 5) and (np.diff(model.eigenvalues_) <= 0).all()


@BOTH_PATHS
def test_new_rows_join_their_shape(n_landmarks):
    X, y = make_moons(3000, noise=0.06, random_state=0)
    assert same_groups(fit(X[:2000], n_landmarks=n_landmarks).predict(X[2000:]), y[2000:])


def test_new_rows_come_as_affinities_to_the_fitted_ones():
    affinities = np.exp(-cdist(B, B[::2], "sqeuclidean") / 4)
    assert recovers(fit(affinities[::2], 3, affinity="precomputed").predict(affinities[1::2]), 3)


@pytest.mark.parametrize(
    ("X", "k"), [(R, 2), (B, 3), (blobs(7, 7, 80, 6, 0), 7), (blobs(5, 5, 5000, 6, 0), 5)]
)
def test_auto_finds_the_number_of_clusters(X, k):
    model = fit(X, "auto")
    assert model.n_clusters_ == k == max(model.gaps_, key=model.gaps_.get)
    assert list(model.gaps_) == list(range(2, 21))


@BOTH_PATHS
def test_cosine_ignores_length_and_rows_of_zeros(n_landmarks):
    X = np.vstack([B * rng(0).uniform(0.01, 100, (600, 1)), np.zeros(4)])
    model = fit(X, 3, metric="cosine", n_landmarks=n_landmarks)
    assert recovers(model.labels_[:600], 3)
    assert model.labels_[600] == 0 and model.cluster_sizes_.sum() == 600
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("n_landmarks", [None, 200])
def test_wide_sparse_rows_stay_sparse(n_landmarks, tmp_path):
    X = documents()
    model = fit(X, 3, metric="cosine", n_landmarks=n_landmarks)
    assert adjusted_rand_score(np.arange(600) // 200, model.labels_) > 0.9
    model.save(tmp_path / "m.shoal")
    assert (tmp_path / "m.shoal").stat().st_size < 500_000
    for rows in (X, X.toarray()):
        assert_array_equal(shoal.load(tmp_path / "m.shoal").predict(rows), model.labels_)


@BOTH_PATHS
def test_threads_change_no_bit(n_landmarks):
    X = rng(0).random((6000, 24))
    one, three = (fit(X, 6, n_jobs=n_jobs, n_landmarks=n_landmarks) for n_jobs in (1, 3))
    assert_array_equal(one.embedding_, three.embedding_)
    assert_array_equal(one.labels_, three.labels_)


@BOTH_PATHS
def test_files_give_the_model_that_arrays_give(n_landmarks, tmp_path):
    pd.DataFrame(R, columns=["x", "y"]).to_parquet(tmp_path / "rings.parquet", row_group_size=300)
    model = fit(shoal.scan(tmp_path / "rings.parquet"), n_landmarks=n_landmarks)
    assert not hasattr(model, "labels_") and model.cluster_sizes_.tolist() == [1000, 1000]
    assert_array_equal(model.predict(R), fit(R, n_landmarks=n_landmarks).labels_)


def test_a_graph_too_large_for_the_budget_is_refused(tmp_path):
    np.save(tmp_path / "rings.npy", R)
    with pytest.raises(ValueError, match="2,000 points to 1,500 neighbours each would take"):
        fit(shoal.scan(tmp_path / "rings.npy", memory="64MB"), n_neighbors=1500)


def test_the_order_of_the_rows_changes_nothing():
    order = rng(0).permutation(len(U))
    assert_array_equal(fit(U[order], 5).labels_, fit(U, 5).labels_[order])


def test_renumbering_reaches_labels_sizes_and_predictions():
    model = fit(B[100:], 3)
    model.renumber(np.argsort(model.cluster_sizes_))
    assert model.cluster_sizes_.tolist() == [100, 200, 200] and not model.labels_[:100].any()
    assert_array_equal(model.predict(B[100:]), model.labels_)


def test_a_callback_sees_each_graph_and_can_stop_the_fit():
    seen = []
    model = fit(U, 4, callback=seen.append)
    assert [progress.iteration for progress in seen] == [1, 2, 3]
    assert seen[-1].objective == model.gap_
    assert_array_equal(seen[-1].model.predict(U), model.labels_)
    assert fit(U, 4, callback=lambda _: True).n_iter_ == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"affinity": "poly"}, "affinity='poly' is unknown"),
        ({"affinity": "nearest_neighbors", "gamma": 1}, "gamma=1 has no use"),
        ({"affinity": "precomputed", "metric": "cosine"}, "metric='cosine'"),
        ({"affinity": "precomputed"}, "must be square.* 600 rows and 4 columns"),
        ({"gamma": 0}, "gamma must exceed 0"),
        ({"n_neighbors": 0}, "n_neighbors=0"),
        ({"n_landmarks": 2, "k": 3}, "n_landmarks=2 .* at least 3"),
        ({"k": 601}, "n_clusters=601 .*600"),
        ({"k": "many"}, "n_clusters='many'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(B, **options)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (R, {}),
        (R.astype(np.float32), {"n_landmarks": 100}),
        (local_scales(R[::5]), {"affinity": "precomputed"}),
    ],
)
def test_a_saved_model_predicts_the_same(X, options, tmp_path):
    model = fit(X, **options)
    model.save(tmp_path / "m.shoal")
    loaded = shoal.load(tmp_path / "m.shoal")
    assert_array_equal(loaded.predict(X), model.labels_)
    assert (loaded.gaps_, loaded.eigenvalues_.tolist()) == (model.gaps_, model.eigenvalues_.tolist())


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("anchors_", lambda parts: (parts[0], parts[1] + 5000, parts[2])),
        ("anchors_", lambda parts: (parts[0], -parts[1], parts[2])),
        ("anchors_", lambda parts: (parts[0], parts[1], parts[2] * 2)),
        ("anchors_", lambda parts: (parts[0][:-1], parts[1], parts[2])),
        ("anchors_", lambda parts: (parts[0] * np.nan, parts[1], parts[2])),
        ("anchors_", lambda parts: (parts[0] * 1e200, parts[1], parts[2])),
        ("anchors_", lambda _: np.ones((600, 7))),
        ("anchors_", lambda _: None),
        ("anchor_vectors_", lambda vectors: vectors[:-1]),
        ("embedded_centers_", lambda centers: centers[:, :-1]),
        ("cluster_sizes_", lambda sizes: sizes[:-1]),
        ("gaps_", lambda _: {}),
    ],
)
def test_a_damaged_model_is_refused(name, damage, tmp_path):
    path = tmp_path / "m.shoal"
    fit(documents(), 3, metric="cosine").save(path)
    with reading_model(path, lambda _: {}) as (estimator, contents):
        write_model(path, estimator, {**contents, name: damage(contents[name])})
    with pytest.raises(ValueError, match="is damaged"):
        shoal.load(path)
