"""The report's tables, as rows of text and shades."""

from dataclasses import dataclass

import numpy as np

from shoal.explain.examples import FindExamples, Ranked, association
from shoal.explain.labels import labels_of
from shoal.explain.profiles import Profile
from shoal.explain.wording import amount, percent, shortened

_MOST_CATEGORY_COLUMNS, _MOST_CATEGORIES = 8, 8
_MOST_OWN_COLUMNS, _MOST_OTHER_COLUMNS = 8, 3
_LEAST_ASSOCIATION = 0.1


@dataclass(frozen=True)
class Line:
    """A row of a table that has a column for each cluster."""

    name: str
    remark: str
    #: Each cluster's text, and its shade from -1 to 1.
    cells: list[tuple[str, float]]
    overall: str


def profile_lines(found: Profile, clusters: np.ndarray, count: int) -> list[Line]:
    numbers: list[int] = clusters.tolist()
    return [
        Line(
            found.columns[j],
            "share with 1" if found.statistics[j] == "share" else str(found.statistics[j]),
            [(found.shown(found.values[number, j], j), found.contrasts[number, j]) for number in numbers],
            found.shown(found.overall[j], j),
        )
        for j in found.telling_columns(count)
    ]


@dataclass(frozen=True)
class Spread:
    """How one left-out column's categories spread over the clusters."""

    column: str
    strength: float
    lines: list[Line]

    @property
    def verdict(self) -> str:
        if self.strength < _LEAST_ASSOCIATION:
            return "no sure difference between clusters"
        return (
            "differs strongly between clusters"
            if self.strength >= 0.35
            else "differs somewhat between clusters"
        )


def spreads(categories: dict[str, dict[str | None, np.ndarray]], n_rows: int) -> list[Spread]:
    """For the columns whose values repeat, those most tied to the clusters first."""
    repeating = {
        name: counts for name, counts in categories.items() if 2 <= len(counts) <= max(n_rows / 3, 2)
    }
    found = [_spread(name, counts) for name, counts in repeating.items()]
    # Among scores of rare values, only a tie to the clusters is worth a table.
    telling = [
        each for each in found if len(repeating[each.column]) <= 30 or each.strength >= _LEAST_ASSOCIATION
    ]
    return sorted(telling, key=lambda each: -each.strength)[:_MOST_CATEGORY_COLUMNS]


def _spread(column: str, counts: dict[str | None, np.ndarray]) -> Spread:
    ordered = sorted(counts, key=lambda category: (-counts[category].sum(), category or ""))
    table = np.array([counts[category] for category in ordered])
    names, shown = [category or "(empty)" for category in ordered], table
    if len(names) > _MOST_CATEGORIES + 1:
        names = [*names[:_MOST_CATEGORIES], f"({len(names) - _MOST_CATEGORIES} others)"]
        shown = np.vstack([table[:_MOST_CATEGORIES], table[_MOST_CATEGORIES:].sum(axis=0)])
    with np.errstate(invalid="ignore"):
        shares, overall = shown[:, :-1] / shown[:, :-1].sum(axis=0), shown.sum(axis=1) / shown.sum()
    lines = [
        Line(
            name,
            "",
            [(percent(share), float(np.clip(2 * (share - usual), -1, 1))) for share in row],
            percent(usual),
        )
        for name, row, usual in zip(names, shares, overall, strict=True)
    ]
    return Spread(column, association(table), lines)


@dataclass(frozen=True)
class Example:
    cluster: int
    #: Counts from 1.
    row: int
    words: list[str]
    numbers: list[str]
    #: The column in which it lies farthest from its cluster's middle.
    oddity: str


@dataclass(frozen=True)
class ExampleTable:
    word_columns: list[str]
    number_columns: list[str]
    rows: list[Example]


def example_table(ranked: Ranked, found: Profile, search: FindExamples) -> ExampleTable:
    block, columns = ranked.block, np.sort(found.telling_columns(_MOST_OWN_COLUMNS))
    words = {name: block.cells[name].to_pylist() for name in list(block.cells)[:_MOST_OTHER_COLUMNS]}
    rows = []
    for i, cluster in enumerate(labels_of(block).tolist()):
        row = block.slice(i, i + 1)
        values = row.rows.to_dense()[0]
        j = int(np.abs(search.offsets(row)).argmax())
        usual = f"{found.statistics[j]} {found.shown(found.values[cluster, j], j)}"
        oddity = f"{shortened(found.columns[j], 30)} is {amount(values[j], 4)} (cluster {usual})"
        texts, numbers = (
            [each[i] or "" for each in words.values()],
            [amount(value, 4) for value in values[columns]],
        )
        rows.append(Example(cluster, int(ranked.positions[i]) + 1, texts, numbers, oddity))
    return ExampleTable(list(words), [found.columns[j] for j in columns], rows)
