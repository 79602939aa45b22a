"""Residuals and predictive checks."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from jointmodels.analysis.checks.predictive import predictive_check
from jointmodels.analysis.checks.proportional import proportional_hazards
from jointmodels.analysis.checks.residuals import KINDS, residuals
from jointmodels.analysis.checks.transforms import TRANSFORMS
from jointmodels.errors import ModelError
from jointmodels.fit.base import FitBase
from jointmodels.fit.weighting import Weighting, check_weighting
from jointmodels.spec.arguments import refuse_unknown


def _refuse_as_table(visits: Any, argument: str, choices: Collection[str]) -> None:
    """In R these options come first, and here they would be read as the path of a table."""
    if isinstance(visits, str) and visits in choices:
        raise ModelError(f"The first argument is the table of visits. Did you mean {argument}={visits!r}?")


class Checking(FitBase):
    def residuals(
        self,
        visits: Any = None,
        subjects: Any = None,
        kind: str | None = None,
        states: Any = None,
        seed: int = 0,
        *,
        design: Weighting = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """Residuals of the fitted subjects or of those in the tables, by `id`, `outcome` and `time`.

        By default measurements get "quantile" residuals, which are standard normal under the model, and events get
        "martingale" ones. A `kind` gives the outcomes that have it: "quantile" for all, "response" for measurements,
        and "martingale", "cox_snell" or "schoenfeld" (scaled, by `term`) for events.

        Only Schoenfeld residuals involve other subjects, and they are weighted by `design` as in `predictive_check`.
        """
        refuse_unknown(self.residuals, "residuals()", unknown)
        _refuse_as_table(visits, "kind", KINDS)
        check_weighting(design)
        tables = visits, subjects, states
        with self._working():
            checked = self._weighted_design_for(*tables, design) if kind == "schoenfeld" else self._design_for(*tables)
            return residuals(checked, self._findings, self._workers, kind, seed)

    def proportional_hazards(
        self,
        visits: Any = None,
        subjects: Any = None,
        transform: str = "km",
        states: Any = None,
        *,
        design: Weighting = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """Score tests that each term's effect on each hazard, and all of them ("overall"), are constant in time.

        The alternative is a drift in a `transform` of time: "km", "rank", "identity" or "log". A saved fit needs
        the tables that it was fitted to.

        After a survey fit, subjects keep their weights, so any tables must hold the survey's columns. `design` may name
        others, as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.proportional_hazards, "proportional_hazards()", unknown)
        _refuse_as_table(visits, "transform", TRANSFORMS)
        with self._working():
            checked = self._weighted_design_for(visits, subjects, states, design, clusters=True)
            return proportional_hazards(checked, self._findings, self._workers, transform)

    def predictive_check(
        self,
        visits: Any = None,
        subjects: Any = None,
        outcomes: str | list[str] | None = None,
        states: Any = None,
        *,
        design: Weighting = None,
        replicates: int = 200,
        effects: str = "new",
        level: float = 0.95,
        seed: int = 0,
        **unknown: Any,
    ) -> pd.DataFrame:
        """Statistics of each outcome as `observed`, beside their spread over replicates, with two-sided `p_value`s.

        Replicated measurements keep the visits that took place, with "new" random effects drawn given each
        subject's events. `effects="own"` draws them given the subject's measurements too.

        After a survey fit, subjects keep their weights, so any tables must hold the survey's columns. `design` may name
        others, as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.predictive_check, "predictive_check()", unknown)
        _refuse_as_table(visits, "outcomes", self._design.structure.names)
        with self._working():
            checked = self._weighted_design_for(visits, subjects, states, design)
            return predictive_check(checked, self._findings, self._workers, outcomes, replicates, effects, level, seed)
