"""A block of rows, the scratch beside it, and the passes that map it to a summary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from shoal.data.rows import Rows, read_only


class Scratch:
    """A cache beside one block. This one keeps nothing; each engine has one that does.

    A value is picklable, has `nbytes`, and may vanish at any time. It must say what it was computed for,
    or be kept under a key that does.
    """

    def get(self, key: str) -> Any:
        """The value, to read only, or None."""

    def take(self, key: str) -> Any:
        """Remove and return the value, to change in place: an interrupted pass then leaves nothing stale."""

    def keep(self, key: str, value: Any) -> None:
        """Store the value, if the budget allows."""


@dataclass(frozen=True)
class Block:
    """A run of consecutive rows. Passes never see an empty one."""

    rows: Rows
    #: The position of the first row in the whole data.
    start: int = 0
    #: float64, or None where every row counts once.
    weight: np.ndarray | None = None
    target: np.ndarray | None = None
    #: Columns carried along unconverted, as Arrow arrays by name: text, categories, ids.
    cells: Mapping[str, Any] = field(default_factory=dict)
    scratch: Scratch = field(default_factory=Scratch)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.start + len(self))

    @property
    def weights(self) -> np.ndarray:
        """The rows' weights, ones where none were given; read-only, so that kernels see one type."""
        if self.weight is None:
            return _ones(len(self).bit_length())[: len(self)]
        return read_only(self.weight)

    @property
    def nbytes(self) -> int:
        parts = [self.rows, self.weight, self.target, *self.cells.values()]
        return sum(part.nbytes for part in parts if part is not None)

    def take(self, chosen: np.ndarray) -> "Block":
        """A copy of the rows at the indices `chosen`, with no position or scratch."""
        return Block(
            self.rows.take(chosen),
            weight=None if self.weight is None else self.weight[chosen],
            target=None if self.target is None else self.target[chosen],
            cells={name: column.take(chosen) for name, column in self.cells.items()},
        )

    def slice(self, first: int, stop: int) -> "Block":
        """A view of the rows from `first` up to `stop`, with no scratch."""
        return Block(
            self.rows.slice(first, stop),
            self.start + first,
            None if self.weight is None else self.weight[first:stop],
            None if self.target is None else self.target[first:stop],
            {name: column[first:stop] for name, column in self.cells.items()},
        )

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """The rows of all `blocks`, in order."""
        first = blocks[0]
        if len(blocks) == 1:
            return replace(first, scratch=Scratch())
        weighted = any(block.weight is not None for block in blocks)
        return Block(
            first.rows.join([block.rows for block in blocks]),
            first.start,
            np.concatenate([block.weights for block in blocks]) if weighted else None,
            None if first.target is None else np.concatenate([np.asarray(block.target) for block in blocks]),
            {name: _join_cells([block.cells[name] for block in blocks]) for name in first.cells},
        )


def _join_cells(columns: list[Any]) -> Any:
    import pyarrow as pa

    return pa.concat_arrays(columns)


@lru_cache(maxsize=8)
def _ones(bit_length: int) -> np.ndarray:
    return read_only(np.ones(1 << bit_length))


class Summary(Protocol):
    def merge(self, later: Self) -> Self:
        """The summary of these rows followed by `later`'s. It may reuse this one's arrays."""


S = TypeVar("S", bound=Summary)

#: A small picklable value that maps a block to a summary, which it must not share with scratch.
Pass = Callable[[Block], S]
#: A picklable map from a block to the same rows in another form.
Step = Callable[[Block], Block]
#: A picklable map from a block to named output columns, each with one value or one vector for each row.
RowFunction = Callable[[Block], dict[str, np.ndarray]]


@dataclass
class Sums:
    """A base for summaries whose fields all add up. Arrays add in place."""

    def merge(self, later: Self) -> Self:
        for name in self.__dataclass_fields__:
            total = getattr(self, name)
            if total is not None:
                total += getattr(later, name)
                setattr(self, name, total)
        return self


@dataclass
class Listed(Sums):
    """A summary that lists something from each block, in the rows' order."""

    items: list[Any]
