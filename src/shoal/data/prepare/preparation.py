"""What a model does to a table's columns before it looks at them. Model files store these records."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from shoal.checks import check_array, check_count
from shoal.data.block import Block, Step
from shoal.data.categories import as_text, category_codes
from shoal.data.dataset import After, Dataset
from shoal.data.dense import DenseRows
from shoal.data.request import Request

#: Stretches of about this many values stay in cache through all the steps of scaling.
_STRETCH = 1 << 15


@dataclass(frozen=True, eq=False)
class Filled:
    """Every column of numbers as it is, with `fill` in its gaps."""

    fill: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        values = block.rows.to_dense()
        gaps = np.isnan(values)
        return np.where(gaps, self.fill.astype(values.dtype), values) if gaps.any() else values

    def check(self, n_inputs: int) -> None:
        for each in fields(self):
            check_array(each.name, getattr(self, each.name), (n_inputs,))

    @property
    def width(self) -> int:
        return len(self.fill)


@dataclass(frozen=True, eq=False)
class Scaled(Filled):
    """Every column of numbers: filled, capped, bent as asinh(x / knee) where knee > 0, and standardised."""

    low: np.ndarray
    high: np.ndarray
    knee: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        values = block.rows.to_dense()
        prepared = np.empty_like(values)
        bent, step = np.flatnonzero(self.knee), max(_STRETCH // self.width, 1)
        for first in range(0, len(values), step):
            part = np.maximum(values[first : first + step], self.low)
            np.minimum(part, self.high, out=part)
            np.copyto(part, self.fill, where=np.isnan(part))
            part[:, bent] = np.arcsinh(part[:, bent] / self.knee[bent])
            part -= self.center
            np.divide(part, self.scale, out=prepared[first : first + step], casting="same_kind")
        return prepared

    def check(self, n_inputs: int) -> None:
        super().check(n_inputs)
        if (self.scale <= 0).any() or (self.knee < 0).any() or (self.low > self.high).any():
            raise ValueError("its preparation has a scale that is not positive, or caps that cross")


@dataclass(frozen=True, eq=False)
class Ranges:
    """One column of numbers as 0/1 columns: one for a gap, then one for each range between the `edges`."""

    place: int
    edges: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        values = block.rows.to_dense()[:, self.place]
        codes = np.where(np.isnan(values), 0, 1 + self.edges.searchsorted(values))
        return codes[:, None] == np.arange(self.width)

    def check(self, n_inputs: int) -> None:
        _check_place(self.place, n_inputs)
        check_array("edges", self.edges, (None,))

    @property
    def width(self) -> int:
        return len(self.edges) + 2


@dataclass(frozen=True)
class Gap:
    """A 0/1 column that says whether one column of numbers was empty."""

    place: int
    width = 1

    def __call__(self, block: Block) -> np.ndarray:
        return np.isnan(block.rows.to_dense()[:, [self.place]])

    def check(self, n_inputs: int) -> None:
        _check_place(self.place, n_inputs)


@dataclass(frozen=True)
class Levels:
    """A column of categories as 0/1 columns: one for each of `levels`, then one for a gap."""

    column: str
    levels: tuple[str, ...]

    def __call__(self, block: Block) -> np.ndarray:
        cells = as_text(block.cells[self.column])
        codes = category_codes(cells, np.array(self.levels, object))
        gaps = cells.is_null().to_numpy(zero_copy_only=False)
        return np.where(gaps, len(self.levels), codes)[:, None] == np.arange(self.width)

    def check(self, n_inputs: int) -> None:
        if not all(isinstance(word, str) for word in (self.column, *self.levels)):
            raise ValueError("its preparation has categories that are not text")

    @property
    def width(self) -> int:
        return len(self.levels) + 1


def _check_place(place: int, n_inputs: int) -> None:
    if check_count("place", place, least=0) >= n_inputs:
        raise ValueError(f"its preparation reads column {place} of {n_inputs}")


Part = Filled | Ranges | Gap | Levels


@dataclass(frozen=True, eq=False)
class Preparation:
    """A step from a table's rows to a model's features, which are the outputs of `parts` side by side."""

    #: The columns of numbers to read, by name; None for the columns of a bare matrix, by position.
    columns: tuple[str, ...] | None
    n_inputs: int
    parts: tuple[Part, ...]
    #: Whether a row that lacks over half its values gets weight 0, and so no part in a fit and no label.
    skips_hollow_rows: bool = False

    def __post_init__(self) -> None:
        check_count("n_inputs", self.n_inputs, least=0)
        if not all(isinstance(name, str) for name in self.columns or ()):
            raise ValueError("its preparation has column names that are not text")
        if not self.parts or not all(isinstance(part, Part) for part in self.parts):
            raise ValueError("its preparation has no steps, or an unknown one")
        for part in self.parts:
            part.check(self.n_inputs)

    def __call__(self, block: Block) -> Block:
        outputs = [part(block) for part in self.parts]
        values = outputs[0] if len(outputs) == 1 else np.hstack(outputs, dtype=block.rows.dtype)
        rows = (
            block.rows
            if values is block.rows.values
            else DenseRows(values.astype(block.rows.dtype, copy=False))
        )
        hollow = self.hollow(count_gaps(block)) if self.skips_hollow_rows else np.False_
        return replace(block, rows=rows, weight=block.weights * ~hollow if hollow.any() else block.weight)

    def hollow(self, gaps: np.ndarray) -> np.ndarray:
        """Which rows, with these counts of gaps, lack over half their values."""
        return 2 * gaps > self.n_inputs

    @property
    def n_features(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def rescales(self) -> bool:
        """Whether the features are in other units than the table's."""
        return any(type(part) is not Filled for part in self.parts)

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(part.column for part in self.parts if isinstance(part, Levels))

    def adapt(self, request: Request) -> Request:
        """What to ask of a source, so that its blocks suit this step."""
        carry = (
            request.carry if request.carry == "all" else tuple(dict.fromkeys(request.carry + self.categories))
        )
        return replace(request, columns=self.columns, n_features=self.n_inputs, allow_nan=True, carry=carry)

    def step_for(self, data: Dataset) -> Step:
        """This step, for blocks that may have more features than it reads."""
        return self if data.n_features == self.n_inputs else After(Narrow.to(self.columns or (), data), self)

    def apply(self, data: Dataset) -> Dataset:
        """The prepared rows."""
        return data.derive(
            self.step_for(data),
            n_features=self.n_features,
            columns=self.columns if isinstance(self.parts[-1], Filled) else None,
            text=(),
            sparse=False,
            weighted=data.schema.weighted or self.skips_hollow_rows,
        )


RECORDS = (Preparation, Filled, Scaled, Ranges, Gap, Levels)


def count_gaps(block: Block) -> np.ndarray:
    gaps = np.isnan(block.rows.to_dense())
    return np.count_nonzero(gaps, axis=1) if gaps.any() else np.zeros(len(block), np.intp)


@dataclass(frozen=True)
class Narrow:
    """The step that keeps only the features at `places`."""

    places: tuple[int, ...]

    @classmethod
    def to(cls, names: Sequence[str], data: Dataset) -> "Narrow":
        places = {name: place for place, name in enumerate(data.schema.feature_names or ())}
        return cls(tuple(places[name] for name in names))

    def __call__(self, block: Block) -> Block:
        return replace(
            block, rows=DenseRows(block.rows.to_dense().take(np.array(self.places, np.intp), axis=1))
        )


def narrowed(data: Dataset, names: Sequence[str]) -> Dataset:
    """The same rows with only the features of those names."""
    if data.schema.feature_names in (None, tuple(names)):
        return data
    text = tuple(name for name in data.schema.text if name in names)
    return data.derive(Narrow.to(names, data), n_features=len(names), columns=tuple(names), text=text)
