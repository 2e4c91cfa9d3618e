"""What algorithms may ask of data, whichever engine holds it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from shoal.data.block import Block, Listed, Pass, RowFunction, S, Step
from shoal.data.request import Request, Schema

Item = TypeVar("Item")
Result = TypeVar("Result")


class Source(ABC):
    """Where rows come from: an array or table, scanned files, or Spark."""

    @abstractmethod
    def open(self, request: Request) -> "Dataset":
        """The rows, ready for many passes. The caller closes them."""

    @abstractmethod
    def annotate(self, request: Request, function: RowFunction) -> Any:
        """Per-row output in kind: arrays for data in memory, and a lazy result for files and Spark."""


class Dataset(ABC):
    """Rows in blocks. An engine supplies the attributes and `run`, and knows no algorithm."""

    schema: Schema
    n_rows: int
    #: The bytes that this process may spend on gathered rows and on models.
    memory: int
    n_jobs: int | None = None
    #: Whether the rows are at hand, so that a result for each of them is affordable unasked.
    in_memory = False

    @abstractmethod
    def run(self, a_pass: Pass[S]) -> S:
        """Map every block to a summary, and merge the summaries in the rows' order."""

    def close(self) -> None:  # noqa: B027
        """Release caches, scratch and threads."""

    def each(self, task: Callable[["Dataset", Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run independent tasks, side by side where that pays. Each is given a view to use."""
        return [task(self, item) for item in items]

    def derive(self, step: Step, **schema_changes: Any) -> "Dataset":
        """These rows after `step`, which is cached while the budget allows. The result needs no closing."""
        return _Derived(self, _CachedStep(step, secrets.token_hex(8)), replace(self.schema, **schema_changes))

    def collect(self, function: RowFunction) -> dict[str, np.ndarray]:
        """Per-row output for all rows, in this process's memory."""
        parts = self.run(_Listing(function)).items
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def total_weight(self) -> float:
        return sum(self.run(_Listing(_block_weight)).items) if self.schema.weighted else float(self.n_rows)

    @property
    def n_features(self) -> int:
        return self.schema.n_features

    def require_memory(self, n_bytes: float, what: str, advice: str) -> None:
        """Refuse, before any work, something that cannot fit in the budget."""
        if n_bytes > self.memory:
            raise ValueError(
                f"{what} would take {format_bytes(n_bytes)}, and {format_bytes(self.memory)} "
                f"of memory is allowed; {advice}"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"


def _block_weight(block: Block) -> float:
    return float(block.weights.sum())


@dataclass(frozen=True)
class _Listing:
    function: Callable[[Block], Any]

    def __call__(self, block: Block) -> Listed:
        return Listed([self.function(block)])


@dataclass(frozen=True)
class After:
    """A pass, step or row function that sees each block after `step`."""

    step: Step
    function: Callable[[Block], Any]

    def __call__(self, block: Block) -> Any:
        return self.function(self.step(block))


@dataclass(frozen=True)
class _Changes:
    parts: dict[str, Any]
    nbytes: int


@dataclass(frozen=True)
class _CachedStep:
    """Keeps in scratch only those parts of a block that the step replaced."""

    step: Step
    key: str

    def __call__(self, block: Block) -> Block:
        changes = block.scratch.get(self.key)
        if changes is None:
            derived = self.step(block)
            names = ["rows", "weight", "target", "cells"]
            parts = {name: getattr(derived, name) for name in names}
            parts = {name: part for name, part in parts.items() if part is not getattr(block, name)}
            changes = _Changes(parts, replace(Block(block.rows.slice(0, 0)), **parts).nbytes)
            block.scratch.keep(self.key, changes)
        return replace(block, **changes.parts)


class _Derived(Dataset):
    def __init__(self, parent: Dataset, step: Step, schema: Schema) -> None:
        self._parent, self._step, self.schema = parent, step, schema
        self.n_rows, self.memory = parent.n_rows, parent.memory
        self.n_jobs, self.in_memory = parent.n_jobs, parent.in_memory

    def run(self, a_pass: Pass[S]) -> S:
        return self._parent.run(After(self._step, a_pass))
