"""Whose covariates an association is averaged over."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.columns import (
    Column,
    Indices,
    as_numbers,
    is_missing,
    label_text,
    quoted_values,
    sort_key,
    to_column,
)
from jointmodels.data.entry import read_entries
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, History, Measurements
from jointmodels.data.selection import Selection
from jointmodels.data.sources import Sources, in_model_terms
from jointmodels.data.survey import survey_sample
from jointmodels.data.tables import make_table, match_ids
from jointmodels.design.design import Design
from jointmodels.design.matrices import Points
from jointmodels.design.predictors import Predictor
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, first_few, require_choice
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.survey import Survey
from jointmodels.spec.syntax import Name, plain_name

_ENTRY = "entry"  # In a profile, this key gives the time of entry.


class Members(NamedTuple):
    subjects: Indices
    weights: Floats

    def sample(self, n: int) -> "Members":
        """At most n that are spread evenly through the weight."""
        if len(self.subjects) <= n:
            return self
        chosen = np.searchsorted(np.cumsum(self.weights), (np.arange(n) + 0.5) / n)
        places, counts = np.unique(chosen, return_counts=True)
        return Members(self.subjects[places], counts / n)


@dataclass(frozen=True)
class _Profiles(Trajectories):
    """Held covariates are among the subjects' own, so that a profile can set them too."""

    def marker_points(self, marker: Longitudinal, subject: Indices, time: Any) -> Points:
        if refusal := self.refusal_between_visits(marker):
            raise ModelError(refusal)
        rows = self.cohort.markers[marker.name]
        by_row = {name: history.at(subject, time.real) for name, history in rows.histories.items()}
        return Points(self.cohort.ids, subject, time, by_row, self.by_subject(marker))


def _covariates(design: Design, pair: list[Longitudinal]) -> dict[Longitudinal, list[str]]:
    structure = design.structure
    markers = (found for marker in pair for found in (marker, *structure.followed(marker)))
    return {marker: sorted(set(marker.covariates) - {structure.time}) for marker in markers}


def _needs_entry(design: Design, markers: Iterable[Longitudinal]) -> bool:
    """Whether these markers depend on when a subject entered."""
    return design.synopsis.origin is None and any(
        design.predictors[marker.name].added or any(each.uses_origin for each in marker.right.plain_terms)
        for marker in markers
    )


def checked_profile(design: Design, pair: list[Longitudinal], profile: Any) -> dict[str, Any]:
    if profile is None:
        return {}
    if not isinstance(profile, Mapping | pd.Series):
        raise ModelError("profile must map covariates to values, as in {'sex': 'f'}. For a table, use subjects=.")
    known = [name for names in _covariates(design, pair).values() for name in names]
    known += [_ENTRY] * _needs_entry(design, _covariates(design, pair))
    known += [pair[1].trials] if isinstance(pair[1].trials, str) else []
    checked = {plain_name(name): value for name, value in profile.items()}
    for name, value in checked.items():
        require_choice(f"covariate of {pair[0].name} or {pair[1].name} in profile=:", name, dict.fromkeys(known))
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise DataError(f"profile needs one number or label for {name}, not {value!r}.")
    return checked


def _as_fitted(predictor: Predictor, name: str, column: Column) -> Column:
    """Numbers or labels, whichever the fit had."""
    encoder = predictor.encoder
    if Name(name) in encoder.levels:
        spellings = {label_text(level): level for level in encoder.levels[Name(name)]}
        if set(spellings) == {"False", "True"}:
            spellings |= {"0": False, "1": True}
        codes, values = pd.factorize(column)
        labels = np.array([spellings.get(text, text) for text in map(label_text, values)], dtype=object)
        return pd.Categorical(labels[codes])
    if Name(name) not in encoder.labels:
        return column
    numbers, is_text = as_numbers(column)
    if is_text.any():
        raise DataError(
            f"{encoder.outcome}: {name!r} must be a number, as in the fit, not {quoted_values(column, is_text)}."
        )
    return numbers


def _fitted_column(rows: Measurements, name: str) -> Column | History:
    if name in rows.by_subject:
        return rows.by_subject[name]
    return rows.histories.get(name) or History(rows.subject, rows.time, rows.by_row[name])


def _is_usable(predictor: Predictor, name: str, column: Column | History, n: int) -> Any:
    """A fitted subject without this outcome may lack its covariates, or have a level that it never saw."""
    if isinstance(column, History):
        return np.bincount(column.subject, minlength=n) > 0
    levels = predictor.encoder.levels.get(Name(name))
    return ~is_missing(column) if levels is None else column.isin(levels)


class _Source:
    """The fitted subjects, a table of others, or one subject whom the profile describes."""

    def __init__(self, design: Design, unset: list[str], subjects: Any, survey: Survey | None) -> None:
        self.cohort = design.cohort
        self.tables = None
        self.ids = np.array(["profile"], dtype=object)
        self.weights: Floats = np.ones(1)
        if subjects is not None:
            table = make_table(subjects, "subjects", design.structure.id)
            if design.structure.id in table:
                self.ids = match_ids([table], design.structure.id)
            else:
                self.ids = table.subject = np.arange(len(table.frame))
            self.tables = in_model_terms(design.structure, Sources(self.ids, [], [table], {}, design.structure.time))
            self.weights = np.ones(len(self.ids))
            if not len(self.ids):
                raise DataError(f"{table.name} has no rows.")
            if survey:
                self.weights = survey_sample(survey, Selection(design.structure, self.tables, False)).weights
        elif unset:
            if not len(self.cohort.ids):
                raise ModelError(
                    f"A saved fit holds no subjects to average over. Give {first_few(unset, 20)} in profile=, or a "
                    "table of subjects=."
                )
            self.ids = self.cohort.ids
            self.weights = self.cohort.weights

    def constant(self, predictor: Predictor, name: str, value: Any) -> Column:
        column = _as_fitted(predictor, name, to_column(pd.Series([value]), name, False))
        return column[np.zeros(len(self.ids), dtype=np.intp)]

    def entries(self, design: Design, profile: dict[str, Any]) -> Floats:
        if _ENTRY in profile:
            return np.full(len(self.ids), checked_numbers(_ENTRY, profile[_ENTRY])[0])
        return self.cohort.origins if self.tables is None else read_entries(design.structure, self.tables)

    def first_states(self, design: Design) -> Column:
        """Subjects who were not fitted enter in the first state."""
        if self.ids is self.cohort.ids and self.cohort.first_state is not None:
            return self.cohort.first_state
        return np.full(len(self.ids), design.structure.first_state, dtype=object)

    def column(self, predictor: Predictor, name: str) -> Column | History:
        outcome = predictor.outcome.name
        if self.tables is None:
            column = _fitted_column(self.cohort.markers[outcome], name)
            self.weights = self.weights * _is_usable(predictor, name, column, len(self.ids))
            return column
        column = self.tables.per_subject(outcome, name, "Give one row for each subject.")
        if (missing := is_missing(column)).any():
            raise DataError(
                f"{outcome}: in subjects, {name!r} is missing for {name_ids(self.ids, np.flatnonzero(missing))}."
            )
        return _as_fitted(predictor, name, column)


def _distinct(columns: list[Column | History], weights: Floats) -> tuple[Indices, Floats]:
    """One subject for each set of covariates, sorted by them, with the weight of all who share it."""
    keys = [sort_key(column) for column in columns if not isinstance(column, History)]
    keys += [np.arange(len(weights)) if len(keys) < len(columns) else np.zeros(len(weights))]
    if not len(kept := np.flatnonzero(weights)):
        raise DataError("No fitted subject has the covariates of both outcomes. Give a profile=, or subjects=.")
    order = kept[np.lexsort([key[kept] for key in reversed(keys)])]
    starts = np.flatnonzero(np.append(True, np.diff(np.array(keys)[:, order]).any(axis=0)))
    return order[starts], np.add.reduceat(weights[order], starts) / weights.sum()


def _renumbered(columns: dict[str, Column | History], subjects: Indices, n: int) -> Measurements:
    """Covariates alone, with the subjects numbered in the given order."""
    numbers = np.full(n, -1)
    histories = {}
    numbers[subjects] = np.arange(len(subjects))
    for name, history in columns.items():
        if isinstance(history, History):
            rows = np.argsort(numbers[history.subject], kind="stable")[(numbers[history.subject] < 0).sum() :]
            histories[name] = History(numbers[history.subject[rows]], history.time[rows], history.values[rows])
    by_subject = {name: column[subjects] for name, column in columns.items() if not isinstance(column, History)}
    no_rows = np.empty(0, dtype=np.intp)
    nothing = np.empty(0)
    return Measurements(no_rows, nothing, nothing, nothing, [], {}, by_subject, histories, no_rows)


def population(
    design: Design, pair: list[Longitudinal], profile: dict[str, Any], subjects: Any, survey: Survey | None
) -> tuple[Trajectories, Members]:
    """A covariate's value is the profile's, or else the one that it is held at, or else each subject's own."""
    covariates = _covariates(design, pair)
    unset = [name for marker, names in covariates.items() for name in names if name not in marker.hold | profile]
    needs_entry = _needs_entry(design, covariates)
    unset += [_ENTRY] * (needs_entry and _ENTRY not in profile)
    source = _Source(design, sorted(set(unset)), subjects, survey)
    columns = {}
    for marker, names in covariates.items():
        predictor = design.predictors[marker.name]
        given = marker.hold | profile
        columns[marker.name] = {
            name: source.constant(predictor, name, given[name]) if name in given else source.column(predictor, name)
            for name in names
        }
    origins = (
        source.entries(design, profile) if needs_entry else np.full(len(source.ids), design.synopsis.origin or 0.0)
    )
    states = source.first_states(design)
    keys = [origins, pd.Categorical(states)] if any(design.predictors[name].added for name in columns) else [origins]
    chosen, weights = _distinct(
        [*(column for own in columns.values() for column in own.values()), *keys], source.weights
    )
    markers = {name: _renumbered(own, chosen, len(source.ids)) for name, own in columns.items()}
    cohort = Cohort(
        source.ids[chosen],
        markers,
        {},
        origin=origins[chosen],
        first_state=states[chosen] if design.structure.transitions else None,
    )
    members = Members(np.arange(len(chosen)), weights)
    return _Profiles(design.predictors, cohort, design.trajectories.time_level), members
