"""What a fit knows of θ, and the summary of any function of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri, stdtrit

from jointmodels.engine.lanes import Floats
from jointmodels.inference.mixture import matched_normals

Function: TypeAlias = Callable[[Floats], Floats]  # from rows of θ to rows of values


class Scale(NamedTuple):
    """Where a quantity's Wald interval is symmetric."""

    to: Function
    back: Function
    slope: Function  # of `to`


LINEAR = Scale(lambda x: x, lambda x: x, np.ones_like)
LOG = Scale(np.log, np.exp, np.reciprocal)
FISHER = Scale(np.arctanh, np.tanh, lambda x: 1 / (1 - x * x))
COLUMNS = ["estimate", "sd", "lower", "median", "upper"]
_BANDWIDTH, _MEAN_SHIFTS = 0.4, 30  # the first in SDs
_DIFFERENCE = 1e-5
_WIDEST_SCATTER = 1.0


def _kernel_peak(values: Floats, bandwidth: float) -> Floats:
    """The peak of each column's kernel density, by mean shift from the median."""
    low, peak, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
    for _ in range(_MEAN_SHIFTS):
        weights = np.exp(-0.5 * ((values - peak) / (bandwidth * (high - low) / 2)) ** 2)
        peak = (weights * values).sum(axis=0) / weights.sum(axis=0)
    return np.asarray(peak)


@dataclass(frozen=True)
class Posterior:
    draws: Floats  # in mirrored pairs, or chain after chain
    log_sds: Floats  # of the smooths
    records: Floats | None = None  # the sampler's, of shape (chains, draws, 5)

    @property
    def centre(self) -> Floats:
        return np.asarray(self.draws.mean(axis=0))

    def few(self, n: int) -> slice:
        """About n draws that stand for the rest."""
        return slice(n) if self.records is None else slice(None, None, max(1, len(self.draws) // n))

    def few_draws(self, n: int) -> Floats:
        return self.draws[self.few(n)]

    def scattered(self, n: int) -> Floats:
        """Exactly n fixed draws that carry the uncertainty."""
        if self.records is None:
            return self.draws[np.arange(n) % len(self.draws)]
        return self.draws[np.linspace(0, len(self.draws) - 1, n).astype(int)]

    def thinned(self, n: int) -> "Posterior":
        """For summaries of a costly function."""
        return Posterior(self.draws[self.few(n)], self.log_sds[self.few(n)])

    def moments(self, function: Function) -> tuple[Floats, Floats]:
        values = function(self.draws)
        return values.mean(axis=0), np.atleast_2d(np.cov(values, rowvar=False, ddof=0))

    def modes(self, function: Function) -> Floats:
        values = function(self.draws)
        # Smoothing drags a peak toward the longer tail, by the square of the bandwidth: extrapolate to none.
        peak = 2 * _kernel_peak(values, _BANDWIDTH) - _kernel_peak(values, _BANDWIDTH * 2**0.5)
        return np.asarray(peak.clip(values.min(axis=0), values.max(axis=0)))

    def summarise(self, function: Function, scales: list[Scale], level: float) -> Floats:
        """A row of COLUMNS for each value of the function."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(function(self.draws).T)
            quantiles = np.quantile(values, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
            return np.column_stack([values.mean(axis=1), values.std(axis=1), *quantiles])


@dataclass(frozen=True)
class Wald:
    centre: Floats
    covariance: Floats
    df: float = np.inf  # of a survey design

    def critical_value(self, level: float) -> float:
        return float(ndtri((1 + level) / 2) if np.isinf(self.df) else stdtrit(self.df, (1 + level) / 2))

    def few_draws(self, n: int) -> Floats:
        """Subject-level results hold θ at the estimate."""
        return self.centre[None]

    def scattered(self, n: int) -> Floats:
        """Exactly n fixed draws that carry the uncertainty."""
        variances, axes = np.linalg.eigh(self.covariance)
        # θ is flat where a variance is zero or a correlation is one, and a draw must not run off along there.
        root = axes * np.sqrt(variances.clip(0.0, _WIDEST_SCATTER**2)) @ axes.T
        root *= self.critical_value(0.95) / ndtri(0.975)
        return np.asarray(self.centre + matched_normals(np.random.default_rng(0), -(-n // 2), len(root))[:n] @ root)

    def thinned(self, n: int) -> "Wald":
        return self

    def _linearise(self, function: Function) -> tuple[Floats, Floats]:
        p = len(self.centre)
        values = function(self.centre + _DIFFERENCE * np.vstack([np.zeros(p), np.eye(p), -np.eye(p)]))
        return values[0], (values[1 : p + 1] - values[p + 1 :]) / (2 * _DIFFERENCE)

    def moments(self, function: Function) -> tuple[Floats, Floats]:
        value, slopes = self._linearise(function)
        return value, slopes.T @ self.covariance @ slopes

    def modes(self, function: Function) -> Floats:
        return np.asarray(function(self.centre[None])[0])

    def summarise(self, function: Function, scales: list[Scale], level: float) -> Floats:
        """By the delta method."""
        table = np.empty((len(scales), len(COLUMNS)))
        critical = self.critical_value(level)
        with np.errstate(all="ignore"):
            values, slopes = self._linearise(function)
            sds = np.sqrt((slopes * (self.covariance @ slopes)).sum(axis=0))
            for row, value, sd, scale in zip(table, values, sds, scales, strict=True):
                margin = critical * sd * scale.slope(value) if sd else 0.0
                row[:] = value, sd, scale.back(scale.to(value) - margin), value, scale.back(scale.to(value) + margin)
        return table


Estimates: TypeAlias = Posterior | Wald
