"""MLlib's naive Bayes, which smooths the priors too."""

import math
from dataclasses import dataclass, field

import numpy as np

import shoal
from shoal.checks import check_array, check_choice, check_number
from shoal.classify.bayes.passes import GaussianScorer
from shoal.classify.scoring import Scorer
from shoal.data.block import Block
from shoal.dropin.rows import Training

_KINDS = ("multinomial", "bernoulli", "gaussian")


@dataclass(eq=False)
class Bayes:
    """Log priors `pi` and log probabilities `theta`. The Gaussian kind has means there, and `sigma` too."""

    kind: str
    labels: np.ndarray
    pi: np.ndarray
    theta: np.ndarray
    sigma: np.ndarray
    scorer: Scorer = field(init=False)

    def __post_init__(self) -> None:
        check_choice("modelType", self.kind, _KINDS)
        check_array("pi", self.pi, self.labels.shape)
        check_array("theta", self.theta, (len(self.labels), None))
        if self.kind == "gaussian":
            check_array("sigma", self.sigma, self.theta.shape)
            # Spark's raw scores leave out the density's constant.
            constant = np.count_nonzero(self.sigma, axis=1) * math.log(2 * math.pi) / 2
            self.scorer = GaussianScorer(self.pi + constant, self.theta, self.sigma)
        else:
            model = _counting(self.kind, 1.0)
            model.classes_, model.n_features_in_ = self.labels, self.n_features
            model.class_log_prior_, model.feature_log_prob_ = self.pi, self.theta
            self.scorer = model._scorer()

    @property
    def n_features(self) -> int:
        return self.theta.shape[1]

    def raw(self, block: Block) -> np.ndarray:
        return self.scorer(block)


def fit(training: Training, kind: str, smoothing: float) -> Bayes:
    check_choice("modelType", kind, _KINDS)
    check_number("the smoothing", smoothing)
    model = shoal.GaussianNB() if kind == "gaussian" else _counting(kind, smoothing)
    with training.open() as data:
        model.fit(data)
    if isinstance(model, shoal.GaussianNB):
        return Bayes(kind, model.classes_, np.log(model.class_prior_), model.theta_, model.var_)
    counts = model.class_count_ + smoothing
    return Bayes(
        kind, model.classes_, np.log(counts / counts.sum()), model.feature_log_prob_, np.zeros((0, 0))
    )


def _counting(kind: str, smoothing: float) -> "shoal.MultinomialNB | shoal.BernoulliNB":
    if kind == "bernoulli":
        return shoal.BernoulliNB(alpha=smoothing, binarize=None)
    return shoal.MultinomialNB(alpha=smoothing)
