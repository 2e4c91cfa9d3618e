import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import B, U, rng
from scipy.spatial.distance import cdist

import shoal
from shoal import metrics
from shoal.explain import silhouette

SCORES = ["silhouette_score", "davies_bouldin_score", "calinski_harabasz_score"]
GROUPS = np.repeat([0, 1, 2], 200)
WORDS = np.array(["north", "south", "東"])[GROUPS]


def both(name, X, labels, **options):
    return getattr(metrics, name)(X, labels, **options), getattr(sklearn.metrics, name)(X, labels, **options)


@pytest.mark.parametrize("name", SCORES)
@given(n=st.integers(6, 700), d=st.integers(1, 20), k=st.integers(2, 5), seed=st.integers(0, 99))
def test_equal_to_scikit_learn(name, n, d, k, seed):
    labels = rng(seed).permutation(np.r_[0:k, rng(seed).integers(k, size=n - k)])
    assert_allclose(*both(name, rng(seed).normal(size=(n, d)), labels), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("labels", [GROUPS * 7, GROUPS - 1, GROUPS * 10**12, GROUPS / 2, WORDS, list(WORDS)])
def test_labels_of_any_type(name, labels):
    assert_allclose(*both(name, B, labels))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_each_rows_silhouette_over_many_blocks_and_rounds(metric, form, monkeypatch):
    monkeypatch.setattr(silhouette, "_SUMS_BYTES", 1)
    X = rng(0).normal(size=(2501, 60)) * (rng(1).random((2501, 60)) < 0.7)
    X[5], labels = 0, np.r_[9, rng(2).integers(4, size=2500)]
    assert_allclose(*both("silhouette_samples", form(X), labels, metric=metric), atol=1e-9)


def test_cosine_has_no_limit_on_rows():
    X, labels = np.tile([[1.0, 0], [2, 0], [0, 3]], (400_000, 1)), np.tile([0, 0, 1], 400_000)
    assert metrics.silhouette_score(X, labels, metric="cosine") == 1


def test_clusters_of_one_direction_score_zero():
    X = rng(0).uniform(1, 9, (600, 1)) * rng(1).random(5)
    assert not metrics.silhouette_samples(X, GROUPS, metric="cosine").any()


def test_n_jobs_applies_when_a_model_gives_the_labels():
    model = shoal.KMeans(3).fit(B)
    with pytest.raises(ValueError, match="n_jobs=0"):
        metrics.davies_bouldin_score(B, model, n_jobs=0)
    assert model.n_jobs is None


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("X", [B + 1e9, B * 1e-12, scipy.sparse.csr_array(B), pd.DataFrame(B)])
def test_offset_unit_and_form_change_nothing(name, X):
    assert_allclose(getattr(metrics, name)(X, GROUPS), getattr(sklearn.metrics, name)(B, GROUPS), rtol=1e-6)


def test_float32_far_from_the_origin():
    X = (B + 1e5).astype("f4")
    exact = sklearn.metrics.silhouette_score(cdist(X, X), GROUPS, metric="precomputed")
    assert_allclose(metrics.silhouette_score(X, GROUPS), exact, rtol=1e-9)


@pytest.mark.parametrize("name", SCORES)
def test_clusters_of_equal_rows(name):
    assert_allclose(*both(name, np.eye(3).repeat(200, axis=0), GROUPS))


def test_a_seed_draws_scikit_learns_sample():
    assert_allclose(*both("silhouette_score", U, U[:, 0] > 0.5, sample_size=300, random_state=4))


def test_threads_change_no_bit():
    X, labels = rng(0).normal(size=(2000, 80)), rng(1).integers(3, size=2000)
    assert len({metrics.silhouette_score(X, labels, n_jobs=count) for count in (1, 2, 3)}) == 1


@pytest.mark.parametrize("name", SCORES)
def test_files_with_a_column_a_model_or_an_array(name, tmp_path):
    frame = pd.DataFrame(B, columns=list("abcd"))
    for part in range(3):
        frame.assign(region=WORDS)[200 * part : 200 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    score, model = getattr(metrics, name), shoal.KMeans(3, random_state=0).fit(frame)
    files, numbers = shoal.scan(tmp_path), shoal.scan(tmp_path, columns=list("abcd"))
    found = [score(files, "region"), score(files, model), score(numbers, GROUPS)]
    assert_allclose(found, getattr(sklearn.metrics, name)(B, GROUPS))


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(600), "number of labels is 1"),
        (np.arange(600), "number of labels is 600"),
        (GROUPS[1:], "X has 600 rows"),
        (np.where(np.arange(600) == 7, np.nan, GROUPS), "row 7 .* has no label"),
        ([None, *WORDS[1:]], "row 0 .* has no label"),
        (np.array([1, *WORDS[1:]], object), "mix numbers and text"),
        (shoal.KMeans(3), "not fitted"),
        (shoal.GaussianNB(), "clustering estimators"),
    ],
)
def test_bad_labels(name, labels, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(B, labels)


def test_too_many_rows_for_every_pair():
    X = np.arange(1_000_002, dtype="f4")[:, None]
    with pytest.raises(ValueError, match="sample_size"):
        metrics.silhouette_score(X, X[:, 0] // 500_001)
    sampled = metrics.silhouette_score(X, X[:, 0] // 500_001, sample_size=1000, random_state=0)
    assert sampled == pytest.approx(0.626, abs=0.02)
