"""Whom a prediction is for, and from when."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.data.columns import Indices, as_numbers, label_text
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Floats
from jointmodels.data.sources import Sources
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names

MOST_LANDMARKS = 1_000
_MANY = 10  # new patients for each one with visits: more look like a cohort whose visits were not passed


def is_by_id(given: Any) -> bool:
    return isinstance(given, Mapping | pd.Series)


def find_ids(what: str, ids: Any, sources: Sources) -> Indices:
    labels = list(map(label_text, ids))
    places = pd.Index(list(map(label_text, sources.ids))).get_indexer(labels)
    if strangers := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        raise DataError(f"{what} has the id {first_few(strangers)}, which the tables lack.")
    return np.asarray(places)


def _numbers(what: str, given: Any) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "fiu":
        values = np.asarray(pd.Series(values.ravel()).infer_objects())
    if values.dtype.kind not in "fiu" or values.ndim > 1:
        raise DataError(f"{what} must be numbers on the model's clock, not {given!r}.")
    return values.astype(float).reshape(-1)


def _for_each_subject(what: str, given: Any, sources: Sources) -> Floats:
    """NaN where a subject has none."""
    if isinstance(given, str):
        values, is_text = as_numbers(sources.per_subject(what, given, "Each subject takes one."))
        if is_text.any():
            raise DataError(f"{what}: {given!r} holds text, for {name_ids(sources.ids, np.flatnonzero(is_text))}.")
        return np.asarray(values)
    if isinstance(given, pd.Series) and given.index.name is None and (given.name is not None or 0 in given.index):
        raise DataError(
            f"{what} is a Series whose index may be row numbers. Give it an index named as the id column, or pass "
            "the name of a column, or a dict by id."
        )
    ids = list(given.keys())
    values = np.full(len(sources.ids), np.nan)
    places = pd.Index(list(map(label_text, sources.ids))).get_indexer(list(map(label_text, ids)))
    if len(np.unique(places[places >= 0])) < (places >= 0).sum():
        raise DataError(f"{what} lists an id more than once. For several times, give a list of numbers.")
    values[places[places >= 0]] = _numbers(what, [value for _, value in given.items()])[places >= 0]
    return values


def read_times(what: str, given: Any, sources: Sources, may_be_several: bool) -> list[Floats]:
    """From a number, a list, a mapping by id or a column's name: one or several times for each subject."""
    if isinstance(given, str) or is_by_id(given):
        values = _for_each_subject(what, given, sources)
        if (lacking := ~np.isfinite(values)).any():
            raise DataError(f"{what} has no finite time for {name_ids(sources.ids, np.flatnonzero(lacking))}.")
        return [values]
    shared = _numbers(what, given)
    most = MOST_LANDMARKS if may_be_several else 1
    if not 0 < len(shared) <= most or not np.isfinite(shared).all():
        count = f"from 1 to {most:,} finite numbers" if may_be_several else "one finite number"
        raise DataError(f"{what} must be {count}, a mapping from ids to times, or the name of a column.")
    return [np.full(len(sources.ids), time) for time in np.unique(shared)]


def _has_follow_up(structure: Structure, sources: Sources) -> Flags:
    """Whether the tables record some time at risk."""
    found = np.zeros(len(sources.ids), dtype=bool)
    if sources.states is not None:
        found |= np.bincount(sources.states.subject, minlength=len(found)) > 1
    for event in structure.events.values():
        ends = [column_names(event.left[role])[:1] for role in ("stop", "left", "right") if role in event.left]
        for name in (name for names in ends for name in names if all(map(sources.holders, event.response_columns))):
            for table in sources.holders(name):
                found[table.subject[as_numbers(table.column(name))[0] > 0]] = True
    return found


class Choice(NamedTuple):
    chosen: Flags
    notes: list[str]
    doubts: list[str]  # notes that deserve a warning


def choose_subjects(structure: Structure, sources: Sources, ids: Any, landmark: Any) -> Choice:
    """Everyone, except that those with follow-up but no visits are left out if they outnumber those with visits."""
    n = len(sources.ids)
    if isinstance(ids, str) and ids == "all":
        return Choice(np.ones(n, dtype=bool), [], [])
    if ids is not None:
        if not len(listed := [ids] if np.isscalar(ids) else list(ids)):
            raise DataError("ids is empty.")
        return Choice(np.bincount(find_ids("ids", listed, sources), minlength=n) > 0, [], [])
    visited = np.zeros(n, dtype=bool)
    chosen, notes, doubts = Choice(np.ones(n, dtype=bool), [], [])
    for table in sources.visits:
        visited[table.subject] = True

    def named(who: Flags) -> str:
        return f"{counted(int(who.sum()), 'subject')} with no visits ({name_ids(sources.ids, np.flatnonzero(who))})"

    members = _has_follow_up(structure, sources) & ~visited
    if 0 < visited.sum() < members.sum():
        chosen &= ~members
        notes.append(f"Left out {named(members)}, who are not new patients; ids='all' predicts for them too.")
    if is_by_id(landmark) and (has_one := np.isfinite(_for_each_subject("landmark", landmark, sources))).any():
        if (unlisted := chosen & ~visited & ~has_one).any():
            doubts.append(f"Left out {named(unlisted)}, for whom landmark has no time.")
        chosen &= ~unlisted
    if visited.any() and (unseen := chosen & ~visited).any():
        is_doubtful = (unseen & members).any() or unseen.sum() > _MANY * visited.sum()
        (doubts if is_doubtful else notes).append(
            f"Predicted for {named(unseen)}, without any measurement. ids= says whom to predict for."
        )
    return Choice(chosen, notes, doubts)
