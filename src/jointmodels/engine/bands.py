"""A cubic spline or a step function of time in a predictor, from one column. Its design columns would be mostly zeros.

The column holds 1 + segment + the fraction through it, and 0 on padding. On segment s, a step is coefficient[s], and
a spline is Σ_j coefficient[s + j] × Σ_k table[s, j, k] × fraction^k. A segment's table is the 16 numbers of one Lanes.
"""

from typing import Any

from jointmodels.engine.jit import external, inlined
from jointmodels.engine.lanes import INTEGER, STRIP, Lanes, Strip, greatest, scalars, where


@inlined
def _segments(position: Lanes) -> tuple[int, int]:
    """The range that a row's subjects span, which is short since like subjects sit together."""
    return int(-greatest(where(position > 0.0, -position, -1e9))) - 1, int(greatest(position))


@inlined
def _inside(fraction: Lanes, value: Lanes) -> Lanes:
    return where(fraction < 0.0, 0.0, where(fraction < 1.0, value, 0.0))


@inlined
def _cubic(table: Any, j: int, x: Lanes) -> Lanes:
    return table[4 * j] + x * (table[4 * j + 1] + x * (table[4 * j + 2] + x * table[4 * j + 3]))


@external(INTEGER, INTEGER, *[STRIP] * 4)
def add_band(order: int, n: int, tables: Strip, positions: Strip, coefficients: Strip, eta: Strip) -> None:
    for row in range(n):
        first, last = _segments(positions[row])
        for s in range(first, last):
            x = positions[row] - (s + 1)
            table = scalars(tables + s)
            own = coefficients + s
            value = own[0]
            if order > 1:
                value = value * _cubic(table, 0, x) + own[1] * _cubic(table, 1, x)
                value += own[2] * _cubic(table, 2, x) + own[3] * _cubic(table, 3, x)
            eta[row] += _inside(x, value)


@external(INTEGER, INTEGER, *[STRIP] * 4)
def pull_back_band(order: int, n: int, tables: Strip, positions: Strip, d_coefficients: Strip, d_eta: Strip) -> None:
    for row in range(n):
        first, last = _segments(positions[row])
        for s in range(first, last):
            x = positions[row] - (s + 1)
            table = scalars(tables + s)
            pull = _inside(x, d_eta[row])
            for j in range(order):
                d_coefficients[s + j] += pull * _cubic(table, j, x) if order > 1 else pull
