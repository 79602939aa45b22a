"""The left side of a longitudinal formula as numbers, within its family's support."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jointmodels.data.columns import as_numbers, is_labels, label_text, quoted_values, spelling_key
from jointmodels.data.expressions import Evaluator
from jointmodels.data.records import Floats
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call

MOST_LEVELS = 50


class Response(NamedTuple):
    values: Floats  # for an outcome with levels, their numbers from 0
    trials: Floats
    levels: list[str]
    labels: list[str]
    notes: list[str]


def _levels(marker: Longitudinal, evaluator: Evaluator, is_ordered: bool) -> tuple[Floats, list[str], list[str]]:
    value = evaluator.value(marker.response)
    is_text = is_labels(value) and as_numbers(value)[1].any()
    if is_labels(value) and not is_text and not is_ordered:
        codes, numbers = pd.factorize(evaluator.numbers(marker.response), sort=True)
        labelled = pd.Categorical.from_codes(codes, list(map(label_text, numbers)))
    else:
        labelled = evaluator.value(Call("C", (marker.response,))).remove_unused_categories()
    seen = list(map(label_text, labelled.categories))
    if marker.levels is None and marker.family.has_cuts and is_text and not is_ordered:
        raise DataError(
            f"{marker.name}: the order of {first_few(map(repr, seen))} is not known. "
            "Give levels=[...], or an ordered categorical."
        )
    listed = seen if marker.levels is None else list(map(label_text, marker.levels))
    if strays := [number for number, level in enumerate(seen) if level not in listed]:
        rows = np.isin(labelled.codes, strays)
        raise evaluator.fail(f"{marker.response} is {quoted_values(labelled, rows)}, which levels= lacks", rows)
    levels = [level for level in listed if level in seen]
    if len(levels) > MOST_LEVELS:
        raise DataError(f"{marker.name}: an outcome may have at most {MOST_LEVELS} levels; this has {len(levels)}.")
    if marker.levels is None and is_text and len(set(map(spelling_key, levels))) < len(levels):
        raise DataError(
            f"{marker.name}: some labels differ only in case or punctuation: {first_few(map(repr, levels), 10)}."
        )
    notes = [f"{marker.name}: the levels, in order, are {', '.join(levels)}."]
    notes += [f"{marker.name}: nobody has {level!r}, so it is left out." for level in listed if level not in seen]
    return np.array([levels.index(level) for level in seen], dtype=float)[labelled.codes], levels, notes


def read_trials(marker: Longitudinal, evaluator: Evaluator) -> Floats:
    trials = evaluator.numbers(marker.trials_node)
    if (bad := (trials < 0) | (trials != np.round(trials))).any():
        raise evaluator.fail(
            f"the trials {marker.trials} must be whole numbers, but are {quoted_values(trials, bad)}", bad
        )
    return trials


def _check_support(marker: Longitudinal, evaluator: Evaluator, response: Floats, trials: Floats) -> None:
    if (outside := ~marker.family.allows(marker.on_unit_scale(response), trials)).any():
        raise evaluator.fail(
            f"a {marker.family.name} outcome must be {marker.family.support}, but {marker.response} is "
            f"{quoted_values(response, outside)}",
            outside,
        )


def new_response(marker: Longitudinal, evaluator: Evaluator, fitted: list[str]) -> Response:
    """Of subjects who come after the fit, with its levels or binomial labels."""
    trials = read_trials(marker, evaluator)
    if not len(evaluator.subject):
        response: Floats = np.empty(0)
    elif fitted:
        response = evaluator.codes(marker.response, fitted).astype(float)
    else:
        response = np.clip(evaluator.numbers(marker.response), *marker.limits)
    _check_support(marker, evaluator, response, trials)
    levels, labels = (fitted, []) if marker.family.has_levels else ([], fitted)
    return Response(response, trials, levels, labels, [])


def marker_response(marker: Longitudinal, evaluator: Evaluator, is_ordered: bool) -> Response:
    value = evaluator.value(marker.response)
    trials = read_trials(marker, evaluator)
    levels: list[str] = []
    labels: list[str] = []
    notes: list[str] = []
    if marker.family.has_levels:
        response, levels, notes = _levels(marker, evaluator, is_ordered)
    elif marker.is_binary and is_labels(value) and as_numbers(value)[1].any():
        value = value.remove_unused_categories()
        labels = list(value.categories)
        if len(labels) > 2 or len(set(map(spelling_key, labels))) < len(labels):
            raise DataError(f"{marker.name}: a binomial outcome has two labels, not {first_few(map(repr, labels))}.")
        response = value.codes.astype(float)
        notes = [f"{marker.name}: the success is {labels[-1]!r}."]
    else:
        response = np.clip(evaluator.numbers(marker.response), *marker.limits)
    _check_support(marker, evaluator, response, trials)
    if (censored := np.isin(response, marker.limits)).all():
        raise DataError(f"{marker.name}: every value of {marker.response} is at or beyond the limits {marker.limits}.")
    if censored.any():
        notes.append(f"{marker.name}: {counted(int(censored.sum()), 'value')} censored at a detection limit.")
    if response.min() == response.max() and (trials.min() == trials.max() or not response.any()):
        raise DataError(f"{marker.name}: {marker.response} is constant: always {quoted_values(value, slice(1))}.")
    if problem := marker.family.sample_problem(str(marker.response), marker.on_unit_scale(response), trials):
        raise DataError(f"{marker.name}: {problem}.")
    return Response(response, trials, levels, labels, notes)
