"""Checks for numbers that are probably in the wrong units. `check_units=False` turns them all off."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import quoted_values
from jointmodels.data.expressions import Evaluator, name_ids
from jointmodels.data.records import Floats, FollowUp, Measurements
from jointmodels.data.synopsis import RESPONSE, Synopsis, numeric_columns
from jointmodels.errors import DataError, counted
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name

# Months against years is 12, and days against weeks 7.
_UNIT_RATIO = 5.0
_FARTHEST = 10.0  # that a new value may lie outside the fitted range, in widths of that range
_OLDEST = 125.0  # years
_MOST_CODES = 3  # distinct values beyond a detection limit that may be codes, such as 0 and half the limit
_OVERRIDE = "If not, pass check_units=False."


def check_units(structure: Structure, visit_times: dict[str, Floats], events: dict[str, FollowUp]) -> None:
    last_visit = {name: float(times.max()) for name, times in visit_times.items() if len(times)}
    if not events or not last_visit:
        return
    advice = f"Are they in different units? {_OVERRIDE}"
    longest = max(float(event.end.max()) for event in events.values())
    for name, last in last_visit.items():
        if last > _UNIT_RATIO * longest:
            raise DataError(
                f"{name}: visits run to {structure.time} {last:g}, but follow-up only to {longest:g}. {advice}"
            )
    for event in structure.events.values():
        end = float(events[event.name].end.max())
        moving = [structure.sources[a.source].measured for a in event.right.plain_terms if not a.is_constant]
        for marker in (found for source in moving for found in (source, *structure.followed(source))):
            times = visit_times[marker.name]
            if structure.time in marker.covariates and len(times) and np.ptp(times) > 0:
                first = min(float(times.min()), 0.0)
                last = last_visit[marker.name]
                if end - first > _UNIT_RATIO * (last - first):
                    raise DataError(
                        f"{event.name}: follow-up ({event.left.get('stop', event.response)}) runs to {end:g}, "
                        f"but {marker.name}'s visits end at "
                        f"{structure.time} {last:g}, so its trend would be extrapolated far past them. {advice}"
                    )


def check_new_units(structure: Structure, visit_times: dict[str, Floats], fitted: Synopsis) -> None:
    longest = max(extent.times[1] for extent in fitted.extents.values())
    for name, times in visit_times.items():
        if longest > 0 and (last := np.nanmax(times, initial=0.0)) > _UNIT_RATIO * longest:
            raise DataError(
                f"{name}: visits run to {structure.time} {last:g}, but the fitted data only to {longest:g}. "
                f"Are they in different units? {_OVERRIDE}"
            )


def check_new_ranges(
    structure: Structure, outcomes: Mapping[str, Measurements | FollowUp], ids: NDArray[Any], fitted: Synopsis
) -> None:
    """Refuse a covariate or a measurement that lies absurdly far outside what the fit saw."""
    for outcome, rows in outcomes.items():
        ranges = fitted.extents[outcome].ranges
        for name, values, subject in (column for column in numeric_columns(rows) if column[0] in ranges):
            low, high = ranges[name]
            reach = _FARTHEST * (high - low or np.inf)
            if (is_far := (values < low - reach) | (values > high + reach)).any():
                label = structure.markers[outcome].response if name == RESPONSE else name
                raise DataError(
                    f"{outcome}: {label} is {quoted_values(values, is_far)} for {name_ids(ids, subject[is_far])}, but "
                    f"ran from about {low:.4g} to {high:.4g} in the fitted data. Is it in other units? {_OVERRIDE}"
                )


def check_attained_ages(structure: Structure, events: dict[str, FollowUp]) -> None:
    """An age in years plus a time in days or months is no age."""
    for name, event in structure.events.items():
        if event.timescale and re.search(r"(?<![a-z])age", event.timescale, re.IGNORECASE):
            episodes = events[name]
            if -episodes.zero.min() < _OLDEST < (attained := (episodes.end - episodes.zero).max()):
                raise DataError(
                    f"{name}: {event.timescale} + {structure.time} reaches {attained:.4g}, but timescale= must be in "
                    f"the units of time. Are the two in different units? {_OVERRIDE}"
                )


def check_limits(marker: Longitudinal, evaluator: Evaluator) -> None:
    """Detection limits are on the scale of the left side. Beside log(x), one in the units of x is an easy slip."""
    if isinstance(marker.response, Name) or len(marker.response_columns) > 1:
        return
    (column,) = marker.response_columns
    for limit, side in zip(marker.limits, (-1, 1), strict=True):
        if not np.isfinite(limit):
            continue
        at_limit = replace(evaluator, columns={column: np.array([limit])}, subject=evaluator.subject[:1], locate=None)
        try:
            (meant,) = at_limit.numbers(marker.response)
        except DataError:
            continue  # The limit is no possible value of the column, as a negative one under log().
        values = evaluator.numbers(marker.response)
        n_censored, n_meant = (np.count_nonzero(side * (values - each) >= 0) for each in (limit, meant))
        is_spread = len(np.unique(values[side * (values - limit) > 0])) > _MOST_CODES
        if (is_spread and n_censored > 2 * n_meant) or (n_meant and not n_censored):
            raise DataError(
                f"{marker.name}: limits= is on the scale of {marker.response}, where {limit:g} censors "
                f"{counted(int(n_censored), 'value')}. Is it in the units of {column}? Then write {meant:.10g}, which "
                f"censors {n_meant:,}. {_OVERRIDE}"
            )
