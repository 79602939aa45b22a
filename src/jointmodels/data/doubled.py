"""Visits that a join or a second append has doubled, and that would count twice."""

import numpy as np

from jointmodels.data.columns import sort_key
from jointmodels.data.episodes import Flags
from jointmodels.data.records import Measurements
from jointmodels.data.times import later

_LEAST_SHARE = 0.02  # of the rows; fewer copies than this move no estimate
_LEAST_SURPRISES = 4  # pairs that chance would have made differ
_MOST_DIFFERING = 0.1  # as a share of those


def copies(rows: Measurements) -> Flags:
    """The rows that repeat the one before in everything that the outcome reads."""
    is_copy = np.append(False, (np.diff(rows.subject) == 0) & ~later(rows.time[1:], rows.time[:-1]))[: len(rows.time)]
    if is_copy.any():
        for values in (rows.response, rows.trials, *map(sort_key, rows.by_row.values())):
            is_copy[1:] &= values[1:] == values[:-1]
    return is_copy


def are_doubled(rows: Measurements, is_copy: Flags) -> bool:
    """Repeated measurements also tie by chance, but then others made at one time differ."""
    if is_copy.sum() < max(_LEAST_SURPRISES, _LEAST_SHARE * len(is_copy)):
        return False
    is_same_subject = np.diff(rows.subject) == 0
    is_next_visit = is_same_subject & later(rows.time[1:], rows.time[:-1])
    visit = np.append(0, np.cumsum(is_next_visit | ~is_same_subject))
    is_alone = ~is_copy & ~np.roll(is_copy, -1)
    has_several = np.bincount(visit) > 1
    n_differing = np.count_nonzero(has_several & (np.bincount(visit, is_alone) > 0))
    neighbours = is_next_visit if is_next_visit.any() else ~is_copy[1:]
    chance_to_differ = np.mean(np.diff(rows.response)[neighbours] != 0) if neighbours.any() else 0.0
    expected = has_several.sum() * chance_to_differ
    return bool(expected >= _LEAST_SURPRISES and n_differing <= _MOST_DIFFERING * expected)
