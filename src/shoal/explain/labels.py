"""Rows whose target is their cluster's number, whether a model, a column or an array gives it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.block import Block, RowFunction
from shoal.data.dataset import Dataset, Source
from shoal.data.request import BadRowError, Request
from shoal.data.sources import as_source
from shoal.explain.methods import check_clusterer

if TYPE_CHECKING:
    from shoal.cluster.base import Clusterer


class _Probe(Source):
    """Stands in for data, and answers a prediction with the function that would have been applied."""

    def open(self, request: Request) -> Dataset:
        raise ValueError(f"{request.estimator} cannot label rows one by one")

    def annotate(self, request: Request, function: RowFunction) -> RowFunction:
        return function


def row_function(method: Callable[..., Any], **options: Any) -> Any:
    """What a fitted model's `predict`, or a like method, does to each block, its preparation included."""
    return method(_Probe(), **options)


@dataclass(frozen=True)
class Predicted:
    """The rows as given, with a model's labels. A row that the model leaves unlabelled has no weight."""

    prepare: Any
    predict: RowFunction

    @classmethod
    def by(cls, model: "Clusterer") -> "Predicted":
        function = row_function(model.predict)
        return cls(None, function) if model.preparation_ is None else cls(function.step, function.function)

    def __call__(self, block: Block) -> Block:
        prepared = self.prepare(block) if self.prepare else block
        return replace(
            block, target=self.predict(prepared)["prediction"].astype(np.int32), weight=prepared.weight
        )


def cluster_count(model: Any) -> int:
    return len(getattr(model, "cluster_centers_", model.cluster_sizes_))


def labels_of(block: Block) -> np.ndarray:
    return np.require(block.target, np.int32, ["C", "W"])


@contextmanager
def opened(X: Any, request: Request) -> Iterator[Dataset]:
    if isinstance(X, Dataset):
        yield X
    else:
        with as_source(X).open(request) as data:
            yield data


@contextmanager
def labelled(X: Any, labels: Any, n_jobs: int | None) -> Iterator[tuple[Dataset, int]]:
    """Open X with a number below k as each row's target, and give k too. Some numbers may be unused."""
    request = Request(n_jobs=n_jobs, estimator="a score")
    if hasattr(labels, "fit"):
        check_clusterer(labels, "labels")
        model = labels if n_jobs is None else copy.copy(labels).set_params(n_jobs=n_jobs)
        with model._reading(X) as data:
            yield data.derive(replace(Predicted.by(model), prepare=None)), cluster_count(model)
    elif isinstance(labels, str):
        with opened(X, replace(request, target=labels)) as data:
            names = data.run(_find_names).names
            yield data.derive(_Numbered(names)), len(names)
    else:
        with opened(X, request) as data:
            numbers = _as_numbers(np.asarray(labels), data.n_rows)
            yield data.derive(_Given(numbers)), int(numbers.max()) + 1


def _as_numbers(labels: np.ndarray, n_rows: int) -> np.ndarray:
    if labels.shape != (n_rows,):
        raise ValueError(
            f"labels has the shape {labels.shape}, but X has {n_rows} rows; give one label for each"
        )
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < 256:
        return labels.astype(np.int32)
    return _distinct(labels, start=0).searchsorted(labels).astype(np.int32)


def _distinct(labels: np.ndarray, start: int) -> np.ndarray:
    if labels.dtype.kind in "fO":
        import pyarrow as pa

        try:
            missing = pa.array(labels, from_pandas=True).is_null().to_numpy(zero_copy_only=False)
        except pa.ArrowException:
            raise ValueError("the labels mix numbers and text; make them all one or the other") from None
        if missing.any():
            raise BadRowError(
                start + int(missing.argmax()), None, "has no label; leave it out or give it one"
            )
    return np.array(sorted(set(labels)), object) if labels.dtype == object else np.unique(labels)


@dataclass
class _Names:
    names: np.ndarray

    def merge(self, later: "_Names") -> "_Names":
        return _Names(np.union1d(self.names, later.names))


def _find_names(block: Block) -> _Names:
    return _Names(_distinct(np.asarray(block.target), block.start))


@dataclass(frozen=True)
class _Numbered:
    names: np.ndarray

    def __call__(self, block: Block) -> Block:
        return replace(block, target=self.names.searchsorted(np.asarray(block.target)).astype(np.int32))


@dataclass(frozen=True)
class _Given:
    numbers: np.ndarray

    def __call__(self, block: Block) -> Block:
        return replace(block, target=self.numbers[block.start : block.start + len(block)])
