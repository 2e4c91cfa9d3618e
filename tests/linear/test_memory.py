"""A fit holds at most one copy of the rows, and none of a memory map."""

import numpy as np
import pytest
from linear_references import classes
from samples import rng
from scipy.sparse import csr_array

import shoal
from shoal import LinearSVC, LogisticRegression


@pytest.fixture(scope="module")
def wide():
    """16 MB of rows that suit the dual."""
    X = rng(0).integers(-9, 10, (500, 4000)).astype(np.float64)
    return X, X[:, :5].sum(axis=1) > 0


@pytest.mark.parametrize(
    ("dtype", "mapped", "copies"),
    [("f8", False, 0), ("i8", False, 1), ("f8", True, 0), ("i8", True, 0)],
    ids=["array", "converted", "map", "converted map"],
)
def test_wide_rows_are_read_where_they_lie(wide, dtype, mapped, copies, peak_memory, tmp_path):
    X, y = wide
    np.save(tmp_path / "rows.npy", X.astype(dtype))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r" if mapped else None)
    model = LinearSVC(C=1e-5, n_jobs=1)
    assert peak_memory(lambda: model.fit(rows, y)) < (copies + 0.6) * X.nbytes
    assert model.objective_ == pytest.approx(LinearSVC(C=1e-5).fit(X, y).objective_, rel=1e-6)


def test_wide_sparse_rows_are_not_copied(peak_memory):
    X, y = classes(8000, 500, 2, density=0.3)
    assert peak_memory(lambda: LinearSVC(C=1e-3, n_jobs=1).fit(X, y)) < 0.5 * X.data.nbytes


def test_wide_rows_from_files_are_fetched_once(wide, peak_memory, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    X, y = wide
    features = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    pq.write_table(pa.table({"features": features, "y": y}), tmp_path / "rows.parquet")
    rows, model = shoal.scan(tmp_path / "rows.parquet", memory="80MB"), LinearSVC(C=1e-5, n_jobs=1)
    assert peak_memory(lambda: model.fit(rows, "y")) < 2.5 * X.nbytes
    assert model.objective_ == pytest.approx(LinearSVC(C=1e-5).fit(X, y).objective_, rel=1e-6)


def test_many_rows_of_one_category_each_stay_sparse(peak_memory):
    n, r = 300_000, rng(0)
    codes = r.integers(32, size=n, dtype=np.int32)
    X, y = csr_array((np.ones(n), codes, np.arange(n + 1, dtype=np.int32))), r.random(n) < (codes + 1) / 33
    model = LogisticRegression(C=np.inf, n_jobs=1)
    assert peak_memory(lambda: model.fit(X, y)) < 64 * n
    shares = np.bincount(codes, y) / np.bincount(codes)
    assert model.predict_proba(np.eye(32))[:, 1] == pytest.approx(shares, abs=1e-4)


def test_hessians_of_fetched_rows_stay_within_the_budget(peak_memory, tmp_path):
    from sklearn.datasets import dump_svmlight_file

    X, y = classes(3000, 1200, 2, density=0.02)
    dump_svmlight_file(X.toarray(), y, str(tmp_path / "rows.libsvm"))
    rows, model = shoal.scan(tmp_path / "rows.libsvm", memory="20MB"), LogisticRegression(C=1e5, n_jobs=1)
    assert peak_memory(lambda: model.fit(rows, "label")) < 20e6
    assert model.converged_
