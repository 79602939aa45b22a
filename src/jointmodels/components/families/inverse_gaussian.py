"""Inverse Gaussian responses, by their mean and shape λ. The variance is mean³ / λ."""

import numpy as np
from numpy.random import Generator
from scipy.special import erfcx, ndtr

from jointmodels.components.families.base import HALF_LOG_TAU, TINY, Booleans, Family, Given, Parameter, Tails
from jointmodels.engine.densities import Kernel, Observed, Rows, total_weight
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat
from jointmodels.engine.special import exp, log


@routine
def _density(rows: Rows) -> Lanes:
    """Columns: weight, log y, weight / y. Parameter: shape. The exponent is -shape (y / mean - 1)² / (2 y)."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    shape = rows.parameters[0]
    squares = splat(0.0)
    for row in range(n):
        ratio = exp(response[n + row] - eta[row])
        pull = response[2 * n + row] * (ratio - 1.0)
        squares += pull * (ratio - 1.0)
        eta[row] = shape * pull * ratio
    rows.d_parameters[0] -= 0.5 * squares
    return -0.5 * shape * squares


@routine
def _normaliser(rows: Observed) -> Lanes:
    half_weight = 0.5 * total_weight(rows)
    rows.d_parameters[0] += half_weight / rows.parameters[0]
    return half_weight * log(rows.parameters[0])


class InverseGaussian(Family):
    name = "inverse_gaussian"
    title = "inverse Gaussian"
    links = ("log",)
    support = "above zero"
    # The shape has the response's units: the coefficient of variation is the root of mean / shape.
    parameters = (Parameter("shape", -2.0, lambda centre, spread: spread * np.exp(-centre / 2)),)
    kernel = Kernel(_density, _normaliser)

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return y > 0

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, np.log(y), trials / y]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(-HALF_LOG_TAU - 1.5 * np.log(y))

    def variance(self, given: Given) -> Floats:
        return given.location**3 / given.parameters[0]

    def tails(self, y: Floats, given: Given) -> Tails:
        root = np.sqrt(given.parameters[0] / y)
        ratio = y / given.location
        z = root * (ratio - 1)
        # This is exp(2 shape / mean) Φ(-root (ratio + 1)), in a form that cannot overflow.
        reflected = 0.5 * np.exp(-z * z / 2) * erfcx(root * (ratio + 1) / np.sqrt(2))
        return ndtr(z) + reflected, np.maximum(ndtr(-z) - reflected, 0.0)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.maximum(rng.wald(np.maximum(given.location, TINY), given.parameters[0]), TINY)
