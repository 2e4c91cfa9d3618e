"""The linear models' losses, with their first and second derivatives by the scores.

`scores` (n, lanes) are replaced by the weighted first derivatives. `totals` (4, at least `DOUBLES`) gains,
lane by lane, the sums that `LOSS`, `CURVATURE`, `EXCESS` and `SLACK` name.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES
from shoal.kernels.elementary import exp, log
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    load,
    load_first,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    store_first,
    total,
    where,
)

LOGISTIC, SQUARED_HINGE, HINGE, SOFTMAX = range(4)
#: The hinge is smoothed. The excess is the true loss less the smooth one; the slack is its duality gap.
LOSS, CURVATURE, EXCESS, SLACK = range(4)


@inline
def _log_one_plus(x: np.ndarray) -> np.ndarray:
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded


@inline
def _add(totals: np.ndarray, row: int, lane: int, amounts: np.ndarray) -> None:
    at = row * totals.shape[1] + lane
    store(totals, at, load(totals, at, DOUBLES) + amounts)


@kernel
def margin_losses(
    kind: int,
    codes: np.ndarray,  # (n,) int32
    weights: np.ndarray,  # (n,)
    positives: np.ndarray,  # (at least DOUBLES,) int32: the class that each lane sets against the rest
    widths: np.ndarray,  # as long: the span of margins over which the hinge is rounded
    scores: np.ndarray,
    curvatures: np.ndarray,  # (n, lanes) filled with the weighted second derivatives
    totals: np.ndarray,
) -> None:
    """With one lane, a vector holds consecutive rows instead of classes."""
    n, lanes = scores.shape
    for i in range(0, n, DOUBLES if lanes == 1 else 1):
        if lanes == 1:
            code, weight = load_first(codes, i, n - i, DOUBLES), load_first(weights, i, n - i, DOUBLES)
        else:
            code, weight = splat(codes[i], DOUBLES), splat(weights[i], DOUBLES)
        for lane in range(0, lanes, DOUBLES):
            at = i * lanes + lane
            sign = where(code == load(positives, lane, DOUBLES), splat(1.0, DOUBLES), -1)
            margin = sign * load_first(scores, at, n * lanes - at, DOUBLES)
            short = 1 - margin
            if kind == LOGISTIC:
                odds = exp(minimum(margin, 0 - margin))
                likelier = 1 / (1 + odds)
                loss = weight * (maximum(0 - margin, 0) + _log_one_plus(odds))
                pull, curvature = where(margin > 0, odds * likelier, likelier), odds * likelier * likelier
            elif kind == SQUARED_HINGE:
                pull, curvature = 2 * maximum(short, 0), where(short > 0, splat(2.0, DOUBLES), 0)
                loss = weight * pull * pull * 0.25
            else:
                width = load(widths, lane, DOUBLES)
                pull = minimum(maximum(short / width + 0.5, 0), 1)
                rounding = 0.5 * width * pull * (1 - pull)
                loss, curvature = weight * (pull * short + rounding), where(rounding > 0, 1 / width, 0)
                slack = maximum(short, 0) - pull * short
                _add(totals, EXCESS, lane, weight * (slack - rounding))
                _add(totals, SLACK, lane, weight * slack)
            _add(totals, LOSS, lane, loss)
            _add(totals, CURVATURE, lane, weight * curvature)
            store_first(scores, at, n * lanes - at, 0 - weight * sign * pull)
            store_first(curvatures, at, n * lanes - at, weight * curvature)


@kernel
def softmax_losses(
    codes: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,  # (lanes,) int32: each lane's class, and -1 in the padding
    scores: np.ndarray,
    probabilities: np.ndarray,  # (n, lanes) filled
    totals: np.ndarray,
) -> None:
    """The loss is summed in the first lane."""
    n, lanes = scores.shape
    for i in range(n):
        lowest = splat(np.inf, DOUBLES)
        for lane in range(0, lanes, DOUBLES):
            negated = 0 - load(scores, i * lanes + lane, DOUBLES)
            lowest = minimum(where(load(classes, lane, DOUBLES) >= 0, negated, np.inf), lowest)
        top = -smallest(lowest)
        for lane in range(0, lanes, DOUBLES):
            store(scores, i * lanes + lane, load(scores, i * lanes + lane, DOUBLES) - top)
    for i in range(n):
        for lane in range(0, lanes, DOUBLES):
            odds = exp(load(scores, i * lanes + lane, DOUBLES))
            store(probabilities, i * lanes + lane, where(load(classes, lane, DOUBLES) >= 0, odds, 0))
    for i in range(n):
        code, weight = codes[i], weights[i]
        # Summing the other classes apart keeps the digits of a loss and a residual near zero.
        wrong = splat(0.0, DOUBLES)
        for lane in range(0, lanes, DOUBLES):
            wrong += where(
                load(classes, lane, DOUBLES) == code, 0, load(probabilities, i * lanes + lane, DOUBLES)
            )
        others, own = total(wrong), probabilities[i, code]
        totals[LOSS, 0] += weight * (_log_one_plus(splat(others + (own - 1), 2))[0] - scores[i, code])
        share = 1 / (others + own)
        for lane in range(0, lanes, DOUBLES):
            probability = load(probabilities, i * lanes + lane, DOUBLES) * share
            residual = where(load(classes, lane, DOUBLES) == code, -others * share, probability)
            store(probabilities, i * lanes + lane, probability)
            store(scores, i * lanes + lane, weight * residual)
            _add(totals, CURVATURE, lane, weight * probability * (1 - probability))
