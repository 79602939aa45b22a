"""Scores between two bounds, by their mean and precision. A score at a bound is censored."""

import numpy as np
from numpy.random import Generator
from scipy.special import betainc

from jointmodels.components.families.base import TINY, Booleans, Family, Given, Parameter, Tails
from jointmodels.components.links import PROBABILITY_LINKS
from jointmodels.engine.densities import Kernel, Observed, Rows, total_weight
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Floats, Lanes, splat, where
from jointmodels.engine.links import inverse_link
from jointmodels.engine.special import exp, log, log_beta_series, log_gamma

PRECISION = Parameter("precision", -2.0, lambda centre, spread: min(0.5 * spread, 0.5))


@inlined
def _log_kernel(a: Lanes, b: Lanes, log_y: Lanes, log_rest: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log(yᵃ (1 - y)ᵇ / (Γ(a) Γ(b))), and its derivatives in a and b."""
    log_gamma_a, digamma_a = log_gamma(a)
    log_gamma_b, digamma_b = log_gamma(b)
    return a * log_y + b * log_rest - log_gamma_a - log_gamma_b, log_y - digamma_a, log_rest - digamma_b


@routine
def _density(rows: Rows) -> Lanes:
    """Columns: weight, log y, log(1 - y). Parameter: precision."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    precision = rows.parameters[0]
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        mean, complement, slope = inverse_link(rows.link, eta[row])
        a = mean * precision
        b = complement * precision
        term, by_a, by_b = _log_kernel(a, b, response[n + row], response[2 * n + row])
        value += weight * term
        rows.d_parameters[0] += weight * (mean * by_a + complement * by_b)
        eta[row] = weight * precision * slope * (by_a - by_b)
    return value


@routine
def _normaliser(rows: Observed) -> Lanes:
    weight = total_weight(rows)
    log_gamma_sum, digamma_sum = log_gamma(rows.parameters[0])
    rows.d_parameters[0] += weight * digamma_sum
    return weight * log_gamma_sum


@routine
def _tail(rows: Rows) -> Lanes:
    """Columns: weight, log x, log(1 - x), side. The chance of lying within x of the lower bound, or of the upper."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    precision = rows.parameters[0]
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        log_x = response[n + row]
        side = response[3 * n + row]
        mean, complement, slope = inverse_link(rows.link, eta[row])
        near = where(side > 0.0, mean, complement)
        far = where(side > 0.0, complement, mean)
        a = near * precision
        b = far * precision
        term, by_a, by_b = _log_kernel(a, b, log_x, response[2 * n + row])
        log_series, series_by_a, series_by_b = log_beta_series(weight * exp(log_x), a, b)
        term += log_series - log(a)
        by_a += series_by_a - 1.0 / a
        by_b += series_by_b
        value += weight * term
        rows.d_parameters[0] += weight * (near * by_a + far * by_b)
        eta[row] = weight * precision * side * slope * (by_a - by_b)
    return value


def beta_shapes(given: Given) -> tuple[Floats, Floats]:
    mean = given.location
    precision = given.parameters[0]
    return np.maximum(mean * precision, TINY), np.maximum((1 - mean) * precision, TINY)


class Beta(Family):
    name = "beta"
    title = "beta"
    links = PROBABILITY_LINKS
    support = "within its bounds, which are 0 and 1 unless bounds=(low, high) is given"
    parameters = (PRECISION,)
    kernel = Kernel(_density, _normaliser)
    tail = Kernel(_tail, _normaliser)
    takes_bounds = True

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return (y >= 0) & (y <= 1)

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        if np.isin(y, (0, 1)).all():
            return "every score is at a bound. For two values, use family='binomial'"
        return None

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, np.log(y), np.log1p(-y)]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(-np.log(y) - np.log1p(-y))

    def tail_columns(self, limit: Floats, trials: Floats, side: Floats) -> list[Floats]:
        return super().tail_columns(np.where(side < 0, 1 - limit, limit), trials, side)

    def variance(self, given: Given) -> Floats:
        mean = given.location
        return mean * (1 - mean) / (1 + given.parameters[0])

    def tails(self, y: Floats, given: Given) -> Tails:
        a, b = beta_shapes(given)
        return betainc(a, b, y), betainc(b, a, 1 - y)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return rng.beta(*beta_shapes(given))
