"""A longitudinal outcome's rows: those observed exactly, and those censored."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jointmodels.components.families import CODES
from jointmodels.components.families.base import Parameter
from jointmodels.design.parts import Part
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.densities import Kernel
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Longitudinal


def censored_side(marker: Longitudinal, response: Floats) -> Floats:
    """1 if the truth lies below the response, -1 if above, and otherwise 0."""
    low, high = marker.censored_at
    return np.where(response <= low, 1.0, np.where(response >= high, -1.0, 0.0))


def beta_edges(marker: Longitudinal, response: Floats) -> tuple[float, float]:
    """A score at a bound lies between it and half-way to the nearest score inside."""
    inside = marker.on_unit_scale(response[censored_side(marker, response) == 0])
    return max(float(inside.min() / 2), 1e-300), min(float((1 + inside.max()) / 2), 1 - 1e-15)


def unit_response(marker: Longitudinal, edges: tuple[float, float], response: Floats) -> tuple[Floats, Floats]:
    """The response as its family sees it, with a censored one at its limit; and its side."""
    side = censored_side(marker, response)
    if not marker.family.takes_bounds:
        return response, side
    return np.where(side > 0, edges[0], np.where(side < 0, edges[1], marker.on_unit_scale(response))), side


def marker_parts(trajectories: Trajectories, marker: Longitudinal) -> list[Part]:
    predictor = trajectories.predictors[marker.name]
    family = marker.family
    points = trajectories.observed_points(marker)
    measured = trajectories.cohort.markers[marker.name]
    y, side = unit_response(marker, predictor.edges, measured.response)
    trials = measured.trials
    parameters: list[int | Parameter] = marker.in_family_order(
        predictor.parameters, [each.parameter for each in marker.submodels]
    )

    def part(kernel: Kernel, rows: NDArray[np.bool_], responses: list[Floats], constants: Floats | float) -> Part:
        sums = trajectories.response_pieces(marker, points.select(rows))
        return Part(
            marker.name,
            CODES[kernel],
            points.subject[rows],
            responses,
            [replace(piece, predictor=k) if k else piece for k, pieces in enumerate(sums) for piece in pieces],
            predictor.spread,
            marker.link,
            parameters,
            len(sums),
            constants,
            np.flatnonzero(rows),
        )

    exact = side == 0
    censored = side != 0
    constants = family.constant(y[exact], trials[exact]) - np.log(marker.bounds[1] - marker.bounds[0])
    parts = [part(family.kernel, exact, family.columns(y[exact], trials[exact]), constants)]
    if family.tail and censored.any():
        columns = family.tail_columns(y[censored], trials[censored], side[censored])
        parts.append(part(family.tail, censored, columns, 0.0))
    return parts
