"""Spline and polynomial bases, with R's rules for knots."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.components.splines import b_splines
from jointmodels.data.rounding import rounded_quantiles, rounded_span
from jointmodels.errors import DataError, ModelError

Array = NDArray[Any]


def choose_breaks(label: str, x: Array, subject: Array, options: dict[str, Any], natural: bool) -> list[float]:
    boundary = sorted(options.get("Boundary.knots") or rounded_span(x, subject))
    if len(boundary) != 2:
        raise ModelError(f"In {label}: Boundary.knots must be two numbers.")
    without_knots = (1 if natural else options.get("degree", 3)) + options.get("intercept", False)
    n_knots = options.get("df", without_knots) - without_knots
    if n_knots < 0:
        raise ModelError(f"In {label}: df must be at least {without_knots}.")
    if "knots" in options:
        knots = sorted(options["knots"])
        if "df" in options and n_knots != len(knots):
            raise ModelError(f"In {label}: df and knots disagree; give only one.")
    else:
        inside = (x >= boundary[0]) & (x <= boundary[1])
        inside |= not inside.any()
        knots = rounded_quantiles(x[inside], subject[inside], np.arange(1, n_knots + 1) / (n_knots + 1))
        # Many visits at baseline put a quantile on the boundary. R moves it an eighth of the way to the next knot.
        for end in boundary:
            if others := [knot for knot in knots if knot != end]:
                nearest = others[int(np.argmin(np.abs(np.subtract(others, end))))]
                knots = [end + (nearest - end) / 8 if knot == end else knot for knot in knots]
    breaks = [float(point) for point in (boundary[0], *knots, boundary[1])]
    if (np.diff(breaks) <= 0).any():
        raise DataError(
            f"In {label}: the knots {[round(k, 6) for k in breaks[1:-1]]} must be distinct and strictly between "
            f"{boundary[0]:g} and {boundary[1]:g}. Ask for fewer, or place them with knots=[...]."
        )
    return breaks


def natural_splines(x: Array, breaks: list[float], intercept: bool) -> Array:
    """Cubic splines with no curvature at the boundary, continued beyond it as lines."""
    clipped = np.clip(x.real, breaks[0], breaks[-1])
    basis = b_splines(clipped, breaks)
    if (beyond := x - clipped).any():
        basis = basis + beyond[:, None] * b_splines(clipped, breaks, derivative=1)
    first = 0 if intercept else 1
    curvature = b_splines(np.array([breaks[0], breaks[-1]]), breaks, derivative=2)[:, first:]
    return basis[:, first:] @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]


def polynomial_recurrence(label: str, x: Array, degree: int) -> list[list[float]]:
    """Each degree's centre and norm in the three-term recurrence of polynomials orthonormal on x."""
    if len(np.unique(x)) <= degree:
        raise DataError(f"{label} needs more than {degree} distinct values.")
    steps = [[0.0, len(x) ** 0.5]]
    previous = np.zeros(len(x))
    current = np.full(len(x), len(x) ** -0.5)
    for _ in range(degree):
        centre = float(x @ current**2)
        following = (x - centre) * current - steps[-1][1] * previous
        steps.append([centre, float(np.linalg.norm(following))])
        previous = current
        current = following / steps[-1][1]
    return steps


def orthogonal_polynomials(x: Array, steps: list[list[float]]) -> Array:
    columns = [np.zeros(len(x)), np.full(len(x), 1 / steps[0][1])]
    for (_, earlier_norm), (centre, norm) in pairwise(steps):
        columns.append(((x - centre) * columns[-1] - earlier_norm * columns[-2]) / norm)
    return np.column_stack(columns[2:])
