"""What tasks return, and how it travels through Spark as rows."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle

#: The JVM copies a row several times over, so a large value is cut into many.
_CHUNK_BYTES = 4 << 20


@dataclass
class Piece:
    """What a task has to say of the rows from `start` up to `stop`: a summary, an error or None.

    Errors travel as values, since Spark would retry a failed task and then bury the message.
    """

    start: int
    stop: int
    value: Any

    @property
    def failed(self) -> bool:
        return isinstance(self.value, Exception)

    def to_batches(self, most_bytes: float) -> Iterator[pa.RecordBatch]:
        # The summary's class may be defined in the user's script, which an executor cannot import.
        pickled = cloudpickle.dumps(self.value, protocol=5)
        if len(pickled) > most_bytes and not self.failed:
            pickled = pickle.dumps(Withheld())
        for chunk, first in enumerate(range(0, len(pickled), _CHUNK_BYTES)):
            value = pa.array([pickled[first : first + _CHUNK_BYTES]], pa.binary())
            yield pa.record_batch(
                {"start": [self.start], "stop": [self.stop], "chunk": [chunk], "value": value}
            )


class Withheld:
    """Stands for a summary that the driver has no room for."""


def from_rows(rows: Iterable[tuple[Any, ...]]) -> Iterator[Piece]:
    """Pieces from the rows that `to_batches` made, with each one's chunks together and in order."""
    for (start, stop), chunks in groupby(rows, lambda row: row[:2]):
        yield Piece(start, stop, pickle.loads(b"".join(row[3] for row in chunks)))


def from_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
    return from_rows(row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))


def joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces, with neighbouring summaries merged."""
    run = None
    for piece in pieces:
        if run and run.stop == piece.start and not (run.failed or piece.failed):
            run = Piece(run.start, piece.stop, run.value.merge(piece.value))
        else:
            yield from [run] if run else []
            run = piece
    yield from [run] if run else []
