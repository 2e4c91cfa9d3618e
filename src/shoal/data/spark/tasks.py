"""What runs on the executors. Each task is a picklable map from Arrow batches to Arrow batches."""

import errno
import gc
import math
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from shoal.data.block import Block, Pass, RowFunction
from shoal.data.request import BadRowError
from shoal.data.spark.decoder import Decoder, to_struct
from shoal.data.spark.pieces import Piece, from_batches, joined
from shoal.data.spark.store import FileScratch, Store
from shoal.data.threads import Threads, serial_blas

_BLOCK_BYTES = 24 << 20
_MANY_OBJECTS = 20_000

CHANGED = (
    "the DataFrame gave other rows when Spark computed it again; write it out or checkpoint it before the fit"
)


class Task:
    """A task whose output is pieces."""

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> Iterable[Piece]:
        raise NotImplementedError

    def most_bytes(self, piece: Piece) -> float:
        return math.inf

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _acknowledge_input()
        for piece in self.pieces(batches):
            yield from piece.to_batches(self.most_bytes(piece))
        _freeze_modules()


def _acknowledge_input() -> None:
    """The JVM holds back a task's last bytes until the first are acknowledged, which can take 40 ms."""
    if hasattr(socket, "TCP_QUICKACK"):
        for descriptor in range(3, 12):  # A worker's connection is among its first files.
            with suppress(OSError):
                connection = socket.socket(fileno=descriptor)
                try:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                finally:
                    connection.detach()


def _freeze_modules() -> None:
    """A worker collects garbage after every task, which takes 40 ms if it must walk pandas and Numba."""
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()


@dataclass(frozen=True)
class Stage(Task):
    """Convert partitions to blocks in this executor's store. The last column of a batch is the partition."""

    fit: str
    decoder: Decoder
    #: Each partition's first position and the next one's.
    spans: dict[int, tuple[int, int]]

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
        for partition, parts in groupby(_by_partition(batches), itemgetter(0)):
            start, stop = self.spans.get(partition, (0, 0))
            try:
                Store(self.fit).write(start, self._blocks(map(itemgetter(1), parts), start, stop))
                yield Piece(start, stop, None)
            except ValueError as error:
                yield Piece(start, stop, error)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                advice = "free some space, or point spark.local.dir at a larger disk"
                where = f"{os.environ.get('SPARK_LOCAL_DIRS')} on the executor {socket.gethostname()}"
                yield Piece(start, stop, OSError(error.errno, f"no room for the rows in {where}; {advice}"))

    def _blocks(self, parts: Iterable[pa.RecordBatch], start: int, stop: int) -> Iterator[Block]:
        for table in _gathered(parts):
            yield self.decoder.block(table, start)
            start += len(table)
        if start != stop:
            raise ValueError(CHANGED)


def _by_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in filter(len, batches):
        last = batch.num_columns - 1
        partitions = batch.column(last).to_numpy()
        for first, stop in pairwise([0, *np.flatnonzero(np.diff(partitions)) + 1, len(batch)]):
            yield int(partitions[first]), batch.remove_column(last)[first:stop]


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Tables large enough to outweigh the files and calls that a block costs in each pass."""
    waiting, n_bytes = [], 0
    for batch in batches:
        waiting.append(batch)
        n_bytes += batch.nbytes
        if n_bytes >= _BLOCK_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, n_bytes = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


@dataclass(frozen=True)
class RunPass(Task):
    """Summarise the partitions that the input lists, and keep silent about those whose files are not here.

    With a `stage`, the input is the partitions' rows instead.
    """

    fit: str
    a_pass: Pass[Any]
    stage: Stage | None = None

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
        listed = self.stage.pieces(batches) if self.stage else from_batches(batches)
        partitions = sorted(listed, key=attrgetter("start"))
        context = TaskContext.get()
        threads = Threads(max(int(context.cpus()), 1) if context else 1)
        try:
            with serial_blas():
                pieces = (each if each.failed else self._summarise(each, threads) for each in partitions)
                yield from joined(filter(None, pieces))
        finally:
            threads.close()

    def _summarise(self, partition: Piece, threads: Threads) -> Piece | None:
        store = Store(self.fit)
        merged: list[Any] = []

        def accept(summary: Any) -> None:
            merged.append(merged.pop().merge(summary) if merged else summary)

        try:
            blocks = store.read(partition.start, partition.stop)
            threads.feed(self._visit, blocks, accept, brief=True)
        except FileNotFoundError:
            store.discard(partition.start)
            return None
        except ValueError as error:
            merged = [error]
        return Piece(partition.start, partition.stop, merged[0])

    def _visit(self, block: Block) -> Any:
        summary = self.a_pass(block)
        cast(FileScratch, block.scratch).flush()
        return summary


class Merge(Task):
    """Merge pieces that arrive in order."""

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Piece]:
        return joined(from_batches(batches))


@dataclass(frozen=True)
class Rationed(Task):
    """Another task, whose summaries are withheld where they exceed their share of the driver's memory."""

    task: Task
    bytes_per_piece: float
    bytes_per_row: float

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> Iterable[Piece]:
        return self.task.pieces(batches)

    def most_bytes(self, piece: Piece) -> float:
        return self.bytes_per_piece + self.bytes_per_row * (piece.stop - piece.start)


@dataclass(frozen=True)
class Clear(Task):
    fit: str

    def pieces(self, batches: Iterator[pa.RecordBatch]) -> list[Piece]:
        for _ in batches:  # Spark replaces a worker that leaves its input unread.
            pass
        Store(self.fit).clear()
        return []


@dataclass(frozen=True)
class Annotate:
    """Map structs of the needed columns to structs of a row function's outputs."""

    decoder: Decoder
    function: RowFunction

    def __call__(self, batches: Iterator[pa.StructArray]) -> Iterator[pa.StructArray]:
        _acknowledge_input()
        for batch in batches:
            yield to_struct(self.outputs(pa.Table.from_struct_array(batch)))
        _freeze_modules()

    def outputs(self, table: pa.Table) -> dict[str, np.ndarray]:
        try:
            with serial_blas():
                return self.function(self.decoder.block(table, 0))
        except BadRowError as error:  # A lazy result knows no positions.
            raise ValueError(error.at("a row")) from None
