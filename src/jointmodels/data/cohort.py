"""From the user's tables to a cohort: which rows each outcome uses, and why others are refused."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data import checks, doubled, entry, units
from jointmodels.data.columns import Column, Indices, is_labels, is_missing, is_truth, label_text, sort_key
from jointmodels.data.courses import course_at_visits, covariate_course
from jointmodels.data.episodes import Flags, without_empty_episodes
from jointmodels.data.event_rows import event_rows, follow_up
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.records import Cohort, Floats, FollowUp, History, Measurements
from jointmodels.data.responses import marker_response, new_response
from jointmodels.data.selection import Learnt, Selection
from jointmodels.data.sources import Sources, collapse, gather, pad_markers
from jointmodels.data.survey import drop_weightless, survey_sample
from jointmodels.data.tables import Table
from jointmodels.data.time_copies import copy_key, copy_refusal, in_terms_of_time
from jointmodels.data.times import later
from jointmodels.errors import DataError, ModelError, counted, require_choice
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.survey import Survey
from jointmodels.spec.syntax import Name

_INSTANT = 1e-6  # as a share of the fitted follow-up


@dataclass(frozen=True)
class DataRules:
    missing: str = "error"
    after_event: str = "error"
    check_units: bool = True
    duplicates: str = "error"

    def __post_init__(self) -> None:
        require_choice("setting of missing=:", self.missing, ("error", "drop"))
        require_choice("setting of after_event=:", self.after_event, ("error", "drop", "keep"))
        require_choice("setting of duplicates=:", self.duplicates, ("error", "drop", "keep"))
        if not isinstance(self.check_units, bool):
            raise ModelError(f"check_units must be True or False, not {self.check_units!r}.")

    def overridden(self, **settings: Any) -> "DataRules":
        """With those of the settings that are not None."""
        return replace(self, **{name: value for name, value in settings.items() if value is not None})


def _admitting(column: Column, held: Any) -> Column:
    """New subjects need not have a visit at the label that hold= sets."""
    if is_truth(column) or not (is_labels(column) or isinstance(held, str)):
        return column
    if not is_labels(column):
        column = pd.Categorical(list(map(label_text, column)))
    return column if label_text(held) in column.categories else column.add_categories([label_text(held)])


def _row_order(subject: Indices, time: Floats, others: list[Column]) -> Indices:
    """By subject, time and then the other columns. One key settles all rows but those that nearly tie."""
    key = subject + np.nan_to_num(time / (np.nanmax(np.abs(time), initial=0.0) * 4 or 1.0), nan=0.5)
    order = np.arange(len(key)) if (key[1:] >= key[:-1]).all() else np.argsort(key)
    if len(ties := np.flatnonzero(np.diff(key[order]) == 0)):
        is_tied = np.zeros(len(key), dtype=bool)
        is_tied[ties] = is_tied[ties + 1] = True
        rows = np.sort(order[is_tied])
        order[is_tied] = rows[np.lexsort([sort_key(each)[rows] for each in reversed([subject, time, *others])])]
    return order


@dataclass
class _Visits:
    """A marker's columns on every row of its table, and the rows that it uses."""

    table: Table
    columns: dict[str, Column]
    used: Flags
    courses: dict[str, History]  # of covariates that change between an event's start-stop rows
    time: Floats = field(init=False)


class Assembler(Selection):
    """The markers' side of the selection."""

    def __init__(self, structure: Structure, sources: Sources, rules: DataRules, learnt: Learnt | None = None) -> None:
        super().__init__(structure, sources, rules.missing == "drop", learnt)
        self.rules = rules
        if structure.zero and sources.holders(structure.zero):
            zeros = sources.per_subject("zero", structure.zero, "")
            self.drop_subjects(structure.outcomes[0], structure.zero, is_missing(zeros))

    def drop_rows(self, marker: Longitudinal, visits: _Visits, name: str) -> None:
        if (lacking := visits.used & is_missing(visits.columns[name])).any():
            if self.rules.missing == "error":
                who = name_ids(self.sources.ids, visits.table.subject[lacking])
                raise DataError(
                    f"{marker.name}: {name!r} is missing for {who} ({visits.table.rows(lacking)}). Fill it in, "
                    "or pass missing='drop' to leave those rows out."
                )
            visits.used &= ~lacking
            self.notes.append(f"Dropped {counted(int(lacking.sum()), 'measurement')} of {marker.name} with no {name}.")

    def marker_columns(self, marker: Longitudinal) -> _Visits:
        table = self.sources.table_of(marker)
        names = [*marker.response_columns, self.structure.time, *self.covariates(marker), *marker.trial_columns]
        for submodel in marker.submodels:
            if self.sources.holders(submodel.name) and not self.learnt:
                raise DataError(
                    f"{submodel.name!r} is the name of a parameter's formula, and also of a column. Rename the "
                    f"column, or give {marker.name} another name=."
                )
        columns = {}
        courses = {}
        for name in names:
            if name in self.covariates(marker) and (course := covariate_course(self.structure, self.sources, name)):
                courses[name] = course
                columns[name] = course_at_visits(self.structure, self.sources, name, course, table)
            else:
                columns[name] = self.sources.per_visit(marker.name, name, table)
        return _Visits(table, columns, table.has_values(marker.response_columns), courses)

    def subject_values(self, marker: Longitudinal, visits: _Visits, name: str) -> tuple[Column, bool]:
        """A covariate's value for each subject, and whether it changes between visits."""
        if course := visits.courses.get(name):
            return collapse(course.values, course.subject, self.n)[0], True
        if name not in visits.table or any(name in table for table in self.sources.subjects):
            return self.sources.per_subject(marker.name, name, ""), False
        values, conflicts = collapse(visits.columns[name], visits.table.subject, self.n)
        if conflicts.any():
            timed = ~is_missing(visits.columns[self.structure.time])
            values = collapse(visits.columns[name][timed], visits.table.subject[timed], self.n)[0]
        return values, bool(conflicts.any())

    def require_trajectories(self, visits: dict[str, _Visits]) -> None:
        """Whoever needs a marker between visits needs its covariates, measured or not."""
        for outcome in self.structure.outcomes:
            needed = np.ones(self.n, dtype=bool)
            if isinstance(outcome, Longitudinal):
                own = visits[outcome.name]
                needed = np.bincount(own.table.subject[own.used], minlength=self.n) > 0
            for marker in self.structure.followed(outcome):
                for name in (name for name in self.covariates(marker) if name not in marker.hold):
                    values, changes = self.subject_values(marker, visits[marker.name], name)
                    advice = f"give it a value between visits with hold={{{name!r}: ...}}, " if changes else ""
                    self.drop_subjects(marker, name, needed & is_missing(values), advice)

    def with_time_at_risk(self, name: str, episodes: FollowUp) -> FollowUp:
        least = _INSTANT * self.learnt.synopsis.extents[name].elapsed[1] if self.learnt else None
        return without_empty_episodes(name, episodes, self.notes, least)

    def select_rows(self, marker: Longitudinal, visits: _Visits) -> None:
        table = visits.table
        clock = self.structure.time
        visits.used &= self.kept[table.subject]
        for name in (name for name in visits.columns if name == clock or name not in marker.response_columns):
            self.drop_rows(marker, visits, name)
        timed = ~is_missing(visits.columns[clock])
        visits.time = np.full(len(timed), np.nan)
        evaluator = self.evaluator(marker, {clock: visits.columns[clock]}, table.subject, timed)
        visits.time[timed] = evaluator.numbers(Name(clock))

    def check_units(self, visits: dict[str, _Visits], events: dict[str, FollowUp]) -> None:
        times = {name: each.time[each.used] for name, each in visits.items()}
        if self.learnt:
            units.check_new_units(self.structure, times, self.learnt.synopsis)
        else:
            units.check_units(self.structure, times, events)
            units.check_attained_ages(self.structure, events)

    def limit_to_follow_up(self, marker: Longitudinal, visits: _Visits, ends: Floats) -> None:
        late = visits.used & later(visits.time, ends[visits.table.subject])
        if not late.any():
            return
        count = counted(int(late.sum()), "measurement")
        if self.rules.after_event == "error":
            raise DataError(
                f"{marker.name}: {count} after a terminal event, for "
                f"{name_ids(self.sources.ids, visits.table.subject[late])} ({visits.table.rows(late)}). Pass "
                "after_event='drop' to leave them out, or after_event='keep' if measurement really went on."
            )
        if self.rules.after_event == "drop":
            visits.used &= ~late
        verb = "Dropped" if self.rules.after_event == "drop" else "Kept"
        self.notes.append(f"{verb} {count} of {marker.name} after a terminal event.")

    def measurements(self, marker: Longitudinal, visits: _Visits) -> Measurements:
        table = visits.table
        renumbered = np.cumsum(self.kept) - 1
        if not visits.used.any() and not self.learnt:
            raise DataError(f"{marker.name}: {table.name} has no usable value of {marker.response}.")
        by_subject = {}
        changing = []
        for name in self.covariates(marker):
            values, changes = self.subject_values(marker, visits, name)
            if changes or name in marker.hold:
                changing.append(name)
            else:
                by_subject[name] = values[self.kept]
        left_columns = marker.response_columns + marker.trial_columns
        order = _row_order(table.subject, visits.time, [visits.columns[name] for name in (*changing, *left_columns)])
        rows = order if visits.used.all() else order[visits.used[order]]
        evaluator = self.evaluator(marker, visits.columns, table.subject, rows)
        evaluator = replace(evaluator, locate=lambda chosen: table.rows(np.sort(rows[chosen])))
        checks.check_labels(marker, evaluator, self.sources)
        if self.rules.check_units and not self.learnt:
            units.check_limits(marker, evaluator)
        is_ordered = getattr(table.frame[marker.response_columns[0]].dtype, "ordered", False)
        response, trials, levels, labels, notes = (
            new_response(marker, evaluator, self.learnt.levels[marker.name])
            if self.learnt
            else marker_response(marker, evaluator, is_ordered)
        )

        histories = {}
        if marker.name in self.structure.needed_between_visits or self.learnt:
            for name in (name for name in changing if name not in marker.hold):
                if course := visits.courses.get(name):
                    at = np.flatnonzero(self.kept[course.subject])
                    histories[name] = History(renumbered[course.subject[at]], course.time[at], course.values[at])
                    continue
                known = ~is_missing(visits.columns[name]) & ~np.isnan(visits.time) & self.kept[table.subject]
                at = order[known[order]]
                histories[name] = History(renumbered[table.subject[at]], visits.time[at], visits.columns[name][at])
        if carried := [name for name in histories if name not in visits.courses]:
            self.notes.append(
                f"{marker.name}: between visits, the last value of {', '.join(carried)} is carried forward, "
                "and the first backward."
            )
        self.notes += notes
        by_row = {name: evaluator.columns[name] for name in changing}
        if self.learnt:
            by_row |= {name: _admitting(by_row[name], held) for name, held in marker.hold.items()}
        subject = renumbered[evaluator.subject]
        time = visits.time[rows]
        visit = rows * len(self.sources.visits) + [each is table for each in self.sources.visits].index(True)
        measured = Measurements(
            subject, time, response, trials, levels, by_row, by_subject, histories, visit, labels, evaluator.frozen
        )
        if not self.learnt:
            self.find_time_copies(marker, measured)
        return self.without_doubles(marker, measured, evaluator)

    def find_time_copies(self, marker: Longitudinal, rows: Measurements) -> None:
        """The fit is right unless it needs the marker between visits. What needs it there later is refused then."""
        clock = self.structure.time
        for name in (name for name in rows.by_row if name not in marker.hold):
            if expression := in_terms_of_time(name, rows, clock):
                if marker.name in self.structure.needed_between_visits:
                    raise DataError(copy_refusal(marker.name, name, expression, clock))
                rows.frozen[copy_key(name)] = expression

    def without_doubles(self, marker: Longitudinal, rows: Measurements, evaluator: Evaluator) -> Measurements:
        if self.rules.duplicates == "keep" or not (is_copy := doubled.copies(rows)).any():
            return rows
        count = counted(int(is_copy.sum()), "measurement")
        if self.rules.duplicates == "drop":
            self.notes.append(f"Dropped {count} of {marker.name} that repeated another exactly.")
            return rows.select(~is_copy)
        if doubled.are_doubled(rows, is_copy):
            raise evaluator.fail(
                f"{count} repeat another exactly, at the same {self.structure.time}, and would count twice",
                is_copy,
                "A join or a second append does this. Pass duplicates='drop' to count each once, or "
                "duplicates='keep' if they are separate measurements.",
            )
        return rows


def assemble_cohort(
    structure: Structure,
    visits: Any,
    subjects: Any,
    rules: DataRules,
    states: Any = None,
    survey: Survey | None = None,
    learnt: Learnt | None = None,
) -> Cohort:
    """With what a fit has `learnt`, these are other subjects, who need not be enough to fit the model."""
    sources = gather(structure, visits, subjects, states, learnt is not None)
    if learnt:
        pad_markers(structure, sources)
    assembler = Assembler(structure, sources, rules, learnt)
    if survey:
        drop_weightless(survey, assembler)
    marker_visits = {name: assembler.marker_columns(marker) for name, marker in structure.markers.items()}
    event_columns = {name: event_rows(assembler, event) for name, event in structure.events.items()}
    assembler.require_trajectories(marker_visits)
    if learnt and not assembler.kept.any():
        raise DataError(f"No subject is left. {' '.join(assembler.notes)}")
    if assembler.kept.sum() < 2 and not learnt:
        raise DataError(f"A model needs at least two subjects, but the data have {assembler.kept.sum()} usable.")
    ids = sources.ids[assembler.kept]

    events = {name: follow_up(assembler, event, event_columns[name]) for name, event in structure.events.items()}
    ends = np.full(len(sources.ids), np.inf)
    ends[assembler.kept] = checks.terminal_times(structure, events, ids)
    with_empty_episodes = events
    events = {name: assembler.with_time_at_risk(name, episodes) for name, episodes in events.items()}
    for name, marker in structure.markers.items():
        assembler.select_rows(marker, marker_visits[name])
    if rules.check_units:
        assembler.check_units(marker_visits, events)
    markers = {}
    for name, marker in structure.markers.items():
        assembler.limit_to_follow_up(marker, marker_visits[name], ends)
        markers[name] = assembler.measurements(marker, marker_visits[name])
    # A subject with no time at risk has an entry all the same.
    cohort = Cohort(ids, markers, with_empty_episodes, first_state=entry.first_states(structure, events, len(ids)))
    if learnt:
        origin = entry.entry_times(structure, cohort) if learnt.synopsis.origin is None else learnt.synopsis.origin
        if rules.check_units:
            units.check_new_ranges(structure, markers | events, ids, learnt.synopsis)
        return replace(cohort, events=events, notes=list(dict.fromkeys(assembler.notes)), origin=origin)
    checks.check_copies(markers)
    if rules.check_units:
        entry.check_entry_is_given(structure, cohort)
    cohort = replace(cohort, origin=entry.choose_origin(structure, cohort))
    entry.check_correctable(structure, cohort)
    assembler.notes += entry.origin_notes(structure, cohort)
    sample = survey_sample(survey, assembler) if survey else None
    return replace(cohort, events=events, notes=list(dict.fromkeys(assembler.notes)), survey=sample)
