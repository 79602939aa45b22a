"""Which values of a covariate are compared, and the worlds that each comparison needs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.effects.population import Population, constant, linked_markers
from jointmodels.data.checks import determines
from jointmodels.data.columns import Column, as_numbers, is_labels, is_truth, label_text
from jointmodels.design.design import Design
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.arguments import is_number
from jointmodels.spec.syntax import Name, is_call

_MOST_VALUES = 20
_LEAST_ROWS_OF_A_COPY = 20


class Setting(NamedTuple):
    label: Any
    column: Column


def _fitted_levels(design: Design, covariate: str) -> list[Any]:
    """If it is a factor of some formula."""
    for predictor in design.predictors.values():
        for factor, levels in predictor.encoder.levels.items():
            is_wrapped = is_call(factor, "C", "strata") and Name(covariate) in getattr(factor, "arguments", ())
            if factor == Name(covariate) or is_wrapped:
                return levels
    return []


def _checked(covariate: str, value: Any, own: Column, levels: list[Any]) -> Any:
    """As the covariate's own column would hold it."""
    if not isinstance(value, str | np.bool_) and not is_number(value):
        raise ModelError(f"values must be labels or finite numbers, not {value!r}.")
    if is_truth(own):
        if value not in (False, True):
            raise ModelError(f"{covariate} is true or false, so it cannot be {value!r}.")
        return bool(value)
    if levels or is_labels(own):
        require_choice(f"value of {covariate}:", label_text(value), map(label_text, levels or own.categories))
    if is_labels(own):
        return label_text(value)
    if isinstance(value, str) and not levels:
        raise ModelError(f"{covariate} is numeric, so it cannot be {value!r}.")
    return float(value)


def _usual_values(own: Column, levels: list[Any]) -> list[Any] | None:
    if levels or is_labels(own):
        return levels or list((own if is_truth(own) else own.remove_unused_categories()).categories)
    distinct = np.unique(own).tolist()
    return [0, 1] if set(distinct) <= {0, 1} else distinct if len(distinct) == 2 else None


def settings(design: Design, population: Population, covariate: str, values: Any) -> list[Setting]:
    """The reference comes first."""
    columns = {name: column for own in population.columns.values() for name, column in own.items()}
    require_choice("covariate of a hazard, or of a marker that one follows:", covariate, columns)
    own = columns[covariate]
    levels = _fitted_levels(design, covariate)
    if values is None and (values := _usual_values(own, levels)) is None:
        return [Setting("observed", own), Setting("observed + 1", as_numbers(own)[0] + 1)]
    if not isinstance(values, list | tuple | range | np.ndarray | pd.Series) or not 2 <= len(values) <= _MOST_VALUES:
        raise ModelError(
            f"values must list from 2 to {_MOST_VALUES} values of {covariate}, the reference first, not {values!r}."
        )
    checked = [_checked(covariate, value, own, levels) for value in values]
    if len(set(checked)) < len(checked):
        raise ModelError(f"values must differ from each other, but they are {checked!r}.")
    return [Setting(value, constant(value, len(own))) for value in checked]


def _values_beside(design: Design, people: Population, covariate: str) -> Iterator[tuple[str, Column, Column]]:
    """Other covariates with this one: at each subject's start, and where it changes, in each episode of a fit."""
    columns = {name: column for own in people.columns.values() for name, column in own.items()}
    yield from ((name, columns[covariate], column) for name, column in columns.items())
    for episodes in design.cohort.events.values():
        middle = (episodes.start + episodes.time) / 2
        changing = dict(episodes.by_row)
        for marker in linked_markers(design.structure):
            histories = design.cohort.markers[marker.name].histories
            changing |= {name: history.at(episodes.subject, middle) for name, history in histories.items()}
        if covariate in changing:
            yield from ((name, changing[covariate], column) for name, column in changing.items())


def refuse_copies(design: Design, people: Population, covariate: str) -> None:
    """Setting one column would leave its copy as it was, and so miss a part of the effect."""
    for name, own, other in _values_beside(design, people, covariate):
        if name != covariate and len(own) >= _LEAST_ROWS_OF_A_COPY and determines(own, other):
            raise ModelError(
                f"{name!r} is a copy or a recoding of {covariate!r}, and would not change with it. Write the formulas "
                f"in terms of {covariate!r} alone, and fit again."
            )


class Worlds:
    """Each has one setting in the hazards' own terms, and one in the markers that they follow."""

    def __init__(self, design: Design, population: Population, covariate: str, settings: list[Setting]) -> None:
        users = [name for name, own in population.columns.items() if covariate in own]
        in_hazards = [name in design.structure.events for name in users]
        self._reaches = any(in_hazards), not all(in_hazards)
        keys = [self.key(*pair) for k in range(len(settings)) for pair in ((k, 0), (k, k))]
        self.distinct = {
            key: population.setting(
                covariate, {name: settings[key[not own]].column for name, own in zip(users, in_hazards, strict=True)}
            )
            for key in keys
        }

    def key(self, in_hazards: int, in_markers: int) -> tuple[int, int]:
        """A setting that reaches nothing makes no new world."""
        return in_hazards * self._reaches[0], in_markers * self._reaches[1]
