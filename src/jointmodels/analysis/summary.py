"""The table of parameters."""

from functools import partial
from numbers import Real

import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.reporting import as_variance, reported_values, row_index
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import COLUMNS, FISHER, LINEAR, LOG, Estimates

_SCALES = {"family": LOG, "sd": LOG, "variance": LOG, "correlation": FISHER}


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ModelError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")


def summary(design: Design, estimates: Estimates, level: float, modes: bool, variances: bool) -> pd.DataFrame:
    check_level(level)
    rows = list(map(as_variance, design.reported)) if variances else design.reported
    function = partial(reported_values, design, rows)
    values = estimates.summarise(function, [_SCALES.get(row.kind, LINEAR) for row in rows], level)
    table = pd.DataFrame(values, row_index(rows), COLUMNS)
    if modes:
        table["mode"] = estimates.modes(function)
    return table.assign(kind=[row.kind for row in rows])
