"""What a fit knows of θ, and the summary of any function of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri

from jointmodels.engine.lanes import Floats

Function: TypeAlias = Callable[[Floats], Floats]  # from rows of θ to rows of values


class Scale(NamedTuple):
    """Where a quantity's Wald interval is symmetric."""

    to: Function
    back: Function


LINEAR = Scale(lambda x: x, lambda x: x)
LOG = Scale(np.log, np.exp)
FISHER = Scale(np.arctanh, np.tanh)
COLUMNS = ["estimate", "sd", "lower", "median", "upper"]


@dataclass(frozen=True)
class Posterior:
    draws: Floats  # in mirrored pairs, or in the order sampled

    @property
    def centre(self) -> Floats:
        return np.asarray(self.draws.mean(axis=0))

    def few_draws(self, n: int) -> Floats:
        return self.draws[:n]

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

    def few_draws(self, n: int) -> Floats:
        """Subject-level results hold θ at the estimate."""
        return self.centre[None]

    def summarise(self, function: Function, scales: list[Scale], level: float) -> Floats:
        """By the delta method."""
        step, p = 1e-5, len(self.centre)
        table = np.empty((len(scales), len(COLUMNS)))
        with np.errstate(all="ignore"):
            values = function(self.centre + step * np.vstack([np.zeros(p), np.eye(p), -np.eye(p)]))
            for scale in set(scales):
                chosen = np.array([each is scale for each in scales])
                natural, transformed = values[:, chosen], scale.to(values[:, chosen])
                slopes = [(each[1 : p + 1] - each[p + 1 :]) / (2 * step) for each in (natural, transformed)]
                sd, spread = (np.sqrt((slope * (self.covariance @ slope)).sum(axis=0)) for slope in slopes)
                margin = ndtri((1 + level) / 2) * np.nan_to_num(spread)
                limits = scale.back(transformed[0] - margin), scale.back(transformed[0] + margin)
                table[chosen] = np.column_stack([natural[0], sd, limits[0], natural[0], limits[1]])
        return table


Estimates: TypeAlias = Posterior | Wald
