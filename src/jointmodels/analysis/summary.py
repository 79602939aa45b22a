"""The table of parameters."""

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.parameters import Reported
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import COLUMNS, FISHER, LINEAR, LOG, Estimates

_SCALES = {"family": LOG, "sd": LOG, "correlation": FISHER}


def check_level(level: float) -> None:
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise ModelError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")


def row_index(rows: list[Reported]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(
        [[row.outcome for row in rows], [row.term for row in rows]], names=["outcome", "term"]
    )


def reported_values(design: Design, rows: list[Reported], thetas: Floats) -> Floats:
    naturals, roots = design.expand(thetas)
    covariance = roots @ roots.mT
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    values = np.empty((len(rows), len(thetas)))
    for value, row in zip(values, rows, strict=True):
        match row.effects:
            case (i,):
                value[:] = sd[:, i]
            case (i, j):
                value[:] = covariance[:, i, j] / (sd[:, i] * sd[:, j])
            case _:
                value[:] = naturals[:, row.natural]
    return values.T


def summary(design: Design, estimates: Estimates, level: float) -> pd.DataFrame:
    check_level(level)
    rows = design.reported
    scales = [_SCALES.get(row.kind, LINEAR) for row in rows]
    values = estimates.summarise(lambda thetas: reported_values(design, rows, thetas), scales, level)
    return pd.DataFrame(values, row_index(rows), COLUMNS).assign(kind=[row.kind for row in rows])
