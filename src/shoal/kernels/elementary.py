"""exp and log on float32 or float64 vectors, to within a few units in the last place."""

import math
from typing import Any

import numpy as np

from shoal.kernels.jit import inline
from shoal.kernels.simd import convert, fma, maximum, minimum, reinterpret, where, width

_LN2 = math.log(2)
#: ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.121944400546905827679e-4
_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(13))


@inline
def exp(x: Any) -> Any:
    """e**x. It is zero where the result would be subnormal, and never infinite."""
    single = width(x) == 16
    mantissa, bias, terms = (23, 127, 7) if single else (52, 1023, 12)
    lowest = (2 - bias) * _LN2
    clamped = minimum(maximum(x, lowest), (bias - 1) * _LN2)
    # Adding this rounds to a whole number and leaves it, with the bias, in the lowest bits.
    rounder = 1.5 * (1 << mantissa) + bias
    shifted = fma(clamped, 1 / _LN2, rounder)
    power = shifted - rounder
    rest = fma(power, -_LN2_LOW, fma(power, -_LN2_HIGH, clamped))
    series = fma(rest, _EXP_TERMS[terms], _EXP_TERMS[terms - 1])
    for term in range(terms - 2, -1, -1):
        series = fma(series, rest, _EXP_TERMS[term])
    return where(x < lowest, 0, series * reinterpret(reinterpret(shifted) << mantissa))


@inline
def log(x: Any) -> Any:
    """The natural logarithm of positive, normal numbers."""
    single = width(x) == 16
    mantissa, terms, root_half = (23, 4, 0x3F3504F3) if single else (52, 9, 0x3FE6A09E667F3BCD)
    # Write x as 2**power * fraction, with the fraction between sqrt(1/2) and sqrt(2).
    power = (reinterpret(x) - root_half) >> mantissa
    fraction = reinterpret(reinterpret(x) - (power << mantissa))
    ratio = (fraction - 1) / (fraction + 1)
    square = ratio * ratio
    series = fma(square, 2 / (2 * terms + 1), 2 / (2 * terms - 1))
    for term in range(terms - 2, -1, -1):
        series = fma(series, square, 2 / (2 * term + 1))
    return fma(convert(convert(power, np.int32), x), _LN2, series * ratio)
