"""A table made ready for a classifier: categories and gaps in the form that its method can take."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from shoal.data.categories import as_text
from shoal.data.files.scan import Scan
from shoal.data.prepare import scaling
from shoal.data.prepare.choice import ColumnChoice, choose_by_values, is_embedding, some_of
from shoal.data.prepare.identifiers import are_category_codes
from shoal.data.prepare.preparation import Filled, Gap, Levels, Part, Preparation, Ranges
from shoal.data.prepare.prepared import OnRows, PreparedTable
from shoal.data.prepare.survey import Survey, survey
from shoal.data.request import Request
from shoal.io.table_file import listed
from shoal.io.tables import Table

#: Trees take a table as it is; linear models need numbers of one scale; Bayes needs one kind of column.
Form = Literal["raw", "linear", "bayes"]


@contextmanager
def for_training(
    scan: Scan, choice: ColumnChoice, target: str, form: Form, on_rows: OnRows = None
) -> Iterator[PreparedTable]:
    """Read the chosen columns and the target, and settle how the columns are encoded."""
    table = scan.table
    is_sparse = table.column(choice.used[0]).kind == "sparse"
    request = Request(columns=tuple(choice.used), target=target, allow_nan=not is_sparse, allow_text=True)
    with scan.open(request, on_rows) as raw:
        if is_sparse:
            yield PreparedTable(table, raw, choice.used, left_out=choice.left_out, notes=choice.notes())
            return
        seen, read = survey(raw), choice.used
        one_vector = choice.is_vector or is_embedding(read, seen)
        # In a sorted file, the leading rows show few of the values.
        codes = [name for name in choice.codes if are_category_codes(name, seen.values(read.index(name)))]
        if not (choice.given or one_vector):
            choice.leave_out({name: "an identifier" for name in choice.codes if name not in codes})
            choose_by_values(choice, seen, for_distances=False)
        prepared = PreparedTable(table, raw, choice.used, left_out=choice.left_out, notes=choice.notes())
        text = [name for name in choice.used if name in raw.schema.text]
        numbers = tuple(name for name in choice.used if name not in text)
        places = list(range(raw.n_features)) if choice.is_vector else [read.index(name) for name in numbers]
        prepared.categories = [name for name in choice.used if name in text or name in codes]
        if prepared.categories:
            prepared.notes.append(f"Used as categories: {some_of(prepared.categories)}.")
        if with_gaps := [read[j] for j in places if seen.gaps[j] and not choice.is_vector]:
            prepared.notes.append(
                f"Rows with gaps are used; a gap counts as a value in {some_of(with_gaps)}."
            )
        if form != "raw":
            coded = [read.index(name) for name in codes]
            parts = _parts_for_numbers(seen, places, coded, form, bool(text), one_vector)
            parts += [scaling.levels_of(name, seen.sample) for name in text]
            prepared.preparation = Preparation(numbers, len(places), tuple(parts))
        yield prepared


def unknown_categories(table: Table, model: Any) -> list[str]:
    """A note for each column whose leading rows hold categories that the model does not know."""
    parts, names = getattr(model.preparation_, "parts", ()), getattr(model, "feature_names_in_", ())
    known = {part.column: part.levels for part in parts if isinstance(part, Levels)}
    trees_own = getattr(model, "categories_", {}) if len(names) else {}
    known |= {names[j]: tuple(levels) for j, levels in trees_own.items() if levels.dtype == object}
    notes = []
    for name, levels in known.items() if table.named else ():
        found = as_text(table.sample[table.column(name).name].combine_chunks()).drop_null().unique()
        if new := sorted(set(found.to_pylist()) - set(levels)):
            notes.append(f"The model does not know these values of {name}: {listed(new, most=5)}.")
    return notes


def gives_counts(rows: PreparedTable) -> bool:
    """Whether the features count things, as sparse rows and 0/1 codes do, rather than measure them."""
    return rows.preparation is None or not isinstance(rows.preparation.parts[0], Filled)


def _parts_for_numbers(
    seen: Survey, places: list[int], coded: list[int], form: Form, beside_text: bool, one_vector: bool
) -> list[Part]:
    if not places:
        return []
    gaps: list[Part] = [Gap(i) for i, j in enumerate(places) if seen.gaps[j]]
    scales = [
        scaling.scale_of(seen.values(j), seen.lowest[j], seen.highest[j], keep_tails=True) for j in places
    ]
    if one_vector:
        return [Filled(scaling.scaled(scales).fill)]
    codes = {i: Ranges(i, np.unique(seen.values(j))) for i, j in enumerate(places) if j in coded}
    # A bell curve suits neither a category nor a 0/1 column, so then every column is counted by range.
    if form == "bayes" and (beside_text or codes or gaps or any(each.two_valued for each in scales)):
        return [codes.get(i) or scaling.ranges_of(i, seen.values(j)) for i, j in enumerate(places)]
    return [scaling.scaled(scales), *gaps, *codes.values()]
