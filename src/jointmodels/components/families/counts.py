"""Counts: Poisson and negative binomial, each with or without extra zeros."""

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, betaincc, gammainc, gammaincc, gammaln

from jointmodels.components.families.base import Booleans, Family, Given, Parameter, Tails, is_count
from jointmodels.components.families.gamma import draw_gamma
from jointmodels.components.families.zeros import ZERO, ExtraZeros
from jointmodels.engine.densities import POISSON, Kernel, Observed, Rows, total_weight
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat, where
from jointmodels.engine.links import softplus
from jointmodels.engine.special import exp, log, log_rising

_SIZE = Parameter("size", -2.0)
_REMARK = "The mean is that of the counts that are not extra zeros."


def _kernel(has_size: bool, inflated: bool) -> Kernel:
    """Columns: weight, count. Parameters: the size of a negative binomial, then the logit of an extra zero."""
    zero = int(has_size)

    @routine
    def density(rows: Rows) -> Lanes:
        n = rows.n
        response = rows.response
        eta = rows.eta
        size = rows.parameters[0]
        log_size = log(size) if has_size else splat(0.0)
        value = splat(0.0)
        for row in range(n):
            weight = response[row]
            count = response[n + row]
            if has_size:
                log_total, share = softplus(eta[row] - log_size)
                term = count * eta[row] - (count + size) * log_total
                by_eta = count - (count + size) * share
                by_size = (count + size) * share / size - log_total
            else:
                expected = exp(eta[row])
                term = count * eta[row] - expected
                by_eta = count - expected
                by_size = splat(0.0)
            if inflated:
                # `ordinary` is the chance that this count is not an extra zero.
                excess, ordinary = softplus(term - rows.parameters[zero])
                term = where(count > 0.0, term, rows.parameters[zero] + excess)
                ordinary = where(count > 0.0, 1.0, ordinary)
                rows.d_parameters[zero] += weight * (1.0 - ordinary)
                weight *= ordinary
            value += response[row] * term
            rows.d_parameters[0] += weight * by_size
            eta[row] = weight * by_eta
        return value

    @routine
    def normaliser(rows: Observed) -> Lanes:
        value = splat(0.0)
        if inflated:
            weight = total_weight(rows)
            log_total, chance = softplus(rows.parameters[zero])
            value -= weight * log_total
            rows.d_parameters[zero] -= weight * chance
        if has_size:
            for row in range(rows.n):
                ratio, d_ratio = log_rising(rows.parameters[0], rows.response[rows.n + row])
                value += ratio
                rows.d_parameters[0] += d_ratio
        return value

    return Kernel(density, normaliser)


class _Counts(Family):
    links = ("log",)
    support = "a whole number, zero or more"
    discrete = True
    least_spread = 1.0

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return is_count(y)

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        return np.asarray(np.log(y + min(0.5, y.mean())))

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, y]

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(-gammaln(y + 1))


class Poisson(_Counts):
    name = "poisson"
    title = "Poisson"
    parameters = ()
    kernel = POISSON  # It is in the engine, because hazards are Poisson rows too.

    def variance(self, given: Given) -> Floats:
        return given.location

    def tails(self, y: Floats, given: Given) -> Tails:
        mean = given.location
        return np.where(y > 0, gammaincc(y, mean), 0.0), gammainc(y + 1, mean)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.asarray(rng.poisson(given.location), dtype=float)


class NegativeBinomial(_Counts):
    name = "negbinomial"
    title = "negative binomial"
    parameters = (_SIZE,)
    kernel = _kernel(has_size=True, inflated=False)

    def variance(self, given: Given) -> Floats:
        mean = given.location
        return mean + mean**2 / given.parameters[0]

    def tails(self, y: Floats, given: Given) -> Tails:
        mean = given.location
        size = given.parameters[0]
        share = mean / (size + mean)
        return np.where(y > 0, betaincc(y, size, share), 0.0), betainc(y + 1, size, share)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.asarray(rng.poisson(draw_gamma(rng, given.location, given.parameters[0])), dtype=float)


class ZeroInflatedPoisson(ExtraZeros, _Counts):
    name = "zipoisson"
    title = "zero-inflated Poisson"
    plain = Poisson()
    parameters = (ZERO,)
    kernel = _kernel(has_size=False, inflated=True)
    remark = _REMARK


class ZeroInflatedNegativeBinomial(ExtraZeros, _Counts):
    name = "zinegbinomial"
    title = "zero-inflated negative binomial"
    plain = NegativeBinomial()
    parameters = (_SIZE, ZERO)
    kernel = _kernel(has_size=True, inflated=True)
    remark = _REMARK
