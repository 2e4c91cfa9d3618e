"""From the Arrow batches that Spark sends to blocks, and from a row function's outputs back to Arrow."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.layout import Layout

_ALWAYS_DENSE_COLUMNS = 64
_DENSE_SHARE = 0.25


def better_sparse(n_rows: int, n_features: int, n_values: int) -> bool:
    """Spark stores a vector sparsely wherever that saves a byte, which says little about speed."""
    return n_features > _ALWAYS_DENSE_COLUMNS and n_values < _DENSE_SHARE * n_rows * n_features


@dataclass(frozen=True)
class Decoder:
    """Reads the columns `layout.needed`, in that order and under any names."""

    layout: Layout
    #: Whether each batch of `Vector`s may be dense or sparse as suits it, whatever the layout says.
    either_kind: bool = False

    def block(self, batch: pa.Table, start: int) -> Block:
        table = batch.rename_columns(self.layout.needed)
        features = self.layout.features
        if not features or not pa.types.is_struct(table[features[0]].type):
            return self.layout.block(table, start)
        vectors, sparse = table[features[0]], self.layout.schema.sparse
        values = pc.struct_field(vectors, "values")
        if self.either_kind:
            n_values = pc.sum(pc.list_value_length(values)).as_py() or 0
            sparse = better_sparse(len(table), self.layout.schema.n_features, n_values)
        if not sparse and pc.struct_field(vectors, "size").null_count == len(table):
            return self._layout(sparse=False).block(table.set_column(0, features[0], values), start)
        block = self._layout(sparse=True).block(table, start)
        return block if sparse else replace(block, rows=DenseRows(block.rows.to_dense()))

    def _layout(self, sparse: bool) -> Layout:
        return replace(self.layout, schema=replace(self.layout.schema, sparse=sparse))


def to_struct(outputs: dict[str, np.ndarray]) -> pa.StructArray:
    """A row function's outputs as one column, with a list of doubles where a row has several values."""
    return pa.StructArray.from_arrays([_to_arrow(output) for output in outputs.values()], list(outputs))


def _to_arrow(output: np.ndarray) -> pa.Array:
    if output.ndim == 1:
        # Spark has no unsigned integers.
        return pa.array(output.astype(np.int64) if output.dtype.kind == "u" else output)
    offsets = np.arange(len(output) + 1, dtype=np.int32) * output.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(output, np.float64).reshape(-1))
