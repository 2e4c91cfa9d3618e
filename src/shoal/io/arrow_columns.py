"""Columns of the formats that have types of their own."""

import pyarrow as pa

from shoal.io.numbers import Cells, are_whole
from shoal.io.table_file import Column


def plain(values: Cells) -> Cells:
    """Decimals and categories as the numbers and texts that they stand for."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_decimal(values.type):
        is_id = values.type.scale == 0 and values.type.precision <= 18
        return values.cast(pa.int64() if is_id else pa.float64())
    return values


def describe(name: str, head: Cells) -> Column:
    """A column that has an Arrow type, from its first values."""
    values = plain(head)
    kind = values.type
    if name.startswith("__index_level_"):  # pandas' row labels
        return Column(name, "other")
    if pa.types.is_floating(kind):
        return Column(name, "number", are_whole(values.cast(pa.float64())))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return Column(name, "number", whole=True)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return Column(name, "text")
    if pa.types.is_temporal(kind):
        return Column(name, "date")
    if pa.types.is_null(kind):
        return Column(name, "empty")
    example = next((value.as_py() for value in values if value.is_valid), None)
    if pa.types.is_struct(kind) and {"size", "indices", "values"} <= set(kind.names):
        width = example["size"] or len(example["values"]) if example else 0
        return Column(name, "sparse" if example and example["size"] else "vector", width=width)
    element = getattr(kind, "value_type", pa.null())
    if pa.types.is_floating(element) or pa.types.is_integer(element):
        return Column(name, "vector", width=len(example or ()))
    return Column(name, "other")
