"""From blocks of ids and similarities to a graph with numbered vertices, which multiplies vectors."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.cluster.power.inputs import WIDEST_INTEGER, choose_columns
from shoal.cluster.power.product import Multiply
from shoal.data.block import Block, Listed
from shoal.data.dataset import After, Dataset
from shoal.data.layout import is_number
from shoal.data.memory import MemoryDataset
from shoal.data.request import BadRowError, Schema
from shoal.data.sampling import gather

#: Edges up to this size are fetched once from files or Spark, which spares a pass for each product.
_MOST_GATHERED_BYTES = 256 << 20
_LARGEST_SIMILARITY = 1e140
_SIMILARITY = "similarity"


@dataclass(frozen=True)
class Graph:
    #: Sorted. A vertex's number is its place here.
    ids: np.ndarray
    #: Blocks whose `target` is (m, 2) vertex numbers, and whose `weight` is the similarity. Where edges have
    #: sample weights, it is the product of the two, and the one cell is the similarity.
    edges: Dataset

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """The matrix of similarities times `vectors` (n, p), in one pass."""
        return self.edges.run(Multiply.of(vectors)).sums[:, : vectors.shape[1]]

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """For each vertex, the sum of its edges' similarities and the sum of their squares."""
        add_up = Multiply.of(np.ones((len(self.ids), 1)))
        degrees = self.edges.run(add_up).sums[:, 0].copy()
        return degrees, self.edges.run(After(_squared, add_up)).sums[:, 0].copy()


def _squared(block: Block) -> Block:
    return replace(block, weight=block.weights * np.asarray(block.cells.get(_SIMILARITY, block.weights)))


@contextmanager
def open_graph(
    data: Dataset, columns: Sequence[str] | None, size: int | None, counts: str | None = None
) -> Iterator[Graph]:
    """Number the vertices of the edges in `data`. A matrix's vertices are 0 up to its `size`.

    The column that `counts` the edges is their sample weight already, so it is not taken as their similarity.
    """
    surveys = data.run(_survey).items
    types = [kinds for kinds, _ in surveys]
    names = choose_columns([name for name in types[0] if columns is not None or name != counts], columns)
    reader = _Reader(names, _id_type([kinds[name] for kinds in types for name in names[:2]]))
    ids = None if size is None else np.arange(size)
    if data.in_memory or sum(size for _, size in surveys) <= min(_MOST_GATHERED_BYTES, data.memory // 8):
        ids, block = _numbered(gather(data.derive(reader)), ids)
        # As sparse rows over the vertices, blocks are made large enough to outweigh their sums.
        schema = Schema(len(ids), np.dtype(np.float64), sparse=True, weighted=True)
        with MemoryDataset(block.slice, len(block), block.nbytes, schema, data.n_jobs) as edges:
            edges.memory = data.memory
            yield Graph(ids, edges)
    else:
        ids = _to_numpy(data.run(_FindIds(reader)).sorted()) if ids is None else ids
        yield Graph(ids, data.derive(_Number(reader, ids)))


def _survey(block: Block) -> Listed:
    return Listed([({name: cells.type for name, cells in block.cells.items()}, block.nbytes)])


def _id_type(kinds: list[pa.DataType]) -> pa.DataType:
    """Integers if both ends are numbers, and otherwise text, so that 7 in one column is "7" in the other."""
    if not all(is_number(kind) for kind in kinds):
        return pa.large_string()
    if any(pa.types.is_decimal(kind) and kind.precision > 18 for kind in kinds):
        return WIDEST_INTEGER
    return pa.uint64() if pa.uint64() in kinds else pa.int64()


@dataclass(frozen=True)
class _Reader:
    """Checks a block of edges, and leaves the cells `src` and `dst` with the similarity as their weight."""

    names: tuple[str, ...]
    id_type: pa.DataType

    def __call__(self, block: Block) -> Block:
        cells = {"src": self._ids(block, self.names[0]), "dst": self._ids(block, self.names[1])}
        if len(self.names) == 2 and block.weight is None:
            return replace(block, cells=cells)
        values = _similarities(block, self.names[2]) if self.names[2:] else np.ones(len(block))
        if not (values.min() >= 0 and values.max() <= _LARGEST_SIMILARITY):
            row = int(np.argmin((values >= 0) & (values <= _LARGEST_SIMILARITY)))
            source, target = (ids[row].as_py() for ids in cells.values())
            problem = f"has the edge from {source!r} to {target!r}, whose similarity {_fault(values[row])}"
            raise BadRowError(block.start + row, None, problem)
        if block.weight is None:
            return replace(block, cells=cells, weight=values)
        return replace(block, cells={**cells, _SIMILARITY: pa.array(values)}, weight=values * block.weight)

    def _ids(self, block: Block, name: str) -> pa.Array:
        ids = block.cells[name]
        if pa.types.is_floating(ids.type):
            values = ids.to_numpy(zero_copy_only=False)
            exact = (np.abs(values) <= 2 ** (np.finfo(values.dtype).nmant + 1) - 1) & (
                values == np.rint(values)
            )
            if not exact.all() and not np.isnan(value := values[np.argmin(exact)]):
                problem = f"has the id {value}, which is no exact whole number; give ids as integers or text"
                raise BadRowError(block.start + int(np.argmin(exact)), name, problem)
            ids = pa.array(values, from_pandas=True).cast(pa.int64())
        if ids.null_count:
            raise BadRowError(block.start + pc.index(ids.is_null(), True).as_py(), name, "has no id")
        try:
            return ids.cast(self.id_type)
        except pa.ArrowException as error:
            raise ValueError(f"column {name!r} cannot be read as ids: {error}") from None


def _similarities(block: Block, name: str) -> np.ndarray:
    cells = block.cells[name]
    if (values := _as_numbers(cells)) is not None:
        return values
    row = bisect_left(range(len(cells)), True, key=lambda last: _as_numbers(cells[: last + 1]) is None)
    problem = (
        f"holds {cells[row].as_py()!r}, but is taken as the similarity; if the edges have none, name only "
        "the source and the target (columns=, or --columns)"
    )
    raise BadRowError(block.start + row, name, problem)


def _as_numbers(cells: pa.Array) -> np.ndarray | None:
    try:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None


def _fault(similarity: float) -> str:
    if np.isnan(similarity):
        return "is empty or NaN"
    kind = "negative" if similarity < 0 else "too large" if similarity < np.inf else "not finite"
    return f"({similarity:g}) is {kind}"


def _numbered(block: Block, ids: np.ndarray | None) -> tuple[np.ndarray, Block]:
    """The block with places in `ids` for its ends, and no weight on its loops. None takes its own ids."""
    own, own_codes, codes = _encoded(_ends(block))
    numbers = np.empty(own_codes.max() + 1, np.int32)
    numbers[own_codes] = np.arange(len(own)) if ids is None else np.searchsorted(ids, own)
    ends = np.empty((len(block), 2), np.int32)
    for side in range(2):
        ends[:, side] = numbers[codes[side]]
    loops = ends[:, 0] == ends[:, 1]
    weight = np.where(loops, 0.0, block.weights) if loops.any() else block.weight
    cells = {name: values for name, values in block.cells.items() if name == _SIMILARITY}
    return own if ids is None else ids, replace(block, cells=cells, target=ends, weight=weight)


def _encoded(ends: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The distinct ids in order, a small code for each, and the codes of the sources and of the targets."""
    if ends.type == pa.int64():
        codes = [chunk.to_numpy() for chunk in ends.chunks]
        if min(map(np.min, codes)) >= 0 and (largest := max(map(np.max, codes))) < 4 * len(ends):
            seen = np.zeros(largest + 1, bool)  # Small numbers are their own codes, which spares hashing.
            seen[codes[0]] = seen[codes[1]] = True
            return np.flatnonzero(seen), np.flatnonzero(seen), codes
    coded = ends.dictionary_encode()
    order = pc.sort_indices(coded.chunk(0).dictionary)
    own = _to_numpy(coded.chunk(0).dictionary.take(order))
    return own, order.to_numpy().astype(np.intp), [chunk.indices.to_numpy() for chunk in coded.chunks]


def _ends(block: Block) -> pa.ChunkedArray:
    return pa.chunked_array([block.cells["src"], block.cells["dst"]])


def _to_numpy(ids: Any) -> np.ndarray:
    if ids.type == WIDEST_INTEGER:
        return np.array([int(value) for value in ids.to_pylist()], dtype=object)
    return ids.to_numpy(zero_copy_only=False, writable=True)


@dataclass(frozen=True)
class _Number:
    reader: _Reader
    ids: np.ndarray

    def __call__(self, block: Block) -> Block:
        return _numbered(self.reader(block), self.ids)[1]


@dataclass
class _Ids:
    """Distinct ids, and later ones that wait until they are as many, which keeps merging linear."""

    parts: list[pa.Array]

    def merge(self, later: Self) -> Self:
        self.parts += later.parts
        if sum(map(len, self.parts)) > 2 * len(self.parts[0]):
            self.parts = [pa.chunked_array(self.parts).unique()]
        return self

    def sorted(self) -> pa.Array:
        return pa.chunked_array(self.parts).unique().sort()


@dataclass(frozen=True)
class _FindIds:
    reader: _Reader

    def __call__(self, block: Block) -> _Ids:
        return _Ids([_ends(self.reader(block)).unique()])
