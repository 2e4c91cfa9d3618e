"""Rows on their way into a fit, and answers on their way out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark import RDD
from pyspark.mllib.linalg import _convert_to_vector

from shoal.checks import check_count, seed_from
from shoal.data.block import Block, RowFunction
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.request import Request, Schema, check_block, check_width
from shoal.data.sources import as_source
from shoal.data.sparse import SparseRows


@dataclass(frozen=True)
class Training:
    """A DataFrame or an RDD, with the names of the columns that a fit reads."""

    rows: Any
    features: str = "features"
    label: str | None = None
    weight: str | None = None

    def open(self) -> Dataset:
        request = Request((self.features,), self.weight, self.label)
        return as_source(self.rows).open(request)


def seed_of(seed: Any) -> int:
    """Spark's seeds are signed, and None is a fresh one."""
    return seed_from(None) if seed is None else check_count("seed", seed, least=-(2**63)) % 2**63


def answer(function: RowFunction, n_features: int | None, x: Any, allow_nan: bool = False) -> Any:
    """The function's only output: lazily for an RDD, or at once for one vector."""
    if isinstance(x, RDD):
        return as_source(x).annotate(Request(n_features=n_features, allow_nan=allow_nan), function)
    (output,) = answers_for_one(function, n_features, x, allow_nan).values()
    return output


def answers_for_one(
    function: RowFunction, n_features: int | None, x: Any, allow_nan: bool = False
) -> dict[str, Any]:
    """Programs call this for every row of a `map`, so it goes round the engines."""
    rows = _one_row(x)
    if n_features not in (None, rows.n_features):
        check_width(rows.n_features, Request(n_features=n_features))
    block = check_block(Block(rows), Schema(rows.n_features, rows.dtype), allow_nan)
    return {name: each.item() if each.ndim == 1 else each[0] for name, each in function(block).items()}


def _one_row(x: Any) -> DenseRows | SparseRows:
    vector: Any = x if hasattr(x, "toArray") else _convert_to_vector(x)
    if hasattr(vector, "indices"):
        offsets = np.array([0, len(vector.indices)])
        return SparseRows.checked(vector.values, vector.indices, offsets, vector.size, 0)
    values = np.ascontiguousarray(vector.toArray(), np.float64)
    if values.ndim != 1:
        raise ValueError(f"give one vector or an RDD of them, not an array of the shape {values.shape}")
    return DenseRows(values[None])
