"""Student's t errors."""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import stdtr

from jointmodels.components.families.base import HALF_LOG_TAU, AdditiveErrors, Booleans, Given, Parameter, Tails
from jointmodels.components.families.gaussian import scale_normaliser
from jointmodels.engine.densities import Kernel, Observed, Rows, no_normaliser, total_weight
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat, sqrt, where
from jointmodels.engine.special import exp, log, log1p, log_beta_series, log_gamma, log_rising


@routine
def _density(rows: Rows) -> Lanes:
    """Columns: weight, y. Parameters: sigma, df."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    sigma = rows.parameters[0]
    df = rows.parameters[1]
    scale = df * sigma * sigma
    logs = splat(0.0)
    pulls = splat(0.0)
    for row in range(n):
        residual = response[n + row] - eta[row]
        logs += response[row] * log1p(residual * residual / scale)
        eta[row] = response[row] * (df + 1.0) * residual / (scale + residual * residual)
        pulls += eta[row] * residual
    rows.d_parameters[0] += pulls / sigma
    rows.d_parameters[1] += 0.5 * (pulls / df - logs)
    return -0.5 * (df + 1.0) * logs


@routine
def _normaliser(rows: Observed) -> Lanes:
    weight = total_weight(rows)
    ratio, d_ratio = log_rising(0.5 * rows.parameters[1], splat(0.5))
    rows.d_parameters[1] += 0.5 * weight * d_ratio
    return scale_normaliser(rows) + weight * ratio


@routine
def _tail(rows: Rows) -> Lanes:
    """P(|T| > |t|) is a beta distribution function. Near the centre its complement converges faster."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    per_sigma = 1.0 / rows.parameters[0]
    df = rows.parameters[1]
    value = splat(0.0)
    half = 0.5 * df
    log_top, digamma_top = log_gamma(half + 0.5)
    log_half, digamma_half = log_gamma(half)
    log_beta = log_half + 0.5 * math.log(math.pi) - log_top
    log_beta_slope = digamma_half - digamma_top
    for row in range(n):
        weight = response[row]
        side = response[2 * n + row]
        t = side * (response[n + row] - eta[row]) * per_sigma
        square = t * t + 1e-200
        x = df / (df + square)
        rest = square / (df + square)
        central = square < where(df < 25.0, df, 25.0)
        a = where(central, 0.5, half)
        b = where(central, half, 0.5)
        log_series, series_by_a, series_by_b = log_beta_series(where(central, rest, x), a, b)
        log_kernel = half * log(x) - log_beta
        log_share = log_kernel + 0.5 * log(rest) + log_series - log(a)
        share = exp(log_share)
        by_half = log(x) - log_beta_slope + where(central, series_by_b, series_by_a - 1.0 / half)
        # `outside` is P(|T| > |t|), and `d_log` its log's derivative in half the df at fixed x.
        log_outside = where(central, log(where(central, 1.0 - share, 1.0)), log_share)
        outside = exp(log_outside)
        d_log = where(central, -share * by_half / (1.0 - share), by_half)
        log_cdf = where(t < 0.0, log_outside - math.log(2.0), log(1.0 - 0.5 * outside))
        slope = exp(log_kernel - log_cdf) / sqrt(df + square)
        value += weight * log_cdf
        rows.d_parameters[0] -= weight * slope * t * per_sigma
        by_df = 0.5 * where(t < 0.0, d_log, -d_log * outside / (2.0 - outside)) - 0.5 * slope * t / df
        rows.d_parameters[1] += weight * by_df
        eta[row] = -weight * slope * side * per_sigma
    return value


class Student(AdditiveErrors):
    name = "student"
    title = "Student's t"
    links = ("identity",)
    support = "finite"
    parameters = (Parameter("sigma", role="scale"), Parameter("df", -2.0, lambda centre, spread: 0.3))
    kernel = Kernel(_density, _normaliser)
    tail = Kernel(_tail, no_normaliser)

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return np.isfinite(y)

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, y]

    def constant(self, y: Floats, trials: Floats) -> float:
        return float(-HALF_LOG_TAU)

    def error_variance(self, parameters: list[Floats]) -> Floats:
        sigma, df = parameters
        with np.errstate(divide="ignore"):  # It is infinite up to two degrees of freedom.
            return np.asarray(sigma**2 * df / np.maximum(df - 2, 0.0))

    def variance(self, given: Given) -> Floats:
        return np.broadcast_to(self.error_variance(given.parameters), given.shape)

    def tails(self, y: Floats, given: Given) -> Tails:
        sigma, df = given.parameters
        t = (y - given.location) / sigma
        return stdtr(df, t), stdtr(df, -t)

    def draw(self, rng: Generator, given: Given) -> Floats:
        sigma, df = given.parameters
        return given.location + sigma * rng.standard_t(df, given.shape)
