"""Simulated events as the tables that their left sides read."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.simulation.courses import Courses, Occurrences
from jointmodels.analysis.simulation.left_sides import compared_label, invert, other_label
from jointmodels.analysis.simulation.study import Study
from jointmodels.data.columns import Column, Indices, is_truth
from jointmodels.data.episodes import STATE
from jointmodels.data.records import FollowUp, History, Measurements
from jointmodels.data.sources import collapse
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event
from jointmodels.spec.syntax import column_names


def plain(column: Column) -> Column:
    """Truth values as booleans."""
    return np.asarray(column) if is_truth(column) else column


def _people(study: Study) -> pd.DataFrame:
    """A row for each subject, with every column that is constant and is not simulated."""
    structure = study.structure
    sources = study.sources
    n = len(study.cohort.ids)
    columns: dict[str, Any] = {structure.id: sources.ids}
    simulated = {name for outcome in structure.outcomes for name in outcome.response_columns}
    simulated |= {structure.time, STATE} if structure.transitions else set()
    for table in sources.subjects:
        first = np.unique(table.subject, return_index=True)[1]
        for name in (name for name in table.frame.columns if name not in simulated and name not in columns):
            if not collapse(table.series(name).factorize()[0].astype(float), table.subject, n)[1].any():
                columns[name] = table.frame[name].array[first]
    # A subject may be left without any visit, so covariates from there are repeated here.
    outcomes: list[Measurements | FollowUp] = [*study.cohort.markers.values(), *study.cohort.events.values()]
    for rows in outcomes:
        columns |= {name: plain(values) for name, values in rows.by_subject.items() if name not in columns}
    return pd.DataFrame(columns)


def _times(event: Event, **by_role: Floats) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for role, time in by_role.items():
        if role in event.left and column_names(event.left[role]):
            columns |= invert(event.name, event.left[role], time)
    return columns


def _episode_at(episodes: FollowUp, subject: Indices, time: Floats) -> Indices:
    return np.asarray(History(episodes.subject, episodes.start, np.arange(len(episodes.start))).at(subject, time))


def _surv_columns(event: Event, episodes: FollowUp, found: Occurrences, end: Floats) -> tuple[Indices, dict[str, Any]]:
    """Episodes, split at recurrences and cut at the end. A status label is left empty where it does not hold."""
    end = end.copy()
    if event.kind != "recurrent":
        end[found.subject] = found.time
    # Complex numbers sort by their real part and then their imaginary part.
    events = found.subject + 1j * found.time
    starts = np.unique(np.concatenate([episodes.subject + 1j * episodes.start, events]))
    subject = starts.real.astype(np.intp)
    start = starts.imag
    episode = _episode_at(episodes, subject, start)
    following = np.where(np.diff(subject, append=-1) == 0, np.roll(start, -1), np.inf)
    stop = np.min([episodes.time[episode], following, end[subject]], axis=0)
    kept = (start < stop) | (np.diff(subject, prepend=-1) > 0)
    subject = subject[kept]
    episode = episode[kept]
    start = np.minimum(start, stop)[kept]
    stop = stop[kept]
    happened = np.isin(subject + 1j * stop, events)
    columns = _times(event, start=start, stop=stop)
    if compared := compared_label(event.left["event"]):
        columns[compared[0]] = np.where(happened, np.array(compared[1], dtype=object), np.array(None))
    else:
        columns |= invert(event.name, event.left["event"], happened.astype(int))
    return subject, columns | {name: plain(values[episode]) for name, values in episodes.by_row.items()}


def _interval_columns(study: Study, event: Event, found: Occurrences, end: Floats) -> tuple[Indices, dict[str, Any]]:
    """The event is looked for at entry, at each visit, and when follow-up for it would end."""
    everyone = np.arange(len(end))
    entry = np.minimum(study.cohort.events[event.name].start, end)
    last = study.censoring if event.kind == "terminal" else end
    visitor = study.sources.visits[0].subject
    time = study.visit_time
    inside = (entry[visitor] < time) & (time < last[visitor])
    looks = np.sort(np.concatenate([everyone + 1j * entry, (visitor + 1j * time)[inside], everyone + 1j * last]))
    after = np.searchsorted(looks, found.subject + 1j * found.time)
    left = last.copy()
    right = np.full(len(end), np.nan)
    left[found.subject] = looks.imag[after - 1]
    right[found.subject] = looks.imag[after]
    return everyone, _times(event, entry=entry, left=left, right=right)


def _merged(tables: list[pd.DataFrame], labelled: set[str]) -> pd.DataFrame | None:
    """One table, if all have the same rows and no two claim a cell differently."""
    merged = tables[0].copy()
    for table in tables[1:]:
        if len(table) != len(merged):
            return None
        for name in table:
            if name not in merged:
                merged[name] = table[name]
            elif name in labelled and not (merged[name].notna() & table[name].notna()).any():
                merged[name] = merged[name].where(merged[name].notna(), table[name])
            elif not merged[name].equals(table[name]):
                return None
    return merged


def subject_tables(study: Study, courses: Courses) -> pd.DataFrame | dict[str, pd.DataFrame]:
    people = _people(study)
    tables = {}
    labels = dict[str, list[Any]]()
    for name, event in study.structure.events.items():
        if event.states:
            continue
        if "left" in event.left:
            subject, columns = _interval_columns(study, event, courses.events[name], courses.end)
        else:
            subject, columns = _surv_columns(event, study.cohort.events[name], courses.events[name], courses.end)
            if compared := compared_label(event.left["event"]):
                labels.setdefault(compared[0], []).append(compared[1])
        tables[name] = people.iloc[subject].reset_index(drop=True).assign(**columns)

    def finished(table: pd.DataFrame) -> pd.DataFrame:
        for name in labels.keys() & set(table.columns):
            other = other_label(labels[name], "censored")
            table[name] = [other if pd.isna(label) else label for label in table[name].tolist()]
        return table

    merged = _merged(list(tables.values()), set(labels)) if tables else people
    return {name: finished(table) for name, table in tables.items()} if merged is None else finished(merged)


def state_table(study: Study, courses: Courses) -> pd.DataFrame:
    """A row at entry, at each change of state or covariate, and at the end."""
    structure = study.structure
    everyone = np.arange(len(courses.end))
    targets = {name: event.states[1] for name, event in structure.events.items() if event.states}
    planned = [study.cohort.events[name] for name in targets]
    entry = planned[0].start[np.diff(planned[0].subject, prepend=-1) > 0]
    changes = np.concatenate(
        [everyone + 1j * entry, *(s + 1j * t for s, t in map(courses.events.__getitem__, targets))]
    )
    states = np.concatenate(
        [study.cohort.first_state, *([to] * len(courses.events[name].time) for name, to in targets.items())]
    )
    order = np.argsort(changes)
    history = History(changes.real[order].astype(np.intp), changes.imag[order], states[order])
    rows = np.unique(
        np.concatenate([changes, everyone + 1j * courses.end, *(e.subject + 1j * e.start for e in planned)])
    )
    rows = rows[rows.imag <= courses.end[rows.real.astype(np.intp)]]
    subject = rows.real.astype(np.intp)
    time = rows.imag
    columns = {structure.id: study.cohort.ids[subject], structure.time: time, STATE: history.at(subject, time)}
    for episodes in planned:
        columns |= {
            name: plain(values[_episode_at(episodes, subject, time)]) for name, values in episodes.by_row.items()
        }
    return pd.DataFrame(columns)
