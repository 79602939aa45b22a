"""Normal errors, on the response's own scale or on its log."""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from jointmodels.components.families.base import HALF_LOG_TAU, Booleans, CopulaErrors, Given, Parameter, Tails
from jointmodels.engine.densities import Density, Kernel, Observed, Rows, no_normaliser, total_weight
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Floats, Lanes, splat
from jointmodels.engine.special import log, log_normal_cdf


@inlined
def _density(rows: Rows) -> Lanes:
    """Columns: weight, y. Parameter: sigma."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    per_sigma = 1.0 / rows.parameters[0]
    squares = splat(0.0)
    for row in range(n):
        residual = response[n + row] - eta[row]
        eta[row] = response[row] * residual * (per_sigma * per_sigma)
        squares += eta[row] * residual
    rows.d_parameters[0] += squares * per_sigma
    return -0.5 * squares


@inlined
def scale_normaliser(rows: Observed) -> Lanes:
    weight = total_weight(rows)
    rows.d_parameters[0] -= weight / rows.parameters[0]
    return -weight * log(rows.parameters[0])


@routine
def _tail(rows: Rows) -> Lanes:
    """Columns: weight, the limit, its side."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    per_sigma = 1.0 / rows.parameters[0]
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        side = response[2 * n + row]
        z = side * (response[n + row] - eta[row]) * per_sigma
        log_cdf, slope = log_normal_cdf(z)
        value += weight * log_cdf
        rows.d_parameters[0] -= weight * slope * z * per_sigma
        eta[row] = -weight * slope * side * per_sigma
    return value


class _NormalErrors(CopulaErrors):
    kernel = Kernel(_density, scale_normaliser, Density.GAUSSIAN)
    tail = Kernel(_tail, no_normaliser)
    has_normal_errors = True

    def error_variance(self, parameters: list[Floats]) -> Floats:
        return np.square(parameters[0])

    def tails(self, y: Floats, given: Given) -> Tails:
        score = self.score(y, given)
        return ndtr(score), ndtr(-score)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return self.at_score(rng.standard_normal(given.shape), given)


class Gaussian(_NormalErrors):
    name = "gaussian"
    title = "normal"
    links = ("identity",)
    support = "finite"
    parameters = (Parameter("sigma", role="SD"),)

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return np.isfinite(y)

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, y]

    def constant(self, y: Floats, trials: Floats) -> float:
        return float(-HALF_LOG_TAU)

    def variance(self, given: Given) -> Floats:
        return np.broadcast_to(self.error_variance(given.parameters), given.shape)

    def score(self, y: Floats, given: Given) -> Floats:
        return (y - given.etas[0]) / given.parameters[0]

    def at_score(self, score: Floats, given: Given) -> Floats:
        return given.etas[0] + given.parameters[0] * score

    def mean_over_scores(self, score: Floats, covariance: Floats, given: Given) -> Floats:
        return self.at_score(score, given)


class Lognormal(_NormalErrors):
    name = "lognormal"
    title = "log-normal"
    links = ("log",)
    support = "above zero"
    parameters = (Parameter("sigma", role="log SD", square_shift=0.5),)
    location = "median"
    plot_scale = "log"

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return y > 0

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, np.log(y)]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(-HALF_LOG_TAU - np.log(y))

    def variance(self, given: Given) -> Floats:
        return np.asarray(self.mean(given) ** 2 * np.expm1(given.parameters[0] ** 2))

    def score(self, y: Floats, given: Given) -> Floats:
        return np.asarray((np.log(y) - given.etas[0]) / given.parameters[0])

    def at_score(self, score: Floats, given: Given) -> Floats:
        return np.asarray(given.location * np.exp(given.parameters[0] * score))

    def mean_over_scores(self, score: Floats, covariance: Floats, given: Given) -> Floats:
        sigma = given.parameters[0]
        variance = covariance[0, 0] + 2 * sigma * covariance[0, 1] + sigma * sigma * covariance[1, 1]
        return np.asarray(np.exp(given.etas[0] + sigma * score + variance / 2))

    def predictor_words(self, link: str, label: str) -> str:
        return f"log({label})"

    def printed(self, link: str) -> tuple[str, str]:
        return self._printed_law("log median"), "log median"
