"""Cox's partial likelihood with Efron's rule for ties, by running sums, so that time and memory are linear in rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.data.records import FollowUp
from jointmodels.data.times import with_exact_ties
from jointmodels.design.design import Design
from jointmodels.design.matrices import Columns
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event


def clock_times(episodes: FollowUp) -> tuple[Floats, Floats]:
    """Starts and stops on the baseline's clock, equal wherever they differ only by rounding."""
    start, stop = np.split(with_exact_ties(np.append(episodes.start - episodes.zero, episodes.time - episodes.zero)), 2)
    return np.where(episodes.happened, np.minimum(start, np.nextafter(stop, -np.inf)), start), stop


def strata_rows(design: Design, event: Event) -> Iterator[Indices]:
    """The episodes of each stratum, apart from those of subjects with no weight."""
    predictor = design.predictors[event.name]
    points = design.trajectories.observed_points(event)
    columns = Columns(predictor.encoder, points)
    counts = design.cohort.weights[points.subject] > 0
    for stratum in predictor.strata:
        yield np.flatnonzero(counts & (columns(stratum.indicator).dense(points.subject) > 0))


def sums_by(group: Indices, values: Floats, n_groups: int) -> Floats:
    return np.column_stack([np.bincount(group, column, n_groups) for column in values.T])


class RiskSets:
    """One stratum's. `cases` are the rows that end in an event, in order of time."""

    def __init__(self, start: Floats, stop: Floats, happened: NDArray[Any], weights: Floats) -> None:
        cases = np.flatnonzero(happened)
        self.cases = cases[np.argsort(stop[cases], kind="stable")]
        self.weights = weights
        self.times, self.tie, sizes = np.unique(stop[self.cases], return_inverse=True, return_counts=True)
        self.first, self.after = (np.searchsorted(self.times, each, side="right") for each in (start, stop))
        self.sizes = sizes[self.tie]
        # Efron: the k-th of d tied events meets a risk set that has lost k / d of each of them.
        self.lost = (np.arange(len(cases)) - np.searchsorted(self.tie, self.tie)) / self.sizes
        self.case_weights = self.over_ties(weights[self.cases, None])[:, 0] / self.sizes

    def over_ties(self, values: Floats) -> Floats:
        """For each case, the sum over the cases at its time."""
        return sums_by(self.tie, values, len(self.times))[self.tie]

    def at_risk(self, values: Floats) -> Floats:
        """For each case, the sum of the rows' values over its risk set."""
        size = len(self.times) + 1
        changes = sums_by(self.after, values, size) - sums_by(self.first, values, size)
        totals = np.cumsum(changes[::-1], axis=0)[::-1][self.tie + 1]
        return np.asarray(totals - self.lost[:, None] * self.over_ties(values[self.cases]))

    def lived_through(self, values: Floats) -> Floats:
        """The transpose of `at_risk`: for each row, the sum of the cases' values over the risk sets it is in."""
        running = np.cumsum(sums_by(self.tie + 1, values, len(self.times) + 1), axis=0)
        totals = running[self.after] - running[self.first]
        totals[self.cases] -= self.over_ties(self.lost[:, None] * values)
        return np.asarray(totals)


class PartialLikelihood:
    """At one log hazard ratio `eta` for each row. `g` is a number for each case, which multiplies the columns."""

    def __init__(self, sets: RiskSets, x: Floats, eta: Floats) -> None:
        eta = np.maximum(eta - eta.max(), -600.0)
        self.sets = sets
        self.x = x - x.mean(axis=0)
        self.risk = np.exp(eta)
        weighted = sets.weights * self.risk
        sums = sets.at_risk(weighted[:, None] * np.column_stack([np.ones(len(x)), self.x]))
        total = np.maximum(sums[:, 0], weighted[sets.cases] / sets.sizes)  # differences of sums can round to zero
        self.means = sums[:, 1:] / total[:, None]
        self.jumps = sets.case_weights / total
        self.value = float(sets.weights[sets.cases] @ eta[sets.cases] - sets.case_weights @ np.log(total))
        self.schoenfeld = self.x[sets.cases] - sets.over_ties(self.means) / sets.sizes[:, None]

    def scores(self, g: Floats) -> Floats:
        """Each row's, before its weight."""
        steps = (g * self.jumps)[:, None]
        lived = self.sets.lived_through(np.column_stack([steps, steps * self.means]))
        scores = self.risk[:, None] * (lived[:, 1:] - self.x * lived[:, :1])
        scores[self.sets.cases] += g[:, None] * self.schoenfeld
        return np.asarray(scores)

    def information(self, g: Floats | float = 1.0) -> Floats:
        """The sum over cases of g times the covariance of the columns in the risk set."""
        exposure = self.sets.weights * self.risk * self.sets.lived_through((g * self.jumps)[:, None])[:, 0]
        return np.asarray((self.x.T * exposure) @ self.x - (self.means.T * (g * self.sets.case_weights)) @ self.means)
