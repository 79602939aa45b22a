"""Checked data, in an order that does not depend on the user's."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Column, Indices, as_numbers, differ
from jointmodels.data.times import just_after, just_before, later

Floats = NDArray[np.floating[Any]]
Record = TypeVar("Record", "History", "Measurements", "FollowUp")
Rows = TypeVar("Rows", "Measurements", "FollowUp")


@dataclass(frozen=True)
class History:
    """A covariate's values, sorted by subject and time."""

    subject: Indices
    time: Floats
    values: Column

    def _last_by(self, subject: Indices, limit: Floats) -> Column:
        # Complex numbers sort by their real part and then their imaginary part.
        last = np.searchsorted(self.subject + 1j * self.time, subject + 1j * limit, side="right") - 1
        return self.values[np.maximum(last, np.searchsorted(self.subject, subject))]

    def at(self, subject: Indices, time: Floats) -> Column:
        """The last value carried forward, and the first backward."""
        return self._last_by(subject, just_after(time))

    def before(self, subject: Indices, time: Floats) -> Column:
        """The same, without a change at that very time."""
        return self._last_by(subject, just_before(time))

    def changes(self) -> tuple[Indices, Floats]:
        changed = differ(self.values[1:], self.values[:-1]) & (self.subject[1:] == self.subject[:-1])
        return self.subject[1:][changed], self.time[1:][changed]


@dataclass(frozen=True)
class Measurements:
    """One longitudinal outcome's rows, sorted by subject and time."""

    subject: Indices
    time: Floats
    response: Floats
    trials: Floats
    levels: list[str]  # of an ordinal or categorical outcome, whose response counts them from 0
    by_row: dict[str, Column]  # covariates that change between visits
    by_subject: dict[str, Column]
    histories: dict[str, History]  # of those that change, where the outcome is needed between visits
    visit: Indices  # outcomes recorded on one row of one table share this number, which is otherwise arbitrary
    labels: list[str] = field(default_factory=list)  # of a binomial outcome's failure and success, if it is text
    frozen: dict[str, Any] = field(default_factory=dict)  # what its left side learnt, such as a scale()

    def select(self, rows: Any) -> "Measurements":
        return _select(self, rows)


@dataclass(frozen=True)
class FollowUp:
    """One event's episodes at risk, sorted by subject and time. Each runs from `start` to `time`."""

    subject: Indices
    start: Floats
    time: Floats
    happened: NDArray[np.bool_]
    upper: Floats  # if not NaN, the event happened between `time` and this
    zero: Floats  # when the baseline hazard's clock began
    can_truncate: NDArray[np.bool_]  # the subject is in the cohort only because it had not happened by `start`
    by_row: dict[str, Column]  # covariates that change between episodes
    by_subject: dict[str, Column]
    frozen: dict[str, Any] = field(default_factory=dict)  # what its left side learnt, such as the labels of a status

    @property
    def end(self) -> Floats:
        return np.fmax(self.time, self.upper)

    def late_entries(self, origins: Floats) -> Indices:
        """The first episodes of those who enter after their origin. `origins` has one for each subject."""
        return np.flatnonzero(self.can_truncate & later(self.start, np.maximum(origins, 0.0)[self.subject]))

    def on_timescale(self, column: str | None) -> "FollowUp":
        """With the baseline's clock reading this column at time 0, if the event has such a column."""
        if column is None:
            return self
        values = self.by_row[column] if column in self.by_row else self.by_subject[column][self.subject]
        return replace(self, zero=-as_numbers(values)[0])

    def last(self, values: Floats, n_subjects: int) -> Floats:
        """Each subject's largest value, or -inf."""
        largest = np.full(n_subjects, -np.inf)
        np.maximum.at(largest, self.subject, values)
        return largest

    def select(self, rows: Any) -> "FollowUp":
        return _select(self, rows)


@dataclass(frozen=True)
class Sample:
    """How a survey drew the subjects."""

    weights: Floats  # with a mean of 1
    cluster: Indices  # of each subject
    stratum: Indices  # of each cluster
    lonely: str  # the rule for a stratum with one cluster

    @property
    def df(self) -> int:
        """Clusters less strata, among those that have subjects with weight."""
        clusters = np.unique(self.cluster[self.weights > 0])
        return len(clusters) - len(np.unique(self.stratum[clusters]))

    def contrasts(self, values: Floats) -> Floats:
        """A row per cluster, whose cross-product is the design-based covariance of the weighted sum of `values`."""
        totals, sums = (np.zeros((n, values.shape[1])) for n in (len(self.stratum), self.stratum.max() + 1))
        np.add.at(totals, self.cluster, self.weights[:, None] * values)
        np.add.at(sums, self.stratum, totals)
        sizes = np.bincount(self.stratum)
        size = sizes[self.stratum, None]
        rows = (totals - sums[self.stratum] / size) * np.sqrt(size / np.maximum(size - 1, 1))
        if self.lonely == "adjust":
            return np.where(size == 1, totals - totals.mean(axis=0), rows)
        return np.asarray(rows * (len(sizes) / (sizes > 1).sum()) ** 0.5 if self.lonely == "average" else rows)


@dataclass(frozen=True)
class Cohort:
    ids: NDArray[Any]
    markers: dict[str, Measurements]
    events: dict[str, FollowUp]
    notes: list[str] = field(default_factory=list)
    origin: float | Floats = 0.0  # where the model starts: one time for everyone, or each subject's own entry
    survey: Sample | None = None
    first_state: Column = None  # each subject's state at entry, in a multi-state model

    @property
    def origins(self) -> Floats:
        return np.broadcast_to(self.origin, len(self.ids))

    @property
    def common_origin(self) -> float | None:
        return None if isinstance(self.origin, np.ndarray) else self.origin

    def note(self, text: str) -> None:
        """Add to what the printed fit says of the data."""
        if text not in self.notes:
            self.notes.append(text)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.ids)) if self.survey is None else self.survey.weights

    def among(self, subjects: Indices) -> "Cohort":
        """These subjects alone, who are in order."""
        markers = {name: _among(rows, subjects) for name, rows in self.markers.items()}
        events = {name: _among(episodes, subjects) for name, episodes in self.events.items()}
        survey = self.survey and replace(
            self.survey, weights=self.survey.weights[subjects], cluster=self.survey.cluster[subjects]
        )
        origin = self.origin[subjects] if isinstance(self.origin, np.ndarray) else self.origin
        first_state = None if self.first_state is None else self.first_state[subjects]
        return Cohort(self.ids[subjects], markers, events, self.notes, origin, survey, first_state)


def _select(record: Rows, rows: Any) -> Rows:
    arrays: dict[str, Any] = {
        name: value[rows] for name, value in vars(record).items() if isinstance(value, np.ndarray)
    }
    return replace(record, **arrays, by_row={name: column[rows] for name, column in record.by_row.items()})


def _among(record: Record, subjects: Indices) -> Record:
    first, last = np.searchsorted(record.subject, [subjects, subjects + 1])
    subject = np.repeat(np.arange(len(subjects)), last - first)
    rows = np.arange(len(subject)) + (last - np.cumsum(last - first))[subject]
    changes: dict[str, Any] = {}
    for name, value in vars(record).items():
        if name == "histories":
            changes[name] = {key: _among(history, subjects) for key, history in value.items()}
        elif name in ("by_row", "by_subject"):
            changes[name] = {key: column[subjects if name == "by_subject" else rows] for key, column in value.items()}
        elif not isinstance(value, list | dict):
            changes[name] = subject if name == "subject" else value[rows]
    return replace(record, **changes)
