"""The rows and cells that a preparation changes most, so that the user can be told of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from shoal.data.block import Block
from shoal.data.prepare.preparation import Preparation, count_gaps
from shoal.data.prepare.survey import Survey

_MOST_NAMED = 5


class Cell(NamedTuple):
    #: How far outside the fences it lies, in widths of them.
    excess: float
    position: int
    place: int
    value: float


@dataclass
class Findings:
    #: Rows that are labelled with medians in their gaps.
    filled: int = 0
    #: Rows that lack over half their values, and get no label.
    hollow: int = 0
    n_extreme: int = 0
    #: The few most extreme cells, worst first.
    extreme: list[Cell] = field(default_factory=list)

    def merge(self, later: Self) -> Self:
        return type(self)(
            self.filled + later.filled,
            self.hollow + later.hollow,
            self.n_extreme + later.n_extreme,
            sorted(self.extreme + later.extreme, key=lambda cell: -cell.excess)[:_MOST_NAMED],
        )

    def notes(self, names: Sequence[str], locate: Callable[[int], str]) -> list[str]:
        notes = []
        if self.extreme:
            cells = [f"{locate(c.position)}, {names[c.place]} = {c.value:,.10g}" for c in self.extreme]
            more = f"; and {self.n_extreme - len(cells):,} more" * (self.n_extreme > len(cells))
            notes.append(f"Extreme cells, capped but worth a look: {'; '.join(cells)}{more}.")
        if self.filled:
            notes.append(f"{counted(self.filled, 'row')} had gaps, filled with the columns' medians.")
        if self.hollow:
            notes.append(f"{counted(self.hollow, 'row')} lacked over half the values, and got no label.")
        return notes


def placeholder_notes(seen: Survey, places: Sequence[int], names: Sequence[str]) -> list[str]:
    """Many programs write -999 or 9999 for no value, but such a cell may also be a true amount or a cap."""
    notes = []
    for j, name in zip(places, names, strict=True):
        for end in (seen.lowest[j], seen.highest[j]):
            if not re.fullmatch(r"-?99+\.0", str(float(end))):
                continue
            values = seen.values(j)
            others = values[values != end]
            is_apart = len(others) > 1 and np.abs(others - end).min() > np.ptp(others) > 0
            if is_apart and len(values) - len(others) > 1:
                notes.append(
                    f"{name} often holds {end:.0f}, far from its other values; "
                    f"if that stands for no value, give --missing {end:.0f}."
                )
    return notes[:_MOST_NAMED]


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Audit:
    """The pass. `fences` is (2, d): the values below and above which each column's cells are extreme."""

    preparation: Preparation
    fences: np.ndarray | None = None

    def __call__(self, block: Block) -> Findings:
        gaps = count_gaps(block)
        hollow = int(np.count_nonzero(self.preparation.hollow(gaps)))
        findings = Findings(int(np.count_nonzero(gaps)) - hollow, hollow)
        if self.fences is not None:
            values, (low, high) = block.rows.to_dense(), self.fences
            rows, places = np.divmod(np.flatnonzero((values < low) | (values > high)), values.shape[1])
            found = values[rows, places]
            excess = np.maximum(low[places] - found, found - high[places]) / (high - low)[places]
            findings.n_extreme = len(rows)
            findings.extreme = [
                Cell(excess[i], block.start + int(rows[i]), int(places[i]), float(found[i]))
                for i in np.argsort(-excess, kind="stable")[:_MOST_NAMED]
            ]
        return findings
