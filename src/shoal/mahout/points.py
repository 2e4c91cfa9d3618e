"""The input's vectors: drawing seeds from them, and writing them out as `clusteredPoints`."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import cast

import numpy as np

from shoal.cluster.fuzzy.measures import closeness
from shoal.cluster.fuzzy.passes import Rule, stretches
from shoal.data.centers import Centers
from shoal.data.sparse import SparseRows
from shoal.io.sequencefile.container import Records
from shoal.io.sequencefile.table import VectorFile
from shoal.io.sequencefile.writables import INT, KEY_TYPES, TEXT, Vectors, read_column, utf
from shoal.io.tables import Table
from shoal.kernels.writables import DENSE, NAMED
from shoal.mahout.clusters import Cluster

_DISTANCE = (1).to_bytes(4) + utf("distance")


def vector_files(table: Table) -> Iterator[VectorFile]:
    return (cast(VectorFile, table.file(index)) for index in range(len(table.files)))


def seeds_at(table: Table, positions: np.ndarray, kind: str, measure: str) -> list[tuple[str, Cluster]]:
    """The rows at `positions` as clusters, whose ids are those positions, with their keys."""
    seeds, first = [], 0
    for file in vector_files(table):
        for records in file.records:
            here = positions[(first <= positions) & (positions < first + len(records))].tolist()
            keys = _keys(records) if here and file.records.key_class in KEY_TYPES else None
            for position in here:
                row = position - first
                found = Vectors.read(records, records.values[row : row + 1], row)
                center, sparse = found.to_dense()[0].copy(), not found.flags[0] & DENSE
                key = keys[row] if keys else str(position)
                seeds.append((key, Cluster(kind, measure, position, center, np.zeros_like(center), sparse)))
            first += len(records)
            if len(seeds) == len(positions):
                return seeds
    return seeds


def _keys(records: Records) -> list[str]:
    return list(map(str, read_column(records, records.keys, records.file.key_class).to_pylist()))


@dataclass(frozen=True)
class Classifier:
    """Gives rows to clusters, as the records of `clusteredPoints`."""

    clusters: list[Cluster]
    rule: Rule
    fuzzy: bool
    most_likely: bool
    threshold: float
    sequential: bool

    def records(self, file: VectorFile) -> Iterator[tuple[bytes, bytes]]:
        centers = Centers(np.array([cluster.center for cluster in self.clusters]))
        keys = [struct.pack(">i", cluster.id) for cluster in self.clusters]
        for records in file.records:
            found = file.vectors(records)
            named = self._named(records, found)
            rows = SparseRows.checked(found.values, found.indices, found.offsets, int(found.sizes[0]), 0)
            for span, some in stretches(rows, len(centers)):
                distances = self.rule.distances(some, centers)
                places, labels, weights = self._chosen(distances)
                columns = places + span.start, labels, weights, distances[places, labels]
                for row, label, weight, distance in zip(*(part.tolist() for part in columns), strict=True):
                    tail = struct.pack(">d", weight) + _DISTANCE + utf(java_double(distance))
                    yield keys[label], named[row] + tail

    def _chosen(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, cluster and weight of each record."""
        scores = self.rule.memberships(distances) if self.fuzzy else closeness(distances)
        if not self.most_likely:
            rows, labels = np.nonzero((scores >= self.threshold) & (scores > 0))
            return rows, labels, scores[rows, labels]
        best = scores.max(axis=1)
        rows = np.flatnonzero(best >= self.threshold)
        return rows, distances.argmin(axis=1)[rows], best[rows] if self.sequential else np.ones(len(rows))

    def _named(self, records: Records, found: Vectors) -> list[bytes]:
        """Each vector's bytes. One with no name takes its key, and in a sequential run every one does."""
        keys = _keys(records) if records.file.key_class in (INT, TEXT) else None
        named = []
        parts = zip(found.flags.tolist(), found.bodies, found.name_bytes, strict=True)
        for row, (flags, body, name) in enumerate(parts):
            if keys and (self.sequential or not flags & NAMED):
                named.append(bytes([flags | NAMED]) + body + utf(keys[row]))
            else:
                named.append(bytes([flags]) + body + (len(name).to_bytes(2) + name if flags & NAMED else b""))
        return named


def java_double(number: float) -> str:
    """A number as Java prints it."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    exact = Decimal(repr(number))
    if not exact.is_finite():
        return str(exact)
    first, *rest = exact.normalize().as_tuple().digits
    return f"{'-' * (number < 0)}{first}.{''.join(map(str, rest)) or 0}E{exact.adjusted()}"
