"""Baseline hazards."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.hazards import require_events
from jointmodels.analysis.summary import check_level, checked_numbers
from jointmodels.design.design import Design
from jointmodels.design.matrices import Covariate
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Stratum
from jointmodels.design.quadrature import Roughness, interval_nodes
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError
from jointmodels.inference.estimates import COLUMNS, LOG, Estimates
from jointmodels.spec.outcomes import Event

_DEFAULT_TIMES = 100


def _hazard(stratum: Stratum, times: Floats, naturals: Floats) -> Floats:
    pieces = [*(Piece(Covariate(), (natural,)) for natural in stratum.intercepts), *stratum.baseline.pieces(times)]
    columns = np.array([piece.covariate.dense(np.zeros(len(times), dtype=np.intp)) for piece in pieces])
    return np.exp(np.column_stack([piece.coefficient(naturals) for piece in pieces]) @ columns)


def _cumulative(stratum: Stratum, begin: float, time: float, naturals: Floats) -> Floats:
    lower, upper = np.array([begin]), np.array([time])
    cuts = Roughness(stratum.baseline.breaks).cuts(np.zeros(1, dtype=np.intp), lower, upper)
    nodes = interval_nodes(lower, upper, cuts, stratum.baseline.rule, level=1)
    return _hazard(stratum, nodes.time, naturals) @ nodes.weight


def _checked_times(times: Any, event: Event, cumulative: bool) -> Floats:
    if ((checked := checked_numbers("times", times)) < 0).any():
        raise DataError("times must be finite numbers, none negative.")
    if event.baseline == "weibull" and not cumulative and not checked.all():
        raise DataError(f"{event.name}: a Weibull hazard is zero or infinite at time 0; ask for later times.")
    return checked


def baseline_hazard(design: Design, estimates: Estimates, times: Any, cumulative: bool, level: float) -> pd.DataFrame:
    """Times are on each baseline's own clock. It accumulates from the first time that anyone is at risk."""
    check_level(level)
    tables, events = [], require_events(design)
    for event in events:
        begin, end = design.synopsis.extents[event.name].elapsed
        at = (
            np.linspace(begin, end, _DEFAULT_TIMES + 1)[1:]
            if times is None
            else _checked_times(times, event, cumulative)
        )
        for stratum in design.predictors[event.name].strata:

            def values(thetas: Floats, stratum: Stratum = stratum, at: Floats = at, begin: float = begin) -> Floats:
                naturals, _ = design.expand(thetas)
                if not cumulative:
                    return _hazard(stratum, at, naturals)
                return np.column_stack([_cumulative(stratum, begin, time, naturals) for time in at])

            columns = dict(zip(COLUMNS, estimates.summarise(values, [LOG] * len(at), level).T, strict=True))
            tables.append(pd.DataFrame({"outcome": event.name, "stratum": stratum.label, "time": at, **columns}))
    table = pd.concat(tables, ignore_index=True)
    return table if any(event.right.strata for event in events) else table.drop(columns="stratum")
