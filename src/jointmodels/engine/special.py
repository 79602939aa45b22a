"""Elementary and special functions of Lanes. The system's versions do not vectorise."""

import math

import numpy as np
from scipy.special import erfcx

from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import (
    Lanes,
    any_lane,
    exponent_as_low_bits,
    low_bits_as_exponent,
    polynomial,
    splat,
    where,
)

# log(2) in two parts, so that its product with a whole number is exact.
_LOG2_HIGH = 0.693147180369123816490
_LOG2_LOW = 1.90821492927058770002e-10
# Adding this rounds to a whole number, and leaves that number plus 1023 in the lowest bits.
_ROUNDER = 2.0**52 + 1023.0
_LEAST_LOG = -700.0
GREATEST_LOG = 300.0  # the cap on every log hazard, in a fit and after it
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2.0 / k for k in range(19, 0, -2))
_STIRLING_SERIES = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_STIRLING_SHIFT = 8
_MOST_BETA_TERMS = 20_000
# log(erfcx(x) / t) is smooth in t = 2 / (2 + x), so one polynomial in 2 t - 1 serves every x ≥ 0.
_ERFC_FIT = np.polynomial.Chebyshev.interpolate(lambda s: np.log(erfcx(4 / (s + 1) - 2) * 2 / (s + 1)), 25)
_ERFC_SERIES = tuple(np.polynomial.chebyshev.cheb2poly(_ERFC_FIT.coef)[::-1].tolist())


@inlined
def exp(x: Lanes) -> Lanes:
    """Saturates, so that the zero weight of a row or a node never meets an infinity, even in a product of two."""
    x = where(x > GREATEST_LOG, GREATEST_LOG, x)
    x = where(x < _LEAST_LOG, _LEAST_LOG, x)
    rounded = x * (1.0 / math.log(2.0)) + _ROUNDER
    twos = rounded - _ROUNDER
    return polynomial(_EXP_SERIES, x - twos * _LOG2_HIGH - twos * _LOG2_LOW) * low_bits_as_exponent(rounded)


@inlined
def log(x: Lanes) -> Lanes:
    """For positive finite x. A NaN stays one."""
    twos = exponent_as_low_bits(x * math.sqrt(2.0)) - _ROUNDER
    mantissa = x * low_bits_as_exponent(_ROUNDER - twos)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return ratio * polynomial(_ATANH_SERIES, ratio * ratio) + twos * _LOG2_LOW + twos * _LOG2_HIGH


@inlined
def log1p(x: Lanes) -> Lanes:
    """The second term restores what the sum rounded away."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inlined
def one_minus_exp(x: Lanes) -> Lanes:
    """1 - exp(-x), for x ≥ 0."""
    return where(x < 1e-3, x * (1.0 - x * (0.5 - x * (1.0 / 6.0 - x / 24.0))), 1.0 - exp(-x))


@routine
def log_normal_cdf(z: Lanes) -> tuple[Lanes, Lanes]:
    """log Φ(z) and its derivative."""
    t = 2.0 / (2.0 + abs(z) * math.sqrt(0.5))
    log_mills = log(0.5 * t) + polynomial(_ERFC_SERIES, 2.0 * t - 1.0)
    log_tail = log_mills - 0.5 * z * z
    complement = 1.0 - exp(log_tail)
    slope = exp(where(z < 0.0, -log_mills, -0.5 * z * z)) / math.sqrt(2.0 * math.pi)
    return where(z < 0.0, log_tail, log(complement)), where(z < 0.0, slope, slope / complement)


@routine
def log_gamma(x: Lanes) -> tuple[Lanes, Lanes]:
    """log Γ(x) and its derivative: Stirling's series at x + 8, stepped back by the recurrence."""
    product = x
    product_slope = splat(1.0)
    for k in range(1, _STIRLING_SHIFT):
        product_slope = product_slope * (x + k) + product
        product = product * (x + k)
    shifted = x + _STIRLING_SHIFT
    log_shifted = log(shifted)
    inverse = 1.0 / shifted
    square = inverse * inverse
    value = (shifted - 0.5) * log_shifted - shifted + 0.5 * math.log(2.0 * math.pi)
    value += inverse * polynomial(_STIRLING_SERIES, square) - log(product)
    slope = log_shifted - 0.5 * inverse - square * polynomial(_DIGAMMA_SERIES, square)
    return value, slope - product_slope / product


@routine
def log_rising(x: Lanes, count: Lanes) -> tuple[Lanes, Lanes]:
    """log(Γ(x + count) / (Γ(x) x^count)) and its derivative in x, exact even as x grows without bound."""
    top, d_top = log_gamma(x + count)
    bottom, d_bottom = log_gamma(x)
    near = 1.0 / x
    far = 1.0 / (x + count)
    growth = log1p(count / x)
    large = (x + count - 0.5) * growth - count + (far - near) / 12.0 - (far * far * far - near * near * near) / 360.0
    d_large = growth - count * near + 0.5 * count * near * far - (far * far - near * near) / 12.0
    small = top - bottom - count * log(x)
    d_small = d_top - d_bottom - count * near
    return where(x > 1e3, large, small), where(x > 1e3, d_large, d_small)


@routine
def log_beta_series(x: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log of S = Σ xⁿ (a+b)ₙ / (a+1)ₙ, with its derivatives in a and b.

    The beta distribution function is S xᵃ (1-x)ᵇ / (a B(a, b)). No term is negative, so nothing cancels.
    """
    term = splat(1.0)
    series = splat(1.0)
    log_scale = splat(0.0)
    rising_top = splat(0.0)
    rising_bottom = splat(0.0)
    by_top = splat(0.0)
    by_bottom = splat(0.0)
    for n in range(_MOST_BETA_TERMS):
        top = a + b + n
        over_bottom = 1.0 / (a + 1.0 + n)
        term *= x * top * over_bottom
        rising_top += 1.0 / top
        rising_bottom += over_bottom
        series += term
        by_top += term * rising_top
        by_bottom += term * rising_bottom
        if not any_lane(term > 1e-17 * series):
            return log(series) + log_scale, (by_top - by_bottom) / series, by_top / series
        if any_lane(series > 1e200):
            log_scale += log(series)
            term = term / series
            by_top = by_top / series
            by_bottom = by_bottom / series
            series = splat(1.0)
    return splat(math.nan), splat(math.nan), splat(math.nan)
