"""What logistic regression and the linear SVM share as estimators."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_count, check_number, seed_from
from shoal.classify.base import Classifier
from shoal.classify.linear.fit import Fit, Settings, fit_linear
from shoal.classify.linear.problem import Penalty
from shoal.classify.linear.survey import Survey, survey
from shoal.classify.products import LinearScorer
from shoal.classify.scoring import Decisions
from shoal.data.request import Schema
from shoal.data.threads import serial_blas
from shoal.progress import Progress


class LinearClassifier(Classifier):
    _stored = (*Classifier._stored, "coef_", "intercept_", "objective_", "n_iter_", "converged_")

    C: float
    fit_intercept: bool
    tol: float
    max_iter: int
    warm_start: bool
    random_state: Any
    callback: Callable[[Progress], Any] | None

    @classmethod
    def from_coefficients(cls, coef: Any, intercept: Any = 0.0, classes: Any = None) -> Self:
        """A fitted model from `coef`: (n_features,) for two classes, or (n_classes, n_features) for more.

        `classes` are the labels in ascending order, by default 0, 1 and so on.
        """
        model = cls()
        model.coef_, model.intercept_ = _as_arrays(coef, intercept)
        model.classes_ = np.arange(max(len(model.coef_), 2)) if classes is None else np.asarray(classes)
        model._note_input(Schema(model.coef_.shape[1], model.coef_.dtype))
        model._check_stored()
        return model

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = 0.0,
    ) -> Self:
        """Find the coefficients. `y` and `sample_weight` are arrays, or the names of a table's columns.

        `coef_init` and `intercept_init`, shaped as `coef_` and `intercept_`, are where the solver starts.
        """
        loss, tol = self._loss(), check_number("tol", self.tol)
        max_iter = check_count("max_iter", self.max_iter)
        self._check_flags("fit_intercept", "warm_start")
        if coef_init is None and self.warm_start and hasattr(self, "coef_"):
            coef_init, intercept_init = self.coef_, self.intercept_
        start = None if coef_init is None else _as_arrays(coef_init, intercept_init)
        seed = 0 if self.random_state is None else seed_from(self.random_state)
        watch = self._watcher(self.callback, objective="objective_")
        with serial_blas(), self._fitting(X, self._target(X, y), sample_weight) as data:
            found = survey(data, seed)
            self.classes_ = found.classes.labels
            if start:
                self._check_arrays("the starting ", *start)
            settings = Settings(
                loss, self._penalty(found), self.fit_intercept, self.class_weight, tol, max_iter, start
            )
            self._keep(fit := fit_linear(data, found, settings, watch))
        if not (fit.converged or fit.stopped):
            advice = "raise max_iter" if self.n_iter_ >= max_iter else "lower C or raise tol"
            message = f"{type(self).__name__} stopped short of the optimum after {self.n_iter_} iterations"
            warnings.warn(f"{message}; {advice}", ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Any:
        """Each row's score for each class or, with two classes, for the second; in kind, as `decision`."""
        return self._annotate(X, Decisions(self._fitted_scorer()))

    def _loss(self) -> int:
        """Check the model's own parameters, and name its loss."""
        raise NotImplementedError

    def _penalty(self, survey: Survey) -> Penalty:
        """The penalty beside the sum of losses. It may depend on the data's weight and variances."""
        raise NotImplementedError

    def _strength(self) -> float:
        return 0.0 if np.inf == self.C else 1 / check_number("C", self.C, above=True)

    def _keep(self, fit: Fit) -> None:
        self.coef_, self.intercept_, self.converged_ = fit.coef, fit.intercept, fit.converged
        self.objective_, self.objective_history_ = fit.objectives[-1], np.array(fit.objectives)
        self.n_iter_ = len(fit.objectives) - 1

    def _scorer(self) -> LinearScorer:
        coef, intercept = _as_arrays(self.coef_, self.intercept_)
        shape = self._shape()  # Users assign to these, and the kernels trust their shapes.
        if (coef.shape, intercept.shape) != (shape, shape[:1]):
            self._check_arrays("", coef, intercept)
        return LinearScorer(coef, intercept)

    def _check_stored(self) -> None:
        super()._check_stored()
        self._check_arrays("", self.coef_, self.intercept_)

    def _check_arrays(self, whose: str, coef: np.ndarray, intercept: np.ndarray) -> None:
        check_array(f"{whose}coef_", coef, self._shape())
        check_array(f"{whose}intercept_", intercept, self._shape()[:1])

    def _shape(self) -> tuple[int, int]:
        return 1 if len(self.classes_) == 2 else len(self.classes_), self.n_features_in_


def _as_arrays(coef: Any, intercept: Any) -> tuple[np.ndarray, np.ndarray]:
    coef, intercept = np.atleast_2d(np.asarray(coef, np.float64)), np.asarray(intercept, np.float64)
    return coef, intercept if intercept.ndim else np.full(len(coef), intercept)
