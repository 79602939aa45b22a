"""Rounding what a fit keeps of its data, so that a saved fit holds no single subject's value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.data.times import same_time

LEAST_SHARING = 5  # subjects, among whom a value or a label points to nobody
_STEPS_AN_SD = 16


def _is_shared(point: float, values: NDArray[Any], subject: Indices) -> bool:
    return len(np.unique(subject[same_time(values, point)])) >= LEAST_SHARING


def rounded(points: Any, values: NDArray[Any], subject: Indices, direction: Any = 0) -> NDArray[np.float64]:
    """Points on the scale of some subjects' values, each moved to a grid unless many subjects share it.

    The grid follows the mean and SD of the values, so a change of units or of zero changes no fit.
    A `direction` of -1 rounds down, 1 up, and 0 to the nearest.
    """
    points = np.asarray(points, dtype=float)
    centre = values.mean()
    step = values.std() / _STEPS_AN_SD
    if not step > 0:
        return points
    places = (points - centre) / step
    on_grid = centre + step * np.round(places + 0.5 * np.asarray(direction))
    return np.where([_is_shared(point, values, subject) for point in points], points, on_grid)


def rounded_span(values: NDArray[Any], subject: Indices) -> tuple[float, float]:
    """A range that holds all the values. It does not cross zero unless they do."""
    least, most = float(values.min()), float(values.max())
    low, high = rounded([least, most], values, subject, [-1, 1]).tolist()
    return max(low, 0.0) if least >= 0 else low, high
