"""Whatever holds the rows, the model is the same and the rows are left alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import B

from shoal import GaussianMixture, KMeans
from shoal.data.sparse import SparseRows

WHOLE = (4 * B + 20).round()
NAMES = ["a", "b", "c", "d"]
COLUMNS = dict(zip(NAMES, WHOLE.T, strict=True))


def split_entries(X):
    """CSR whose entries are out of order, and each stored as two halves."""
    n, d = X.shape
    return scipy.sparse.csr_array(
        (np.tile(X[:, ::-1] / 2, 2).ravel(), np.tile(np.arange(d)[::-1], 2 * n), np.arange(n + 1) * 2 * d)
    )


def wide_indices(X):
    matrix = scipy.sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    **{kind: WHOLE.astype(kind) for kind in ["f2", "f4", ">f8", "g", "u1", "i2", "i8", "O"]},
    "list": WHOLE.tolist(),
    "fortran": np.asfortranarray(WHOLE),
    "strided": WHOLE.repeat(2, axis=1)[:, ::2],
    "csr": scipy.sparse.csr_matrix(WHOLE),
    "csc": scipy.sparse.csc_array(WHOLE.astype(int)),
    "csr with 64-bit indices": wide_indices(WHOLE),
    "csr with repeats": split_entries(WHOLE),
    "pandas": pd.DataFrame(COLUMNS),
    "pandas without names": pd.DataFrame(WHOLE).astype("Int64"),
    "pandas of many types": pd.DataFrame(COLUMNS).astype(
        {"a": "Int32", "b": "float32", "c": "double[pyarrow]"}
    ),
    "polars": pl.DataFrame(COLUMNS).cast({"a": pl.Int16, "b": pl.Decimal(10, 2)}),
    "arrow in chunks": pa.concat_tables([pa.table(COLUMNS)[:7], pa.table(COLUMNS)[7:]]),
    "a list column": pa.table({"id": range(600), "embedding": WHOLE.tolist()}),
}


def fit(X, **settings):
    return KMeans(3, random_state=0).fit(X, **settings)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    model, expected = fit(FORMS[form]), fit(WHOLE)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    assert_array_equal(model.predict(FORMS[form]), expected.labels_)


def test_the_input_is_not_changed():
    dense, sparse, weights = WHOLE.copy(), split_entries(WHOLE), np.ones(600)
    for X in dense, sparse:
        KMeans(3, metric="cosine").fit(X, sample_weight=weights)
    assert_array_equal(dense, WHOLE)
    assert_array_equal(sparse.data, split_entries(WHOLE).data)
    assert dense.flags.writeable and weights.flags.writeable


def test_a_memory_map_is_never_copied_whole(tmp_path, peak_memory):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int32, (1_000_000, 32))
    X[::2] = 1
    model = KMeans(2, init=X[:2], n_jobs=2)
    assert peak_memory(lambda: model.fit(X)) < 0.7 * X.size * 8
    assert model.inertia_ == 0


def test_columns_are_found_by_name():
    model = fit(pd.DataFrame(COLUMNS))
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(
        model.predict(pl.DataFrame({"note": ["x"] * 600, **dict(reversed(COLUMNS.items()))})), model.labels_
    )
    with pytest.raises(ValueError, match="no column 'd'"):
        model.predict(pd.DataFrame(COLUMNS).rename(columns={"d": "e"}))


def test_a_weight_column_is_not_a_feature():
    weights = np.arange(600) % 3
    model = fit(pd.DataFrame({**COLUMNS, "w": weights}), sample_weight="w")
    assert_allclose(model.cluster_centers_, fit(WHOLE, sample_weight=weights).cluster_centers_)


def spoiled(value):
    X = WHOLE.copy()
    X[17, 2] = value
    return X


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        (spoiled(np.nan), None, "row 17 .*column 2, is empty or NaN"),
        (scipy.sparse.csr_array(spoiled(np.inf)), None, "row 17 .*column 2, holds infinity"),
        (pd.DataFrame(spoiled(-np.inf), columns=NAMES), None, "row 17 .*column 'c', holds minus infinity"),
        (pl.DataFrame({"a": [1, 2, None, 4]}), None, "row 2 .*column 'a', is empty"),
        (np.ma.masked_invalid(spoiled(np.nan)), None, "row 17"),
        (spoiled(1e200), None, "too large"),
        (pd.DataFrame({"a": [1, 2, 3], "city": list("xyz")}), None, "column 'city' holds .* not numbers"),
        (pa.table({"v": [[1, 2], [3], [4, 5]]}), None, "row 1 .*1 values, not 2"),
        (pa.table({"v": [[1, 2], None, [4, 5]]}), None, "row 1 .*null"),
        (WHOLE, np.r_[np.ones(599), -2], "row 599 .*weight -2"),
        (WHOLE, np.zeros(600), "every sample weight is zero"),
        (WHOLE, np.ones(5), r"shape \(5,\), but X has 600 rows"),
        (WHOLE, "w", "no named columns"),
        (pd.DataFrame({**COLUMNS, "w": "x"}), "w", "column 'w' holds .* cannot be the weight"),
        (pl.LazyFrame(COLUMNS), None, r"X.collect\(\)"),
        (WHOLE[:0], None, "0 sample"),
        ("rows.csv", None, "shoal.scan"),
    ],
)
def test_bad_input_is_named(X, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(X, sample_weight=weights)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = fit(WHOLE)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(spoiled(np.nan)[:, :3])
    assert_array_equal(model.predict(WHOLE), model.labels_)


@pytest.mark.parametrize("kind", ["f8", "Int64"])
@pytest.mark.parametrize(
    "labels",
    [
        [2019, 2020, 2021, 2022],
        ["a", "b", 3, "d"],
        [2, 0, 3, 1],
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
    ids=["years", "mixed", "shuffled", "two levels"],
)
def test_labels_that_are_not_text_are_names_too(labels, kind):
    frame = pd.DataFrame(WHOLE, columns=labels).astype(kind)
    model = fit(frame)
    assert_array_equal(model.predict(frame[frame.columns[::-1]]), model.labels_)
    if labels[0] == 2:
        assert_array_equal(model.predict(frame[[0, 1, 2, 3]]), model.labels_)


@pytest.mark.parametrize("kind", ["f8", "Int64"])
def test_default_and_repeated_labels_go_by_place(kind):
    named = fit(pd.DataFrame(COLUMNS))
    assert_array_equal(named.predict(pd.DataFrame(WHOLE).astype(kind)), named.labels_)
    repeated = pd.DataFrame(WHOLE, columns=list("aabb")).astype(kind)
    assert_array_equal(fit(repeated).predict(repeated), named.labels_)
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        named.predict(repeated)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_start_is_read_by_name(table):
    start = table({name: values[::200] for name, values in reversed(COLUMNS.items())})
    model, expected = (KMeans(3, init=init, max_iter=1).fit(table(COLUMNS)) for init in (start, WHOLE[::200]))
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_weights_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match=r"weight 1e\+60, which is too large"):
        GaussianMixture(3).fit(B * 1e138, sample_weight=np.full(len(B), 1e60))


@given(
    st.lists(st.lists(st.integers(-1, 6), max_size=4), min_size=1, max_size=5), st.sampled_from(["i4", "i8"])
)
def test_sparse_indices_are_sorted_and_summed_or_refused(lists, dtype):
    indices, offsets = np.array([j for row in lists for j in row], dtype), np.cumsum([0, *map(len, lists)])
    arrays = np.ones(len(indices)), indices, offsets
    if ((indices < 0) | (indices > 5)).any():
        with pytest.raises(ValueError, match="outside its 6 columns"):
            SparseRows.checked(*arrays, n_features=6, start=0)
    else:
        expected = [np.bincount(np.array(row, int), minlength=6) for row in lists]
        assert np.array_equal(SparseRows.checked(*arrays, n_features=6, start=0).to_dense(), expected)
