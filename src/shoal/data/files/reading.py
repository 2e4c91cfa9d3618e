"""From a table of files to the blocks that an estimator asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from shoal.data.block import Block
from shoal.data.layout import Layout
from shoal.data.request import BadRowError, Request
from shoal.io.table_file import listed
from shoal.io.tables import Table

#: Some rows as they were read, and the position of the first.
Run = tuple[pa.Table, int]

_SMALLEST_BLOCK, _LARGEST_BLOCK = 512 << 10, 8 << 20


class BlockReader:
    """Cuts the rows into runs, in order, and turns any run into a block on any thread."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[str] | None,
        request: Request,
        memory: int,
        hopeful: bool = False,
    ) -> None:
        self.table, self._hopeful = table, hopeful
        roles = [_column_name(request.weight, "sample_weight"), _column_name(request.target, "y")]
        carried = (
            columns or [column.name for column in table.columns] if request.carry == "all" else request.carry
        )
        others = [name for name in (*roles, *carried) if name is not None]
        features = [] if request.carry == "all" else _features(table, columns, request, others)
        _refuse_words(table, features, request)
        self._names = list(dict.fromkeys([*features, *others]))
        self._exact = [name for name in others if name not in features and name != request.weight]

        head = next(table.batches(self._names, self._exact, lenient=True, hopeful=hopeful))
        with self.naming_rows():
            try:
                self._layout = Layout.of(head, replace(request, columns=tuple(features)))
            except BadRowError:
                raise
            except ValueError as error:
                raise ValueError(f"{table.name}: {error}") from None
        self.schema = replace(self._layout.schema, notation=table.notation(features))
        if table.format.name == "LIBSVM":
            self.schema = replace(self.schema, index_base=table.options.index_base)
        if not table.named and len(features) == len(table.columns):
            self.schema = replace(self.schema, columns=None)
        self.block_bytes = max(min(_LARGEST_BLOCK, memory // 32), 1)

    def runs(self) -> Iterator[Run]:
        """The same runs each time. They start small, so that a small file has work for every thread."""
        dense_row = 0 if self.schema.sparse else self.schema.n_features * self.schema.dtype.itemsize
        # A sparse block should outweigh its summaries, which are dense.
        smallest = max(_SMALLEST_BLOCK, 256 * self.schema.n_features * self.schema.sparse)
        held: list[pa.Table] = []
        start, held_bytes, done_bytes = 0, 0.0, 0.0
        for batch in self.table.batches(self._names, self._exact, hopeful=self._hopeful):
            row_bytes = max(batch.nbytes / len(batch), dense_row, 1)
            while len(batch):
                wanted = min(self.block_bytes, max(smallest, done_bytes / 4))
                n_rows = max(int((wanted - held_bytes) / row_bytes), 1)
                held.append(batch[:n_rows])
                held_bytes += len(held[-1]) * row_bytes
                batch = batch[n_rows:]
                if len(held[-1]) == n_rows:
                    yield (run := pa.concat_tables(held)), start
                    held, start, held_bytes, done_bytes = [], start + len(run), 0.0, done_bytes + held_bytes
        if held:
            yield pa.concat_tables(held), start

    def block(self, run: Run) -> Block:
        return self._layout.block(*run)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Report a bad row by its file and line."""
        try:
            yield
        except BadRowError as error:
            raise ValueError(error.at(self.table.locate(error.position))) from None


def _column_name(value: object, role: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"with scanned files, {role} is the name of a column, not the values themselves")
    return value


def _features(table: Table, chosen: Sequence[str] | None, request: Request, others: list[str]) -> list[str]:
    """The model's columns, else the user's, else a column of vectors, else every column of numbers."""
    taken = {table.column(name).name for name in others}
    offered = [table.column(name) for name in chosen] if chosen else table.columns
    offered = [column for column in offered if column.name not in taken]
    # A bare matrix has no names to look for, so its columns go by position.
    if request.columns is not None and (table.named or {c.name for c in table.columns} >= {*request.columns}):
        if chosen and (
            missing := [n for n in request.columns if table.column(n) not in map(table.column, chosen)]
        ):
            raise ValueError(
                f"{request.estimator} needs {listed(missing)}, which the scan's columns leave out"
            )
        return list(request.columns)

    vectors = [column.name for column in offered if column.kind in ("vector", "sparse")]
    if chosen:
        features = [column.name for column in offered]
    elif len(vectors) == 1 or "features" in vectors:
        features = vectors if len(vectors) == 1 else ["features"]
    elif vectors:
        raise ValueError(f"{table.name} has several columns of vectors ({listed(vectors)}); choose one")
    else:
        kinds = [
            "number",
            *["text"] * request.allow_text,
            *["empty"] * (not table.named),
        ]
        features = [column.name for column in offered if column.kind in kinds or column.stray]
    if not features:
        names = listed([column.name for column in table.columns])
        raise ValueError(f"{table.name} has no column of numbers to use as a feature; it has {names}")
    return features


def _refuse_words(table: Table, features: list[str], request: Request) -> None:
    for column in map(table.column, features):
        if column.stray and (column.kind == "number" or not request.allow_text):
            raise ValueError(column.stray)
        if column.kind in ("text", "date") and table.first.schema is None and not request.allow_text:
            next(table.first.batches({column.name: pa.float64()}))  # raises an error that names the cell
    if request.weight is not None and (column := table.column(request.weight)).kind != "number":
        raise ValueError(
            column.stray or f"{table.name}: the weights in column {column.name!r} are not numbers"
        )
