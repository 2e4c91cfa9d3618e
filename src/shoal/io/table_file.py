"""What every file format offers: described columns, and their rows as Arrow batches."""

from __future__ import annotations

import difflib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import pyarrow as pa

from shoal.io.notation import Notation
from shoal.io.sources import Location
from shoal.io.spill import Workspace

Kind = Literal["number", "text", "date", "vector", "sparse", "empty", "other"]

BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class ReadOptions:
    """Settles what a file leaves open. ``None`` lets shoal decide from the file."""

    sheet: str | int | None = None  # a name, or a number from 1
    encoding: str | None = None
    delimiter: str | None = None
    skip: int | None = None  # lines above the header
    header: bool | None = None
    decimal: str | None = None  # "." or ","
    index_base: int | None = None  # LIBSVM: 0 or 1
    n_features: int | None = None  # LIBSVM
    missing: tuple[str, ...] | None = None  # more words or numbers that stand for no value
    notation: Notation | None = None  # of the table that a model was fitted on

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.index_base not in (None, 0, 1):
            raise ValueError(f"index_base must be 0 or 1, not {self.index_base!r}")
        if self.n_features is not None and self.n_features < 1:
            raise ValueError(f"n_features must be at least 1, not {self.n_features}")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"cannot skip {self.skip} lines; give 0 or more")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{self.encoding!r} is not an encoding; common ones are utf-8, cp1252 and gb18030"
            ) from None


@dataclass(frozen=True)
class Column:
    """A column, and what its leading rows show of it."""

    name: str
    kind: Kind
    whole: bool = False  # no number has a fraction
    leading_zeros: bool = False  # such as 007
    width: int = 1  # of a vector
    stray: str | None = None  # a message that names a word among numbers


@dataclass(frozen=True)
class Dialect:
    """How a text table is written, so that output can look like its input."""

    delimiter: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    decimal: str = "."
    quoted_header: bool = False
    quoted: frozenset[str] = frozenset()  # columns whose cells always stand in quotes


class NotIntegersError(ValueError):
    """A column began with integers and went on with something else."""


class TableFile(ABC):
    """One file of rows. A format subclasses this and gets a line in ``formats.py``."""

    #: The options that mean something for this format; any other is refused.
    accepts: ClassVar[frozenset[str]] = frozenset()
    #: Whether reading costs so much that its result should be kept rather than read again.
    parsed: ClassVar[bool] = True

    columns: list[Column]
    named = True  # False for a bare matrix, whose column names shoal made up
    complete = False  # whether `columns` was learnt from every row
    dialect: Dialect | None = None
    schema: pa.Schema | None = None  # of `cells`, in a format that has types of its own

    def __init__(self, location: Location, options: ReadOptions) -> None:
        self.location = location
        self.name = location.name
        self.options = options
        self.workspace = Workspace()
        self.notes: list[str] = []
        self.headings: dict[str, str] = {}  # names as typed, where `columns` has tidied them

    @classmethod
    def settle(cls, files: Sequence[Location], options: ReadOptions) -> ReadOptions:
        """Decides whatever must be the same for all the files of a data set."""
        return options

    def look_further(self) -> None:  # noqa: B027
        """Read on, to learn about the columns that are empty in the leading rows."""

    def notation(self, names: Sequence[str]) -> Notation:
        """How the leading rows write these columns."""
        text = {column.name for column in self.columns if column.kind == "text"}
        return Notation(self.options.missing or (), codes=tuple(name for name in names if name in text))

    @abstractmethod
    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """The chosen columns as the file holds them: text stays as it was typed."""

    def batches(
        self, types: Mapping[str, pa.DataType | None], *, lenient: bool = False
    ) -> Iterator[pa.Table]:
        """For a format without types: the chosen columns as values of those types, or as text for None.

        With ``lenient``, a word among numbers is a null instead of an error.
        """
        raise NotImplementedError

    def exact_types(self, names: Sequence[str], *, leading: bool = False) -> list[pa.DataType]:
        """For a format without types: the narrowest that loses nothing in all rows, or the leading ones."""
        raise NotImplementedError

    def verbatim(self) -> Iterator[pa.Table]:
        """For a format with one row to a line: those lines, as one column."""
        raise NotImplementedError

    def locate(self, row: int) -> str:
        """Where a user finds the row at this position."""
        return f"{self.name}, row {row + 1}"

    def note(self, text: str) -> None:
        if (note := f"{self.name}: {text}") not in self.notes:
            self.notes.append(note)


def find_column(columns: Sequence[Column], name: str, source: str) -> Column:
    """The column of that name, or else the only one that differs just in case or spacing."""
    matches = [column for column in columns if column.name == name] or [
        column for column in columns if folded(column.name) == folded(name)
    ]
    if len(matches) == 1:
        return matches[0]
    names = [column.name for column in columns]
    if close := difflib.get_close_matches(str(name), names, n=1):
        raise ValueError(f"{source} has no column {name!r}; did you mean {close[0]!r}?")
    raise ValueError(f"{source} has no column {name!r}; it has {listed(names)}")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def quoted(cell: str) -> str:
    """A cell as a message shows it."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def bare_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def free_name(name: str, taken: set[str]) -> str:
    """``name``, or ``name_2``, ``name_3``, ... if it is taken. Adds the result to ``taken``."""
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    taken.add(free)
    return free
