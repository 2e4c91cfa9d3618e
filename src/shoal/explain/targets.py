"""A table's column of classes as people fill it in: with gaps, and with several spellings of one word."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.classify.classes import Classes, find_classes, target_of
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.prepare.choice import some_of
from shoal.data.prepare.identifiers import names_classes, names_codes
from shoal.explain.wording import counted
from shoal.io.numbers import GAPS
from shoal.io.table_file import folded
from shoal.io.tables import Table

_REGION = re.compile(r"(?!NO|OK)[A-Z]{2}|EMEA|APAC")
_FEW_CLASSES, _MANY_CLASSES = 20, 100


@dataclass(frozen=True)
class Cleaning:
    """The step that gives rows with no target the weight 0, and each class one spelling."""

    gap_words: tuple[str, ...]
    spellings: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, block: Block) -> Block:
        target = target_of(block)
        if target.dtype.kind in "biu":
            return block
        if self.spellings:
            target = np.array([self.spellings.get(word, word) for word in target.tolist()], object)
        cells = pa.array(target, from_pandas=True)
        is_gap = cells.is_null()
        if pa.types.is_string(cells.type):
            is_gap = pc.or_(is_gap, pc.is_in(cells, pa.array(["", *self.gap_words])))
        if not is_gap.true_count:
            return replace(block, target=target)
        if target.dtype.kind == "f" and not (np.nan_to_num(target) % 1).any():
            target = np.nan_to_num(target).astype(np.int64)  # Gaps made floats of whole numbers.
        return replace(block, target=target, weight=block.weights * ~is_gap.to_numpy(zero_copy_only=False))

    def apply(self, data: Dataset) -> Dataset:
        return data.derive(self, weighted=True)


@dataclass(frozen=True)
class Target:
    cleaning: Cleaning
    classes: Classes
    #: The rows that have a class.
    n_rows: int
    notes: list[str]


def examine_target(table: Table, name: str, data: Dataset) -> Target:
    """The classes in `data`, whose target is the table's column of that name, if they can be learnt."""
    cleaning, notes = Cleaning(_gap_words(table, name)), []
    classes = _classes(cleaning.apply(data), name)
    if spellings := _spellings(classes):
        cleaning = replace(cleaning, spellings=spellings)
        classes = _classes(cleaning.apply(data), name)
        notes.append(f"In {name}, took {some_of([f'{a!r} as {b!r}' for a, b in spellings.items()], 6)}.")
    n_rows = int(classes.counts.sum())
    if n_rows < data.n_rows:
        notes.append(f"Left out {counted(data.n_rows - n_rows, 'row')} with no value in {name}.")
    if _may_be_amounts(classes, name):
        notes.append(
            f"The {len(classes):,} numbers in {name} count as unrelated classes, so a near miss is a miss; "
            "if they are amounts, group them into ranges."
        )
    return Target(cleaning, classes, n_rows, notes)


def likely_targets(table: Table) -> list[str]:
    """The columns whose leading rows hold a few values, each many times."""
    names = [column.name for column in table.columns if column.kind == "text" or column.whole]
    counts = {name: pc.count_distinct(table.sample[name]).as_py() for name in names}
    return [
        name
        for name in names
        if 2 <= counts[name] <= min(_FEW_CLASSES, len(table.sample) / 5) or names_classes(name)
    ]


def _gap_words(table: Table, name: str) -> tuple[str, ...]:
    """What stands for no value. Among words, "None" and "-" may be classes, and so may "NA"."""
    if not table.first.parsed:
        return ()
    if table.column(name).kind != "text":
        return tuple(GAPS)
    words = {word for word in GAPS if word.lower() not in ("none", "-")}
    others = set(table.sample[name].drop_null().unique().to_pylist()) - words
    # Beside codes such as EU, NA is North America or Namibia.
    return tuple(words - {"NA"} if any(map(_REGION.fullmatch, others)) else words)


def _classes(data: Dataset, name: str) -> Classes:
    try:
        classes = find_classes(data)
    except ValueError as error:
        raise ValueError(str(error).replace("the target", f"the target {name!r}", 1)) from None
    found = f"{len(classes):,} different values in {classes.counts.sum():,} rows"
    if _may_be_amounts(classes, name) and len(classes) > _MANY_CLASSES and np.mean(classes.counts < 5) > 0.1:
        raise ValueError(
            f"the target {name!r} looks continuous, not like classes: it has {found}; "
            "choose another target or group its values into ranges"
        )
    if 2 * np.count_nonzero(classes.counts == 1) > classes.counts.sum():
        raise ValueError(
            f"the target {name!r} has {found}, so it names rows, not classes; "
            "choose a column whose values repeat"
        )
    return classes


def _may_be_amounts(classes: Classes, name: str) -> bool:
    """Prices and ages are whole numbers too. Codes are named so, or run from 0 or 1 with none missing."""
    if classes.labels.dtype.kind not in "iuf" or len(classes) <= _FEW_CLASSES or names_codes(name):
        return False
    return not (classes.labels[0] in (0, 1) and (np.diff(classes.labels) == 1).all())


def _spellings(classes: Classes) -> dict[str, str]:
    """The commonest spelling of each word that differs from it only in case, spacing or a full stop."""
    usual: dict[str, int] = {}
    spellings = {}
    for place in np.argsort(-classes.counts, kind="stable"):
        if isinstance(word := classes.labels[place], str):
            key = folded(unicodedata.normalize("NFKC", word)).rstrip(".")
            first = usual.setdefault(key, place)
            # In a short code, such as the letter a or the rating Aaa, case has a meaning.
            is_word = len(key) > 3 or key in ("yes", "no")
            is_slip = 10 * classes.counts[place] <= classes.counts[first] and len(key) > 1
            if first != place and (is_word or is_slip):
                spellings[word] = classes.labels[first]
    return spellings
