"""The keys, strings and vectors inside records: whole columns at a time, or one field after another."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.io.sequencefile.container import Records, Spans
from shoal.kernels.writables import BAD_FLAGS, BAD_INDEX, BAD_LENGTH, DENSE, NAMED, SEQUENTIAL, read_vectors

INT, LONG, TEXT = (f"org.apache.hadoop.io.{name}" for name in ("IntWritable", "LongWritable", "Text"))
VECTOR = "org.apache.mahout.math.VectorWritable"
WEIGHTED_VECTOR = "org.apache.mahout.clustering.classify.WeightedVectorWritable"
POINT = "org.apache.mahout.clustering.classify.WeightedPropertyVectorWritable"

KEY_TYPES = {INT: pa.int32(), LONG: pa.int64(), TEXT: pa.large_string()}
_PROBLEMS = {
    BAD_FLAGS: "a vector has unknown flags",
    BAD_LENGTH: "a vector does not fit its record",
    BAD_INDEX: "a vector has an index beyond its size",
}


def read_column(records: Records, spans: Spans, java_class: str) -> pa.Array:
    """The keys or values of `records`, which are of one of the `KEY_TYPES`."""
    lengths, data = spans.stops - spans.starts, spans.array
    width = {INT: 4, LONG: 8}.get(java_class)
    if (wrong := lengths != width if width else lengths == 0).any():
        raise records.error(int(wrong.argmax()), f"a {java_class} has the wrong length")
    if width:
        numbers = data[spans.starts[:, None] + np.arange(width)].view(f">i{width}")
        return pa.array(numbers[:, 0].astype(f"i{width}"))
    firsts = data[spans.starts].astype(np.int64)
    prefixes = np.clip(np.where(firsts < 128, 1, 145 - firsts), 1, lengths)
    return _strings(Spans(spans.data, spans.starts + prefixes, spans.stops))


def _strings(spans: Spans) -> pa.Array:
    edges = np.stack([spans.starts, spans.stops], axis=1).reshape(-1)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(spans.data)]
    with_gaps = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    try:
        return with_gaps.take(np.arange(0, len(edges), 2)).cast(pa.large_string())
    except pa.ArrowInvalid:
        return pa.array(map(_from_java, spans), pa.large_string())


def _from_java(data: bytes) -> str:
    """Java's UTF-8 has two bytes for NUL, and a pair of surrogates for what lies beyond 16 bits."""
    try:
        halves = data.replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="replace")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def utf(string: str) -> bytes:
    """A string as Java's `writeUTF` has it."""
    if not string.isascii():
        string = "".join(map(chr, np.frombuffer(string.encode("utf-16-be"), ">u2").tolist()))
    data = string.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(data) >= 1 << 16:
        raise ValueError(f"the name {string[:40]!r}... is longer than the 65,535 bytes that Java allows")
    return len(data).to_bytes(2) + data


@dataclass(frozen=True)
class Vectors:
    """Mahout's vectors as compressed sparse rows, whose indices are in the file's order."""

    values: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    flags: np.ndarray
    sizes: np.ndarray
    #: The bytes of each one's size and elements, and of its name.
    bodies: Spans
    name_bytes: Spans

    @classmethod
    def read(cls, records: Records, spans: Spans, first: int = 0) -> "Vectors":
        """The vectors that `spans` start with, which lie in the records from number `first` on."""
        n, room = len(spans), int((spans.stops - spans.starts).sum()) // 4
        facts, offsets = np.empty((n, 4), np.int64), np.empty(n + 1, np.int64)
        values, indices = np.empty(room), np.empty(room, np.int32)
        sound, problem = read_vectors(spans.array, spans.starts, spans.stops, facts, values, indices, offsets)
        if problem:
            raise records.error(first + sound, _PROBLEMS[problem])
        flags, sizes, middles, ends = facts.T
        bodies = Spans(spans.data, spans.starts + 1, middles)
        names = Spans(spans.data, np.minimum(middles + 2, ends), ends)
        return cls(values[: offsets[-1]], indices[: offsets[-1]], offsets, flags, sizes, bodies, names)

    @property
    def names(self) -> pa.Array:
        """Null for a vector that has no name."""
        return _strings(self.name_bytes).take(
            pa.array(np.arange(len(self.flags)), mask=self.flags & NAMED == 0)
        )

    def to_dense(self) -> np.ndarray:
        """(n, size), for vectors of one size."""
        shape = len(self.sizes), int(self.sizes[0])
        if (self.flags & DENSE).all():
            return self.values.reshape(shape)
        dense = np.zeros(shape)
        dense[np.repeat(np.arange(shape[0]), np.diff(self.offsets)), self.indices] = self.values
        return dense


class Fields:
    """Reads one record's value, field by field."""

    def __init__(self, records: Records, number: int) -> None:
        self._records, self._number, self._data = records, number, records.values.data
        self._at, self._stop = int(records.values.starts[number]), int(records.values.stops[number])

    def error(self, problem: str) -> ValueError:
        return self._records.error(self._number, problem)

    def numbers(self, layout: str) -> tuple[Any, ...]:
        """Big-endian numbers, laid out as for `struct`."""
        return struct.unpack(f">{layout}", self._take(struct.calcsize(f">{layout}")))

    def utf(self) -> str:
        return _from_java(self._take(self.numbers("H")[0]))

    def vector(self) -> Vectors:
        rest = Spans(self._data, np.array([self._at]), np.array([self._stop]))
        vector = Vectors.read(self._records, rest, self._number)
        self._at = int(vector.name_bytes.stops[0])
        return vector

    def _take(self, n_bytes: int) -> bytes:
        self._at += n_bytes
        if self._at > self._stop:
            raise self.error("a value is longer than its record")
        return self._data[self._at - n_bytes : self._at]


def vector(values: np.ndarray, sparse: bool) -> bytes:
    """A VectorWritable, dense or random-access sparse."""
    if not sparse:
        return bytes([DENSE | SEQUENTIAL]) + _varints([len(values)]) + values.astype(">f8").tobytes()
    indices = np.flatnonzero(values)
    return b"\0" + _varints([len(values), len(indices)]) + _varints(indices, values[indices])


def _varints(numbers: Any, doubles: np.ndarray | None = None) -> bytes:
    """Numbers seven bits at a time, each followed by its double, if any."""
    rests = np.asarray(numbers, np.int64)[:, None] >> np.arange(0, 35, 7)
    groups, used = (rests & 127 | (rests > 127) << 7).astype(np.uint8), rests > 0
    used[:, 0] = True
    if doubles is not None:
        tails = doubles.astype(">f8").view(np.uint8).reshape(-1, 8)
        groups, used = np.hstack([groups, tails]), np.hstack([used, np.ones(tails.shape, bool)])
    return groups[used].tobytes()
