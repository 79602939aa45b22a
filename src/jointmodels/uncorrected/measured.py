"""What a subject's measurements say of a marker, taken at face value."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointmodels.components.links import LINKS
from jointmodels.data.columns import Indices, is_missing, sort_key
from jointmodels.data.date_cells import kind_of, read_dates
from jointmodels.data.episodes import Flags
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, Floats, History
from jointmodels.data.sources import Sources
from jointmodels.data.times import later
from jointmodels.errors import DataError
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Longitudinal


class Order(NamedTuple):
    """The column that ranks measurements made at one time."""

    name: str
    sources: Sources

    def check(self) -> "Order":
        """Even where no tie needs it."""
        if not self.sources.holders(self.name):
            self.sources.visits[0].series(self.name)  # raises, with a suggestion
        return self

    def ranks(self, marker: Longitudinal, visit: Indices) -> Floats:
        table = self.sources.table_of(marker)
        is_dates = kind_of(table.series(self.name)) == "dates"
        column = read_dates(table, self.name).local if is_dates else table.column(self.name)
        column = column[visit // len(self.sources.visits)]
        return np.where(is_missing(column), np.nan, sort_key(column))


def _starts_run(*keys: Floats | Indices) -> Flags:
    return np.asarray(np.any([np.diff(key, prepend=np.nan) != 0 for key in keys], axis=0))


def _one_at_each_time(marker: Longitudinal, cohort: Cohort, using: str, order: Order | None) -> History:
    """The first of each subject's measurements, or the last at each of their times."""
    rows = cohort.markers[marker.name]
    low, high = marker.bounds
    used = np.flatnonzero(rows.trials > 0)
    ranks = np.full(len(rows.time), np.nan) if order is None else order.ranks(marker, rows.visit)
    if using == "first":
        used = used[rows.time[used] == rows.time[used][np.searchsorted(rows.subject[used], rows.subject[used])]]
    used = used[np.lexsort([ranks[used] * (1 if using == "first" else -1), rows.time[used], rows.subject[used]])]
    subject = rows.subject[used]
    time = rows.time[used]
    ranks = ranks[used]
    shares = (rows.response[used] - low) / (high - low) / rows.trials[used]
    is_chosen = _starts_run(subject, time)
    chosen = np.flatnonzero(is_chosen)[np.cumsum(is_chosen) - 1]
    if (tied := (shares != shares[chosen]) & ~(np.abs(ranks - ranks[chosen]) > 0)).any():
        advice = (
            "Pass order=, the name of a column that ranks them, such as the number of the visit."
            if order is None
            else f"order={order.name!r} does not rank them: it is missing or equal there."
        )
        raise DataError(
            f"{marker.name}: different values share one time, so it is not known which is {using}, for "
            f"{name_ids(cohort.ids, subject[tied])}. {advice}"
        )
    return History(subject[is_chosen], time[is_chosen], shares[is_chosen])


def face_values(marker: Longitudinal, cohort: Cohort, using: str, order: Order | None) -> History:
    """On the scale of the inverse link, which for a binomial or beta outcome is a share of its range."""
    if using != "mean":
        return _one_at_each_time(marker, cohort, using, order)
    rows = cohort.markers[marker.name]
    low, high = marker.bounds
    totals, trials = (np.bincount(rows.subject, each) for each in ((rows.response - low) / (high - low), rows.trials))
    subject = np.flatnonzero(trials)
    return History(subject, np.zeros(len(subject)), totals[subject] / trials[subject])


def _when_known(history: History, association: Association, origins: Floats) -> History:
    """Each value at the time from which the term may use it. A term that is fixed at the origin takes only one."""
    subject = history.subject
    time = history.time
    is_later = later(time, origins[subject])
    if not association.is_constant:
        return replace(history, time=np.where(is_later, time + association.lag, time))
    is_superseded = np.append((subject[1:] == subject[:-1]) & ~is_later[1:], False)
    kept = (_starts_run(subject) | ~is_later) & ~is_superseded
    return History(subject[kept], time[kept], history.values[kept])


def observed_term(association: Association, marker: Longitudinal, face: History, cohort: Cohort, using: str) -> History:
    """On the scale of the term that it replaces."""
    if using == "last":
        face = _when_known(face, association, cohort.origins)
    if association.on_response_scale:
        low, width = marker.response_range
        return replace(face, values=low + width * face.values)
    with np.errstate(divide="ignore"):
        values = LINKS[marker.link](face.values)
    if (infinite := np.isinf(values)).any():
        natural = f"{association.term.name}({marker.name}, scale='response')"
        raise DataError(
            f"{association.node} has no observed counterpart for {name_ids(cohort.ids, face.subject[infinite])}: the "
            f"{using} {marker.response} is at the end of its range, where the {marker.link} is infinite. Use "
            f"{natural if association.is_constant else f'mean({marker.name})'}, which keeps its own units."
        )
    return replace(face, values=values)
