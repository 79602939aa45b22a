"""A longitudinal outcome's rows: those observed exactly, and those censored."""

import numpy as np
from numpy.typing import NDArray

from jointmodels.design.parts import Part
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal


def unit_response(marker: Longitudinal, response: Floats) -> tuple[Floats, Floats]:
    """The response as its family sees it, and its side: 1 if censored below it, -1 if above, and otherwise 0.

    A beta score at a bound lies between it and half-way to the nearest score inside, which stands in its place.
    """
    is_beta = marker.family.name == "beta"
    low, high = marker.bounds if is_beta else marker.limits
    side = np.where(response <= low, 1.0, np.where(response >= high, -1.0, 0.0))
    if not is_beta:
        return response, side
    scores = (response - low) / (high - low)
    return np.clip(scores, scores[side == 0].min() / 2, (1 + scores[side == 0].max()) / 2), side


def marker_parts(trajectories: Trajectories, marker: Longitudinal) -> list[Part]:
    predictor, points, family = (
        trajectories.predictors[marker.name],
        trajectories.observed_points(marker),
        marker.family,
    )
    measured = trajectories.cohort.markers[marker.name]
    (y, side), trials = unit_response(marker, measured.response), measured.trials

    def part(density: str, rows: NDArray[np.bool_], responses: list[Floats], constants: Floats | float) -> Part:
        return Part(
            marker.name,
            Density[density],
            points.subject[rows],
            responses,
            trajectories.pieces(predictor, points.select(rows)),
            predictor.spread,
            marker.link,
            predictor.parameters,
            trajectories.n_predictors(predictor),
            constants,
            np.flatnonzero(rows),
        )

    exact, censored = side == 0, side != 0
    constants = family.constant(y[exact], trials[exact]) - np.log(marker.bounds[1] - marker.bounds[0])
    parts = [part(family.density, exact, family.responses(y[exact], trials[exact]), constants)]
    if family.tail and censored.any():
        limit = np.where(side < 0, 1 - y, y) if family.name == "beta" else y
        parts.append(
            part(family.tail, censored, [*family.responses(limit[censored], trials[censored]), side[censored]], 0.0)
        )
    return parts
