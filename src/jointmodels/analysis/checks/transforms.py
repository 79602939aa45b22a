"""The function of time that a coefficient is suspected of following."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jointmodels.analysis.checks.risk_sets import clock_times
from jointmodels.data.records import FollowUp
from jointmodels.engine.lanes import Floats


def _kaplan_meier(start: Floats, stop: Floats, times: Floats, counts: Floats) -> Floats:
    """One minus survival just before each time."""
    at_risk = np.searchsorted(np.sort(start), times) - np.searchsorted(np.sort(stop), times)
    # Under delayed entry a small, early risk set can die out, which would leave all later times alike.
    return np.asarray(1 - np.cumprod(np.append(1.0, np.where(counts < at_risk, 1 - counts / at_risk, 1.0)))[:-1])


def _rank(start: Floats, stop: Floats, times: Floats, counts: Floats) -> Floats:
    return np.asarray(sum(np.searchsorted(np.sort(stop), times, side) for side in ("left", "right")) / 2)


TRANSFORMS: dict[str, Callable[[Floats, Floats, Floats, Floats], Floats]] = {
    "km": _kaplan_meier,
    "rank": _rank,
    "identity": lambda start, stop, times, counts: times,
    "log": lambda start, stop, times, counts: np.log(times),
}


def transformed_times(episodes: FollowUp, transform: str) -> tuple[Floats, Floats]:
    """The events' times in order, and their transforms, standardised. An interval stands at its middle."""
    start, stop = clock_times(replace(episodes, time=(episodes.time + episodes.end) / 2))
    times, counts = np.unique(stop[episodes.happened], return_counts=True)
    values = np.repeat(TRANSFORMS[transform](start, stop, times, counts.astype(float)), counts)
    if len(times) < 2 or not np.ptp(values):
        return np.repeat(times, counts), np.zeros(len(values))
    return np.repeat(times, counts), (values - values.mean()) / values.std()
