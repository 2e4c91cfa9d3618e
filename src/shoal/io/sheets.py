"""Tables laid out for people, in text or in a workbook: only some of their rows are data."""

from __future__ import annotations

import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.io.cells import CellFile, Grid
from shoal.io.header import FILLER, Row, find_heading
from shoal.io.numbers import Cells, chunks, is_number, is_word, to_numbers
from shoal.io.table_file import bare_names, free_name, quoted
from shoal.io.totals import TOTAL, Subtotals, rounds_to, stands_out

_STATISTIC = re.compile(r"(average|avg|mean|median|min(imum)?|max(imum)?|count|std ?(dev)?|平均值?):?", re.I)
_LONGEST_FOOTER = 20


class SheetFile(CellFile):
    """Leaves out titles, separators, repeated headers, footnotes and a total row."""

    @abstractmethod
    def _all_rows(self) -> Iterator[Grid]:
        """Every row after line ``_last_heading_line``, padded or cut to ``_width`` cells."""

    def _find_table(self, leading: Sequence[Row], mark: str | None, *, consult: bool) -> None:
        header = self._find_header(leading)
        self._has_subtotals = False
        start = list(islice(self._body(), 2)) or [self._empty_grid()]
        self._settle_marks(start[0], mark, consult=consult)
        self._numeric = [self._is_numeric(start[0], p) for p in range(self._width)]
        if self.named and self._shows_subtotals(start[0]):
            self._has_subtotals = True
            start = list(islice(self._body(), 2))
        self.complete = len(start) == 1
        self._sample = self._without_footer(start[0]) if self.complete else start[0]
        self._last: Grid | None = None

        typed = [Row(0, header).cell(position) for position in range(self._width)]
        blank = [
            not typed[position] and _blank(cells).all() for position, cells in enumerate(self._sample.columns)
        ]
        # A separator at the end of each line, or a margin, makes no column.
        end = max((position + 1 for position in range(self._width) if not blank[position]), default=0)
        self._unused = range(end, self._width)
        shown = [p for p in range(end) if not (blank[p] and self.named and self.complete)]
        names = _tidy_names(typed, shown) if self.named else bare_names(len(shown))
        if self.named:
            self.headings = {n: header[p] for n, p in zip(names, shown, strict=True) if p < len(header)}
        self._describe(dict(zip(names, shown, strict=True)), self._sample)
        self._ragged = self.named and np.count_nonzero(self._sample.lengths <= max(shown, default=0)) > 1

    def _find_header(self, leading: Sequence[Row]) -> list[str]:
        skip = self.options.skip
        leading = [row for row in leading if row.line > (skip or 0)]
        heading = find_heading(leading, self.options.header, at_top=skip is not None)
        self._last_heading_line = max(heading.last_line, skip or 0)
        self._header = heading.header
        self.named = heading.header is not None
        if heading.skipped:
            lines = ", ".join(str(row.line) for row in heading.skipped[:8])
            plural = "s" * (len(heading.skipped) > 1)
            self.note(
                f"skipped {self.line_word}{plural} {lines} above the data "
                f"({quoted(_text(heading.skipped[0].cells))})"
            )
        header = heading.header.cells if heading.header else []
        if heading.guessed:
            self.note(f"took {quoted(_text(header))} as column names; if it is data, give --no-header")

        data = [row for row in leading if row.line > self._last_heading_line]
        data = [row for row in data if not row.comment and not row.is_filler()]
        usual = Counter(len(row.cells) for row in data).most_common(1)[0][0] if data else 0
        if header and usual == len(header) + 1 and all(row.cells[-1].strip() for row in data):
            header = self._with_row_names(header, data[0])
        if not header and usual == 2 and heading.skipped:
            self._refuse_split_decimals(heading.skipped[-1], data)
        self._width = max(len(header), usual)
        return header

    def _refuse_split_decimals(self, title: Row, data: Sequence[Row]) -> None:
        """One column of decimal commas looks like a title over two columns of whole numbers."""
        guessed_commas = self.dialect and self.dialect.delimiter == "," and not self.options.delimiter
        is_adjacent = len(title.cells) == 1 and title.line + 1 == data[0].line
        if guessed_commas and is_adjacent and all(row.cells[-1].isdecimal() for row in data):
            raise ValueError(
                f"{self.name} is one column with decimal commas, or two columns under a title; "
                f"give --delimiter ';' for the first, or --skip {title.line} for the second"
            )

    def _with_row_names(self, header: list[str], row: Row) -> list[str]:
        """R writes no heading over its row names. Any other extra cell is a stray separator."""
        if self.dialect and self.dialect.delimiter == "," and is_number(row.cells[-1]):
            raise ValueError(
                f"{self._at(row.line)} has {len(row.cells)} cells, but the header has "
                f"{len(header)}; if numbers have decimal commas, give --delimiter ';'"
            )
        return ["", *header]

    def _grids(self) -> Iterator[Grid]:
        self.location.check_unchanged()
        yield self._checked(self._sample)
        if self.complete:
            return
        grids = islice(self._body(), 1, None)
        held = next(grids)
        for grid in grids:
            yield self._checked(held)
            held = grid
        if self._last is None:
            self._last = self._without_footer(held)
        yield self._checked(self._last)

    def _body(self) -> Iterator[Grid]:
        """The rows that hold something. The last grid is long enough to hold a whole footer."""
        held = None
        grids = map(self._without_filler, self._all_rows())
        for grid in self._without_subtotals(grids) if self._has_subtotals else grids:
            if held is not None and min(len(held), len(grid)) <= _LONGEST_FOOTER:
                grid = _joined(held, grid)
            elif held is not None:
                yield held
            held = grid
        if held is not None:
            yield held

    def _shows_subtotals(self, leading: Grid) -> bool:
        """Looking for them takes time, so it is done only where the leading rows have two or more."""
        subtotals = Subtotals(self._numeric, self._floats)
        return len(subtotals.called_so(leading)) > 1 and len(subtotals.among(leading)) > 1

    def _without_subtotals(self, grids: Iterator[Grid]) -> Iterator[Grid]:
        subtotals, first = Subtotals(self._numeric, self._floats), None
        for grid in grids:
            if rows := subtotals.among(grid):
                first = first or grid.lines[rows[0]]
                self.note(f"left out the subtotals and totals, such as {self.line_word} {first}")
            yield grid.take(np.delete(np.arange(len(grid)), rows))

    def _empty_grid(self) -> Grid:
        nothing = np.zeros(0, np.int64)
        return Grid([pa.array([], pa.string())] * self._width, nothing, nothing)

    def _without_filler(self, grid: Grid) -> Grid:
        """Drops blank and separator rows, and the headers of files that were pasted together."""
        header = self._header.cells if self._header else []
        filler = repeated = np.ones(len(grid), bool)
        for position, cells in enumerate(grid.columns):
            if filler.any():
                filler = filler & _mask(pc.equal(pc.utf8_ltrim(cells, FILLER), ""))
            if repeated.any() and position < len(header):
                name = header[position]
                repeated = repeated & _mask(pc.is_in(cells, pa.array([name, "\ufeff" + name])))
        is_text = any(map(is_word, header))  # a header of numbers may well equal a row
        dropped = filler | repeated if is_text else filler
        return grid.take(np.flatnonzero(~dropped)) if dropped.any() else grid

    def _checked(self, grid: Grid) -> Grid:
        """Refuses rows whose cells may have slipped into the wrong columns."""
        lengths = grid.lengths
        for position in self._unused:
            lengths = np.where(_blank(grid.columns[position]), lengths, self._width + 1)
        if (long := np.flatnonzero(lengths > self._width)).size:
            raise ValueError(
                f"{self._at(grid.lines[long[0]])} has more cells than the table's "
                f"{len(self.columns)} columns; put a cell that holds the separator in quotes, "
                "or give --delimiter or --skip"
            )
        needed = max(self._positions.values(), default=-1) + 1
        if not (short := np.flatnonzero(lengths < needed)).size:
            return grid
        for row in short:
            if not self._ragged and (not self.named or any(self._numeric[lengths[row] :])):
                raise ValueError(
                    f"{self._at(grid.lines[row])} has {lengths[row]} of the table's {needed} "
                    "cells; a separator is missing, or the file is cut short"
                )
        self.note("some rows end early; their last cells count as empty")
        return grid

    def _is_numeric(self, grid: Grid, position: int) -> bool:
        values, words = to_numbers(grid.columns[position][:200], self._marks.get(position, "."))
        return len(values) - values.null_count > (0 if words is None else _mask(words).sum())

    def _without_footer(self, grid: Grid) -> Grid:
        end = len(grid)
        while end > max(1, len(grid) - _LONGEST_FOOTER) and self._may_be_footnote(grid, end - 1):
            end -= 1
        if self.named and end > 2 and self._is_total(grid, end - 1):
            self.note(f"left out {self.line_word} {grid.lines[end - 1]}, a total of the rows above")
            footnotes, end = end, end - 1
        else:
            starts = (row for row in range(end, len(grid)) if self._is_set_apart(grid, row))
            footnotes = end = next(starts, len(grid))
        if footnotes < len(grid):
            text = quoted(_text(grid.row(footnotes)))
            self.note(f"skipped the text from {self.line_word} {grid.lines[footnotes]} on ({text})")
        return grid if end == len(grid) else grid.take(np.arange(end))

    def _may_be_footnote(self, grid: Grid, row: int) -> bool:
        filled = [cell for cell in grid.row(row) if cell.strip()]
        few = len(filled) <= (2 if self._width > 3 else 1) and self._width > 1
        is_statistic = self.named and bool(filled and _STATISTIC.fullmatch(filled[0].strip()))
        return is_statistic or (few and all(map(is_word, filled)))

    def _is_set_apart(self, grid: Grid, row: int) -> bool:
        """Tells a footnote from a customer of whom only the name is known."""
        cell = grid.row(row)[0].strip()
        breaks = sum(above.count("\n") for above in grid.row(row - 1))
        after_gap = grid.lines[row] > grid.lines[row - 1] + breaks + 1
        is_remark = grid.lengths[row] == 1 and not cell.isalnum()
        return bool(after_gap or is_remark or (self._numeric[0] and is_word(cell)))

    def _is_total(self, grid: Grid, row: int) -> bool:
        cells = grid.row(row)
        labelled = any(TOTAL.match(cell) for cell in cells[:3])
        positions = [p for p, cell in enumerate(cells) if self._numeric[p] and is_number(cell)]
        values = {p: self._floats(grid.columns[p], p) for p in positions}
        if self.complete:
            sums = {p: np.nansum(values[p][:row]) for p in positions}
        elif labelled or any(stands_out(values[p][: row + 1]) for p in positions):
            sums = {p: -np.nansum(values[p][row:]) for p in positions}
            for earlier in self._body():
                for p in positions:
                    sums[p] += np.nansum(self._floats(earlier.columns[p], p))
        else:
            return False

        adds_up = {p for p in positions if rounds_to(sums[p], values[p][row], cells[p], row)}
        telling = [p for p in adds_up if sums[p] and np.count_nonzero(values[p][:row]) > 2 - labelled]
        if labelled:  # beside its sums, such a row often has averages
            if not telling and any(TOTAL.fullmatch(cell.strip(" :")) for cell in cells[:3]):
                self.note(
                    f"{self.line_word} {grid.lines[row]} is called a total, but is none; it counts as data"
                )
            return bool(telling)
        has_blank = not all(cell.strip() for cell in cells)
        by_chance = len(telling) == 1 and row < 10 and not has_blank
        return bool(telling) and len(adds_up) == len(positions) and not by_chance

    def _floats(self, cells: Cells, position: int) -> np.ndarray:
        values = to_numbers(cells, self._marks.get(position, "."))[0]
        floats = np.asarray(values.to_numpy(zero_copy_only=False))
        return np.where(np.isinf(floats), np.nan, floats)


def _tidy_names(typed: Sequence[str], positions: Sequence[int]) -> list[str]:
    taken: set[str] = set()
    names = (unicodedata.normalize("NFC", " ".join(typed[p].split())) for p in positions)
    return [
        free_name(name or f"column {position + 1}", taken)
        for name, position in zip(names, positions, strict=True)
    ]


def _joined(head: Grid, tail: Grid) -> Grid:
    pairs = zip(head.columns, tail.columns, strict=True)
    return Grid(
        [pa.chunked_array(chunks(a) + chunks(b), pa.string()) for a, b in pairs],
        np.concatenate([head.lines, tail.lines]),
        np.concatenate([head.lengths, tail.lengths]),
    )


def _text(cells: Sequence[str]) -> str:
    return " ".join(cell.strip() for cell in cells if cell.strip())


def _mask(flags: Cells) -> np.ndarray:
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)


def _blank(cells: Cells) -> np.ndarray:
    return _mask(pc.equal(pc.utf8_trim_whitespace(cells), ""))
