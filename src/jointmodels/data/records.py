"""Checked data, in an order that does not depend on the user's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Column, Indices, differ

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class History:
    """A covariate's values, sorted by subject and time."""

    subject: Indices
    time: Floats
    values: Column

    def at(self, subject: Indices, time: Floats) -> Column:
        """The last value carried forward, and the first backward."""
        # Complex numbers sort by their real part and then their imaginary part.
        last = np.searchsorted(self.subject + 1j * self.time, subject + 1j * time, side="right") - 1
        return self.values[np.maximum(last, np.searchsorted(self.subject, subject))]

    def changes(self) -> tuple[Indices, Floats]:
        changed = differ(self.values[1:], self.values[:-1]) & (self.subject[1:] == self.subject[:-1])
        return self.subject[1:][changed], self.time[1:][changed]


@dataclass(frozen=True)
class Measurements:
    """One longitudinal outcome's rows, sorted by subject and time."""

    subject: Indices
    time: Floats
    response: Floats
    by_row: dict[str, Column]  # covariates that change between visits
    by_subject: dict[str, Column]
    histories: dict[str, History]  # of those that change, where the outcome is needed between visits


@dataclass(frozen=True)
class FollowUp:
    """One event's time and status, for each subject."""

    time: Floats
    happened: NDArray[np.bool_]
    by_subject: dict[str, Column]


@dataclass(frozen=True)
class Cohort:
    ids: NDArray[Any]
    markers: dict[str, Measurements]
    events: dict[str, FollowUp]
    notes: list[str] = field(default_factory=list)
