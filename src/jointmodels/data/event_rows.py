"""Gathering an event's columns from the tables, and its episodes from those."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointmodels.data import checks
from jointmodels.data.columns import Column, Indices, as_numbers, is_missing
from jointmodels.data.episodes import STATE, Flags, make_follow_up, state_labels
from jointmodels.data.records import FollowUp
from jointmodels.data.selection import Selection
from jointmodels.data.sources import collapse
from jointmodels.spec.outcomes import Event
from jointmodels.spec.syntax import Name, as_typed, column_names

_ONE_FOLLOW_UP = "An event has one follow-up time and one status for each subject, or start-stop rows."


class EventRows(NamedTuple):
    subject: Indices
    columns: dict[str, Column]
    by_subject: dict[str, Column]  # the covariates that have one value for each subject


def _subjects_of(selection: Selection, rows: EventRows, chosen: Flags) -> Flags:
    return np.bincount(rows.subject[chosen], minlength=selection.n) > 0


def _at_risk(selection: Selection, event: Event, rows: EventRows) -> Flags:
    """The rows whose covariates matter. A row of states must begin some time in the state that the event leaves."""
    if not event.states:
        return np.ones(len(rows.subject), dtype=bool)
    time = as_numbers(rows.columns[selection.structure.time])[0]
    last = collapse(time, rows.subject, selection.n)[0]
    return np.asarray((state_labels(rows.columns[STATE]) == event.states[0]) & (time < last[rows.subject]))


def event_rows(selection: Selection, event: Event) -> EventRows:
    sources = selection.sources
    table = selection.sources.episode_table(event)
    rows = EventRows(np.arange(selection.n) if table is None else table.subject, {}, {})
    own = [selection.structure.time, STATE] if event.states else event.response_columns
    open_ended = column_names(*(event.left[end] for end in ("left", "right") if end in event.left))
    for name in own:
        if table is not None and (name in table or event.states):
            rows.columns[name] = table.column(name)
        else:
            rows.columns[name] = sources.per_subject(event.name, name, _ONE_FOLLOW_UP)[rows.subject]
        if name not in open_ended:
            missing = is_missing(rows.columns[name])
            lacking = _subjects_of(selection, rows, missing) | ~_subjects_of(selection, rows, ~missing)
            selection.drop_subjects(event, name, lacking)
    if open_ended:
        lacking = np.all([is_missing(rows.columns[name]) for name in open_ended], axis=0)
        selection.drop_subjects(event, " and ".join(open_ended), lacking)

    at_risk = _at_risk(selection, event, rows)
    for name in selection.covariates(event):
        if table is not None and name in table:
            rows.columns[name] = table.column(name)
        if name not in rows.columns or not collapse(rows.columns[name], rows.subject, selection.n)[1].any():
            advice = (
                "An event's covariates take one value for each subject. Model it as a Longitudinal outcome and "
                f"use value({as_typed(name)}), or give start-stop rows."
            )
            rows.by_subject[name] = sources.per_subject(event.name, name, advice)
            rows.columns.setdefault(name, rows.by_subject[name][rows.subject])
        selection.drop_subjects(event, name, _subjects_of(selection, rows, at_risk & is_missing(rows.columns[name])))
    return rows


def follow_up(selection: Selection, event: Event, rows: EventRows) -> FollowUp:
    kept = selection.kept
    evaluator = selection.evaluator(event, rows.columns, rows.subject, kept[rows.subject])
    checks.check_labels(event, evaluator, selection.sources)
    # Those never at risk of a transition may lack its covariates, which then go with the episodes.
    by_subject = {name: values[kept] for name, values in rows.by_subject.items() if not is_missing(values[kept]).any()}
    changing = [name for name in selection.covariates(event) if name not in by_subject]
    episodes = make_follow_up(selection.structure, event, evaluator, changing, selection.notes)
    if event.timescale:
        evaluator.numbers(Name(event.timescale))  # This refuses text.
    episodes = replace(episodes, subject=(np.cumsum(kept) - 1)[episodes.subject], by_subject=by_subject)
    episodes = episodes.on_timescale(event.timescale)
    checks.check_timescale(event, episodes, selection.sources.ids[kept])
    return episodes
