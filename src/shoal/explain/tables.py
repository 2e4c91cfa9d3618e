"""The report's tables, as rows of text and shades."""

import re
from dataclasses import dataclass

import numpy as np

from shoal.explain.examples import FindExamples, Ranked, association
from shoal.explain.labels import labels_of
from shoal.explain.profiles import Profile
from shoal.explain.wording import amount, narrowed, percent, width

_MOST_CATEGORY_COLUMNS, _COMMON_CATEGORIES = 8, 6
_MOST_OWN_COLUMNS, _MOST_OTHER_COLUMNS = 8, 3
#: In letters: the room in a line of example rows, and the share of it for columns that the model left out.
_LINE, _OTHERS = 98, 44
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
    kept = _telling_categories(table)
    names, shown = [ordered[place] or "(empty)" for place in np.flatnonzero(kept)], table[kept]
    if not kept.all():
        names.append(f"({np.count_nonzero(~kept)} others)")
        shown = np.vstack([shown, table[~kept].sum(axis=0)])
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


def _telling_categories(table: np.ndarray) -> np.ndarray:
    """Flags the commonest categories, which come first, and the one that most marks out each cluster."""
    kept = np.arange(len(table)) < _COMMON_CATEGORIES
    excess = (table / np.maximum(table.sum(axis=0), 1e-300))[:, :-1] - (table.sum(axis=1) / table.sum())[
        :, None
    ]
    kept[excess.argmax(axis=0)[excess.max(axis=0) >= 0.05]] = True
    return kept | (np.count_nonzero(~kept) <= 2)


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    is_text: bool

    @property
    def room(self) -> int:
        """Its width in letters, with the gap beside it. A name wraps between words."""
        words = re.split(r"(?<=_)|\s|[\u3000-\uffef]", narrowed(self.name, 30))
        return max(7, *(width(word) * 9 // 8 for word in words), *map(width, self.cells)) + 2


@dataclass(frozen=True)
class ExampleTable:
    clusters: list[int]
    #: Counted from 1.
    rows: list[int]
    columns: list[Column]


def typical_rows(ranked: Ranked, found: Profile) -> ExampleTable:
    """With as many of the most telling columns as the page has room for."""
    others, places = _other_columns(ranked), found.telling_columns(_MOST_OWN_COLUMNS)
    values = [ranked.block.rows.slice(i, i + 1).to_dense()[0, places] for i in range(len(ranked.block))]
    own = [
        Column(found.columns[j], [amount(row[at], found.digits(j) + 1) for row in values], is_text=False)
        for at, j in enumerate(places)
    ]
    return _example_table(ranked, _fitting([*others, *own], _LINE))


def unusual_rows(ranked: Ranked, found: Profile, search: FindExamples) -> ExampleTable:
    """With the column in which each lies farthest from its cluster's middle."""
    oddities = []
    for i, cluster in enumerate(labels_of(ranked.block).tolist()):
        row = ranked.block.slice(i, i + 1)
        j = int(np.abs(search.offsets(row)).argmax())
        usual = f"{found.statistics[j]} {found.shown(found.values[cluster, j], j)}"
        value = amount(row.rows.to_dense()[0, j], found.digits(j) + 1)
        oddities.append(f"{narrowed(found.columns[j], 30)} is {value} (cluster {usual})")
    return _example_table(ranked, [*_other_columns(ranked), Column("What stands out most", oddities, True)])


def _other_columns(ranked: Ranked) -> list[Column]:
    columns = [
        Column(name, [narrowed(cell or "", 30) for cell in cells.to_pylist()], is_text=True)
        for name, cells in list(ranked.block.cells.items())[:_MOST_OTHER_COLUMNS]
    ]
    return _fitting(columns, _OTHERS)


def _fitting(columns: list[Column], room: int) -> list[Column]:
    return columns[: np.cumsum([column.room for column in columns]).searchsorted(room, side="right")]


def _example_table(ranked: Ranked, columns: list[Column]) -> ExampleTable:
    return ExampleTable(labels_of(ranked.block).tolist(), (ranked.positions + 1).tolist(), columns)
