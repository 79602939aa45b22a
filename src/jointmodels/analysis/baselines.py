"""Baseline hazards."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.hazards import require_events
from jointmodels.analysis.summary import check_level, checked_numbers
from jointmodels.analysis.typical import Profile, hazard_columns
from jointmodels.design.design import Design
from jointmodels.design.predictors import Stratum
from jointmodels.design.quadrature import Roughness
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError
from jointmodels.inference.estimates import COLUMNS, LOG, Estimates
from jointmodels.posterior.hazards import HazardIntegral, hazard_from_log
from jointmodels.spec.outcomes import Event
from jointmodels.spec.syntax import Name, Node, column_names

_DEFAULT_TIMES = 100


@dataclass(frozen=True)
class _Hazard:
    """The hazard of one imagined subject in one stratum.

    On the model's own clock, the formula's functions of time run with the baseline. On another they are held fixed.
    """

    design: Design
    event: Event
    stratum: Stratum
    profile: Profile

    @property
    def given(self) -> str:
        """The values that are held fixed."""
        held: list[Node] = []
        for factor in self.event.right.factors:
            if self.event.is_on_model_clock and self.profile.follows_time(factor):
                held += [Name(name) for name in column_names(factor) if name != self.design.structure.time]
            elif factor not in self.event.right.strata:
                held.append(factor)
        return self.profile.described(held, [column.function for column in hazard_columns(self.profile.predictor)])

    def log(self, times: Floats, naturals: Floats) -> Floats:
        """(rows of naturals, times)."""
        running = times if self.event.is_on_model_clock else None
        matrix = np.zeros((naturals.shape[1], len(times)))
        for column in hazard_columns(self.profile.predictor):
            matrix[column.natural] = self.profile.association(column.function)
            for factor, index in column.recipe:
                matrix[column.natural] *= self.profile.factor(factor, running)[index]
        log_hazard = naturals @ matrix
        if self.profile.values:  # otherwise offsets are zero, like all else
            log_hazard += sum(self.profile.factor(offset, running) for offset in self.event.right.offsets)
        for piece in self.stratum.baseline.pieces(times):
            log_hazard += np.outer(piece.coefficient(naturals), piece.covariate.dense(np.zeros(len(times), np.intp)))
        return np.asarray(log_hazard)

    def cumulative(self, begin: float, time: float, naturals: Floats) -> Floats:
        baseline = self.stratum.baseline
        roughness = Roughness(baseline.breaks)
        if self.event.is_on_model_clock:
            roughness = roughness.joined(self.profile.roughness())
        integral = HazardIntegral.between(np.array([begin]), np.array([time]), roughness, baseline.rule, level=1)
        return np.asarray(integral(self.log(integral.times, naturals).T)[0])


def _checked_times(times: Any, event: Event, cumulative: bool) -> Floats:
    if ((checked := checked_numbers("times", times)) < 0).any():
        raise DataError("times must be finite numbers, none negative.")
    form = event.baseline_form
    if form.quadrature.is_singular and not cumulative and not checked.all():
        raise DataError(f"{event.name}: {form.words.phrase} is zero or infinite at time 0; ask for later times.")
    return checked


def baseline_hazard(
    design: Design, estimates: Estimates, times: Any, cumulative: bool, level: float, typical: bool
) -> pd.DataFrame:
    """Times are on each baseline's own clock. It accumulates from the first time that anyone is at risk."""
    check_level(level)
    tables = []
    events = require_events(design)
    for event in events:
        begin, end = design.synopsis.extents[event.name].elapsed
        at = (
            np.linspace(begin, end, _DEFAULT_TIMES + 1)[1:]
            if times is None
            else _checked_times(times, event, cumulative)
        )
        predictor = design.predictors[event.name]
        for stratum in predictor.strata:
            profile = Profile(predictor, predictor.typical if typical else {}, dict(stratum.indicator))
            hazard = _Hazard(design, event, stratum, profile)

            def values(thetas: Floats, hazard: _Hazard = hazard, at: Floats = at, begin: float = begin) -> Floats:
                naturals, _ = design.expand(thetas)
                if not cumulative:
                    return hazard_from_log(hazard.log(at, naturals))
                return np.column_stack([hazard.cumulative(begin, time, naturals) for time in at])

            columns = dict(zip(COLUMNS, estimates.summarise(values, [LOG] * len(at), level).T, strict=True))
            table = pd.DataFrame({"outcome": event.name, "stratum": stratum.label, "time": at, **columns})
            tables.append(table.assign(given=hazard.given) if typical else table)
    table = pd.concat(tables, ignore_index=True)
    return table if any(event.right.strata for event in events) else table.drop(columns="stratum")
