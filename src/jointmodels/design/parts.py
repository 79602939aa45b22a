"""Each outcome as rows of one density: measurements, censored scores, or nodes of a hazard."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Trajectories
from jointmodels.design.quadrature import Nodes, TimeRule, follow_up_nodes
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import Floats
from jointmodels.spec.functions import constant_value
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import COMPARISONS, Name, Node, column_names, is_call, walk


@dataclass(frozen=True)
class Part:
    outcome: str
    density: Density
    subject: Indices  # sorted
    responses: list[Floats]
    pieces: list[Piece]
    spread: float  # of the predictor
    parameter: int | None = None
    constants: Floats | float = 0.0
    measurements: Indices | None = None  # which of a marker's rows these are; a hazard has none

    @property
    def ranks(self) -> Indices:
        """Each row's place among its subject's."""
        counts = np.bincount(self.subject)
        return np.arange(len(self.subject)) - (np.cumsum(counts) - counts)[self.subject]


def unit_response(marker: Longitudinal, response: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The response as its family sees it, and which rows are censored.

    A beta score at a bound lies between it and half-way to the nearest score inside, which stands in its place.
    """
    if marker.family.name != "beta":
        return response, np.zeros(len(response), dtype=bool)
    low, high = marker.bounds
    scores = (response - low) / (high - low)
    at_bound = (scores <= 0) | (scores >= 1)
    return np.clip(scores, scores[~at_bound].min() / 2, (1 + scores[~at_bound].max()) / 2), at_bound


def marker_parts(trajectories: Trajectories, marker: Longitudinal) -> list[Part]:
    predictor, points, family = (
        trajectories.predictors[marker.name],
        trajectories.observed_points(marker),
        marker.family,
    )
    response = trajectories.cohort.markers[marker.name].response
    y, censored = unit_response(marker, response)

    def part(density: Density, rows: NDArray[np.bool_], responses: list[Floats], constants: Floats | float) -> Part:
        by_row = {name: column[rows] for name, column in points.by_row.items()}
        chosen = replace(points, subject=points.subject[rows], time=points.time[rows], by_row=by_row)
        pieces, weight = trajectories.pieces(predictor, chosen), np.ones(len(chosen.subject))
        return Part(
            marker.name,
            density,
            chosen.subject,
            [weight, *responses],
            pieces,
            predictor.spread,
            predictor.parameter,
            constants,
            np.flatnonzero(rows),
        )

    constants = family.constant(y[~censored]) - np.log(marker.bounds[1] - marker.bounds[0])
    parts = [part(Density[family.density], ~censored, family.responses(y[~censored]), constants)]
    if censored.any():
        is_low = response[censored] <= marker.bounds[0]
        width = np.where(is_low, y[censored], 1 - y[censored])
        parts.append(part(Density.BETA_TAIL, censored, [*family.responses(width), np.where(is_low, 1.0, -1.0)], 0.0))
    return parts


def _kinks(factor: Node, clock: str, frozen: dict[str, list[float]]) -> list[float]:
    """Times at which a factor jumps or bends: the knots of splines, and constants that time is compared with."""
    kinks: list[float] = []
    for node in walk(factor):
        arguments: tuple[Node, ...] = getattr(node, "arguments", ())
        if is_call(node, "ns", "bs") and arguments[0] == Name(clock):
            kinks += frozen[str(node)]
        elif is_call(node, "pmin", "pmax", "-", *COMPARISONS) and Name(clock) in arguments:
            kinks += [value for value in map(constant_value, arguments) if isinstance(value, float)]
    return kinks


def hazard_nodes(trajectories: Trajectories, structure: Structure, event: Event, level: int) -> Nodes:
    predictor, follow_up = trajectories.predictors[event.name], trajectories.cohort.events[event.name]
    assert predictor.baseline is not None
    breaks, jumps, rule = (
        list(predictor.baseline.breaks),
        [(np.empty(0, np.intp), np.empty(0))],
        predictor.baseline.rule,
    )
    timed = []
    outcomes: list[Outcome] = [event, *structure.followed(event)]
    for outcome in outcomes:
        frozen = trajectories.predictors[outcome.name].encoder.frozen
        timed += [factor for factor in outcome.right.factors if structure.time in column_names(factor)]
        breaks += [kink for factor in outcome.right.factors for kink in _kinks(factor, structure.time, frozen)]
        if isinstance(outcome, Longitudinal):
            jumps += [history.changes() for history in trajectories.cohort.markers[outcome.name].histories.values()]
    if not timed and event.baseline == "exponential":
        rule = TimeRule(1)
    subjects, times = map(np.concatenate, zip(*jumps, strict=True))
    return follow_up_nodes(follow_up.time, np.unique(breaks), (subjects, times), rule, level)


def event_part(trajectories: Trajectories, structure: Structure, event: Event, level: int) -> Part:
    """Poisson rows: exposure without a count at each node, and a count without exposure at the event."""
    nodes, follow_up = hazard_nodes(trajectories, structure, event, level), trajectories.cohort.events[event.name]
    cases = np.flatnonzero(follow_up.happened)
    after = np.searchsorted(nodes.subject, cases, side="right")
    subject, time = np.insert(nodes.subject, after, cases), np.insert(nodes.time, after, follow_up.time[cases])
    responses = [np.insert(nodes.weight, after, 0.0), np.insert(np.zeros(len(nodes.time)), after, 1.0)]
    pieces = trajectories.pieces(trajectories.predictors[event.name], trajectories.points(event, subject, time))
    return Part(event.name, Density.POISSON, subject, responses, pieces, 1.0)
