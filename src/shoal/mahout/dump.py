"""`clusterdump`: clusters, their top terms and their points, as text, CSV or JSON."""

import io
import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.io.atomic import replacing
from shoal.io.formats import format_of
from shoal.io.output import check_place
from shoal.io.sequencefile.container import SequenceFile
from shoal.io.sequencefile.writables import INT, POINT, TEXT, WEIGHTED_VECTOR, Fields, read_column
from shoal.io.sinks import write_text
from shoal.io.sources import Location, find_files
from shoal.io.table_file import Dialect, quoted
from shoal.mahout.clusters import Cluster, files_in
from shoal.mahout.points import java_double

_AS_JAVA_ROUNDS = Context(prec=400, rounding=ROUND_HALF_UP)


class Point(NamedTuple):
    name: str | None
    weight: float
    properties: dict[str, str]
    size: int
    indices: np.ndarray
    values: np.ndarray


def read_points(path: str, most: int | None) -> dict[int, list[Point]]:
    """The first `most` points of each cluster, by its id."""
    points: dict[int, list[Point]] = defaultdict(list)
    for file in map(SequenceFile, files_in(path)):
        file.require([POINT, WEIGHTED_VECTOR], "clustered points")
        for records in file:
            for number, cluster in enumerate(read_column(records, records.keys, INT).to_pylist()):
                if len(points[cluster]) != most:
                    points[cluster].append(_read_point(Fields(records, number), file.value_class))
    return points


def _read_point(fields: Fields, value_class: str) -> Point:
    vector, [weight] = fields.vector(), fields.numbers("d")
    count = fields.numbers("i")[0] if value_class == POINT else 0
    properties = {fields.utf(): fields.utf() for _ in range(count)}
    order = np.argsort(vector.indices)
    return Point(
        vector.names[0].as_py(),
        weight,
        properties,
        vector.sizes[0],
        vector.indices[order],
        vector.values[order],
    )


def read_dictionary(path: str, sequence_file: bool) -> dict[int, str]:
    """Each column's term. A SequenceFile is known by its first bytes, even where text was expected."""
    terms: dict[int, str] = {}
    for location in files_in(path):
        is_binary = sequence_file or format_of(location).name == "SequenceFile"
        for index, term in _binary_terms(location) if is_binary else _text_terms(location):
            if terms.setdefault(index, term) != term:
                both = f"{quoted(terms[index])} and {quoted(term)}"
                raise ValueError(f"{location.name}: the index {index} belongs to both {both}")
    if not terms:
        raise ValueError(f"the dictionary {path} holds no terms")
    return terms


def _binary_terms(location: Location) -> Iterator[tuple[int, str]]:
    file = SequenceFile(location)
    file.require([INT], "a dictionary's IntWritable")
    if file.key_class != TEXT:
        raise file.error(4, f"its keys are of the class {file.key_class!r:.100}, not a dictionary's Text")
    for records in file:
        indices, terms = read_column(records, records.values, INT), read_column(records, records.keys, TEXT)
        yield from zip(indices.to_pylist(), terms.to_pylist(), strict=True)


def _text_terms(location: Location) -> Iterator[tuple[int, str]]:
    with location.open() as stream:
        try:
            lines = list(io.TextIOWrapper(stream, "utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError(f"{location.name} is not UTF-8 text; save it as that") from None
    for number, line in enumerate(lines, start=1):
        cells = [cell.strip() for cell in line.rstrip().split("\t")]
        if len(cells) == 3 and cells[0] and cells[2].isdecimal():
            yield int(cells[2]), unicodedata.normalize("NFC", cells[0])
        elif line.strip() and not line.startswith("#") and not line.rstrip().isdecimal():
            raise ValueError(
                f"{location.name}, line {number}: expected a term, a count and an index between tabs, "
                f"as Mahout writes them, and found {quoted(line.rstrip())}"
            )


@dataclass(frozen=True)
class Dump:
    terms: dict[int, str] | None
    points: dict[int, list[Point]] | None
    n_words: int
    #: The most characters of a cluster's own line.
    width: int | None

    def text(self, cluster: Cluster) -> Iterator[str]:
        line = self._describe(cluster)
        yield line if self.width is None or len(line) <= self.width else f":{line[: self.width]}"
        if self.terms is not None:
            yield "\tTop Terms: "
            yield from (
                f"\t\t{term:<40}=>{java_double(value):>20}" for term, value in self._top_terms(cluster)
            )
        if self.points is not None:
            yield "\tWeight : [props - optional]:  Point:"
            for point in self.points[cluster.id]:
                properties = " ".join(f"{key}={value}" for key, value in point.properties.items())
                notes = f" : [{properties}]" if properties else ""
                yield f"\t{java_double(point.weight)}{notes}: {self._point(point)}"

    def csv(self, cluster: Cluster) -> Iterator[str]:
        names = [point.name for point in self._points_of(cluster) if point.name is not None]
        cells = io.BytesIO()
        write_text(cells, [pa.table({"cell": [str(cluster.id), *names]})], Dialect(newline=","), header=())
        yield cells.getvalue().decode()[:-1]

    def json(self, cluster: Cluster) -> Iterator[str]:
        top = self._top_terms(cluster) if self.terms is not None else []
        points = [
            {"vector_name": point.name, "weight": java_double(point.weight), "point": self._point(point)}
            for point in self._points_of(cluster)
        ]
        top_terms = [{"term": term, "weight": weight} for term, weight in top]
        yield json.dumps(
            {
                "cluster_id": cluster.id,
                "cluster": self._describe(cluster),
                "top_terms": top_terms,
                "points": points,
            }
        )

    def _points_of(self, cluster: Cluster) -> list[Point]:
        return [] if self.points is None else self.points[cluster.id]

    def _describe(self, cluster: Cluster) -> str:
        size = len(cluster.center)
        center, radius = (
            self._vector(size, np.arange(size), each) for each in (cluster.center, cluster.radius)
        )
        return f"{cluster.identifier}{{n={cluster.observations} c={center} r={radius}}}"

    def _point(self, point: Point) -> str:
        name = "" if point.name is None else f"{point.name} = "
        return name + self._vector(point.size, point.indices, point.values)

    def _vector(self, size: int, indices: np.ndarray, values: np.ndarray) -> str:
        """Zeros are left out, and then the indices are shown."""
        indices, cells = indices[values != 0].tolist(), list(map(_rounded, values[values != 0].tolist()))
        if self.terms is not None or len(cells) < size:
            cells = [f"{self._term(index)}:{cell}" for index, cell in zip(indices, cells, strict=True)]
        return f"[{', '.join(cells)}]"

    def _top_terms(self, cluster: Cluster) -> list[tuple[str, float]]:
        used = np.flatnonzero(cluster.center)
        best = used[np.argsort(-cluster.center[used], kind="stable")[: self.n_words]]
        return [(self._term(index), float(cluster.center[index])) for index in best.tolist()]

    def _term(self, index: int) -> str:
        return (self.terms or {}).get(index, str(index))


def write_dump(path: str, lines: Iterable[str], dictionary: str | None) -> None:
    """Write the lines to a file, but never over the dictionary, or over vectors, clusters or points."""
    check_place(path)
    if Path(path).is_file():
        if dictionary and any(Path(path).samefile(f.path) for f in files_in(dictionary) if not f.filesystem):
            raise ValueError(f"{path} is the dictionary; give -o another name")
        if format_of(find_files(path)[0]).name == "SequenceFile":
            raise ValueError(f"{path} is a SequenceFile, which a dump would destroy; give -o another name")
    with replacing(path) as draft, open(draft, "w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def _rounded(value: float) -> str:
    if not math.isfinite(value):
        return java_double(value)
    return str(_AS_JAVA_ROUNDS.quantize(Decimal(repr(value)), Decimal("0.001")))
