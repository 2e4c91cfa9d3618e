"""The linear support vector machine."""

from collections.abc import Callable
from typing import Any

from shoal.checks import check_choice
from shoal.classify.linear.model import LinearClassifier
from shoal.classify.linear.problem import Penalty
from shoal.classify.linear.survey import Survey
from shoal.kernels.losses import HINGE, SQUARED_HINGE
from shoal.progress import Progress

_LOSSES = {"squared_hinge": SQUARED_HINGE, "hinge": HINGE}


class LinearSVC(LinearClassifier):
    """A linear support vector machine on arrays, tables, scanned files and Spark DataFrames.

    For each class against the rest, it minimises the weighted sum of losses plus |w|² / 2C, or |w|₁ / C.
    The intercept is not penalised, so shifting a column changes no prediction. Tall data is solved in
    the primal (Chapelle 2007), and wide data in the dual (Hsieh et al. 2008).

    Parameters
    ----------
    penalty : "l2" or "l1"
    loss : "squared_hinge" or "hinge"
    C : float
        The inverse of the penalty's strength. Infinity is no penalty.
    fit_intercept : bool
    class_weight : None, "balanced" or a dictionary from labels to factors
    tol : float
        Stop when the gain that is left is `tol` squared of the objective; for the hinge, about `tol`.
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
    objective_ : float, summed over the rows of `coef_`
    objective_history_ : float64 array of shape (n_iter_ + 1,), from the start on; it is not saved
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = LinearSVC().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [4]]).tolist(), model.decision_function([[2.5]]).round(3).tolist()
    (['no', 'yes'], [1.0])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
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
        self.loss = loss
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    def _loss(self) -> int:
        check_choice("penalty", self.penalty, ("l2", "l1"))
        check_choice("loss", self.loss, _LOSSES)
        self._strength()
        return _LOSSES[self.loss]

    def _penalty(self, survey: Survey) -> Penalty:
        return Penalty(l1=self._strength()) if self.penalty == "l1" else Penalty(l2=self._strength())
