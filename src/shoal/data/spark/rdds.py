"""RDDs of vectors, of labelled points and of edges, as DataFrames; and row functions over RDDs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from shoal.data.block import RowFunction
from shoal.data.layout import Layout
from shoal.data.request import Request
from shoal.data.spark import jobs
from shoal.data.spark.decoder import Decoder
from shoal.data.spark.tasks import Annotate

_BATCH_ROWS = 4096
_VECTOR = pa.struct(
    [("size", pa.int32()), ("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float64()))]
)
_NO_INDICES = np.empty(0, np.int32)


def to_frame(rdd: Any, request: Request) -> DataFrame:
    """The columns `features` and `label` or, where every column is carried, `src`, `dst` and `weight`."""
    if request.carry == "all":
        schema = _edge_schema(rdd)
    else:
        schema = pa.schema([("features", _VECTOR), ("label", pa.float64())])
    # Whole Arrow batches cross into the JVM far faster than pickled rows.
    packed = SparkSession(rdd.context).createDataFrame(
        rdd.mapPartitions(jobs.shipped(_Pack(schema))), "binary"
    )
    return packed.mapInArrow(jobs.shipped(_unpack), from_arrow_schema(schema))


def _edge_schema(rdd: Any) -> pa.Schema:
    first = rdd.take(1)
    if not first:
        raise ValueError("the RDD has no rows")
    if not isinstance(first[0], tuple | list) or len(first[0]) not in (2, 3):
        raise ValueError(f"an edge is (source, target) or (source, target, similarity), not {first[0]!r}")
    ids = pa.string() if isinstance(first[0][0], str) else pa.int64()
    return pa.schema([("src", ids), ("dst", ids), ("weight", pa.float64())][: len(first[0])])


@dataclass(frozen=True)
class _Pack:
    schema: pa.Schema

    def __call__(self, items: Iterator[Any]) -> Iterator[bytes]:
        for some in _batches(items):
            if "features" in self.schema.names:
                columns: Any = [vector_column(some), [getattr(item, "label", None) for item in some]]
            else:
                columns = list(zip(*some, strict=True))
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, self.schema) as stream:
                stream.write_batch(pa.record_batch(columns, self.schema))
            yield sink.getvalue().to_pybytes()


def _unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch.column(0):
            yield from pa.ipc.open_stream(packed.as_buffer())


def _batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    items = iter(items)
    while some := list(islice(items, _BATCH_ROWS)):
        yield some


def vector_column(items: list[Any]) -> pa.StructArray:
    """Spark's vectors or labelled points, sequences of numbers, or SciPy's sparse vectors, as one column."""
    sizes, indices, values = zip(*map(_vector_parts, items), strict=True)
    fields = [pa.array(sizes, pa.int32()), _lists(indices, np.int32), _lists(values, np.float64)]
    return pa.StructArray.from_arrays(fields, fields=list(_VECTOR), mask=pa.array([x is None for x in items]))


def _vector_parts(item: Any) -> tuple[int | None, Any, Any]:
    vector = getattr(item, "features", item)
    if hasattr(vector, "tocoo"):
        entries = vector.reshape(1, -1).tocoo()
        return entries.shape[1], entries.col, entries.data
    if hasattr(vector, "indices"):
        return vector.size, vector.indices, vector.values
    if hasattr(vector, "toArray"):
        return None, _NO_INDICES, vector.toArray()
    values = np.asarray(() if vector is None else vector, np.float64)
    if values.ndim != 1:
        raise ValueError(f"each row of the RDD must be a vector or a list of numbers, not {item!r}")
    return None, _NO_INDICES, values


def _lists(arrays: tuple[np.ndarray, ...], dtype: Any) -> pa.ListArray:
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate(arrays).astype(dtype, copy=False))


def vector_outputs(items: list[Any], request: Request, function: RowFunction) -> dict[str, np.ndarray]:
    table = pa.table({"features": vector_column(items)})
    layout = Layout.of(table, replace(request, columns=None, allow_text=False))
    return Annotate(Decoder(layout, either_kind=True), function).outputs(table)


@dataclass(frozen=True)
class AnnotateVectors:
    """Map vectors to a row function's output, or to a tuple of its outputs."""

    request: Request
    function: RowFunction

    def __call__(self, items: Iterator[Any]) -> Iterator[Any]:
        for some in _batches(items):
            outputs = vector_outputs(some, self.request, self.function).values()
            columns = [output.tolist() if output.ndim == 1 else output for output in outputs]
            yield from zip(*columns, strict=True) if len(columns) > 1 else columns[0]
