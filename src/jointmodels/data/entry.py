"""When each subject enters the study, and where their model starts."""

from collections.abc import Mapping

import numpy as np

from jointmodels.data.columns import Column, Indices, is_missing
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.records import Cohort, Floats, FollowUp, Measurements
from jointmodels.data.sources import Sources
from jointmodels.data.times import later
from jointmodels.errors import DataError, counted
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name, as_typed, column_names

# Follow-up that ends for nobody within this share of the longest was not counted from its start.
_EMPTY_SHARE = 0.9
_MOST_UNSEEN = 0.2


def earliest(subject: Indices, time: Floats, n: int) -> Floats:
    """Each subject's first time, or NaN."""
    first = np.full(n, np.nan)
    np.fmin.at(first, subject, time)
    return first


def entry_events(structure: Structure) -> list[Event]:
    """Those that say when a subject enters: the ones that they must have survived, if there are any."""
    events = list(structure.events.values())
    return [event for event in events if event.kind == "terminal"] or events


def _first_visits(markers: Mapping[str, Measurements], n: int) -> Floats:
    return np.fmin.reduce([np.full(n, np.nan), *(earliest(rows.subject, rows.time, n) for rows in markers.values())])


def entry_times(structure: Structure, cohort: Cohort) -> Floats:
    """When each subject is first at risk. One who never is, as in a model without events, enters at a first visit."""
    n = len(cohort.ids)
    followed = [cohort.events[event.name] for event in entry_events(structure)]
    entry = np.fmin.reduce([np.full(n, np.nan), *(earliest(each.subject, each.start, n) for each in followed)])
    if np.isnan(entry).any():
        entry = np.where(np.isnan(entry), _first_visits(cohort.markers, n), entry)
    return np.where(np.isnan(entry), np.nan_to_num(np.fmin.reduce(entry)), entry)


def first_states(structure: Structure, events: Mapping[str, FollowUp], n: int) -> Column:
    """Each subject's state at entry, or None in a model without states."""
    if not structure.transitions:
        return None
    state = np.full(n, structure.first_state, dtype=object)
    since = np.full(n, np.inf)
    for name, event in structure.events.items():
        if event.states:
            start = earliest(events[name].subject, events[name].start, n)
            state[start < since] = event.states[0]
            since = np.fmin(since, start)
    return state


def _is_mostly_before(first_visit: Floats, end: Floats) -> bool:
    """Whether over half of the subjects' time passes before they are first seen, as with age as time."""
    is_seen = ~np.isnan(first_visit)
    return bool(2 * first_visit[is_seen].sum() > end[is_seen].sum() > 0)


def _starts_at_zero(cohort: Cohort) -> bool:
    """Whether the visits of a model without events are on study time."""
    n = len(cohort.ids)
    first = _first_visits(cohort.markers, n)
    last = -np.fmin.reduce([earliest(rows.subject, -rows.time, n) for rows in cohort.markers.values()])
    return bool(np.nanmin(first) <= 0) or not _is_mostly_before(first, last)


def choose_origin(structure: Structure, cohort: Cohort) -> float | Floats:
    """One time, if the user asked for one or everyone enters together; and otherwise each subject's entry."""
    if isinstance(structure.origin, float):
        return structure.origin
    if not structure.events and (structure.has_common_origin or _starts_at_zero(cohort)):
        return 0.0
    entry = entry_times(structure, cohort)
    if not structure.has_common_origin and later(entry.max(), entry.min()):
        return entry
    return float(entry.min())


def origin_notes(structure: Structure, cohort: Cohort) -> list[str]:
    if isinstance(cohort.origin, np.ndarray):
        return [f"Each subject's model starts at their own {'entry' if structure.events else 'first visit'}."]
    late = [episodes.subject[episodes.late_entries(cohort.origins)] for episodes in cohort.events.values()]
    n_late = len(np.unique(np.concatenate([[], *late])))
    notes = [f"Delayed entry: {counted(n_late, 'subject')} entered after the origin."] if n_late else []
    if n_late or any(each.uses_origin for outcome in structure.predicted for each in outcome.right.plain_terms):
        notes.append(f"The time origin is {structure.time} {cohort.origin:g}.")
    return notes


def check_correctable(structure: Structure, cohort: Cohort) -> None:
    """The correction divides by the chance of no move before entry, so nothing may lead into the first state."""
    if not structure.has_common_origin or cohort.first_state is None:
        return
    if not any(event.right.plain_terms or event.right.random for event in entry_events(structure)):
        return  # Without random effects in the hazards, there is nothing to correct.
    is_late = later(entry_times(structure, cohort), np.maximum(cohort.origins, 0.0))
    for state in filter(structure.is_entered, sorted(set(cohort.first_state[is_late]))):
        who = name_ids(cohort.ids, np.flatnonzero(is_late & (cohort.first_state == state)))
        raise DataError(
            f"origin={structure.origin!r} asks for a correction for delayed entry, which cannot be made for {who}: "
            f"they enter late in the state {state!r}, which other states lead to, so their path to it is unknown. "
            "Leave origin= out, and each subject's model starts at their own entry, in their own state."
        )


def check_entry_is_given(structure: Structure, cohort: Cohort) -> None:
    """With age or calendar years as time, a left side without an entry puts everyone at risk from year 0."""
    n = len(cohort.ids)
    first_visit = _first_visits(cohort.markers, n)
    for name, event in structure.events.items():
        episodes = cohort.events[name]
        if event.entry(structure.time) is not None:
            continue
        end = episodes.last(episodes.end, n).clip(0)
        # Those who had the event before a first visit would show that people were followed from 0.
        is_all_seen = np.isnan(first_visit).mean() < _MOST_UNSEEN
        if is_all_seen and np.nanmin(first_visit) > 0 and _is_mostly_before(first_visit, end):
            evidence = f"the typical subject is first seen at {structure.time} {np.nanmedian(first_visit):.4g}"
        elif episodes.end.min() > _EMPTY_SHARE * episodes.end.max():
            evidence = f"nobody's follow-up ends before {episodes.end.min():.4g}"
        else:
            continue
        given = ", ".join(map(as_typed, event.left.values()))
        form = f"Interval({given}, entry=entry)" if "left" in event.left else f"Surv(entry, {given})"
        raise DataError(
            f"{name}: {event.response} puts everyone at risk from time 0, but {evidence}. With age or calendar time "
            f"as the clock, say when each subject entered, as in Surv(entry, exit, event): here {form}. If everyone "
            "really was followed from 0, pass check_units=False."
        )


def read_entries(structure: Structure, sources: Sources) -> Floats:
    """From a table with a row for each subject: the columns that gave the fit its entries, or one named `entry`."""
    nodes = [node for event in entry_events(structure) if (node := event.entry(structure.time))]
    nodes = [node for node in nodes if all(map(sources.holders, column_names(node)))] or [Name("entry")]
    if not all(map(sources.holders, names := column_names(*nodes))):
        raise DataError(
            "Each subject's model starts at their own entry, so subjects= needs the column that the fit read it "
            "from, or one named 'entry'."
        )
    columns = {name: sources.per_subject("entry", name, "Give one row for each subject.") for name in names}
    evaluator = Evaluator("subjects", columns, np.arange(len(sources.ids)), sources.ids, {})
    for name, column in columns.items():
        if is_missing(column).any():
            raise evaluator.fail(f"the entry {name!r} is missing", is_missing(column))
    return np.asarray(np.min([evaluator.numbers(node) for node in nodes], axis=0))
