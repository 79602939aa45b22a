"""The summary's quantities, as functions of θ."""

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.parameters import Reported
from jointmodels.engine.lanes import Floats


def row_index(rows: list[Reported]) -> pd.MultiIndex:
    labels = [[row.outcome for row in rows], [row.term for row in rows]]
    return pd.MultiIndex.from_arrays(labels, names=["outcome", "term"])


def as_variance(row: Reported) -> Reported:
    """An SD's row as that of a variance, and a correlation's as that of a covariance."""
    if row.kind == "sd":
        return row._replace(term=f"var{row.term.removeprefix('sd')}", kind="variance")
    if row.kind == "correlation":
        # A copula's correlation is of normal scores, which have no units to make a covariance of.
        return row._replace(outcome="covariance", kind="covariance") if row.effects else row
    return row._replace(term="sigma^2", kind="variance") if (row.kind, row.term) == ("family", "sigma") else row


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
                value[:] = covariance[:, i, j] / (sd[:, i] * sd[:, j] if row.kind == "correlation" else 1.0)
            case _:
                value[:] = naturals[:, row.natural]
        if row.kind == "variance":
            value *= value
    return values.T
