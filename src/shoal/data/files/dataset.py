"""Passes over files: blocks stay in memory while they fit, and the rest are read again."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.data.block import Block, Pass, RowFunction, S
from shoal.data.dataset import Dataset, Result
from shoal.data.files.reading import BlockReader, Run
from shoal.data.files.scratch import OrderedScratch
from shoal.data.threads import Threads, serial_blas, thread_count
from shoal.io.spill import Spill

#: A block's number, and its rows before or after conversion.
_Item = tuple[int, Block | Run]

_BRIEF_BYTES = 16 << 20
#: The running total, and the model before and after a step in its several forms, are each about as large.
_SHARED_SUMMARIES = 6


class FileDataset(Dataset):
    """The budget has three parts: what passes and samples work in, kept blocks, and their scratch.

    The blocks that are kept are the last ones. A pass thus reads the files from their start and stops where
    memory takes over, and no format has to seek to a row.
    """

    def __init__(
        self,
        reader: BlockReader,
        memory: int,
        n_jobs: int | None,
        on_rows: Callable[[int], None] | None = None,
    ) -> None:
        self.schema, self.memory, self.n_jobs = reader.schema, memory, n_jobs
        self._reader, self._on_rows = reader, on_rows
        self._working_bytes = working_bytes(memory)
        self._threads = Threads(1)
        self._kept: deque[Block] = deque()
        self._kept_bytes = self._n_dropped = self.n_rows = 0
        self._spill: Spill | None = None

        spare = memory - self._working_bytes
        self._kept_limit = spare * 2 // 3
        try:
            with reader.naming_rows():
                self._threads_for(0).feed(reader.block, reader.runs(), self._keep)
        except BaseException:
            self.close()
            raise
        self._scratch = OrderedScratch(self._n_dropped + len(self._kept), spare - self._kept_bytes)

    def run(self, a_pass: Pass[S]) -> S:
        merged: list[S] = []

        def work(item: _Item) -> tuple[int, S]:
            return item[0], a_pass(self._block(item))

        def accept(result: tuple[int, S]) -> None:
            number, summary = result
            self._scratch.settle(number)
            merged.append(merged.pop().merge(summary) if merged else summary)

        brief = not self._n_dropped and self._kept_bytes <= _BRIEF_BYTES
        with self._reader.naming_rows():
            items = self._items()
            # The first block is small, and its summary shows how much room the others need.
            self._threads.feed(work, islice(items, 1), accept, brief)
            if self._make_room(summary_bytes := _size_of(merged[0])):
                items = islice(self._items(), 1, None)
            self._threads_for(summary_bytes).feed(work, items, accept, brief)
        for file in self._reader.table.files:
            if file.filesystem is None:  # a remote file is checked only when it is read
                file.check_unchanged()
        return merged[0]

    def stream(self, function: RowFunction) -> Iterator[dict[str, np.ndarray]]:
        """Per-row output, a block at a time and in order, for results that need not fit in memory."""

        def work(item: _Item) -> tuple[int, dict[str, np.ndarray]]:
            return item[0], function(self._block(item))

        with self._reader.naming_rows():
            for number, outputs in in_rounds(work, self._items(), self._threads_for(0).count):
                self._scratch.settle(number)
                yield outputs

    def close(self) -> None:
        self._threads.close()
        self._kept.clear()
        self._scratch = OrderedScratch(0, 0)
        if self._spill is not None:
            self._spill.close()

    def _items(self) -> Iterator[_Item]:
        again = self._reader.runs() if self._spill is None else map(self._spill.__getitem__, count())
        return enumerate(chain(islice(again, self._n_dropped), list(self._kept)))

    def _block(self, item: _Item) -> Block:
        number, rows = item
        block = rows if isinstance(rows, Block) else self._reader.block(rows)
        return replace(block, scratch=self._scratch[number])

    def _keep(self, block: Block) -> None:
        self.n_rows += len(block)
        self._kept.append(block)
        self._kept_bytes += block.nbytes
        self._drop_excess()
        if self._on_rows is not None:
            self._on_rows(self.n_rows)

    def _drop_excess(self) -> None:
        while self._kept and self._kept_bytes > self._kept_limit:
            if self._reader.table.first.parsed:
                self._spill = self._spill or Spill(self._reader.table.workspace.folder)
                self._spill.append(self._kept[0])
            self._kept_bytes -= self._kept.popleft().nbytes
            self._n_dropped += 1

    def _make_room(self, summary_bytes: int) -> bool:
        """Give up kept blocks, then scratch, for a model so large that its summaries need their room."""
        needed = (
            2 * _thread_bytes(self._reader.block_bytes, summary_bytes) + _SHARED_SUMMARIES * summary_bytes
        )
        if (lack := min(needed, self.memory) - self._working_bytes) > 0:
            self._working_bytes += lack
            self._kept_limit, before = self._kept_bytes - lack, self._kept_bytes
            self._drop_excess()
            self._scratch.shrink(lack - (before - self._kept_bytes))
            pa.default_memory_pool().release_unused()
        return lack > 0

    def _threads_for(self, summary_bytes: int) -> Threads:
        room = self._working_bytes - _SHARED_SUMMARIES * summary_bytes
        wanted = affordable_threads(self.n_jobs, room, self._reader.block_bytes, summary_bytes)
        if wanted != self._threads.count:
            self._threads.close()
            self._threads = Threads(wanted)
        return self._threads


def working_bytes(memory: int) -> int:
    return max(min(memory // 2, 1 << 30), memory // 8)


def affordable_threads(n_jobs: int | None, room: int, block_bytes: int, summary_bytes: int = 0) -> int:
    """As many as were asked for, if there is room for their blocks and summaries."""
    return max(min(thread_count(n_jobs), room // _thread_bytes(block_bytes, summary_bytes)), 1)


def _thread_bytes(block_bytes: int, summary_bytes: int) -> int:
    """A block as read, as converted and its temporaries; a summary in the making, and one in waiting."""
    return 4 * block_bytes + 2 * summary_bytes


def in_rounds(work: Callable[[Any], Result], items: Iterator[Any], n_threads: int) -> Iterator[Result]:
    """Results in order, a few for each thread at a time, so that none runs ahead of a slow consumer."""
    with closing(Threads(n_threads)) as threads:
        while True:
            done: list[Result] = []
            with serial_blas():
                threads.feed(work, islice(items, 4 * n_threads), done.append)
            if not done:
                return
            yield from done


def _size_of(summary: Any) -> int:
    """The bytes in a summary's arrays, counted without copying them."""
    sizes: list[int] = []
    rest = pickle.dumps(summary, protocol=5, buffer_callback=lambda data: sizes.append(data.raw().nbytes))
    return len(rest) + sum(sizes)
