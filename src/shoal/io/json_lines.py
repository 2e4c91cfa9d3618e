"""JSON Lines: one object a line, whose keys are the columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.io.cells import CellFile, Grid
from shoal.io.sources import Location
from shoal.io.table_file import ReadOptions
from shoal.io.text import declared_encoding, read_pieces

# Numbers stay text, so that they are typed by the same rules as the cells of any other table.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)

NumberedLines = list[tuple[int, str]]


class JsonLinesFile(CellFile):
    accepts = frozenset({"encoding"})

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        self._encoding = declared_encoding(location, options.encoding)
        start = list(islice(self._lines(), 2))
        self.complete = len(start) < 2
        lines = start[0] if start else []
        records = self._records(lines)
        self._keys = list(dict.fromkeys(chain.from_iterable(records)))
        self._sample = self._grid(lines, records)
        self._settle_marks(self._sample, ".")
        self._describe({key: position for position, key in enumerate(self._keys)}, self._sample)

    def verbatim(self) -> Iterator[pa.Table]:
        for lines in self._lines():
            yield pa.table({"json": pa.array([text for _, text in lines], pa.string())})

    def _grids(self) -> Iterator[Grid]:
        self.location.check_unchanged()
        yield self._sample
        for lines in () if self.complete else islice(self._lines(), 1, None):
            records = self._records(lines)
            for key in sorted(set(chain.from_iterable(records)).difference(self._keys)):
                self.note(f"the key {key!r} is not a column, since none of the first lines has it")
            yield self._grid(lines, records)

    def _lines(self) -> Iterator[NumberedLines]:
        for piece in read_pieces(self.location, self._encoding):
            lines = enumerate(map(str.strip, piece.lines()), piece.line)
            yield [(number, text) for number, text in lines if text]

    def _records(self, lines: NumberedLines) -> list[dict[str, Any]]:
        records = []
        for number, text in lines:
            try:
                record = _DECODER.decode(text)
            except (json.JSONDecodeError, RecursionError) as error:
                record, problem = None, f" ({getattr(error, 'msg', 'it is nested too deeply')})"
            else:
                problem = ""
            if not isinstance(record, dict):
                raise ValueError(
                    f"{self._at(number)} is not a whole JSON object{problem}; "
                    "shoal reads JSON Lines, which has one object on each line"
                )
            records.append(record)
        return records

    def _grid(self, lines: NumberedLines, records: Sequence[dict[str, Any]]) -> Grid:
        columns = []
        for key in self._keys:
            values = [record.get(key) for record in records]
            try:
                columns.append(pa.array(values, pa.string()))
            except pa.ArrowTypeError:
                texts = [_text(v, line, key) for v, (_, line) in zip(values, lines, strict=True)]
                columns.append(pa.array(texts, pa.string()))
        numbers = np.array([number for number, _ in lines], np.int64)
        return Grid(columns, numbers, np.full(len(lines), len(columns)))


def _text(value: Any, line: str, key: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list) and len(value) > 8 and set(map(type, value)) == {str}:
        # An embedding: far quicker than decoding the line again with its numbers as numbers.
        for separator in (", ", ","):
            if (text := f"[{separator.join(value)}]") in line:
                return text
    return json.dumps(json.loads(line, strict=False)[key], ensure_ascii=False)
