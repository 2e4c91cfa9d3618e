"""Mahout's SequenceFiles beside the same rows as text."""

import gzip
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, race

_ROWS_A_BLOCK = 2000


def _compressed(records, in_blocks):
    """The bytes of a SequenceFile under Hadoop's default codec, which shoal reads and does not write."""
    from shoal.io.sequencefile.container import MAGIC, text, vint
    from shoal.io.sequencefile.writables import INT, VECTOR

    sync, codec = bytes(16), text("org.apache.hadoop.io.compress.DefaultCodec")
    yield MAGIC + text(INT) + text(VECTOR) + bytes([True, in_blocks]) + codec + bytes(4) + sync
    if not in_blocks:
        for key, value in records:
            packed = zlib.compress(value)
            yield struct.pack(">ii", len(key) + len(packed), len(key)) + key + packed
        return
    for first in range(0, len(records), _ROWS_A_BLOCK):
        block = records[first : first + _ROWS_A_BLOCK]
        yield b"\xff" * 4 + sync + vint(len(block))
        for column in zip(*block, strict=True):
            for parts in ([vint(len(part)) for part in column], column):
                packed = zlib.compress(b"".join(parts), 1)
                yield vint(len(packed)) + packed


def _dense(n, folder):
    import pyarrow as pa
    import pyarrow.csv

    X = workloads.patches(n).astype(np.float64)
    pyarrow.csv.write_csv(pa.table({f"x{j}": X[:, j] for j in range(27)}), path := folder / "rows.csv")
    return f"patches {n:,} × 27, CSV", path, [b"\3\x1b" + row.tobytes() for row in X.astype(">f8")]


def _sparse(n, folder):
    from sklearn.datasets import dump_svmlight_file

    from shoal.io.sequencefile.writables import vector

    X = workloads.text(n, terms=10_000)[0].astype(np.float64)
    dump_svmlight_file(X, np.zeros(n), str(path := folder / "rows.libsvm"))
    vectors = [vector(row, True) for first in range(0, n, 500) for row in X[first : first + 500].toarray()]
    return f"text {n:,} × 10,000, LIBSVM", path, vectors


def _sum_of(path):
    import shoal
    from shoal.data.request import Request
    from shoal.data.sampling import gather

    with shoal.scan(path).open(Request()) as data:
        return gather(data).rows.values.sum()


@benchmark("sequence-files")
def sequence_files(quick):
    from shoal.io.sequencefile.container import write_sequence_file
    from shoal.io.sequencefile.writables import INT, VECTOR

    table = Table(
        "Reading Mahout's SequenceFiles",
        "`shoal.scan` reads every row into memory, from a SequenceFile and from the same rows as text, which "
        "is gzipped where the SequenceFile is compressed. In brackets: the sum of the values.",
    )
    for make, n in [(_dense, 100_000), (_sparse, 15_000)]:
        with tempfile.TemporaryDirectory() as name:
            job, text, vectors = make(n // 5 if quick else n, folder := Path(name))
            records = [(number.to_bytes(4), vector) for number, vector in enumerate(vectors)]
            (zipped := Path(f"{text}.gz")).write_bytes(gzip.compress(text.read_bytes(), 1))
            write_sequence_file(folder / "plain", INT, VECTOR, records)
            for kind in ("record-compressed", "block-compressed"):
                (folder / kind).write_bytes(b"".join(_compressed(records, kind == "block-compressed")))
            for kind, peer in [("plain", text), ("record-compressed", zipped), ("block-compressed", zipped)]:
                paths = {"shoal": folder / kind, "shoal, from text": peer}
                timings = race({who: lambda p=path: _sum_of(p) for who, path in paths.items()}, rounds=2)
                table.add_race(f"{job}; {kind}", timings, lambda total: f"{total:.8g}")
    return table
