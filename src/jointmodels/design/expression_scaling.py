"""Measuring an expression of association terms before the fit, where the markers are likely to lie."""

from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.pieces import Form, Piece, State, curves_within
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.spec.associations import Association

_PAIRS = 32
# The starting SDs leave some of a marker's spread to its noise, which may turn out to be small.
_WIDENING = 1.4
_NOTHING_LEFT = 1e-8


class Remainder(NamedTuple):
    """An expression is its centre, plus the slopes times some other terms, plus a remainder with this spread."""

    centre: float
    slopes: Floats
    spread: float


def scattered_state(naturals: Floats, sds: Floats, n_subjects: int) -> State:
    """Random effects that move together, since a product of two is zero along every axis."""
    normals = np.random.default_rng(0).normal(size=(_PAIRS, len(sds)))
    points = _WIDENING * sds * np.vstack([normals, -normals])
    return State(naturals, [np.broadcast_to(point, (n_subjects, len(sds))) for point in points])


def values_at(pieces: list[Piece], subject: Indices, state: State) -> Floats:
    form = Form(pieces, subject, state.naturals)
    return np.concatenate([form(effects) for effects in state.effects])


def check_domain(outcome: str, association: Association, pieces: list[Piece], subject: Indices, state: State) -> None:
    """Refuse a log, a root or a ratio of something that the model lets reach zero."""
    for curve in curves_within(pieces):
        if curve.link in ("logarithm", "sqrt", "reciprocal"):
            values = values_at(curve.source, subject, state)
            if values.min() < 0 and (curve.link != "reciprocal" or values.max() > 0):
                raise ModelError(
                    f"{outcome}: {association.node} takes a log, a root or a reciprocal of something that can fall "
                    "below zero. For a positive marker m, model log(m), and then value(m) is its log and "
                    "exp(value(m)) its level."
                )


def remainder(outcome: str, association: Association, values: Floats, others: list[Floats]) -> Remainder:
    """What the other terms leave of it. A prior on that part does not depend on any marker's zero."""
    matrix = np.column_stack([values, *others])
    means = matrix.mean(axis=0)
    sds = matrix.std(axis=0)
    if not np.isfinite(sds[0]):
        raise ModelError(f"{outcome}: {association.node} is too large to compute. Rescale what is inside it.")
    sds[sds == 0] = 1.0
    standardised = (matrix - means) / sds
    weights = np.linalg.lstsq(standardised[:, 1:], standardised[:, 0], rcond=1e-12)[0]
    spread = float((standardised[:, 0] - standardised[:, 1:] @ weights).std() * sds[0])
    if not spread > _NOTHING_LEFT * max(sds[0], 1e-4 * abs(means[0])):
        reason = "is a sum of other terms" if weights.any() else "is constant"
        raise ModelError(
            f"{outcome}: the association {association.node} cannot be identified: over the range of the data, "
            f"it {reason}."
        )
    slopes = weights * sds[0] / sds[1:]
    return Remainder(float(means[0] - slopes @ means[1:]), slopes, spread)
