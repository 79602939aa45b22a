"""Finding a column among the tables."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import Column, differ, in_alphabetical_order, is_labels, is_missing, spelling_key
from jointmodels.data.dates import count_dates
from jointmodels.data.expressions import name_ids
from jointmodels.data.tables import Table, make_table, match_ids
from jointmodels.errors import DataError, first_few, suggestion
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names

_STAND_IN = re.compile(r"(poly\()?(value|mean|baseline|intercept)\(")
_ROWS_FOR_LABELS = 200
_FOR_NAIVE = "To a naive fit, each subject's observed value is a covariate: give it in a column of that name."


def collapse(column: Column, subject: NDArray[np.intp], n: int) -> tuple[Column, NDArray[np.bool_]]:
    """One value per subject, missing where they have none, and the rows that disagree with it."""
    present = np.flatnonzero(~is_missing(column))
    if not is_labels(column):  # so that row order cannot choose between copies that differ by rounding
        values = np.full(n, np.nan)
        np.fmax.at(values, subject, column)
    else:
        row = np.full(n, -1)
        row[subject[present]] = present
        values = column.take(row, allow_fill=True)
    return values, differ(column, values[subject])


def _filled(first: Column, second: Column) -> Column:
    gaps = is_missing(first) & ~is_missing(second)
    if not gaps.any():
        return first
    if is_missing(first).all():
        return second
    if not is_labels(first) and not is_labels(second):
        return np.where(gaps, second, first)
    merged = np.where(gaps, np.asarray(second, dtype=object), np.asarray(first, dtype=object))
    if is_labels(first) and set(merged[gaps]) <= set(first.categories):
        return pd.Categorical(merged, first.categories)
    return pd.Categorical(merged, in_alphabetical_order(pd.unique(merged[~pd.isna(merged)])))


def _how_to_reshape(name: str, columns: list[str]) -> str | None:
    """Advice for a sheet with a column for each visit, such as bili_1, bili_2 or bili.month6."""
    visit = r"([a-z]*[_. -]?\d+([.,]\d+)?[_ ]?[a-z]*|baseline|bl)"
    spread = re.compile(rf"{re.escape(name)}([_. -]{visit}|[a-z]?\d+)|{visit}[_. -]{re.escape(name)}", re.IGNORECASE)
    found = [column for column in dict.fromkeys(columns) if spread.fullmatch(column)]
    if len(found) < 2:
        return None
    return (
        f"It seems to have a column for each visit ({first_few(map(repr, found), 3)}). Reshape it to a row for each "
        f"visit, with the id, the time and {name!r}: use melt() or wide_to_long() in pandas, or pivot_longer() in R."
    )


@dataclass(frozen=True)
class Sources:
    ids: NDArray[Any]
    visits: list[Table]
    subjects: list[Table]
    by_event: dict[str, Table]
    time: str
    states: Table | None = None

    def as_arguments(self, is_kept: NDArray[np.bool_] | None = None) -> dict[str, Any]:
        """The tables as calls take them, so that no file is read again, with the rows of all subjects or of some."""

        def kept(table: Table) -> Table:
            return table if is_kept is None else table.holding(table.frame[is_kept[table.subject]])

        by_event = {name: kept(table) for name, table in self.by_event.items()}
        subjects = (kept(table) for table in self.subjects if table is not self.states)
        return {
            "visits": list(map(kept, self.visits)) or None,
            "subjects": by_event or next(subjects, None),
            "states": None if self.states is None else kept(self.states),
        }

    def holders(self, name: str) -> list[Table]:
        states = [] if self.states is None or name == self.time else [self.states]
        tables = {id(table): table for table in (*self.subjects, *states, *self.visits)}
        return [table for table in tables.values() if name in table]

    def episode_table(self, event: Event) -> Table | None:
        """The table with several rows for a subject, if the event's left side allows that."""
        if event.states or "start" not in event.left:
            return self.states if event.states else None
        name = column_names(event.left["stop"])[0]
        if event.name in self.by_event and name in self.by_event[event.name]:
            return self.by_event[event.name]
        if not self.holders(name):
            raise self._absent(event.name, name, [*self.subjects, *self.visits])
        return self.holders(name)[0]

    def _absent(self, outcome: str, name: str, tables: list[Table]) -> DataError:
        columns = [column for table in tables for column in table.frame.columns]
        where = " or ".join(dict.fromkeys(table.name for table in tables))
        advice = _FOR_NAIVE if _STAND_IN.match(name) else _how_to_reshape(name, columns) or suggestion(name, columns)
        if any(name in table for table in self.subjects if all(table is not other for other in tables)):
            advice = "It is in the table of subjects. Were the two tables given in the wrong order?"
        elif any((table.frame.head(_ROWS_FOR_LABELS).astype(str) == name).any(axis=None) for table in tables):
            advice = f"It is a label in the data, and a label goes in quotes: {name!r}."
        return DataError(f"{outcome}: there is no column {name!r} in {where}. {advice}")

    def _refuse_copies(self, outcome: str, name: str, tables: tuple[Table, Table], subjects: Any) -> None:
        if len(subjects):
            raise DataError(
                f"{outcome}: the column {name!r} is in both {tables[0].name} and {tables[1].name}, and the copies "
                f"differ for {name_ids(self.ids, subjects)}. Rename or remove one."
            )

    def _collapsed(self, outcome: str, name: str, table: Table, advice: str) -> Column:
        values, conflicts = collapse(table.column(name), table.subject, len(self.ids))
        if conflicts.any():
            who = name_ids(self.ids, table.subject[conflicts])
            if any(table is other for other in self.subjects):
                raise DataError(f"{outcome}: {table.name} has conflicting rows for {who}: {name!r} differs. {advice}")
            raise DataError(f"{outcome}: {name!r} changes between the rows of {table.name} for {who}. {advice}")
        return values

    def per_subject(self, outcome: str, name: str, advice: str) -> Column:
        """A column with one value for each subject, from whichever tables have it."""
        tables = self.holders(name)
        if not tables:
            raise self._absent(outcome, name, [*self.subjects, *self.visits])
        if outcome in self.by_event and name in (own := self.by_event[outcome]):
            tables = [own, *(table for table in self.visits if name in table)]
        values = self._collapsed(outcome, name, tables[0], advice)
        # Visit times and follow-up may share a name: each table's has its own meaning.
        for table in tables[1:] if name != self.time else []:
            copy = table.column(name)
            self._refuse_copies(outcome, name, (tables[0], table), table.subject[differ(copy, values[table.subject])])
            values = _filled(values, self._collapsed(outcome, name, table, advice))
        return values

    def per_visit(self, outcome: str, name: str, table: Table) -> Column:
        if name == self.time or (name in table and not any(name in other for other in self.subjects)):
            return table.column(name)
        advice = f"A covariate that changes must be in the same table as {outcome}, and in no other."
        return self.per_subject(outcome, name, advice)[table.subject]

    def table_of(self, marker: Longitudinal) -> Table:
        tables = self.visits
        for name in marker.response_columns:
            if not (holders := [table for table in tables if name in table]):
                raise self._absent(marker.name, name, tables)
            tables = holders
        if len(tables) > 1:
            raise DataError(
                f"{marker.name}: {marker.response} is in both {tables[0].name} and {tables[1].name}. "
                "Stack the tables, or keep it in one."
            )
        return tables[0]


def pad_markers(structure: Structure, sources: Sources) -> list[str]:
    """Give new subjects' visits empty columns for the markers that they lack. Returns those markers' names."""
    absent = [m for m in structure.markers.values() if not any(m.response_columns[0] in t for t in sources.visits)]
    for table in (table for table in sources.visits if len(table.frame)):
        spellings = {spelling_key(column) for column in table.frame.columns}
        for marker in absent:
            # A slip in a name must not pass for a marker that was not measured.
            is_alone = len(absent) == len(structure.markers) and set(table.frame.columns) - used_columns(structure)
            if is_alone or spelling_key(marker.response_columns[0]) in spellings:
                sources.table_of(marker)  # raises, with the nearest name
    for marker in structure.markers.values():
        trials = marker.trial_columns
        names = [*marker.response_columns, *trials] * (marker in absent)
        table = sources.visits[0] if marker in absent else sources.table_of(marker)
        if marker in absent or not table.has_values(marker.response_columns).any():
            is_followed = marker.name in structure.needed_between_visits
            optional = [*(marker.hold if is_followed else marker.covariates), *trials]
            names += [name for name in optional if not sources.holders(name)]
            names += [structure.time] * (not len(table.frame))
            table.frame = table.frame.assign(**{name: np.nan for name in names if name not in table})
    return [marker.name for marker in absent]


def used_columns(structure: Structure) -> set[str]:
    columns = (name for outcome in structure.outcomes for name in (*outcome.response_columns, *outcome.covariates))
    trials = (name for marker in structure.markers.values() for name in marker.trial_columns)
    return {structure.id, structure.time, *columns, *trials}


def _match_case(structure: Structure, sources: Sources, tables: list[Table]) -> None:
    """A header may differ from the model's name in case, if nothing else could be meant."""
    names = used_columns(structure) | ({structure.zero} if structure.zero else set())
    absent = [name for name in sorted(names) if not any(name in table for table in tables)]
    wanted = [(table, name) for table in tables for name in absent]
    # These tables need columns of their own, whatever the others have.
    wanted += [(table, structure.time) for table in sources.visits]
    wanted += [(sources.states, name) for name in (structure.time, "state") if sources.states]
    for event, table in sources.by_event.items():
        wanted += [(table, name) for name in structure.events[event].response_columns]
    for table, name in wanted:
        table.match_case(name, others=names)


def in_model_terms(structure: Structure, sources: Sources, times: Iterable[object] = ()) -> Sources:
    """Give the columns the model's spelling, and make numbers of dates. `times` may name more columns of times."""
    everything = (*sources.subjects, sources.states, *sources.visits)
    tables = list({id(table): table for table in everything if table is not None}.values())
    _match_case(structure, sources, tables)
    count_dates(structure, tables, sources.ids, [name for name in times if isinstance(name, str)])
    return sources


def _subject_tables(structure: Structure, subjects: Any, needs_events: bool) -> tuple[list[Table], dict[str, Table]]:
    if not isinstance(subjects, Mapping):
        return ([] if subjects is None else [make_table(subjects, "subjects", structure.id)]), {}
    for name in subjects:
        if name not in structure.events:
            raise DataError(
                f"subjects has a table for {name!r}, which is no event. {suggestion(name, structure.events)}"
            )
    for name, event in structure.events.items():
        if name not in subjects and not event.states and needs_events:
            raise DataError(f"subjects has no table for the event {name!r}.")
    tables = {
        name: make_table(subjects[name], f"subjects[{name!r}]", structure.id)
        for name in structure.events
        if name in subjects
    }
    return list(tables.values()), tables


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return os.path.abspath(first) == os.path.abspath(second)
    return first is second


def _match_new(tables: list[Table], id: str) -> NDArray[Any]:
    """New subjects may have nothing yet to put in some tables."""
    for table in tables:
        table.subject = table.ids = np.empty(0, dtype=np.intp)
    return match_ids([table for table in tables if len(table.frame)] or tables, id)


def gather(
    structure: Structure,
    visits: Any,
    subjects: Any,
    states: Any,
    is_new: bool = False,
    needs_events: bool = True,
    times: Iterable[object] = (),
) -> Sources:
    """The user's tables, matched by id. `times` are arguments, such as a landmark, that may name a column of times."""
    if (states is None) == bool(structure.transitions) and (needs_events or states is not None):
        raise DataError(
            f"This model has transitions, so it needs states=, a table of {structure.id}, {structure.time} and state."
            if states is None
            else "states= is for models with Transition(...) events, and this has none."
        )
    state_tables = [] if states is None else [make_table(states, "states", structure.id)]
    is_wide = any(_is_same(table, subjects) for table in (visits if isinstance(visits, list | tuple) else [visits]))
    subject_tables, by_event = _subject_tables(structure, None if is_wide else subjects, needs_events)
    if isinstance(visits, list | tuple):
        visit_tables = [make_table(table, f"visits[{i}]", structure.id) for i, table in enumerate(visits)]
    else:
        visit_tables = [] if visits is None else [make_table(visits, "visits", structure.id)]
    if is_new and not visit_tables and structure.markers and (subject_tables or state_tables):
        visit_tables = [Table("visits", pd.DataFrame(columns=[structure.id, structure.time]))]
    if not visit_tables and (structure.markers or not (subject_tables or state_tables)):
        raise DataError(f"This model needs a table of {'visits' if structure.markers else 'subjects'}.")
    ids = (_match_new if is_new else match_ids)([*subject_tables, *state_tables, *visit_tables], structure.id)
    subject_tables = subject_tables or [table for table in state_tables if len(table.frame)]
    if subject_tables:
        known = np.zeros(len(ids), dtype=bool)
        known[np.concatenate([table.subject for table in subject_tables])] = True
        for table in (*state_tables, *visit_tables):
            if len(strangers := table.subject[~known[table.subject]]):
                raise DataError(
                    f"{table.name} has {name_ids(ids, strangers)}, which {subject_tables[0].name} lacks: it has "
                    f"{name_ids(ids, np.flatnonzero(known))}."
                )
    sources = Sources(ids, visit_tables, subject_tables, by_event, structure.time, next(iter(state_tables), None))
    return in_model_terms(structure, sources, times)
