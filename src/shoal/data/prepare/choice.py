"""Which of a table's columns a fit uses, and why it leaves out the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.data.categories import as_text
from shoal.data.prepare.copies import near_copies
from shoal.data.prepare.identifiers import (
    are_category_codes,
    are_dates,
    counts_up,
    names_classes,
    why_an_identifier,
)
from shoal.data.prepare.survey import Survey
from shoal.io.numbers import every
from shoal.io.table_file import Column, listed, quoted
from shoal.io.tables import Table

_MOST_NOTES = 10
_MOST_EMPTY = 0.3
#: With fewer rows, patterns arise by chance.
_ENOUGH_ROWS = 20
_LEAST_EMBEDDING = 32
_VECTORS = ("vector", "sparse")
_KINDS = {"text": "text", "date": "dates", "other": "nested or binary values"}
_MOST_CLASSES = 100
_WITH_UNIT = r"^(-?\d[\d., ]*[^\d\s.,][^\d]{0,7}|([A-Z]{3} |[A-Z]{1,2}\$ ?)-?\d[\d., ]*)$"
_ADDED = re.compile(r"(clusters?|filled|distance|probability|membership|prediction)(_\d+)*")


@dataclass
class ColumnChoice:
    """The columns in use, in the table's order or the user's, and the reason for each that is not."""

    table: Table
    used: list[str]
    left_out: dict[str, str] = field(default_factory=dict)
    #: Whether the user named the columns, which are then used whatever they hold.
    given: bool = False
    #: Columns of numbers that stand for categories, such as a store's.
    codes: list[str] = field(default_factory=list)

    def leave_out(self, reasons: dict[str, str | None]) -> None:
        self.left_out |= {name: reason for name, reason in reasons.items() if reason}
        self.used = [name for name in self.used if name not in self.left_out]
        if not self.used:
            raise ValueError(
                f"{self.table.name} has no column left to use: {'; '.join(self._groups())}. "
                "Name columns of numbers with --columns"
            )

    def notes(self) -> list[str]:
        """Such as "Left out name, city (text).", for each reason; the rarer ones share the last line."""
        groups, most = self._groups(), _MOST_NOTES - 1
        return [f"Left out {line}." for line in [*groups[:most], "; ".join(groups[most:])] if line]

    def _groups(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        for column in self.table.columns:
            if column.name in self.left_out:
                groups.setdefault(self.left_out[column.name], []).append(column.name)
        return [f"{some_of(names)} ({reason})" for reason, names in groups.items()]

    @property
    def is_vector(self) -> bool:
        return self.table.column(self.used[0]).kind in _VECTORS


def some_of(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def choose_by_kind(
    table: Table, columns: Sequence[str] = (), exclude: Sequence[str] = (), target: str | None = None
) -> ColumnChoice:
    """The choice that the leading rows allow. With a `target`, columns of categories are welcome."""
    named = [table.column(name).name for name in columns]
    if repeated := [name for name in set(named) if named.count(name) > 1]:
        raise ValueError(f"--columns names {listed(repeated)} more than once")
    if target in named:
        raise ValueError(f"{target!r} is the target, so it cannot be one of the --columns too")
    offered = named or [column.name for column in table.columns if column.name != target]
    choice = ColumnChoice(table, offered, given=bool(named))
    choice.leave_out({table.column(name).name: "by --exclude" for name in exclude})
    if not named:
        choice.leave_out(_beside_vectors(choice))
        choice.leave_out(_earlier_results(table, target))
    if target is not None and table.named:
        choice.codes = [name for name in choice.used if _holds_codes(table, table.column(name))]
    if not named:
        others = [name for name in choice.used if name not in choice.codes]
        choice.leave_out({name: _unusable(table, table.column(name), target) for name in others})
    for column in map(table.column, choice.used):
        if column.stray and (column.kind == "number" or target is None):
            raise ValueError(column.stray + " with --exclude" * column.stray.endswith("column out"))
        if column.kind in _KINDS and (target is None or column.kind == "other"):
            raise ValueError(f"{table.name}: column {column.name!r} holds {_KINDS[column.kind]}, not numbers")
    return choice


def _beside_vectors(choice: ColumnChoice) -> dict[str, str | None]:
    vectors = [name for name in choice.used if choice.table.column(name).kind in _VECTORS]
    if len(vectors) > 1 and "features" not in vectors:
        raise ValueError(f"{choice.table.name} has vectors in {listed(vectors)}; choose one with --columns")
    chosen = "features" if "features" in vectors else next(iter(vectors), None)
    return {name: f"the vectors in {chosen} are used" for name in choice.used if chosen not in (None, name)}


def _earlier_results(table: Table, target: str | None) -> dict[str, str | None]:
    """The columns that shoal added to this table before, from `cluster` or `prediction` on."""
    names = [column.name for column in table.columns]
    first = next((i for i, name in enumerate(names) if name.lower() in ("cluster", "prediction")), len(names))
    added = [name for name in names[first:] if _ADDED.fullmatch(name.lower()) and name != target]
    return dict.fromkeys(added, "the result of an earlier run")


def _leading_numbers(table: Table, column: Column) -> np.ndarray:
    values = table.sample[column.name].drop_null().cast("float64", safe=False).to_numpy()
    return values[np.isfinite(values)]


def _holds_codes(table: Table, column: Column) -> bool:
    if column.kind != "number" or not column.whole or column.stray:
        return False
    values = _leading_numbers(table, column)
    is_identifier = why_an_identifier(column.name, values, column.leading_zeros)
    return bool(is_identifier) and are_category_codes(column.name, values)


def _unusable(table: Table, column: Column, target: str | None) -> str | None:
    if column.kind in _VECTORS:
        return None
    if column.kind == "empty":
        if not table.named and not table.complete:
            return None
        return "empty" if table.complete else f"empty in the first {len(table.sample):,} rows"
    cells = table.sample[column.name].drop_null()
    if column.kind == "text" and target is not None:
        distinct = len(cells.unique())
        return "text that seldom repeats" if distinct > max(len(cells) / 2, 10) else None
    if column.kind != "number":
        return _why_not_numbers(table, column, cells)
    values = _leading_numbers(table, column)
    if table.named and are_dates(column.name, values):
        return "dates"
    if not column.whole:
        return None
    if table.named:
        # Such a column would give away the groups, and its codes are no distances.
        if target is None and names_classes(column.name) and _repeat(values):
            return "known classes, by its name"
        return why_an_identifier(column.name, values, column.leading_zeros)
    # A text file with no header may still number its rows.
    is_first = table.format.name == "text" and column is table.columns[0] and len(table.columns) > 1
    is_index = is_first and len(values) >= _ENOUGH_ROWS and counts_up(values)
    return "an identifier: it counts up one by one" if is_index else None


def _why_not_numbers(table: Table, column: Column, cells: pa.ChunkedArray) -> str:
    if example := (column.stray or "").rpartition("; ")[0]:
        cell = example.removeprefix(f"{table.name}, ").replace(f", column {column.name!r}", "")
        return f"numbers mixed with text; {cell}"
    if column.kind == "text" and len(cells):
        text = as_text(cells[:100].combine_chunks())
        if every(pc.match_substring_regex(text, _WITH_UNIT)):
            return f"numbers with a unit, such as {quoted(cells[0].as_py())}"
    return _KINDS[column.kind]


def _repeat(values: np.ndarray) -> bool:
    """As the codes of classes do, and sales targets do not: few, and close together."""
    codes = np.unique(values)
    return 0 < len(codes) <= min(len(values) / 2, _MOST_CLASSES) and codes[-1] - codes[0] <= 2 * _MOST_CLASSES


def choose_by_values(choice: ColumnChoice, survey: Survey, for_distances: bool) -> None:
    """Leave out what only all the rows can show. `survey` is of the columns that `choice` now uses.

    Where rows are compared by distance, a mostly empty column is mostly made up, and a copy counts twice.
    """
    names = choice.used
    choice.leave_out({name: _uninformative(survey, j, name, for_distances) for j, name in enumerate(names)})
    if for_distances and survey.n_rows >= _ENOUGH_ROWS:
        places = [j for j, name in enumerate(names) if name not in choice.left_out]
        copies = near_copies(survey.sample.rows.to_dense(), places)
        choice.leave_out({names[copy]: f"a near-copy of {names[first]}" for copy, first in copies.items()})


def _uninformative(survey: Survey, place: int, name: str, for_distances: bool) -> str | None:
    if name in survey.sample.cells:
        is_whole_table = len(survey.sample) == survey.n_rows
        return (
            "constant" if is_whole_table and len(as_text(survey.sample.cells[name]).unique()) == 1 else None
        )
    gaps, span = survey.gaps[place], survey.highest[place] - survey.lowest[place]
    if gaps == survey.n_rows:
        return "empty"
    if for_distances and gaps > _MOST_EMPTY * survey.n_rows:
        return f"{max(gaps / survey.n_rows, _MOST_EMPTY + 0.01):.0%} empty"
    if span == 0 and (for_distances or not gaps):
        return "constant"
    if survey.n_rows >= _ENOUGH_ROWS and span + 1 == survey.n_rows:
        values = survey.values(place)
        if not (values % 1).any() and np.diff(values).all():
            return "an identifier: once sorted, it counts up one by one"
    return None


def is_embedding(names: Sequence[str], survey: Survey) -> bool:
    """Whether these are the many numbered columns of one vector, such as pixel0 to pixel783, in one unit."""
    stems = {match and match[1] for match in (re.fullmatch(r"(\D*)[\d_]+", name) for name in names)}
    if len(names) < _LEAST_EMBEDDING or len(stems) > 1 or None in stems:
        return False
    spans = np.nan_to_num(survey.highest - survey.lowest)
    return bool(spans.max() <= 10 * np.median(spans))
