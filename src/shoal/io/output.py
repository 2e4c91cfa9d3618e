"""Writing a table's rows again, in order and as they were typed, with columns added."""

from __future__ import annotations

import bz2
import datetime
import gzip
import lzma
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from shoal.io import sinks
from shoal.io.atomic import replacing
from shoal.io.cells import NO_QUANTITY
from shoal.io.formats import FORMATS, TEXT
from shoal.io.sources import COMPRESSED_SUFFIXES, PathLike, format_suffix
from shoal.io.table_file import Column, Dialect, TableFile, folded, free_name
from shoal.io.tables import Table

_COMPRESSORS: dict[str, Any] = {
    ".gz": lambda raw: gzip.GzipFile("", "wb", 6, raw, mtime=0),  # no name or time, so reruns are equal
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb", preset=1),
    ".zst": lambda raw: pa.CompressedOutputStream(raw, "zstd"),
    ".lz4": lambda raw: pa.CompressedOutputStream(raw, "lz4"),
}
_TEXT_FORMATS = ("text", "JSON Lines", "LIBSVM")
_UNWRITABLE = {".xls", ".xlsm", ".xlsb", ".ods", ".npz", ".feather", ".arrow", ".orc", ".html", ".shoal"}
_PART_SUFFIXES = {"Excel": ".xlsx", "Parquet": ".parquet"}


@dataclass(frozen=True)
class Written:
    paths: list[str]
    rows: int
    #: What each added column is called in the output, where its own name may have been taken.
    names: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class _Target:
    path: str
    format: str
    part: int | None  # the input file whose rows it gets, or None for all


def check_output(table: Table, path: PathLike, keep: Sequence[str] | None = None) -> None:
    """Raise now what `write_rows` would raise about the place, the format or the kept columns."""
    columns = _kept(table, keep)
    for target in _targets(table, os.fspath(path)):
        if target.format == "LIBSVM" and keep is not None:
            raise ValueError(f"cannot choose the columns of {path}: LIBSVM lines are copied whole")
        if target.format == "Excel":
            sinks.check_sheet_size(0, len(columns) + 1)


def write_rows(
    table: Table, path: PathLike, added: Iterable[pa.Table], keep: Sequence[str] | None = None
) -> Written:
    """Write the table's rows with the columns of `added`, which has the same rows in any batches.

    `keep` limits the copied columns; by default they are all but the vectors. The suffix of `path` gives the
    format, and a folder gets one part for each input file. Nothing appears until everything is written.
    """
    check_output(table, path, keep)
    targets = _targets(table, os.fspath(path))
    copier = _Copier(table, _kept(table, keep), _Queue(added), everything=keep is None)
    with ExitStack() as drafts:
        for target in targets:
            drafts.enter_context(_folder(Path(target.path).parent))
            with _opened(drafts.enter_context(replacing(target.path)), target) as stream:
                copier.write(stream, target)
        copier.added.check_used_up()
    return Written([target.path for target in targets], copier.added.taken, copier.names, copier.notes)


def write_table(rows: pa.Table, path: PathLike) -> None:
    """Write a table that is in memory, in the format of the path's suffix."""
    target = _Target(os.fspath(path), _format(os.fspath(path), None), None)
    check_place(target.path)
    batches = [rows[start : start + (1 << 16)] for start in range(0, max(len(rows), 1), 1 << 16)]
    with replacing(path) as draft, _opened(draft, target) as stream:
        if target.format == "text":
            sinks.write_text(stream, batches, _dialect(target.path, None), rows.column_names)
        elif target.format == "Excel":
            columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
            sinks.write_workbook(stream, rows.column_names, columns)
        else:
            _TYPED_SINKS[target.format](stream, batches)


_TYPED_SINKS = {"Parquet": sinks.write_parquet, ".npy": sinks.write_npy, "JSON Lines": sinks.write_json_lines}


class _Queue:
    """The added columns, handed out in runs of any length."""

    def __init__(self, batches: Iterable[pa.Table]) -> None:
        self._batches = iter(batches)
        self._held = next(self._batches)
        self.names = self._held.column_names
        self.taken = 0

    def take(self, n_rows: int) -> pa.Table:
        while len(self._held) < n_rows:
            if (batch := next(self._batches, None)) is None:
                raise ValueError("the table has more rows than the columns that were to be added to it")
            self._held = pa.concat_tables([self._held, batch], promote_options="permissive")
        run, self._held = self._held[:n_rows], self._held[n_rows:]
        self.taken += n_rows
        return run

    def check_used_up(self) -> None:
        if len(self._held) or any(map(len, self._batches)):
            raise ValueError("the table has fewer rows than the columns that were to be added to it")


class _Copier:
    def __init__(self, table: Table, columns: list[Column], added: _Queue, everything: bool) -> None:
        self._table, self._columns, self.added = table, columns, added
        self._kept = [column.name for column in columns]
        self._everything = everything and len(columns) == len(table.columns)
        taken = {folded(name) for name in self._kept}
        self.names = {
            name: name + free_name(folded(name), taken)[len(folded(name)) :] for name in added.names
        }
        self.notes = [
            f"the input already has a column {name!r}, so the new one is called {new!r}"
            for name, new in self.names.items()
            if new != name
        ]

    def write(self, stream: IO[bytes], target: _Target) -> None:
        table, part = self._table, target.part
        file = table.first if part is None else table.file(part)
        # With no column to copy, one is still read, to count the rows.
        names = self._kept or [table.columns[0].name]
        header = [file.headings.get(name, name) for name in self._kept] + list(self.names.values())
        is_same = target.format == table.format.name

        if target.format == "text":
            dialect = _dialect(target.path, file)
            is_bare = not table.named and file.dialect == dialect
            batches = self._joined(table.cells(names, part=part), self._kept)
            if escaped := sinks.write_text(stream, batches, dialect, [] if is_bare else header):
                cells = f"{escaped} cell{'s' * (escaped > 1)}"
                self.notes.append(f"{target.path}: put ' before {cells} that a spreadsheet would run")
        elif target.format == "Excel":
            sinks.write_workbook(stream, header, self._sheet_columns(names, part))
        elif is_same and target.format == "LIBSVM":
            sinks.extend_libsvm(stream, self._joined(table.verbatim(part)))
        elif is_same and target.format == "JSON Lines":
            keys = None if self._everything else self._kept
            sinks.extend_json_lines(stream, self._joined(table.verbatim(part)), keys)
        else:
            _TYPED_SINKS[target.format](stream, self._typed(names, part))

    @cached_property
    def _as_typed(self) -> Table:
        return self._table.with_marks_kept()

    def _joined(self, batches: Iterable[pa.Table], names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        for batch in batches:
            added = self.added.take(len(batch))
            copied = batch if names is None else batch.select(names)
            yield pa.table(copied.columns + added.columns, [*copied.column_names, *self.names.values()])

    def _typed(self, names: list[str], part: int | None) -> Iterator[pa.Table]:
        def read(part: int | None) -> Iterator[pa.Table]:
            if self._table.first.schema is not None:
                return self._table.cells(names, part=part)
            return self._as_typed.batches(names, exact=names, part=part)

        is_empty = True
        for batch in self._joined(read(part), self._kept):
            is_empty = False
            yield batch
        if is_empty:  # an empty part still has the columns
            yield from self._joined([next(read(None))[:0]], self._kept)

    def _sheet_columns(self, names: list[str], part: int | None) -> Iterator[list[list[Any]]]:
        values = self._as_typed.batches(names, part=part, lenient=True)
        for cells, typed in zip(self._table.cells(names, part=part), values, strict=True):
            copied = [_sheet_values(c, cells[c.name], typed[c.name]) for c in self._columns]
            yield copied + [column.to_pylist() for column in self.added.take(len(cells)).columns]


def _sheet_values(column: Column, cells: pa.ChunkedArray, values: pa.ChunkedArray) -> list[Any]:
    """A sheet has a type for each cell, so numbers and dates become such, and the rest stays as typed."""
    typed = cells.to_pylist()
    if cells.type != pa.string() or column.leading_zeros or column.kind not in ("number", "date"):
        return list(typed)
    if column.kind == "date":
        return [cell and _as_date(cell) for cell in typed]
    return [_as_number(cell, value) for cell, value in zip(typed, values.to_pylist(), strict=True)]


def _as_number(cell: str | None, value: float | None) -> Any:
    if cell is None or value is None or math.isnan(value) or re.match(NO_QUANTITY, cell):
        return cell
    return bool(value) if cell.strip().lower() in ("true", "false") else value


def _as_date(cell: str) -> Any:
    for kind in (datetime.date, datetime.time, datetime.datetime):
        with suppress(ValueError):
            if (value := kind.fromisoformat(cell)).isoformat() == cell.replace(" ", "T"):
                return cell if getattr(value, "tzinfo", None) else value
    return cell


def _kept(table: Table, keep: Sequence[str] | None) -> list[Column]:
    if keep is None:
        return [column for column in table.columns if column.kind not in ("vector", "sparse")]
    return list(dict.fromkeys(map(table.column, [keep] if isinstance(keep, str) else keep)))


def _targets(table: Table, path: str) -> list[_Target]:
    if not (path.endswith(("/", os.sep)) or os.path.isdir(path)):
        check_place(path, table)
        return [_Target(path, _format(path, table), None)]
    if os.path.isfile(path.rstrip("/")):
        raise NotADirectoryError(f"cannot write parts in {path}: it is a file")
    check_place(os.path.join(path, ".part") if os.path.isdir(path) else path.rstrip("/"))
    paths = [os.path.join(path, name) for name in _part_names(table)]
    _refuse_inputs(paths, table)
    kind = table.format.name if table.format.name in (*_TEXT_FORMATS, "Excel") else "Parquet"
    return [_Target(name, kind, part) for part, name in enumerate(paths)]


def _refuse_inputs(paths: Iterable[PathLike], table: Table) -> None:
    inputs = {_identity(file.path) for file in table.files} - {None}
    for path in paths:
        if _identity(path) in inputs:
            raise ValueError(f"{path} is an input file; write the output somewhere else")


def _identity(path: PathLike) -> tuple[int, int] | None:
    """Equal for all the names of one file, links included."""
    with suppress(OSError):
        info = os.stat(path)
        return info.st_dev, info.st_ino
    return None


def check_place(path: PathLike, table: Table | None = None) -> None:
    """Raise unless a file can be written there without harm to the table's own files."""
    if table is not None:
        _refuse_inputs([path], table)
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if re.match(r"\w\w+://", os.fspath(path)):
        raise ValueError(f"cannot write {path}: output goes to this machine's disks")
    folder = Path(path).parent
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise PermissionError(f"cannot write {path}: permission denied")


def _part_names(table: Table) -> list[str]:
    """The inputs' own names, below the folder that they share."""
    root = os.path.commonpath([os.path.dirname(file.path) for file in table.files])
    names: list[str] = []
    taken: set[str] = set()
    for file in table.files:
        name = Path(os.path.relpath(file.path, root or os.curdir))
        is_text = table.format.name in _TEXT_FORMATS
        if name.suffix.lower() in COMPRESSED_SUFFIXES and not (
            is_text and name.suffix.lower() in _COMPRESSORS
        ):
            name = name.with_suffix("")
        if not is_text:
            name = name.with_suffix(_PART_SUFFIXES.get(table.format.name, ".parquet"))
        if str(name) in taken:
            raise ValueError(f"two input files would both be written as {name}; write one file instead")
        taken.add(str(name))
        names.append(str(name))
    return names


def _format(path: str, table: Table | None) -> str:
    suffix, last = format_suffix(path), Path(path).suffix.lower()
    name = next((known.name for known in FORMATS if suffix in known.suffixes), TEXT.name)
    is_vague = name == TEXT.name and suffix not in (*TEXT.suffixes, "")
    if table and is_vague and table.format.name in _TEXT_FORMATS and suffix == table.files[0].suffix:
        name = table.format.name
    is_libsvm = table is not None and table.format.name == "LIBSVM"
    bad_wrapping = last in COMPRESSED_SUFFIXES and (last not in _COMPRESSORS or name not in _TEXT_FORMATS)
    is_known = name in ("text", "Excel", *_TYPED_SINKS) or (name == "LIBSVM" and is_libsvm)
    if suffix in _UNWRITABLE or bad_wrapping or not is_known:
        raise ValueError(
            f"cannot write {path}: shoal writes .parquet, .xlsx and .npy, "
            "and .csv, .tsv, .txt and .jsonl with or without .gz"
        )
    return name


def _dialect(path: str, file: TableFile | None) -> Dialect:
    """The input's, unless the suffix asks for another delimiter."""
    dialect, suffix = (file and file.dialect) or Dialect(), format_suffix(path)
    if file and file.dialect and suffix == file.location.suffix:
        return dialect
    if suffix in (".tsv", ".tab") or (suffix == ".txt" and not (file and file.dialect)):
        return replace(dialect, delimiter="\t")
    if suffix == ".csv" and dialect.delimiter not in ",;":
        return replace(dialect, delimiter=";" if dialect.decimal == "," else ",")
    return dialect


@contextmanager
def _opened(draft: Path, target: _Target) -> Iterator[IO[bytes]]:
    compress = _COMPRESSORS.get(Path(target.path).suffix.lower())
    with open(draft, "wb") as raw, ExitStack() as stack:
        yield stack.enter_context(compress(raw)) if compress else raw


@contextmanager
def _folder(folder: Path) -> Iterator[None]:
    """Make a folder, and take it away again if what follows fails."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for each in made:
            with suppress(OSError):
                each.rmdir()
        raise
