"""The SequenceFile itself: a header, then keys and values, plain or compressed by record or by block."""

import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from shoal.io.sequencefile.codecs import CODECS
from shoal.io.sources import Location
from shoal.io.table_file import BATCH_BYTES
from shoal.kernels.writables import SYNC_BYTES, add_up_lengths, split_records

MAGIC = b"SEQ\x06"
_ESCAPE = b"\xff" * 4
_BYTES_BETWEEN_SYNCS = 100 << 10


@dataclass(frozen=True)
class Spans:
    """Byte strings that lie in one buffer, in order."""

    data: bytes
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, parts: list[bytes]) -> "Spans":
        ends = np.cumsum([0, *map(len, parts)])
        return cls(b"".join(parts), ends[:-1], ends[1:])

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice) -> "Spans":
        return Spans(self.data, self.starts[chosen], self.stops[chosen])

    def __iter__(self) -> Iterator[bytes]:
        return (
            self.data[start:stop]
            for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        )


@dataclass(frozen=True)
class Records:
    """Consecutive records, uncompressed."""

    file: "SequenceFile"
    keys: Spans
    values: Spans
    #: Where each record, or its block, starts in the file.
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def error(self, record: int, problem: str) -> ValueError:
        return self.file.error(int(self.places[record]), problem)


class SequenceFile:
    """A file whose header has been read. Iterating gives its `Records`, a few megabytes at a time."""

    def __init__(self, location: Location) -> None:
        self.location, self.name = location, location.name
        with location.open(seekable=True) as stream:
            self._size = stream.seek(0, os.SEEK_END)  # The location's own is that of a .gz file, say.
            stream.seek(0)
            if (magic := stream.read(4)) != MAGIC:
                if len(magic) == 4 and magic[:3] == MAGIC[:3] and magic[3] < 32:
                    raise self.error(3, f"SequenceFile version {magic[3]} is unknown; shoal reads version 6")
                raise self.error(0, "this is not a SequenceFile, which would start with SEQ")
            self.key_class, self.value_class = (
                self._sized(stream).decode(errors="replace") for _ in range(2)
            )
            compressed, self._in_blocks = self._read(stream, 2)
            place = stream.tell()
            self._codec = self._sized(stream).decode(errors="replace") if compressed else None
            if (self._codec or self._in_blocks) and self._codec not in CODECS:
                known = ", ".join(name.rpartition(".")[2] for name in CODECS)
                raise self.error(place, f"the codec {self._codec!r:.80} is unknown; shoal reads {known}")
            n_texts = 2 * int.from_bytes(self._read(stream, 4))
            self._require(stream.tell() - 4, n_texts)
            for _ in range(n_texts):
                self._sized(stream)
            self._sync, self._body = _ESCAPE + self._read(stream, 16), stream.tell()

    def error(self, place: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, byte {place}: {problem}")

    def require(self, value_classes: Iterable[str], what: str) -> None:
        if self.value_class not in value_classes:
            place = len(MAGIC) + len(text(self.key_class))
            raise self.error(place, f"its values are of the class {self.value_class!r:.100}, not {what}")

    def __iter__(self) -> Iterator[Records]:
        with self.location.open(seekable=True) as stream:
            stream.seek(self._body)
            if self._in_blocks:
                while stream.tell() < self._size:
                    yield from filter(len, [self._block(stream)])
            else:
                for records in self._records(stream):
                    yield from self._unpacked(records) if self._codec else [records]

    def _records(self, stream: IO[bytes]) -> Iterator[Records]:
        # The first read is small, since opening a table looks only at its leading rows.
        place, wanted, sync = self._body, 1 << 14, np.frombuffer(self._sync, np.uint8)
        while place < self._size:
            stream.seek(place)
            data = stream.read(wanted)
            edges = np.empty((len(data) // 8, 3), np.int64)
            count, used = split_records(np.frombuffer(data, np.uint8), sync, edges)
            if count:
                keys, values, ends = edges[:count].T.copy()
                yield Records(self, Spans(data, keys, values), Spans(data, values, ends), place + keys - 8)
            place, wanted = place + used, min(8 * wanted, BATCH_BYTES) if used else self._needed(data, place)

    def _needed(self, data: bytes, place: int) -> int:
        """The size of the record that `data` starts with, which is either larger than it or damaged."""
        if data.startswith(_ESCAPE) and len(data) >= SYNC_BYTES:
            raise self.error(place, "the sync marker is damaged")
        length, key_length = int.from_bytes(data[:4]), int.from_bytes(data[4:8])
        self._require(place, SYNC_BYTES if data.startswith(_ESCAPE) else 8 + length)
        if key_length > length:
            raise self.error(place, f"a key of {key_length:,} bytes does not fit its record of {length:,}")
        self.location.check_unchanged()
        return 8 + length

    def _unpacked(self, packed: Records) -> Iterator[Records]:
        unpack, first, n_bytes = CODECS[str(self._codec)], 0, 0
        values: list[bytes] = []
        for stop, value in enumerate(packed.values, start=1):
            try:
                values.append(unpack(value))
            except ValueError as error:
                raise packed.error(stop - 1, f"a compressed value is damaged: {error}") from None
            n_bytes += len(values[-1])
            if n_bytes > BATCH_BYTES or stop == len(packed.places):
                yield Records(self, packed.keys[first:stop], Spans.of(values), packed.places[first:stop])
                values, first, n_bytes = [], stop, 0

    def _block(self, stream: IO[bytes]) -> Records:
        place = stream.tell()
        if self._read(stream, SYNC_BYTES) != self._sync:
            raise self.error(place, "the sync marker is damaged")
        if stream.tell() == self._size:
            return Records(self, Spans.of([]), Spans.of([]), np.empty(0))
        count, packed = self._vint(stream), [self._sized(stream) for _ in range(4)]
        try:
            key_lengths, keys, value_lengths, values = map(CODECS[str(self._codec)], packed)
            spans = _cut(keys, key_lengths, count), _cut(values, value_lengths, count)
        except ValueError as error:
            raise self.error(place, f"a compressed block is damaged: {error}") from None
        return Records(self, *spans, np.full(count, place))

    def _require(self, place: int, n_bytes: int) -> None:
        if n_bytes > (left := self._size - place):
            raise self.error(
                place, f"the file is cut short or damaged: {n_bytes:,} bytes are due, of {left:,} left"
            )

    def _read(self, stream: IO[bytes], n_bytes: int) -> bytes:
        self._require(stream.tell(), n_bytes)
        return stream.read(n_bytes)

    def _vint(self, stream: IO[bytes]) -> int:
        [first] = self._read(stream, 1)
        if first >= 128 and not 136 <= first < 144:
            raise self.error(stream.tell() - 1, "a length is negative")
        return first if first < 128 else int.from_bytes(self._read(stream, 144 - first))

    def _sized(self, stream: IO[bytes]) -> bytes:
        return self._read(stream, self._vint(stream))


def _cut(data: bytes, lengths: bytes, count: int) -> Spans:
    ends = np.empty(min(count, len(lengths)) + 1, np.int64)
    if (
        count > len(lengths)
        or not add_up_lengths(np.frombuffer(lengths, np.uint8), ends)
        or ends[-1] != len(data)
    ):
        raise ValueError("its lengths disagree")
    return Spans(data, ends[:-1], ends[1:])


def vint(length: int) -> bytes:
    """A length as Hadoop writes it: one byte up to 127, or else the count of its bytes first."""
    more = (length.bit_length() + 7) // 8
    return bytes([length]) if length < 128 else bytes([144 - more]) + length.to_bytes(more)


def text(string: str) -> bytes:
    """Hadoop's Text."""
    return vint(len(data := string.encode())) + data


def write_sequence_file(
    path: Any, key_class: str, value_class: str, records: Iterable[tuple[bytes, bytes]]
) -> None:
    """Write keys and values uncompressed, with the sync markers that let Hadoop split the file."""
    sync, unmarked = os.urandom(16), 0
    with open(path, "wb") as file:
        file.write(MAGIC + text(key_class) + text(value_class) + bytes(6) + sync)
        for key, value in records:
            if unmarked > _BYTES_BETWEEN_SYNCS:
                unmarked = file.write(_ESCAPE + sync)
            unmarked += file.write(struct.pack(">ii", len(key) + len(value), len(key)) + key + value)
