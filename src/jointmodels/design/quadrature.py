"""Nodes in time for the cumulative hazard."""

from functools import cache
from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.engine.lanes import Floats

_LEAST_NODES_A_PIECE = 3


class TimeRule(NamedTuple):
    """Gauss-Legendre nodes in u = t^(1/power), which smooths a hazard that is singular at zero."""

    n_nodes: int  # shared among the pieces of a follow-up, by their lengths
    power: int = 1


class Nodes(NamedTuple):
    subject: Indices
    time: Floats
    weight: Floats


@cache
def _legendre(n: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2


def follow_up_nodes(end: Floats, breaks: Floats, jumps: tuple[Indices, Floats], rule: TimeRule, level: int) -> Nodes:
    """Nodes on (0, end) for each subject, in pieces cut at everyone's `breaks` and at their own `jumps`.

    Each level doubles the nodes, and the power.
    """
    everyone, power = np.arange(len(end)), rule.power * 2**level if rule.power > 1 else 1
    subject = np.concatenate([np.repeat(everyone, len(breaks)), jumps[0]])
    time = np.concatenate([np.tile(breaks, len(end)), jumps[1]])
    inside = (time > 0) & (time < end[subject])
    # Complex numbers sort by their real part and then their imaginary part.
    cuts = np.unique(np.concatenate([(subject + 1j * time)[inside], (everyone + 1j * end)[end > 0]]))
    subject = cuts.real.astype(np.intp)
    upper = (cuts.imag / end[subject]) ** (1 / power)
    lower = np.where(np.diff(subject, prepend=-1) > 0, 0.0, np.roll(upper, 1))
    least = min(_LEAST_NODES_A_PIECE, rule.n_nodes)
    counts = np.maximum(np.ceil(rule.n_nodes * (upper - lower) - 1e-9), least).astype(int) * 2**level

    starts, u, weight = np.cumsum(counts) - counts, np.empty(counts.sum()), np.empty(counts.sum())
    for count in np.unique(counts).tolist():
        pieces, (points, weights) = np.flatnonzero(counts == count), _legendre(count)
        at, width = starts[pieces, None] + np.arange(count), (upper - lower)[pieces, None]
        u[at], weight[at] = lower[pieces, None] + width * points, width * weights
    subject = np.repeat(subject, counts)
    stretch = end[subject] * u ** (power - 1)
    return Nodes(subject, stretch * u, weight * power * stretch)
