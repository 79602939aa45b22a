"""Successes out of a number of trials, with a fixed chance or one that follows a beta law."""

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, betaln, gammaln

from jointmodels.components.families.base import Booleans, Family, Given, Tails, is_count
from jointmodels.components.families.beta import PRECISION, beta_shapes
from jointmodels.components.links import LINKS, PROBABILITY_LINKS
from jointmodels.engine.densities import Kernel, Observed, Rows, no_normaliser
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat
from jointmodels.engine.links import Link, inverse_link, softplus
from jointmodels.engine.special import log, log_rising


@routine
def _binomial(rows: Rows) -> Lanes:
    """Columns: trials, successes."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    value = splat(0.0)
    for row in range(n):
        trials = response[row]
        successes = response[n + row]
        if rows.link == Link.LOGIT:
            log_total, probability = softplus(eta[row])
            value += successes * eta[row] - trials * log_total
            eta[row] = successes - trials * probability
        else:
            probability, complement, slope = inverse_link(rows.link, eta[row])
            value += successes * log(probability) + (trials - successes) * log(complement)
            eta[row] = successes * (slope / probability) - (trials - successes) * (slope / complement)
    return value


@routine
def _betabinomial(rows: Rows) -> Lanes:
    """Columns: weight, successes, failures. Parameter: precision."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    precision = rows.parameters[0]
    value = splat(0.0)
    for row in range(n):
        successes = response[n + row]
        failures = response[2 * n + row]
        mean, complement, slope = inverse_link(rows.link, eta[row])
        first, by_a = log_rising(mean * precision, successes)
        second, by_b = log_rising(complement * precision, failures)
        value += first + second + successes * log(mean) + failures * log(complement)
        rows.d_parameters[0] += mean * by_a + complement * by_b
        eta[row] = slope * (precision * (by_a - by_b) + successes / mean - failures / complement)
    return value


@routine
def _betabinomial_normaliser(rows: Observed) -> Lanes:
    n = rows.n
    response = rows.response
    value = splat(0.0)
    for row in range(n):
        ratio, d_ratio = log_rising(rows.parameters[0], response[n + row] + response[2 * n + row])
        value -= ratio
        rows.d_parameters[0] -= d_ratio
    return value


class _Successes(Family):
    links = PROBABILITY_LINKS
    discrete = True
    takes_trials = True
    least_spread = 2.5
    location = "probability"

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return is_count(y) & (y <= trials)

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        return "every trial is a success, so the chance cannot be estimated" if (y == trials).all() else None

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        overall = (y.sum() + 0.5) / (trials.sum() + 1)
        return np.asarray(LINKS[link]((y + 2 * overall) / (trials + 2)))

    def constant(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1))


class Binomial(_Successes):
    name = "binomial"
    title = "binomial"
    support = "0 or 1, a boolean, or one of two labels; or with trials=, a whole number from 0 to the trials"
    parameters = ()
    kernel = Kernel(_binomial, no_normaliser)
    takes_labels = True

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, y]

    def variance(self, given: Given) -> Floats:
        chance = given.location
        return given.trials * chance * (1 - chance)

    def tails(self, y: Floats, given: Given) -> Tails:
        chance = given.location
        trials = given.trials
        below = np.where(y > 0, betainc(trials - y + 1, y, 1 - chance), 0.0)
        above = np.where(y < trials, betainc(y + 1, trials - y, chance), 0.0)
        return below, above

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.asarray(rng.binomial(given.trials.astype(int), given.location), dtype=float)

    def title_for(self, trials: int | str) -> str:
        return "Bernoulli" if trials == 1 else self.title


class BetaBinomial(_Successes):
    name = "betabinomial"
    title = "beta-binomial"
    support = "a whole number from 0 to the trials"
    parameters = (PRECISION,)
    kernel = Kernel(_betabinomial, _betabinomial_normaliser)
    needs_trials = True

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        single = "with single trials the precision cannot be identified; use family='binomial'"
        return super().sample_problem(label, y, trials) or (single if trials.max() < 2 else None)

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [np.ones(len(y)), y, trials - y]

    def variance(self, given: Given) -> Floats:
        chance = given.location
        trials = given.trials
        return trials * chance * (1 - chance) * (1 + (trials - 1) / (1 + given.parameters[0]))

    def tails(self, y: Floats, given: Given) -> Tails:
        y, trials, a, b = np.broadcast_arrays(y, given.trials, *beta_shapes(given))
        constant = -np.log(trials + 1) - betaln(a, b)
        below = np.zeros(y.shape)
        up_to = np.zeros(y.shape)
        for k in range(int(y.max(initial=0)) + 1):
            rows = k <= y
            rest = trials[rows] - k
            mass = np.exp(constant[rows] + betaln(k + a[rows], rest + b[rows]) - betaln(k + 1, rest + 1))
            below[rows] += mass * (k < y[rows])
            up_to[rows] += mass
        return below, np.maximum(1 - up_to, 0.0)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.asarray(rng.binomial(given.trials.astype(int), rng.beta(*beta_shapes(given))), dtype=float)
