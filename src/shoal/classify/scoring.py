"""From a model's scores to labels, probabilities and accuracy, on every engine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shoal.classify.classes import Classes, codes_of, shown, sort_of
from shoal.data.block import Block, Sums
from shoal.kernels.scores import first_highest, softmax


class Scorer(ABC):
    """A fitted model as a picklable value. Unless it says otherwise, scores are log-odds."""

    @abstractmethod
    def __call__(self, block: Block) -> np.ndarray:
        """A new float64 array (n, k) of each row's score for each class. The first of the highest wins."""

    def best(self, block: Block) -> np.ndarray:
        """(n,): each row's winning code. A model overrides this where it has a quicker way."""
        scores, m = self._padded(block)
        codes = np.empty(len(block), np.intp)
        first_highest(scores, m, codes)
        return codes

    def probabilities(self, block: Block) -> np.ndarray:
        scores, m = self._padded(block)
        probabilities = np.empty((len(block), m))
        softmax(scores, probabilities)
        return probabilities

    def log_probabilities(self, block: Block) -> np.ndarray:
        scores = self(block)
        scores -= np.take_along_axis(scores, scores.argmax(axis=1)[:, None], axis=1)
        scores -= np.log(np.einsum("ij->i", np.exp(scores)))[:, None]
        return scores

    def _padded(self, block: Block) -> tuple[np.ndarray, int]:
        """The scores as the first columns of a C-ordered array, and their number."""
        scores = np.ascontiguousarray(self(block))
        return scores, scores.shape[1]


class ProbabilityScorer(Scorer):
    """A scorer whose scores are probabilities already."""

    def probabilities(self, block: Block) -> np.ndarray:
        return self(block)

    def log_probabilities(self, block: Block) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self(block))


@dataclass(frozen=True)
class Predict:
    """Each row's `prediction` and, if asked, the `probability` of that class."""

    scorer: Scorer
    labels: np.ndarray
    with_probability: bool = False

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        if not self.with_probability:
            return {"prediction": self.labels.take(self.scorer.best(block))}
        probabilities = self.scorer.probabilities(block)
        codes = probabilities.argmax(axis=1)
        return {"prediction": self.labels[codes], "probability": probabilities[np.arange(len(codes)), codes]}


@dataclass(frozen=True)
class Probabilities:
    scorer: Scorer
    log: bool = False

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        if self.log:
            return {"log_probability": self.scorer.log_probabilities(block)}
        return {"probability": self.scorer.probabilities(block)}


@dataclass(frozen=True)
class JointLogProbabilities:
    scorer: Scorer

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return {"joint_log_probability": self.scorer(block)}


@dataclass(frozen=True)
class Decisions:
    """The scores or, for two classes, the second one's lead."""

    scorer: Scorer

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        scores = self.scorer(block)
        return {"decision": scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores}


@dataclass
class Hits(Sums):
    """The weight of the rows predicted rightly, and of all rows."""

    right: float
    weight: float


@dataclass(frozen=True)
class CountHits:
    """A row of a class that the model has never seen counts as wrong."""

    scorer: Scorer
    labels: np.ndarray

    def __call__(self, block: Block) -> Hits:
        classes, codes = Classes.with_codes(block)
        if not len(classes):
            return Hits(0.0, 0.0)
        if sort_of(classes.labels[0]) != sort_of(self.labels[0]):
            mine, given = shown(self.labels[0]), shown(classes.labels[0])
            raise ValueError(f"the target has labels such as {given}, but the model's are such as {mine}")
        right = codes_of(classes.labels, self.labels)[codes] == self.scorer.best(block)
        return Hits(float((block.weights * right).sum()), float(block.weights.sum()))
