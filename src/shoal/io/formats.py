"""The formats that shoal reads, and how it tells them apart."""

from __future__ import annotations

import importlib
import re
from typing import NamedTuple

from shoal.io.sources import Location
from shoal.io.table_file import TableFile


class Format(NamedTuple):
    name: str
    reader: str  # a TableFile, imported only when it is needed
    start: bytes  # a pattern for the file's first bytes, which outranks the suffix
    suffixes: tuple[str, ...]

    def load(self) -> type[TableFile]:
        module, _, name = self.reader.rpartition(".")
        reader: type[TableFile] = getattr(importlib.import_module(f"shoal.io.{module}"), name)
        return reader


_BOM = rb"(\xef\xbb\xbf)?"
# A label and index:value pairs; a lone pair of two digits may be a time of day.
_PAIR = rb"[ \t]++(qid|\d++):[-+\w.]++"
_LIBSVM = (
    _BOM
    + rb"(\s*+(#.*+|[-+\d.]++[ \t]*+[\r\n]))*+\s*+[-+\d.,]++"
    + rb"(?![ \t]+\d\d?:\d\d[ \t]*[\r\n])(%s)++[ \t]*+([#\r\n]|\S*\Z)" % _PAIR
)

TEXT = Format("text", "delimited.DelimitedFile", rb"(?!)", (".csv", ".tsv", ".tab"))
FORMATS = [
    Format("Parquet", "parquet.ParquetFile", rb"PAR1[\x00\x15\x19]", (".parquet", ".pq")),
    Format(".npy", "npy.NpyFile", rb"\x93NUMPY", (".npy",)),
    Format("Excel", "workbook.WorkbookFile", rb"PK\x03\x04|\xd0\xcf\x11\xe0", (".xlsx", ".xlsm", ".ods")),
    Format("JSON Lines", "json_lines.JsonLinesFile", _BOM + rb'\s*\{\s*"', (".jsonl", ".ndjson", ".json")),
    Format("LIBSVM", "libsvm.LibsvmFile", _LIBSVM, (".libsvm", ".svm", ".svmlight")),
    Format("SequenceFile", "sequencefile.table.VectorFile", rb"SEQ[\x01-\x08]", (".seq",)),
    TEXT,
]  # fmt: skip


def format_of(location: Location) -> Format:
    with location.open() as stream:
        start = stream.read(1 << 16)
    by_start = (known for known in FORMATS if re.match(known.start, start))
    by_suffix = (known for known in FORMATS if location.suffix in known.suffixes)
    return next(by_start, None) or next(by_suffix, TEXT)
