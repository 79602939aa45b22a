"""What a covariate does to an event, directly and through markers."""

from dataclasses import replace
from typing import Any

import pandas as pd

from jointmodels.analysis.effects.population import Population
from jointmodels.analysis.effects.table import effect_table
from jointmodels.analysis.hazards import require_events
from jointmodels.errors import ModelError
from jointmodels.fit.base import FitBase
from jointmodels.spec.arguments import checked_name, refuse_unknown
from jointmodels.spec.survey import Survey, check_survey


class Effects(FitBase):
    def _population(self, subjects: Any, design: Any, missing: str | None) -> Population:
        check_survey(design)
        if subjects is not None:
            rules = self._rules if missing is None else replace(self._rules, missing=missing)
            return Population.read(self._design, subjects, design, rules)
        if not len(self._design.cohort.ids):
            raise ModelError("A saved fit holds no subject's data, so pass subjects=, the table to average over.")
        if design is not None or missing is not None:
            raise ModelError("design= and missing= are for a table given as subjects=.")
        return Population.fitted(self._design)

    def effect(
        self,
        covariate: str,
        event: Any = None,
        times: Any = None,
        *,
        values: Any = None,
        subjects: Any = None,
        design: Survey | None = None,
        missing: str | None = None,
        level: float = 0.95,
        **unknown: Any,
    ) -> pd.DataFrame:
        """What setting a covariate does: directly, indirectly through the markers, and in total.

        The index is (event, measure, effect, time). Measures are the log hazard ratio, and the risk and restricted
        mean survival ("rmst") with their differences, averaged over the fitted subjects or over `subjects`.

        `values` lists what to compare, the reference first. By default that is a factor's levels, a binary
        covariate's two values, or else each subject's own value and one unit more.
        """
        refuse_unknown(self.effect, "effect()", unknown)
        require_events(self._design)
        name, people = checked_name("The covariate", covariate), self._population(subjects, design, missing)
        with self._workers.running():
            return effect_table(self._design, self._findings, people, name, event, times, values, level)
