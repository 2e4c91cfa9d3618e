"""What a fit tells its callback."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

#: A loop calls this after each iteration with its result so far. A true answer stops the fit.
Watcher = Callable[[Any], bool]


@dataclass(frozen=True)
class Progress:
    """One iteration of a fit. A callback that returns a true value stops the fit."""

    #: Counts from 1, and starts again with each restart.
    iteration: int
    objective: float
    #: A fitted copy of the estimator as it stands, which can predict and be saved.
    model: Any
