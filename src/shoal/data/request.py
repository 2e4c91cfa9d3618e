"""What an estimator asks of its input, and what the input turns out to hold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shoal.io.notation import Notation

if TYPE_CHECKING:
    from shoal.data.block import Block


@dataclass(frozen=True, eq=False)
class Request:
    #: The feature columns of a table. None takes the source's own choice, less the weight and the target.
    columns: tuple[str, ...] | None = None
    #: A column's name or, for data in memory, one value for each row.
    weight: Any = None
    target: Any = None
    #: Columns that travel in `Block.cells` as they are. "all" carries every column and takes no features.
    carry: tuple[str, ...] | Literal["all"] = ()
    allow_nan: bool = False
    #: Whether text and categorical features are welcome: they hold NaN in the rows, and travel in the cells.
    allow_text: bool = False
    #: The width that a fitted model needs.
    n_features: int | None = None
    #: Whether LIBSVM indices count from 0 or 1, as they did in the fit.
    index_base: int | None = None
    #: How the table of the fit wrote its values.
    notation: Notation | None = None
    n_jobs: int | None = None
    #: Who asks, for messages.
    estimator: str = "the model"


@dataclass(frozen=True)
class Schema:
    n_features: int
    #: The working type, float32 or float64.
    dtype: np.dtype
    sparse: bool = False
    #: The table's columns that the features come from: one for each feature, or one that holds vectors.
    columns: tuple[str, ...] | None = None
    #: The features that hold text or categories.
    text: tuple[str, ...] = ()
    weighted: bool = False
    #: Whether the indices of a LIBSVM source count from 0 or 1.
    index_base: int | None = None
    #: How a source of files writes its values, if a model must remember that.
    notation: Notation | None = None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.columns if self.columns and len(self.columns) == self.n_features else None


def working_type(*dtypes: Any) -> np.dtype:
    """float32 where it holds every value of `dtypes` exactly, and float64 otherwise."""
    return np.dtype(np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64)


def check_width(n_features: int, request: Request) -> None:
    if request.n_features not in (None, n_features):
        raise ValueError(
            f"X has {n_features} features, but {request.estimator} is expecting "
            f"{request.n_features} features as input"
        )


class BadRowError(ValueError):
    """A row that cannot be used. An engine that knows the row by a better name can use the parts."""

    def __init__(self, position: int, column: str | int | None, problem: str) -> None:
        super().__init__(position, column, problem)
        self.position, self.column, self.problem = position, column, problem

    def at(self, place: str) -> str:
        return f"{place}{'' if self.column is None else f', column {self.column!r},'} {self.problem}"

    def __str__(self) -> str:
        return self.at(f"row {self.position} (counting from 0)")


def check_block(block: "Block", schema: Schema, allow_nan: bool) -> "Block":
    """Refuse values and weights that no algorithm can use. Every engine calls this once for each block."""
    if found := block.rows.first_unusable(allow_nan or bool(schema.text)):
        row, column, value = found
        names = schema.feature_names
        raise BadRowError(block.start + row, names[column] if names else column, _describe(value))
    if block.weight is not None and not (block.weight.min() >= 0 and block.weight.max() < np.inf):
        row = int(np.argmin(np.isfinite(block.weight) & (block.weight >= 0)))
        problem = f"has the weight {block.weight[row]}; weights must be finite and not negative"
        raise BadRowError(block.start + row, None, problem)
    if block.weight is not None and (heaviest := float(block.weight.max())) > 1e18:
        largest = float(np.nanmax(np.abs(block.rows.values), initial=1))
        if heaviest * largest * largest > 1e298:  # Weighted squares, added over many rows, would overflow.
            problem = f"has the weight {heaviest:g}, which is too large for these values; rescale the weights"
            raise BadRowError(block.start + int(block.weight.argmax()), None, problem)
    return block


def _describe(value: float) -> str:
    if np.isnan(value):
        return "is empty or NaN; fill it in or leave the row out"
    if np.isinf(value):
        return f"holds {'minus ' if value < 0 else ''}infinity; replace it or leave the row out"
    return f"holds {value:g}, which is too large to square; rescale the column"
