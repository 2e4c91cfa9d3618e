"""NumPy's ``.npy``: a matrix, one column, or an array of records."""

from __future__ import annotations

import math
import tokenize
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa

from shoal.io.arrow_columns import describe
from shoal.io.sources import Location
from shoal.io.table_file import BATCH_BYTES, ReadOptions, TableFile, bare_names

#: A wider matrix is taken for embeddings, and is one vector column.
MOST_COLUMNS = 100


class NpyFile(TableFile):
    parsed = False

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        with location.open() as stream:
            shape, self._fortran, self._dtype = self._read_header(stream)
        self.named = self._dtype.names is not None
        if len(shape) not in ((1,) if self.named else (1, 2)) or 0 in shape[1:]:
            raise ValueError(f"{self.name} has the shape {shape}; shoal needs rows and columns")
        if self._dtype.hasobject or not (self.named or self._dtype.kind in "biuf"):
            raise ValueError(f"{self.name} holds values of type {self._dtype}, not real numbers")
        self._n_rows, self._width = shape[0], math.prod(shape[1:])
        head = self._as_columns(next(self._matrices(64)))
        self.schema = pa.table(head).schema
        self.columns = [describe(name, values) for name, values in head.items()]

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for matrix in self._matrices(max(2 * BATCH_BYTES // (8 * self._width), 1)):
            yield pa.table(self._as_columns(matrix)).select(names)

    def _read_header(self, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        try:
            if np.lib.format.read_magic(stream) == (1, 0):
                return np.lib.format.read_array_header_1_0(stream)
            return np.lib.format.read_array_header_2_0(stream)
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise self.location.damaged(error) from error

    def _matrices(self, step: int) -> Iterator[np.ndarray]:
        # Plain reads: the pages of a memory map would count as the process's memory.
        with self.location.open(seekable=self._fortran, temp_dir=self.workspace.folder) as stream:
            self._read_header(stream)
            origin = stream.tell() if self._fortran else 0
            for start in range(0, max(self._n_rows, 1), step):
                n = min(step, self._n_rows - start)
                if not self._fortran:
                    yield self._read(stream, n * self._width).reshape(n, self._width)
                    continue
                matrix = np.empty((n, self._width), self._dtype.newbyteorder("="))
                for column in range(self._width):
                    stream.seek(origin + (column * self._n_rows + start) * self._dtype.itemsize)
                    matrix[:, column] = self._read(stream, n)
                yield matrix

    def _read(self, stream: IO[bytes], count: int) -> np.ndarray:
        data = stream.read(count * self._dtype.itemsize)
        if len(data) < count * self._dtype.itemsize:
            raise self.location.damaged(f"it ends before the last of its {self._n_rows} rows")
        return np.frombuffer(data, self._dtype).astype(self._dtype.newbyteorder("="), copy=False)

    def _as_columns(self, matrix: np.ndarray) -> dict[str, pa.Array]:
        if self._dtype.names:
            return {name: _to_arrow(matrix[name][:, 0]) for name in self._dtype.names}
        if self._width > MOST_COLUMNS:
            return {"features": _to_arrow(matrix)}
        columns = map(_to_arrow, np.ascontiguousarray(matrix.T))
        return dict(zip(bare_names(self._width), columns, strict=True))


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == np.longdouble:
        values = values.astype(np.float64)
    if values.ndim == 1:
        return pa.array(values)
    flat = values.reshape(-1)
    flat = flat.view(np.uint8) if flat.dtype == bool else flat
    return pa.FixedSizeListArray.from_arrays(pa.array(flat), math.prod(values.shape[1:]))
