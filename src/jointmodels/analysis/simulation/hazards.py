"""One event's cumulative hazard over some episodes, and its inverse."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.simulation.truth import Truth
from jointmodels.data.columns import Indices
from jointmodels.data.records import FollowUp
from jointmodels.design.hazard_parts import hazard_nodes
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure

_LARGEST_LOG_HAZARD = 500.0
_TOLERANCE = 1e-9
_MOST_STEPS = 200


class Hazard:
    def __init__(self, truth: Truth, structure: Structure, event: Event, episodes: FollowUp) -> None:
        cohort = replace(truth.trajectories.cohort, events={event.name: episodes})
        self.truth = truth._replace(trajectories=replace(truth.trajectories, cohort=cohort))
        self.structure, self.event, self.episodes = structure, event, episodes
        # Finer rules than a fit starts with; most of all where the hazard may be singular at zero.
        is_singular = truth.trajectories.predictors[event.name].strata[0].baseline.rule.power > 1
        self.fine = replace(self.truth.trajectories, time_level=2 if is_singular else 1)

    def _at(self, episode: Indices, elapsed: Floats) -> Callable[[Floats], Floats]:
        points = self.fine.event_points(self.event, episode, np.maximum(elapsed, np.finfo(float).tiny))
        (form,) = self.truth.forms(self.event.name, points)
        return lambda effects: np.exp(np.minimum(form(effects), _LARGEST_LOG_HAZARD))

    def cumulative(self, episode: Indices, lower: Floats, upper: Floats) -> Callable[[Floats], Floats]:
        """Over a span of each of these episodes, which are in order, as a function of the random effects."""
        nodes = hazard_nodes(self.fine, self.structure, self.event, episode, lower, upper)
        hazard, span = self._at(nodes.interval, nodes.time), np.searchsorted(episode, nodes.interval)
        return lambda effects: np.bincount(span, nodes.weight * hazard(effects), len(episode)).astype(float)

    def _solve(self, episode: Indices, target: Floats, total: Floats, effects: Floats) -> Floats:
        """Newton's method for log H in the log of the wait, which is one step for a Weibull, kept in a bracket."""
        start, zero = self.episodes.start[episode], self.episodes.zero[episode]
        low, high = np.nextafter(start, np.inf), self.episodes.time[episode]
        time, reached, active = high.copy(), total, np.arange(len(episode))
        for count in range(_MOST_STEPS):
            now, goal, begin = time[active], target[active], start[active]
            low[active], high[active] = np.where(reached < goal, (now, high[active]), (low[active], now))
            below, above, wait = low[active], high[active], now - begin
            rate = self._at(episode[active], now - zero[active])(effects)
            with np.errstate(all="ignore"):
                newton = begin + wait * (goal / reached) ** (reached / (wait * rate))
            # Newton creeps where the hazard explodes, so every third step halves the bracket.
            step = np.where((below < newton) & (newton < above) & (count % 3 < 2), newton, (below + above) / 2)
            is_open = (np.abs(reached - goal) > _TOLERANCE * goal) & (above - below > 1e-12 * above)
            active = active[is_open]
            if not len(active):
                return time
            time[active] = step[is_open]
            reached = self.cumulative(episode[active], start[active], time[active])(effects)
        raise ModelError(f"{self.event.name}: the hazard is too extreme to invert at these parameters.")

    def draw_inside(self, rows: Indices, effects: Floats, rng: Generator) -> Floats:
        """A time for each of these episodes, given that it holds an event."""
        total = self.cumulative(rows, self.episodes.start[rows], self.episodes.time[rows])(effects)
        return self._solve(rows, -np.log1p(rng.random(len(rows)) * np.expm1(-total)), total, effects)

    def first_times(self, effects: Floats, rng: Generator) -> Floats:
        """Each subject's first event within the episodes, or infinity."""
        episodes, times = self.episodes, np.full(len(effects), np.inf)
        if not len(episodes.subject):
            return times
        total = self.cumulative(np.arange(len(episodes.subject)), episodes.start, episodes.time)(effects)
        # The hazard has no memory, so each episode can have its own draw. The first to be reached counts.
        target = rng.exponential(size=len(total))
        reached = np.flatnonzero(target < total)
        first = reached[np.diff(episodes.subject[reached], prepend=-1) > 0]
        if len(first):
            times[episodes.subject[first]] = self._solve(first, target[first], total[first], effects)
        return times
