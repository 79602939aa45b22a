"""Events drawn many times over, from hazards whose terms are laid out once.

Follow-up is cut into cells so short that the hazard ratio is as good as constant in each. The baseline is tabulated
on its own clock, so that it can restart anywhere.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.simulation.courses import Process
from jointmodels.analysis.simulation.study import Study
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.design.baselines import Baseline
from jointmodels.design.hazard_parts import moves_with_time
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.pieces import Form, Piece
from jointmodels.design.quadrature import Roughness, TimeRule, interval_nodes
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event

_CELLS, _BASELINE_STEPS = 24, 256  # the first in the longest follow-up
_MIDPOINT = TimeRule(1, least=1)
_LOG_HAZARD_LIMIT = 300.0


class _TabulatedBaseline:
    def __init__(self, baseline: Baseline, longest: float) -> None:
        steps = np.linspace(0.0, 1.0, _BASELINE_STEPS + 1)
        self.times = np.unique(np.concatenate([longest * steps, longest * steps**baseline.rule.power, baseline.breaks]))
        no_cuts, rule = (np.empty(0, dtype=np.intp), np.empty(0)), baseline.rule._replace(n_nodes=1, least=2)
        self.nodes = interval_nodes(self.times[:-1], self.times[1:], no_cuts, rule, 0)
        self.pieces = baseline.pieces(self.nodes.time)

    def cumulative(self, naturals: Floats) -> Floats:
        log_hazard = np.minimum(Form(self.pieces, self.nodes.interval, naturals).fixed, _LOG_HAZARD_LIMIT)
        return np.cumsum(np.bincount(self.nodes.interval + 1, self.nodes.weight * np.exp(log_hazard)))


class Grid:
    """The cells of one event's stratum. `update` must come before `next_times`."""

    def __init__(self, points: Points, width: Floats, pieces: list[Piece], baseline: _TabulatedBaseline) -> None:
        self.subject, self.start, self.stop = points.subject, points.time - width / 2, points.time + width / 2
        self.pieces, self.baseline = pieces, baseline

    def update(self, naturals: Floats, effects: Floats) -> None:
        log_ratio = Form(self.pieces, self.subject, naturals)(effects)
        self.ratio = np.exp(log_ratio.clip(-_LOG_HAZARD_LIMIT, _LOG_HAZARD_LIMIT))
        self.cumulative = self.baseline.cumulative(naturals)

    def next_times(self, since: Floats, until: Floats, zero: Floats, rng: Generator) -> Floats:
        """The arguments and the result have a time for each subject; it is infinite if nothing happens."""
        cells = np.flatnonzero(self.stop > since[self.subject])
        subject, table = self.subject[cells], (self.baseline.times, self.cumulative)
        start, stop = np.maximum(self.start[cells], since[subject]), np.minimum(self.stop[cells], until[subject])
        # The hazard has no memory, so each cell can have its own draw. The first to be reached counts.
        target = np.interp(start - zero[subject], *table) + rng.exponential(size=len(cells)) / self.ratio[cells]
        reached = np.flatnonzero(target < np.interp(stop - zero[subject], *table))
        first, times = reached[np.diff(subject[reached], prepend=-1) > 0], np.full(len(since), np.inf)
        time = zero[subject[first]] + np.interp(target[first], *table[::-1])
        times[subject[first]] = time.clip(np.nextafter(start[first], np.inf), stop[first])
        return times


def make_grids(trajectories: Trajectories, study: Study, event: Event) -> list[Grid]:
    episodes, predictor = study.cohort.events[event.name], trajectories.predictors[event.name]
    if not len(episodes.start):
        return []
    roughness, longest = trajectories.roughness(predictor), float(episodes.time.max())
    if moves_with_time(study.structure, event):
        step = np.bincount(episodes.subject, episodes.time - episodes.start).max() / _CELLS
        roughness = roughness.joined(Roughness(np.arange(episodes.start.min(), longest, step)))
    cuts = roughness.cuts(episodes.subject, episodes.start, episodes.time)
    nodes = interval_nodes(episodes.start, episodes.time, cuts, _MIDPOINT, 0)
    points, grids = trajectories.event_points(event, nodes.interval, nodes.time - episodes.zero[nodes.interval]), []
    reach = float((episodes.time - episodes.zero).max())
    for stratum in predictor.strata:
        if (own := Columns(predictor.encoder, points)(stratum.indicator).dense(points.subject) > 0).any():
            pieces = trajectories.pieces(replace(predictor, strata=[]), points.select(own))
            grids.append(
                Grid(points.select(own), nodes.weight[own], pieces, _TabulatedBaseline(stratum.baseline, reach))
            )
    return grids


class TabulatedProcess(Process):
    def __init__(self, grids: dict[str, list[Grid]], study: Study, truth: Truth, effects: Floats, rng: Generator):
        super().__init__(study, truth, effects, rng)
        self.grids = grids
        for grid in (grid for own in grids.values() for grid in own):
            grid.update(truth.naturals, effects)

    def next_times(self, event: Event, since: Floats, until: Floats, restart: Floats) -> Floats:
        zero = self.clock_zeros(event, restart)
        times = [grid.next_times(since, until, zero, self.rng) for grid in self.grids[event.name]]
        return np.asarray(np.min([self.zeros + np.inf, *times], axis=0))
