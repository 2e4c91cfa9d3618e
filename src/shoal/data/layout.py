"""From Arrow tables to blocks: the one conversion that tables in memory, files and Spark share."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.request import BadRowError, Request, Schema, check_block, check_width, working_type
from shoal.data.rows import Rows
from shoal.data.sparse import SparseRows
from shoal.io.notation import Notation
from shoal.io.numbers import with_gaps


@dataclass(frozen=True)
class Layout:
    """Which columns of a table are what. It is small, picklable and holds no data.

    Features are numeric columns, or one column of vectors. A vector is a list of numbers, or a sparse struct
    of `size`, `indices` and `values`, in which a null `size` marks a row with all its values listed.
    """

    schema: Schema
    features: tuple[str, ...]
    weight: str | None
    target: str | None
    carried: tuple[str, ...]
    allow_nan: bool
    #: What stood for no value in the table that a model was fitted on.
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, head: pa.Table, request: Request) -> "Layout":
        """Settle the layout from the table's first rows; one is enough."""
        weight, target = (
            name if isinstance(name, str) else None for name in (request.weight, request.target)
        )
        carried = tuple(head.column_names) if request.carry == "all" else request.carry
        features = _choose_features(head, request, others={weight, target, *carried})
        _require_columns(head, [*features, *carried, *filter(None, (weight, target))])
        if weight and not is_number(kind := head.schema.field(weight).type):
            raise ValueError(f"column {weight!r} holds {kind} values, so it cannot be the weight")
        kinds = [head.schema.field(name).type for name in features]
        text: tuple[str, ...] = ()
        if len(features) == 1 and is_vector(kinds[0]):
            n_features, dtype = _vector_shape(head[features[0]], features[0])
        else:
            text = tuple(name for name, kind in zip(features, kinds, strict=True) if not is_number(kind))
            for name in text:
                _check_text_feature(name, head.schema.field(name).type, request)
            n_features = len(features)
            dtype = working_type(*(_numpy_type(kind) for kind in kinds if is_number(kind)))
        check_width(n_features, request)
        sparse = len(kinds) == 1 and pa.types.is_struct(kinds[0])
        schema = Schema(n_features, dtype, sparse, features, text, weighted=request.weight is not None)
        schema = replace(schema, notation=Notation(codes=text) if text else None)
        carried = tuple(dict.fromkeys(carried + text))
        missing = request.notation.missing if request.notation else ()
        return cls(schema, features, weight, target, carried, request.allow_nan, missing)

    @property
    def needed(self) -> list[str]:
        """The columns that `block` reads."""
        return list(dict.fromkeys([*self.features, *self.carried, *filter(None, (self.weight, self.target))]))

    def block(self, table: pa.Table | pa.RecordBatch, start: int) -> Block:
        """Convert and check some rows, the first of which has the position `start`."""
        block = Block(
            self._rows(table, start),
            start,
            _numbers(table[self.weight], np.dtype(np.float64)) if self.weight else None,
            _whole(table[self.target]).to_numpy(zero_copy_only=False) if self.target else None,
            {name: with_gaps(_whole(table[name]), self.missing) for name in self.carried},
        )
        return check_block(block, self.schema, self.allow_nan)

    def _rows(self, table: pa.Table | pa.RecordBatch, start: int) -> Rows:
        if len(self.features) == 1 and is_vector(table[self.features[0]].type):
            return self._vectors(_whole(table[self.features[0]]), start)
        # Filling columns and turning the result over is kinder to the cache than filling strided rows.
        columns = np.empty((len(self.features), table.num_rows), self.schema.dtype)
        for values, name in zip(columns, self.features, strict=True):
            cells = with_gaps(table[name], self.missing)
            values[:] = np.nan if name in self.schema.text else _numbers(cells, self.schema.dtype)
        return DenseRows(columns.T)

    def _vectors(self, column: pa.Array, start: int) -> Rows:
        name, width = self.features[0], self.schema.n_features
        if column.null_count:
            raise BadRowError(
                start + pc.index(column.is_null(), True).as_py(), name, "has no vector: it is null"
            )
        lists = column.field("values") if self.schema.sparse else column
        counts = pc.list_value_length(lists).fill_null(0).to_numpy()
        sizes = column.field("size").fill_null(-1).to_numpy() if self.schema.sparse else counts
        lengths = np.where(sizes < 0, counts, sizes)
        if (lengths != width).any():
            row = int(np.argmax(lengths != width))
            raise BadRowError(start + row, name, f"has a vector of {lengths[row]} values, not {width}")
        values = _numbers(lists.flatten(), self.schema.dtype)
        if not self.schema.sparse:
            return DenseRows(values.reshape(len(column), width))
        indices = column.field("indices").flatten().to_numpy()
        if (sizes < 0).any():
            listed, given, indices = np.repeat(sizes < 0, counts), indices, np.empty(len(values), np.int32)
            indices[listed], indices[~listed] = np.tile(np.arange(width), np.count_nonzero(sizes < 0)), given
        return SparseRows.checked(values, indices, np.r_[0, np.cumsum(counts)], width, start)


def is_number(kind: pa.DataType) -> bool:
    tests = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_boolean,
        pa.types.is_decimal,
        pa.types.is_null,
    )
    return any(test(kind) for test in tests)


def is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return {"size", "indices", "values"} <= {field.name for field in kind}
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and is_number(kind.value_type)


def _choose_features(head: pa.Table, request: Request, others: set[str | None]) -> tuple[str, ...]:
    if request.carry == "all":
        return ()
    if request.columns is not None:
        return request.columns
    names = [name for name in head.column_names if name not in others]
    vectors = [field.name for field in head.schema if field.name in names and is_vector(field.type)]
    if "features" in vectors or len(vectors) == 1:
        return ("features",) if "features" in vectors else (vectors[0],)
    if not names:
        raise ValueError("the table has no column to use as a feature")
    return tuple(names)


def _require_columns(head: pa.Table, names: list[str]) -> None:
    counts = Counter(head.column_names)
    for name in names:
        if counts[name] > 1:
            raise ValueError(f"the table has {counts[name]} columns named {name!r}; rename all but one")
        if counts[name] == 0:
            shown = ", ".join(map(repr, head.column_names[:20])) + (", ..." if len(counts) > 20 else "")
            raise ValueError(f"the table has no column {name!r}; its columns are {shown}")


def _check_text_feature(name: str, kind: pa.DataType, request: Request) -> None:
    if is_vector(kind):
        raise ValueError(f"column {name!r} holds vectors, so it must be the only feature column")
    if not request.allow_text or pa.types.is_nested(kind):
        raise ValueError(f"column {name!r} holds {kind} values, not numbers; leave it out or encode it")


def _vector_shape(column: pa.ChunkedArray, name: str) -> tuple[int, np.dtype]:
    first = column[0].as_py()
    if not first:
        raise BadRowError(0, name, "has no vector: it is null or empty")
    if isinstance(first, dict):
        values = column.type.field("values").type
        return first["size"] or len(first["values"]), working_type(_numpy_type(values.value_type))
    return len(first), working_type(_numpy_type(column.type.value_type))


def _numpy_type(kind: pa.DataType) -> np.dtype:
    if pa.types.is_floating(kind):
        return np.dtype(f"float{kind.bit_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"int{kind.bit_width}")
    return np.dtype(bool if pa.types.is_boolean(kind) else np.float64)


def _numbers(column: pa.Array | pa.ChunkedArray, dtype: np.dtype) -> np.ndarray:
    """A numeric column in the working type, with NaN for null."""
    if not pa.types.is_floating(column.type):
        column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    return column.to_numpy(zero_copy_only=False).astype(dtype, copy=False)


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of plain values: each block would otherwise have a dictionary of its own."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column
