"""Which times, or other numbers, are tied although rounding has set them apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.times import just_after, same_time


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
