"""Outcomes with levels, in order or not. A response is its level, counted from 0."""

from abc import abstractmethod

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from jointmodels.components.families.base import Booleans, Family, Given, Tails, is_count
from jointmodels.components.links import LINKS, PROBABILITY_LINKS
from jointmodels.engine.densities import Kernel, Rows, no_normaliser
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import Floats, Lanes, splat, where
from jointmodels.engine.links import inverse_link
from jointmodels.engine.special import exp, log


@routine
def _ordinal(rows: Rows) -> Lanes:
    """Columns: weight, the level counted from 0. Parameters: the cuts."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    n_cuts = rows.n_parameters
    cuts = rows.parameters
    d_cuts = rows.d_parameters
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        level = response[n + row]
        upper = splat(0.0)
        lower = splat(0.0)
        for k in range(n_cuts):
            upper = where(level >= k, cuts[k], upper)
            lower = where(level > k, cuts[k], lower)
        below_upper, above_upper, upper_slope = inverse_link(rows.link, upper - eta[row])
        below_lower, above_lower, lower_slope = inverse_link(rows.link, lower - eta[row])
        is_first = level < 1
        is_last = level >= n_cuts
        between = where(lower > eta[row], above_lower - above_upper, below_upper - below_lower)
        chance = where(is_first, below_upper, where(is_last, above_lower, between)) + 1e-305
        by_upper = where(is_last, 0.0, upper_slope / chance)
        by_lower = where(is_first, 0.0, lower_slope / chance)
        value += weight * log(chance)
        eta[row] = weight * (by_lower - by_upper)
        for k in range(n_cuts):
            d_cuts[k] += weight * (
                where(abs(level - k) < 0.5, by_upper, 0.0) - where(abs(level - k - 1) < 0.5, by_lower, 0.0)
            )
    return value


@routine
def _categorical(rows: Rows) -> Lanes:
    """Columns: weight, the level counted from 0. Each level but that one has a predictor."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    value = splat(0.0)
    for row in range(n):
        weight = response[row]
        level = response[n + row]
        peak = splat(0.0)
        for k in range(rows.n_predictors):
            peak = where(eta[k * n + row] > peak, eta[k * n + row], peak)
        odds = exp(-peak)
        for k in range(rows.n_predictors):
            value += where(abs(level - k - 1) < 0.5, weight * eta[k * n + row], 0.0)
            eta[k * n + row] = exp(eta[k * n + row] - peak)
            odds += eta[k * n + row]
        value -= weight * (peak + log(odds))
        for k in range(rows.n_predictors):
            eta[k * n + row] = weight * (where(abs(level - k - 1) < 0.5, 1.0, 0.0) - eta[k * n + row] / odds)
    return value


class Levels(Family):
    support = "a whole number, zero or more"
    parameters = ()
    discrete = True
    has_levels = True
    least_spread = 2.5

    @property
    @abstractmethod
    def equation(self) -> str:
        """For a report: HTML with places for the {link}, the {response} and its predictor {eta}."""

    @abstractmethod
    def chances(self, given: Given) -> Floats:
        """Of each level, along a new first axis."""

    def allows(self, y: Floats, trials: Floats) -> Booleans:
        return is_count(y)

    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        return [trials, y]

    def constant(self, y: Floats, trials: Floats) -> float:
        return 0.0

    def mean(self, given: Given) -> Floats:
        return np.asarray(sum(level * chance for level, chance in enumerate(self.chances(given))))

    def variance(self, given: Given) -> Floats:
        mean = self.mean(given)
        return np.asarray(sum((level - mean) ** 2 * chance for level, chance in enumerate(self.chances(given))))

    def tails(self, y: Floats, given: Given) -> Tails:
        chances = self.chances(given)
        below = sum(chance * (level < y) for level, chance in enumerate(chances))
        above = sum(chance * (level > y) for level, chance in enumerate(chances))
        return np.asarray(below), np.asarray(above)

    def predictor_words(self, link: str, label: str) -> str:
        return f"the {link} predictor of {label}"


def rough_cuts(y: Floats, link: str) -> tuple[Floats, int]:
    """An ordinal outcome's cuts without any covariate, and which is nearest the median."""
    below = np.cumsum(np.bincount(y.astype(int)))[:-1] / len(y)
    return LINKS[link](below), int(np.abs(below - 0.5).argmin())


class Ordinal(Levels):
    name = "ordinal"
    title = "ordinal"
    links = PROBABILITY_LINKS
    kernel = Kernel(_ordinal, no_normaliser)
    has_cuts = True
    first_level = 1
    equation = "{link} Pr({response} ≤ <var>k</var>) = cut<sub><var>k</var></sub> − {eta}"

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        level = y.astype(int)
        shares = np.bincount(level) / len(level)
        cuts, middle = rough_cuts(y, link)
        scores = LINKS[link](np.cumsum(shares) - shares / 2)[level]
        return np.asarray(scores - scores.mean() - cuts[middle])

    def _up_to(self, given: Given) -> Floats:
        """The chance of each level or a lower one, for all levels but the last."""
        eta = np.broadcast_to(given.etas[0], given.shape)
        return np.array([given.inverse_link(cut - eta) for cut in given.parameters])

    def chances(self, given: Given) -> Floats:
        return np.diff(self._up_to(given), axis=0, prepend=0.0, append=1.0)

    def draw(self, rng: Generator, given: Given) -> Floats:
        return np.asarray((rng.random(given.shape) > self._up_to(given)).sum(axis=0))

    def link_words(self, link: str) -> str:
        return f"cumulative {link}"

    def printed(self, link: str) -> tuple[str, str]:
        return f"ordinal, with {link} P(level <= k) = cut_k - eta", "eta"


class Categorical(Levels):
    name = "categorical"
    title = "multinomial"
    links = ("logit",)
    kernel = Kernel(_categorical, no_normaliser)
    predicts_each_level = True
    equation = "log {{Pr({response} = <var>k</var>) / Pr({response} = first level)}} = {eta}"
    remark = "Each level k but the first has its own coefficients."

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        return f"{label} has only two levels; use family='binomial'" if y.max() == 1 else None

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        """Each response has a value for each level but the first."""
        level = y.astype(int)
        shares = np.bincount(level) / len(level)
        return np.asarray(np.log(shares / shares[0]) + np.eye(len(shares))[level] - shares)[:, 1:].ravel()

    def fitted_target(self, y: Floats) -> Floats:
        """A fitted value is the chance of the level that was observed."""
        return np.ones(len(y))

    def _log_odds(self, given: Given) -> Floats:
        return np.array(np.broadcast_arrays(np.zeros(given.shape), *given.etas))

    def chances(self, given: Given) -> Floats:
        return np.asarray(softmax(self._log_odds(given), axis=0))

    def draw(self, rng: Generator, given: Given) -> Floats:
        log_odds = self._log_odds(given)
        return np.asarray((log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=0))

    def printed(self, link: str) -> tuple[str, str]:
        return "categorical", "for each level, its log odds against the first"
