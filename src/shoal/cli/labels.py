"""The columns that a model adds to a table's rows, and writing them out."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.cli.options import Added
from shoal.cli.terminal import Status
from shoal.data.block import Block, RowFunction
from shoal.data.prepare.preparation import Preparation, count_gaps
from shoal.explain.labels import row_function
from shoal.io.output import Written, write_rows
from shoal.io.tables import Table

_DECIMALS = 6


def check_added(model: Any, added: Added) -> None:
    """Refuse columns that this kind of model, fitted or not, cannot give."""
    kind = type(model).__name__
    if added.distance and "return_distance" not in inspect.signature(model.predict).parameters:
        raise ValueError(f"--distance does not apply to a {kind}; use it with --method kmeans")
    if not hasattr(model, "predict_proba") and (added.soft or added.threshold is not None):
        flag = "--soft" if added.soft else "--threshold"
        raise ValueError(f"{flag} needs probabilities, as --method gmm or fuzzy gives, and a {kind} has none")


@dataclass(frozen=True)
class Labeller:
    """The row function from a table's own values to the added columns. A masked value is an empty cell."""

    preparation: Preparation | None
    predict: RowFunction | None
    shares: RowFunction | None
    #: A classifier's classes; None for a clusterer.
    classes: np.ndarray | None
    share_name: str
    added: Added
    marks_filled: bool

    @classmethod
    def of(cls, model: Any, added: Added, marks_filled: bool = False) -> "Labeller":
        bare = copy(model)
        bare.preparation_ = None
        is_soft, distance = (
            hasattr(model, "predict_proba"),
            {"return_distance": True} if added.distance else {},
        )
        return cls(
            model.preparation_,
            row_function(bare.predict, **distance) if distance or not is_soft else None,
            row_function(bare.predict_proba) if is_soft else None,
            getattr(model, "classes_", None),
            "membership" if type(model).__name__ == "FuzzyCMeans" else "probability",
            added,
            marks_filled,
        )

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        prepared = self.preparation(block) if self.preparation else block
        columns: dict[str, Any] = self.predict(prepared) if self.predict else {}
        if self.shares:
            [shares] = self.shares(prepared).values()
            columns = self._soft(shares.astype(np.float64, copy=False)) | columns
        if self.classes is None:
            columns = {"cluster": columns.pop("prediction"), **columns}
        if prepared.weight is not None:
            columns = {name: np.ma.array(each, mask=prepared.weight == 0) for name, each in columns.items()}
        if self.marks_filled:
            columns["filled"] = ((count_gaps(block) > 0) & (prepared.weights > 0)).astype(np.int8)
        return columns

    def _soft(self, shares: np.ndarray) -> dict[str, Any]:
        names = np.arange(shares.shape[1], dtype=np.int32) if self.classes is None else self.classes
        words = pa.array(names).cast(pa.string())
        columns = {
            "prediction": names[shares.argmax(axis=1)],
            self.share_name: shares.max(axis=1).round(_DECIMALS),
        }
        if self.added.soft:
            each = zip(words.to_pylist(), shares.round(_DECIMALS + 3).T, strict=True)
            columns |= {f"{self.share_name}_{word}": column for word, column in each}
        if self.added.threshold is not None:
            above = shares > self.added.threshold
            starts = np.r_[0, np.cumsum(above.sum(axis=1))].astype(np.int32)
            lists = pa.ListArray.from_arrays(starts, words.take(np.nonzero(above)[1]))
            name = "clusters" if self.classes is None else "classes"
            columns[name] = pc.binary_join(lists, "|").to_numpy(zero_copy_only=False)
        return columns


def write_labels(
    table: Table, path: str, batches: Iterable[Any], added: Added, status: Status, n_rows: int | None
) -> tuple[Written, Counter[Any]]:
    """Write the table with the added columns, and count the rows that got each label."""
    counts: Counter[Any] = Counter()

    def watched() -> Iterator[pa.Table]:
        for batch in map(pa.table, batches):
            done = counts.total()
            status(f"Writing {path}: {done:,} rows so far", n_rows and done / n_rows)
            tally = batch.column(0).value_counts()
            counts.update(dict(zip(tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True)))
            yield batch

    return write_rows(table, path, watched(), added.kept(table)), counts


def wrote(written: Written, path: str) -> str:
    names = list(written.names.values())
    shown = ", ".join(names if len(names) <= 6 else [*names[:4], "...", names[-1]])
    parts = f" in {len(written.paths):,} parts" * (len(written.paths) > 1)
    return f"Wrote {path}: {written.rows:,} rows{parts}, with {shown} added."
