"""How each column of numbers is capped, compressed and scaled, and how categories become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.data.block import Block
from shoal.data.categories import Tally, as_text
from shoal.data.prepare.choice import some_of
from shoal.data.prepare.preparation import Levels, Ranges, Scaled
from shoal.data.prepare.survey import Survey

_TAIL = 0.01
_MOST_SKEW = 2
_LONG_TAIL = 5
#: A cell is extreme this many times the capped range beyond a cap.
_FENCE = 3
_LEAST_VARIANCE = 1e-3
_MOST_LEVELS = 100
_MOST_RANGES = 16


@dataclass(frozen=True)
class ColumnScale:
    """One column's entries in `Scaled`, and the fences outside which its cells are extreme."""

    fill: float
    low: float
    high: float
    knee: float
    center: float
    scale: float
    fences: tuple[float, float]
    two_valued: bool = False


def scaled(columns: list[ColumnScale]) -> Scaled:
    names = ("fill", "low", "high", "knee", "center", "scale")
    return Scaled(*(np.array([getattr(column, name) for column in columns], np.float64) for name in names))


def fences_of(part: Scaled) -> np.ndarray:
    """(2, d): the values below and above which each column's cells are extreme. A 0/1 column has none."""
    span = part.high - part.low
    reach = np.where((part.center == part.low) & (part.knee == 0), np.inf, _FENCE * span)
    return np.array([part.low - reach, part.high + reach])


def describe(names: Sequence[str], columns: Sequence[ColumnScale]) -> str:
    bent = [name for name, column in zip(names, columns, strict=True) if column.knee]
    flags = [name for name, column in zip(names, columns, strict=True) if column.two_valued]
    done = ["columns capped at their 1st and 99th percentiles and standardised"] * (len(flags) < len(names))
    done += [f"long tails compressed (asinh) in {some_of(bent)}"] * bool(bent)
    done += [f"{some_of(flags)} taken as 0 or 1"] * bool(flags)
    return f"Prepared: {'; '.join(done)}."


def median(values: np.ndarray) -> float:
    """Of sorted values. That of a column with two values is one of them."""
    if not len(values):
        return 0.0
    lower, upper = values[(len(values) - 1) // 2], values[len(values) // 2]
    return float(lower if (lower, upper) == (values[0], values[-1]) else (lower + upper) / 2)


def scale_of(values: np.ndarray, lowest: float, highest: float, keep_tails: bool = False) -> ColumnScale:
    """The scaling for a column, from a sorted sample of it and its range over all the rows.

    With `keep_tails` only extreme cells are capped, since a rare class may live in the outer 1%.
    """
    if not len(values):
        values = np.nan_to_num([lowest])
    fill, (low, high) = median(values), _caps(values)
    if low == high:
        # Nearly all rows agree, so what counts is whether a row differs.
        below, above = values[values < low], values[values > high]
        low = below[-1] if len(below) else np.fmin(lowest, low)
        high = above[0] if len(above) else np.fmax(highest, high)
        return ColumnScale(fill, low, high, 0, low, high - low or 1, (-np.inf, np.inf), two_valued=True)
    capped = np.clip(values, low, high)
    fences = low - _FENCE * (high - low), high + _FENCE * (high - low)
    if ((capped == low) | (capped == high)).all():
        return ColumnScale(fill, low, high, 0, low, high - low, fences, two_valued=True)
    knee = _knee(capped)
    if knee:
        capped = np.arcsinh(capped / knee)
    limits = fences if keep_tails else (low, high)
    return ColumnScale(float(np.clip(fill, low, high)), *limits, knee, capped.mean(), capped.std(), fences)


def _caps(values: np.ndarray) -> tuple[float, float]:
    """The 1st and 99th percentiles."""
    if len(values) < 10:
        return values[0], values[-1]
    low, high = np.interp(np.array([_TAIL, 1 - _TAIL]) * (len(values) - 1), np.arange(len(values)), values)
    # A percentile lies between two cells, and in a short table the outer one may be the typing error.
    inner = int(np.ceil(_TAIL * (len(values) - 1)))
    inner_low, inner_high = values[inner], values[-1 - inner]
    reach = (inner_high - inner_low) / 4
    if ((values[inner:-inner] == inner_low) | (values[inner:-inner] == inner_high)).all():
        return inner_low, inner_high
    return max(low, inner_low - reach), min(high, inner_high + reach)


def _knee(capped: np.ndarray) -> float:
    """The size at which a long tail starts to be compressed, or 0 if there is none."""
    standard = (capped - capped.mean()) / capped.std()
    if abs(np.mean(standard * standard * standard)) <= _MOST_SKEW:
        return 0.0
    sizes = np.abs(capped[capped != 0])
    typical = float(np.median(sizes))
    return typical if sizes.max() > _LONG_TAIL * typical else 0.0


def variance_floors(seen: Survey) -> np.ndarray:
    """For a mixture on scaled columns. A component would else shrink onto one value of a flag or rating."""
    steps = [np.diff(np.unique(seen.values(j))) for j in range(len(seen.gaps))]
    return np.maximum([np.median(each) ** 2 / 4 if len(each) else 0 for each in steps], _LEAST_VARIANCE)


def ranges_of(place: int, values: np.ndarray) -> Ranges:
    """Ranges that hold about equal shares of a column's sorted values; more of them for more rows."""
    if not len(values):
        return Ranges(place, np.zeros(1))
    count = int(np.clip(len(values) ** (1 / 3), 2, _MOST_RANGES))
    distinct = np.unique(values)
    edges = (
        distinct if len(distinct) <= count else np.unique(values[np.arange(1, count) * len(values) // count])
    )
    return Ranges(place, edges[edges < values[-1]] if edges[0] < values[-1] else edges)


def levels_of(name: str, sample: Block) -> Levels:
    """The commonest categories in a sample of a column. Any other counts as none of them."""
    commonest = Tally.of(as_text(sample.cells[name]), sample.weights).commonest(_MOST_LEVELS)
    return Levels(name, () if commonest is None else tuple(commonest))
