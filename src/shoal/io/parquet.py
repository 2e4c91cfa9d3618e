"""Parquet, read a batch at a time however large its row groups are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from shoal.io.arrow_columns import describe, plain
from shoal.io.sources import Location
from shoal.io.spill import Spill
from shoal.io.table_file import BATCH_BYTES, ReadOptions, TableFile

#: An open column holds its dictionary and a page, each as stored and as decoded.
_OPEN_COLUMN_BYTES = 4 << 20
_HEAD_ROWS, _HEAD_COLUMNS = 64, 8


class ParquetFile(TableFile):
    parsed = False

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        self.columns = []
        self._row_bytes: dict[str, float] = {}
        with self._open() as file:
            self.schema = file.schema_arrow
            if repeated := [name for name, count in Counter(self.schema.names).items() if count > 1]:
                raise ValueError(f"{self.name} has two columns called {repeated[0]!r}")
            for names in _groups(self.schema.names, _HEAD_COLUMNS):
                head = next(_read(file, names, _HEAD_ROWS), None)
                for name in names:
                    values = pa.nulls(0, self.schema.field(name).type) if head is None else head[name]
                    self.columns.append(describe(name, values))
                    self._row_bytes[name] = plain(values).nbytes / max(len(values), 1)

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        n_rows = max(int(BATCH_BYTES / max(sum(self._row_bytes[name] for name in names), 8)), 16)
        with self._open() as file:
            for group in range(file.num_row_groups):
                stored = file.metadata.row_group(group)
                column_bytes = min(4 * stored.total_byte_size // stored.num_columns + 1, _OPEN_COLUMN_BYTES)
                at_once = max(self.workspace.n_bytes // column_bytes, _HEAD_COLUMNS)
                if len(names) <= at_once:
                    yield from _read(file, names, n_rows, group)
                else:
                    yield from self._read_in_strips(file, _groups(names, at_once), n_rows, group)

    def _read_in_strips(
        self, file: pq.ParquetFile, strips: list[Sequence[str]], n_rows: int, group: int
    ) -> Iterator[pa.Table]:
        """A row group with too many columns to open at once, put together again through a temporary file."""
        with closing(Spill(self.workspace.folder)) as spill:
            for names in strips:
                for batch in _read(file, names, n_rows, group):
                    spill.append(batch)
            n_batches = len(spill) // len(strips)
            for number in range(n_batches):
                parts = [spill[index] for index in range(number, len(spill), n_batches)]
                yield pa.table({name: part[name] for part in parts for name in part.column_names})

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        # A remote read is slow to start, so it takes more at a time.
        buffer_size = 1 << 16 if self.location.filesystem is None else 1 << 20
        with self.location.open(seekable=True, temp_dir=self.workspace.folder) as stream:
            try:
                yield pq.ParquetFile(stream, buffer_size=buffer_size, pre_buffer=False)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise self.location.damaged(error) from error


def _read(
    file: pq.ParquetFile, names: Sequence[str], n_rows: int, group: int | None = None
) -> Iterator[pa.Table]:
    groups = None if group is None else [group]
    for batch in file.iter_batches(n_rows, groups, list(names), use_threads=False):
        yield pa.Table.from_batches([batch]).select(names)


def _groups(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
