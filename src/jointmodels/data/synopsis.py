"""What can be said of a cohort without any subject's values, and so is kept in a saved fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices, is_labels
from jointmodels.data.records import Cohort, Floats, FollowUp, Measurements
from jointmodels.data.rounding import rounded_span

Span = tuple[float, float]


class Extent(NamedTuple):
    """How much of an outcome there is. Its spans are rounded outward."""

    size: int  # measurements, or events
    n_subjects: int
    times: Span  # the first and last on the model's clock
    elapsed: Span  # the same on a baseline hazard's clock
    ranges: dict[str, Span]  # of each numeric covariate, and under RESPONSE of the measurements


RESPONSE = ""  # No column has this name.


def span_at_risk(episodes: FollowUp, zero: Floats | float) -> Span:
    """From the first start to the last end, on a clock that began at `zero`."""
    times = np.concatenate([episodes.start - zero, episodes.end - zero])
    low, high = rounded_span(times, np.tile(episodes.subject, 2))
    return max(low, 0.0), high


def numeric_columns(rows: Measurements | FollowUp) -> Iterator[tuple[str, Floats, Indices]]:
    """Each numeric column that an outcome reads: its name, its known values, and whose they are."""
    columns = [(name, values, np.arange(len(values))) for name, values in rows.by_subject.items()]
    columns += [(name, values, rows.subject) for name, values in rows.by_row.items()]
    if isinstance(rows, Measurements):
        columns.append((RESPONSE, rows.response, rows.subject))
    for name, values, subject in columns:
        if not is_labels(values) and (is_known := np.isfinite(values)).any():
            yield (name, values, subject) if is_known.all() else (name, values[is_known], subject[is_known])


def _extent(rows: Measurements | FollowUp) -> Extent:
    n_subjects = int(np.count_nonzero(np.bincount(rows.subject)))
    ranges = {name: rounded_span(values, subject) for name, values, subject in numeric_columns(rows)}
    if isinstance(rows, Measurements):
        times = rounded_span(rows.time, rows.subject)
        return Extent(len(rows.time), n_subjects, times, times, ranges)
    times = span_at_risk(rows, 0.0)
    elapsed = span_at_risk(rows, rows.zero) if rows.zero.any() else times
    return Extent(int(rows.happened.sum()), n_subjects, times, elapsed, ranges)


@dataclass(frozen=True)
class Synopsis:
    n_subjects: int
    origin: float | None  # None if each subject's model starts at their own entry
    longest: float  # the longest time from a subject's origin to the end of their follow-up
    notes: list[str]
    extents: dict[str, Extent]

    @classmethod
    def of(cls, cohort: Cohort) -> "Synopsis":
        extents = {name: _extent(rows) for name, rows in (cohort.markers | cohort.events).items()}
        if isinstance(cohort.origin, np.ndarray):
            spans = [span_at_risk(each, cohort.origin[each.subject]) for each in cohort.events.values()]
            return cls(len(cohort.ids), None, max((end for _, end in spans), default=0.0), cohort.notes, extents)
        last = max((extents[name].times[1] for name in cohort.events), default=cohort.origin)
        return cls(len(cohort.ids), cohort.origin, last - cohort.origin, cohort.notes, extents)
