"""The logistic regression estimator."""

from collections.abc import Callable
from typing import Any

from shoal.checks import check_choice, check_number
from shoal.classify.base import ProbabilisticClassifier
from shoal.classify.linear.model import LinearClassifier
from shoal.classify.linear.problem import Penalty
from shoal.classify.linear.survey import Survey
from shoal.kernels.losses import LOGISTIC
from shoal.progress import Progress


class LogisticRegression(LinearClassifier, ProbabilisticClassifier):
    """Binary and multinomial logistic regression on arrays, tables, scanned files and Spark DataFrames.

    It minimises the weighted sum of log losses plus (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2) / C, which has
    the optimum that scikit-learn seeks. The intercept is not penalised, and columns need no scaling.

    Parameters
    ----------
    penalty : "elasticnet", "l2", "l1" or None
        "elasticnet" mixes the two by `l1_ratio`, so the defaults give the L2 penalty.
    C : float
        The inverse of the penalty's strength. Infinity is no penalty.
    l1_ratio : float from 0 to 1
    fit_intercept : bool
    class_weight : None, "balanced" or a dictionary from labels to factors
    tol : float
        Stop when the gain that is left is estimated at `tol` squared of the objective.
    max_iter : int
    warm_start : bool
        Start from the last fit's coefficients.
    random_state : int, NumPy generator or None
        Seeds the sample that gives large data its start. It matters only within `tol`, and None is 0.
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each iteration. A true result stops the fit.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : float64 array of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : float64 array, one for each row of `coef_`
    objective_ : float
    objective_history_ : float64 array of shape (n_iter_ + 1,), from the start on; it is not saved
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [4]]).tolist(), model.predict_proba([[1.5]]).round(3).tolist()
    (['no', 'yes'], [[0.5, 0.5]])
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def _loss(self) -> int:
        self._mix()
        return LOGISTIC

    def _penalty(self, survey: Survey) -> Penalty:
        return self._mix()

    def _mix(self) -> Penalty:
        check_choice("penalty", self.penalty, ("elasticnet", "l2", "l1", None))
        given = check_number("l1_ratio", self.l1_ratio or 0.0, most=1)
        ratio = given if self.penalty == "elasticnet" else float(self.penalty == "l1")
        if given not in (0, ratio):
            raise ValueError(
                f"l1_ratio={given} contradicts penalty={self.penalty!r}; use penalty='elasticnet'"
            )
        strength = self._strength() * (self.penalty is not None)
        return Penalty(l2=strength * (1 - ratio), l1=strength * ratio)
