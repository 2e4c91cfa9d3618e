"""CSV and its relatives: cells separated by commas, semicolons, tabs, bars or spaces."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shoal.io.cells import Grid
from shoal.io.header import Row
from shoal.io.numbers import GAPS, is_number
from shoal.io.sheets import SheetFile
from shoal.io.sources import Location
from shoal.io.table_file import Dialect, ReadOptions
from shoal.io.text import Piece, count_lines, declared_encoding, read_pieces

_DELIMITERS = "\t;|, "  # rarest in running text first, which decides a tie
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMENT_SIGNS = ("#", "%")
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
        self._delimiter = _given_delimiter(options.delimiter) or _find_delimiter(below)
        unspaced = csv.reader(below, delimiter=self._delimiter)
        self._spaced = self._delimiter == " " or any(c.startswith(' "') for row in unspaced for c in row)
        self._learn_comments(_plain_rows(below, self._delimiter))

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
        if not line.startswith(_COMMENT_SIGNS):
            return False
        cells = _cells(line, self._delimiter)
        if len(cells) != self._usual_length:
            return True
        if self._delimiter in " \t" and line[1:2] == " ":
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
                    grid = self._split_quickly(Piece(_single_spaced(piece.text), piece.line))
            yield self._split_carefully(piece) if grid is None else grid

    def _whole_records(self) -> Iterator[Piece]:
        """The text below the heading, in pieces that never end inside quotes."""
        starts = f"{re.escape(self._delimiter)}\r\n" + " " * self._spaced
        quoted = rf'(?<![^{starts}])"(?:[^"]++|"")*+"'
        comment = r"[#%] [^\r\n]*+" if self._delimiter in " \t" else "(?!)"
        record = rf'(?:{comment}|(?:[^"\r\n]++|{quoted}|(?<=[^{starts}])")*+)(?:\r\n?|\n|\Z)'
        records = re.compile(rf"(?:(?!\Z){record})*+")

        text, line = "", self._last_heading_line + 1
        if self._header and not self._header.comment and self._header.line == line - 1:
            line += count_lines("".join(self._header.cells))
        # Each column of a piece costs a few calls, so a wide table takes larger pieces.
        for piece in read_pieces(self.location, self._encoding, scale=min(1 + self._width // 64, 8)):
            if piece.line < line and not text:
                text = piece.text[_offset_of_line(piece.text, line - piece.line) :]
            else:
                text += piece.text
            end = match.end() if '"' in text and (match := records.match(text)) else len(text)
            if end:
                yield Piece(text[:end], line)
                line += count_lines(text[:end])
                text = text[end:]
            if len(text) > _LONGEST_CELL:
                break
        if text:
            raise self._open_quote(line)

    def _open_quote(self, line: int) -> ValueError:
        return ValueError(
            f"{self._at(line)} opens a quote that is not closed; remove it, or the file is cut short"
        )

    def _needs_care(self, text: str) -> bool:
        if '"' in text and self._spaced:
            return True
        return any(
            sign in text and any(map(self._is_comment, re.findall(f"(?<![^\r\n]){sign}[^\r\n]*", text)))
            for sign in _COMMENT_SIGNS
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
        if '"' in text and len(table) < count_lines(text) + (text[-1] not in "\r\n"):
            return None  # cells span lines, so quotes need checking and rows need numbering
        lines = np.arange(len(table)) + piece.line
        return Grid(table.columns, lines, np.full(len(table), self._width))

    def _split_carefully(self, piece: Piece) -> Grid:
        width = self._width
        rows = [row for row in self._split(piece, strict=True) if not row.comment]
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
        for start, stop, cells in _records(lines, self._delimiter, self._spaced, self._is_comment):
            if cells is not None:
                if strict and stop > start + 1:
                    self._check_quotes(lines[start:stop], piece.line + start)
                yield Row(piece.line + start, cells)
            else:
                # Between spaces, any remark of the right length would pass for column names.
                remark = "" if self._delimiter == " " else lines[start].lstrip("#% ")
                yield Row(piece.line + start, _cells(remark, self._delimiter), comment=True)

    def _check_quotes(self, lines: Sequence[str], line: int) -> None:
        """A stray quote swallows the rows up to the next one, which then stands inside a cell."""
        try:
            next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self._open_quote(line) from None


def _given_delimiter(option: str | None) -> str | None:
    delimiter = _SPELLED.get(option or "", option)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise ValueError(f"the delimiter must be one ASCII character, tab or space, not {option!r}")
    return delimiter


def _records(
    lines: Sequence[str], delimiter: str, spaced: bool, is_comment: Callable[[str], bool]
) -> Iterator[tuple[int, int, list[str] | None]]:
    """Each record's first line, the line after it, and its cells; or None for those of a comment."""
    source = (line.replace("\t", " ").strip() + "\n" for line in lines) if delimiter == " " else iter(lines)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=spaced)
    start = comments = 0
    while start < len(lines):
        if is_comment(lines[start]):
            next(source)
            cells, comments = None, comments + 1
        else:
            cells = next(reader)
        yield start, reader.line_num + comments, cells
        start = reader.line_num + comments


def _cells(line: str, delimiter: str) -> list[str]:
    return next(_records([line], delimiter, True, lambda _: False))[2] or []


def _plain_rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """The rows that are surely no comments, or all rows if there are no such."""
    records = _records(lines, delimiter, True, lambda line: line.startswith(_COMMENT_SIGNS))
    return [cells for _, _, cells in records if cells] or [_cells(line, delimiter) for line in lines]


def _find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that gives the most rows the same number of cells."""

    def score(delimiter: str) -> tuple[float, bool]:
        rows = _plain_rows(lines, delimiter)
        length, n_rows = Counter(map(len, rows)).most_common(1)[0]
        if length < 2:
            return 0, False
        numeric = all(is_number(cell) for row in rows[1:][-3:] or rows for cell in row[:20])
        # Names and titles have spaces too, so those separate words only if nothing else does.
        return n_rows / len(rows) / (1 if numeric or delimiter != " " else 3), numeric

    present = [d for d in _DELIMITERS if any(d in line for line in lines)]
    scores = {delimiter: score(delimiter) for delimiter in present}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if present and scores[best][0] else ","


def _has_empty_cell(grid: Grid) -> bool:
    return any(pc.min(pc.binary_length(cells)).as_py() == 0 for cells in grid.columns)


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    for end in "\r\n":
        text = text.replace(f" {end}", end).replace(f"{end} ", end)
    return text.strip(" ")


def _offset_of_line(text: str, line: int) -> int:
    if line == 0:
        return 0
    end = next(islice(re.finditer("\r\n?|\n", text), line - 1, None), None)
    return end.end() if end else len(text)
