"""Splitting text into records and cells, and finding what separates them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from shoal.io.numbers import is_number

_DELIMITERS = "\t;|, "  # rarest in running text first, which decides a tie
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
COMMENT_SIGNS = ("#", "%")
_IN_QUOTES = r'"(?:[^"]++|"")*+"'
_TAB_CELL_IN_QUOTES = re.compile(rf'(?<![^\t\r\n])(?:{_IN_QUOTES}(?![^\t\r\n])|("[^\t\r\n]*))')


def complete_records(delimiter: str, spaced: bool) -> re.Pattern[str]:
    """Matches a text's records up to one whose quotes are still open."""
    starts = f"{re.escape(delimiter)}\r\n" + " " * spaced
    quoted = _IN_QUOTES
    if delimiter == "\t":
        quoted = rf"(?:{quoted}(?![^\t\r\n])|(?={quoted})[^\t\r\n]++)"
    comment = r"[#%] [^\r\n]*+" if delimiter in " \t" else "(?!)"
    cells = rf'(?:[^"\r\n]++|(?<![^{starts}]){quoted}|(?<=[^{starts}])")*+'
    return re.compile(rf"(?:(?!\Z)(?:{comment}|{cells})(?:\r\n?|\n|\Z))*+")


def requoted(text: str) -> str:
    """Many programs put no quotes around tab-separated cells, so one that does not enclose a cell is text."""

    def mend(cell: re.Match[str]) -> str:
        return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]

    return _TAB_CELL_IN_QUOTES.sub(mend, text) if '"' in text else text


def given_delimiter(option: str | None) -> str | None:
    delimiter = _SPELLED.get(option or "", option)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise ValueError(f"the delimiter must be one ASCII character, tab or space, not {option!r}")
    return delimiter


def split_records(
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


def split_line(line: str, delimiter: str) -> list[str]:
    return next(split_records([line], delimiter, True, lambda _: False))[2] or []


def plain_rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """The rows that are surely no comments, or all rows if there are no such."""
    records = split_records(lines, delimiter, True, lambda line: line.startswith(COMMENT_SIGNS))
    return [cells for _, _, cells in records if cells] or [split_line(line, delimiter) for line in lines]


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that gives the most rows the same number of cells."""

    def score(delimiter: str) -> tuple[float, bool]:
        rows = plain_rows(lines, delimiter)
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


def single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    for end in "\r\n":
        text = text.replace(f" {end}", end).replace(f"{end} ", end)
    return text.strip(" ")


def offset_of_line(text: str, line: int) -> int:
    if line == 0:
        return 0
    end = next(islice(re.finditer("\r\n?|\n", text), line - 1, None), None)
    return end.end() if end else len(text)
