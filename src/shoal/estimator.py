"""What every estimator shares: opening its input, answering in kind, saving and loading."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from shoal.catalog import ESTIMATORS
from shoal.checks import check_count
from shoal.data.block import Pass, RowFunction, S
from shoal.data.dataset import After, Dataset
from shoal.data.request import Request, Schema
from shoal.data.sources import as_source, unpack
from shoal.data.threads import serial_blas
from shoal.io.model_file import reading_model, write_model
from shoal.io.notation import Notation
from shoal.progress import Progress, Watcher


class Estimator(BaseEstimator):
    """A thin shell: `fit` checks, opens the data with `_fitting`, calls a function and keeps the result.

    Wherever X is taken it may also be an open `Dataset`, which is used as it is: not prepared or closed.
    """

    #: The fitted attributes that a model file holds. Results for each row are left out.
    _stored: ClassVar[tuple[str, ...]] = ()
    #: The dataclasses among those attributes. A file names them, so a name must never change.
    _records: ClassVar[tuple[type, ...]] = ()
    #: What the estimator asks of any input, such as `Request(allow_nan=True)`.
    _needs: ClassVar[Request] = Request()
    #: Whether passes call BLAS, whose own threads must then be held back.
    _uses_blas: ClassVar[bool] = False

    n_jobs: int | None
    n_features_in_: int
    #: The table columns that the features came from, which later tables are searched for by name.
    input_columns_: tuple[str, ...] | None
    #: What the command did to a table's columns before the fit, and what is done to later tables; or None.
    preparation_: Any

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `shoal.load` opens. An older file stays whole until then."""
        self._require_fit()
        parameters = {
            name: None if callable(value) or isinstance(value, _GENERATORS) else _plain(value)
            for name, value in self.get_params(deep=False).items()
        }
        fitted = {name: getattr(self, name) for name in _ALWAYS_STORED + self._stored if hasattr(self, name)}
        name = next(
            kind.__name__ for kind in type(self).__mro__ if ESTIMATORS.get(kind.__name__) == kind.__module__
        )
        write_model(path, name, {**parameters, **fitted})

    def _check_stored(self) -> None:
        """Raise a ValueError unless the loaded attributes agree well enough to be safe in a kernel."""
        raise NotImplementedError

    def _keep(self, result: Any) -> None:
        """Set the fitted attributes, `n_iter_` among them, from a loop's result."""
        raise NotImplementedError

    def _watcher(self, callback: Callable[[Progress], Any] | None, objective: str) -> Watcher | None:
        """Show `callback` each of a loop's results as a fitted model, with that model's `objective`."""
        if callback is None:
            return None
        if not callable(callback):
            raise ValueError(f"callback={callback!r} must be a function that takes a Progress")

        def watch(result: Any) -> bool:
            model = copy.copy(self)
            model._keep(result)
            return bool(callback(Progress(model.n_iter_, getattr(model, objective), model)))

        return watch

    @contextmanager
    def _fitting(self, X: Any, y: Any = None, sample_weight: Any = None) -> Iterator[Dataset]:
        """Open X for a fit. If the fit fails, the estimator is left as it was."""
        before = dict(vars(self))
        try:
            for name in [name for name in before if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
            with self._open(X, self._request(y, sample_weight)) as data:
                if data.total_weight == 0:
                    raise ValueError("every sample weight is zero; at least one must be positive")
                self._note_input(data.schema)
                yield data
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _reading(self, X: Any, y: Any = None, sample_weight: Any = None) -> Iterator[Dataset]:
        """Open X, as the fitted model needs it, for passes such as a score's."""
        with self._open(X, self._fitted_request(y, sample_weight)) as data:
            prepare = self.preparation_ is not None and not isinstance(X, Dataset)
            yield self.preparation_.apply(data) if prepare else data

    def _run(self, X: Any, a_pass: Pass[S], y: Any = None, sample_weight: Any = None) -> S:
        with self._reading(X, y, sample_weight) as data:
            return data.run(a_pass)

    def _annotate(self, X: Any, function: RowFunction) -> Any:
        """Per-row output in kind: arrays for data in memory, and a lazy result for files and Spark."""
        with self._threads():
            if isinstance(X, Dataset):
                return unpack(X.collect(function))
            prepared = function if self.preparation_ is None else After(self.preparation_, function)
            return as_source(X).annotate(self._fitted_request(), prepared)

    @contextmanager
    def _open(self, X: Any, request: Request) -> Iterator[Dataset]:
        with self._threads() as stack:
            yield X if isinstance(X, Dataset) else stack.enter_context(as_source(X).open(request))

    def _threads(self) -> ExitStack:
        stack = ExitStack()
        if self._uses_blas:
            stack.enter_context(serial_blas())
        return stack

    def _request(self, y: Any = None, sample_weight: Any = None, **more: Any) -> Request:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, int | np.integer) or self.n_jobs == 0):
            raise ValueError(f"n_jobs={self.n_jobs!r} must be None, a count of threads, or -1 for every core")
        name = type(self).__name__
        return replace(
            self._needs, target=y, weight=sample_weight, n_jobs=self.n_jobs, estimator=name, **more
        )

    def _fitted_request(self, y: Any = None, sample_weight: Any = None) -> Request:
        self._require_fit()
        request = self._request(y, sample_weight, columns=self.input_columns_, n_features=self.n_features_in_)
        request = replace(request, index_base=getattr(self, "index_base_", None))
        request = replace(request, notation=getattr(self, "notation_", None))
        return request if self.preparation_ is None else self.preparation_.adapt(request)

    def _note_input(self, schema: Schema) -> None:
        self.n_features_in_, self.input_columns_, self.preparation_ = schema.n_features, schema.columns, None
        if schema.index_base is not None:
            self.index_base_ = schema.index_base
        if schema.notation is not None:
            self.notation_ = schema.notation
        if schema.feature_names:
            self.feature_names_in_ = np.array(schema.feature_names, dtype=object)

    def _require_fit(self) -> None:
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._needs.allow_nan
        return tags


_ALWAYS_STORED = (
    "n_features_in_",
    "input_columns_",
    "feature_names_in_",
    "preparation_",
    "index_base_",
    "notation_",
)
_GENERATORS = (np.random.RandomState, np.random.Generator)


def _plain(parameter: Any) -> Any:
    return np.asarray(parameter) if hasattr(parameter, "__array__") and np.ndim(parameter) else parameter


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote. No code in the file is run, and a damaged file is refused.

    >>> model = shoal.load("segments.shoal")  # doctest: +SKIP
    """
    with reading_model(path, _record_types) as (name, contents):
        kind = _estimator_type(name)
        model = kind(**{key: value for key, value in contents.items() if not key.endswith("_")})
        for key in _ALWAYS_STORED + kind._stored:
            if key in contents:
                setattr(model, key, contents[key])
        check_count("n_features_in_", model.n_features_in_, least=0)
        if not all(isinstance(column, str) for column in model.input_columns_ or ()):
            raise ValueError("its column names are not text")
        if not isinstance(getattr(model, "notation_", None), Notation | None):
            raise ValueError("its notation is of an unknown kind")
        preparation = model.preparation_
        if preparation is not None and not (
            callable(preparation) and preparation.n_features == model.n_features_in_
        ):
            raise ValueError("its preparation does not give the features that its model takes")
        model._check_stored()
        return model


def _estimator_type(name: str) -> type[Estimator]:
    return getattr(import_module(ESTIMATORS[name]), name)


def _record_types(estimator: str) -> dict[str, type]:
    from shoal.data.prepare.preparation import RECORDS

    return {kind.__name__: kind for kind in (*RECORDS, Notation, *_estimator_type(estimator)._records)}
