"""The columns of a DataFrame that a request needs: choosing, measuring and sending them to Python."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType, UserDefinedType

from shoal.data.layout import Layout, is_number, is_vector
from shoal.data.request import BadRowError, Request, check_width
from shoal.data.spark import jobs
from shoal.data.spark.decoder import better_sparse


@dataclass(frozen=True)
class Census:
    """What one job inside the JVM finds out about the rows."""

    layout: Layout
    #: Each partition that has rows, with its first position and the next one's.
    spans: dict[int, tuple[int, int]]
    n_rows: int
    #: About how much the rows take as Arrow or as blocks, whichever is more.
    n_bytes: int
    any_sparse: bool


class Selection:
    """Settles the layout from the DataFrame's schema alone. Only `census` knows the vectors' width."""

    def __init__(self, frame: DataFrame, request: Request) -> None:
        for name, value in {"sample_weight": request.weight, "y": request.target}.items():
            if not isinstance(value, str | None):
                raise ValueError(
                    f"with Spark, {name} must be the name of a column, not {type(value).__name__}"
                )
        self._request, fields = request, frame.schema.fields
        self._types = {field.name: field.dataType for field in fields}
        examples = [_example(field.dataType, request.n_features or 1) for field in fields]
        head = pa.table(examples, names=[field.name for field in fields])
        self.layout = Layout.of(head, request)
        #: One made-up row of the needed columns.
        self.example = head.select(self.layout.needed)
        features = self.layout.features
        #: The column that holds vectors, if the features are one.
        self.vectors = features[0] if features and is_vector(head[features[0]].type) else None

    def columns(self, any_sparse: bool) -> list[Column]:
        """The needed columns in the form that Arrow carries fastest, under names that need no quoting."""
        columns = [column_named(name) for name in self.layout.needed]
        if self._is_spark_vector:
            parts = _parts(columns[0], self._types[self.layout.needed[0]])
            # Null lists of indices make Spark's Arrow writer ten times slower.
            indices = F.coalesce(parts["indices"], F.array().cast("array<int>")).alias("indices")
            whole = F.struct(parts["size"].alias("size"), indices, parts["values"].alias("values"))
            columns[0] = F.when(parts.isNotNull(), whole) if any_sparse else parts["values"]
        return [column.alias(f"c{number}") for number, column in enumerate(columns)]

    def census(self, frame: DataFrame) -> Census:
        """Count the rows of each partition, and find the width and kind of their vectors."""
        size, n_values = F.lit(None).cast("int"), F.lit(len(self.layout.features))
        if self.vectors:
            values = column_named(self.vectors)
            if self._is_spark_vector:
                parts = _parts(values, self._types[self.vectors])
                size, values = parts["size"], parts["values"]
            n_values = F.array_size(values)
        others = [self._bytes_of(name) for name in self.layout.needed if name not in self._numeric_features]
        measures = frame.groupBy(F.spark_partition_id().alias("partition")).agg(
            F.count(F.lit(1)).alias("n_rows"),
            F.first(F.coalesce(size, n_values)).alias("width"),
            F.sum(F.coalesce(n_values, F.lit(0))).alias("n_values"),
            F.count(size).alias("n_sparse"),
            F.sum(reduce(add, others, F.lit(0).cast("long"))).alias("other_bytes"),
        )
        partitions = sorted(jobs.explained(measures.collect))
        if not partitions:
            raise ValueError("the DataFrame has no rows")
        spans, n_rows = {}, 0
        for each in partitions:
            spans[each.partition] = n_rows, (n_rows := n_rows + each.n_rows)
        width, total = partitions[0].width, sum(each.n_values for each in partitions)
        if self.vectors and not width:
            raise BadRowError(0, self.vectors, "has no vector: it is null or empty")
        check_width(width, self._request)
        any_sparse = any(each.n_sparse for each in partitions)
        sparse = any_sparse and better_sparse(n_rows, width, total)
        schema = replace(self.layout.schema, n_features=width, sparse=sparse)
        n_bytes = 12 * total + 8 * n_rows if sparse else schema.dtype.itemsize * max(total, n_rows * width)
        n_bytes += sum(each.other_bytes for each in partitions)
        return Census(replace(self.layout, schema=schema), spans, n_rows, n_bytes, any_sparse)

    @property
    def _is_spark_vector(self) -> bool:
        return self.vectors is not None and pa.types.is_struct(self.example[self.vectors].type)

    @property
    def _numeric_features(self) -> set[str]:
        return set(self.layout.features) - set(self.layout.schema.text)

    def _bytes_of(self, name: str) -> Column:
        if pa.types.is_primitive(self.example[name].type):
            return F.lit(8)
        return F.coalesce(F.octet_length(column_named(name).cast("string")), F.lit(0)) + 8


def column_named(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it holds."""
    return F.col(f"`{name.replace('`', '``')}`")


def _parts(vector: Column, kind: DataType) -> Column:
    return F.unwrap_udt(vector) if isinstance(kind, UserDefinedType) else vector


def _example(kind: DataType, width: int) -> pa.Array:
    """One value of this Spark type, as zeros where the type has numbers."""
    try:
        arrow_type = to_arrow_type(kind)
    except PySparkTypeError:
        return pa.nulls(1, pa.binary())
    if is_vector(arrow_type) and pa.types.is_struct(arrow_type):
        fields = [(name, arrow_type.field(name).type) for name in ("size", "indices", "values")]
        return pa.array([{"size": width, "indices": [], "values": []}], pa.struct(fields))
    if is_vector(arrow_type):
        return pa.ListArray.from_arrays([0, width], _zeros(arrow_type.value_type, width))
    return _zeros(arrow_type, 1) if is_number(arrow_type) else pa.nulls(1, arrow_type)


def _zeros(kind: pa.DataType, count: int) -> pa.Array:
    return pa.repeat(0.0, count).cast(pa.float64() if pa.types.is_null(kind) else kind)
