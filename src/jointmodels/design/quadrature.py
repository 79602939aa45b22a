"""Nodes in time, for cumulative hazards and for areas under trajectories."""

from functools import cache
from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.engine.lanes import Floats


class TimeRule(NamedTuple):
    """Gauss-Legendre nodes in u = t^(1/power), which smooths a hazard that is singular at zero."""

    n_nodes: int  # over the whole of a time span, which its pieces share by their lengths
    power: int = 1
    least: int = 3  # in each piece


class Nodes(NamedTuple):
    interval: Indices
    time: Floats
    weight: Floats


class Roughness(NamedTuple):
    """Where a function of time jumps or bends: at `breaks` for everyone, and at `times` for their `subjects`."""

    breaks: Floats = np.empty(0)
    subjects: Indices = np.empty(0, dtype=np.intp)
    times: Floats = np.empty(0)

    def joined(self, *others: "Roughness") -> "Roughness":
        breaks, subjects, times = map(np.concatenate, zip(self, *others, strict=True))
        return Roughness(np.unique(breaks), subjects, times)

    def delayed(self, delay: float) -> "Roughness":
        return Roughness(self.breaks + delay, self.subjects, self.times + delay)

    def cuts(self, subject: Indices, lower: Floats, upper: Floats) -> tuple[Indices, Floats]:
        """Those strictly inside each interval: the interval's number, and the time."""
        # Complex numbers sort by their real part and then their imaginary part.
        shared = np.sort(self.breaks)
        own = np.sort(self.subjects + 1j * self.times)
        intervals = []
        times = []
        for keys, values, low, high in (
            (shared, shared, lower, upper),
            (own, own.imag, subject + 1j * lower, subject + 1j * upper),
        ):
            first = np.searchsorted(keys, low, side="right")
            counts = np.maximum(np.searchsorted(keys, high) - first, 0)
            intervals.append(np.repeat(np.arange(len(lower)), counts))
            times.append(values[np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())])
        return np.concatenate(intervals), np.concatenate(times)


@cache
def _legendre(n: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2


def interval_nodes(lower: Floats, upper: Floats, cuts: tuple[Indices, Floats], rule: TimeRule, level: int) -> Nodes:
    """Nodes on each interval, in pieces between its cuts. The span runs from zero, or from `lower` if earlier.

    Each level doubles the nodes, and the power.
    """
    power = rule.power * 2**level if rule.power > 1 else 1
    ends = np.concatenate([cuts[0] + 1j * cuts[1], (np.arange(len(upper)) + 1j * upper)[upper > lower]])
    ends.sort(kind="stable")  # it merges the runs, which are in order
    ends = ends[np.diff(ends, prepend=np.nan) != 0]
    interval = ends.real.astype(np.intp)
    starts = np.where(np.diff(interval, prepend=-1) > 0, lower[interval], np.roll(ends.imag, 1))
    low, high, span_end = (each ** (1 / power) for each in (starts, ends.imag, upper[interval]))
    share = (high - low) / (span_end - np.minimum(lower[interval], 0.0))
    counts = np.maximum(np.ceil(rule.n_nodes * share - 1e-9), rule.least).astype(int) * 2**level

    firsts = np.cumsum(counts) - counts
    u = np.empty(counts.sum())
    weight = np.empty(counts.sum())
    for count in np.flatnonzero(np.bincount(counts)).tolist():
        pieces = np.flatnonzero(counts == count)
        points, weights = _legendre(count)
        at = firsts[pieces, None] + np.arange(count)
        width = (high - low)[pieces, None]
        u[at] = low[pieces, None] + width * points
        weight[at] = width * weights
    stretch = u ** (power - 1)
    return Nodes(np.repeat(interval, counts), stretch * u, weight * power * stretch)
