"""The forms in which a graph may be given, and which of a table's columns are what."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

WIDEST_INTEGER = pa.decimal128(38)

_ROLES = (
    ("src", "source", "from"),
    ("dst", "target", "to", "dest", "destination"),
    ("weight", "similarity", "affinity"),
)
#: What readers call the nameless first column that pandas and R write.
_ROW_NUMBERS = ("column 1", "Unnamed: 0", "")
_NO_SIMILARITY = ("id", "type", "label", "time", "timestamp", "date", "year")


def as_edge_table(graph: Any) -> tuple[Any, int | None]:
    """Collections and matrices as a table of edges, and other input as it is; with a matrix's size."""
    if scipy.sparse.issparse(graph):
        return _from_matrix(graph)
    is_table = isinstance(graph, np.ndarray) or hasattr(graph, "columns") or hasattr(graph, "schema")
    if isinstance(graph, Collection | Iterator) and not (is_table or isinstance(graph, str)):
        # Through one NumPy type, a float weight would round the large ids beside it.
        graph = np.array(list(graph), dtype=object)
    if not isinstance(graph, np.ndarray):
        return graph, None
    if graph.size == 0:
        raise ValueError("the graph has no edges")
    if graph.dtype.names:
        return pa.table({name: _column(graph[name]) for name in graph.dtype.names}), None
    if graph.ndim == 2 and graph.shape[1] in (2, 3):
        columns = [_column(column) for column in np.asarray(graph).T]
        return pa.table(columns, names=[role[0] for role in _ROLES[: len(columns)]]), None
    if graph.ndim == 2 and graph.shape[0] == graph.shape[1]:
        return _from_matrix(graph.astype(np.float64))
    raise ValueError(
        f"the graph has the shape {graph.shape}, but edges need 2 or 3 values each (source, target and "
        "perhaps similarity), and a matrix must be square"
    )


def _from_matrix(matrix: Any) -> tuple[pa.Table, int]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a similarity matrix must be square, and this one has the shape {matrix.shape}")
    entries = scipy.sparse.coo_array(matrix)
    if entries.nnz == 0:
        raise ValueError("the graph has no edges")
    return pa.table({"src": entries.row, "dst": entries.col, "weight": entries.data}), matrix.shape[0]


def _column(values: np.ndarray) -> pa.Array:
    for kind in (None, pa.uint64(), WIDEST_INTEGER):
        try:
            return pa.array(values, kind)
        except (pa.ArrowException, OverflowError, TypeError):
            continue
    return pa.array([None if value is None else str(value) for value in values])


def choose_columns(names: Sequence[str], given: Sequence[str] | None) -> tuple[str, ...]:
    """The source, the target and perhaps the similarity: as given, by their usual names, or by order."""
    listing = ", ".join(map(repr, names[:20]))
    if given is not None:
        if isinstance(given, str) or len(given) not in (2, 3):
            raise ValueError(f"columns={given!r} must name the source, the target and perhaps the similarity")
        for name in (given := [str(name) for name in given]):
            if name not in names:
                raise ValueError(f"the edges have no column {name!r}; their columns are {listing}")
        return tuple(given)
    if len(names) > 2 and names[0] in _ROW_NUMBERS and names[1] != "column 2":
        names = names[1:]
    *ends, similarity = (next((name for name in names if _plain(name) in role), None) for role in _ROLES)
    free = [name for name in names if name not in (*ends, similarity)]
    if len(free) < ends.count(None):
        raise ValueError(f"edges need a source and a target column, but there is only {listing}")
    chosen = [free.pop(0) if name is None else name for name in ends]
    if similarity is not None and None not in ends:
        return *chosen, similarity
    chosen += [
        name for name in (similarity, *free) if name is not None and _plain(name) not in _NO_SIMILARITY
    ]
    if len(chosen) > 3 or (len(names) > 3 and None in ends):
        raise ValueError(
            f"the edges have {len(names)} columns ({listing}); name those that hold the source, the target "
            "and, if there is one, the similarity (columns=, or --columns)"
        )
    return tuple(chosen)


def _plain(name: str) -> str:
    return name.strip().lower()
