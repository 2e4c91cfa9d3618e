"""A clustering as a user wants to meet it: k chosen if need be, and the largest cluster numbered 0."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.data.block import Block, Sums
from shoal.data.centers import Centers
from shoal.data.dataset import After, Dataset, format_bytes
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import draw_exactly
from shoal.explain.choose import Choice, choose_k, has_groups
from shoal.explain.labels import Predicted, cluster_count, labels_of
from shoal.explain.scores import SumRows
from shoal.kernels.draws import subseed


@dataclass(frozen=True)
class Segments:
    model: Any
    #: How k was chosen, or None if it was given.
    choice: Choice | None
    #: The rows that the model was fitted on.
    n_fitted: int
    #: What the method makes small, over all the rows.
    cost: float
    #: Whether the rows have clear groups at all; None where that was not tested.
    clear: bool | None


def find_segments(
    estimator: Any,
    data: Dataset,
    *,
    choose: bool = False,
    ks: range | None = None,
    sample: int | None = None,
    by_size: bool = True,
) -> Segments:
    """Fit on all of `data` or on a `sample` of so many rows; with `choose`, for the best of `ks`."""
    with _fitted_rows(data, sample, estimator.random_state) as rows:
        choice = choose_k(estimator, rows, ks) if choose else None
        model = choice.best_estimator if choice else estimator.fit(rows)
        n_fitted = int(rows.total_weight)
    is_whole = rows is data
    if by_size:
        is_hard = is_whole and hasattr(model, "inertia_")
        sizes = model.cluster_sizes_ if is_hard else _run(data, model, SumRows(cluster_count(model))).sizes
        model.renumber(np.argsort(-sizes, kind="stable"))
    clear = choice.clear if choice else has_groups(model, data)
    return Segments(model, choice, n_fitted, _cost(model, data, is_whole), clear)


@contextmanager
def _fitted_rows(data: Dataset, size: int | None, seed: int) -> Iterator[Dataset]:
    if size is None or size >= data.total_weight:
        yield data
        return
    if not data.schema.sparse:
        n_bytes = size * (data.n_features * data.schema.dtype.itemsize + 16)
        what = f"drawing a sample of {size:,} rows ({format_bytes(n_bytes)})"
        data.require_memory(3 * n_bytes, what, "take a smaller one, or none, so that the rows are streamed")
    drawn = replace(draw_exactly(data, size, subseed(seed, "stated sample")), weight=None, cells={})
    with MemoryDataset.of(drawn, data.n_jobs) as rows:
        rows.schema = replace(data.schema, weighted=False)
        yield rows


def _run(data: Dataset, model: Any, a_pass: Any) -> Any:
    with model._threads():
        return data.run(After(Predicted.by(model), a_pass))


def _cost(model: Any, data: Dataset, is_whole: bool) -> float:
    """Minus a mixture's log-likelihood, a method's own objective, or else the sum of squares."""
    if hasattr(model, "score_samples"):
        return -model.score(data) * data.total_weight
    if is_whole and (hasattr(model, "inertia_") or hasattr(model, "objective_")):
        return model.inertia_ if hasattr(model, "inertia_") else model.objective_
    if hasattr(model, "score"):
        return -model.score(data)
    means = _run(data, model, SumRows(cluster_count(model))).means
    return _run(data, model, _Scatter(Centers(means))).total


@dataclass
class _Squares(Sums):
    total: float


@dataclass(frozen=True)
class _Scatter:
    means: Centers

    def __call__(self, block: Block) -> _Squares:
        return _Squares(
            float(block.weights @ block.rows.squared_distances_by_label(self.means, labels_of(block)))
        )
