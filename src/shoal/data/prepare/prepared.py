"""A scanned table made ready for a fit, with an account of what was done to it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import After, Dataset
from shoal.data.files.dataset import FileDataset
from shoal.data.files.scan import Scan
from shoal.data.prepare import scaling
from shoal.data.prepare.audit import Audit, Findings, placeholder_notes
from shoal.data.prepare.choice import ColumnChoice, choose_by_values, is_embedding, some_of
from shoal.data.prepare.preparation import Filled, Narrow, Preparation, Scaled, narrowed
from shoal.data.prepare.survey import Survey, survey
from shoal.data.request import Request
from shoal.io.tables import Table

OnRows = Callable[[int], None] | None
_MOST_CARRIED = 24


@dataclass
class PreparedTable:
    """The rows of a table, read once."""

    table: Table
    #: As it was read: it may hold columns that were left out later.
    raw: FileDataset
    columns: Sequence[str]
    preparation: Preparation | None = None
    findings: Findings = field(default_factory=Findings)
    left_out: dict[str, str] = field(default_factory=dict)
    #: Sentences for the user.
    notes: list[str] = field(default_factory=list)
    #: The columns, of text or of codes, that a classifier should take as categories.
    categories: list[str] = field(default_factory=list)

    @cached_property
    def original(self) -> Dataset:
        """The columns in use, with their own values and gaps."""
        return narrowed(self.raw, self.columns)

    @cached_property
    def data(self) -> Dataset:
        """The rows as a model sees them."""
        if self.preparation is None:
            return self.original
        data = self.preparation.apply(self.raw)
        data.schema = replace(data.schema, weighted=self.findings.hollow > 0)
        data.total_weight = float(self.n_labelled)
        return data

    @property
    def n_labelled(self) -> int:
        return self.raw.n_rows - self.findings.hollow

    def stream(self, function: Callable[[Block], Any]) -> Iterator[Any]:
        """The function's result for each block of the columns in use, in order."""
        if self.raw.schema.feature_names not in (None, tuple(self.columns)):
            function = After(Narrow.to(self.columns, self.raw), function)
        return self.raw.stream(function)


@contextmanager
def for_clustering(
    scan: Scan,
    choice: ColumnChoice,
    scale: bool | None,
    cosine: bool = False,
    on_rows: OnRows = None,
    carry: bool = False,
) -> Iterator[PreparedTable]:
    """Read the chosen columns, drop those that would mislead, and settle how the others are prepared.

    With `scale=None`, named columns are scaled, unless they are one vector or only directions count.
    With `carry`, the other columns travel in the blocks' cells.
    """
    table = scan.table
    is_matrix = choice.is_vector or not table.named
    if scale and table.column(choice.used[0]).kind == "sparse":
        raise ValueError(f"--scale would fill the sparse rows of {table.name} with numbers; leave it out")
    as_it_is = is_matrix and not scale
    request = Request(columns=tuple(choice.used), allow_nan=not as_it_is)
    with ExitStack() as stack:
        try:
            raw = stack.enter_context(scan.open(_carrying(request, table) if carry else request, on_rows))
        except ValueError as error:
            if as_it_is and "empty or NaN" in str(error) and table.column(choice.used[0]).kind != "sparse":
                raise ValueError(f"{error}, or give --scale, which fills gaps with medians") from None
            raise
        if as_it_is:
            yield PreparedTable(table, raw, choice.used, left_out=choice.left_out, notes=choice.notes())
            return
        if raw.n_rows == 1 and not choice.given:
            raise ValueError(f"{table.name} has only one row, so there is nothing to group")
        seen, read = survey(raw), choice.used
        one_vector = not is_matrix and is_embedding(read, seen)
        if not (choice.given or is_matrix or one_vector):
            choose_by_values(choice, seen, for_distances=True)
        places = range(raw.n_features) if is_matrix else [read.index(name) for name in choice.used]
        names = [f"{read[0]}[{j}]" for j in places] if choice.is_vector else choice.used
        columns = None if raw.schema.columns is None else tuple(choice.used)
        prepared = PreparedTable(table, raw, choice.used, left_out=choice.left_out, notes=choice.notes())
        prepared.notes += [] if is_matrix else placeholder_notes(seen, places, names)
        fences = None
        if scale or (scale is None and not one_vector and not cosine):
            scales = [scaling.scale_of(seen.values(j), seen.lowest[j], seen.highest[j]) for j in places]
            part: Filled = scaling.scaled(scales)
            fences = np.array([each.fences for each in scales]).T
            prepared.notes.append(scaling.describe(names, scales))
        else:
            part = Filled(np.array([scaling.median(seen.values(j)) for j in places]))
            cause = "they look like one vector" if one_vector else "the cosine metric compares directions"
            if scale is None:
                prepared.notes.append(f"The columns are not scaled, since {cause}; --scale scales them.")
        prepared.preparation = Preparation(columns, len(places), (part,), skips_hollow_rows=True)
        if seen.gaps[places].any() or _has_extremes(seen, places, fences):
            _audit(prepared, prepared.preparation, fences, names)
        if not prepared.n_labelled:
            raise ValueError(f"every row of {table.name} lacks over half its values in {some_of(names)}")
        yield prepared


def _carrying(request: Request, table: Table) -> Request:
    if request.columns is None:
        return request
    used = {table.column(name).name for name in request.columns}
    others = [c.name for c in table.columns if c.name not in used and c.kind in ("number", "text", "date")]
    return replace(request, carry=tuple(others[:_MOST_CARRIED]))


def _has_extremes(seen: Survey, places: Sequence[int], fences: np.ndarray | None) -> bool:
    return (
        fences is not None and ((seen.lowest[places] < fences[0]) | (seen.highest[places] > fences[1])).any()
    )


def _audit(
    prepared: PreparedTable, preparation: Preparation, fences: np.ndarray | None, names: Sequence[str]
) -> None:
    prepared.findings = reduce(Findings.merge, prepared.stream(Audit(preparation, fences)))
    table = prepared.table
    prepared.notes += prepared.findings.notes(
        names, lambda row: table.locate(row).removeprefix(f"{table.name}, ")
    )


@contextmanager
def for_model(scan: Scan, model: Any, on_rows: OnRows = None, carry: bool = False) -> Iterator[PreparedTable]:
    """Read the columns that a fitted model needs, to be prepared as its own table was."""
    preparation, request = model.preparation_, model._fitted_request()
    with scan.open(_carrying(request, scan.table) if carry else request, on_rows) as raw:
        prepared = PreparedTable(scan.table, raw, raw.schema.columns or (), preparation)
        if preparation is not None and preparation.skips_hollow_rows:
            # Cells far beyond the model's caps point to another unit, or to a mark for gaps.
            part, names = preparation.parts[0], preparation.columns or ()
            fences = (
                scaling.fences_of(part) if isinstance(part, Scaled) and len(names) == part.width else None
            )
            _audit(prepared, preparation, fences, names)
        yield prepared
