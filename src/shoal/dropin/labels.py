"""MLlib's classes are the numbers from 0 up, and its answers have a place for each."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shoal.classify.classes import MOST_CLASSES
from shoal.classify.scoring import Scorer
from shoal.data.block import Block


def count_classes(labels: np.ndarray, declared: int | None) -> int:
    """Check the labels that a fit found. Unless the number of classes is declared, the highest gives it."""
    limit = min(declared or MOST_CLASSES, MOST_CLASSES)
    for label in labels.tolist():
        if not isinstance(label, int | float) or label % 1 or not 0 <= label < limit:
            raise ValueError(f"labels must be whole numbers from 0 to {limit - 1}, but one is {label!r}")
    return limit if declared else int(labels[-1]) + 1


class Classification(Protocol):
    """A fitted classifier as a small value, which travels to executors without scikit-learn."""

    @property
    def labels(self) -> np.ndarray: ...

    @property
    def scorer(self) -> Scorer: ...

    def raw(self, block: Block) -> np.ndarray:
        """(n, k): what Spark calls `rawPrediction`."""


@dataclass(frozen=True)
class Classify:
    """The `outputs`, among "rawPrediction", "probability" and "prediction", for each row."""

    model: Classification
    outputs: tuple[str, ...]
    #: For two classes, the raw score of the second above which it wins.
    cutoff: float | None = None
    #: Otherwise, what each class's probability is divided by before the highest wins.
    thresholds: tuple[float, ...] | None = None

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        found = {}
        if "rawPrediction" in self.outputs or self.cutoff is not None:
            found["rawPrediction"] = self.model.raw(block)
        if "probability" in self.outputs or self.cutoff is None:
            found["probability"] = self.model.scorer.probabilities(block)
        if self.cutoff is not None:
            codes = (found["rawPrediction"][:, 1] > self.cutoff).astype(np.intp)
        elif self.thresholds is not None:
            codes = (found["probability"] / np.maximum(self.thresholds, 1e-300)).argmax(axis=1)
        else:
            codes = found["probability"].argmax(axis=1)
        found["prediction"] = self.model.labels[codes]
        return {name: found[name] for name in self.outputs}
