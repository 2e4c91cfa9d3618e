"""Duplicates, outliers, odd units and graphs in pieces are ordinary input."""

import runpy

import numpy as np
import pyarrow.parquet as pq
import pytest
from graph_samples import rings, same_groups
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, blobs, recovers, rng
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from shoal import SpectralClustering
from shoal.cluster.spectral import eigen

pytestmark = pytest.mark.filterwarnings("error")

BOTH_PATHS = pytest.mark.parametrize("n_landmarks", [None, 100])
BLOCKS = np.kron(np.eye(5), np.ones((20, 20)))
R = rings(600)


def fit(X, k=2, sample_weight=None, **options):
    return SpectralClustering(k, random_state=0, **options).fit(X, sample_weight=sample_weight)


def path_graph(n):
    return sparse.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1], format="csr")


@BOTH_PATHS
@settings(max_examples=15)
@given(st.integers(-100, 100), st.sampled_from([0, 1e3, -1e9]), st.booleans())
def test_unit_offset_and_a_constant_column_change_nothing(n_landmarks, power, offset, constant):
    X = (np.c_[R, np.full((len(R), int(constant)), 7.0)] + offset) * 10.0**power
    assert recovers(fit(X, n_landmarks=n_landmarks).labels_, 2)


@BOTH_PATHS
def test_a_change_of_unit_keeps_the_labels_of_data_with_no_structure(n_landmarks):
    labels = [fit(U * scale, 6, n_landmarks=n_landmarks).labels_ for scale in (1, 2.0**-20, 2.0**20)]
    assert_array_equal(labels[1:], [labels[0]] * 2)


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (rings(300), 2),
        (B * 100, 3),
        ((B + 1e5).astype(np.float32), 3),
        (sparse.csr_array(B + 1e10), 3),
        (np.vstack([B - 1e5, B + 1e5]).astype(np.float32), 6),
        (blobs(5, 200, 100, 10, 11), 5),
        (rings(300)[::3].repeat(12, axis=0), 2),
        (rings(300)[::3].repeat(200, axis=0), 2),
        (rings(30000), 2),
        (np.array([[0, 0], [1, 1], [9, 8], [8, 9]]), 2),
        (np.array([[0], [0.1], [0.2], [9], [9.1], [9.2]]), 2),
        (np.eye(3), 3),
        (B[:200], 1),
        (np.ones((1, 2)), 1),
    ],
)
def test_recovers(X, k):
    assert recovers(fit(X, k).labels_, k)


@pytest.mark.parametrize("copies", [12, 50, 300])
def test_copies_that_differ_in_the_last_digits_do_not_hide_the_shape(copies):
    X = rings(300)[::3].repeat(copies, axis=0)
    with pytest.warns(UserWarning, match="connected components"):
        assert recovers(fit(X + 1e-9 * rng(0).normal(size=X.shape)).labels_, 2)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_weights_are_copies_and_zero_is_absence(seed):
    X, weights = U[:400], rng(seed).integers(0, 4, 400)
    weighted, repeated = fit(X, 4, sample_weight=weights), fit(X.repeat(weights, axis=0), 4)
    assert_array_equal(weighted.labels_.repeat(weights), repeated.labels_)
    assert_allclose(weighted.cluster_sizes_, repeated.cluster_sizes_)


@BOTH_PATHS
def test_rows_of_no_weight_build_no_bridge(n_landmarks):
    bridge = np.c_[np.linspace(1, 3, 300), np.zeros(300)]
    model = fit(np.vstack([R, bridge]), sample_weight=np.arange(1500) < 1200, n_landmarks=n_landmarks)
    assert recovers(model.labels_[:1200], 2) and model.gap_ > 4


@BOTH_PATHS
def test_very_uneven_weights_take_no_cluster(n_landmarks):
    weights = np.exp(3 * rng(0).normal(size=600))
    assert recovers(fit(B, 3, sample_weight=weights, n_landmarks=n_landmarks).labels_, 3)


@pytest.mark.parametrize("n", [1000, 6000])
@pytest.mark.parametrize("size", [1, 3, 15])
@pytest.mark.parametrize("distance", [30, 1e30])
def test_outliers_and_stray_clumps_take_no_cluster(n, size, distance):
    touching = blobs(2, 2, n, 3.5, 0)
    clump = distance * (1 + 1e-3 * rng(1).normal(size=(size, 2)))
    labels = fit(np.vstack([touching, clump])).labels_
    assert adjusted_rand_score(np.arange(2 * n) // n, labels[: 2 * n]) > 0.9
    assert len(set(labels[2 * n :])) == 1


@pytest.mark.parametrize("n", [2000, 50_000])
def test_a_small_distant_group_gets_a_cluster_that_nothing_else_needs(n):
    X = np.vstack([blobs(2, 2, n, 10, 0), 5000 + rng(1).normal(size=(10, 2))])
    assert same_groups(fit(X, 3).labels_, np.arange(len(X)) // n)


def test_with_too_many_components_the_nearest_share_a_cluster():
    X = np.repeat([0, 50, 1000, 1050, 3000], 100)[:, None] + rng(0).normal(size=(500, 2))
    with pytest.warns(UserWarning, match="5 connected components"):
        assert same_groups(fit(X, 3).labels_, np.repeat([0, 1, 2], [200, 200, 100]))


@pytest.mark.parametrize("copies", [50, 10_000])
def test_too_few_distinct_rows_are_counted(copies):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        assert recovers(fit(np.eye(3).repeat(copies, axis=0), 5).labels_, 3)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_blocks_are_never_split(form):
    assert recovers(fit(form(BLOCKS), 5, affinity="precomputed").labels_, 5)
    with pytest.warns(UserWarning, match="5 connected components"):
        labels = fit(form(BLOCKS), 3, affinity="precomputed").labels_
    assert not np.ptp(labels.reshape(5, 20), axis=1).any() and len(set(labels)) == 3


def test_a_vertex_with_no_edge_takes_no_cluster():
    matrix = sparse.block_diag([path_graph(400), np.zeros((1, 1))], format="csr")
    assert abs(fit(matrix, affinity="precomputed").cluster_sizes_[0] - 200) < 5


def test_a_long_path_is_cut_once_in_the_middle():
    [cut] = np.flatnonzero(np.diff(fit(path_graph(5000), affinity="precomputed").labels_))
    assert abs(cut - 2500) <= 50


def test_the_eigensolver_gives_up_and_says_so(monkeypatch):
    monkeypatch.setattr(eigen, "_MOST_ROUNDS", 3)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not fit(path_graph(5000), affinity="precomputed").converged_


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_negative_affinity_is_named(form):
    matrix = BLOCKS.copy()
    matrix[7, 31] = -0.5
    with pytest.raises(ValueError, match=r"row 7 .*column 31.*-0.5.*negative affinities"):
        fit(form(matrix), affinity="precomputed")


def test_a_width_that_links_nothing_is_reported():
    with pytest.warns(UserWarning, match="600 connected components"):
        assert recovers(fit(B * 1000, 3, gamma=1).labels_, 3)


def score(path, measure):
    frame = pq.read_table(path).to_pandas()
    classes = frame.pop("label")
    return measure(classes, fit(frame, classes.nunique()).labels_)


def test_public_shapes(public_data):
    assert (
        np.mean([score(path, adjusted_rand_score) for path in (public_data / "shapes").glob("*.parquet")])
        >= 0.92
    )


@pytest.mark.parametrize("family", ["SHAPES", "HELD_OUT"])
@pytest.mark.filterwarnings("ignore:the graph has")
def test_shapes_with_noise_outliers_and_uneven_groups(family, pytestconfig):
    shapes = runpy.run_path(pytestconfig.rootpath / "benchmarks" / "shapes.py")
    samples = [shapes["make"](shape, seed=100) for shape in shapes[family].values()]
    scores = [adjusted_rand_score(y[y >= 0], fit(X, y.max() + 1).labels_[y >= 0]) for X, y in samples]
    assert np.mean(scores) >= 0.92


@pytest.mark.parametrize(("name", "least"), [("pendigits", 0.85), ("letters", 0.43)])
def test_real_data(public_data, name, least):
    assert score(public_data / "real" / f"{name}.parquet", normalized_mutual_info_score) >= least
