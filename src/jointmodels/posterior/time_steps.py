"""Steps in time, for following hazards that compete, or that lead from state to state.

The chance of a state solves a differential equation, so all of a subject's events need the same short steps. Those
follow from the fit, the subject and the times asked for, and not from who else is in the batch.
"""

from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.design import Design
from jointmodels.design.quadrature import Roughness, interval_nodes
from jointmodels.engine.lanes import Floats
from jointmodels.posterior.hazards import two_node_rule
from jointmodels.spec.outcomes import Event

GAUSS = 0.5 + np.array([-1.0, 1.0]) / 12**0.5
ROUGH = -1  # a level that is good only for differences between curves on the same grid
_CELLS = 16  # over the fitted follow-up
_GRADED = 0.5 ** np.array([1, 2, 4, 6, 9])  # in cells: more edges near zero, where a hazard may be singular
_MAGNUS_SHIFT = 3**-0.5 - 0.5
_NO_CUTS = np.empty(0, dtype=np.intp), np.empty(0)


class TimeSteps(NamedTuple):
    """Each cell has two Gauss nodes, and two steps. Arrays have an entry for each, sorted by subject and time."""

    subject: Indices
    begin: Floats  # of the step
    end: Floats
    node: Floats
    weight: Floats


def follow_up_span(design: Design) -> tuple[float, float]:
    """The first and last time at risk in the fitted data; or of any visit, in a model without events."""
    times = [design.synopsis.extents[name].times for name in design.structure.events or design.structure.markers]
    return min(first for first, _ in times), max(last for _, last in times)


def _lattice(design: Design, last: float, level: int, is_singular: bool) -> Floats:
    """Even over the fitted follow-up, and widening beyond it."""
    first, end = follow_up_span(design)
    can_return = bool(design.structure.transitions) or any(e.clock == "reset" for e in design.structure.events.values())
    n = _CELLS // 4 if level == ROUGH else _CELLS * 2 ** max(min(level, 2), can_return)
    beyond = np.log(max((last - first) / (end - first), 1.0)) * n
    shares = np.append(np.arange(n) / n, np.exp(np.arange(beyond + 1) / n))
    before = np.linspace(0.0, first, n + 1)
    return np.concatenate(
        [before, first + (end - first) * shares, end / n * _GRADED * (is_singular and level != ROUGH)]
    )


def _own_breaks(design: Design, event: Event) -> Roughness:
    """On a timescale such as age, each subject meets the baseline's breaks at their own times."""
    ahead = design.cohort.events[event.name]
    breaks = design.predictors[event.name].strata[0].baseline.breaks
    return Roughness(np.empty(0), np.repeat(ahead.subject, len(breaks)), (ahead.zero[:, None] + breaks).ravel())


def time_steps(design: Design, begin: Floats, stops: Floats, level: int) -> TimeSteps:
    """From each subject's `begin` to the last of their `stops` (subjects, times), each of which ends a step."""
    predictors = [design.predictors[name] for name in design.structure.events]
    forward = [
        design.predictors[e.name].strata[0].baseline for e in design.structure.events.values() if e.is_on_model_clock
    ]
    power = max((baseline.rule.power for baseline in forward), default=1)
    last = stops.max(axis=1)
    breaks = [_lattice(design, last.max(), level, power > 1), *(baseline.breaks for baseline in forward)]
    roughness = Roughness(np.concatenate(breaks)).joined(*map(design.trajectories.roughness, predictors))
    roughness = roughness.joined(*(_own_breaks(design, e) for e in design.structure.events.values() if e.timescale))
    everyone = np.arange(len(begin))
    subject, time = roughness.cuts(everyone, begin, np.maximum(last, begin))
    # Complex numbers sort by their real part and then their imaginary part.
    own = everyone[:, None] + 1j * np.column_stack([begin, np.maximum(stops, begin[:, None])])
    edges = np.unique(np.append(subject + 1j * time, own))
    within = np.flatnonzero(np.diff(edges.real) == 0)
    lower = edges.imag[within]
    upper = edges.imag[within + 1]
    nodes = interval_nodes(lower, upper, _NO_CUTS, two_node_rule(power), level=0)
    # Like its nodes, a cell's middle is placed in t^(1/power).
    middle = np.clip(((lower ** (1 / power) + upper ** (1 / power)) / 2) ** power, lower, upper)
    halves = np.column_stack([lower, middle]).ravel(), np.column_stack([middle, upper]).ravel()
    return TimeSteps(np.repeat(edges.real[within].astype(np.intp), 2), *halves, nodes.time, nodes.weight)


def share_between_steps(amounts: Floats) -> None:
    """Turn what each cell's nodes add to a cumulative hazard into amounts for its two steps, with the same sum.

    Constant rates in those steps then follow rates that change to fourth order, as a commutator-free Magnus method.
    """
    first = amounts[0::2]
    second = amounts[1::2]
    shift = np.clip(_MAGNUS_SHIFT * (first - second), -first, second)
    first += shift
    second -= shift
