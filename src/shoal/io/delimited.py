"""CSV and its relatives: cells separated by commas, semicolons, tabs, bars or spaces."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shoal.io.cells import Grid
from shoal.io.header import Row
from shoal.io.numbers import GAPS, holds, is_number, is_word
from shoal.io.sheets import SheetFile
from shoal.io.sources import Location
from shoal.io.splitting import (
    COMMENT_SIGNS,
    complete_records,
    find_delimiter,
    given_delimiter,
    offset_of_line,
    plain_rows,
    requoted,
    single_spaced,
    split_line,
    split_records,
)
from shoal.io.table_file import Dialect, ReadOptions
from shoal.io.text import Piece, count_lines, declared_encoding, read_pieces

_LONGEST_CELL = 32 << 20
_LEADING_ROWS = 300


class DelimitedFile(SheetFile):
    accepts = frozenset({"encoding", "delimiter", "skip", "header", "decimal"})
    dialect: Dialect

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        csv.field_size_limit(max(csv.field_size_limit(), 2 * _LONGEST_CELL))
        self._encoding = declared_encoding(location, options.encoding)
        lines = self._leading_lines()
        below = [line for line in lines[options.skip or 0 :] if line.strip()][:_LEADING_ROWS]
        self._delimiter = given_delimiter(options.delimiter) or find_delimiter(below)
        unspaced = csv.reader(below, delimiter=self._delimiter)
        self._spaced = self._delimiter == " " or any(c.startswith(' "') for row in unspaced for c in row)
        self._learn_comments(plain_rows(below, self._delimiter))

        newline = re.search("\r\n?|\n", "".join(lines[:1]) + "\n")
        self.dialect = Dialect(self._delimiter, newline[0] if newline else "\n", self._encoding)
        leading = list(islice(self._split(Piece("".join(lines), 1)), (options.skip or 0) + 5000))
        self._find_table(leading, "." if self._delimiter == "," else None, consult=True)
        self._learn_habits(lines)

    def _leading_lines(self) -> list[str]:
        lines: list[str] = []
        for piece in read_pieces(self.location, self._encoding, scale=1 / 4):
            lines += piece.lines()
            if len(lines) >= (self.options.skip or 0) + 40:
                break
        if sum(line.count("\0") for line in lines[:8]) > 8 + sum(map(len, lines[:8])) // 4:
            raise ValueError(f"{self.name} is not text, nor in another format that shoal reads")
        return lines

    def _learn_comments(self, rows: Sequence[list[str]]) -> None:
        """``#`` starts a comment, unless the first column holds cells like ``#1001``."""
        self._usual_length = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        numbers = sum(is_number(row[0]) for row in rows if row)
        self._starts_with_number = 2 * numbers >= len(rows) and numbers > 0

    def _is_comment(self, line: str) -> bool:
        if not line.startswith(COMMENT_SIGNS):
            return False
        cells = split_line(line, self._delimiter)
        is_remark = line[1:2] in (" ", "#")
        if len(cells) != self._usual_length and (is_remark or len(cells) == 1 or self._delimiter == " "):
            return True
        if is_remark and (self._delimiter == " " or (self._delimiter == "\t" and all(map(is_word, cells)))):
            return True
        # A column may be called # or %, and a cell may be #N/A.
        return self._starts_with_number and cells[0] not in GAPS and len(cells[0]) > 1

    def _learn_habits(self, lines: Sequence[str]) -> None:
        """What output should copy: the decimal mark, and quotes where none are needed."""
        delimiter = re.escape(self._delimiter)
        cell = re.compile(rf'(?:^|{delimiter})(")?(?(1)(?:[^"]|"")*"?)[^{delimiter}]*')

        def in_quotes(line: int) -> list[bool]:
            return [bool(quote) for quote in cell.findall(lines[line - 1])]

        rows = [in_quotes(line) for line in self._sample.lines[:20] if line <= len(lines)]
        quoted = (name for name, p in self._positions.items() if all(any(r[p : p + 1]) for r in rows))
        self.dialect = replace(
            self.dialect,
            decimal=self._usual_mark or ".",
            quoted_header=self._header is not None and all(in_quotes(self._header.line)),
            quoted=frozenset(quoted if rows else ()),
        )

    def _all_rows(self) -> Iterator[Grid]:
        for piece in self._whole_records() if self._width else ():
            grid = None
            if not self._needs_care(piece.text):
                grid = self._split_quickly(piece)
                if self._delimiter == " " and (grid is None or "\t" in piece.text or _has_empty_cell(grid)):
                    grid = self._split_quickly(Piece(single_spaced(piece.text), piece.line))
            yield self._split_carefully(piece) if grid is None else grid

    def _whole_records(self) -> Iterator[Piece]:
        """The text below the heading, in pieces that never end inside quotes."""
        records = complete_records(self._delimiter, self._spaced)
        text, line = "", self._last_heading_line + 1
        if self._header and not self._header.comment and self._header.line == line - 1:
            line += count_lines("".join(self._header.cells))
        # Each column of a piece costs a few calls, so a wide table takes larger pieces.
        for piece in read_pieces(self.location, self._encoding, scale=min(1 + self._width // 64, 8)):
            if piece.line < line and not text:
                text = piece.text[offset_of_line(piece.text, line - piece.line) :]
            else:
                text += piece.text
            end = match.end() if '"' in text and (match := records.match(text)) else len(text)
            if end:
                yield Piece(requoted(text[:end]) if self._delimiter == "\t" else text[:end], line)
                line += count_lines(text[:end])
                text = text[end:]
            if len(text) > _LONGEST_CELL and self._delimiter == "\t":
                yield Piece(requoted(text), line)
                text, line = "", line + count_lines(text)
            elif len(text) > _LONGEST_CELL:
                break
        if text and self._delimiter != "\t":
            raise self._open_quote(line)
        if text:
            yield Piece(requoted(text), line)

    def _open_quote(self, line: int) -> ValueError:
        return ValueError(
            f"{self._at(line)} opens a quote that is not closed; remove it, or the file is cut short"
        )

    def _needs_care(self, text: str) -> bool:
        if '"' in text and self._spaced:
            return True
        return any(
            sign in text and any(map(self._is_comment, re.findall(f"(?<![^\r\n]){sign}[^\r\n]*", text)))
            for sign in COMMENT_SIGNS
        )

    def _split_quickly(self, piece: Piece) -> Grid | None:
        """Arrow's reader, which needs every row to have the same number of cells."""
        text = piece.text
        names = [str(position) for position in range(self._width)]
        data = pa.py_buffer(text.encode())
        try:
            table = pyarrow.csv.read_csv(
                data,
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        starts = np.arange(len(table))
        if '"' in text and len(table) < count_lines(text) + (text[-1] not in "\r\n"):
            breaks = np.zeros_like(starts)
            for cells in table.columns:
                if holds(cells, "\r\n"):
                    breaks += pc.count_substring_regex(cells, "\r\n?|\n").to_numpy()
            starts, lines = starts + np.cumsum(breaks) - breaks, piece.lines()
            for row in np.flatnonzero(breaks):
                self._check_quotes(
                    lines[starts[row] : starts[row] + breaks[row] + 1], piece.line + starts[row]
                )
        return Grid(table.columns, starts + piece.line, np.full(len(table), self._width))

    def _split_carefully(self, piece: Piece) -> Grid:
        width = self._width
        records = list(self._split(piece, strict=True))
        rows = [row for row in records if not row.comment]
        if len(rows) < len(records):
            self.note("skipped comment lines (starting with # or %) among the rows")
        lengths = [len(row.cells) for row in rows]
        for i in np.flatnonzero(np.array(lengths) != width):
            cells = rows[i].cells
            if not "".join(cells[width:]).strip():
                lengths[i] = min(lengths[i], width)
            cells[:] = (cells + [""] * width)[:width]
        columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * width
        return Grid(
            [pa.array(column, pa.string()) for column in columns],
            np.array([row.line for row in rows], np.int64),
            np.array(lengths, np.int64),
        )

    def _split(self, piece: Piece, *, strict: bool = False) -> Iterator[Row]:
        lines = piece.lines()
        for start, stop, cells in split_records(lines, self._delimiter, self._spaced, self._is_comment):
            if cells is not None:
                if strict and stop > start + 1:
                    self._check_quotes(lines[start:stop], piece.line + start)
                yield Row(piece.line + start, cells)
            else:
                # Between spaces, any remark of the right length would pass for column names.
                remark = "" if self._delimiter == " " else lines[start].lstrip("#% ")
                yield Row(piece.line + start, split_line(remark, self._delimiter), comment=True)

    def _check_quotes(self, lines: Sequence[str], line: int) -> None:
        """A stray quote swallows the rows up to the next one, which then stands inside a cell."""
        try:
            next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self._open_quote(line) from None


def _has_empty_cell(grid: Grid) -> bool:
    return any(pc.min(pc.binary_length(cells)).as_py() == 0 for cells in grid.columns)
