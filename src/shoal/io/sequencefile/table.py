"""A SequenceFile of Mahout's vectors as a table: `key`, `name` if the vectors are named, and `features`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from shoal.io.sequencefile.container import Records, SequenceFile
from shoal.io.sequencefile.writables import (
    KEY_TYPES,
    POINT,
    TEXT,
    VECTOR,
    WEIGHTED_VECTOR,
    Vectors,
    read_column,
)
from shoal.io.sources import Location
from shoal.io.table_file import Column, ReadOptions, TableFile
from shoal.kernels.writables import DENSE, NAMED

#: Mahout's users store even a few columns sparsely, which would only slow a fit down.
_ALWAYS_DENSE_COLUMNS = 64
_DENSE = pa.list_(pa.float64())
_SPARSE = pa.struct({"size": pa.int32(), "indices": pa.list_(pa.int32()), "values": _DENSE})


class VectorFile(TableFile):
    parsed = False

    def __init__(self, location: Location, options: ReadOptions) -> None:
        super().__init__(location, options)
        self.records = file = SequenceFile(location)
        file.require([VECTOR, POINT, WEIGHTED_VECTOR], "Mahout's VectorWritable")
        self.columns, self.schema, self._width = [], pa.schema([]), 0
        if (head := next(iter(file), None)) is None:
            return
        first = Vectors.read(head, head.values[:1])
        self._width, flags = int(first.sizes[0]), first.flags[0]
        if self._width == 0:
            raise head.error(0, "the vector has no columns")
        self._dense = flags & DENSE or self._width <= _ALWAYS_DENSE_COLUMNS
        kinds = []
        if file.key_class in KEY_TYPES:
            key = Column("key", "text") if file.key_class == TEXT else Column("key", "number", whole=True)
            kinds.append((key, KEY_TYPES[file.key_class]))
        if flags & NAMED:
            kinds.append((Column("name", "text"), pa.large_string()))
        features = Column("features", "vector" if self._dense else "sparse", width=self._width)
        kinds.append((features, _DENSE if self._dense else _SPARSE))
        self.columns = [column for column, _ in kinds]
        self.schema = pa.schema([(column.name, kind) for column, kind in kinds])

    def cells(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for records in self.records:
            columns = {}
            if "key" in names:
                columns["key"] = read_column(records, records.keys, self.records.key_class)
            if {"name", "features"} & set(names):
                vectors = self.vectors(records)
                columns["features"] = self._features(vectors)
                if "name" in names:
                    columns["name"] = vectors.names
            yield pa.table(columns).select(names)

    def vectors(self, records: Records) -> Vectors:
        vectors = Vectors.read(records, records.values)
        if (other := vectors.sizes != self._width).any():
            row = int(other.argmax())
            raise records.error(
                row, f"a vector has the size {vectors.sizes[row]}, and the first {self._width}"
            )
        if (
            self.records.value_class == VECTOR
            and (spare := vectors.name_bytes.stops < records.values.stops).any()
        ):
            raise records.error(int(spare.argmax()), "a vector does not fill its record")
        return vectors

    def locate(self, row: int) -> str:
        return f"{self.name}, record {row + 1}"

    def _features(self, vectors: Vectors) -> pa.Array:
        if self._dense:
            edges = np.arange(len(vectors.sizes) + 1) * self._width
            return pa.ListArray.from_arrays(pa.array(edges, pa.int32()), vectors.to_dense().reshape(-1))
        edges = pa.array(vectors.offsets, pa.int32())
        lists = [pa.ListArray.from_arrays(edges, part) for part in (vectors.indices, vectors.values)]
        return pa.StructArray.from_arrays([pa.array(vectors.sizes, pa.int32()), *lists], fields=list(_SPARSE))
