"""Output is the input's rows as they were typed, and appears whole or not at all."""

import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shoal.io.output import check_output, write_rows, write_table
from shoal.io.tables import open_table


def labels(n_rows):
    return [pa.table({"cluster": np.arange(start, min(start + 7, n_rows))}) for start in range(0, n_rows, 7)]


def label(source, path, n_rows=2, keep=None):
    return write_rows(open_table(source), path, labels(n_rows), keep)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("id, x \n007,1.50\n+44 1, n/a\n", "id, x ,cluster,d\n007,1.50,0,0.5\n+44 1, n/a,1,\n"),
        ("\ufeffa;é\r\n1.000,5;x,y\r\n2;\r\n", "\ufeffa;é;cluster;d\r\n1.000,5;x,y;0;0,5\r\n2;;1;\r\n"),
        ('a,b\n1,"x,""y""\nz"\n2,w\n', 'a,b,cluster,d\n1,"x,""y""\nz",0,0.5\n2,w,1,\n'),
        ('"","n","t"\n"1",5,"a"\n"2",6,"b"\n', '"","n","t","cluster","d"\n"1",5,"a",0,0.5\n"2",6,"b",1,\n'),
        (" 1.0  2\n3\t4e0\n", "1.0 2 0 0.5\n3 4e0 1 nan\n"),
        ("Title\n\na,b\n1,2\n\n3,4\nTotal,6\n", "a,b,cluster,d\n1,2,0,0.5\n3,4,1,\n"),
    ],
)
def test_text_keeps_its_cells_and_dialect(saved, tmp_path, given, expected):
    added = pa.table({"cluster": [0, 1], "d": [0.5, np.nan]})
    write_rows(open_table(saved(given)), tmp_path / "out.csv", [added])
    assert (tmp_path / "out.csv").read_bytes().decode() == expected


def test_the_suffix_chooses_delimiter_and_compression(saved, tmp_path):
    label(saved("1 2\n3 4\n", "a.txt"), tmp_path / "out.csv.gz")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"x0,x1,cluster\n1,2,0\n3,4,1\n"
    label(saved("a,b\n1,é\n3,y\n", encoding="utf-16"), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text("utf-16") == "a\tb\tcluster\n1\té\t0\n3\ty\t1\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv.zst", ".csv.xz", ".jsonl.bz2", ".parquet", ".xlsx", ".npy"])
def test_a_large_file_stays_in_order_in_every_format(saved, small_pieces, tmp_path, suffix):
    source = saved("n,x\n" + "".join(f"{i},{i / 4}\n" for i in range(300)))
    assert label(source, tmp_path / f"out{suffix}", 300).rows == 300
    table = open_table(tmp_path / f"out{suffix}")
    found = pa.concat_tables(table.batches([column.name for column in table.columns]))
    np.testing.assert_array_equal(found.to_pandas(), np.arange(300)[:, None] * [1, 0.25, 1])


TYPED = "code;n;x;day;note\n007;1;1.234,5;2024-01-02;=1+1\n12;2;n/a;2024-01-03;http://a.example\n"


def test_text_gets_types_where_nothing_is_lost(saved, tmp_path):
    label(saved(TYPED), tmp_path / "out.parquet", keep=["code", "n", "x"])
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pydict() == {"code": ["007", "12"], "n": [1, 2], "x": [1234.5, None], "cluster": [0, 1]}
    assert table["n"].type == pa.int64()


def test_a_workbook_has_numbers_dates_and_no_formulas(saved, tmp_path):
    label(saved(TYPED), tmp_path / "once.xlsx")
    label(tmp_path / "once.xlsx", tmp_path / "twice.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "twice.xlsx").active
    assert list(sheet.values) == [
        ("code", "n", "x", "day", "note", "cluster", "cluster_2"),
        ("007", 1, 1234.5, datetime.datetime(2024, 1, 2), "=1+1", 0, 0),
        ("12", 2, "n/a", datetime.datetime(2024, 1, 3), "http://a.example", 1, 1),
    ]
    assert sheet["E2"].data_type == "s" and sheet["E3"].hyperlink is None


def test_only_what_a_spreadsheet_would_run_is_changed(tmp_path):
    formulas = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", "-cmd|' /C calc'!A0", "\t=A1", "+A1", '=HYPERLINK("x")']
    harmless = ["-5", "-1.5e+03", "+44 (0)20-1234", "@ann", "-", "=", "a=b", "-inf", "- item", "-$5"]
    write_table(pa.table({"=name()": formulas + harmless}), tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert found.to_dict("list") == {"'=name()": [f"'{cell}" for cell in formulas] + harmless}


def test_json_lines_stay_as_typed(saved, tmp_path):
    source = saved('{"a": 1.50, "b": {"c": "007"}}\n{ }\n', "a.jsonl")
    label(source, tmp_path / "all.jsonl")
    assert (
        tmp_path / "all.jsonl"
    ).read_text() == '{"a": 1.50, "b": {"c": "007"}, "cluster": 0}\n{"cluster": 1}\n'
    label(source, tmp_path / "some.jsonl", keep=["b"])
    assert json.loads((tmp_path / "some.jsonl").read_text().splitlines()[0]) == {
        "b": {"c": "007"},
        "cluster": 0,
    }


def test_libsvm(saved, tmp_path):
    source = saved("+1 1:2.0\n-1 3:4\n", "a.libsvm")
    label(source, tmp_path / "out.libsvm")
    assert (tmp_path / "out.libsvm").read_text() == "+1 1:2.0 # cluster=0\n-1 3:4 # cluster=1\n"
    label(source, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "label,cluster\n+1,0\n-1,1\n"


def test_an_embedding_is_copied_only_if_kept(tmp_path):
    pq.write_table(pa.table({"id": [5, 6], "v": [[1.0, 2.0], [3.0, 4.5]]}), source := tmp_path / "a.parquet")
    for keep, text in [
        (None, "id,cluster\n5,0\n6,1\n"),
        (["V"], 'v,cluster\n"[1.0, 2.0]",0\n"[3.0, 4.5]",1\n'),
        ([], "cluster\n0\n1\n"),
    ]:
        label(source, tmp_path / "out.csv", keep=keep)
        assert (tmp_path / "out.csv").read_text() == text


def test_a_column_of_the_same_name_survives(saved, tmp_path):
    written = label(saved("Cluster,cluster_2\n5,6\n7,8\n"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "Cluster,cluster_2,cluster_3\n5,6,0\n7,8,1\n"
    assert written.names == {"cluster": "cluster_3"} and "cluster_3" in written.notes[0]


def test_a_folder_gets_one_part_for_each_file(tmp_path):
    parts = {"a/part-0.parquet": [], "a/part-1.parquet": [5, 6], "b/part-0.parquet": [7]}
    for name, ids in parts.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": pa.array(ids, pa.int32())}), tmp_path / "in" / name)
    label(tmp_path / "in", f"{tmp_path}/out/", 3)
    for name, ids in parts.items():
        assert pq.read_table(tmp_path / "out" / name).to_pydict() == {
            "id": ids,
            "cluster": [i - 5 for i in ids],
        }


def test_the_input_is_never_overwritten(saved, tmp_path):
    table = open_table(source := saved("a\n1\n"))
    (tmp_path / "link.csv").symlink_to(source)
    for path in (source, tmp_path / "link.csv", tmp_path):
        with pytest.raises(ValueError, match="is an input file"):
            check_output(table, path)


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/out.csv", "no folder"), ("out.xls", "shoal writes"), ("out.parquet.gz", "shoal writes")],
)
def test_a_bad_target_is_refused_before_any_work(saved, tmp_path, name, message):
    with pytest.raises((ValueError, OSError), match=message):
        check_output(open_table(saved("a\n1\n")), tmp_path / name)


@pytest.mark.parametrize("target", ["old.csv", "new/"])
def test_a_failure_leaves_no_partial_output(saved, tmp_path, target):
    files = [saved("a\n1\n2\n", "1.csv"), saved("a\n3\n", "2.csv"), saved("as it was", "old.csv")]

    def interrupted():
        yield from labels(2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_rows(open_table(files[:2]), f"{tmp_path}/{target}", interrupted())
    assert sorted(tmp_path.iterdir()) == files and files[2].read_text() == "as it was"


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".xlsx"])
@pytest.mark.filterwarnings("error")
def test_a_full_disk_is_named(saved, tmp_path, full_disk, suffix):
    source = saved("a\n" + "".join(f"{i * i % 997}\n" for i in range(900)))
    with pytest.raises(OSError, match=f"cannot write .*out{suffix}: File too large"), full_disk():
        label(source, tmp_path / f"out{suffix}", 900)
    assert list(tmp_path.iterdir()) == [source]
