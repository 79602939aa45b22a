"""Drawing an event time: the time at which the cumulative hazard reaches an exponential draw.

`first_event_times` finds that time exactly. `PiecewiseHazard` finds it in a table, which is far quicker where the same
subjects are drawn hundreds of times.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.data.records import FollowUp
from jointmodels.design.baselines import Baseline
from jointmodels.design.hazard_parts import moves_with_time
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.pieces import Form, Piece
from jointmodels.design.quadrature import Roughness, TimeRule, interval_nodes
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.posterior.hazards import BaselineTable, Hazard, hazard_from_log
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure

_TOLERANCE = 1e-9
_MOST_STEPS = 200
_CELLS = 24  # in the longest follow-up
_BASELINE_STEPS = 256
_MIDPOINT = TimeRule(1, least=1)


def _first_spans(subject: Indices, has_event: NDArray[np.bool_]) -> Indices:
    """Each subject's first span with an event. The hazard has no memory, so every span can have its own draw."""
    spans = np.flatnonzero(has_event)
    return spans[np.diff(subject[spans], prepend=-1) > 0]


def _invert(hazard: Hazard, episode: Indices, target: Floats, total: Floats, effects: Floats) -> Floats:
    """Newton's method for log H in the log of the wait, which is one step for a Weibull, kept in a bracket."""
    start = hazard.episodes.start[episode]
    low = np.nextafter(start, np.inf)
    high = hazard.episodes.time[episode]
    time = high.copy()
    reached = total
    active = np.arange(len(episode))
    for count in range(_MOST_STEPS):
        now = time[active]
        goal = target[active]
        begin = start[active]
        low[active], high[active] = np.where(reached < goal, (now, high[active]), (low[active], now))
        below = low[active]
        above = high[active]
        wait = now - begin
        rate = hazard.at(episode[active], now, effects)
        with np.errstate(all="ignore"):
            newton = begin + wait * (goal / reached) ** (reached / (wait * rate))
        # Newton creeps where the hazard explodes, so every third step halves the bracket.
        step = np.where((below < newton) & (newton < above) & (count % 3 < 2), newton, (below + above) / 2)
        is_open = (np.abs(reached - goal) > _TOLERANCE * goal) & (above - below > 1e-12 * above)
        active = active[is_open]
        if not len(active):
            return time
        time[active] = step[is_open]
        reached = hazard.cumulative(episode[active], start[active], time[active])(effects)
    raise ModelError(f"{hazard.event.name}: the hazard is too extreme to invert at these parameters.")


def event_times_within(hazard: Hazard, episode: Indices, effects: Floats, rng: Generator) -> Floats:
    """A time in each of these episodes, given that it holds an event."""
    total = hazard.cumulative(episode, hazard.episodes.start[episode], hazard.episodes.time[episode])(effects)
    target = -np.log1p(rng.random(len(episode)) * np.expm1(-total))
    return _invert(hazard, episode, target, total, effects)


def first_event_times(hazard: Hazard, effects: Floats, rng: Generator) -> Floats:
    """Each subject's first event within the hazard's episodes, or infinity."""
    episodes = hazard.episodes
    times = np.full(len(effects), np.inf)
    if not len(episodes.subject):
        return times
    total = hazard.cumulative(np.arange(len(episodes.subject)), episodes.start, episodes.time)(effects)
    target = rng.exponential(size=len(total))
    if len(first := _first_spans(episodes.subject, target < total)):
        times[episodes.subject[first]] = _invert(hazard, first, target[first], total[first], effects)
    return times


class PiecewiseHazard:
    """One stratum's hazard, in cells so short that the hazard ratio is as good as constant in each.

    `update` must come before `first_event_times`.
    """

    def __init__(self, middles: Points, width: Floats, pieces: list[Piece], baseline: BaselineTable) -> None:
        self.subject = middles.subject
        self.start = middles.time - width / 2
        self.stop = middles.time + width / 2
        self.pieces = pieces  # of the log hazard ratio
        self.baseline = baseline

    def update(self, naturals: Floats, effects: Floats) -> None:
        log_baseline = Form(self.baseline.pieces, self.baseline.subject, naturals)(effects)
        # Without its intercept a baseline can overflow, so it is kept in units of its largest value.
        log_unit = log_baseline.max()
        self.cumulative = self.baseline.cumulative(log_baseline - log_unit)
        self.inverse_ratio = hazard_from_log(-log_unit - Form(self.pieces, self.subject, naturals)(effects))

    def first_event_times(self, since: Floats, until: Floats, zero: Floats, rng: Generator) -> Floats:
        """The arguments and the result have a time for each subject; it is infinite if nothing happens."""
        cells = np.flatnonzero(self.stop > since[self.subject])
        subject = self.subject[cells]
        table = self.baseline.times, self.cumulative
        start = np.maximum(self.start[cells], since[subject])
        stop = np.minimum(self.stop[cells], until[subject])
        target = np.interp(start - zero[subject], *table) + rng.exponential(size=len(cells)) * self.inverse_ratio[cells]
        first = _first_spans(subject, target < np.interp(stop - zero[subject], *table))
        time = zero[subject[first]] + np.interp(target[first], *table[::-1])
        times = np.full(len(since), np.inf)
        times[subject[first]] = time.clip(np.nextafter(start[first], np.inf), stop[first])
        return times


def _baseline_table(baseline: Baseline, episodes: FollowUp) -> BaselineTable:
    steps = np.linspace(0.0, 1.0, _BASELINE_STEPS + 1)
    earliest = max(-float(episodes.zero.max()), 0.0)  # A timescale may start far from zero.
    longest = float((episodes.time - episodes.zero).max())
    times = earliest + (longest - earliest) * np.concatenate([steps, steps**baseline.rule.power])
    return BaselineTable(baseline, np.unique(np.concatenate([times, baseline.breaks])))


def piecewise_hazards(trajectories: Trajectories, structure: Structure, event: Event) -> list[PiecewiseHazard]:
    """One for each stratum that has anyone at risk."""
    episodes = trajectories.cohort.events[event.name]
    if not len(episodes.start):
        return []
    predictor = trajectories.predictors[event.name]
    roughness = trajectories.roughness(predictor)
    if moves_with_time(structure, event):
        step = np.bincount(episodes.subject, episodes.time - episodes.start).max() / _CELLS
        roughness = roughness.joined(Roughness(np.arange(episodes.start.min(), episodes.time.max(), step)))
    cuts = roughness.cuts(episodes.subject, episodes.start, episodes.time)
    cells = interval_nodes(episodes.start, episodes.time, cuts, _MIDPOINT, 0)
    middles = trajectories.event_points(event, cells.interval, cells.time - episodes.zero[cells.interval])
    hazards = []
    for stratum in predictor.strata:
        if (own := Columns(predictor.encoder, middles)(stratum.indicator).dense(middles.subject) > 0).any():
            pieces = trajectories.pieces(replace(predictor, strata=[]), middles.select(own))
            baseline = _baseline_table(stratum.baseline, episodes)
            hazards.append(PiecewiseHazard(middles.select(own), cells.weight[own], pieces, baseline))
    return hazards
