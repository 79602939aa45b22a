"""The table of parameters."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from jointmodels.design.design import Design
from jointmodels.design.reporting import as_variance, reported_values, row_index
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError
from jointmodels.inference.estimates import COLUMNS, FISHER, LINEAR, LOG, Estimates, Function, Scale

_MOST_NUMBERS = 10_000
LOGIT = Scale(logit, expit, lambda p: 1 / (p * (1 - p)))
SCALES = {"family": LOG, "sd": LOG, "probability": LOGIT, "variance": LOG, "correlation": FISHER}


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ModelError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")


def checked_numbers(name: str, given: Any) -> Floats:
    try:
        if np.asarray(given).dtype.kind in "mM":  # NumPy would turn dates and durations into counts of ticks
            raise TypeError
        numbers = np.asarray(given, dtype=float).reshape(-1)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be numbers, not {given!r}.") from None
    if not 0 < len(numbers) <= _MOST_NUMBERS or not np.isfinite(numbers).all():
        raise DataError(f"{name} must be from 1 to {_MOST_NUMBERS:,} finite numbers.")
    return numbers


def ratio_summary(estimates: Estimates, log_ratios: Function, n: int, level: float) -> Floats:
    """A row of COLUMNS for each of n ratios.

    The estimate is the exponential of the log ratio's. A ratio's own posterior mean is inflated by its upper tail, and
    would not become its reciprocal if the groups were swapped.
    """
    table = estimates.summarise(lambda thetas: np.exp(log_ratios(thetas)), [LOG] * n, level)
    with np.errstate(over="ignore"):
        table[:, 0] = np.exp(estimates.summarise(log_ratios, [LINEAR] * n, level)[:, 0])
    return table


def summary(design: Design, estimates: Estimates, level: float, modes: bool, variances: bool) -> pd.DataFrame:
    check_level(level)
    rows = list(map(as_variance, design.reported)) if variances else design.reported
    function = partial(reported_values, design, rows)
    values = estimates.summarise(function, [SCALES.get(row.kind, LINEAR) for row in rows], level)
    table = pd.DataFrame(values, row_index(rows), COLUMNS)
    if modes:
        table["mode"] = estimates.modes(function)
    return table.assign(kind=[row.kind for row in rows])
