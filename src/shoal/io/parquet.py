"""Parquet, read a batch at a time however large its row groups are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from shoal.io.arrow_columns import describe, plain
from shoal.io.sources import Location
from shoal.io.table_file import BATCH_BYTES, ReadOptions, TableFile


class ParquetFile(TableFile):
    parsed = False

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        with self._open() as file:
            self.schema = file.schema_arrow
            names = self.schema.names
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{self.name} has two columns called {repeated[0]!r}")
            head = next(file.iter_batches(64, use_threads=False), self.schema.empty_table())
        self.columns = [describe(name, head[name]) for name in names]
        self._row_bytes = {name: plain(head[name]).nbytes / max(len(head), 1) for name in names}

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        rows = max(int(BATCH_BYTES / max(sum(self._row_bytes[name] for name in names), 8)), 16)
        with self._open() as file:
            for batch in file.iter_batches(rows, columns=list(names), use_threads=False):
                yield pa.Table.from_batches([batch]).select(names)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.location.open(seekable=True) as stream:
            try:
                yield pq.ParquetFile(stream, buffer_size=1 << 18, pre_buffer=False)
            except pa.ArrowInvalid as error:
                raise self.location.damaged(error) from error
