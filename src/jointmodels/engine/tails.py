"""Censored rows: the log chance of lying beyond a limit. Columns are weight, the limit, and a side.

The side is 1 below the limit and -1 above it. The functions are called as those in `densities` are.
"""

import math

from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Lanes, Strip, splat, sqrt, where
from jointmodels.engine.special import exp, log, log_beta_series, log_gamma, log_normal_cdf

_HUGE = 1e18
_FRACTION_DEPTH = 60


@routine
def gaussian_tail(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    value, per_sigma = splat(0.0), 1.0 / parameters[0]
    for row in range(n):
        weight, side = response[row], response[2 * n + row]
        z = side * (response[n + row] - eta[row]) * per_sigma
        log_cdf, slope = log_normal_cdf(z)
        value += weight * log_cdf
        d_parameters[0] -= weight * slope * z * per_sigma
        eta[row] = -weight * slope * side * per_sigma
    return value


@routine
def student_tail(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """P(|T| > |t|) is a beta distribution function. Near the centre its complement converges faster."""
    value, per_sigma, df = splat(0.0), 1.0 / parameters[0], parameters[1]
    half = 0.5 * df
    (log_top, digamma_top), (log_half, digamma_half) = log_gamma(half + 0.5), log_gamma(half)
    log_beta, log_beta_slope = log_half + 0.5 * math.log(math.pi) - log_top, digamma_half - digamma_top
    for row in range(n):
        weight, side = response[row], response[2 * n + row]
        t = side * (response[n + row] - eta[row]) * per_sigma
        square = t * t + 1e-200
        x, rest = df / (df + square), square / (df + square)
        central = square < where(df < 25.0, df, 25.0)
        a, b = where(central, 0.5, half), where(central, half, 0.5)
        log_series, series_by_a, series_by_b = log_beta_series(where(central, rest, x), a, b)
        log_kernel = half * log(x) - log_beta
        log_share = log_kernel + 0.5 * log(rest) + log_series - log(a)
        share = exp(log_share)
        by_half = log(x) - log_beta_slope + where(central, series_by_b, series_by_a - 1.0 / half)
        # `outside` is P(|T| > |t|), and `d_log` its log's derivative in half the df at fixed x.
        log_outside = where(central, log(where(central, 1.0 - share, 1.0)), log_share)
        outside, d_log = exp(log_outside), where(central, -share * by_half / (1.0 - share), by_half)
        log_cdf = where(t < 0.0, log_outside - math.log(2.0), log(1.0 - 0.5 * outside))
        slope = exp(log_kernel - log_cdf) / sqrt(df + square)
        value += weight * log_cdf
        d_parameters[0] -= weight * slope * t * per_sigma
        by_df = 0.5 * where(t < 0.0, d_log, -d_log * outside / (2.0 - outside)) - 0.5 * slope * t / df
        d_parameters[1] += weight * by_df
        eta[row] = -weight * slope * side * per_sigma
    return value


@routine
def gamma_tail(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """The limit is in logs. A series gives the lower tail, and far to the right a continued fraction the upper."""
    value, shape = splat(0.0), parameters[0]
    log_gamma_shape, digamma_shape = log_gamma(shape)
    switch, log_shape = shape + 3.0 * sqrt(shape) + 3.0, log(shape)
    for row in range(n):
        weight, side = response[row], response[2 * n + row]
        log_x = log_shape + response[n + row] - eta[row]
        x = exp(log_x)
        far = x > switch
        # The beta series becomes the gamma one as its second shape grows.
        log_series, series_by_shape, _ = log_beta_series(where(far, 0.0, x / _HUGE), shape, splat(_HUGE))
        beyond, fraction, d_fraction = where(far, x, switch) - shape, splat(0.0), splat(0.0)
        for k in range(_FRACTION_DEPTH, 0, -1):
            inverse = 1.0 / (beyond + (2 * k + 1) - fraction)
            fraction = k * (k - shape) * inverse
            d_fraction = (fraction * (1.0 + d_fraction) - k) * inverse
        bottom, log_kernel = beyond + 1.0 - fraction, shape * log_x - x - log_gamma_shape
        log_direct = log_kernel + where(far, -log(bottom), log_series - log_shape)
        d_direct = log_x - digamma_shape + where(far, (1.0 + d_fraction) / bottom, series_by_shape - 1.0 / shape)
        direct, is_wanted = exp(log_direct), where(far, -side, side) > 0.0
        other = where(is_wanted, 1.0, 1.0 - direct)
        log_tail = where(is_wanted, log_direct, log(other))
        by_log_x = side * exp(log_kernel - log_tail)
        value += weight * log_tail
        d_parameters[0] += weight * (where(is_wanted, d_direct, -d_direct * direct / other) + by_log_x / shape)
        eta[row] = -weight * by_log_x
    return value
