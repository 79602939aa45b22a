"""Comparing times. Two that differ only by rounding are one time, everywhere in the library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A time that was converted, or saved with seven digits, is off by less than this share of itself.
_RELATIVE = 1e-6
# A difference of two equal times may miss zero by this much.
_ABSOLUTE = 1e-12


def just_after(time: Any) -> Any:
    """The latest time that still counts as this one."""
    return time * (1 + _RELATIVE * np.sign(time)) + _ABSOLUTE


def just_before(time: Any) -> Any:
    """The earliest time that still counts as this one."""
    return -just_after(-time)


def later(first: Any, second: Any) -> NDArray[np.bool_]:
    """Whether the first time is after the second by more than rounding. It is false if either is NaN."""
    return np.asarray(first > just_after(second))


def same_time(first: Any, second: Any) -> NDArray[np.bool_]:
    return np.asarray((first <= just_after(second)) & (second <= just_after(first)))


def distinct_times(times: NDArray[Any]) -> NDArray[np.float64]:
    """In order. Of several that are one time, the one with the fewest digits stands for all."""
    ordered = np.unique(times)
    groups = np.split(ordered, np.flatnonzero(later(ordered[1:], ordered[:-1])) + 1)
    return np.array([min(group.tolist(), key=lambda time: len(repr(time))) for group in groups if len(group)])


def with_exact_ties(times: NDArray[Any]) -> NDArray[np.float64]:
    """The times, with those that differ only by rounding set to the earliest of them.

    Each run of ties is measured from its first time, so that many close times do not chain into one.
    """
    distinct, place = np.unique(times, return_inverse=True)
    run_ends = np.searchsorted(distinct, just_after(distinct), side="right")
    firsts = np.arange(len(distinct))
    for first in np.flatnonzero(run_ends > firsts + 1):
        if firsts[first] == first:
            firsts[first : run_ends[first]] = first
    return np.asarray(distinct[firsts][place], dtype=float)


def same_number(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """As `same_time`, for numbers in a formula, which need not be times."""
    # Tiny numbers, such as p-values, are told apart by their ratio.
    unit = np.where((first != 0) & (second != 0), np.abs(second), 1.0)
    # Long whole numbers may be codes, and those that differ by 1 stay different.
    return np.asarray((np.abs(first - second) < 0.5) & same_time(first / unit, second / unit))
