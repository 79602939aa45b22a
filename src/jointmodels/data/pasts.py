"""What new subjects' tables tell of each event, and how much of that is known at a landmark."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column, Indices, is_missing
from jointmodels.data.entry import earliest
from jointmodels.data.episodes import STATE, Flags, joined, read_spans, reset_zeros, state_labels
from jointmodels.data.expressions import Evaluator
from jointmodels.data.records import Floats, FollowUp, History
from jointmodels.data.selection import Selection
from jointmodels.data.sources import Sources, collapse
from jointmodels.data.tables import Table
from jointmodels.data.times import later
from jointmodels.spec.outcomes import Event
from jointmodels.spec.syntax import Name, column_names

_ONE_VALUE = "An event's columns take one value for each subject, or start-stop rows."
_NEVER = 1e99  # Later than any landmark, and still finite.


def _episodes(subject: Indices, start: Floats, stop: Floats, happened: Flags, upper: Floats | None = None) -> FollowUp:
    """Sorted, with forward clocks and no covariates."""
    n = len(subject)
    upper = np.full(n, np.nan) if upper is None else upper
    episodes = FollowUp(subject, start, stop, happened, upper, np.zeros(n), np.zeros(n, dtype=bool), {}, {})
    return episodes.select(np.lexsort([stop, start, subject]))


def _with_open_ends(episodes: FollowUp, subject: Indices, start: Floats) -> FollowUp:
    """With more episodes, which have no event and last until the subject's next one or for ever."""
    n = len(subject)
    old = episodes.subject, episodes.start, episodes.time, episodes.happened, episodes.upper
    new = subject, start, np.full(n, np.inf), np.zeros(n, dtype=bool), np.full(n, np.nan)
    columns: list[Any] = list(map(np.concatenate, zip(old, new, strict=True)))
    both = _episodes(*columns)
    following = np.where(np.diff(both.subject, append=-1) == 0, np.roll(both.start, -1), np.inf)
    return replace(both, time=np.where(np.isinf(both.time), following, both.time))


def known_by(table: Table, time: Floats, cut: Floats) -> Flags:
    """The rows up to each subject's cut; or their first, which carries backward."""
    return ~later(time, np.fmax(cut, earliest(table.subject, time, len(cut)))[table.subject])


@dataclass(frozen=True)
class Past:
    """One event's rows, whatever the landmark."""

    event: Event
    episodes: FollowUp  # a row that has no end yet runs to infinity
    is_told: bool  # whether the tables have the columns that say what happened
    table: Table | None  # with several rows for a subject
    row_start: Floats  # of that table's rows

    def entry(self, n: int) -> Floats:
        return earliest(self.episodes.subject, self.episodes.start, n)

    def first_event(self, n: int) -> Floats:
        """When it was first known to have happened, or infinity."""
        had = self.episodes.select(self.episodes.happened)
        return np.fmin(earliest(had.subject, had.end, n), np.inf)


def _is_meant(sources: Sources, event: Event) -> bool:
    """With a table for each event, another's columns of the same name must not pass for this one's."""
    own = sources.by_event.get(event.name)
    return not sources.by_event or (own is not None and any(name in own for name in event.response_columns))


def _own_table(sources: Sources, event: Event) -> Table | None:
    if "start" not in event.left or not _is_meant(sources, event):
        return None
    own = [sources.by_event[event.name]] if event.name in sources.by_event else []
    for name in column_names(event.left["stop"])[:1] + column_names(event.left["start"])[:1]:
        for table in (*own, *sources.holders(name)):
            # The visits' own time is no event's column, unless the table is wide.
            is_clock = name == sources.time and not any(table is each for each in sources.subjects)
            if name in table and (not is_clock or all(column in table for column in event.response_columns)):
                return table
    return None


def read_past(selection: Selection, event: Event) -> Past:
    """For any left side but a transition."""
    sources = selection.sources
    table = _own_table(selection.sources, event)
    subject = np.arange(selection.n) if table is None else table.subject
    is_told = _is_meant(sources, event) and all(sources.holders(name) for name in event.response_columns)
    is_told &= table is not None or "start" not in event.left
    entry = event.entry(sources.time)
    needed = column_names(entry) if entry else []
    has_entry = bool(needed) and all(map(sources.holders, needed)) and (table is not None or "entry" in event.left)
    columns = {
        name: table.column(name)
        if table is not None and name in table
        else sources.per_subject(event.name, name, _ONE_VALUE)[subject]
        for name in (event.response_columns if is_told else needed * has_entry)
    }

    def filled(names: list[str]) -> Flags:
        return np.asarray(sum((is_missing(columns[name]) for name in names), np.zeros(len(subject))) == 0)

    row_start = np.full(len(subject), np.nan)
    whole = np.zeros(len(subject), dtype=bool)
    if entry and (has_entry or is_told) and (rows := filled(needed)).any():
        row_start[rows] = selection.evaluator(event, columns, subject, rows).numbers(entry)
    if is_told and "left" in event.left:
        whole = filled(needed) & (filled(column_names(event.left["left"])) | filled(column_names(event.left["right"])))
    elif is_told:
        whole = filled(event.response_columns)
    episodes = _episodes(subject[:0], np.empty(0), np.empty(0), whole[:0])
    if whole.any():
        covariates = {name: table.column(name) for name in selection.covariates(event) if table and name in table}
        evaluator = selection.evaluator(event, columns | covariates, subject, whole)
        spans = read_spans(selection.structure, event, evaluator, [])
        episodes = _episodes(evaluator.subject[spans.rows], spans.start, spans.stop, spans.happened, spans.upper)
    is_open = ~whole & ~np.isnan(row_start)
    return Past(event, _with_open_ends(episodes, subject[is_open], row_start[is_open]), is_told, table, row_start)


class Path(NamedTuple):
    """The rows of states, sorted, with a first one for each subject who has none."""

    subject: Indices
    time: Floats
    state: Column
    row_time: Floats  # of the table's own rows


def read_path(selection: Selection, entry: Floats) -> Path:
    """A subject who has no rows begins at their `entry`; or if that is NaN, at any landmark."""
    table = selection.sources.states
    structure = selection.structure
    subject = np.empty(0, dtype=np.intp)
    time = np.empty(0)
    state = np.empty(0, dtype=object)
    if table is not None and len(table.frame):
        columns = {name: table.column(name) for name in (structure.time, STATE)}
        subject = table.subject
        evaluator = Evaluator("states", columns, subject, selection.sources.ids, {})
        for name, column in columns.items():
            if is_missing(column).any():
                raise evaluator.fail(f"{name!r} is missing", is_missing(column))
        time = evaluator.numbers(Name(structure.time))
        state = state_labels(columns[STATE])
    others = np.setdiff1d(np.arange(selection.n), subject)
    added = others, np.nan_to_num(entry[others], nan=_NEVER), np.full(len(others), structure.first_state, dtype=object)
    rows = [np.concatenate(pair) for pair in zip((subject, time, state), added, strict=True)]
    order = np.lexsort([rows[1], rows[0]])
    return Path(rows[0][order], rows[1][order], rows[2][order], time)


def states_at(path: Path, cut: Floats) -> Column:
    return History(path.subject, path.time, path.state).at(np.arange(len(cut)), cut)


def transition_past(selection: Selection, event: Event, path: Path, cut: Floats) -> Past:
    """Each subject stays for ever in their state at `cut`."""
    n = selection.n
    is_first = np.diff(path.subject, prepend=-1) > 0
    rows = ~later(path.time, cut[path.subject]) | is_first
    time = np.minimum(path.time, cut[path.subject])[rows]
    last = collapse(time, path.subject[rows], n)[0]
    columns = {
        selection.structure.time: np.append(time, 2 * last + 1),
        STATE: pd.Categorical(np.append(path.state[rows], states_at(path, cut))),
    }
    evaluator = selection.evaluator(event, columns, np.append(path.subject[rows], np.arange(n)), slice(None))
    spans = read_spans(selection.structure, event, evaluator, [])
    subject = evaluator.subject[spans.rows]
    stop = np.where(spans.stop > last[subject], np.inf, spans.stop)
    can_truncate = spans.from_origin & (np.diff(subject, prepend=-1) > 0)
    episodes = FollowUp(subject, spans.start, stop, spans.happened, spans.upper, spans.zero, can_truncate, {}, {})
    return Past(event, episodes, True, selection.sources.states, path.row_time)


def _carried_on(past: Past, cut: Floats, entry: Floats) -> FollowUp:
    """The episodes known at `cut`, of which each subject's last runs for ever unless the event cannot recur."""
    event = past.event
    n = len(cut)
    known = past.episodes.select(~later(past.episodes.start, cut[past.episodes.subject]))
    is_over = ~later(known.end, cut[known.subject])
    stop = np.where(is_over, known.time, np.inf)
    upper = np.where(is_over, known.upper, np.nan)
    known = replace(known, time=stop, upper=upper, happened=known.happened & is_over)
    reached = known.last(known.time, n)
    goes_on = (reached < np.inf) & ((event.kind == "recurrent") | later(past.first_event(n), cut))
    since = np.where(reached < 0, np.minimum(entry, cut), reached)
    episodes = _with_open_ends(known, np.flatnonzero(goes_on), since[goes_on])
    if event.clock == "reset":
        return replace(episodes, zero=reset_zeros(episodes.subject, episodes.start, episodes.happened))
    return replace(episodes, can_truncate=(np.diff(episodes.subject, prepend=-1) > 0) & (event.kind == "terminal"))


def _covariates(selection: Selection, past: Past, cut: Floats, needed: Flags) -> dict[str, History | Column]:
    """Each one's values up to `cut`, or its one value for each subject. Those `needed` must have some."""
    event = past.event
    table = past.table
    found = {}
    for name in selection.covariates(event):
        if table is not None and name in table:
            rows = np.flatnonzero(known_by(table, past.row_start, cut) & ~is_missing(table.column(name)))
            rows = rows[np.lexsort([past.row_start[rows], table.subject[rows]])]
            values, conflicts = collapse(table.column(name)[rows], table.subject[rows], selection.n)
            if conflicts.any():
                found[name] = History(table.subject[rows], past.row_start[rows], table.column(name)[rows])
        if name not in found:
            found[name] = values = selection.sources.per_subject(event.name, name, _ONE_VALUE)
        selection.drop_subjects(event, name, needed & is_missing(values))
    return found


def split_past(
    selection: Selection, past: Past, cut: Floats, start: Floats, entry: Floats, state: Column
) -> tuple[FollowUp, FollowUp]:
    """The episodes that tell of the random effects; and one that lies ahead for each subject who can have the event.

    What happened is known up to `cut`. Risk begins at `start`, and until then nothing but a recurrence can happen.
    """
    assert selection.learnt is not None
    event = past.event
    n = selection.n
    episodes = past.episodes if event.states else _carried_on(past, cut, entry)
    is_open = np.isinf(episodes.time)
    until = start
    zero = start * (event.clock == "reset")
    zero[episodes.subject[is_open]] = episodes.zero[is_open]
    can_happen = np.bincount(episodes.subject[is_open], minlength=n) > 0
    if event.states:
        sources = [each for each in set(state) if selection.structure.can_reach(each, event.states[0])]
        can_happen = np.isin(state, sources)
    elif event.kind == "recurrent":
        until = cut if past.is_told else np.minimum(entry, cut)

    # Those who enter late have survived since the origin.
    origin = entry[episodes.subject] if selection.learnt.synopsis.origin is None else selection.learnt.synopsis.origin
    begin = np.where(episodes.can_truncate, np.minimum(episodes.start, np.maximum(origin, 0.0)), episodes.start)
    stop = np.where(episodes.happened, episodes.time, np.minimum(episodes.time, until[episodes.subject]))
    known = replace(episodes, start=begin, time=stop, can_truncate=np.zeros(len(stop), dtype=bool))
    known = known.select(known.happened | later(stop, begin))
    who = np.flatnonzero(can_happen)
    ahead = _episodes(who, (until if event.clock == "reset" else start)[who], np.full(len(who), np.inf), who < 0)

    covariates = _covariates(selection, past, cut, can_happen | (np.bincount(known.subject, minlength=n) > 0))
    by_subject = {name: values for name, values in covariates.items() if not isinstance(values, History)}

    def with_covariates(some: FollowUp, times: Floats) -> FollowUp:
        by_row = {name: each.at(some.subject, times) for name, each in covariates.items() if name not in by_subject}
        return replace(some, by_row=by_row, by_subject=by_subject).on_timescale(event.timescale)

    known = known.select(selection.kept[known.subject])
    ahead = replace(ahead, zero=zero[who])
    ahead = ahead.select(selection.kept[who])
    return joined(with_covariates(known, known.start)), with_covariates(ahead, cut[ahead.subject])
