"""Numbers as people type them: ``1.234,5``, ``$1,200``, ``(35)``, ``12 %``, ``n/a``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_GAP_WORDS = ["", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "\\N", "NaN", "-nan", "NaT"]
_GAP_WORDS += ["NA", "N/A", "n.a.", "<NA>", "#N/A", "#NA", "null", "(null)", "None"]
_GAP_WORDS += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
GAPS = frozenset(form for word in _GAP_WORDS for form in (word, word.lower(), word.upper()))

_CURRENCIES = "$€£¥₹₩₽₺"
_LOOKALIKES = {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\u2019": "'"}
_LOOKALIKES |= dict.fromkeys("\xa0\u2009\u202f", " ")
_LOOKALIKES |= {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"}  # full width
_LOOKALIKES |= {"\N{FULLWIDTH YEN SIGN}": "¥"}
_TRANSLATION = str.maketrans(_LOOKALIKES)
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]} ']"
    # Groups of three, or of two and then three as in India.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    unit = f"[{_CURRENCIES}]"
    amount = f"(?:{unit} *)?{digits}(?: *(?:%|{unit}))?"
    signed = rf"[-+]? *{amount}|{unit} *[-+]{digits}|(?:{unit} *)?\({amount}\)|{amount}-"
    return f"^(?:{signed}|[-+]?(?i:inf|infinity))$"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_NUMBER = re.compile("|".join(_PATTERNS.values()), re.ASCII)


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(_NUMBER.match(cell.strip().translate(_TRANSLATION)))


def is_word(cell: str) -> bool:
    return cell.strip() not in GAPS and not is_number(cell)


class Votes(NamedTuple):
    """How many cells of a column are numbers only with a decimal point, or only with a comma."""

    point: int
    comma: int
    #: Cells like ``1,234``, which are numbers either way but not the same number.
    doubtful: list[str]

    def mark(self, usual: str | None) -> str | None:
        """The column's decimal mark; doubtful cells side with the file's ``usual`` one."""
        point = self.point + len(self.doubtful) * (usual == ".")
        comma = self.comma + len(self.doubtful) * (usual == ",")
        return usual if point == comma else "." if point > comma else ","


def vote(cells: Cells) -> Votes:
    if not holds(cells, ".,"):
        return Votes(0, 0, [])
    text = tidy(cells).drop_null()
    marked = text.filter(pc.match_substring_regex(text, "[.,]"))
    point, comma = (pc.match_substring_regex(marked, _PATTERNS[mark]) for mark in ".,")
    doubtful = marked.filter(pc.and_(point, comma))
    votes = Votes(count(point) - len(doubtful), count(comma) - len(doubtful), doubtful.to_pylist())
    # A few numbers among words say nothing about the file.
    return votes if 2 * count(pc.or_(point, comma)) > len(marked) else Votes(0, 0, [])


@cache
def _gaps() -> pa.Array:
    return pa.array(GAPS)


def tidy(cells: Cells) -> Cells:
    """Cells without surrounding spaces, with gaps as nulls and look-alike signs in ASCII."""
    text = pc.utf8_trim_whitespace(cells)
    text = pc.if_else(pc.is_in(text, _gaps()), None, text)
    if not every(pc.string_is_ascii(text)):
        seen = text.filter(pc.match_substring_regex(text, f"[{''.join(_LOOKALIKES)}]"))
        for odd in _LOOKALIKES.keys() & set("".join(seen.to_pylist())):
            text = pc.replace_substring(text, odd, _LOOKALIKES[odd])
    return text


def with_gaps(cells: Cells, missing: Sequence[str] | None) -> Cells:
    """Text or numbers, with a null for each of the user's own marks for no value, such as -999."""
    if not missing:
        return cells
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        marks = (re.escape(mark) + "([.,]0*)?" * is_number(mark) for mark in missing)
        found = pc.match_substring_regex(cells, rf"^\s*({'|'.join(marks)})\s*$", ignore_case=True)
    elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        kind = pa.float32() if cells.type == pa.float32() else pa.float64()
        found = pc.is_in(cells.cast(kind, safe=False), numbers_among(missing).cast(kind))
    else:
        return cells
    return pc.if_else(found, None, cells)


def numbers_among(marks: Sequence[str]) -> pa.Array:
    return to_numbers(pa.array(marks, pa.string()), ".")[0].drop_null()


def to_numbers(cells: Cells, mark: str) -> tuple[Cells, Cells | None]:
    """The cells as float64, and which of them (if any) are words. Gaps and words become null."""
    if (values := _plain_numbers(cells, mark)) is not None:
        return values, None
    if (values := _plain_numbers(text := tidy(cells), mark)) is not None:
        return values, None

    valid = pc.match_substring_regex(text, _PATTERNS[mark])
    text = pc.if_else(valid, text, None)
    digits = pc.utf8_trim(text, _CURRENCIES + "+-()% ")
    for group in _OTHER_MARK[mark] + " '":
        digits = pc.replace_substring(digits, group, "")
    values = _with_point(digits, mark).cast(pa.float64())
    values = pc.if_else(pc.match_substring_regex(text, r"^\D*[-(]|-$"), pc.negate(values), values)
    values = pc.if_else(pc.match_substring(text, "%"), pc.divide(values, 100.0), values)
    return values, None if every(valid) else pc.invert(valid).fill_null(False)


def _plain_numbers(cells: Cells, mark: str) -> Cells | None:
    """The quick way, for digits with a sign and a decimal mark, and cells with nothing at all."""
    if mark == "," and holds(cells, "."):
        return None
    if pc.min(lengths := pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(lengths.cast(pa.bool_()), cells, None)
    return try_cast(_with_point(cells, mark), pa.float64())


def plain_integers(cells: Cells) -> Cells | None:
    """The cells as int64, if each is just what printing that integer gives; so not 007."""
    if (integers := try_cast(cells, pa.int64())) is None:
        cells = tidy(cells)
        if (integers := try_cast(cells, pa.int64())) is None:
            return None
    padded = count(pc.starts_with(cells, "0")) > count(pc.equal(cells, "0"))
    return None if padded or (holds(cells, "-") and count(pc.starts_with(cells, "-0"))) else integers


def raw_bytes(text: pa.Array) -> memoryview:
    """All the characters of an array of strings, without a copy."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return memoryview(data or b"")[ends[text.offset] : ends[text.offset + len(text)]]


def holds(cells: Cells, characters: str) -> bool:
    """Whether any cell may hold one of these ASCII characters; far quicker than asking each cell."""
    data = b"".join(raw_bytes(chunk) for chunk in chunks(cells) if len(chunk))
    return any(character in data for character in characters.encode())


def chunks(cells: Cells) -> list[pa.Array]:
    return cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]


def _with_point(text: Cells, mark: str) -> Cells:
    return text if mark == "." else pc.replace_substring(text, ",", ".")


def try_cast(cells: Cells, to: pa.DataType) -> Cells | None:
    try:
        cells[:64].cast(to)  # Arrow is slow to fail on a long column
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def are_whole(values: Cells) -> bool:
    return every(pc.or_(pc.equal(pc.floor(values), values), pc.is_nan(values)))


def count(mask: Cells) -> int:
    return int(pc.sum(mask, min_count=0).as_py())


def every(mask: Cells) -> bool:
    return bool(pc.all(mask, min_count=0).as_py())


def first(mask: Cells) -> int:
    return int(pc.index(mask, True).as_py())
