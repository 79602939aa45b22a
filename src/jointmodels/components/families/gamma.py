"""Gamma responses, by their mean and shape."""

import numpy as np
from numpy.random import Generator
from scipy.special import factorial, gammainc, gammaincc, gammainccinv, gammaincinv, ndtr, ndtri, polygamma

from jointmodels.components.families.base import TINY, Booleans, CopulaErrors, Given, Parameter, Tails
from jointmodels.engine.densities import Density, Kernel, Observed, Rows, no_normaliser, total_weight
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Floats, Lanes, splat
from jointmodels.engine.scores import log_gamma_tail
from jointmodels.engine.special import exp, log, log_gamma

_LARGEST_SCORE = 8.0
_TABLE_SCORES = np.linspace(-7.0, 7.0, 513)
_HERMITE_NODES = 40
_HERMITE_TERMS = 20


@inlined
def _density(rows: Rows) -> Lanes:
    """Columns: weight, log y. Parameter: shape."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    shape = rows.parameters[0]
    per_shape = splat(0.0)
    for row in range(n):
        log_ratio = response[n + row] - eta[row]
        ratio = exp(log_ratio)
        per_shape += response[row] * (log_ratio - ratio)
        eta[row] = response[row] * shape * (ratio - 1.0)
    rows.d_parameters[0] += per_shape
    return shape * per_shape


@routine
def _normaliser(rows: Observed) -> Lanes:
    weight = total_weight(rows)
    shape = rows.parameters[0]
    log_gamma_shape, digamma_shape = log_gamma(shape)
    rows.d_parameters[0] += weight * (log(shape) + 1.0 - digamma_shape)
    return weight * (shape * log(shape) - log_gamma_shape)


@routine
def _tail(rows: Rows) -> Lanes:
    """Columns: weight, the log of the limit, its side."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        side = response[2 * n + row]
        log_tail, by_error, by_shape = log_gamma_tail(rows.parameters[0], response[n + row] - eta[row], side)
        value += weight * log_tail
        rows.d_parameters[0] += weight * by_shape
        eta[row] = -weight * by_error
    return value


def draw_gamma(rng: Generator, mean: Floats, shape: Floats) -> Floats:
    return np.maximum(rng.gamma(shape, mean / shape), TINY)


def _quantiles(score: Floats, shape: Floats) -> Floats:
    """Of a gamma law with a scale of 1, from whichever tail is smaller."""
    score, shape = np.broadcast_arrays(score, shape)
    low = score < 0
    quantiles = np.empty(score.shape)
    quantiles[low] = gammaincinv(shape[low], ndtr(score[low]))
    quantiles[~low] = gammainccinv(shape[~low], ndtr(-score[~low]))
    return quantiles


def _mean_error(shape: Floats, mean: Floats, variance: Floats) -> Floats:
    """The mean of a gamma error whose normal score has this mean and variance, by its series in that score."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
    shapes, which = np.unique(shape, return_inverse=True)
    series = (_quantiles(nodes, shapes[:, None]) * weights) @ np.polynomial.hermite_e.hermevander(nodes, _HERMITE_TERMS)
    series = series / series[:, :1] / factorial(np.arange(_HERMITE_TERMS + 1))
    total = np.ones_like(mean)
    before = np.ones_like(mean)
    moment = mean
    for n in range(1, _HERMITE_TERMS + 1):
        total = total + series[which.reshape(np.shape(shape)), n] * moment
        before, moment = moment, mean * moment - n * (1 - variance) * before
    return np.asarray(total)


class Gamma(CopulaErrors):
    name = "gamma"
    title = "gamma"
    links = ("log",)
    support = "above zero"
    parameters = (Parameter("shape", -2.0),)
    kernel = Kernel(_density, _normaliser, Density.GAMMA)
    tail = Kernel(_tail, no_normaliser)

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return y > 0

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, np.log(y)]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return -np.log(y)

    def error_variance(self, parameters: list[Floats]) -> Floats:
        return np.asarray(polygamma(1, parameters[0]))

    def variance(self, given: Given) -> Floats:
        return given.location**2 / given.parameters[0]

    def tails(self, y: Floats, given: Given) -> Tails:
        shape = given.parameters[0]
        x = shape * y / given.location
        return gammainc(shape, x), gammaincc(shape, x)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return draw_gamma(rng, given.location, given.parameters[0])

    def score(self, y: Floats, given: Given) -> Floats:
        below, above = self.tails(y, given)
        return np.where(below < above, ndtri(below), -ndtri(above)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)

    def at_score(self, score: Floats, given: Given) -> Floats:
        shape = given.parameters[0]
        return np.maximum(_quantiles(score, shape) * given.location / shape, TINY)

    def near_score(self, score: Floats, given: Given) -> Floats:
        """One shape gets an even table, since gamma quantiles are slow, and so is the search in np.interp."""
        shape = given.parameters[0]
        if np.size(shape) > 1:
            return self.at_score(score, given)
        table = np.log(np.maximum(_quantiles(_TABLE_SCORES, np.ravel(shape)) / np.ravel(shape), TINY))
        place = (score - _TABLE_SCORES[0]) / (_TABLE_SCORES[1] - _TABLE_SCORES[0])
        below = place.astype(np.intp).clip(0, len(table) - 2)
        return np.asarray(np.exp(given.etas[0] + table[below] + (place - below) * np.diff(table)[below]))

    def mean_over_scores(self, score: Floats, covariance: Floats, given: Given) -> Floats:
        # Weighting by exp(eta) moves the score's mean by their covariance.
        error = _mean_error(given.parameters[0], score + covariance[0, 1], covariance[1, 1])
        return np.asarray(np.exp(given.etas[0] + covariance[0, 0] / 2) * error)
