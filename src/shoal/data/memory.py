"""The in-memory engine: blocks on a pool of threads."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.data.block import Block, Pass, RowFunction, S, Step
from shoal.data.budget import Budget, MemoryScratch, usable_memory
from shoal.data.dataset import Dataset, Item, Result
from shoal.data.request import Schema
from shoal.data.threads import Threads, thread_count

#: Reads the rows from one position up to another.
Reader = Callable[[int, int], Block]

_BRIEF_BYTES = 16 << 20


def block_edges(n_rows: int, n_bytes: int, schema: Schema) -> list[int]:
    """Where blocks begin and end. That depends on the data's shape alone, never on the threads."""
    # A block should outweigh its Python overhead and, if sparse, its dense summaries.
    smallest = max(256 << 10, 256 * schema.n_features * schema.sparse)
    most = min(n_bytes // smallest, max(n_rows >> 11, n_bytes >> 21))
    count = max(min(most, max(8, n_rows >> 16)), math.ceil(n_bytes / (32 << 20)), 1)
    count = min(1 << (count.bit_length() - 1) if count < 4 else -(-count // 4) * 4, n_rows)
    return [n_rows * number // count for number in range(count + 1)]


class MemoryDataset(Dataset):
    """Rows that `read` converts a block at a time, on first use.

    Converted blocks are kept, unless the rows are `mapped` from a file that may be larger than memory.
    """

    in_memory = True

    def __init__(
        self,
        read: Reader,
        n_rows: int,
        n_bytes: int,
        schema: Schema,
        n_jobs: int | None,
        mapped: bool = False,
    ) -> None:
        self.schema, self.n_rows, self.n_jobs = schema, n_rows, n_jobs
        self.memory = usable_memory()
        self._read, self.mapped, self._brief = read, mapped, n_bytes <= _BRIEF_BYTES
        self._spans = list(pairwise(block_edges(n_rows, n_bytes, schema)))
        self._blocks: list[Block | None] = [None] * len(self._spans)
        self._threads = Threads(thread_count(n_jobs))
        self._budget = Budget(self.memory // 3)
        self._scratch = [MemoryScratch(self._budget) for _ in self._spans]

    @classmethod
    def of(cls, block: Block, n_jobs: int | None = None) -> "MemoryDataset":
        """A dataset over rows that are already converted and checked, such as a sample."""
        rows = block.rows
        schema = Schema(rows.n_features, rows.dtype, rows.sparse, weighted=block.weight is not None)
        return cls(replace(block, start=0).slice, len(rows), rows.nbytes, schema, n_jobs)

    def run(self, a_pass: Pass[S]) -> S:
        merged: list[S] = []

        def accept(summary: S) -> None:
            merged.append(merged.pop().merge(summary) if merged else summary)

        self._visit(a_pass, accept)
        return merged[0]

    def collect(self, function: RowFunction, keep_blocks: bool = True) -> dict[str, np.ndarray]:
        if len(self._spans) == 1 and self._brief:
            return function(self._block(0))
        outputs: dict[str, np.ndarray] = {}

        def fill(block: Block) -> None:
            for name, part in function(block).items():
                whole = outputs.setdefault(name, np.empty((self.n_rows, *part.shape[1:]), part.dtype))
                whole[block.start : block.start + len(block)] = part

        self._visit(fill, lambda _: None, keep_blocks)
        return outputs

    def each(self, task: Callable[[Dataset, Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if len(items) < self._threads.count:
            return super().each(task, items)
        self._visit(lambda _: None, lambda _: None)  # Convert the blocks once, for all tasks.
        results: dict[int, Result] = {}

        def work(number: int) -> None:
            with self._view() as view:
                view.n_jobs, view._brief, view._threads = 1, True, Threads(1)
                views.append(view)
                results[number] = task(view, items[number])

        views: list[MemoryDataset] = []
        try:
            self._threads.feed(work, range(len(items)), lambda _: None, self._brief, patient=False)
        finally:
            for view in views:
                view._spans = []  # After Ctrl-C, a task's next pass fails, which ends it.
        return [results[number] for number in range(len(items))]

    def derive(self, step: Step, **schema_changes: Any) -> Dataset:
        numbers = {first: number for number, (first, _) in enumerate(self._spans)}
        derived = self._view()
        derived.schema = replace(self.schema, **schema_changes)
        derived.__dict__.pop("total_weight", None)
        # The parent does not keep what only the step reads, so there is one converted copy, not two.
        derived._read = lambda first, _: step(self._block(numbers[first], keep=False))
        derived._blocks = [None] * len(self._spans)
        derived._threads = self._threads
        derived._budget = Budget(self._budget.left)
        derived._scratch = [MemoryScratch(derived._budget) for _ in self._spans]
        return derived

    def close(self) -> None:
        self._threads.close()
        for scratch in self._scratch:
            scratch.clear()

    def _view(self) -> "MemoryDataset":
        """The same blocks, with scratch of their own."""
        view = copy.copy(self)
        view._scratch = [MemoryScratch(self._budget) for _ in self._spans]
        return view

    def _block(self, number: int, keep: bool = True) -> Block:
        block = self._blocks[number] or self._read(*self._spans[number])
        if block.scratch is not self._scratch[number]:
            block = Block(
                block.rows, block.start, block.weight, block.target, block.cells, self._scratch[number]
            )
        if keep and not self.mapped and self._blocks[number] is None:
            self._blocks[number] = block
        return block

    def _visit(self, work: Callable[[Block], Any], accept: Callable[[Any], None], keep: bool = True) -> None:
        if not self._spans:
            raise RuntimeError("the fit was stopped")
        if len(self._spans) == 1 and self._brief:
            accept(work(self._block(0)))
        else:
            numbers = range(len(self._spans))
            self._threads.feed(lambda number: work(self._block(number, keep)), numbers, accept, self._brief)
