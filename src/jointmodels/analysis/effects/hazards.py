"""A world's log hazard, averaged over its subjects and their random effects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jointmodels.analysis.effects.averaging import Averager
from jointmodels.analysis.effects.population import Horizons, Population
from jointmodels.analysis.normals import kernel_roots
from jointmodels.analysis.prediction.forms import DrawnForm
from jointmodels.data.columns import Indices
from jointmodels.design.design import Design
from jointmodels.design.pieces import Form, Piece
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event

_MOST_POINTS = 2**17  # subjects by times, at once
_SOON = 1e-9  # as a share of follow-up: a Weibull hazard has no value at zero


def _pieces(design: Design, world: Population, event: Event, times: Floats) -> tuple[list[Piece], Indices]:
    """At `times` (subjects, times), for one subject after another. A baseline that no covariate moves is left out."""
    trajectories = design.on(world.at_origin(design).cohort).trajectories
    predictor = design.predictors[event.name]
    episode = np.repeat(np.arange(len(world.ids)), times.shape[1])
    elapsed = times.ravel() - trajectories.cohort.events[event.name].zero[episode]
    points = trajectories.event_points(event, episode, elapsed)
    if not event.right.strata and not event.timescale:
        return trajectories.pieces(replace(predictor, strata=[]), points), episode
    least = _SOON * design.synopsis.extents[event.name].elapsed[1]
    return trajectories.pieces(predictor, replace(points, elapsed=np.maximum(elapsed, least))), episode


def hazard_features(design: Design, world: Population, centre: Floats, horizons: Horizons) -> list[Floats]:
    """What sets subjects apart: their log hazards early and late, and late at other random effects."""
    (naturals,), (root,) = kernel_roots(design, centre[None])
    start = world.start[:, None]
    length = horizons.of(world)[:, -1:] - start
    features = [np.log(length[:, 0])]
    shifted = np.broadcast_to(root.sum(axis=1) / max(len(root), 1) ** 0.5, (len(world.ids), len(root)))
    for event in design.structure.events.values():
        form = Form(*_pieces(design, world, event, start + length * np.array([0.2, 0.8])), naturals)
        features += [*form(0 * shifted).reshape(-1, 2).T, form(shifted)[1::2]]
    return features


def _straight_part(design: Design, world: Population, event: Event, horizons: Horizons, naturals: Floats) -> Floats:
    """Exactly, since the random effects have a mean of zero."""
    times = horizons.values
    shares = world.weights / world.weights.sum()
    total = np.zeros((len(times), len(naturals)))
    for some in np.array_split(np.arange(len(times)), min(len(times), 1 + len(times) * len(shares) // _MOST_POINTS)):
        pieces, subject = _pieces(design, world, event, horizons._replace(values=times[some]).of(world))
        for piece in (piece for piece in pieces if piece.effect is None and piece.curve is None):
            mean = shares @ piece.covariate.dense(subject).reshape(len(shares), -1)
            total[some] += np.outer(mean, piece.coefficient(naturals))
    return total


def mean_log_hazard(averager: Averager, world: Population, event: Event, horizons: Horizons, thetas: Floats) -> Floats:
    """(times, θs), apart from what is the same in every world."""
    design = averager.design
    total = _straight_part(design, world, event, horizons, design.expand(thetas)[0])
    if not design.structure.has_curves(event):
        return total

    def curved_part(some: Population, naturals: Floats, _: bool) -> Callable[[int, Floats], Floats]:
        pieces, subject = _pieces(design, some, event, horizons.of(some))
        return DrawnForm([piece for piece in pieces if piece.curve is not None], subject, naturals)

    fine, coarse, moved = averager(curved_part, world, thetas)
    return total + fine + (moved - coarse)
