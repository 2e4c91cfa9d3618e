"""Finding the column names among titles, export details, group names and units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from shoal.io.numbers import is_number, is_word

#: All that a blank or separator row is made of.
FILLER = "-=_*+~`|: \t\r\n\x1a\xa0\u3000"
_TELLING_CELLS = 10_000
_EDGE_END = re.compile(r"(source|target|src|dst|from|to|node|vertex|id)[ _]?(id|[12ab])?$", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool = False

    def cell(self, position: int) -> str:
        return self.cells[position].strip() if position < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell.strip()]

    def is_filler(self) -> bool:
        return not "".join(self.cells).strip(FILLER)


class Heading(NamedTuple):
    """What stands above the data."""

    header: Row | None
    skipped: list[Row]  # titles and units
    last_line: int  # the data start after it
    guessed: bool = False  # nothing but the first row's looks tells that it is a header


def find_heading(leading: Sequence[Row], has_header: bool | None, *, at_top: bool) -> Heading:
    """Splits the leading rows into heading and data. ``at_top`` rules out a title."""
    rows = [row for row in leading if not row.is_filler() and not row.comment]
    if not rows:
        return Heading(None, [], 0)
    body = rows[len(rows) // 2 :][-min(40, 5 + _TELLING_CELLS // len(rows[-1].cells)) :]
    used = {position for row in body for position in row.filled()}
    numeric = sorted(position for position in used if _is_numeric(body, position))
    start = next((i for i, row in enumerate(rows) if _is_data(row, numeric, used)), None)

    if start is None:  # only words: the first row that spans the table is all there is to go by
        start = 0 if at_top else next(i for i, row in enumerate(rows) if _spans(row, used))
        if has_header or (has_header is None and not _looks_like_the_rest(rows[start:])):
            guessed = has_header is None and len(rows) > 1 and len(used) == 2
            return Heading(rows[start], rows[:start], rows[start].line, guessed)
        return Heading(None, rows[:start], rows[start].line - 1)

    above = rows[: min(start, 1) if at_top else start]
    wide = [row for row in above if at_top or _spans(row, used)]
    candidates = [row for row in wide if any(is_word(row.cell(position)) for position in numeric)]
    if candidates and has_header is not False:
        header = _best_header(candidates, used)
        units = [row for row in rows[:start] if row.line > header.line and _is_units(row, numeric)]
        units = units if units and units[0].line == header.line + 1 else []
        titles = [row for row in above if row.line < header.line]
        guessed = has_header is None and any(is_number(header.cell(position)) for position in numeric)
        return Heading(header, titles + units[:1], (units[0] if units else header).line, guessed)

    # A first row with gaps is data all the same.
    start = next(
        i for i, row in enumerate(rows) if i == start or row in wide or _is_wordless(row, rows[start])
    )
    top = rows[start]
    if has_header or (has_header is None and _names_are_numbers(rows[start:], numeric)):
        return Heading(top, rows[:start], top.line, guessed=has_header is None)
    comments = [row for row in leading if row.comment and row.line < top.line]
    if has_header is None and comments and _is_commented_header(comments[-1], top):
        return Heading(comments[-1], rows[:start], top.line - 1)
    return Heading(None, rows[:start], top.line - 1)


def _is_numeric(rows: Sequence[Row], position: int) -> bool:
    cells = [row.cell(position) for row in rows]
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _is_data(row: Row, numeric: Sequence[int], used: set[int]) -> bool:
    # Export details, such as "Rows, 150", have a number too, but fill at most two cells.
    n_filled = len(row.filled())
    is_apart = 2 * n_filled <= len(used) or len(row.cells) < len(used) or row.cell(0).endswith(":")
    is_detail = n_filled <= 2 and is_apart and is_word(row.cell(0))
    return _is_numeric([Row(0, [row.cell(position)]) for position in numeric], 0) and not is_detail


def _is_wordless(row: Row, like: Row) -> bool:
    return len(row.cells) == len(like.cells) and not any(map(is_word, row.cells))


def _spans(row: Row, used: set[int]) -> bool:
    """A title fills one cell; a header fills most, if not always the first (an index)."""
    filled = used.intersection(row.filled())
    return 2 * len(filled) >= len(used) and (len(used) == 1 or row.filled() != [min(used)])


def _best_header(candidates: Sequence[Row], used: set[int]) -> Row:
    """The row that names the most columns; among equals, the first of the last paragraph."""

    def names(row: Row) -> int:
        return len({cell for position in used if is_word(cell := row.cell(position))})

    most = max(map(names, candidates))
    best = [row for row in candidates if names(row) == most]
    after_gaps = [row for above, row in pairwise(best) if row.line > above.line + 1]
    return after_gaps[-1] if after_gaps else best[0]


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row.cell(position) for position in numeric]
    words = [cell for cell in cells if is_word(cell)]
    several = len(words) > 1 or (len(words) == len(row.filled()) == 1 and bool(cells))
    return several and not any(map(is_number, cells))


def _names_are_numbers(rows: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the first row is a header like ``country,2019,2020`` or pandas' ``0,1,2``."""
    if len(rows) < 2:
        return False

    def run(row: Row) -> list[int]:
        cells = [cell for position in numeric if is_number(cell := row.cell(position))]
        values = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
        steps = {after - before for before, after in pairwise(values)}
        regular = len(values) == len(cells) and len(steps) == 1 and steps <= {1, -1, 5, 10}
        return values if regular else []

    def rises(row: Row) -> bool:
        cells = [row.cell(position) for position in numeric]
        plain = [float(cell) for cell in cells if re.fullmatch(r"[0-9]+\.?[0-9]*", cell)]
        return len(plain) >= 12 and all(before < after for before, after in pairwise(plain))

    if numeric[0] == 0 and rows[0].cell(0).isidentifier() and is_word(rows[0].cell(0)):
        return True
    if rises(rows[0]) and not any(map(rises, rows[1:20])):  # wavelengths, say
        return True
    values = run(rows[0])
    if not values:
        return False
    below = [row.cell(position) for row in rows[1:20] for position in numeric[-len(values) :]]
    if all(1900 <= value <= 2100 for value in values):
        return not any(re.fullmatch(r"(19|20)\d\d", cell) for cell in below)
    fractions = all(re.search(r"[.,]\d", rows[1].cell(position)) for position in numeric[-2:])
    return values[:2] in ([0, 1], [1, 2]) and not run(rows[1]) and fractions


def _is_commented_header(comment: Row, data: Row) -> bool:
    return len(comment.cells) == len(data.cells) > 1 and all(map(is_word, comment.cells))


def _looks_like_the_rest(rows: Sequence[Row]) -> bool:
    """For a table of words, such as edges between names: whether the first row is data."""
    top = [cell.strip() for cell in rows[0].cells if cell.strip()]
    rest = {cell.strip() for row in rows[1:] if row.cells != rows[0].cells for cell in row.cells}
    if all(_EDGE_END.match(cell) and cell not in rest for cell in top):
        return False
    shapes = {re.sub(r"\d+", "0", cell) for cell in rest}
    return 2 * sum(re.sub(r"\d+", "0", cell) in shapes for cell in top) >= len(top)
