"""What a covariate does to an event, directly and through markers."""

from typing import Any

import pandas as pd

from jointmodels.analysis.effects.population import Population
from jointmodels.analysis.effects.table import effect_table
from jointmodels.analysis.hazards import require_events
from jointmodels.errors import ModelError
from jointmodels.fit.base import FitBase
from jointmodels.fit.weighting import Weighting, own_weighted
from jointmodels.spec.arguments import checked_name, refuse_unknown


class Effects(FitBase):
    def _population(self, subjects: Any, design: Weighting, missing: str | None) -> Population:
        if subjects is not None:
            rules = self._rules.overridden(missing=missing)
            table, survey = self._averaged_over(subjects, design)
            return Population.read(self._design, table, survey, rules)
        if not len(self._design.cohort.ids):
            raise ModelError("A saved fit holds no subject's data, so pass subjects=, the table to average over.")
        if missing is not None:
            raise ModelError("missing= is for a table given as subjects=.")
        return Population.fitted(own_weighted(self._design, design))

    def effect(
        self,
        covariate: str,
        event: Any = None,
        times: Any = None,
        *,
        horizons: Any = None,
        values: Any = None,
        subjects: Any = None,
        design: Weighting = None,
        missing: str | None = None,
        level: float = 0.95,
        **unknown: Any,
    ) -> pd.DataFrame:
        """What setting a covariate does: directly, indirectly through the markers, and in total.

        The index is (event, measure, effect, time). Measures are the log hazard ratio, and the risk and restricted
        mean survival ("rmst") with their differences, averaged over the fitted subjects or over `subjects`. Each
        subject's risk counts from their own entry.

        `times` are on the model's clock, and the average at each is over those who entered before it. `horizons` are
        lengths of time since each subject's entry instead, and are the default where entries differ.

        `values` lists what to compare, the reference first. By default that is a factor's levels, a binary
        covariate's two values, or else each subject's own value and one unit more.

        After a survey fit, subjects keep their weights, so any tables must hold the survey's columns. `design` may name
        others, as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.effect, "effect()", unknown)
        require_events(self._design)
        name = checked_name("The covariate", covariate)
        people = self._population(subjects, design, missing)
        with self._workers.running():
            return effect_table(self._design, self._findings, people, name, event, times, values, level, horizons)
