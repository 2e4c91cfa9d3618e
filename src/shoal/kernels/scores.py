"""From each row's scores to its winning class or its probabilities.

`scores` is (n, at least m), and only its first m columns count.
"""

import numpy as np

from shoal.kernels.dense import DOUBLES
from shoal.kernels.elementary import exp
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    bits,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store_first,
    total,
    where,
)

_LANES = np.arange(DOUBLES)


@inline
def _some(scores: np.ndarray, i: int, j: int, m: int) -> np.ndarray:
    found = load_first(scores, i * scores.shape[1] + j, m - j, DOUBLES)
    return where(load(_LANES, 0, DOUBLES) < m - j, found, -np.inf)


@inline
def _highest(scores: np.ndarray, i: int, m: int) -> float:
    tops = splat(-np.inf, DOUBLES)
    for j in range(0, m, DOUBLES):
        tops = maximum(_some(scores, i, j, m), tops)
    return -smallest(0 - tops)


@kernel
def first_highest(scores: np.ndarray, m: int, codes: np.ndarray) -> None:
    for i in range(len(scores)):
        top, code = _highest(scores, i, m), 0
        for j in range((m - 1) & -DOUBLES, -1, -DOUBLES):
            found = bits(_some(scores, i, j, m) == top)
            code = j + lowest_bit(found) if found else code
        codes[i] = code


@kernel
def softmax(scores: np.ndarray, probabilities: np.ndarray) -> None:
    """Fill `probabilities` (n, m)."""
    n, m = probabilities.shape
    for i in range(n):
        top, sums, odds = _highest(scores, i, m), splat(0.0, DOUBLES), splat(0.0, DOUBLES)
        for j in range(0, m, DOUBLES):
            odds = exp(_some(scores, i, j, m) - top)
            sums += odds
            store_first(probabilities, i * m + j, m - j, odds)
        share, last = 1 / total(sums), (m - 1) & -DOUBLES
        for j in range(0, last, DOUBLES):
            store_first(probabilities, i * m + j, DOUBLES, load(probabilities, i * m + j, DOUBLES) * share)
        store_first(probabilities, i * m + last, m - last, odds * share)


@kernel
def sigmoid(margins: np.ndarray, probabilities: np.ndarray) -> None:
    """Fill `probabilities` (n, 2) from the second class's `margins` (n, 1)."""
    for i in range(0, len(margins), DOUBLES):
        margin = load_first(margins, i, len(margins) - i, DOUBLES)
        odds = exp(minimum(margin, 0 - margin))
        likelier = 1 / (1 + odds)
        first, second = where(margin > 0, odds, 1) * likelier, where(margin > 0, 1, odds) * likelier
        for lane in range(min(DOUBLES, len(margins) - i)):
            probabilities[i + lane, 0], probabilities[i + lane, 1] = first[lane], second[lane]
