"""A hazard as Poisson rows: exposure without a count at each node, and a count without exposure at each event."""

from dataclasses import replace

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.parts import Band, Part
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Predictor
from jointmodels.design.quadrature import Nodes, Roughness, TimeRule, interval_nodes
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event, Outcome
from jointmodels.spec.structure import Structure

_ONE_NODE_A_PIECE = TimeRule(1, least=1)


def moves_with_time(structure: Structure, outcome: Outcome) -> bool:
    """Between the jumps of its covariates."""
    moving = [each for each in outcome.right.plain_terms if not each.is_constant]
    return structure.time in outcome.right.columns or any(
        each.term.is_integral or moves_with_time(structure, source)
        for each in moving
        for source in structure.read_by(each)
    )


def hazard_nodes(
    trajectories: Trajectories, structure: Structure, event: Event, episode: Indices, lower: Floats, upper: Floats
) -> Nodes:
    """Over spans of these episodes, given on the model's clock. The nodes have episodes, and elapsed times."""
    predictor = trajectories.predictors[event.name]
    episodes = trajectories.cohort.events[event.name]
    baseline = predictor.strata[0].baseline
    subject = episodes.subject[episode]
    zero = episodes.zero[episode]
    interval, time = trajectories.roughness(predictor).cuts(subject, lower, upper)
    own_interval, elapsed = Roughness(baseline.breaks).cuts(subject, lower - zero, upper - zero)
    cuts = np.concatenate([interval, own_interval]), np.concatenate([time - zero[interval], elapsed])
    rule = _ONE_NODE_A_PIECE if baseline.is_stepwise and not moves_with_time(structure, event) else baseline.rule
    nodes = interval_nodes(lower - zero, upper - zero, cuts, rule, trajectories.time_level)
    return nodes._replace(interval=episode[nodes.interval])


def _band(predictor: Predictor, points: Points) -> Band | None:
    """Strata share knots, so one band serves them all unless a subject changes stratum."""
    columns = Columns(predictor.encoder, points)
    pieces = []
    for stratum in predictor.strata:
        baseline = stratum.baseline
        if baseline.spline_degree is None or columns(stratum.indicator).by_row is not None:
            return None
        pieces += [
            Piece(columns(stratum.indicator), (natural,), order=k) for k, natural in enumerate(baseline.coefficients)
        ]
    assert points.elapsed is not None
    return Band(baseline.positions(points.elapsed), baseline.table, pieces)


def _part(trajectories: Trajectories, event: Event, groups: list[Nodes], before_entry: bool = False) -> Part:
    """Each group's weights make one response column."""
    episode, elapsed, weight = map(np.concatenate, zip(*groups, strict=True))
    order = np.argsort(episode, kind="stable")
    group = np.repeat(np.arange(len(groups)), [len(each.time) for each in groups])[order]
    responses = [np.where(group == number, weight[order], 0.0) for number in range(max(2, len(groups)))]
    points = trajectories.event_points(event, episode[order], elapsed[order])
    predictor = trajectories.predictors[event.name]
    band = _band(predictor, points)
    pieces = trajectories.pieces(replace(predictor, strata=[]) if band else predictor, points)
    density = Density.INTERVAL if len(groups) > 2 else Density.POISSON
    return Part(event.name, density, points.subject, responses, pieces, before_entry=before_entry, band=band)


def hazard_parts(trajectories: Trajectories, structure: Structure, event: Event) -> list[Part]:
    episodes = trajectories.cohort.events[event.name]
    origin = trajectories.cohort.origins

    def nodes(which: Indices, lower: Floats, upper: Floats) -> Nodes:
        return hazard_nodes(trajectories, structure, event, which, lower[which], upper[which])

    exact = np.flatnonzero(episodes.happened & np.isnan(episodes.upper))
    groups = [
        nodes(np.arange(len(episodes.subject)), episodes.start, episodes.time),
        Nodes(exact, (episodes.time - episodes.zero)[exact], np.ones(len(exact))),
    ]
    if len(bracketed := np.flatnonzero(~np.isnan(episodes.upper))):
        groups.append(nodes(bracketed, episodes.time, episodes.upper))
    parts = [_part(trajectories, event, groups)]
    # Without random effects, surviving to entry cancels between the likelihood and its divisor.
    if len(late := episodes.late_entries(origin)) and any(piece.is_random for piece in parts[0].pieces):
        before = nodes(late, np.maximum(origin, 0.0)[episodes.subject], episodes.start)
        parts.append(_part(trajectories, event, [before], before_entry=True))
    return parts
