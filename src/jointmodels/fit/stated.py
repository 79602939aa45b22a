"""A model at stated parameters."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.simulation.simulate import simulate_model
from jointmodels.analysis.simulation.stated import stated_findings
from jointmodels.analysis.simulation.study import plan_study
from jointmodels.analysis.simulation.truth import parameter_values, stated_levels
from jointmodels.analysis.typical import record_typical_values
from jointmodels.data.cohort import DataRules
from jointmodels.design.design import Design
from jointmodels.engine.workers import Workers, available_cores
from jointmodels.errors import ModelError, counted
from jointmodels.fit import Fit
from jointmodels.inference.result import Result
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.structure import Structure

_NO_DATA = "This needs observed outcomes, and a model at stated parameters has none. Pass tables, or fit the model."


class Stated(Fit):
    """What `Model.at` returns. Its cohort has the planned covariates, visits and follow-up, but no outcomes."""

    def __init__(
        self, structure: Structure, parameters: Any, visits: Any, subjects: Any, censoring: Any, baselines: Any
    ) -> None:
        self._values = parameter_values(parameters)
        self._baselines = baselines
        self._plan = visits, subjects, censoring
        study = plan_study(structure, *self._plan, stated_levels(structure, self._values))
        design, findings = stated_findings(study, self._values, baselines)
        record_typical_values(design, findings.estimates.centre)
        super().__init__(design, findings, PriorChoices(), DataRules(), Workers(available_cores()), None)

    @property
    def _result(self) -> Result:
        raise ModelError(_NO_DATA)

    def _design_for(self, visits: Any, subjects: Any, states: Any = None) -> Design:
        if visits is None and subjects is None and states is None:
            raise ModelError(_NO_DATA)
        return super()._design_for(visits, subjects, states)

    def contrast(self, *contrasts: Any, joint: bool = False, level: float = 0.95) -> pd.DataFrame:
        if joint:
            raise ModelError("Stated parameters have no uncertainty, so there is nothing to test.")
        with np.errstate(divide="ignore", invalid="ignore"):
            return super().contrast(*contrasts, level=level).assign(p_value=np.nan)

    def priors(self) -> pd.DataFrame:
        raise ModelError("Stated parameters have no priors.")

    def simulate(
        self, visits: Any = None, subjects: Any = None, censoring: Any = None, seed: int = 0, **unknown: Any
    ) -> tuple[Any, ...]:
        """As `Model.simulate`, by default with the visits, subjects and censoring that `at` was given."""
        refuse_unknown(self.simulate, "simulate()", unknown)
        pairs = zip((visits, subjects, censoring), self._plan, strict=True)
        visits, subjects, censoring = (planned if given is None else given for given, planned in pairs)
        return simulate_model(self._design.structure, self._values, visits, subjects, censoring, self._baselines, seed)

    def __repr__(self) -> str:
        heading = f"Joint model at stated parameters, for {counted(self._design.synopsis.n_subjects, 'subject')}"
        return f"{heading}\n\n{self.summary()['estimate'].round(12).to_string()}"
