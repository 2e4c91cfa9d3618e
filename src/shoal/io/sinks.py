"""Writing Arrow batches as text, JSON Lines, LIBSVM, Parquet, a workbook or a NumPy matrix."""

from __future__ import annotations

import codecs
import datetime
import json
import math
import re
import tempfile
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.io.numbers import count, holds, raw_bytes
from shoal.io.table_file import Dialect

# What a spreadsheet would run. Negative numbers, telephone numbers and @names only look like it.
_FORMULA = r"^\s*(=.*\S|@.*[(|!]|[-+].*([A-Za-z_]\w*\(|[|!&*^=]|[^eE]\+)|[-+]\$?[A-Za-z]{1,3}\$?\d+\s*$)"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_text(
    stream: IO[bytes], batches: Iterable[pa.Table], dialect: Dialect, header: Sequence[str]
) -> int:
    """Write delimited text, and return how many cells were kept from becoming formulas."""
    encode = codecs.getincrementalencoder(dialect.encoding)().encode
    formulas = 0

    def write(columns: list[pa.Array], always_quoted: Iterable[bool]) -> None:
        nonlocal formulas
        cells = []
        for column, always in zip(columns, always_quoted, strict=True):
            text, escaped = _without_formulas(_as_text(column, dialect))
            cells.append(_quote(text, dialect, always, alone=len(columns) == 1))
            formulas += escaped
        cells[-1] = pc.binary_join_element_wise(cells[-1], dialect.newline, "")
        data = raw_bytes(pc.binary_join_element_wise(*cells, dialect.delimiter))
        stream.write(data if dialect.encoding == "utf-8" else encode(str(data, "utf-8")))

    if header:
        write([pa.array([name]) for name in header], [dialect.quoted_header] * len(header))
    for batch in batches:
        if len(batch):
            columns = [column.combine_chunks() for column in batch.columns]
            write(columns, (name in dialect.quoted for name in batch.column_names))
    return formulas


def _as_text(values: pa.Array, dialect: Dialect) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    kind = values.type
    if pa.types.is_nested(kind):
        values = pa.array([None if v is None else _json(v) for v in values.to_pylist()], pa.string())
    elif "binary" in str(kind) or pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        values = pa.array([None if v is None else _plain(v) for v in values.to_pylist()], pa.string())
    text = values.cast(pa.string())
    if pa.types.is_floating(kind):
        text = pc.if_else(pc.equal(text, "nan"), None, text)
    text = text.fill_null("nan" if dialect.delimiter == " " and pa.types.is_primitive(kind) else "")
    has_fraction = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return pc.replace_substring(text, ".", ",") if has_fraction and dialect.decimal == "," else text


def _without_formulas(text: pa.Array) -> tuple[pa.Array, int]:
    if not holds(text, "=@(|!&*^+$") and np.frombuffer(raw_bytes(text), np.uint8).max(initial=0) < ord("A"):
        return text, 0
    runs = pc.match_substring_regex(text, f"(?s){_FORMULA}")
    if not (n_formulas := count(runs)):
        return text, 0
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text), n_formulas


def _quote(text: pa.Array, dialect: Dialect, always: bool, alone: bool) -> pa.Array:
    special = dialect.delimiter + '"\r\n' + "\t" * (dialect.delimiter == " ")
    # Between spaces, or alone on its line, an empty cell would vanish.
    vanishes = (alone or dialect.delimiter == " ") and pc.min(pc.binary_length(text)).as_py() == 0
    if not (always or vanishes or holds(text, special)):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    pattern = f"[{re.escape(special)}]" + "|^$" * vanishes
    return quoted if always else pc.if_else(pc.match_substring_regex(text, pattern), quoted, text)


def write_json_lines(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    for batch in batches:
        _write_lines(stream, map(_json, batch.to_pylist()))


def extend_json_lines(stream: IO[bytes], batches: Iterable[pa.Table], keys: Sequence[str] | None) -> None:
    """Add the other columns to the JSON objects in the first, which are cut down to ``keys``."""

    def extended(text: str, added: dict[str, Any]) -> str:
        if keys is not None:
            record = json.loads(text, strict=False)
            return _json({key: record[key] for key in keys if key in record} | added)
        head = text[:-1].rstrip()
        return f"{head}{', ' * (head != '{')}{_json(added)[1:]}"

    for batch in batches:
        _write_lines(stream, map(extended, batch[0].to_pylist(), batch.remove_column(0).to_pylist()))


def extend_libsvm(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    """The format has no room for more columns, so they go in each line's comment."""
    for batch in batches:
        rows = zip(batch[0].to_pylist(), batch.remove_column(0).to_pylist(), strict=True)
        _write_lines(
            stream,
            (f"{line} # " + " ".join(f"{k}={_json(v)}" for k, v in added.items()) for line, added in rows),
        )


def _write_lines(stream: IO[bytes], lines: Iterable[str]) -> None:
    stream.write("".join(f"{line}\n" for line in lines).encode())


def _plain(value: Any) -> Any:
    """A value that JSON has no type for."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() else float(value)
    return value.hex() if isinstance(value, bytes) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def _json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError:  # JSON has no NaN or infinity
        return _ENCODER.encode(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def write_parquet(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    batches = iter(batches)
    head = next(batches).replace_schema_metadata()
    # A dictionary seldom pays for measurements, and trying one takes most of the time.
    repetitive = [field.name for field in head.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(stream, head.schema, use_dictionary=repetitive) as writer:
        # Each row group adds every column to the footer, which is held in memory until the end.
        group_bytes = min(max(head.num_columns << 16, 8 << 20), 64 << 20)
        held, held_bytes = [head], head.nbytes
        for batch in batches:
            if held_bytes >= group_bytes:
                writer.write_table(pa.concat_tables(held))
                held, held_bytes = [], 0
            held.append(batch if batch.schema == head.schema else batch.cast(head.schema))
            held_bytes += batch.nbytes
        writer.write_table(pa.concat_tables(held))


def write_npy(stream: IO[bytes], batches: Iterable[pa.Table]) -> None:
    """One float64 matrix, with the columns side by side."""
    n_rows = 0
    for number, batch in enumerate(batches):
        matrix = np.column_stack([_matrix(name, batch[name].combine_chunks()) for name in batch.column_names])
        header = {"descr": matrix.dtype.str, "fortran_order": False, "shape": (0, matrix.shape[1])}
        if number == 0:
            np.lib.format.write_array_header_1_0(stream, header)
        stream.write(matrix.tobytes())
        n_rows += len(matrix)
    stream.seek(0)  # NumPy pads a header so that the count of rows can grow
    np.lib.format.write_array_header_1_0(stream, header | {"shape": (n_rows, matrix.shape[1])})


def _matrix(name: str, values: pa.Array) -> np.ndarray:
    try:
        flat = values.flatten() if pa.types.is_nested(values.type) else values
        numbers = flat.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, AttributeError):
        raise ValueError(
            f"column {name!r} does not fit in a .npy matrix of numbers; "
            "write .csv or .parquet, or choose other columns with --keep"
        ) from None
    return np.asarray(numbers).reshape(len(values), -1 if len(values) else 1)


def write_workbook(stream: IO[bytes], header: Sequence[str], batches: Iterable[list[list[Any]]]) -> None:
    """Write batches that hold a list of Python values for each column."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(prefix="shoal-") as folder:
        book = Workbook(stream, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        styles = {
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
        }
        for column, name in enumerate(header):
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            sheet.write_string(0, column, name)
        sheet.freeze_panes(1, 0)
        rows = (row for columns in batches for row in zip(*columns, strict=True))
        for number, row in enumerate(rows, 1):
            check_sheet_size(number + 1, len(row))
            for column, value in enumerate(row):
                if value is not None and value != "":
                    _write_cell(sheet, number, column, value, styles)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    if n_rows > _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise ValueError(
            f"a sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; "
            "write .csv or .parquet instead"
        )


def _write_cell(sheet: Any, row: int, column: int, value: Any, styles: dict[type, Any]) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, float | Decimal) and math.isnan(value):
        return
    elif (isinstance(value, float | Decimal) and math.isfinite(value)) or (
        isinstance(value, int) and abs(value) < 10**15
    ):
        sheet.write_number(row, column, value)
    elif (style := next((s for kind, s in styles.items() if isinstance(value, kind)), None)) and (
        getattr(value, "tzinfo", None) is None and getattr(value, "year", 1901) > 1900
    ):
        sheet.write_datetime(row, column, value, style)
    else:
        text = _json(value) if isinstance(value, list | dict) else str(_plain(value))
        if len(text) > _CELL_CHARACTERS:
            raise ValueError(
                f"row {row + 1} has a text of {len(text):,} characters, and a cell holds "
                f"{_CELL_CHARACTERS:,}; write .csv or .parquet instead"
            )
        sheet.write_string(row, column, text)  # never a formula or a link
