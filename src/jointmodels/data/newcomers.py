"""The subjects to predict for, with what is known of them at a landmark."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data import units
from jointmodels.data.cohort import Assembler, DataRules
from jointmodels.data.columns import Column, Indices, is_missing
from jointmodels.data.courses import times_in
from jointmodels.data.entry import earliest, entry_events
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import name_ids
from jointmodels.data.landmarks import choose_subjects, read_times
from jointmodels.data.pasts import known_by, read_past, read_path, split_past, states_at, transition_past
from jointmodels.data.records import Cohort, Floats, FollowUp
from jointmodels.data.selection import Learnt, Selection
from jointmodels.data.sources import Sources, collapse, gather, pad_markers
from jointmodels.data.tables import Table
from jointmodels.data.times import later
from jointmodels.errors import DataError, counted, warn
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name


def _among(episodes: dict[str, FollowUp], ids: NDArray[Any], subjects: Indices) -> dict[str, FollowUp]:
    return Cohort(ids, {}, episodes).among(subjects).events


@dataclass(frozen=True)
class Newcomers:
    cohort: Cohort  # the visits and events that are known
    ahead: dict[str, FollowUp]  # an endless episode, with its clock and covariates, for each who can have the event
    landmark: Floats
    start: Floats  # of risk
    state: Column  # at the start of risk, in a multi-state model

    def among(self, subjects: Indices) -> "Newcomers":
        own = self.landmark[subjects], self.start[subjects], self.state[subjects]
        return Newcomers(self.cohort.among(subjects), _among(self.ahead, self.cohort.ids, subjects), *own)

    def has_covariates(self, marker: str) -> Flags:
        """Whose trajectory can be evaluated."""
        rows = self.cohort.markers[marker]
        n = len(self.start)
        lacking = [is_missing(column) for column in rows.by_subject.values()]
        lacking += [np.bincount(history.subject, minlength=n) == 0 for history in rows.histories.values()]
        return np.asarray(sum(lacking, np.zeros(n)) == 0)


def _restricted(sources: Sources, chosen: Flags, rows: dict[int, Flags]) -> Sources:
    """To some subjects, and to some `rows` of the tables with those identities."""
    number = np.cumsum(chosen) - 1
    made = dict[int, Table]()

    def cut(table: Table) -> Table:
        if id(table) not in made:
            kept = chosen[table.subject] & rows.get(id(table), True)
            made[id(table)] = some = Table(table.name, table.frame[kept], table.file)
            some.subject = number[table.subject[kept]]
            some.ids = sources.ids[chosen]
        return made[id(table)]

    by_event = {name: cut(table) for name, table in sources.by_event.items()}
    visits = list(map(cut, sources.visits))
    subjects = list(map(cut, sources.subjects))
    states = None if sources.states is None else cut(sources.states)
    return Sources(sources.ids[chosen], visits, subjects, by_event, sources.time, states)


class _Reader:
    """What the tables say at any landmark."""

    def __init__(self, structure: Structure, sources: Sources, rules: DataRules, learnt: Learnt) -> None:
        self.structure = structure
        self.sources = sources
        self.rules = rules
        self.learnt = learnt
        absent = pad_markers(structure, sources)
        has_visits = any(len(table.frame) for table in sources.visits)
        self.notes = [f"{name} is not in the visits." for name in absent if has_visits]
        events = structure.events.values()
        self.selection = Selection(structure, sources, rules.missing == "drop", learnt)
        tables = {name: sources.table_of(marker) for name, marker in structure.markers.items()}
        self.times = {id(table): times_in(sources, table, Name(structure.time)) for table in tables.values()}
        self.measured = {
            name: (table.subject[rows], self.times[id(table)][rows])
            for name, table in tables.items()
            for rows in [table.has_values(structure.markers[name].response_columns)]
        }
        if rules.check_units:
            units.check_new_units(structure, {name: t for name, (_, t) in self.measured.items()}, learnt.synopsis)

        self.pasts = {event.name: read_past(self.selection, event) for event in events if not event.states}
        n = len(sources.ids)
        usual_entry = self._usual_entry()
        entries = [self.pasts[event.name].entry(n) for event in entry_events(structure) if not event.states]
        ends = [past.first_event(n) for past in self.pasts.values() if past.event.kind == "terminal"]
        self.path = path = read_path(self.selection, usual_entry) if structure.transitions else None
        if path:
            known = {state for pair in structure.transitions for state in pair}
            is_final = np.isin(path.state, list(known - {source for source, _ in structure.transitions}))
            ends.append(earliest(path.subject[is_final], path.time[is_final], n))
            if sources.states is not None:
                entries.append(earliest(sources.states.subject, path.row_time, n))
        entry = np.fmin.reduce([np.full(n, np.nan), *entries])
        self.has_entry = ~np.isnan(entry)
        self.entry = np.where(self.has_entry, entry, usual_entry)
        self.end = np.fmin.reduce([np.full(n, np.inf), *ends])

    def _usual_entry(self) -> Floats:
        """Where the tables give none: the common origin, or else each subject's first visit, or else NaN."""
        n = len(self.sources.ids)
        origin = self.learnt.synopsis.origin
        events = self.structure.events.values()
        if origin is None:
            first = np.fmin.reduce([np.full(n, np.nan), *(earliest(*rows, n) for rows in self.measured.values())])
            return np.asarray(np.maximum(first, 0.0) if events else first)
        can_enter_late = all(event.entry(self.structure.time) for event in events)
        return np.full(n, max(origin, 0.0) * can_enter_late if events else origin)

    def last_visits(self) -> Floats:
        last = np.full(len(self.entry), np.nan)
        for subject, time in self.measured.values():
            counts = ~later(time, self.end[subject]) | (self.rules.after_event != "drop")
            last = np.fmax(last, collapse(time[counts], subject[counts], len(last))[0])
        if (is_unplaced := np.isnan(last) & np.isnan(self.entry)).any():
            raise DataError(
                f"Nothing says when risk starts for {name_ids(self.sources.ids, np.flatnonzero(is_unplaced))}, who "
                "have no visit and no entry. Give their entry, as in the fit, or pass landmark=."
            )
        return np.where(np.isnan(last), self.entry, np.fmax(last, self.entry if self.structure.events else -np.inf))

    def _known_sources(self, landmark: Floats, cut: Floats) -> Sources:
        tables = [(past.table, past.row_start, cut) for past in self.pasts.values()]
        tables += [(self.sources.states, self.path.row_time, cut)] if self.path else []
        tables += [(table, self.times[id(table)], landmark) for table in self.sources.visits if id(table) in self.times]
        rows = {id(table): known_by(table, time, limit) for table, time, limit in tables if table is not None}
        return _restricted(self.sources, np.ones(len(cut), dtype=bool), rows)

    def _leave_out(self, assembler: Assembler, who: Flags, reason: str) -> None:
        if (who := who & assembler.kept).any():
            names = name_ids(self.sources.ids, np.flatnonzero(who))
            assembler.notes.append(f"Left out {counted(int(who.sum()), 'subject')} who {reason}: {names}.")
            assembler.kept &= ~who

    def at(self, landmark: Floats, at_risk_from: Floats | None) -> Newcomers:
        structure = self.structure
        start = np.maximum(landmark, 0.0) if at_risk_from is None else at_risk_from
        cut = np.minimum(start, np.maximum(landmark, 0.0))
        when = "the landmark"
        if np.ptp(landmark) == 0:
            when = f"{structure.time} {landmark[0]:g}"
        assembler = Assembler(structure, self._known_sources(landmark, cut), self.rules, self.learnt)
        visits = {name: assembler.marker_columns(marker) for name, marker in structure.markers.items()}
        for name, marker in structure.markers.items():
            own = visits[name]
            time = times_in(assembler.sources, visits[name].table, Name(structure.time))
            own.used &= ~later(time, landmark[own.table.subject])
            own.time = time
            assembler.limit_to_follow_up(marker, own, self.end)
        self._leave_out(assembler, ~later(self.end, cut), f"had a terminal event by {when}")
        self._leave_out(
            assembler, self.has_entry & later(self.entry, np.maximum(start, landmark)), f"enter after {when}"
        )
        if not assembler.kept.any():
            raise DataError(f"Nobody is at risk at the landmark. {' '.join(assembler.notes)}")

        pasts = dict(self.pasts)
        state = np.full(len(cut), None)
        # One who is not known to have entered by the landmark enters there.
        entry = np.where(self.has_entry, self.entry, np.fmin(self.entry, cut if structure.events else landmark))
        if self.path:
            state = states_at(self.path, cut)
            transitions = [e for e in structure.events.values() if e.states]
            pasts |= {event.name: transition_past(self.selection, event, self.path, cut) for event in transitions}
        split = {name: split_past(assembler, pasts[name], cut, start, entry, state) for name in structure.events}
        assembler.require_trajectories(visits)
        if not (kept := assembler.kept).any():
            raise DataError(f"No subject is left. {' '.join(assembler.notes)}")
        for name, marker in structure.markers.items():
            assembler.select_rows(marker, visits[name])
        markers = {name: assembler.measurements(marker, visits[name]) for name, marker in structure.markers.items()}
        ids = self.sources.ids
        who = np.flatnonzero(kept)
        known, ahead = (_among({name: pair[k] for name, pair in split.items()}, ids, who) for k in (0, 1))
        known = {name: assembler.with_time_at_risk(name, episodes) for name, episodes in known.items()}
        origin = entry[kept] if self.learnt.synopsis.origin is None else self.learnt.synopsis.origin
        first_state = states_at(self.path, np.zeros(len(cut)))[kept] if self.path else None
        cohort = Cohort(ids[kept], markers, known, self.notes + assembler.notes, origin, first_state=first_state)
        if self.rules.check_units:
            units.check_new_ranges(structure, markers | ahead, cohort.ids, self.learnt.synopsis)
        return Newcomers(cohort, ahead, landmark[kept], start[kept], state[kept])


def read_newcomers(
    structure: Structure,
    learnt: Learnt,
    rules: DataRules,
    tables: tuple[Any, Any, Any],
    landmark: Any = None,
    at_risk_from: Any = None,
    ids: Any = None,
) -> list[Newcomers]:
    """One for each landmark. `tables` are the visits, subjects and states."""
    sources = gather(structure, *tables, is_new=True, needs_events=False, times=(landmark, at_risk_from))
    chosen, notes, doubts = choose_subjects(structure, sources, ids, landmark)
    reader = _Reader(structure, sources := _restricted(sources, chosen, {}), rules, learnt)
    reader.notes += notes + doubts
    start = None if at_risk_from is None else read_times("at_risk_from", at_risk_from, sources, False)[0]
    if start is not None and later(0.0, start).any():
        raise DataError("at_risk_from cannot be negative, since no hazard is defined before time 0.")
    landmarks = [reader.last_visits()] if landmark is None else read_times("landmark", landmark, sources, True)
    groups = [reader.at(each, start) for each in landmarks]
    for doubt in doubts:
        warn(doubt)
    return groups
