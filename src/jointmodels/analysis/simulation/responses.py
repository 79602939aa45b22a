"""Draws of a marker, as the column that the left side reads."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from jointmodels.analysis.response import Response, family_parameters
from jointmodels.analysis.simulation.left_sides import compared_label, invert, other_label, trial_columns
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.data.columns import Column
from jointmodels.design.error_groups import visit_rows
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call, Name


def error_rows(truth: Truth) -> list[tuple[Integers, list[Integers]]]:
    """The `visit_rows` of each group of outcomes whose errors are correlated."""
    return [visit_rows([truth.trajectories.cohort.markers[name] for name in each.members]) for each in truth.errors]


def draw_scores(truth: Truth, rows: list[tuple[Integers, list[Integers]]], rng: Generator) -> dict[str, Floats]:
    """The normal scores of those outcomes' errors, at all of their measurements."""
    scores = dict[str, Floats]()
    for group, (subject, places) in zip(truth.errors, rows, strict=True):
        root = np.linalg.cholesky(truth.naturals[group.correlations])
        normals = root @ rng.standard_normal((len(root), len(subject)))
        scores |= {name: z[at] for name, z, at in zip(group.members, normals, places, strict=True)}
    return scores


def _as_column(marker: Longitudinal, response: Floats, levels: list[str]) -> dict[str, Column]:
    left = marker.response
    if levels:
        numbers = np.asarray(pd.to_numeric(levels, errors="coerce"), dtype=float)
        if isinstance(left, Name) and not (np.diff(numbers) > 0).all():
            return {left.name: pd.Categorical.from_codes(response, levels, ordered=True)}
        response = numbers[response.astype(int)]
    elif (compared := compared_label(left)) and marker.is_binary:
        name, label = compared
        return {name: np.where(response == 1, label, other_label([label], "other"))}
    if not isinstance(left, Name):
        # Rounding on the way back must not bring a censored value inside its limit.
        for limit, side in zip(marker.limits, (-1, 1), strict=True):
            if np.isfinite(limit) and limit != 0:
                response = np.where(response == limit, limit + side * 1e-12 * abs(limit), response)
    return invert(marker.name, left, response)


def draw_marker(
    truth: Truth, marker: Longitudinal, effects: Floats, seen: Any, rng: Generator, scores: Floats | None = None
) -> dict[str, Column]:
    """At those of its measurements that are `seen`. `scores` are its own from `draw_scores`."""
    trajectories = truth.trajectories
    rows = trajectories.cohort.markers[marker.name]
    points = trajectories.observed_points(marker).select(seen)
    etas = [form(effects) for form in truth.forms(marker, points)]
    parameters = family_parameters(trajectories.predictors[marker.name], truth.naturals)
    response = Response(marker, etas, parameters, rows.trials[seen]).draw(rng, None if scores is None else scores[seen])
    failures = trial_columns(marker, response, rows.trials[seen]) if isinstance(marker.trials_node, Call) else {}
    return _as_column(marker, response, rows.levels) | failures
