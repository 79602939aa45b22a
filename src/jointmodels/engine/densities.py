"""The log density of each kind of row, and its first derivatives.

Each function takes `n` rows. `response` holds their response columns, `n` Lanes apiece, the first
being a weight that is zero on padding. `eta` holds their predictors, and is overwritten by the
derivatives in them. The result is the summed log density and its derivative in the family parameter.
Terms free of all parameters are left to `spec.families`.
"""

from enum import IntEnum

from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Lanes, Strip, splat, where
from jointmodels.engine.special import exp, log, log_beta_series, log_gamma


class Density(IntEnum):
    GAUSSIAN = 0
    POISSON = 1
    BINOMIAL = 2
    GAMMA = 3
    BETA = 4
    BETA_TAIL = 5


@inlined
def _gaussian(n: int, response: Strip, eta: Strip, sigma: Lanes) -> tuple[Lanes, Lanes]:
    """Columns: weight, y."""
    precision = 1.0 / (sigma * sigma)
    squares = splat(0.0)
    for row in range(n):
        residual = response[n + row] - eta[row]
        eta[row] = response[row] * residual * precision
        squares += eta[row] * residual
    return -0.5 * squares, squares / sigma


@inlined
def _poisson(n: int, response: Strip, eta: Strip) -> Lanes:
    """Columns: exposure, count. A hazard is such rows: quadrature nodes, and a count of 1 at the event."""
    value = splat(0.0)
    for row in range(n):
        expected = response[row] * exp(eta[row])
        value += response[n + row] * eta[row] - expected
        eta[row] = response[n + row] - expected
    return value


@inlined
def _logistic(eta: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The probability, its complement, and 1 + exp(-|eta|)."""
    odds = exp(-abs(eta))
    larger = 1.0 / (1.0 + odds)
    return where(eta > 0.0, larger, odds * larger), where(eta > 0.0, odds * larger, larger), 1.0 + odds


@inlined
def _binomial(n: int, response: Strip, eta: Strip) -> Lanes:
    """Columns: trials, successes."""
    value = splat(0.0)
    for row in range(n):
        probability, _, scaled_sum = _logistic(eta[row])
        softplus = where(eta[row] > 0.0, eta[row], 0.0) + log(scaled_sum)
        value += response[n + row] * eta[row] - response[row] * softplus
        eta[row] = response[n + row] - response[row] * probability
    return value


@inlined
def _gamma(n: int, response: Strip, eta: Strip, shape: Lanes) -> tuple[Lanes, Lanes]:
    """Columns: weight, log y."""
    per_shape = splat(0.0)
    for row in range(n):
        log_ratio = response[n + row] - eta[row]
        ratio = exp(log_ratio)
        per_shape += response[row] * (log_ratio - ratio)
        eta[row] = response[row] * shape * (ratio - 1.0)
    return shape * per_shape, per_shape


@routine
def _beta(n: int, response: Strip, eta: Strip, precision: Lanes, tail: bool) -> tuple[Lanes, Lanes]:
    """Columns: weight, log y, log(1 - y).

    For a tail they are weight, log x, log(1 - x), side: the chance of lying within x of the
    lower bound (side 1) or of the upper one (side -1).
    """
    value, by_precision = splat(0.0), splat(0.0)
    for row in range(n):
        weight, log_y, log_rest = response[row], response[n + row], response[2 * n + row]
        side = response[3 * n + row] if tail else splat(1.0)
        mean, complement, _ = _logistic(side * eta[row])
        a, b = mean * precision, complement * precision
        log_gamma_a, digamma_a = log_gamma(a)
        log_gamma_b, digamma_b = log_gamma(b)
        density = a * log_y + b * log_rest - log_gamma_a - log_gamma_b
        by_a, by_b = log_y - digamma_a, log_rest - digamma_b
        if tail:
            log_series, series_by_a, series_by_b = log_beta_series(weight * exp(log_y), a, b)
            density += log_series - log(a)
            by_a += series_by_a - 1.0 / a
            by_b += series_by_b
        value += weight * density
        by_precision += weight * (mean * by_a + complement * by_b)
        eta[row] = weight * side * a * complement * (by_a - by_b)
    return value, by_precision


@inlined
def log_density(density: int, n: int, response: Strip, eta: Strip, parameter: Lanes) -> tuple[Lanes, Lanes]:
    """The part that depends on the predictors."""
    if density == Density.GAUSSIAN:
        return _gaussian(n, response, eta, parameter)
    if density == Density.POISSON:
        return _poisson(n, response, eta), splat(0.0)
    if density == Density.BINOMIAL:
        return _binomial(n, response, eta), splat(0.0)
    if density == Density.GAMMA:
        return _gamma(n, response, eta, parameter)
    return _beta(n, response, eta, parameter, density == Density.BETA_TAIL)


@routine
def log_normaliser(density: int, parameter: Lanes) -> tuple[Lanes, Lanes]:
    """The part, per unit of weight, that depends on the family parameter alone and so leaves the node loop."""
    if density == Density.GAUSSIAN:
        return -log(parameter), -1.0 / parameter
    if density == Density.POISSON or density == Density.BINOMIAL:
        return splat(0.0), splat(0.0)
    value, slope = log_gamma(parameter)
    if density == Density.GAMMA:
        return parameter * log(parameter) - value, log(parameter) + 1.0 - slope
    return value, slope
