"""One table over one or many files, in any format that shoal reads."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, cast

import pyarrow as pa

from shoal.io.arrow_columns import plain
from shoal.io.cells import widest
from shoal.io.formats import TEXT, format_of
from shoal.io.notation import Notation
from shoal.io.numbers import with_gaps
from shoal.io.sources import PathLike, find_files
from shoal.io.spill import Workspace
from shoal.io.table_file import (
    BATCH_BYTES,
    Column,
    ReadOptions,
    TableFile,
    find_column,
    folded,
    listed,
)

__all__ = ["Column", "ReadOptions", "Table", "open_table"]

_MOST_SAMPLED_FILES = 64
# A model passes these on to whatever file it is given.
_STORED_OPTIONS = {"index_base", "n_features", "notation"}
_TYPES = {"number": pa.float64(), "empty": pa.float64(), "vector": pa.list_(pa.float64())}

Source = PathLike | Sequence[PathLike]


def open_table(source: Source, options: ReadOptions | None = None, *, same_columns: bool = True) -> Table:
    """Open a file, folder, glob, URI or list of those, and look at its leading rows.

    Without ``same_columns``, files may differ in the columns that are never asked for.
    """
    return Table(source, options or ReadOptions(), same_columns)


class Table:
    """The rows of some files, one file after another.

    Attributes
    ----------
    columns : list of Column
        What the leading rows show of each column.
    named : bool
        False for a bare matrix, whose columns shoal calls ``x0``, ``x1``, ...
    complete : bool
        Whether ``columns`` and ``sample`` cover every row.
    options : ReadOptions
        As given, with LIBSVM's index base and width filled in.
    notes : list of str
        What was skipped or assumed, for the user. It may grow while rows are read.
    """

    #: The first file that has rows.
    first: TableFile
    _keeps_marks = False

    def __init__(self, source: Source, options: ReadOptions, same_columns: bool) -> None:
        self._source, self.given_options, self._same_columns = source, options, same_columns
        self.workspace = Workspace()
        self.notes: list[str] = []
        self._counts: dict[int, int] = {}
        self._exact: dict[str, pa.DataType] = {}
        self._opened: dict[int, TableFile] = {}
        self._find_files()
        self._open_leading_files()
        self.first.look_further()
        self.named, self.columns = self.first.named, self.first.columns
        for file in self._opened.values():
            self._check_columns(file)
            self._merge_columns(file)
            self._collect_notes(file)
        if options.missing and any(column.kind in ("vector", "sparse") for column in self.columns):
            raise ValueError(f"--missing does not apply to {self.name}, which holds vectors")
        self._n_leading = len(self._opened)
        self.complete = self._n_leading == len(self.files) and all(f.complete for f in self._opened.values())

    def _find_files(self) -> None:
        files = find_files(self._source)
        self.name = files[0].name + f" and {len(files) - 1} more" * (len(files) > 1)
        if len(files) > 1 and isinstance(self._source, str | os.PathLike) and files[0].filesystem is None:
            self.name = os.fspath(self._source)
        if not any(file.size for file in files):
            raise ValueError(f"{self.name} is empty")
        self.format = format_of(next(file for file in files if file.size))
        self._reader = self.format.load()
        # Hadoop and Spark write a file of no bytes for an empty partition of text.
        self.files = [file for file in files if file.size or not self._reader.parsed]
        for option, value in asdict(self.given_options).items():
            if value is not None and option not in self._reader.accepts | _STORED_OPTIONS | {"missing"}:
                raise ValueError(f"--{option} does not apply to {self.name}, which is {self.format.name}")
        self.options = self._reader.settle(self.files, self.given_options)
        if (known := self.options.notation) and known.missing:
            marks = dict.fromkeys((*known.missing, *(self.options.missing or ())))
            self.options = replace(self.options, missing=tuple(marks))

    def _open_leading_files(self) -> None:
        sampled = 0
        for index, location in enumerate(self.files):
            self._opened[index] = file = self._open(index)
            if any(map(len, file.cells([column.name for column in file.columns[:1]]))):
                self.first = self.first if sampled else file
                sampled += location.size
            is_large = sampled > BATCH_BYTES or (file.parsed and not file.complete)
            if sampled and (is_large or index >= _MOST_SAMPLED_FILES):
                break
        if not sampled:
            raise ValueError(f"{self.name} has no rows of data")

    def _open(self, index: int) -> TableFile:
        location = self.files[index]
        if len(self.files) > 1 and (other := format_of(location)) not in (self.format, TEXT):
            raise ValueError(
                f"{location.name} is {other.name}, but {self.files[0].name} is {self.format.name}"
            )
        options, first = self.options, getattr(self, "first", None)
        # Words alone may not show that they have no header, so the first file speaks for all.
        if first and first.dialect and not first.named and all(c.kind == "text" for c in first.columns):
            options = replace(options, header=False)
        file = self._reader(location, options)
        file.workspace = self.workspace
        return file

    def reopened(self, **options: Any) -> Table:
        """The same source as it is now, read with some options changed."""
        return Table(self._source, replace(self.given_options, **options), self._same_columns)

    def with_marks_kept(self) -> Table:
        """The same rows, in which the user's marks for no value are cells like any other."""
        if not self.options.missing:
            return self
        table = copy(self)
        table._keeps_marks, table._exact = True, {}
        return table

    @property
    def paths(self) -> list[str]:
        return [file.name for file in self.files]

    @property
    def size(self) -> int:
        """The bytes that the files take where they are stored."""
        return sum(file.size for file in self.files)

    @cached_property
    def sample(self) -> pa.Table:
        """The leading rows of every column, typed, with nulls for words among numbers."""
        names = [column.name for column in self.columns]
        parts = (self.batches(names, part=index, lenient=True) for index in range(self._n_leading))
        return pa.concat_tables([batch for part in parts for batch in islice(part, 1)])

    def column(self, name: str) -> Column:
        """The column of that name; case and spacing matter only where they tell two apart."""
        return self._by_name.get(name) or find_column(self.columns, name, self.name)

    def notation(self, names: Sequence[str]) -> Notation | None:
        """What a model of these columns must remember to read later tables alike, if anything."""
        found = self.first.notation(self._own_names(self.first, names))
        return None if found == Notation() else found

    def batches(
        self,
        names: Sequence[str],
        exact: Collection[str] = (),
        *,
        part: int | None = None,
        lenient: bool = False,
        hopeful: bool = False,
    ) -> Iterator[pa.Table]:
        """The values of the chosen columns, in row order, with nulls for gaps.

        A column in ``exact``, such as an id or a class label, loses nothing: from a text file it comes as
        int64 if every row holds a plain integer, else as float64 or as text. That takes one more read, unless
        ``hopeful`` trusts the leading rows, at the risk of a `NotIntegersError` further down. ``part`` picks
        one of the files. With ``lenient``, a word among numbers is a gap.
        """
        if self.first.schema is not None:
            return (
                pa.table(
                    [with_gaps(plain(each), self.options.missing) for each in batch.columns], list(names)
                )
                for batch in self.cells(names, part=part)
            )
        types = self._types(names, exact, hopeful)

        def read(file: TableFile, own: list[str]) -> Iterator[pa.Table]:
            return file.batches(dict(zip(own, types, strict=True)), lenient=lenient)

        return self._read(names, part, read)

    def cells(self, names: Sequence[str], *, part: int | None = None) -> Iterator[pa.Table]:
        """The chosen columns as the files hold them: cells of text stay as they were typed."""
        batches = self._read(names, part, lambda file, own: file.cells(list(dict.fromkeys(own))))
        if self.first.schema is None or len(self.files) == 1:
            return batches
        schema = pa.schema([(name, self._common_type(name)) for name in names])
        return (batch if batch.schema == schema else batch.cast(schema, safe=False) for batch in batches)

    def verbatim(self, part: int | None = None) -> Iterator[pa.Table]:
        """The rows' own lines, for JSON Lines and LIBSVM."""
        return (batch for index in self._parts(part) for batch in self.file(index).verbatim())

    def locate(self, row: int) -> str:
        """Where a user finds the row at this position: ``"a.csv, line 17"``."""
        for index in range(len(self.files) - 1):
            counts = accumulate(map(len, self.cells([self.columns[0].name], part=index)))
            if row < self._counts[index] if index in self._counts else any(n > row for n in counts):
                return self.file(index).locate(row)
            row -= self._counts[index]
        return self.file(len(self.files) - 1).locate(row)

    def file(self, index: int) -> TableFile:
        if (file := self._opened.get(index)) is None:
            self._check_columns(file := self._open(index))
            if not file.parsed:  # any other holds a sample of its rows
                self._opened[index] = file
        if self._keeps_marks:
            file = copy(file)
            file.options = replace(file.options, missing=None)
        return file

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def _parts(self, part: int | None) -> Sequence[int]:
        return range(len(self.files)) if part is None else [part]

    def _files_with_columns(self) -> Iterator[TableFile]:
        return (file for file in map(self.file, self._parts(None)) if file.columns)

    def _read(
        self,
        names: Sequence[str],
        part: int | None,
        read: Callable[[TableFile, list[str]], Iterator[pa.Table]],
    ) -> Iterator[pa.Table]:
        for index in self._parts(part):
            file, count = self.file(index), 0
            own = self._own_names(file, names)
            for batch in filter(len, read(file, own) if own else ()):
                count += len(batch)
                yield batch.select(own).rename_columns(list(names))
            self._counts[index] = count
            self._collect_notes(file)

    def _types(self, names: Sequence[str], exact: Collection[str], hopeful: bool) -> list[pa.DataType | None]:
        scalars = [name for name in exact if self.column(name).kind in ("number", "empty")]
        unknown = [name for name in scalars if name not in self._exact]
        types = {name: self._exact.get(name) for name in scalars}
        if unknown and hopeful:
            types |= zip(
                unknown,
                self.first.exact_types(self._own_names(self.first, unknown), leading=True),
                strict=True,
            )
        elif unknown:
            found = [file.exact_types(self._own_names(file, unknown)) for file in self._files_with_columns()]
            self._exact |= {name: widest([each[i] for each in found]) for i, name in enumerate(unknown)}
            types |= {name: self._exact[name] for name in unknown}
        return [types[name] if name in types else _TYPES.get(self.column(name).kind) for name in names]

    def _common_type(self, name: str) -> pa.DataType:
        """A type that holds the column of every file: float64, say, where some have float32."""
        if name not in self._exact:
            common = pa.schema([(name, pa.null())])
            for file in self._files_with_columns():
                kind = cast("pa.Schema", file.schema).field(self._own_names(file, [name])[0]).type
                try:
                    common = pa.unify_schemas(
                        [common, pa.schema([(name, kind)])], promote_options="permissive"
                    )
                except pa.ArrowException:
                    raise ValueError(
                        f"column {name!r} holds {kind} in {file.name}, "
                        f"but {common[0].type} in the files before"
                    ) from None
            self._exact[name] = common[0].type
        return self._exact[name]

    def _collect_notes(self, file: TableFile) -> None:
        self.notes += [note for note in file.notes if note not in self.notes]

    def _own_names(self, file: TableFile, names: Sequence[str]) -> list[str]:
        """What this file calls those columns. A file of blank lines has none."""
        if not file.columns:
            return []
        by_name = {column.name: column for column in file.columns}
        own = [by_name.get(name) or find_column(file.columns, name, file.name) for name in names]
        for name, column in zip(names, own, strict=True):
            expected = self.column(name)
            if not self._reader.parsed and _disagree(expected, column):
                raise ValueError(
                    f"column {name!r} holds {_content(column)} in {file.name}, "
                    f"but {_content(expected)} in {self.first.name}"
                )
        return [column.name for column in own]

    def _check_columns(self, file: TableFile) -> None:
        if not file.columns or (self.named and not self._same_columns):
            return
        ours, theirs = ({folded(c.name): c.name for c in f.columns} for f in (self.first, file))
        lacks = [name for key, name in ours.items() if key not in theirs]
        adds = [name for key, name in theirs.items() if key not in ours]
        if file.named != self.named:
            difference = f"only {(file if file.named else self.first).name} has a header"
        elif not self.named:
            difference = f"it has {len(theirs)}, not {len(ours)}"
        else:
            changes = {"lacks": lacks, "adds": adds}
            difference = "it " + " and ".join(f"{verb} {listed(n)}" for verb, n in changes.items() if n)
        if lacks or adds:
            raise ValueError(
                f"the columns of {file.name} differ from those of {self.first.name}: {difference}"
            )

    def _merge_columns(self, file: TableFile) -> None:
        theirs = {folded(column.name): column for column in file.columns}
        if file is not self.first:
            self.columns = [_merged(c, theirs.get(folded(c.name), c)) for c in self.columns]


def _merged(ours: Column, theirs: Column) -> Column:
    if ours.kind == "empty":
        return replace(theirs, name=ours.name)
    if theirs.kind != ours.kind:
        return ours
    return replace(
        ours,
        whole=ours.whole and theirs.whole,
        leading_zeros=ours.leading_zeros or theirs.leading_zeros,
        stray=ours.stray or theirs.stray,
    )


def _disagree(a: Column, b: Column) -> bool:
    if "empty" in (a.kind, b.kind) or 0 in (a.width, b.width):
        return False
    return _content(a) != _content(b)


def _content(column: Column) -> str:
    if column.kind in ("vector", "sparse"):
        return f"vectors of {column.width} numbers"
    return {"number": "numbers", "text": "text", "date": "dates"}.get(column.kind, "other values")
