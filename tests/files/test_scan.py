"""A fit from files is the fit in memory, whatever the format, the budget and the threads."""

import gzip
import tempfile
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, recovers, rng
from sklearn.datasets import dump_svmlight_file

import shoal
from shoal.data.block import Listed, Sums
from shoal.data.request import Request
from shoal.data.sampling import gather


def frame(X):
    return pd.DataFrame(X, columns=list("abcdefgh")[: X.shape[1]])


def vectors(X):
    return pa.table({"id": np.arange(len(X)), "v": list(X)})


SAVERS = {
    "rows.parquet": lambda X, path: frame(X).to_parquet(path),
    "vectors.parquet": lambda X, path: pq.write_table(vectors(X), path, row_group_size=300),
    "rows.csv.gz": lambda X, path: frame(X).assign(name="text").to_csv(path, index=False),
    "rows.txt": lambda X, path: np.savetxt(path, X),
    "rows.npy": lambda X, path: np.save(path, X),
    "rows.libsvm": lambda X, path: dump_svmlight_file(X, np.zeros(len(X)), str(path)),
}


def save(X, folder, name):
    SAVERS[name](X, folder / name)
    return folder / name


def kmeans(k=3, **settings):
    return shoal.KMeans(k, random_state=0, **settings)


@pytest.mark.parametrize("memory", [None, "200KB"])
@pytest.mark.parametrize("name", SAVERS)
def test_the_same_model_as_in_memory(tmp_path, name, memory):
    rows = shoal.scan(save(U, tmp_path, name), memory=memory)
    settings = {"init": U[:6], "max_iter": 4}
    model, expected = kmeans(6, **settings).fit(rows), kmeans(6, **settings).fit(U)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    assert_array_equal(model.predict(rows).collect(), expected.labels_)
    assert not hasattr(model, "labels_")


def test_the_same_bits_on_any_number_of_threads(tmp_path):
    rows = shoal.scan(save(U, tmp_path, "rows.npy"), memory="200KB")
    one, four = (kmeans(5, n_jobs=n, init=U[:5], max_iter=5).fit(rows).cluster_centers_ for n in (1, 4))
    assert_array_equal(one, four)


def test_half_precision_embeddings(tmp_path):
    half = B.astype(np.float16)
    model = kmeans().fit(shoal.scan(save(half, tmp_path, "vectors.parquet")))
    assert_allclose(model.cluster_centers_, kmeans().fit(half).cluster_centers_, rtol=1e-9)


def test_vectors_as_spark_and_polars_store_them(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    pq.write_table(pa.table({"features": [dense, sparse]}), tmp_path / "spark.parquet")
    pl.DataFrame({"v": [[1, 2, 3], [0, 0, 5]], "name": ["a", "b"]}).write_parquet(tmp_path / "polars.parquet")
    for path in tmp_path.iterdir():
        assert_allclose(kmeans(1).fit(shoal.scan(path)).cluster_centers_, [[0.5, 1, 4]])


def test_twelve_unequal_parts_with_ids(tmp_path):
    edges = [0, 5, 5, 90, 100, 210, 211, 300, 420, 450, 500, 590, 600]
    (tmp_path / "in").mkdir()
    for part in range(12):
        frame(B).assign(id=range(600))[edges[part] : edges[part + 1]].to_parquet(
            tmp_path / f"in/part-{part}.parquet"
        )
    rows = shoal.scan(tmp_path / "in", columns=list("abcd"))
    written = kmeans().fit(rows).predict(rows).write(f"{tmp_path}/out/", keep=["id"])
    assert len(written.paths) == 12
    out = pd.concat(map(pd.read_parquet, written.paths))
    assert out["id"].tolist() == list(range(600)) and recovers(out["prediction"], 3)


def test_the_last_ten_rows_get_their_cluster(tmp_path):
    X = rng(7).normal(size=(200_000, 2))
    X[100_000:, 0] += 10
    X[-10:, 1] += 5000
    model = kmeans().fit(shoal.scan(save(X, tmp_path, "rows.parquet")))
    assert model.inertia_ == pytest.approx(398951.4, rel=1e-5)


def test_a_tree_learns_the_side_of_nulls(tmp_path):
    x = pa.array(np.arange(100.0), mask=np.arange(100) < 10)
    pq.write_table(pa.table({"x": x, "y": np.arange(100) >= 50}), tmp_path / "rows.parquet")
    rows = shoal.scan(tmp_path)
    assert shoal.DecisionTreeClassifier(max_depth=1).fit(rows, "y").score(rows, "y") == 1


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
@pytest.mark.parametrize("source", ["{}", "{}/*.parquet", "file://{}"])
def test_a_table_with_a_log_is_not_taken_for_its_files(tmp_path, log, source):
    (tmp_path / "table" / log).mkdir(parents=True)
    (tmp_path / "table" / log / "0.json").touch()
    path = save(B, tmp_path / "table", "rows.parquet")
    with pytest.raises(ValueError, match="may hold deleted or older rows"):
        shoal.scan(source.format(path.parent))
    assert kmeans(1).fit(shoal.scan([path])).n_features_in_ == 4


@pytest.mark.parametrize("name", ["rows.parquet", "rows.npy"])
def test_a_truncated_part_is_named(tmp_path, name):
    whole = save(U, tmp_path, name).read_bytes()
    (tmp_path / f"second-{name}").write_bytes(whole[:-100])
    with pytest.raises(ValueError, match=f"second-{name} is cut short"):
        kmeans().fit(shoal.scan(tmp_path))


def test_weights_by_name_and_columns_in_another_order(tmp_path):
    weights = rng(10).integers(1, 4, 600)
    frame(B).assign(w=weights).to_csv(tmp_path / "fit.csv", index=False)
    frame(B).assign(e=1).iloc[:, ::-1].to_parquet(tmp_path / "new.parquet")
    model = kmeans().fit(shoal.scan(tmp_path / "fit.csv"), sample_weight="w")
    assert model.inertia_ == pytest.approx(kmeans().fit(B.repeat(weights, 0)).inertia_)
    new = shoal.scan(tmp_path / "new.parquet")
    assert_allclose(model.transform(new).collect(), model.transform(B))
    assert_array_equal(model.predict(shoal.scan(save(B, tmp_path, "rows.npy"))).collect(), model.predict(B))
    with pytest.raises(ValueError, match="the name of a column"):
        kmeans().fit(new, sample_weight=weights)
    with pytest.raises(ValueError, match=r"rows\.npy.* 8 features.* 4"):
        model.predict(shoal.scan(save(U, tmp_path, "rows.npy")))


def test_a_model_remembers_the_libsvm_base(tmp_path):
    (tmp_path / "train.libsvm").write_text("0 0:1 2:5\n1 1:2\n")
    (tmp_path / "new.libsvm").write_text("1 1:2\n")
    kmeans(2).fit(shoal.scan(tmp_path / "train.libsvm")).save(tmp_path / "model.shoal")
    model = shoal.load(tmp_path / "model.shoal")
    labels, distances = model.predict(shoal.scan(tmp_path / "new.libsvm"), return_distance=True).collect()
    assert model.cluster_centers_[labels].tolist() == [[0, 2, 0]] and distances.tolist() == [0]


def test_what_was_left_out_is_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("name,x\na,1\nb,2\nc,4\nTotal,7\n")
    with pytest.warns(UserWarning, match="line 5, a total"):
        assert kmeans(1).fit(shoal.scan(tmp_path / "a.csv")).cluster_centers_[0, 0] == pytest.approx(7 / 3)


def test_ids_that_turn_into_text_far_down(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.io.text.PIECE_BYTES", 500)
    ids = [*map(str, range(400)), "007", "ann"]
    (tmp_path / "edges.txt").write_text("".join(f"{name} {2**53 + 1}\n" for name in ids))
    with shoal.scan(tmp_path / "edges.txt").open(Request(carry="all")) as data:
        cells = gather(data).cells
    assert cells["x0"].to_pylist() == ids and set(cells["x1"].to_pylist()) == {2**53 + 1}


def first_values(block):
    return Listed([(block.start, block.rows.to_dense()[0, 0])])


@pytest.mark.parametrize(
    ("name", "memory", "reads"), [("rows.txt", "200KB", 0), ("rows.npy", "200KB", 2), ("rows.npy", None, 0)]
)
def test_only_cheap_formats_that_do_not_fit_are_read_again(tmp_path, monkeypatch, name, memory, reads):
    rows = shoal.scan(save(U, tmp_path, name), memory=memory)
    with rows.open(Request()) as data:
        calls, batches = [], rows.table.batches
        monkeypatch.setattr(
            rows.table, "batches", lambda *args, **how: calls.append(args) or batches(*args, **how)
        )
        for _ in range(2):
            assert all(U[start, 0] == value for start, value in data.run(first_values).items)
        streamed = data.stream(lambda block: {"position": block.positions})
        assert len(calls) == reads
        assert_array_equal(np.concatenate([part["position"] for part in streamed]), range(len(U)))


@dataclass
class Bulky(Sums):
    values: np.ndarray


def test_memory_stays_within_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.io.npy.BATCH_BYTES", 50_000)
    rows = shoal.scan(save(np.ones((200_000, 8)), tmp_path, "rows.npy"), memory="4MB")
    tracemalloc.start()
    try:
        with rows.open(Request(n_jobs=16)) as data:
            for size in (1, 90_000):
                total = data.run(lambda block, size=size: Bulky(np.full(size, float(len(block)))))
                assert total.values[0] == 200_000
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ValueError])
def test_spilled_text_is_removed_however_a_fit_ends(tmp_path, monkeypatch, ending):
    (folder := tmp_path / "spill").mkdir()
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **how: files.append(make(**how)) or files[-1])

    def callback(_):
        assert files[0].tell() > 0
        raise ending

    rows = shoal.scan(save(U, tmp_path, "rows.txt"), memory="200KB", temp_dir=folder)
    with pytest.raises(ending):
        kmeans(init=U[:3], callback=callback).fit(rows)
    assert files[0].closed and not list(folder.iterdir())


def test_a_full_temporary_disk_is_named(tmp_path, full_disk):
    rows = shoal.scan(save(U, tmp_path, "rows.txt"), memory="200KB", temp_dir=tmp_path)
    with pytest.raises(OSError, match=f"{tmp_path}: File too large.*--temp-dir"), full_disk():
        rows.open(Request())


def test_a_full_disk_while_unpacking_parquet_is_named(tmp_path, full_disk):
    (tmp_path / "rows.parquet.gz").write_bytes(gzip.compress(save(U, tmp_path, "rows.parquet").read_bytes()))
    rows = shoal.scan(tmp_path / "rows.parquet.gz", temp_dir=tmp_path)
    with pytest.raises(OSError, match=rf"unpack .*rows\.parquet\.gz in {tmp_path}: File too"), full_disk():
        rows.open(Request())


@pytest.mark.parametrize("memory", [None, "200KB"])
@pytest.mark.parametrize("name", ["rows.parquet", "rows.txt"])
def test_a_file_that_changes_during_the_fit(tmp_path, name, memory):
    rows = shoal.scan(save(U, tmp_path, name), memory=memory)
    with pytest.raises(ValueError, match=f"{name} changed"):
        kmeans(init=U[:3], callback=lambda _: save(U[:900], tmp_path, name) and None).fit(rows)
    assert_allclose(kmeans(1).fit(rows).cluster_centers_[0], U[:900].mean(0))


@pytest.mark.parametrize(
    ("vector", "message"),
    [(None, "null"), ([1.0], "1 values, not 2"), ([1.0, None], "NaN"), ([1.0, np.inf], "infinity")],
)
def test_a_bad_vector_is_named_by_file_and_row(tmp_path, vector, message):
    pq.write_table(pa.table({"v": [[1.0, 2.0]] * 5}), tmp_path / "1.parquet")
    model = kmeans(1).fit(shoal.scan(tmp_path))
    pq.write_table(pa.table({"v": [[1.0, 2.0], [3.0, 4.0], vector]}), tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=rf"2\.parquet, row 3.*{message}"):
        kmeans(2).fit(shoal.scan(tmp_path))
    with pytest.raises(ValueError, match=rf"2\.parquet, row 3.*{message}"):
        model.predict(shoal.scan(tmp_path)).write(tmp_path / "out.csv")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a,b\n1,2\n\n3,\n", {}, "line 4, column 'b', is empty"),
        ("a,b\n1,2\n3,x\n5,6\n7,y\n9,1\n", {}, "line 3, column 'b': 'x' is not a number"),
        ("a,b\n1,2\n3,-999\n", {"missing": -999}, "line 3, column 'b', is empty"),
        ("a,b\n1,2\n3,gone\n", {"missing": [-9, "gone"]}, "line 3, column 'b', is empty"),
        ("a,b\nx,y\n", {}, "no column of numbers"),
        ("a,b\n1,y\n", {"columns": ["b"]}, "line 2, column 'b': 'y' is not a number"),
        ("a,b\n1,2\n", {"columns": ["c"]}, "no column 'c'"),
        ("a,b\n1,2\n", {"memory": 512}, "give a unit"),
        ("a,b\n1,2\n", {"temp_dir": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, text, settings, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises((ValueError, OSError), match=message):
        kmeans(1).fit(shoal.scan(tmp_path / "a.csv", **settings))
