"""Events drawn many times over from hazards that are tabulated once.

Each node of the quadrature stands for a cell as wide as its weight, in which the hazard is taken as constant.
"""

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.simulation.courses import Courses, Occurrences
from jointmodels.analysis.simulation.study import Study
from jointmodels.design.hazard_parts import hazard_nodes
from jointmodels.design.pieces import Form
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure

_LOG_HAZARD_LIMIT = 300.0
_MOST_IN_A_CELL = 100.0  # expected recurrences


def can_tabulate(structure: Structure) -> bool:
    """Not if a hazard depends on the events so far."""
    return not any(event.states or event.clock == "reset" for event in structure.events.values())


class _Grid:
    def __init__(self, trajectories: Trajectories, structure: Structure, event: Event) -> None:
        episodes, self.repeats = trajectories.cohort.events[event.name], event.kind == "recurrent"
        everyone = np.arange(len(episodes.start))
        nodes = hazard_nodes(trajectories, structure, event, everyone, episodes.start, episodes.time)
        points = trajectories.event_points(event, nodes.interval, nodes.time)
        self.subject, self.pieces = points.subject, trajectories.pieces(trajectories.predictors[event.name], points)
        before, self.width = np.cumsum(nodes.weight) - nodes.weight, nodes.weight
        self.start = episodes.start[nodes.interval] + (before - before[np.searchsorted(nodes.interval, nodes.interval)])

    def draw(self, naturals: Floats, effects: Floats, rng: Generator) -> Occurrences:
        log_hazard = Form(self.pieces, self.subject, naturals)(effects)
        expected = self.width * np.exp(np.minimum(log_hazard, _LOG_HAZARD_LIMIT))
        if self.repeats:
            cells = np.repeat(np.arange(len(expected)), rng.poisson(np.minimum(expected, _MOST_IN_A_CELL)))
            share = rng.random(len(cells))
        else:
            wait = rng.exponential(size=len(expected))
            cells = np.flatnonzero(wait < expected)
            cells = cells[np.diff(self.subject[cells], prepend=-1) > 0]
            share = wait[cells] / expected[cells]
        return Occurrences(self.subject[cells], self.start[cells] + share * self.width[cells])


class Grids:
    def __init__(self, trajectories: Trajectories, study: Study) -> None:
        self.study, structure = study, study.structure
        self.grids = {name: _Grid(trajectories, structure, event) for name, event in structure.events.items()}

    def draw(self, naturals: Floats, effects: Floats, rng: Generator) -> Courses:
        drawn = {name: grid.draw(naturals, effects, rng) for name, grid in self.grids.items()}
        end = self.study.censoring.copy()
        for name, event in self.study.structure.events.items():
            if event.kind == "terminal":
                np.minimum.at(end, *drawn[name])
        return Courses(end, {name: Occurrences(s[t <= end[s]], t[t <= end[s]]) for name, (s, t) in drawn.items()})
