"""Workbooks, JSON Lines, Parquet, .npy and LIBSVM, each against the library that writes it."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from shoal.io.tables import ReadOptions, open_table


def read(source, names=None, **options):
    table = open_table(source, ReadOptions(**options))
    return pa.concat_tables(table.batches(names or [column.name for column in table.columns]))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def dense(vectors):
    rows = np.zeros((len(vectors), vectors[0]["size"].as_py()))
    for row, vector in zip(rows, vectors.to_pylist(), strict=True):
        row[vector["indices"]] = vector["values"]
    return rows


def test_a_workbook_keeps_every_digit_and_loses_its_trimmings(saved):
    rows = [
        [None, "Customers"],
        [],
        [None, "code", "x", "n", "since"],
        [None, "007", 1 / 3, 10, datetime.date(2024, 1, 2)],
        [None, "008", 1.25e-12, "1,200", datetime.date(2024, 1, 3)],
        [None, "009", "#DIV/0!", 30, datetime.date(2024, 1, 4)],
        [None, "Total", None, 1240],
    ]
    table = open_table(saved(workbook(Cover=[["About"], ["this"]], Data=rows), "a.xlsx"))
    assert table.sample.to_pydict() == {
        "code": [7, 8, 9],
        "x": [1 / 3, 1.25e-12, None],
        "n": [10, 1200, 30],
        "since": ["2024-01-02", "2024-01-03", "2024-01-04"],
    }
    assert table.column("code").leading_zeros and table.column("since").kind == "date"
    assert table.locate(1).endswith("a.xlsx, row 5")
    assert "read the sheet 'Data'" in table.notes[0]


def test_choosing_a_sheet(saved):
    path = saved(workbook(First=[["a", "b"], [1, 2]], Second=[["c"], [1.5], ["2,5"]], Blank=[]), "a.xlsx")
    assert read(path, sheet="second", decimal=",")["c"].to_pylist() == [1.5, 2.5]
    assert read(path, sheet=1).column_names == ["a", "b"]
    with pytest.raises(ValueError, match="no sheet 'Third'; it has 'First', 'Second'"):
        read(path, sheet="Third")
    with pytest.raises(ValueError, match="no rows"):
        read(path, sheet="Blank")


def test_json_lines(saved):
    records = [
        {"id": "007", "x": 1.5, "ok": True, "v": list(range(10)), "more": {"a": [1, "é"]}},
        {"x": "n/a", "id": "008", "ok": False, "v": [0.5] * 10, "late": 3},
        {"id": None, "x": 2, "v": [-1e-3] * 10},
    ]
    table = open_table(saved("\n\n".join(map(json.dumps, records)), "a.jsonl"))
    assert table.sample.to_pydict() == {
        "id": [7, 8, None],
        "x": [1.5, None, 2],
        "ok": [1, 0, None],
        "v": [record["v"] for record in records],
        "more": ['{"a": [1, "é"]}', None, None],
        "late": [None, 3, None],
    }
    assert table.locate(2).endswith("line 5")


def test_a_key_that_first_appears_late_is_told(saved, small_pieces):
    path = saved('{"a": 1}\n' * 200 + '{"a": 2, "b": 5}\n', "a.jsonl")
    table = open_table(path)
    assert sum(map(len, table.batches(["a"]))) == 201
    assert "the key 'b' is not a column" in table.notes[0]


def test_parquet_columns_are_described_by_type(saved):
    sparse = [{"size": 9, "indices": [1], "values": [2.0]}]
    columns = {
        "n": [1],
        "x": [Decimal("1.5")],
        "c": pa.array(["a"]).dictionary_encode(),
        "d": [datetime.date(2024, 1, 1)],
        "v": pa.array([np.ones(3, "f2")], pa.list_(pa.float16())),
        "s": sparse,
        "b": [b"x"],
    }
    table = open_table(saved(parquet(**columns), "data"))
    assert [(c.kind, c.width) for c in table.columns] == [
        *[("number", 1), ("number", 1), ("text", 1), ("date", 1)],
        *[("vector", 3), ("sparse", 9), ("other", 1)],
    ]
    assert table.sample.select(["x", "c"]).to_pylist() == [{"x": 1.5, "c": "a"}]


def test_parquet_too_wide_for_the_budget_is_read_in_strips(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.io.parquet.BATCH_BYTES", 5000)
    whole = pa.table({f"a.{j}": np.arange(100) * j for j in range(20)} | {"a": list("xy") * 50})
    pq.write_table(whole, tmp_path / "wide.parquet", row_group_size=70)
    table = open_table(tmp_path / "wide.parquet")
    table.workspace.n_bytes = 1
    assert pa.concat_tables(table.cells(whole.column_names)) == whole
    table.workspace.folder = str(tmp_path / "missing")
    with pytest.raises(OSError, match="--temp-dir"):
        next(table.cells(whole.column_names))


@pytest.mark.parametrize("dtype", ["f2", ">f8", "i2", "bool"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [3, 120])
def test_npy_of_any_type_and_order(saved, monkeypatch, dtype, order, width):
    monkeypatch.setattr("shoal.io.npy.BATCH_BYTES", 500)
    matrix = np.random.default_rng(0).integers(0, 9, (70, width)).astype(dtype, order=order)
    found = read(saved(npy(matrix), "a.npy"))
    rows = (
        found["features"].to_pylist() if width > 100 else np.transpose([c.to_pylist() for c in found.columns])
    )
    np.testing.assert_array_equal(rows, matrix)


def test_npy_records_have_names(saved):
    records = np.array([(1, 2.5, "a")], [("n", "i4"), ("x", "f8"), ("t", "U3")])
    assert read(saved(npy(records), "a.npy")).to_pylist() == [{"n": 1, "x": 2.5, "t": "a"}]


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_is_what_scikit_learn_wrote(saved, small_pieces, zero_based):
    X = scipy.sparse.random(60, 12, 0.2, "csr", random_state=0)
    y = np.arange(60) % 3 - 1
    dump_svmlight_file(X, y, out := io.BytesIO(), zero_based=zero_based, comment="made up", query_id=y + 2)
    found = read(saved(out.getvalue(), "no-suffix"))
    np.testing.assert_allclose(dense(found["features"]), X.toarray(), rtol=1e-15)
    assert found["label"].to_pylist() == y.tolist()


def test_libsvm_as_people_write_it(saved):
    found = read(saved("+1 3:1e-3  1:2 # remark\r\n\r\n-1\r\n2:5\t3:1\r\n", "a.txt"))
    assert dense(found["features"]).tolist() == [[2, 0, 0.001], [0, 0, 0], [0, 5, 1]]
    assert found["label"].to_pylist() == [1, -1, None]


def test_libsvm_base_and_width_are_settled_for_all_files(saved):
    files = [saved("1 1:2\n", "a.libsvm"), saved("0 0:1 2:5\n", "b.libsvm")]
    assert dense(read(files)["features"]).tolist() == [[0, 2, 0], [1, 0, 5]]
    with pytest.raises(ValueError, match=r"b\.libsvm, line 1: index 0 is outside"):
        read(files, index_base=1)


def zipped(data):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inside", data)
        archive.writestr("__MACOSX/._inside", "")
    return out.getvalue()


COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    ".zip": zipped,
}
NUMBERS = [float(i * i % 977) for i in range(500)]
CONTENTS = {
    ".csv": "".join(f"{x}\n" for x in NUMBERS).encode(),
    ".jsonl": "".join(f'{{"x0": {x}}}\n' for x in NUMBERS).encode(),
    ".parquet": parquet(x0=NUMBERS),
    ".npy": npy(NUMBERS),
}


@pytest.mark.parametrize("suffix", CONTENTS)
@pytest.mark.parametrize("wrapping", COMPRESSORS)
def test_compressed_whole_and_cut_short(saved, suffix, wrapping):
    data = COMPRESSORS[wrapping](CONTENTS[suffix])
    assert read(saved(data, f"a{suffix.upper()}{wrapping}"))["x0"].to_pylist() == NUMBERS
    with pytest.raises(ValueError, match=f"b{suffix}{wrapping} is cut short"):
        read(saved(data[: len(data) // 2], f"b{suffix}{wrapping}"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", CONTENTS[".parquet"][:-9], "cut short"),
        ("a.parquet", b"PAR1" + bytes(200) + CONTENTS[".parquet"][204:], "damaged"),
        ("a.npy", CONTENTS[".npy"][:-9], "cut short.*500 rows"),
        ("a.npy", npy(np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        ("a.npy", npy(np.array([{}])), "not real numbers"),
        ("a.xlsx", workbook(a=[[1]])[:900], "damaged"),
        ("a.jsonl", CONTENTS[".jsonl"][:-4], "line 500 is not a whole JSON object"),
        ("a.json", b'[\n{"a": 1}\n]', "one object on each line"),
        ("a.jsonl", b'{"v": [1, 2]}\n{"v": [1, 2]}\n{"v": [1, "x"]}\n', "line 3, column 'v'"),
        ("a.libsvm", b"1 1:2\n1 2:3 4\n", "line 2: '4' is not index:value"),
        ("a.libsvm", b"1 1:2\n1 2:3 4:", "line 2: '' is not a number"),
        ("a.libsvm", b"1 1:2\n\n1 2:3 1:1 2:4\n", "line 3: index 2 appears twice"),
        ("a.libsvm", b"1 1:2\n1 4000000000:3\n", "line 2: index 4000000000"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not .*text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(saved, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(saved(content, name))


def test_an_option_for_another_format_is_refused(saved):
    with pytest.raises(ValueError, match="--sheet does not apply"):
        read(saved("a\n1\n"), sheet="x")


@pytest.fixture
def parts(saved, tmp_path):
    for number in (10, 2, 1):
        saved(parquet(x=[number]), f"data [1]/part-{number}.parquet")
    saved(parquet(x=pa.array([], pa.int64())), "data [1]/part-0.parquet")
    saved(parquet(x=[11]), "data [1]/z=1/part-0.parquet")
    for marker in ("_SUCCESS", ".part-1.parquet.crc", "README.md", "_temporary/part-3.parquet"):
        saved("not data", f"data [1]/{marker}")
    return tmp_path / "data [1]"


def test_folders_globs_lists_and_uris(parts):
    def xs(source):
        return read(source)["x"].to_pylist()

    assert xs(parts) == xs(parts.as_uri()) == xs(f"{parts.parent}/**") == [1, 2, 10, 11]
    assert xs(f"{parts.parent}/d*/*.parquet") == xs(f"{parts.as_uri()}/*.parquet") == [1, 2, 10]
    assert xs([parts / "part-10.parquet", (parts / "part-2.parquet").as_uri()]) == [10, 2]
    assert open_table(parts).locate(2).endswith("part-10.parquet, row 1")
    for missing in (parts / "no.csv", f"{parts.parent}/*.csv", f"{parts.as_uri()}/no"):
        with pytest.raises(FileNotFoundError):
            open_table(missing)


def test_files_may_differ_in_order_and_precision(saved):
    texts = [
        saved("a,b\n1,2\n", "1.csv"),
        saved("", "2.csv"),
        saved("a,b\n", "3.csv"),
        saved("B;A\n4,5;3\n", "4.csv"),
    ]
    assert read(texts).to_pydict() == {"a": [1, 3], "b": [2, 4.5]}
    typed = [saved(parquet(x=np.float32([1])), "1.parquet"), saved(parquet(x=[0.1]), "2.parquet")]
    assert read(typed)["x"].to_pylist() == [1, 0.1]


@pytest.mark.parametrize(
    ("one", "two", "message"),
    [
        (b"a,b\n1,2\n", b"a,c\n1,2\n", "lacks 'b' and adds 'c'"),
        (b"a,b\n1,2\n", b"1,2\n", "only .*one has a header"),
        (b"1 2\n", b"1 2 3\n", "it has 3, not 2"),
        (b"a\n1\n", parquet(a=[1]), "is Parquet"),
        (parquet(a=[1]), parquet(a=["x"]), "'a' holds text in .*two, but numbers"),
        (parquet(a=[[1, 2]]), parquet(a=[[1, 2, 3]]), "vectors of 3 numbers in .*two"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_disagree(saved, one, two, message):
    with pytest.raises(ValueError, match=message):
        read([saved(one, "one"), saved(two, "two")])
