"""Draws from each family, as the column that the left side reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, gammainccinv, gammaincinv, ndtr

from jointmodels.analysis.simulation.left_sides import compared_label, invert, other_label, trial_columns
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.data.columns import Column
from jointmodels.design.error_groups import visit_rows
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.errors import ModelError
from jointmodels.spec.families import INVERSE_LINKS
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call, Name

_TINY = np.finfo(float).tiny
_LARGEST_MEAN = 1e15  # beyond it, counts are no longer whole floats


def _beta(rng: Generator, mean: Floats, precision: float) -> Floats:
    return rng.beta(np.maximum(mean * precision, _TINY), np.maximum((1 - mean) * precision, _TINY))


def _gamma(rng: Generator, mean: Floats, shape: float) -> Floats:
    return np.maximum(rng.gamma(shape, mean / shape), _TINY)


# Each takes the generator, the inverse link of the predictor, the trials, and the family's parameters.
_DRAWS: dict[str, Callable[..., Any]] = {
    "gaussian": lambda rng, mean, n, sigma: rng.normal(mean, sigma),
    "lognormal": lambda rng, median, n, sigma: median * rng.lognormal(0.0, sigma, len(n)),
    "student": lambda rng, mean, n, sigma, df: mean + sigma * rng.standard_t(df, len(n)),
    "gamma": lambda rng, mean, n, shape: _gamma(rng, mean, shape),
    "beta": lambda rng, mean, n, precision: _beta(rng, mean, precision),
    "binomial": lambda rng, mean, n: rng.binomial(n, mean),
    "betabinomial": lambda rng, mean, n, precision: rng.binomial(n, _beta(rng, mean, precision)),
    "poisson": lambda rng, mean, n: rng.poisson(mean),
    "negbinomial": lambda rng, mean, n, size: rng.poisson(_gamma(rng, mean, size)),
}


def gamma_at(z: Floats, mean: Floats, shape: float) -> Floats:
    ratio = np.empty(len(z))
    ratio[z < 0], ratio[z >= 0] = gammaincinv(shape, ndtr(z[z < 0])), gammainccinv(shape, ndtr(-z[z >= 0]))
    return np.maximum(ratio * mean / shape, _TINY)


# The response whose error has a given normal score.
_AT_SCORE: dict[str, Callable[..., Any]] = {
    "gaussian": lambda z, mean, sigma: mean + sigma * z,
    "lognormal": lambda z, median, sigma: median * np.exp(sigma * z),
    "gamma": gamma_at,
}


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


def draw_response(
    marker: Longitudinal, etas: list[Floats], trials: Floats, parameters: Floats, rng: Generator, scores: Floats | None
) -> Floats:
    family, n = marker.family, len(trials)
    if family.name == "categorical":
        return np.asarray((np.array([np.zeros(n), *etas]) + rng.gumbel(size=(len(etas) + 1, n))).argmax(axis=0))
    if family.name == "ordinal":
        return np.asarray((rng.random(n) > INVERSE_LINKS[marker.link](parameters[:, None] - etas[0])).sum(axis=0))
    with np.errstate(over="ignore"):
        mean = INVERSE_LINKS[marker.link](etas[0])
    if not (np.abs(mean) < (_LARGEST_MEAN if family.discrete else np.inf)).all():
        raise ModelError(f"{marker.name}: these parameters give a mean of {mean.max():.3g}, too large to draw from.")
    if scores is not None:
        return np.asarray(np.clip(_AT_SCORE[family.name](scores, mean, parameters[0]), *marker.limits))
    draw = _DRAWS[family.name.removeprefix("zi")]
    response = draw(rng, mean, trials.astype(int), *parameters[: len(family.parameters)]).astype(float)
    if family.zero_inflated:
        response[rng.random(n) < expit(parameters[-1])] = 0.0
    low, high = marker.bounds
    return np.asarray(np.clip(low + (high - low) * response, *marker.limits))


def _as_column(marker: Longitudinal, response: Floats, levels: list[str]) -> dict[str, Column]:
    left = marker.response
    if levels:
        numbers = np.asarray(pd.to_numeric(levels, errors="coerce"), dtype=float)
        if isinstance(left, Name) and not (np.diff(numbers) > 0).all():
            return {left.name: pd.Categorical.from_codes(response, levels, ordered=True)}
        response = numbers[response.astype(int)]
    elif (compared := compared_label(left)) and marker.family.name == "binomial" and marker.trials == 1:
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
    rows, points = trajectories.cohort.markers[marker.name], trajectories.observed_points(marker).select(seen)
    etas = [form(effects) for form in truth.forms(marker.name, points)]
    parameters = truth.naturals[trajectories.predictors[marker.name].parameters]
    response = draw_response(marker, etas, rows.trials[seen], parameters, rng, None if scores is None else scores[seen])
    failures = trial_columns(marker, response, rows.trials[seen]) if isinstance(marker.trials_node, Call) else {}
    return _as_column(marker, response, rows.levels) | failures
