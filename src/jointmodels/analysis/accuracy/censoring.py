"""Weights by which the subjects whose outcome is known stand for those who were censored."""

from typing import NamedTuple

import numpy as np

from jointmodels.data.episodes import Flags
from jointmodels.data.times import same_time, with_exact_ties
from jointmodels.engine.lanes import Floats


class Fates(NamedTuple):
    """What became of those at risk at a landmark. Whoever was neither a case nor censored had a competing event."""

    time: Floats
    is_case: Flags
    is_censored: Flags
    mass: Floats  # sampling weights


class Weights:
    """One over the reverse Kaplan-Meier estimate of staying uncensored, times the sampling weight.

    An event tied with censoring comes first, so its weight is from just before its time. The cases' share is then
    the Aalen-Johansen estimate.
    """

    def __init__(self, fates: Fates, horizon: float) -> None:
        mass = fates.mass
        # After this, times that differ only by rounding are equal, and plain comparisons are safe.
        time = with_exact_ties(np.where(same_time(fates.time, horizon), horizon, fates.time))
        leaves_at_horizon = fates.is_censored & (time == horizon)
        # Where the study closes at the horizon, those who reach it are the controls.
        if mass[leaves_at_horizon].sum() > mass[time > horizon].sum():
            time = np.where(leaves_at_horizon, np.inf, time)
        self.mass = mass
        self.outcome = (fates.is_case & (time <= horizon)).astype(float)
        self.is_lost = fates.is_censored & (time <= horizon)
        steps = np.unique(time[self.is_lost])
        self._outlasted = np.searchsorted(steps, time)
        self._n_steps = len(steps)
        self._staying = self._beyond(mass)
        self._exposed = self._staying + np.bincount(self._outlasted[self.is_lost], mass[self.is_lost], len(steps))
        uncensored = np.cumprod(np.append(1.0, self._staying / self._exposed))
        self.reaches_horizon = bool(uncensored[-1] > 0)
        is_known = ~self.is_lost & self.reaches_horizon
        self.values = np.divide(mass, uncensored[self._outlasted], out=np.zeros(len(mass)), where=is_known)

    def _beyond(self, amounts: Floats) -> Floats:
        """For each step of censoring, the total of those who passed it."""
        return np.bincount(self._outlasted, amounts, self._n_steps + 1)[::-1].cumsum()[::-1][1:]

    def influence(self, gradient: Floats) -> Floats:
        """Each subject's share of a statistic's error, given its gradient in the weights, which they all move."""
        own = gradient * self.values
        riding = self._beyond(own)
        by_staying = np.append(0.0, np.cumsum(riding / self._exposed - riding / self._staying))[self._outlasted]
        by_leaving = np.append(riding / self._exposed, 0.0)[self._outlasted] * self.is_lost
        return np.asarray(own + self.mass * (by_staying + by_leaving))
