"""What is compared between data and their replicates. Each statistic is weighted, as a survey needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.data.records import Measurements
from jointmodels.data.times import just_after, with_exact_ties
from jointmodels.design.marker_parts import censored_side
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal

_PROBABILITIES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
_PERIODS = 6


class Statistic(NamedTuple):
    """A number for each of `at`, from an outcome's values."""

    name: str
    compute: Callable[[Any], Any]
    at: Any = (np.nan,)
    label: str = ""


class Groups:
    def __init__(self, group: Indices, weights: Floats) -> None:
        self.group = np.unique(group, return_inverse=True)[1]
        self.weights = weights
        self.totals = np.maximum(np.bincount(self.group, weights), np.finfo(float).tiny)

    def mean(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.group, self.weights * values) / self.totals)

    def deviations(self, values: Floats) -> Floats:
        return np.asarray(values - self.mean(values)[self.group])

    def sd(self, values: Floats) -> Floats:
        return np.sqrt(self.mean(self.deviations(values) ** 2))


def _periods(time: Floats) -> Indices:
    """Each time alone if there are few, and otherwise runs with about as many measurements each."""
    time = with_exact_ties(time)
    if len(distinct := np.unique(time)) <= _PERIODS:
        return np.searchsorted(distinct, time)
    return np.searchsorted(np.quantile(time, np.arange(1, _PERIODS) / _PERIODS), time)


def _shares(marker: Longitudinal, rows: Measurements) -> dict[str, Callable[[Floats], Any]]:
    """The values that hold a share of their own, by label."""
    if rows.levels:
        return {label: np.float64(k).__eq__ for k, label in enumerate(rows.levels)}
    if marker.family.has_mass(np.zeros(())):
        return {} if marker.family.takes_trials and rows.trials.max() == 1 else {"zero": lambda y: y == 0}
    ends = {
        "lower limit": lambda y: censored_side(marker, y) > 0,
        "upper limit": lambda y: censored_side(marker, y) < 0,
    }
    limits = marker.censored_at
    return {label: is_at for (label, is_at), limit in zip(ends.items(), limits, strict=True) if np.isfinite(limit)}


def _share(name: str, groups: Groups, at: Any, label: str, is_at: Callable[[Floats], Any]) -> Statistic:
    return Statistic(name, lambda y: groups.mean(is_at(y)), at, label)


def marker_statistics(marker: Longitudinal, rows: Measurements, weights: Floats) -> list[Statistic]:
    """`weights` are the rows'. An ordinal outcome's values are its ranks."""
    whole, periods, subjects = (Groups(g, weights) for g in (0 * rows.subject, _periods(rows.time), rows.subject))
    times = periods.mean(rows.time)
    shares = _shares(marker, rows)
    found = [_share("share", whole, [np.nan], *share) for share in shares.items()]
    if marker.family.predicts_each_level:
        return found + [_share("share_by_time", periods, times, *share) for share in shares.items() if len(times) > 1]
    first = marker.family.first_level
    is_graded = not rows.levels and not (marker.family.takes_trials and rows.trials.max() == 1)

    def quantiles(y: Floats) -> Floats:
        return np.quantile(y, _PROBABILITIES, weights=weights, method="inverted_cdf")

    candidates = [
        (True, Statistic("mean", lambda y: first + whole.mean(y))),
        (is_graded, Statistic("sd", whole.sd)),
        (len(subjects.totals) < len(weights), Statistic("within_sd", lambda y: whole.sd(subjects.deviations(y)))),
        (is_graded, Statistic("quantile", quantiles, _PROBABILITIES)),
        (len(times) > 1, Statistic("mean_by_time", lambda y: first + periods.mean(y), times)),
        (len(times) > 1 and is_graded, Statistic("sd_by_time", periods.sd, times)),
    ]
    return [statistic for applies, statistic in candidates if applies] + found


def within_correlation(first: Measurements, second: Measurements, weights: Floats) -> Callable[..., float] | None:
    """Of two outcomes' departures from each subject's means, at shared visits. None if nobody has two of those."""
    _, here, there = np.intersect1d(first.visit, second.visit, return_indices=True)
    # The numbers of visits are arbitrary, so they must not set the order of a sum.
    here, there = np.sort(here), there[np.argsort(here)]
    subject = first.subject[here]
    if len(np.unique(subject)) == len(subject):
        return None
    subjects = Groups(subject, weights[subject])

    def correlation(y: Floats, other: Floats) -> float:
        pair = np.array([subjects.deviations(y[here]), subjects.deviations(other[there])])
        products = (pair * subjects.weights) @ pair.T
        return float(products[0, 1] / (np.sqrt(products[0, 0] * products[1, 1]) or 1.0))

    return correlation


class Fates(NamedTuple):
    """One event's history. The first three are by subject."""

    entry: Floats
    end: Floats
    is_removed: NDArray[np.bool_]  # follow-up ended in an event after which this one cannot happen
    subject: Indices  # of each occurrence
    time: Floats


def mean_count(fates: Fates, weights: Floats, times: Floats) -> Floats:
    """Events per subject by each time, allowing for censoring: Aalen and Johansen's incidence, if none repeats."""
    tied = with_exact_ties(np.concatenate([fates.entry, fates.end, fates.time]))
    entry, end, time = np.split(tied, [len(weights), 2 * len(weights)])
    fates = fates._replace(entry=entry, end=end, time=time)
    weights = weights * (fates.entry < fates.end)

    def total_before(values: Floats, at: Floats) -> Floats:
        order = np.argsort(values)
        return np.asarray(np.append(0.0, np.cumsum(weights[order]))[np.searchsorted(values[order], at)])

    ends = fates.end[fates.is_removed]
    steps, step = np.unique(np.concatenate([ends, fates.time]), return_inverse=True)
    at_risk = np.maximum(total_before(fates.entry, steps) - total_before(fates.end, steps), 1e-9)
    leaving = np.bincount(step[: len(ends)], weights[fates.is_removed], len(steps)) / at_risk
    rate = np.bincount(step[len(ends) :], weights[fates.subject], len(steps)) / at_risk
    survival = np.cumprod(np.append(1.0, np.maximum(1 - leaving, 0.0)))[:-1]
    return np.asarray(
        np.append(0.0, np.cumsum(survival * rate))[np.searchsorted(steps, just_after(times), side="right")]
    )
