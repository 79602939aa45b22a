"""The subjects whom effects are averaged over, and the worlds in which their covariates are set."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.cohort import DataRules
from jointmodels.data.columns import Column, Indices, is_missing, to_column
from jointmodels.data.entry import read_entries
from jointmodels.data.expressions import name_ids
from jointmodels.data.newcomers import Newcomers
from jointmodels.data.records import Cohort, Floats, FollowUp, Measurements
from jointmodels.data.selection import Selection
from jointmodels.data.sources import Sources, in_model_terms
from jointmodels.data.survey import drop_weightless, survey_sample
from jointmodels.data.tables import make_table, match_ids
from jointmodels.data.units import check_new_ranges
from jointmodels.design.design import Design
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.survey import Survey

_ONE_ROW = "Pass subjects=, a table with one row for each subject and the covariates as they were at the start."


def covariates_of(structure: Structure, outcome: Outcome) -> list[str]:
    held = outcome.hold if isinstance(outcome, Longitudinal) else {}
    return [name for name in outcome.covariates if name != structure.time and name not in held]


def linked_markers(structure: Structure) -> list[Longitudinal]:
    return list(dict.fromkeys(marker for event in structure.events.values() for marker in structure.followed(event)))


def _hazards_and_markers(structure: Structure) -> list[Outcome]:
    return [*structure.events.values(), *linked_markers(structure)]


def constant(value: Any, n: int) -> Column:
    return to_column(pd.Series([value]), "values", from_file=False)[np.zeros(n, dtype=np.intp)]


def _first_values(subject: Indices, values: Column, n: int) -> Column:
    """Of rows sorted by subject and time."""
    row = np.full(n, -1)
    firsts = np.flatnonzero(np.diff(subject, prepend=-1))
    row[subject[firsts]] = firsts
    return pd.api.extensions.take(values, row, allow_fill=True)


def _at_start(cohort: Cohort, outcome: Outcome, name: str) -> Column:
    rows = (cohort.events | cohort.markers)[outcome.name]
    if name in rows.by_subject:
        return rows.by_subject[name]
    if isinstance(rows, FollowUp):
        return _first_values(rows.subject, rows.by_row[name], len(cohort.ids))
    return _first_values(rows.histories[name].subject, rows.histories[name].values, len(cohort.ids))


@dataclass(frozen=True)
class Population:
    ids: NDArray[Any]
    weights: Floats
    columns: dict[str, dict[str, Column]]  # by outcome: the events, and the markers that they follow
    origins: Floats  # where each subject's model starts

    @classmethod
    def fitted(cls, design: Design) -> "Population":
        structure = design.structure
        cohort = design.cohort
        columns = {
            outcome.name: {name: _at_start(cohort, outcome, name) for name in covariates_of(structure, outcome)}
            for outcome in _hazards_and_markers(structure)
        }
        for outcome, own in columns.items():
            for name in (name for name, column in own.items() if is_missing(column).any()):
                who = name_ids(cohort.ids, np.flatnonzero(is_missing(own[name])))
                raise DataError(f"{outcome}: the fit has no value of {name!r} for {who}. {_ONE_ROW}")
        return cls(cohort.ids, cohort.weights, columns, cohort.origins)

    @classmethod
    def read(cls, design: Design, subjects: Any, survey: Survey | None, rules: DataRules) -> "Population":
        structure = design.structure
        origin = design.synopsis.origin
        table = make_table(subjects, "subjects", structure.id)
        sources = in_model_terms(structure, Sources(match_ids([table], structure.id), [], [table], {}, structure.time))
        selection = Selection(structure, sources, rules.missing == "drop")
        columns = dict[str, dict[str, Column]]()
        if survey:
            drop_weightless(survey, selection)
        for outcome in _hazards_and_markers(structure):
            own = {
                name: sources.per_subject(outcome.name, name, _ONE_ROW) for name in covariates_of(structure, outcome)
            }
            for name, column in own.items():
                selection.drop_subjects(outcome, name, is_missing(column))
            columns[outcome.name] = own
        if not selection.kept.any():
            raise DataError(f"No subject is left. {' '.join(selection.notes)}")
        origins = read_entries(structure, sources) if origin is None else np.full(selection.n, origin)
        kept = cls(sources.ids, np.ones(selection.n), columns, origins).select(np.flatnonzero(selection.kept))
        if rules.check_units:
            planned = kept.at_origin(design).cohort
            check_new_ranges(structure, planned.markers | planned.events, kept.ids, design.synopsis)
        return replace(kept, weights=survey_sample(survey, selection).weights) if survey else kept

    @property
    def start(self) -> Floats:
        """When each subject's risk begins."""
        return np.maximum(self.origins, 0.0)

    def select(self, rows: Indices) -> "Population":
        columns = {outcome: {name: each[rows] for name, each in own.items()} for outcome, own in self.columns.items()}
        return Population(self.ids[rows], self.weights[rows], columns, self.origins[rows])

    def setting(self, name: str, by_outcome: dict[str, Column]) -> "Population":
        changed = {outcome: self.columns[outcome] | {name: column} for outcome, column in by_outcome.items()}
        return replace(self, columns=self.columns | changed)

    def _unmeasured(self, marker: Longitudinal) -> Measurements:
        nobody = np.empty(0, dtype=np.intp)
        nothing = np.empty(0)
        held = {name: constant(value, 0) for name, value in marker.hold.items()}
        return Measurements(nobody, nothing, nothing, nothing, [], held, self.columns[marker.name], {}, nobody)

    def _endless(self, structure: Structure, event: Event, start: Floats) -> FollowUp:
        n = len(start)
        never = np.zeros(len(start), dtype=bool)
        # As in the likelihood, only entering a state restarts a first clock.
        is_entered = event.states is not None and structure.is_entered(event.states[0])
        zero = start * (is_entered and event.clock == "reset")
        columns = self.columns[event.name]
        episodes = FollowUp(
            np.arange(n), start, np.full(n, np.inf), never, np.full(n, np.nan), zero, never, {}, columns
        )
        return episodes.on_timescale(event.timescale)

    def at_origin(self, design: Design) -> Newcomers:
        """Event-free, in the first state, and with nothing known of their random effects."""
        structure = design.structure
        n = len(self.ids)
        start = self.start
        markers = {marker.name: self._unmeasured(marker) for marker in linked_markers(structure)}
        ahead = {name: self._endless(structure, event, start) for name, event in structure.events.items()}
        state = np.full(n, structure.first_state, dtype=object)
        cohort = Cohort(
            self.ids, markers, ahead, origin=self.origins, first_state=state if structure.transitions else None
        )
        return Newcomers(cohort, ahead, start, start, state)


class Horizons(NamedTuple):
    """The times at which effects are wanted: on the model's clock, or counted from each subject's start."""

    values: Floats
    from_start: bool

    def of(self, people: Population) -> Floats:
        """On the model's clock, with shape (subjects, times)."""
        return np.asarray(self.values + self.from_start * people.start[:, None])
