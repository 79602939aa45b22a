"""From the user's question to the table."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.marginal.averaging import Averager
from jointmodels.analysis.marginal.means import Means
from jointmodels.analysis.marginal.population import checked_profile, population
from jointmodels.analysis.marginal.values import Comparisons, comparisons
from jointmodels.analysis.summary import LOGIT, check_level, checked_numbers
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, require_choice
from jointmodels.inference.estimates import COLUMNS, LINEAR, LOG, Estimates, Scale
from jointmodels.spec.arguments import whole_number
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.survey import Survey

_MOST_VALUES = 25_000_000  # rows times draws
_LEAST_DRAWS = 20
_FEW_DRAWS = 200
_DEFAULT_TIMES = 21
_QUANTITIES = ["mean_at", "mean_to", "difference"]


@dataclass(frozen=True, kw_only=True)
class Question:
    """The arguments of `Fit.marginal_association`."""

    outcome: str
    on: str | None
    at: Any
    times: Any
    covariate_times: Any
    delta: float
    to: Any
    average: bool
    means: bool
    profile: Any
    subjects: Any
    survey: Survey | None  # whose weights to read from `subjects`
    same_visit: bool
    level: float
    draws: int


def _markers(design: Design, question: Question) -> list[Longitudinal]:
    structure = design.structure
    if question.on is None:
        raise ModelError("marginal_association() needs on=, the name of the outcome that acts as the covariate.")
    for name in (question.outcome, question.on):
        if isinstance(name, str) and name in structure.events:
            raise ModelError(f"{name!r} is an event, and a marginal association joins two longitudinal outcomes.")
        require_choice("longitudinal outcome", name, structure.markers)
        for submodel in structure.markers[name].submodels:
            raise ModelError(f"A marginal association needs constant parameters, but {submodel.name} has a formula.")
    if question.outcome == question.on:
        raise ModelError(f"The outcome and on= must differ, but both are {question.on!r}.")
    return [structure.markers[question.outcome], structure.markers[question.on]]


def _times(design: Design, pair: list[Longitudinal], given: Any) -> Floats:
    if given is not None:
        return checked_numbers("times", given)
    starts, ends = zip(*(design.synopsis.extents[marker.name].times for marker in pair), strict=True)
    if max(starts) > min(ends):
        raise ModelError(f"{pair[0].name} and {pair[1].name} were measured over separate periods, so give times=.")
    return np.unique(np.linspace(max(starts), min(ends), _DEFAULT_TIMES))


def _error_correlation(design: Design, pair: list[Longitudinal]) -> int | None:
    for group in design.errors:
        if all(marker.name in group.members for marker in pair):
            return int(group.correlations[tuple(group.members.index(marker.name) for marker in pair)])
    return None


def _mean_range(marker: Longitudinal) -> tuple[float, float, Scale]:
    """The least and greatest mean, and a scale whose Wald intervals stay between them."""
    if marker.link in ("identity", "log"):
        return (0.0, np.inf, LOG) if marker.link == "log" else (-np.inf, np.inf, LINEAR)
    low, width = marker.response_range
    scale = Scale(
        lambda x: LOGIT.to((x - low) / width),
        lambda x: low + width * LOGIT.back(x),
        lambda x: LOGIT.slope((x - low) / width) / width,
    )
    return low + 1e-15 * width, low + (1 - 1e-15) * width, scale


def _reported(values: Floats, compared: Comparisons, with_means: bool) -> Floats:
    """The axis of measurements, which is the last but one, becomes two: comparisons and quantities."""
    first = values[..., compared.first, :]
    second = values[..., compared.second, :]
    return np.stack([first, second, second - first] if with_means else [second - first], axis=-2)


def _labels(question: Question, pairs: Floats, n_times: int, others: dict[str, list[Any]]) -> pd.DataFrame:
    when = pd.DataFrame(pairs, columns=["covariate_time", "time"])
    if question.average:
        when = when.iloc[::n_times, : 0 if question.covariate_times is None else 1]
    return when.merge(pd.DataFrame(product(*others.values()), columns=list(others)), how="cross")


def _check_options(question: Question) -> None:
    check_level(question.level)
    whole_number("draws", question.draws, _LEAST_DRAWS)
    for name in ("average", "means", "same_visit"):
        if not isinstance(value := getattr(question, name), bool | np.bool_):
            raise ModelError(f"{name} must be True or False, not {value!r}.")


def _pairs(question: Question, times: Floats, rows_for_each: int) -> Floats:
    earlier = None if question.covariate_times is None else checked_numbers("covariate_times", question.covariate_times)
    n_rows = len(times) * (1 if earlier is None else len(earlier)) * rows_for_each
    if n_rows > (most := _MOST_VALUES // max(question.draws, _FEW_DRAWS)):
        raise DataError(
            f"With {question.draws:,} draws, one call gives at most {most:,} values; this asks for {n_rows:,}."
        )
    return np.column_stack([times, times]) if earlier is None else np.array(list(product(earlier, times)))


def marginal_association(design: Design, estimates: Estimates, question: Question) -> pd.DataFrame:
    outcome, covariate = pair = _markers(design, question)
    _check_options(question)
    profile = checked_profile(design, pair, question.profile)
    times = _times(design, pair, question.times)
    compared = comparisons(
        covariate, design.predictors[covariate.name], question.at, question.delta, question.to, profile
    )
    others = {"at": compared.shown}
    others |= {"quantity": _QUANTITIES} if question.means else {}
    others |= {"level": design.predictors[outcome.name].levels} if outcome.family.has_levels else {}
    pairs = _pairs(question, times, int(np.prod(list(map(len, others.values())))))
    trajectories, members = population(design, pair, profile, question.subjects, question.survey)
    correlation = _error_correlation(design, pair) if question.same_visit else None
    means = Means(trajectories, outcome, covariate, compared.measurements, pairs, correlation)
    averager = Averager(design, means, members, estimates.centre, lambda x: _reported(x, compared, question.means))
    low, high, scale = _mean_range(outcome)

    def values(thetas: Floats) -> Floats:
        found = averager(thetas)
        found[..., :-1, :] = found[..., :-1, :].clip(low, high)
        if question.average:
            found = found.reshape(len(thetas), -1, len(times), found[0, 0].size).mean(axis=2)
        return found.reshape(len(thetas), -1)

    table = _labels(question, pairs, len(times), others)
    scales = [LINEAR if each == "difference" else scale for each in table.get("quantity", ["difference"] * len(table))]
    table[COLUMNS] = estimates.thinned(question.draws).summarise(values, scales, question.level)
    return table
