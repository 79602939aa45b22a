"""Checks across rows and outcomes, for data that are readable but cannot be meant."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import Column, is_labels, is_truth, quoted_values, sort_key, spelling_key, stray_text
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.fitted_labels import learn_labels
from jointmodels.data.records import Floats, FollowUp, Measurements
from jointmodels.data.sources import Sources
from jointmodels.data.times import later
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name, as_typed

_LEAST_ROWS_OF_A_COPY = 20
_GLANCE = 1000  # rows, which usually show that two outcomes differ


def check_labels(outcome: Outcome, evaluator: Evaluator, sources: Sources) -> None:
    """Text that would become a factor by accident. C() or a categorical column says that it is meant."""
    if not evaluator.is_new:
        evaluator.frozen.update(learn_labels(outcome, sources))
    for factor in outcome.factors:
        if evaluator.is_new or not isinstance(factor, Name) or factor.name == sources.time:
            continue
        column = evaluator.columns[factor.name]
        tables = sources.holders(factor.name)
        if not is_labels(column) or is_truth(column) or tables[0].is_categorical(factor.name):
            continue
        column = column.remove_unused_categories()
        advice = f"If these are categories, write C({as_typed(factor)})."
        for table in tables:  # every row, since text on an unused one also turns numbers into labels
            whole = table.column(factor.name)
            if is_labels(whole) and (stray := stray_text(whole)) is not None:
                raise DataError(
                    f"{outcome.name}: {factor} looks numeric, but holds the text {quoted_values(whole, stray)}, for "
                    f"{name_ids(sources.ids, table.subject[stray])} ({table.rows(stray)}). Make it plain numbers. "
                    f"{advice}"
                )
        if (twins := column.categories.astype(str).map(spelling_key).duplicated(keep=False)).any():
            rows = twins[column.codes]
            raise evaluator.fail(
                f"{factor} has labels that differ only in case or punctuation: {quoted_values(column, rows)}",
                rows,
                advice,
            )


def terminal_times(structure: Structure, events: dict[str, FollowUp], ids: NDArray[Any]) -> Floats:
    """When each subject had a terminal event, or infinity."""
    n = len(ids)
    ends = {}
    for name, event in structure.events.items():
        if structure.is_terminal(event):
            episodes = events[name]
            ends[name] = np.abs(episodes.last(np.where(episodes.happened, episodes.end, -np.inf), n))
    for name in (name for name in ends if len(ends) > 1 and not np.isnan(events[name].upper).all()):
        raise DataError(
            f"{name}: an interval-censored event cannot compete with other terminal events in this version. "
            "Use one terminal event, or give this one kind='nonterminal'."
        )
    # Overruns come first, since they show which of the two events is not terminal.
    clashes = [
        (name, f"follow-up for {other} runs past {name}", later(events[other].last(events[other].time, n), end))
        for name, end in ends.items()
        for other in events
    ]
    clashes += [
        (name, f"both {name} and {other} happen", np.isfinite(ends[name] + ends[other]))
        for name, other in combinations(ends, 2)
    ]
    for name, problem, clash in clashes:
        if clash.any():
            raise DataError(
                f"{name}: {problem}, for {name_ids(ids, np.flatnonzero(clash))}, but a terminal event ends all "
                'follow-up. Give an event that does not kind="nonterminal".'
            )
    return np.asarray(np.min([np.full(len(ids), np.inf), *ends.values()], axis=0))


def check_timescale(event: Event, episodes: FollowUp, ids: NDArray[Any]) -> None:
    if event.timescale in episodes.by_row and (changes := np.diff(episodes.zero)[np.diff(episodes.subject) == 0]).any():
        who = name_ids(ids, episodes.subject[1:][np.diff(episodes.subject) == 0][changes != 0])
        raise DataError(f"{event.name}: the timescale {event.timescale!r} changes for {who}. Give its value at time 0.")
    if (is_negative := later(episodes.zero, episodes.start)).any():
        who = name_ids(ids, episodes.subject[is_negative])
        raise DataError(f"{event.name}: the baseline's clock, {event.timescale} plus time, is negative for {who}.")


def _sort_alike(x: Floats, y: Floats) -> bool:
    """One determines the other, in any units or transform, if they sort alike and tie alike."""
    order = np.argsort(x)
    x_steps = np.sign(np.diff(x[order]))
    y_steps = np.sign(np.diff(y[order]))
    return bool((x_steps == y_steps).all() or (x_steps == -y_steps).all())


def determines(first: Column, second: Column) -> bool:
    """Whether two columns that vary are one variable: the same groups under other labels, or in the same order."""
    x = sort_key(first).astype(float)
    y = sort_key(second).astype(float)
    if is_labels(first) or is_labels(second):
        x, y = (pd.factorize(each)[0].astype(float) for each in (x, y))
    return bool(np.ptp(x) and _sort_alike(x, y))


def _are_copies(first: Measurements, second: Measurements) -> bool:
    are_aligned = len(first.visit) > _GLANCE and np.array_equal(first.visit, second.visit)
    if are_aligned and not _sort_alike(first.response[:_GLANCE], second.response[:_GLANCE]):
        return False
    keys = [marker.subject + 1j * marker.time for marker in (first, second)]
    match = np.searchsorted(keys[1], keys[0]) + np.arange(len(keys[0])) - np.searchsorted(keys[0], keys[0])
    match = np.minimum(match, len(keys[1]) - 1)
    shared = keys[1][match] == keys[0]
    if shared.sum() < max(_LEAST_ROWS_OF_A_COPY, 0.5 * min(map(len, keys))):
        return False
    x = first.response[shared]
    y = second.response[match[shared]]
    return bool(np.ptp(x) and _sort_alike(x, y))


def check_copies(markers: dict[str, Measurements]) -> None:
    for first, second in combinations(markers, 2):
        if _are_copies(markers[first], markers[second]):
            raise DataError(f"The outcomes {first} and {second} are copies of each other. Keep one.")
