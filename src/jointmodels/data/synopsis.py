"""What can be said of a cohort without any subject's values, and so is kept in a saved fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointmodels.data.records import Cohort


class Extent(NamedTuple):
    """How much of an outcome there is."""

    size: int  # measurements, or events
    n_subjects: int
    times: tuple[float, float]  # the first and last on the model's clock
    elapsed: tuple[float, float]  # the same on a baseline hazard's clock


@dataclass(frozen=True)
class Synopsis:
    n_subjects: int
    origin: float
    notes: list[str]
    extents: dict[str, Extent]

    @classmethod
    def of(cls, cohort: Cohort) -> "Synopsis":
        extents = {}
        for name, rows in cohort.markers.items():
            times = float(rows.time.min()), float(rows.time.max())
            extents[name] = Extent(len(rows.time), int(np.count_nonzero(np.bincount(rows.subject))), times, times)
        for name, episodes in cohort.events.items():
            extents[name] = Extent(
                int(episodes.happened.sum()),
                int(np.count_nonzero(np.bincount(episodes.subject))),
                (float(episodes.start.min()), float(episodes.end.max())),
                (float((episodes.start - episodes.zero).min()), float((episodes.end - episodes.zero).max())),
            )
        return cls(len(cohort.ids), cohort.origin, cohort.notes, extents)
