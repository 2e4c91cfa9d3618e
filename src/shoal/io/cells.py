"""Files whose cells are text. Each column's type is decided on a sample and checked on every row."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.io.notation import Notation
from shoal.io.numbers import (
    Cells,
    are_whole,
    count,
    every,
    first,
    holds,
    is_number,
    plain_integers,
    tidy,
    to_numbers,
    try_cast,
    vote,
    with_gaps,
)
from shoal.io.table_file import Column, NotIntegersError, TableFile, folded, quoted

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    r"\d{4}[-/.年]\d\d?([-/.月]\d\d?日?)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    rf"|(\d\d?[- ])?{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}}"
)
_DATE = rf"(?i)^(({_DAY})([T ]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d)?( ?[ap]m)?)$"
_VECTOR = r"^\[\s*[-+.\d]"
#: A float would lose the zeros of 007, the sign of +44 and the last digits of a long id.
NO_QUANTITY = r"^\s*(-?0\d+(\.\d+)?|\+\d+|-?\d{16,})\s*$"
_VOTERS = 2_000  # cells of a column that are asked for its decimal mark
_FURTHEST_GRID = 128
_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+|(or )?more)")
_MOST_STEPS = 12
_NARROWEST_FIRST = [pa.int64(), pa.float64(), pa.string()]


@dataclass(frozen=True)
class Grid:
    """A run of rows, as a column of text for each position."""

    columns: list[Cells]
    lines: np.ndarray  # where each row starts in the file, from 1
    lengths: np.ndarray  # how many cells each row had before it was padded

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray) -> Grid:
        return Grid([c.take(rows) for c in self.columns], self.lines[rows], self.lengths[rows])

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() or "" for column in self.columns]


class CellFile(TableFile):
    """A subclass finds the rows and calls ``_describe``; this class gives the cells their types."""

    #: What a user calls a position in this kind of file.
    line_word = "line"

    _positions: dict[str, int]
    _usual_mark: str | None = "."
    _marks: dict[int, str]
    _sample: Grid

    @abstractmethod
    def _grids(self) -> Iterator[Grid]:
        """The data rows."""

    def _describe(self, positions: dict[str, int], sample: Grid) -> None:
        self._positions = positions
        self.columns = [self._column(name, sample) for name in positions]

    def look_further(self) -> None:
        grids = islice(self._grids(), 1, _FURTHEST_GRID)
        while any(column.kind == "empty" for column in self.columns) and (grid := next(grids, None)):
            self.columns = [self._column(c.name, grid) if c.kind == "empty" else c for c in self.columns]

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for grid in self._grids():
            yield pa.table({name: grid.columns[self._positions[name]] for name in names})

    def batches(
        self, types: Mapping[str, pa.DataType | None], *, lenient: bool = False
    ) -> Iterator[pa.Table]:
        for grid in self._grids():
            yield pa.table({name: self._values(name, grid, to, lenient) for name, to in types.items()})

    def exact_types(self, names: Sequence[str], *, leading: bool = False) -> list[pa.DataType]:
        types = dict.fromkeys(names, pa.int64())
        for grid in [self._sample] if leading else self._grids():
            open_names = [name for name in names if types[name] != pa.string()]
            if not open_names:
                break
            for name in open_names:
                types[name] = widest([types[name], self._exact_type(name, grid)])
        return [types[name] for name in names]

    def locate(self, row: int) -> str:
        for grid in self._grids():
            if row < len(grid):
                return self._at(grid.lines[row])
            row -= len(grid)
        return self.name

    def notation(self, names: Sequence[str]) -> Notation:
        kinds = {column.name: column.kind for column in self.columns}
        cells = {name: self._with_gaps(name, self._sample)[:_VOTERS] for name in names}
        numbers = [name for name in names if kinds[name] == "number"]
        return Notation(
            self.options.missing or (),
            any(self._marks.get(self._positions[name]) == "," for name in numbers),
            tuple(name for name in numbers if holds(cells[name], "%")),
            tuple(name for name in names if kinds[name] == "text" and not _are_counts(cells[name])),
        )

    @property
    def _known(self) -> Notation:
        return self.options.notation or Notation()

    def _at(self, line: int) -> str:
        return f"{self.name}, {self.line_word} {line}"

    def _with_gaps(self, name: str, grid: Grid) -> Cells:
        return with_gaps(grid.columns[self._positions[name]], self.options.missing)

    def _column(self, name: str, sample: Grid) -> Column:
        cells = self._with_gaps(name, sample)
        values = try_cast(cells, pa.float64())
        text = cells if values is not None else tidy(cells).drop_null()
        if len(text) == text.null_count:
            return Column(name, "empty")
        if folded(name) in map(folded, self._known.codes):
            return Column(name, "text")
        if every(pc.match_substring_regex(text[:_VOTERS], _VECTOR)):
            width = pc.count_substring(text[:1], ",")[0].as_py() + 1
            if _to_vectors(text[:1]) is not None:
                return Column(name, "vector", width=width)
        if _are_booleans(text):
            return Column(name, "number", whole=True)

        mark = self._marks.get(self._positions[name]) or vote(text[:_VOTERS]).mark(None) or "."
        values, words = to_numbers(cells, mark)
        n_words = 0 if words is None else count(words)
        stray = self._stray(name, sample, words) if 0 < 2 * n_words <= len(text) else None
        is_scale = n_words >= 3 and _is_scale(text.slice(0, _VOTERS))
        if (5 * n_words <= len(text) and not is_scale) or (n_words == 1 and len(text) > 2):
            whole = are_whole(values)
            zeros = whole and count(pc.match_substring_regex(text, r"^0\d")) > 0
            return Column(name, "number", whole, zeros, stray=stray)
        dates = pc.match_substring_regex(text[:_VOTERS], _DATE)
        return Column(name, "date" if 5 * count(dates) >= 4 * len(dates) else "text", stray=stray)

    def _settle_marks(self, sample: Grid, usual: str | None, *, consult: bool = False) -> None:
        """Finds each column's decimal mark. With ``consult``, other columns settle a doubt."""
        if consult and self._known.decimal_comma:
            usual = None
        is_plain = usual == "." and not any(holds(cells, ",") for cells in sample.columns)
        if self.options.decimal or is_plain:
            self._usual_mark = self.options.decimal or "."
            self._marks = dict.fromkeys(range(len(sample.columns)), self._usual_mark)
            return
        votes = [vote(cells[:_VOTERS]) for cells in sample.columns]
        seen = {v.mark(usual) for v in votes if v.point or v.comma}
        self._usual_mark = seen.pop() if consult and len(seen) == 1 else usual
        marks = {position: v.mark(self._usual_mark) for position, v in enumerate(votes)}
        self._marks = {position: mark for position, mark in marks.items() if mark}

    def _mark(self, name: str, grid: Grid) -> str:
        position = self._positions[name]
        if position in self._marks:
            return self._marks[position]
        cells = grid.columns[position]
        if try_cast(cells, pa.int64()) is not None:
            return "."
        votes = vote(cells)
        if mark := votes.mark(None):
            return self._marks.setdefault(position, mark)
        if doubtful := [cell for cell in votes.doubtful if self._is_doubtful(cell)]:
            line = grid.lines[first(pc.equal(tidy(cells), doubtful[0]))]
            raise ValueError(
                f"{self._at(line)}, column {name!r}: {quoted(doubtful[0])} could have thousands "
                "or decimals; give the decimal mark with --decimal . or --decimal ,"
            )
        return "."

    def _is_doubtful(self, cell: str) -> bool:
        """Programs write ``1.234`` for a fraction, except where semicolons or the model hint at Europe."""
        is_european = self.dialect is not None and (
            self.dialect.delimiter == ";" or self._known.decimal_comma
        )
        return "," in cell or is_european

    def _values(self, name: str, grid: Grid, to: pa.DataType | None, lenient: bool) -> Cells:
        if to == pa.float64():
            return self._numbers(name, grid, lenient)
        cells = self._with_gaps(name, grid)
        if to == pa.int64():
            if (integers := plain_integers(cells)) is None:
                raise NotIntegersError(f"{self.name}: column {name!r} holds more than integers")
            return integers
        if to is not None and pa.types.is_list(to):
            return self._vectors(name, grid)
        text = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.equal(text, ""), None, text)

    def _numbers(self, name: str, grid: Grid, lenient: bool) -> Cells:
        cells = self._with_gaps(name, grid)
        mark = self._marks.get(self._positions[name], ".") if lenient else self._mark(name, grid)
        values, words = to_numbers(cells, mark)
        if words is None:
            values = with_gaps(values, self.options.missing)  # also in the file's own notation: -9.999,0
            if not lenient:
                self._check_percents(name, grid, cells, values)
            return values
        if _are_booleans(text := tidy(cells)):
            return text.cast(pa.bool_()).cast(pa.float64())
        if lenient:
            return values
        raise ValueError(self._stray(name, grid, words))

    def _check_percents(self, name: str, grid: Grid, cells: Cells, values: Cells) -> None:
        """Among percentages, a bare 6.5 would count as 650%. A bare 0.065 is the same either way."""
        is_mixed = holds(cells, "%") and count(pc.match_substring(cells, "%")) > 0
        if not (is_mixed or folded(name) in map(folded, self._known.percents)):
            return
        bare = pc.and_(pc.invert(pc.match_substring(tidy(cells), "%")), pc.greater(pc.abs(values), 1))
        # A whole column of fractions, as a workbook holds them, may have some above 100%.
        if count(bare) > (0 if is_mixed else (len(values) - values.null_count) / 2):
            row = first(bare)
            raise ValueError(
                f"{self._at(grid.lines[row])}, column {name!r}: {quoted(cells[row].as_py().strip())} has no "
                f"% sign, unlike {'others in its column' if is_mixed else 'the cells that the model saw'}; "
                "write the percentages with their sign"
            )

    def _stray(self, name: str, grid: Grid, words: Cells) -> str:
        row = first(words)
        cell = grid.columns[self._positions[name]][row : row + 1]
        problem = f"{self._at(grid.lines[row])}, column {name!r}: {quoted(cell[0].as_py().strip())}"
        if any(to_numbers(cell, mark)[1] is None for mark in ".,"):
            return f"{problem} has another decimal mark than its column; correct it or give --decimal"
        return f"{problem} is not a number; correct it, declare it --missing, or leave the column out"

    def _vectors(self, name: str, grid: Grid) -> Cells:
        text = tidy(grid.columns[self._positions[name]])
        if (vectors := _to_vectors(text)) is not None:
            return vectors
        row = next(row for row in range(len(text)) if _to_vectors(text[row : row + 1]) is None)
        raise ValueError(
            f"{self._at(grid.lines[row])}, column {name!r}: {quoted(text[row].as_py())} "
            "is not a list of numbers"
        )

    def _exact_type(self, name: str, grid: Grid) -> pa.DataType:
        text = self._with_gaps(name, grid)
        if plain_integers(text) is not None:
            return pa.int64()
        if count(pc.match_substring_regex(text, NO_QUANTITY)):
            return pa.string()
        words = to_numbers(text, self._marks.get(self._positions[name], "."))[1]
        return pa.float64() if words is None else pa.string()


def widest(types: Sequence[pa.DataType]) -> pa.DataType:
    return max(types, key=_NARROWEST_FIRST.index)


def _are_counts(cells: Cells) -> bool:
    """Whether the numbers among some words are plain integers, so that 2.0 may stand for 2."""
    numbers = [cell for cell in pc.unique(cells).drop_null().to_pylist() if is_number(cell)]
    return bool(numbers) and plain_integers(pa.array(numbers)) is not None


def _is_scale(text: Cells) -> bool:
    """Whether the cells are a few steps of which some are ranges, such as 0, 1, 2 and 3+."""
    steps = pc.unique(text).drop_null().to_pylist()
    return len(steps) <= _MOST_STEPS and all(is_number(step) or _RANGE.fullmatch(step) for step in steps)


def _are_booleans(text: Cells) -> bool:
    pattern = "(?i)^(true|false)$"
    return every(pc.match_substring_regex(text[:8], pattern)) and every(
        pc.match_substring_regex(text, pattern)
    )


def _to_vectors(text: Cells) -> Cells | None:
    """Cells like ``[0.5, 1]`` as lists, or None if one of them is something else."""
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if not every(pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]"))):
        return None
    parts = pc.split_pattern(pc.utf8_trim(text, "[]"), ",")
    values = try_cast(pc.ascii_trim_whitespace(parts.values), pa.float64())
    if values is None:
        return None
    return pa.ListArray.from_arrays(parts.offsets, values, mask=text.is_null())
