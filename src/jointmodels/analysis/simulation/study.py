"""The user's schedule, covariates and censoring, as the cohort that would be seen if no event happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.columns import Column, Indices, is_missing, label_text
from jointmodels.data.courses import course_at_visits, covariate_course
from jointmodels.data.entry import check_correctable, choose_origin, entry_times
from jointmodels.data.episodes import STATE
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.records import Cohort, FollowUp, History, Measurements
from jointmodels.data.responses import read_trials
from jointmodels.data.sources import Sources, collapse, in_model_terms
from jointmodels.data.synopsis import Synopsis
from jointmodels.data.tables import Table, make_table, match_ids
from jointmodels.data.times import later
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, require_choice
from jointmodels.spec.arguments import is_number
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name, Node, column_names


@dataclass(frozen=True)
class Study:
    structure: Structure
    sources: Sources
    cohort: Cohort  # its responses are zeros, and its episodes run to censoring
    censoring: Floats
    visit_time: Floats  # of each row of the visits, or NaN for one that cannot take place
    measured: dict[str, Indices]  # each marker's rows of the visits


def needs_visits(structure: Structure) -> bool:
    return bool(structure.markers) or any("left" in event.left for event in structure.events.values())


def _is_list_of_times(visits: Any) -> bool:
    if isinstance(visits, list | tuple):
        return all(isinstance(time, Number) for time in visits)
    return isinstance(visits, range | np.ndarray | pd.Series)


def _sources(structure: Structure, visits: Any, subjects: Any) -> Sources:
    id = structure.id
    is_shared = _is_list_of_times(visits)
    if (visits is None) == needs_visits(structure):
        raise ModelError(
            "simulate() needs visits=: a list of times, or a table of ids and times."
            if visits is None
            else "This model has no longitudinal outcome or Interval(), so it takes no visits=."
        )
    if isinstance(subjects, Number):
        if not isinstance(subjects, Integral) or isinstance(subjects, bool) or int(subjects) < 1:
            raise ModelError(f"subjects must be a table or a whole number above zero, not {subjects!r}.")
        subjects = pd.DataFrame({id: np.arange(1, int(subjects) + 1)})
    by_event = {}
    if isinstance(subjects, Mapping):
        for name, table in subjects.items():
            require_choice("event in subjects=:", name, structure.events)
            by_event[name] = make_table(table, f"subjects[{name!r}]", id)
        people = list(by_event.values())
    else:
        people = [] if subjects is None else [make_table(subjects, "subjects", id)]
    schedule = [] if visits is None or is_shared else [make_table(visits, "visits", id)]
    if not people and not schedule:
        raise ModelError("simulate() needs subjects=: a number, or a table of ids and covariates.")
    ids = match_ids([*people, *schedule], id)
    for table in people:
        if len(lacking := np.setdiff1d(np.arange(len(ids)), table.subject)):
            raise DataError(f"{table.name} has no row for {name_ids(ids, lacking)}.")
    if is_shared:
        times = np.sort(checked_numbers("visits", visits))
        frame = pd.DataFrame({id: np.repeat(ids, len(times)), structure.time: np.tile(times, len(ids))})
        schedule = [Table("visits", frame)]
        schedule[0].subject = np.repeat(np.arange(len(ids)), len(times))
    return Sources(ids, schedule, people, by_event, structure.time)


def _numbers(sources: Sources, table: Table, node: Node) -> Floats:
    columns = {name: table.column(name) for name in column_names(node)}
    return Evaluator(table.name, columns, table.subject, sources.ids, {}).numbers(node)


def _censoring(structure: Structure, sources: Sources, censoring: Any) -> Floats:
    if isinstance(censoring, str):
        if not (tables := sources.holders(censoring)):
            (sources.subjects or sources.visits)[0].series(censoring)  # raises, with the nearest name
        ends = _numbers(sources, tables[0], Name(censoring))
        return np.asarray(collapse(ends, tables[0].subject, len(sources.ids))[0])  # the largest of each subject's
    if censoring is None and not structure.events:
        return np.full(len(sources.ids), np.inf)
    if isinstance(censoring, bool) or not is_number(censoring):
        raise ModelError(f"censoring must be the time at which follow-up ends, or a column of them, not {censoring!r}.")
    return np.full(len(sources.ids), float(censoring))


def _covariates(structure: Structure, outcome: Outcome) -> list[str]:
    names = sorted(set(outcome.covariates) - {structure.time})
    for marker in structure.markers.values():
        for name in set(names) & set(marker.response_columns):
            raise ModelError(f"{outcome.name}: cannot simulate with the outcome {name!r} as a covariate; use value().")
    return names


def _complete(sources: Sources, outcome: Outcome, name: str, column: Column, subject: Indices) -> Column:
    if (gaps := is_missing(column)).any():
        raise DataError(f"{outcome.name}: {name!r} is missing for {name_ids(sources.ids, subject[gaps])}.")
    return column


def _episodes(structure: Structure, sources: Sources, event: Event, censoring: Floats) -> FollowUp:
    """Each row lasts until its stop, or the next row's start. The last lasts until censoring."""
    n = len(sources.ids)
    node = event.entry(structure.time)
    table = None
    own = [sources.by_event[event.name]] if event.name in sources.by_event else sources.subjects
    if node is not None:
        table = next((each for each in own if all(name in each for name in column_names(node))), None)
    subject = np.arange(n)
    rows = np.arange(n)
    start: Floats = np.zeros(n)
    if node is not None and table is not None:
        start = _numbers(sources, table, node)
        rows = np.lexsort([start, table.subject])
        subject = table.subject[rows]
        start = start[rows]
    is_first = np.diff(subject, prepend=-1) > 0
    is_last = np.diff(subject, append=n) > 0
    stop = following = np.roll(start, -1)
    if table is not None and not is_last.all():
        if "left" in event.left:
            raise DataError(f"{event.name}: {event.response} takes one row of {table.name} for each subject.")
        if "stop" in event.left and all(name in table for name in column_names(event.left["stop"])):
            stop = _numbers(sources, table, event.left["stop"])[rows]
    for problem, bad in (
        ("the entry time is negative", start < 0),
        ("the start-stop rows overlap, or are reversed", ~is_last & (later(stop, following) | (stop <= start))),
        ("censoring is not after entry", is_first & ~(censoring[subject] > start)),
    ):
        if bad.any():
            raise DataError(f"{event.name}: {problem}, for {name_ids(sources.ids, subject[bad])}.")
    stop = np.minimum(np.where(is_last, np.inf, np.minimum(stop, following)), censoring[subject])
    by_row = {}
    by_subject = {}
    for name in _covariates(structure, event):
        if table is not None and name in table and collapse(table.column(name), table.subject, n)[1].any():
            by_row[name] = _complete(sources, event, name, table.column(name)[rows], subject)
        else:
            values = sources.per_subject(event.name, name, "A covariate that changes needs start-stop rows.")
            by_subject[name] = _complete(sources, event, name, values, np.arange(n))
    nothing = np.zeros(len(start))
    can_truncate = is_first & (event.kind == "terminal")
    episodes = FollowUp(subject, start, stop, nothing > 0, nothing + np.nan, nothing, can_truncate, by_row, by_subject)
    return episodes.select(stop > start).on_timescale(event.timescale)


def _first_states(structure: Structure, sources: Sources) -> Column:
    """From each subject's earliest row; or else the first state declared that no transition enters."""
    if not (pairs := [event.states for event in structure.events.values() if event.states]):
        return None
    table = next((table for table in sources.subjects if STATE in table), None)
    if table is None:
        return np.full(len(sources.ids), structure.first_state, dtype=object)
    time = _numbers(sources, table, Name(structure.time)) if structure.time in table else np.zeros(len(table.subject))
    rows = np.lexsort([time, table.subject])
    rows = rows[np.diff(table.subject[rows], prepend=-1) > 0]
    states = np.array([label_text(state) for state in table.column(STATE)[rows]], dtype=object)
    for state in sorted(set(states)):
        require_choice("first state", state, dict.fromkeys(source for source, _ in pairs))
    return states


def _measurements(
    structure: Structure, sources: Sources, marker: Longitudinal, time: Floats, levels: list[str]
) -> tuple[Measurements, Indices]:
    table = sources.visits[0]
    n = len(sources.ids)
    order = np.lexsort([time, table.subject])
    order = order[~np.isnan(time[order])]
    rows = order[table.has_values([name for name in marker.response_columns if name in table])[order]]
    if not len(rows):
        raise DataError(f"{marker.name}: no visit during follow-up measures it.")
    subject = table.subject[rows]
    is_followed = marker.name in structure.needed_between_visits
    needed = np.arange(n) if is_followed else subject
    by_row = {}
    by_subject = {}
    histories = {}
    for name in _covariates(structure, marker):
        if course := covariate_course(structure, sources, name):
            by_row[name] = course_at_visits(structure, sources, name, course, table)[rows]
            histories[name] = course
            continue
        column = sources.per_visit(marker.name, name, table)
        if name in marker.hold or collapse(column, table.subject, n)[1].any():
            by_row[name] = _complete(sources, marker, name, column[rows], subject)
            if is_followed and name not in marker.hold:
                known = order[~is_missing(column)[order]]
                _complete(sources, marker, name, collapse(column[known], table.subject[known], n)[0], needed)
                histories[name] = History(table.subject[known], time[known], column[known])
        else:
            by_subject[name] = sources.per_subject(marker.name, name, "")
            _complete(sources, marker, name, by_subject[name][needed], needed)
    counts = {name: sources.per_visit(marker.name, name, table)[rows] for name in marker.trial_columns}
    trials = read_trials(marker, Evaluator(marker.name, counts, subject, sources.ids, {}))
    return Measurements(
        subject, time[rows], np.zeros(len(rows)), trials, levels, by_row, by_subject, histories, rows
    ), rows


def plan_study(
    structure: Structure,
    visits: Any,
    subjects: Any,
    censoring: Any,
    levels: Mapping[str, list[str]],
    fitted: Synopsis | None = None,
) -> Study:
    """With the synopsis of a fit, the model starts where that fit's did."""
    sources = in_model_terms(structure, _sources(structure, visits, subjects), times=[censoring])
    ends = _censoring(structure, sources, censoring)
    events = {name: _episodes(structure, sources, event, ends) for name, event in structure.events.items()}
    entries = [each.start[np.diff(each.subject, prepend=-1) > 0] for each in events.values()]
    time: Floats = np.empty(0)
    for table in sources.visits:
        time = _numbers(sources, table, Name(structure.time))
        if entries and _is_list_of_times(visits):
            entry = np.min(entries, axis=0)[table.subject]
            time = np.where(later(entry, time) & (entry > 0), np.nan, time)
    markers = {}
    measured = {}
    for name, marker in structure.markers.items():
        markers[name], measured[name] = _measurements(structure, sources, marker, time, levels.get(name, []))
    cohort = Cohort(sources.ids, markers, events, first_state=_first_states(structure, sources))
    if fitted is None:
        cohort = replace(cohort, origin=choose_origin(structure, cohort))
        check_correctable(structure, cohort)
    else:
        cohort = replace(cohort, origin=entry_times(structure, cohort) if fitted.origin is None else fitted.origin)
    return Study(structure, sources, cohort, ends, time, measured)
