"""Numbers and names as a reader would write them."""

import math
import unicodedata
from collections.abc import Sequence


def amount(value: float, digits: int = 3) -> str:
    """A value to about `digits` figures. Whole digits are never rounded away, so a year stays a year."""
    if math.isnan(value):
        return "–"
    size = abs(value)
    if size >= 1e15 or 0 < size < 1e-4:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(size)), 0) if size else 0
    text = f"{value + 0.0:{',' if size >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def percent(share: float) -> str:
    """A share, which reads as 0% or 100% only if it is."""
    if math.isnan(share):
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1 - 1e-12:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.9905 < share <= 0.999 else f"{share:.0%}"


def counted(count: float, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{tally(count)} {noun}{'' if count == 1 else 's'}"


def tally(count: float) -> str:
    """A count of rows, or a total of their weights."""
    return f"{count:,.0f}" if count >= 100 else amount(count)


def listed(items: Sequence[object]) -> str:
    """Such as "a, b and c"."""
    words = [str(item) for item in items]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def width(text: str) -> int:
    """The room that text takes, in Latin letters. A Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def narrowed(text: object, most: int) -> str:
    """`shortened` to the room of `most` Latin letters."""
    return next(line for count in range(most, 0, -1) if width(line := shortened(text, count)) <= most)


def shortened(text: object, most: int = 60) -> str:
    """One printable line of at most `most` characters."""
    line = "".join(each if each.isprintable() else " " for each in str(text)[: most + 1])
    return line if len(line) <= most else line[: most - 1] + "…"
