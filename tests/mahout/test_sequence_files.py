import gzip
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mahout_files import PACKERS, VECTOR, container, sized, varint, vector, write_vectors
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, recovers, rng

import shoal
from shoal.data.request import Request
from shoal.data.sampling import gather
from shoal.io.sequencefile import codecs, writables
from shoal.io.sequencefile.container import SequenceFile, text, write_sequence_file
from shoal.io.sequencefile.table import VectorFile
from shoal.io.sources import find_files
from shoal.io.table_file import ReadOptions
from shoal.io.tables import open_table

KINDS = [(None, False)] + [(codec, blocks) for codec in PACKERS for blocks in (False, True)]


def rows_of(path):
    with shoal.scan(path).open(Request()) as data:
        return gather(data).rows.to_dense()


def read_all(path):
    file = VectorFile(find_files(path)[0], ReadOptions())
    return list(file.cells([column.name for column in file.columns]))


def sparse_rows(n, d, seed=0):
    return (rng(seed).normal(size=(n, d)) * (rng(seed + 1).random((n, d)) < 0.3)).astype("f4").astype("f8")


@settings(max_examples=80)
@given(st.integers(1, 30), st.sampled_from([1, 3, 70, 300]), st.integers(0, 15), st.sampled_from(KINDS))
def test_every_kind_of_vector_in_every_kind_of_file(tmp_path_factory, n, d, flags, kind):
    X, (codec, blocks) = sparse_rows(n, d, flags), kind
    path = write_vectors(tmp_path_factory.mktemp("kinds") / "part-0", X, flags, codec=codec, blocks=blocks)
    assert_array_equal(rows_of(path), X)
    sample = open_table(path).sample
    assert sample["key"][0].as_py() == "doc0"
    assert flags & 4 == 0 or sample["name"][0].as_py() == "name0"


@pytest.mark.parametrize(("n", "d"), [(3000, 3), (3, 30_000)])
def test_records_that_straddle_or_exceed_a_read(n, d, tmp_path):
    X = sparse_rows(n, d)
    assert_array_equal(rows_of(write_vectors(tmp_path / "vectors", X)), X)


@pytest.mark.parametrize(("codec", "blocks"), [(None, False), ("Snappy", True)])
def test_a_file_that_was_compressed_as_a_whole(codec, blocks, tmp_path):
    X = np.ones((3000, 3))
    plain = write_vectors(tmp_path / "vectors", X, codec=codec, blocks=blocks)
    (tmp_path / "vectors.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert_array_equal(rows_of(tmp_path / "vectors.gz"), X)


@pytest.mark.parametrize("flags", [(3, 0), (0, 3)])
def test_dense_and_sparse_vectors_may_mix(flags, tmp_path):
    X = sparse_rows(10, 100)
    (tmp_path / "mixed").write_bytes(container([(b"\0", vector(x, flags[i % 2])) for i, x in enumerate(X)]))
    assert_array_equal(rows_of(tmp_path / "mixed"), X)


def test_a_folder_of_parts_is_fitted_and_labelled(tmp_path):
    for number, (first, stop) in enumerate([(0, 0), (0, 250), (250, 250), (250, 600)]):
        write_vectors(tmp_path / "in" / f"part-r-0000{number}", B[first:stop], first=first)
    (tmp_path / "in" / "_SUCCESS").touch()
    rows = shoal.scan(tmp_path / "in")
    shoal.KMeans(3, random_state=0).fit(rows).predict(rows).write(tmp_path / "out.csv")
    table = open_table(tmp_path / "out.csv").sample
    assert table["key"].to_pylist() == [f"doc{i}" for i in range(600)]
    assert recovers(table["prediction"].to_numpy(), 3)


def test_real_vectors(public_data):
    expected = np.loadtxt(public_data / "mahout/data-cluster.csv", delimiter=",", skiprows=1)
    assert_allclose(rows_of(public_data / "mahout/points"), expected)
    assert open_table(public_data / "mahout/points").sample["key"].to_pylist() == list(range(20))


@given(st.lists(st.text(max_size=200), min_size=1, max_size=5), st.booleans(), st.sampled_from([2, 20_000]))
def test_what_is_written_is_read_back(tmp_path_factory, names, sparse, d):
    X, path = sparse_rows(len(names), d), tmp_path_factory.mktemp("written") / "part-0"
    values = [writables.vector(row, sparse) for row in X]
    named = [bytes([v[0] | 4]) + v[1:] + writables.utf(name) for v, name in zip(values, names, strict=True)]
    write_sequence_file(path, writables.TEXT, VECTOR, zip(map(text, names), named, strict=True))
    table = pa.concat_tables(read_all(path))
    assert table["key"].to_pylist() == table["name"].to_pylist() == names
    assert_array_equal(rows_of(path), X)


def test_java_strings():
    assert writables.utf("a\0😀") == b"\0\x09a\xc0\x80\xed\xa0\xbd\xed\xb8\x80"


@pytest.mark.parametrize(("codec", "blocks"), KINDS)
@pytest.mark.parametrize("flags", [4, 7])
def test_damage_is_refused_or_harmless(codec, blocks, flags, tmp_path):
    X, path, draws = sparse_rows(9, 70), tmp_path / "part-0", rng(flags)
    whole, refused = write_vectors(path, X, flags, codec=codec, blocks=blocks).read_bytes(), 0
    for trial in range(150):
        data, place = bytearray(whole), int(draws.integers(1, len(whole)))
        if trial % 3:
            data[place % (300 if trial % 3 == 1 else len(data))] = draws.choice([0, 127, 255, place % 256])
        path.write_bytes(data if trial % 3 else data[:place])
        try:
            assert sum(map(len, read_all(path))) <= len(X) - (trial % 3 == 0)
        except ValueError as error:
            assert re.match(rf"{re.escape(str(path))}, byte \d+: ", str(error))
            refused += 1
    assert refused > 50


ONE = container([(sized(b"a"), vector([1.0, 2.0]))])
BODY = len(ONE) - 28


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1,2\n3,4\n", "byte 0: this is not a SequenceFile"),
        (b"SEQ\5" + ONE[4:], "byte 3: SequenceFile version 5"),
        (ONE[:-1], f"byte {BODY}: the file is cut short"),
        (ONE[:BODY] + b"\x7f" + ONE[BODY + 1 :], f"byte {BODY}: .* 2,130,706,460 bytes are due"),
        (ONE[: BODY - 1] + b"?" + ONE[BODY:], "sync marker is damaged"),
        (container([], value="my.Writable"), "byte 30: .*'my.Writable', not Mahout's VectorWritable"),
        (container([], codec="Lzo"), "LzoCodec' is unknown"),
        (container([(b"\0", b"\x13\1" + bytes(8))]), "unknown flags"),
        (container([(b"\0", b"\3" + varint(2**30))]), "does not fit its record"),
        (container([(b"\0", b"\0\2\1\2" + bytes(8))]), "index beyond its size"),
        (container([(b"\0", vector([1.0])), (b"\0", vector([1.0, 2.0]))]), "size 2, and the first 1"),
    ],
)
def test_bad_files_are_named_with_the_offset(data, message, tmp_path):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_all(tmp_path / "bad")


@pytest.mark.parametrize("codec", PACKERS)
def test_a_value_that_unpacks_to_too_much_is_refused(codec, tmp_path, monkeypatch):
    monkeypatch.setattr(codecs, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than"):
        read_all(write_vectors(tmp_path / "bomb", np.zeros((1, 200)), codec=codec))


@pytest.mark.parametrize("kind", ["RECORD", "BLOCK"])
def test_hadoops_own_files_are_read(spark, kind, tmp_path):
    pairs = [(i - 5, f"é{i}" * (i % 90)) for i in range(300)] + [(0, "long" * 99_999)]
    rdd = spark.sparkContext.parallelize(pairs, 1).cache()
    for codec in PACKERS:
        settings = {"": "true", ".type": kind, ".codec": f"org.apache.hadoop.io.compress.{codec}Codec"}
        rdd.saveAsNewAPIHadoopFile(
            str(tmp_path / codec),
            "org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat",
            writables.INT,
            writables.TEXT,
            conf={
                f"mapreduce.output.fileoutputformat.compress{key}": value for key, value in settings.items()
            },
        )
        found = []
        for records in SequenceFile(find_files(tmp_path / codec)[0]):
            keys = writables.read_column(records, records.keys, writables.INT).to_pylist()
            values = writables.read_column(records, records.values, writables.TEXT).to_pylist()
            found += zip(keys, values, strict=True)
        assert found == pairs


def test_hadoop_reads_and_splits_what_shoal_writes(spark, tmp_path):
    pairs = [(i, f"é{i}" * (i % 90)) for i in range(3000)]
    records = [(key.to_bytes(4), text(value)) for key, value in pairs]
    write_sequence_file(tmp_path / "part-0", writables.INT, writables.TEXT, records)
    parts = spark.sparkContext.sequenceFile(str(tmp_path / "part-0"), minSplits=3).glom().collect()
    assert sum(map(bool, parts)) == 3 and [pair for part in parts for pair in part] == pairs
