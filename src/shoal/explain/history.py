"""A callback that remembers how a fit went."""

from typing import Any

from shoal.progress import Progress

_MOST_MODELS = 64


class History:
    """Pass one as an estimator's `callback`, and then to `shoal.report` or `shoal.plot`.

    `runs` holds the objective after each iteration, in one list for each restart. With `keep_models`,
    `steps` holds the last restart's `Progress`, thinned evenly once there are more than 64.

    >>> import shoal
    >>> history = History()
    >>> model = shoal.KMeans(2, init=[[0], [1]], callback=history).fit([[0], [1], [9], [10]])
    >>> history.runs[0][-1]
    1.0
    """

    def __init__(self, keep_models: bool = False) -> None:
        self.keep_models = keep_models
        self.runs: list[list[float]] = []
        self.steps: list[Progress] = []
        self._last, self._stride = 0, 1

    def __call__(self, progress: Progress) -> None:
        if not self.runs or progress.iteration <= self._last:
            self.runs.append([])
            self.steps, self._stride = [], 1
        self._last = progress.iteration
        self.runs[-1].append(float(progress.objective))
        if self.keep_models:
            self._stride *= 2 if len(self.steps) > _MOST_MODELS else 1
            self.steps = [step for step in self.steps if (step.iteration - 1) % self._stride == 0]
            self.steps.append(progress)

    def __deepcopy__(self, _: Any) -> "History":
        return self  # A clone of the estimator must report to this one.


def recorded_fit(estimator: Any, X: Any, keep_models: bool = False, **changes: Any) -> tuple[Any, History]:
    """A copy of the estimator, with any `changes` to its parameters, fitted to X; and that fit's history."""
    history = History(keep_models)
    return type(estimator)(**estimator.get_params() | changes | {"callback": history}).fit(X), history
