"""Telling what a user passed, and opening arrays and tables that are in memory."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from shoal.data.block import Block, RowFunction
from shoal.data.dataset import Source
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset, Reader
from shoal.data.request import Request, Schema, check_block, check_width, working_type
from shoal.data.sparse import SparseRows

_READY = (np.ndarray, np.memmap, scipy.sparse.csr_array, scipy.sparse.csr_matrix)


def as_source(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if isinstance(X, str | os.PathLike):
        raise ValueError(f"X is a path, not data; to read files, pass shoal.scan({os.fspath(X)!r})")
    if _package(X, "pyspark"):
        from shoal.data.spark.source import SparkSource

        return SparkSource(X)
    if type(X).__name__ == "LazyFrame":
        raise ValueError("X is a lazy frame; pass X.collect(), or read its files with shoal.scan")
    return _InMemory(X)


def _package(X: Any, name: str) -> bool:
    """Whether X is a frame or an RDD of that package, told without importing it."""
    return any(
        kind.__module__.partition(".")[0] == name and kind.__name__ in ("DataFrame", "RDD")
        for kind in type(X).__mro__
    )


class _InMemory(Source):
    def __init__(self, X: Any) -> None:
        self._X = X

    def open(self, request: Request) -> MemoryDataset:
        X, columns = self._X, None
        if is_pandas := _package(X, "pandas"):
            X, columns = _from_pandas(X, request)
        if hasattr(X, "__arrow_c_stream__") and not hasattr(X, "dtype"):
            read, n_rows, n_bytes, schema = _table_reader(X, request)
            if is_pandas and columns is None and not schema.text:
                schema = replace(schema, columns=None)
        else:
            read, n_rows, n_bytes, schema = _matrix_reader(X, request, columns)
        weight = _per_row(request.weight, n_rows, "sample_weight", np.float64)
        target = _per_row(request.target, n_rows, "y", None)
        checked: set[int] = set()

        def read_checked(first: int, stop: int) -> Block:
            block = read(first, stop)
            if weight is not None:
                block = replace(block, weight=weight[first:stop])
            if target is not None:
                block = replace(block, target=target[first:stop])
            if first not in checked:
                check_block(block, schema, request.allow_nan)
                checked.add(first)
            return block

        return MemoryDataset(read_checked, n_rows, n_bytes, schema, request.n_jobs, isinstance(X, np.memmap))

    def annotate(self, request: Request, function: RowFunction) -> Any:
        with self.open(request) as data:
            return unpack(data.collect(function, keep_blocks=False))


def unpack(outputs: dict[str, np.ndarray]) -> Any:
    """The only output, or a tuple of them all."""
    return tuple(outputs.values()) if len(outputs) > 1 else next(iter(outputs.values()))


def _from_pandas(frame: Any, request: Request) -> tuple[Any, tuple[str, ...] | None]:
    """A matrix where the frame is one already, and otherwise an Arrow table; with its names, if any."""
    by_name = bool(request.carry) or isinstance(request.weight, str) or isinstance(request.target, str)
    labels, named = _column_labels(frame, request.columns, by_name)
    names = labels if named else None
    kinds = set(frame.dtypes.tolist())
    plain = all(isinstance(kind, np.dtype) and kind.kind in "biufc" for kind in kinds)
    as_it_stands = request.columns in (None, labels) and not by_name
    if plain and as_it_stands and (len(kinds) <= 1 or frame.size < 1 << 20):
        return frame.to_numpy(None if len(kinds) <= 1 else working_type(*kinds)), names
    import pyarrow as pa

    wanted = {*(request.columns or labels), *(request.carry if request.carry != "all" else labels)}
    wanted |= {name for name in (request.weight, request.target) if isinstance(name, str)}
    arrays = [
        _arrow_column(column) if label in wanted else pa.nulls(len(frame))
        for label, (_, column) in zip(labels, frame.items(), strict=True)
    ]
    return pa.table(arrays, names=labels), names


def _column_labels(frame: Any, needed: tuple[str, ...] | None, by_name: bool) -> tuple[tuple[str, ...], bool]:
    """The labels as text, and whether they are names. pandas' own 0, 1, ... and repeats only mark places."""
    given = frame.columns.tolist()
    labels, places = tuple(map(str, given)), tuple(map(str, range(len(given))))
    if len(set(labels)) < len(labels) and needed in (None, places) and not by_name:
        return places, False
    if labels != places or all(isinstance(name, str) for name in given):
        return labels, True
    in_order = needed is not None and len(needed) == len(places) and set(needed) != set(places)
    return (needed if needed and in_order else places), False


def _arrow_column(column: Any) -> Any:
    import pyarrow as pa

    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype == "category" and column.cat.categories.dtype.name.startswith(("interval", "period")):
        column = column.cat.rename_categories(str)  # Arrow cannot cast these, which `pd.cut` makes.
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:  # Numbers and words in one column are text.
        return pa.array(column.astype("string"), from_pandas=True)


def _table_reader(X: Any, request: Request) -> tuple[Reader, int, int, Schema]:
    import pyarrow as pa

    from shoal.data.layout import Layout

    table = X.to_arrow() if _package(X, "polars") else pa.table(X)
    if table.num_rows == 0:
        raise ValueError("the table has no rows")
    layout = Layout.of(table, request)
    table, schema = table.select(layout.needed), layout.schema
    dense_bytes = table.num_rows * schema.n_features * schema.dtype.itemsize
    n_bytes = table.nbytes if schema.sparse or not dense_bytes else dense_bytes
    return lambda first, stop: layout.block(table[first:stop], first), table.num_rows, n_bytes, schema


def _matrix_reader(
    X: Any, request: Request, columns: tuple[str, ...] | None
) -> tuple[Reader, int, int, Schema]:
    if request.carry == "all":
        raise ValueError(f"{request.estimator} cannot read a {type(X).__name__}; pass a table")
    for name in (request.weight, request.target, *request.carry[:1]):
        if isinstance(name, str):
            raise ValueError(f"X has no named columns, so {name!r} names nothing; pass an array of values")
    if not (type(X) in _READY and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        from sklearn.utils import check_array

        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=request.estimator)
    n_rows, n_features = X.shape
    check_width(n_features, request)
    dtype = working_type(X.dtype)
    schema = Schema(n_features, dtype, scipy.sparse.issparse(X), columns, weighted=request.weight is not None)
    marks = np.array(request.notation.missing_numbers() if request.notation else (), dtype)

    def read(first: int, stop: int) -> Block:
        if not schema.sparse:
            dense = np.ascontiguousarray(X[first:stop], dtype)
            return Block(
                DenseRows(np.where(np.isin(dense, marks), np.nan, dense) if len(marks) else dense), first
            )
        offsets = X.indptr[first : stop + 1]
        values, indices = (array[offsets[0] : offsets[-1]] for array in (X.data, X.indices))
        rows = SparseRows.checked(
            values.astype(dtype, copy=False), indices, offsets - offsets[0], n_features, first
        )
        return Block(rows, first)

    return read, n_rows, X.nnz * (dtype.itemsize + 4) if schema.sparse else X.size * dtype.itemsize, schema


def _per_row(values: Any, n_rows: int, name: str, dtype: Any) -> np.ndarray | None:
    if values is None or isinstance(values, str):
        return None
    array = np.asarray(values, dtype)
    if array.ndim == 0 and dtype is not None:
        return np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} has the shape {array.shape}, but X has {n_rows} rows; give one value for each"
        )
    return np.ascontiguousarray(array)
