"""Columns that were computed from time, such as `month = 12 * year` or `interaction = year * treated`.

A model knows such a column only at the visits, and would hold it flat between them and after the last.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column, Indices, as_numbers, is_labels, sort_key
from jointmodels.data.records import Floats, Measurements
from jointmodels.data.times import later
from jointmodels.spec.syntax import Constant, as_typed

_GLANCE = 5_000  # rows, which are enough to tell
_LEAST_STEPS = 10  # from one visit to the next
_MOST_UNEXPLAINED = 0.02  # of the variance within subjects; age in whole years leaves about this much
_EXACT = 1e-6  # the same share, for a column that is not rounded
_LEAST_SWITCHING = 20
_MOST_PERIODS = 12
_SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "{}": np.positive,
    "{}^2": np.square,
    "{}^3": lambda time: time**3,
    "sqrt({})": np.sqrt,
    "log({})": np.log,
    "log1p({})": np.log1p,
}


def copy_key(column: str) -> str:
    """Where an outcome's `frozen` keeps what to write in place of a column."""
    return f"{column} in terms of time"


def _within(values: Floats, subject: Indices) -> Floats:
    return np.asarray(values - (np.bincount(subject, values) / np.bincount(subject))[subject])


def _multipliers(rows: Measurements, subject: Indices) -> Iterator[tuple[str, Floats]]:
    """What time may have been multiplied by: nothing, or a covariate of the same formula."""
    yield "", np.ones(len(subject))
    for name, column in rows.by_subject.items():
        numbers, is_text = as_numbers(column[subject])
        if not is_text.any():
            yield f" * {as_typed(name)}", numbers
        elif len(column.categories) <= _MOST_PERIODS:
            for code, level in enumerate(column.categories):
                yield f" * ({as_typed(name)} == {Constant(str(level))})", 1.0 * (column.codes[subject] == code)


def _sum(slope: float, term: str, rest: Floats, name: str, size: float) -> str:
    product = term if np.isclose(slope, 1.0, atol=1e-3) else f"{slope:.4g} * {term}"
    if np.ptp(rest) > 0.01 * size:
        return f"I(start + {product}), where start is a column with each subject's {name} at time 0"
    constant = float(rest.mean())
    return f"I({product})" if abs(constant) < 1e-3 * size else f"I({product} {'-+'[constant > 0]} {abs(constant):.4g})"


def _smooth_copy(name: str, values: Floats, rows: Measurements, clock: str) -> str | None:
    """A multiple of a simple function of time, plus anything that is constant for a subject."""
    time = rows.time[: len(values)]
    owner = rows.subject[: len(values)]
    subject = np.unique(owner, return_inverse=True)[1]
    changes = _within(values, subject)
    best = _MOST_UNEXPLAINED
    found = None
    for shape, function in _SHAPES.items():
        with np.errstate(all="ignore"):
            shaped = function(time)
        if not np.isfinite(shaped).all():
            continue
        for label, multiplier in _multipliers(rows, owner):
            candidate = _within(shaped * multiplier, subject)
            if not (size := candidate @ candidate) > 0:
                continue
            slope = float(candidate @ changes / size)
            # A later, less simple shape must be clearly better.
            if (unexplained := float(1 - slope**2 * size / (changes @ changes))) < best:
                best = unexplained / 2 - _EXACT
                rest = values - slope * shaped * multiplier
                found = _sum(slope, shape.format(as_typed(clock)) + label, rest, name, float(values.std()))
    return found or _own_rate(values, time, subject, clock)


def _own_rate(values: Floats, time: Floats, subject: Indices, clock: str) -> str | None:
    """A straight line for each subject, or one that bends once, as the time since an event of their own does."""
    is_step = (np.diff(subject) == 0) & later(time[1:], time[:-1])
    owner = subject[1:][is_step]
    widths = np.diff(time)[is_step]
    rates = np.diff(values)[is_step] / widths
    pairs = (np.diff(owner) == 0) & (rates[1:] != 0) & (rates[:-1] != 0)
    # On an even schedule, a count that rises by one at each visit would pass for a line.
    pairs &= ~np.isclose(widths[1:], widths[:-1], rtol=0.01)
    if pairs.sum() < _LEAST_STEPS or np.isclose(rates[1:], rates[:-1], rtol=1e-3, atol=0.0)[pairs].mean() < 0.6:
        return None
    clock = as_typed(clock)
    return f"I(rate * {clock}) or pmax({clock} - onset, 0), with a column for each subject's rate or onset"


def _period_copy(values: Column, time: Floats, subject: Indices, clock: str) -> str | None:
    """Periods of time that are the same for everyone, and that some subjects are first seen in part-way through."""
    order = np.argsort(time, kind="stable")
    keys = sort_key(values)[order]
    ordered = time[order]
    edges = np.flatnonzero(keys[1:] != keys[:-1])
    if not 0 < len(edges) < _MOST_PERIODS or not later(ordered[edges + 1], ordered[edges]).all():
        return None
    switches = np.flatnonzero((np.diff(subject) == 0) & (np.diff(sort_key(values)) != 0)) + 1
    if len(pd.unique(time[switches])) < len(edges) + _LEAST_SWITCHING:
        return None
    return " + ".join(f"I({as_typed(clock)} > {cut:.2g})" for cut in (ordered[edges] + ordered[edges + 1]) / 2)


def in_terms_of_time(name: str, rows: Measurements, clock: str) -> str | None:
    """What to write in a formula in place of a visit-level column, if it was computed from time."""
    values = rows.by_row[name][:_GLANCE]
    time = rows.time[:_GLANCE]
    subject = rows.subject[:_GLANCE]
    is_change = (np.diff(subject) == 0) & later(time[1:], time[:-1]) & (np.diff(sort_key(values)) != 0)
    if is_change.sum() < _LEAST_STEPS:
        return None
    smooth = None if is_labels(values) else _smooth_copy(name, values, rows, clock)
    return smooth or _period_copy(values, time, subject, clock)


def copy_refusal(outcome: str, name: str, expression: str, clock: str) -> str:
    return (
        f"{outcome}: {name!r} is computed from {clock}, but a column is known only at the visits, and would be held "
        f"flat between and after them. In the formula, replace it with {expression}. If it describes only the visit, "
        f"give it a value between visits with hold={{{name!r}: ...}}."
    )
