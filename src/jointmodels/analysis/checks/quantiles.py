"""Where each measurement lies in its own distribution, as a normal score (Dunn and Smyth's randomised quantiles)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import special

from jointmodels.analysis.simulation.truth import Truth
from jointmodels.design.marker_parts import unit_response
from jointmodels.engine.lanes import Floats
from jointmodels.spec.families import INVERSE_LINKS
from jointmodels.spec.outcomes import Longitudinal

Tails: TypeAlias = tuple[Floats, Floats]  # P(Y < y) and P(Y > y), each exact where it is small
_TINY = np.finfo(float).tiny


def _symmetric(cdf: Callable[[Floats], Floats], z: Floats) -> Tails:
    return cdf(z), cdf(-z)


def _gamma(y: Floats, mean: Floats, n: Floats, shape: float) -> Tails:
    return special.gammainc(shape, shape * y / mean), special.gammaincc(shape, shape * y / mean)


def _beta(y: Floats, mean: Floats, n: Floats, precision: float) -> Tails:
    a, b = np.maximum(mean * precision, _TINY), np.maximum((1 - mean) * precision, _TINY)
    return special.betainc(a, b, y), special.betainc(b, a, 1 - y)


def _binomial(y: Floats, mean: Floats, n: Floats) -> Tails:
    below, above = special.betainc(n - y + 1, y, 1 - mean), special.betainc(y + 1, n - y, mean)
    return np.where(y > 0, below, 0.0), np.where(y < n, above, 0.0)


def _betabinomial(y: Floats, mean: Floats, n: Floats, precision: float) -> Tails:
    a, b = np.maximum(mean * precision, _TINY), np.maximum((1 - mean) * precision, _TINY)
    below, above, constant = np.zeros(len(y)), np.zeros(len(y)), -np.log(n + 1) - special.betaln(a, b)
    for k in range(int(y.max(initial=0)) + 1):
        rows = np.flatnonzero(k <= y)
        rest = n[rows] - k
        mass = np.exp(constant[rows] + special.betaln(k + a[rows], rest + b[rows]) - special.betaln(k + 1, rest + 1))
        below[rows] += mass * (k < y[rows])
        above[rows] -= mass
    return below, np.maximum(1 + above, 0.0)


def _poisson(y: Floats, mean: Floats, n: Floats) -> Tails:
    return np.where(y > 0, special.gammaincc(y, mean), 0.0), special.gammainc(y + 1, mean)


def _negbinomial(y: Floats, mean: Floats, n: Floats, size: float) -> Tails:
    share = mean / (size + mean)
    return np.where(y > 0, special.betaincc(y, size, share), 0.0), special.betainc(y + 1, size, share)


# Each takes the response, the inverse link of the predictor, the trials, and the family's parameters.
_TAILS: dict[str, Callable[..., Tails]] = {
    "gaussian": lambda y, mean, n, sigma: _symmetric(special.ndtr, (y - mean) / sigma),
    "lognormal": lambda y, median, n, sigma: _symmetric(special.ndtr, np.log(y / median) / sigma),
    "student": lambda y, mean, n, sigma, df: _symmetric(lambda t: special.stdtr(df, t), (y - mean) / sigma),
    "gamma": _gamma,
    "beta": _beta,
    "binomial": _binomial,
    "betabinomial": _betabinomial,
    "poisson": _poisson,
    "negbinomial": _negbinomial,
}


def _tails(marker: Longitudinal, y: Floats, etas: list[Floats], trials: Floats, parameters: Floats) -> Tails:
    family, inverse_link = marker.family, INVERSE_LINKS[marker.link]
    if family.name == "categorical":
        chances, level = special.softmax([np.zeros(len(y)), *etas], axis=0), np.arange(len(etas) + 1)[:, None]
        return (chances * (level < y)).sum(axis=0), (chances * (level > y)).sum(axis=0)
    if family.name == "ordinal":
        cuts, level = np.array([-np.inf, *parameters, np.inf]), y.astype(int)
        return inverse_link(cuts[level] - etas[0]), 1 - inverse_link(cuts[level + 1] - etas[0])
    tails = _TAILS[family.name.removeprefix("zi")]
    below, above = tails(y, inverse_link(etas[0]), trials, *parameters[: len(family.parameters)])
    if not family.zero_inflated:
        return below, above
    zero = special.expit(parameters[-1])
    return zero * (y > 0) + (1 - zero) * below, (1 - zero) * above


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Of chances that sum to 1, from whichever is smaller."""
    return np.asarray(np.sign(above - below) * special.ndtri(np.maximum(np.minimum(below, above), _TINY)))


def quantile_residuals(truth: Truth, marker: Longitudinal, effects: Floats, rng: Generator) -> Floats:
    """A discrete, censored or bounded value covers a range of quantiles, and gets a random one of them."""
    trajectories = truth.trajectories
    rows, predictor = trajectories.cohort.markers[marker.name], trajectories.predictors[marker.name]
    etas = [form(effects) for form in truth.forms(marker.name, trajectories.observed_points(marker))]
    y, side = unit_response(marker, predictor.edges, rows.response)
    below, above = _tails(marker, y, etas, rows.trials, truth.naturals[predictor.parameters])
    below, above = np.where(side > 0, 0.0, below), np.where(side < 0, 0.0, above)
    mass = np.maximum(1 - below - above, 0.0) * (marker.family.discrete | (side != 0))
    share = rng.random(len(y))
    return normal_scores(below + share * mass, above + (1 - share) * mass)
