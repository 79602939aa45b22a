"""Rounding what a fit keeps of its data, so that a saved fit holds no single subject's value."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import Indices
from jointmodels.data.times import just_after, just_before

LEAST_SHARING = 5  # subjects, among whom a value or a label points to nobody
_FEW = 2
_STEPS = 64  # of the grid, in one spread of the values


def _is_shared(point: float, values: NDArray[Any], subject: Indices) -> bool:
    holders = subject[(values >= just_before(point)) & (values <= just_after(point))]
    return len(pd.unique(holders)) >= LEAST_SHARING


def _on_grid(points: Any, values: NDArray[Any], subject: Indices, spread: float, shift: Any) -> list[float]:
    """The grid follows the values' mean and spread, so a change of units or of zero changes no fit."""
    points = np.asarray(points, dtype=float)
    if not spread > 0:
        return list(points.tolist())
    centre = values.mean()
    step = spread / _STEPS
    on_grid = centre + step * (np.round((points - centre) / step) + shift)
    return list(np.where([_is_shared(point, values, subject) for point in points], points, on_grid).tolist())


def rounded_quantiles(values: NDArray[Any], subject: Indices, shares: Any) -> list[float]:
    """Each moves to the nearest point of a fine grid, unless many subjects have that very value."""
    lower, upper, *quantiles = np.quantile(values, [0.25, 0.75, *shares])
    # In skewed data the SD would make a grid too coarse to keep the quantiles apart.
    spread = min(values.std(), upper - lower) or values.std()
    return _on_grid(quantiles, values, subject, spread, 0)


def rounded_span(values: NDArray[Any], subject: Indices) -> tuple[float, float]:
    """A range a little wider than the values', except at an end that many subjects share."""
    low, high = _on_grid([values.min(), values.max()], values, subject, values.std(), np.array([-1, 1]))
    return low, high


def names_subjects(labels: pd.Categorical, subject: Indices) -> bool:
    """Whether several labels each belong to one or two subjects, and they are most of the labels."""
    n_labels = len(labels.categories)
    if n_labels <= _FEW:
        return False
    holders = np.bincount(pd.unique(subject * n_labels + labels.codes) % n_labels)
    n_personal = np.count_nonzero((holders > 0) & (holders <= _FEW))
    return bool(n_personal > _FEW and 2 * n_personal > np.count_nonzero(holders))
