"""A fitted cohort's covariates, visits and censoring, as the tables that a user could have given."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from jointmodels.analysis.simulation.event_tables import plain
from jointmodels.analysis.simulation.left_sides import invert, trial_columns
from jointmodels.data.columns import Column, Indices, differ
from jointmodels.data.episodes import STATE
from jointmodels.data.records import Cohort, FollowUp, Measurements
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names

CENSORING = "censoring_time"


def _followed(structure: Structure, cohort: Cohort) -> Indices:
    """Those with time at risk. Anyone censored at entry has no episode."""
    moving = [cohort.events[name].subject for name, event in structure.events.items() if event.states]
    groups = [cohort.events[name].subject for name, event in structure.events.items() if not event.states]
    followed = np.arange(len(cohort.ids))
    for subjects in groups + ([np.concatenate(moving)] if moving else []):
        followed = np.intersect1d(followed, subjects)
    return followed


def _stacked(structure: Structure, parts: list[tuple[Indices, Floats, dict[str, Column]]]) -> pd.DataFrame:
    """Rows that share a subject and a time become one, though repeats within a part stay apart."""
    keys = [structure.id, structure.time]
    frames = []
    for subject, time, columns in parts:
        frame = pd.DataFrame({structure.id: subject, structure.time: time} | columns)
        frames.append(frame.set_index([*keys, frame.groupby(keys).cumcount()]))
    return pd.concat(frames).groupby(level=[0, 1, 2]).first().droplevel(2).reset_index()


def _keyed(structure: Structure, cohort: Cohort, table: pd.DataFrame) -> pd.DataFrame:
    """From subjects' numbers to their ids."""
    table = table[table[structure.id].isin(_followed(structure, cohort))]
    return table.assign(**{structure.id: cohort.ids[table[structure.id].to_numpy()]})


def fitted_visits(structure: Structure, cohort: Cohort) -> pd.DataFrame | None:
    parts = []
    for name, rows in cohort.markers.items():
        marker = structure.markers[name]
        columns = rows.by_row | dict.fromkeys(marker.response_columns, rows.response)
        columns |= trial_columns(marker, rows.response, rows.trials)
        parts.append((rows.subject, rows.time, columns))
        parts += [(each.subject, each.time, {column: each.values}) for column, each in rows.histories.items()]
    return _keyed(structure, cohort, _stacked(structure, parts)) if parts else None


def draw_censoring(structure: Structure, cohort: Cohort, rng: Generator) -> Floats:
    """As observed; or after a terminal event, a later time from the Kaplan-Meier estimate of censoring."""
    n = len(cohort.ids)
    end = np.max([each.last(each.end, n) for each in cohort.events.values()], axis=0)
    entry = -np.max([each.last(-each.start, n) for each in cohort.events.values()], axis=0)
    # Without a terminal event, an only event's time also hides when follow-up would have ended.
    hidden = np.zeros(n, dtype=bool)
    for name, event in structure.events.items():
        episodes = cohort.events[name]
        if structure.is_terminal(event) or event.kind == "nonterminal":
            hidden[episodes.subject[episodes.happened & (episodes.end == end[episodes.subject])]] = True
    times, counts = np.unique(end[~hidden & np.isfinite(end)], return_counts=True)
    # An event tied with censoring comes first, and so was not at risk of it.
    staying = np.searchsorted(np.sort(entry), times) - np.searchsorted(np.sort(end[np.isfinite(end)]), times, "right")
    at_risk = np.maximum(staying, 0) + counts
    cumulative = np.append(0.0, np.cumsum(-np.log(np.maximum(1 - counts / at_risk, 1e-300))))
    target = cumulative[np.searchsorted(times, end)] + rng.exponential(size=n)
    return np.where(hidden, np.append(times, end.max())[np.searchsorted(cumulative[1:], target)], end)


def _event_rows(structure: Structure, event: Event, episodes: FollowUp) -> pd.DataFrame:
    """Without the splits that only the observed recurrences made."""
    is_new = (np.diff(episodes.subject, prepend=-1) > 0) | (episodes.start > np.roll(episodes.time, 1))
    for values in episodes.by_row.values():
        is_new[1:] |= differ(values[1:], values[:-1])
    columns = {structure.id: episodes.subject[is_new]} | {k: plain(v[is_new]) for k, v in episodes.by_row.items()}
    if (node := event.entry(structure.time)) is not None and column_names(node):
        columns |= invert(event.name, node, episodes.start[is_new])
    if "start" in event.left:
        columns |= invert(event.name, event.left["stop"], episodes.time[np.roll(is_new, -1)])
    return pd.DataFrame(columns)


def _state_rows(structure: Structure, cohort: Cohort) -> pd.DataFrame:
    """Each subject's entry and first state, and the changes of covariates."""
    parts = [
        (rows.subject, rows.start, rows.by_row | {STATE: np.full(len(rows.start), states[0], dtype=object)})
        for name, rows in cohort.events.items()
        if (states := structure.events[name].states)
    ]
    table = _stacked(structure, parts)
    # A transition's covariates are known only while it could happen.
    changing = [name for name in table if name not in (structure.id, structure.time, STATE)]
    for name in changing:
        table[name] = table.groupby(structure.id)[name].ffill().groupby(table[structure.id]).bfill()
    values = table[[structure.id, *changing]]
    return table[(values != values.shift()).any(axis="columns")]


def fitted_subjects(structure: Structure, cohort: Cohort, rng: Generator | None) -> Any:
    """With a generator, they have a column of censoring times."""
    shared: dict[str, Column] = {}
    outcomes: list[Measurements | FollowUp] = [*cohort.markers.values(), *cohort.events.values()]
    for rows in outcomes:
        shared |= rows.by_subject
    if rng is not None:
        shared[CENSORING] = draw_censoring(structure, cohort, rng)

    def completed(table: pd.DataFrame) -> pd.DataFrame:
        subject = table[structure.id].to_numpy()
        columns = {name: plain(values[subject]) for name, values in shared.items() if name not in table}
        return _keyed(structure, cohort, table.assign(**columns))

    states = _state_rows(structure, cohort) if structure.transitions else None
    tables = {
        name: completed(states if event.states else _event_rows(structure, event, cohort.events[name]))
        for name, event in structure.events.items()
    }
    return tables or completed(pd.DataFrame({structure.id: np.arange(len(cohort.ids))}))
