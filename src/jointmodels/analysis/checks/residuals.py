"""The tables of residuals."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.checks.effects import posterior_effects
from jointmodels.analysis.checks.events import cox_snell_residuals, martingale_residuals, schoenfeld_residuals
from jointmodels.analysis.checks.quantiles import normal_scores, quantile_residuals
from jointmodels.analysis.simulation.simulate import generator
from jointmodels.analysis.simulation.truth import truth_at
from jointmodels.analysis.subjects import fitted
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.result import Findings

_OF_MARKERS = ("quantile", "response")  # the first of each is the default
_OF_EVENTS = ("martingale", "cox_snell", "quantile", "schoenfeld")
KINDS = _OF_MARKERS + _OF_EVENTS
STREAM = 0xC4EC  # of random numbers, so that data simulated with the same seed are not drawn over again


class _Residuals:
    """Each outcome's columns. What outcomes share is computed once, and only if it is needed."""

    def __init__(self, design: Design, findings: Findings, workers: Workers, seed: Any) -> None:
        self.design = design
        self.findings = findings
        self.workers = workers
        self.rng = generator(seed, STREAM)
        self.truth = truth_at(design, findings.estimates.centre)

    @cached_property
    def effects(self) -> Floats:
        return posterior_effects(self.design, self.findings, self.workers, self.rng)

    @cached_property
    def fitted(self) -> pd.DataFrame:
        return fitted(self.design, self.findings, self.workers, 0.95)

    @cached_property
    def martingales(self) -> dict[str, dict[str, Any]]:
        return martingale_residuals(self.design, self.findings, self.workers)

    def of_marker(self, name: str, kind: str) -> dict[str, Any]:
        marker = self.design.structure.markers[name]
        rows = self.design.cohort.markers[name]
        if kind == "quantile":
            residual = quantile_residuals(self.truth, marker, self.effects, self.rng)
        else:
            target = marker.family.fitted_target(rows.response)
            residual = target - self.fitted["estimate"][self.fitted["outcome"] == name].to_numpy()
        observed = np.array(rows.levels, dtype=object)[rows.response.astype(int)] if rows.levels else rows.response
        return {"subject": rows.subject, "time": rows.time, "observed": observed, "residual": residual}

    def of_event(self, name: str, kind: str) -> dict[str, Any]:
        if kind == "martingale":
            return self.martingales[name]
        compute = schoenfeld_residuals if kind == "schoenfeld" else cox_snell_residuals
        columns = compute(self.design, self.truth, self.design.structure.events[name], self.effects, self.rng)
        if kind == "quantile":
            # A unit exponential has no memory, so another one completes a censored wait.
            whole = columns["residual"] + (1 - columns["observed"]) * self.rng.exponential(size=len(columns["time"]))
            columns["residual"] = normal_scores(-np.expm1(-whole), np.exp(-whole))
        return columns


def residuals(design: Design, findings: Findings, workers: Workers, kind: str | None, seed: Any) -> pd.DataFrame:
    if kind is not None:
        require_choice("kind of residual", kind, KINDS)
    source = _Residuals(design, findings, workers, seed)
    tables = []
    for name in design.structure.names:
        is_marker = name in design.structure.markers
        kinds, compute = (_OF_MARKERS, source.of_marker) if is_marker else (_OF_EVENTS, source.of_event)
        if (own := kind or kinds[0]) in kinds:
            columns = compute(name, own)
            keys = {"id": design.cohort.ids[columns.pop("subject")], "outcome": name, "time": columns.pop("time")}
            tables.append(pd.DataFrame(keys | {"kind": own} | columns))
    if not tables:
        lacking = "event" if kind in _OF_EVENTS else "longitudinal outcome"
        raise ModelError(f"This model has no {lacking}, and so no {kind} residuals.")
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
