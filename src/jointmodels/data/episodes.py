"""An event's rows as episodes at risk, from any of its left sides."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import Column, Indices, as_numbers, differ, is_labels, is_missing, is_truth, label_text
from jointmodels.data.expressions import Evaluator
from jointmodels.data.records import Floats, FollowUp
from jointmodels.data.rounding import LEAST_SHARING
from jointmodels.data.times import later, same_time
from jointmodels.errors import DataError, counted, first_few, suggestion
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name, Node, as_typed, column_names

STATE = "state"
_MOST_STATUS_LABELS = 20  # More than this are numbers or free text, and may be single subjects' values.
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class _Spans:
    rows: Indices  # of the evaluator
    start: Floats
    stop: Floats
    happened: Flags
    upper: Floats
    zero: Floats
    from_origin: Flags  # whether the subject has been at risk since the origin, had they been seen

    def __getitem__(self, which: Indices | Flags) -> "_Spans":
        return _Spans(*(values[which] for values in vars(self).values()))


def _spans(start: Floats, stop: Floats, happened: Flags, upper: Floats | None = None) -> _Spans:
    n = len(start)
    upper = np.full(n, np.nan) if upper is None else upper
    return _Spans(np.arange(n), start, stop, happened, upper, np.zeros(n), np.ones(n, dtype=bool))


def _times(evaluator: Evaluator, node: Node | None) -> Floats:
    if node is None:
        return np.zeros(len(evaluator.subject))
    time = evaluator.numbers(node)
    if (is_negative := later(0.0, time)).any():
        raise evaluator.fail(f"the follow-up {node} is negative", is_negative)
    return np.where(later(time, 0.0), time, 0.0)


def _status(event: Event, evaluator: Evaluator) -> Flags:
    node = event.left["event"]
    status = evaluator.value(node)
    numbers, is_text = as_numbers(status if is_labels(status) else evaluator.numbers(node))
    if not is_truth(status) and not np.isin(numbers, (0, 1)).all():
        codes = sorted(set(np.asarray(status) if is_text.any() else numbers))
        shown = [repr(code) if is_text.any() else label_text(code) for code in codes]
        times = ", ".join(as_typed(time) for role, time in event.left.items() if role != "event")
        raise DataError(
            f"{event.name}: the status {node} must be 0/1 or true/false, but holds {first_few(shown)}. "
            f"Say which value is the event, as in Surv({times}, {as_typed(node)} == {shown[-1]})."
        )
    return np.asarray(numbers == 1)


def _open_ended(evaluator: Evaluator, node: Node, infinity: float) -> Floats:
    """NaN where a column is empty, or holds the infinity on this end's own side."""
    known = np.ones(len(evaluator.subject), dtype=bool)
    for name in column_names(node):
        column = evaluator.columns[name]
        known &= ~is_missing(column) & (as_numbers(column)[0] != infinity)
    times = np.full(len(known), np.nan)
    if known.any():
        columns = {name: evaluator.columns[name][known] for name in column_names(node)}
        times[known] = _times(replace(evaluator, columns=columns, subject=evaluator.subject[known]), node)
    return times


def _interval_spans(event: Event, evaluator: Evaluator) -> _Spans:
    entry = _times(evaluator, event.left.get("entry"))
    left = _open_ended(evaluator, event.left["left"], -np.inf)
    right = _open_ended(evaluator, event.left["right"], np.inf)
    if (unknown := np.isnan(left) & np.isnan(right)).any():
        raise evaluator.fail(f"neither end of {event.response} is a finite time", unknown)
    if (reversed_ := later(left, right)).any():
        raise evaluator.fail(
            f"the interval is reversed: {event.left['left']} is after {event.left['right']}", reversed_
        )
    left = np.where(left > 0, left, entry)
    if (early := later(entry, left) | later(entry, right)).any():
        raise evaluator.fail(f"the interval begins before the entry, {event.left['entry']}", early)
    left = np.where(later(left, entry), left, entry)
    return _spans(entry, left, ~np.isnan(right), np.where(later(right, left), right, np.nan))


def _follows(subject: Indices) -> Flags:
    """Whether each row has the same subject as the one before."""
    return np.asarray(np.diff(subject, prepend=-1) == 0)


def _in_order(evaluator: Evaluator, spans: _Spans) -> _Spans:
    """By subject and time, without rows that repeat the one before in every column."""
    spans = spans[np.lexsort([spans.happened, spans.stop, spans.start, evaluator.subject[spans.rows]])]
    repeats = _follows(evaluator.subject[spans.rows])
    for column in evaluator.columns.values():
        repeats[1:] &= ~differ(column[spans.rows[1:]], column[spans.rows[:-1]])
    return spans[~repeats]


def _latest(marks: Flags) -> Indices:
    """For each row, the last marked row up to it."""
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))


def _refuse_overlaps(event: Event, evaluator: Evaluator, spans: _Spans) -> None:
    follows = _follows(evaluator.subject[spans.rows])
    before = spans[np.arange(len(spans.rows)) - 1]
    if not (overlaps := follows & later(before.stop, spans.start)).any():
        return
    # A wide table repeats one episode on every visit, and its fault is the column that does not repeat.
    repeats = overlaps & (spans.start == before.start) & (spans.stop == before.stop)
    for name, column in evaluator.columns.items():
        changed = repeats & differ(column[spans.rows], column[before.rows])
        if name not in event.response_columns and changed.any():
            raise evaluator.fail(
                f"{name!r} changes within one episode of {event.response}",
                spans.rows[changed],
                f"Model it as a Longitudinal outcome and use value({as_typed(name)}), or give each value a "
                "start-stop row.",
            )
    raise evaluator.fail(f"the start-stop rows of {event.response} overlap", spans.rows[overlaps])


def _without_slivers(spans: _Spans, follows: Flags) -> _Spans:
    """A row that starts where the last one stopped, but for rounding, starts exactly there."""
    before = np.roll(spans.stop, 1)
    start = np.where(follows & same_time(spans.start, before), before, spans.start)
    return replace(spans, start=start, stop=np.where(spans.stop > spans.start, spans.stop, start))


def reset_zeros(subject: Indices, start: Floats, happened: Flags) -> Floats:
    """For sorted episodes, the start of the first one after the last event; or zero before any."""
    restarts = _follows(subject) & np.roll(happened, 1)
    spell = _latest(restarts | ~_follows(subject))
    return np.where(restarts[spell], start[spell], 0.0)


def _start_stop_spans(event: Event, evaluator: Evaluator, notes: list[str]) -> _Spans:
    start = _times(evaluator, event.left.get("start"))
    stop = _times(evaluator, event.left["stop"])
    if (reversed_ := later(start, stop)).any():
        raise evaluator.fail(
            f"the interval is reversed: {event.left['start']} is after {event.left['stop']}", reversed_
        )
    stop = np.where(later(stop, start), stop, start)
    spans = _in_order(evaluator, _spans(start, stop, _status(event, evaluator)))
    follows = _follows(evaluator.subject[spans.rows])
    _refuse_overlaps(event, evaluator, spans)
    spans = _without_slivers(spans, follows)
    if event.kind == "recurrent":
        zero = reset_zeros(evaluator.subject[spans.rows], spans.start, spans.happened)
        return replace(spans, zero=zero) if event.clock == "reset" else spans
    restarts = follows & np.roll(spans.happened, 1)
    spell = _latest(restarts | ~follows)
    if (again := restarts[spell] & spans.happened).any():
        raise evaluator.fail("the event happens more than once", spans.rows[again], 'Give it kind="recurrent".')
    if event.kind == "nonterminal" and restarts.any():
        notes.append(f"{event.name}: {counted(int(restarts[spell].sum()), 'row')} after the event add no time at risk.")
        return spans[~restarts[spell]]
    return spans


def state_labels(column: Column) -> NDArray[Any]:
    """As a Transition spells them, whether they are text or numbers."""
    labelled = pd.Categorical(column)
    return np.asarray([*map(label_text, labelled.categories), None], dtype=object)[labelled.codes]


def _transition_spans(structure: Structure, event: Event, evaluator: Evaluator) -> _Spans:
    assert event.states is not None
    time = _times(evaluator, Name(structure.time))
    states = state_labels(evaluator.value(Name(STATE)))
    known = sorted({state for pair in structure.transitions for state in pair})
    for state in sorted(set(states) - set(known)):
        raise evaluator.fail(f"no transition has the state {state!r}", states == state, suggestion(state, known))
    rows = _in_order(evaluator, _spans(time, time, np.zeros(len(time), dtype=bool))).rows
    time = time[rows]
    states = states[rows]
    follows = _follows(evaluator.subject[rows])
    if (tied := follows & same_time(time, np.roll(time, 1))).any():
        raise evaluator.fail(f"two different rows of states have the same {structure.time}", rows[tied])
    before = np.roll(states, 1)
    changes = follows & (states != before)
    for pair in sorted(set(zip(before[changes], states[changes], strict=True)) - structure.transitions):
        where = rows[changes & (before == pair[0]) & (states == pair[1])]
        raise evaluator.fail(
            f"the model has no transition from {pair[0]!r} to {pair[1]!r}", where, "Declare it, or correct the rows."
        )
    spell = _latest(changes | ~follows)
    is_initial = ~changes[spell] & all(target != event.states[0] for _, target in structure.transitions)
    zero = np.where(is_initial | (event.clock == "forward"), 0.0, time[spell])
    spans = _Spans(
        rows,
        time,
        np.roll(time, -1),
        np.roll(states, -1) == event.states[1],
        np.full(len(rows), np.nan),
        zero,
        is_initial,
    )
    return spans[np.roll(follows, -1) & (states == event.states[0])]


def _continues(episodes: FollowUp) -> Flags:
    """Whether each episode takes up where the one before left off, with no event or gap between."""
    return (
        _follows(episodes.subject)
        & ~np.roll(episodes.happened, 1)
        & (episodes.start <= np.roll(episodes.time, 1))
        & (episodes.zero == np.roll(episodes.zero, 1))
    )


def joined(episodes: FollowUp) -> FollowUp:
    """Without splits at which nothing changes, which would otherwise move the scalings and so the priors."""
    joins = _continues(episodes)
    for column in episodes.by_row.values():
        joins[1:] &= ~differ(column[1:], column[:-1])
    last = ~np.roll(joins, -1)
    return replace(episodes.select(~joins), time=episodes.time[last], happened=episodes.happened[last])


def read_spans(structure: Structure, event: Event, evaluator: Evaluator, notes: list[str]) -> _Spans:
    if event.states:
        return _transition_spans(structure, event, evaluator)
    return _interval_spans(event, evaluator) if "left" in event.left else _start_stop_spans(event, evaluator, notes)


def _check_informative(event: Event, spans: _Spans) -> None:
    if len(spans.rows) and not (np.fmax(spans.stop, spans.upper) > spans.start).any():
        raise DataError(
            f"{event.name}: the follow-up {event.left.get('stop', event.response)} is zero for every subject."
        )
    if not spans.happened.any():
        raise DataError(
            f"{event.name}: the event never happens: {event.left.get('event', event.response)} holds for no subject."
        )


def _censoring_note(event: Event, evaluator: Evaluator, spans: _Spans) -> list[str]:
    """A label that was meant as the event, but is spelt otherwise, shows up among those taken as censoring."""
    status = event.left.get("event")
    if status is None or isinstance(status, Name) or len(names := column_names(status)) != 1:
        return []
    is_last = ~np.roll(_follows(evaluator.subject[spans.rows]), -1)
    counts = pd.Series(evaluator.columns[names[0]][spans.rows[is_last & ~spans.happened]]).value_counts()
    if not len(counts := counts[counts > 0]) or len(counts) > _MOST_STATUS_LABELS:
        return []
    # Notes are saved with the fit, and a rare label may be free text about one patient.
    is_rare = counts < LEAST_SHARING
    listed = [f"{label_text(label)!r} ({count:,})" for label, count in counts[~is_rare].items()]
    listed += [f"rare labels ({counts[is_rare].sum():,})"] * bool(is_rare.any())
    return [f"{event.name}: {names[0]} taken as censoring: {', '.join(listed)}."]


def make_follow_up(
    structure: Structure, event: Event, evaluator: Evaluator, changing: list[str], notes: list[str]
) -> FollowUp:
    """`evaluator` has a row for each subject, or each of their start-stop or state rows. `by_subject` is left empty."""
    spans = read_spans(structure, event, evaluator, notes)
    if not evaluator.is_new:
        _check_informative(event, spans)
        notes += _censoring_note(event, evaluator, spans)
    by_row = {name: evaluator.columns[name][spans.rows] for name in changing}
    subject = evaluator.subject[spans.rows]
    can_truncate = spans.from_origin & ~_follows(subject) & (bool(event.states) or event.kind == "terminal")
    times = spans.start, spans.stop, spans.happened, spans.upper, spans.zero
    return joined(FollowUp(subject, *times, can_truncate, by_row, {}, evaluator.frozen))


def without_empty_episodes(name: str, follow_up: FollowUp, notes: list[str], least: float | None = None) -> FollowUp:
    """An event with no time at risk is given `least`."""
    length = follow_up.end - follow_up.start
    empty = length == 0
    # An event that follows time at risk needs no more of it.
    unexposed = empty & follow_up.happened & ~(_continues(follow_up) & ~np.roll(empty, 1))
    never_followed = np.bincount(follow_up.subject, length)[follow_up.subject] == 0
    if (noted := unexposed | never_followed).any():
        least = least or length[~empty].min() / 2
        notes.append(
            f"{name}: follow-up is zero for {counted(len(np.unique(follow_up.subject[noted])), 'subject')}. An event "
            f"there counts at {least:.4g} past the start, half the shortest other follow-up; censoring there adds "
            "nothing."
        )
        follow_up = replace(follow_up, time=np.where(unexposed, follow_up.time + least, follow_up.time))
    # A late entry stays even with no time at risk: the subject's other data are conditional on reaching it.
    return follow_up.select(~empty | follow_up.happened | (follow_up.can_truncate & (follow_up.start > 0)))
