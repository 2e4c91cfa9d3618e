"""LIBSVM text: ``label index:value ...`` on each line, read as a label and a sparse vector."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.io.numbers import are_whole, every, first, try_cast
from shoal.io.sources import Location
from shoal.io.table_file import Column, NotIntegersError, ReadOptions, TableFile, quoted
from shoal.io.text import Piece, declared_encoding, read_pieces

_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)"
_LARGEST_INDEX = 2**31 - 2


class _Rows(NamedTuple):
    lines: np.ndarray  # (n,) numbers in the file
    text: pa.Array  # (n,) without comments
    labels: pa.Array  # (n,) as typed; null where a line has none
    indptr: np.ndarray  # (n + 1,)
    indices: np.ndarray  # as typed
    values: pa.Array  # still text

    def line_of(self, entry: int) -> int:
        return int(self.lines[np.searchsorted(self.indptr, entry, side="right") - 1])


class LibsvmFile(TableFile):
    accepts = frozenset({"encoding"})
    named = False

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        self._encoding = declared_encoding(location, options.encoding)
        head = next(read_pieces(location, self._encoding, scale=1 / 16), Piece("", 1))
        labels = try_cast(self._parse(head).labels, pa.float64())
        self.columns = [
            Column("label", "text") if labels is None else Column("label", "number", are_whole(labels)),
            Column("features", "sparse", width=options.n_features or 0),
        ]

    @classmethod
    def settle(cls, files: Sequence[Location], options: ReadOptions) -> ReadOptions:
        """Any one file may lack the first or the last feature, so all of them are looked at."""
        if options.index_base is not None and options.n_features is not None:
            return options
        lowest, highest = 1, 0
        for location in files:
            for rows in cls(location, options)._rows():
                lowest = rows.indices.min(initial=lowest)
                highest = rows.indices.max(initial=highest)
        base = int(lowest) if options.index_base is None else options.index_base
        width = options.n_features or max(int(highest) + 1 - base, 1)
        return replace(options, index_base=base, n_features=width)

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        return self.batches(dict.fromkeys(names))

    def batches(
        self, types: Mapping[str, pa.DataType | None], *, lenient: bool = False
    ) -> Iterator[pa.Table]:
        for rows in self._rows():
            yield pa.table(
                {
                    n: self._labels(rows, to) if n == "label" else self._vectors(rows)
                    for n, to in types.items()
                }
            )

    def exact_types(self, names: Sequence[str], *, leading: bool = False) -> list[pa.DataType]:
        labels = (self._labels(rows, pa.float64()) for rows in islice(self._rows(), 1 if leading else None))
        whole = all(try_cast(some, pa.int64()) is not None for some in labels)
        return [pa.int64() if whole else pa.float64()] * len(names)

    def verbatim(self) -> Iterator[pa.Table]:
        return (pa.table({"line": rows.text}) for rows in self._rows())

    def locate(self, row: int) -> str:
        for rows in self._rows():
            if row < len(rows.lines):
                return f"{self.name}, line {rows.lines[row]}"
            row -= len(rows.lines)
        return self.name

    def _rows(self) -> Iterator[_Rows]:
        return map(self._parse, read_pieces(self.location, self._encoding))

    def _parse(self, piece: Piece) -> _Rows:
        text = pa.array(piece.lines(), pa.string())
        if "#" in piece.text:
            text = pc.replace_substring_regex(text, "#.*", "")
        text = pc.ascii_trim_whitespace(text)
        kept = np.flatnonzero(pc.binary_length(text).to_numpy())
        lines, text = kept + piece.line, text.take(kept)

        bare = pc.replace_substring_regex(text, r"\sqid:\S+", "") if "qid:" in piece.text else text
        words = pc.ascii_split_whitespace(bare)
        starts, words = words.offsets.to_numpy(), words.values
        labels = words.take(starts[:-1])
        has_label = ~pc.match_substring(labels, ":").to_numpy(zero_copy_only=False)
        is_entry = np.ones(len(words), bool)
        is_entry[starts[:-1][has_label]] = False
        indptr = starts - np.concatenate([[0], np.cumsum(has_label)])
        entries = words.filter(is_entry)
        halves = pc.split_pattern(entries, ":").values
        paired = every(pc.equal(pc.count_substring(entries, ":"), 1))
        at = np.arange(0, len(halves), 2)
        indices = try_cast(halves.take(at), pa.uint32()) if paired else None

        rows = _Rows(lines, text, pc.if_else(has_label, labels, None), indptr, at, halves)
        if indices is None:
            entry = first(pc.invert(pc.match_substring_regex(entries, r"^\d{1,9}:[^:]*$")))
            raise self._error(rows, entry, f"{quoted(entries[entry].as_py())} is not index:value")
        return rows._replace(indices=indices.to_numpy().astype(np.int64), values=halves.take(at + 1))

    def _labels(self, rows: _Rows, to: pa.DataType | None) -> pa.Array:
        if to is None:
            return rows.labels
        if (labels := try_cast(rows.labels, pa.float64())) is None:
            row = _first_word(rows.labels)
            raise ValueError(
                f"{self.name}, line {rows.lines[row]}: the label "
                f"{quoted(rows.labels[row].as_py())} is not a number, as those above are"
            )
        if (narrowed := try_cast(labels, to)) is None:
            raise NotIntegersError(f"{self.name}: the labels are not all integers")
        return narrowed

    def _vectors(self, rows: _Rows) -> pa.Array:
        base, width = self.options.index_base or 0, self.columns[1].width
        if (values := try_cast(rows.values, pa.float64())) is None:
            entry = _first_word(rows.values)
            raise self._error(rows, entry, f"{quoted(rows.values[entry].as_py())} is not a number")
        indices = rows.indices - base
        if (outside := np.flatnonzero((indices < 0) | (indices >= min(width, _LARGEST_INDEX)))).size:
            raise self._error(
                rows,
                outside[0],
                f"index {rows.indices[outside[0]]} is outside this data's "
                f"{width} features, which run from {base} to {base + width - 1}",
            )
        keys = np.repeat(np.arange(len(rows.lines)), np.diff(rows.indptr)) * width + indices
        if (np.diff(keys) <= 0).any():
            order = np.argsort(keys, kind="stable")
            if (twice := order[1:][np.diff(keys[order]) == 0]).size:
                raise self._error(rows, twice[0], f"index {rows.indices[twice[0]]} appears twice")
            indices, values = indices[order], values.take(order)
        offsets = pa.array(rows.indptr, pa.int32())
        fields = {
            "size": pa.array(np.full(len(rows.lines), width, np.int32)),
            "indices": pa.ListArray.from_arrays(offsets, pa.array(indices.astype(np.int32))),
            "values": pa.ListArray.from_arrays(offsets, values),
        }
        return pa.StructArray.from_arrays(list(fields.values()), list(fields))

    def _error(self, rows: _Rows, entry: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {rows.line_of(entry)}: {problem}")


def _first_word(text: pa.Array) -> int:
    return first(pc.invert(pc.match_substring_regex(text, f"(?i)^{_NUMBER}$")))
