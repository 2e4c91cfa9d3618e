"""Reading a text file in large pieces that end where a line does."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import NamedTuple

from shoal.io.sources import Location

PIECE_BYTES = 1 << 20
_LONGEST_LINE = 256 << 20


class Piece(NamedTuple):
    text: str
    line: int  # of its start, from 1

    def lines(self) -> list[str]:
        """The lines with their ends. Unlike ``splitlines``, this splits only at CR and LF."""
        return io.StringIO(self.text, newline="").readlines()


def declared_encoding(location: Location, encoding: str | None) -> str:
    """The encoding that the user gave, else the one that a byte-order mark gives, else UTF-8."""
    with location.open() as stream:
        marked = json.detect_encoding(stream.read(4))
    return encoding if encoding and marked != "utf-8-sig" else marked


def read_pieces(location: Location, encoding: str, scale: float = 1) -> Iterator[Piece]:
    line = 1
    with location.open() as stream:
        reader = io.TextIOWrapper(stream, encoding, newline="")
        try:
            while text := reader.read(max(int(PIECE_BYTES * scale), 500)) + (
                rest := reader.readline(_LONGEST_LINE)
            ):
                if len(rest) == _LONGEST_LINE:
                    raise ValueError(
                        f"{location.name} has a line of over {_LONGEST_LINE >> 20} MB, so it is no table"
                    )
                yield Piece(text, line)
                line += count_lines(text)
        except UnicodeError:
            raise ValueError(
                f"{location.name} is not {encoding.removesuffix('-sig')} text; save it as UTF-8, "
                "or give its encoding, such as --encoding cp1252 (Western) or gb18030 (Chinese)"
            ) from None


def count_lines(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns
