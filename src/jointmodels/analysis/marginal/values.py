"""The values of the covariate that are compared, checked against its family's support."""

from typing import Any, NamedTuple

import numpy as np

from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.columns import label_text
from jointmodels.design.marker_parts import unit_response
from jointmodels.design.predictors import Predictor
from jointmodels.errors import DataError, ModelError, first_few, suggestion
from jointmodels.spec.arguments import is_number
from jointmodels.spec.outcomes import Longitudinal


class Measurement(NamedTuple):
    """As its family sees it: a beta score is on 0 to 1, and levels are counted from 0."""

    response: float
    side: float  # 1 if the truth lies below the response, -1 if above, and otherwise 0
    trials: float


class Comparisons(NamedTuple):
    shown: list[Any]  # each `at`, for the table
    measurements: list[Measurement]  # distinct
    first: list[int]  # for each `at`, places among those
    second: list[int]


def _listed(given: Any) -> list[Any]:
    return list(given) if np.ndim(given) == 1 else [given]


def _level_numbers(name: str, argument: str, levels: list[str], given: list[Any], is_binary: bool) -> Any:
    numbers = []
    for value in given:
        if label_text(value) in levels:
            numbers.append(levels.index(label_text(value)))
        elif is_binary and is_number(value):
            numbers.append(value)
        else:
            raise DataError(
                f"{argument}={value!r} is outside the support of {name}: it is not one of its levels. "
                f"{suggestion(value, levels)}"
            )
    return checked_numbers(argument, numbers)


def _support_problem(marker: Longitudinal, levels: list[str], value: float, trials: float) -> str | None:
    low, high = marker.bounds
    family = marker.family
    if levels:
        return None if value in range(len(levels)) else f"whose levels, in order, are {first_few(levels, 50)}"
    if not marker.limits[0] <= value <= marker.limits[1]:
        return f"whose detection limits are {marker.limits[0]:g} and {marker.limits[1]:g}"
    if family.allows(np.array(marker.on_unit_scale(value)), np.array(trials)):
        return None
    if family.takes_bounds:
        return f"which lies from {low:g} to {high:g}"
    if family.takes_trials:
        return f"which is a whole number from 0 to {trials:g}"
    return f"which as a {family.name} outcome is {family.support}"


def _trials(marker: Longitudinal, profile: dict[str, Any]) -> float:
    if not isinstance(marker.trials, str):
        return float(marker.trials)
    if not is_number(trials := profile.get(marker.trials)) or trials < 1 or trials % 1:  # type: ignore[operator]
        raise ModelError(
            f"A value of {marker.name} is a count out of {marker.trials}. Give that as a whole number, as in "
            f"profile={{{marker.trials!r}: 10}}."
        )
    return float(profile[marker.trials])


def comparisons(
    marker: Longitudinal, predictor: Predictor, at: Any, delta: Any, to: Any, profile: dict[str, Any]
) -> Comparisons:
    name = marker.name
    levels = list(map(label_text, predictor.levels))
    trials = _trials(marker, profile)
    if not is_number(delta) or not delta:
        raise ModelError(f"delta must be a number other than zero, not {delta!r}.")
    if to is not None and (delta != 1 or np.ndim(to)):
        raise ModelError("to= is one value to compare with, and takes the place of delta=.")
    if at is None and not marker.is_binary:
        raise ModelError(f"marginal_association() needs at=, the value of {name} to start from.")

    def numbers(argument: str, given: Any) -> Any:
        if levels:
            return _level_numbers(name, argument, levels, _listed(given), marker.is_binary)
        return checked_numbers(argument, given)

    first = numbers("at", 0 if at is None else at)
    second = first + delta if to is None else np.full(len(first), numbers("to", to)[0])
    for bound in marker.censored_at:
        second[np.isclose(second, bound, rtol=1e-14, atol=1e-15)] = bound  # the sum's rounding
    for argument, values in (("at", first), ("at + delta" if to is None else "to", second)):
        for value in values:
            if problem := _support_problem(marker, levels, value, trials):
                which = argument if levels else f"{argument} = {value:g}"
                raise DataError(f"{which} is outside the support of {name}, {problem}.")
    distinct, places = np.unique([first, second], return_inverse=True)
    responses, sides = unit_response(marker, predictor.edges, distinct)
    return Comparisons(
        [levels[int(value)] for value in first] if levels else first.tolist(),
        [Measurement(*each, trials) for each in zip(responses.tolist(), sides.tolist(), strict=True)],
        *places.reshape(2, -1).tolist(),
    )
