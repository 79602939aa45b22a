"""Usual exposure, apart from day-to-day noise."""

from typing import Any

import pandas as pd

from jointmodels.analysis.exposure.distribution import density_table, percentile_table
from jointmodels.analysis.exposure.personal import personal_table
from jointmodels.analysis.exposure.reliability import checked_repeats, reliability_table
from jointmodels.analysis.exposure.usual import Usual, usual_values
from jointmodels.analysis.summary import check_level
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit.base import FitBase
from jointmodels.fit.weighting import Weighting, check_weighting
from jointmodels.spec.arguments import refuse_unknown


class Exposures(FitBase):
    """The cohort is the fitted one, or that in the tables `visits`, `subjects` and `states`."""

    def _usual(
        self,
        tables: tuple[Any, Any, Any],
        weighting: Weighting,
        outcome: Any,
        time: float | None,
        level: float,
        by: str = "cohort",
    ) -> list[Usual]:
        check_level(level)
        check_weighting(weighting)
        design = self._weighted_design_for(*tables, weighting) if by == "cohort" else self._design_for(*tables)
        return usual_values(design, self._findings.estimates.centre, outcome, time)

    def usual_exposure(
        self,
        outcome: str | list[str] | None = None,
        percentiles: Any = None,
        *,
        by: str = "cohort",
        time: float | None = None,
        level: float = 0.95,
        visits: Any = None,
        subjects: Any = None,
        states: Any = None,
        design: Weighting = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """The mean, SD and percentiles over the cohort of each subject's expected response, without its noise.

        Beside them stand those of a `single` measurement and of the `personal_mean`. `by="subject"` gives each
        subject's own estimate. `time` defaults to each subject's own entry, or to the common origin if the model's
        `origin=` names one. Visit-level covariates follow the outcome's `hold`.

        After a survey fit, subjects keep their weights, so any tables must hold the survey's columns. `design` may name
        others, as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.usual_exposure, "usual_exposure()", unknown)
        require_choice("setting of by=:", by, ("cohort", "subject"))
        usuals = self._usual((visits, subjects, states), design, outcome, time, level, by)
        if by == "cohort":
            return pd.concat(percentile_table(each, self._findings.estimates, percentiles, level) for each in usuals)
        if percentiles is not None:
            raise ModelError("percentiles= is for by='cohort'. A subject's interval follows level=.")
        with self._workers.running():
            return personal_table(usuals, self._findings, self._workers, level)

    def exposure_density(
        self,
        outcome: str | list[str] | None = None,
        values: Any = None,
        *,
        cumulative: bool = False,
        time: float | None = None,
        level: float = 0.95,
        visits: Any = None,
        subjects: Any = None,
        states: Any = None,
        design: Weighting = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """The density of usual exposure at `values`, by default 200, beside that of a `single` measurement and of
        the `personal_mean`. `cumulative` gives the share of the cohort below each value.

        `time` and `design` are as in `usual_exposure`.
        """
        refuse_unknown(self.exposure_density, "exposure_density()", unknown)
        estimates = self._findings.estimates
        usuals = self._usual((visits, subjects, states), design, outcome, time, level)
        return pd.concat([density_table(u, estimates, values, cumulative, level) for u in usuals], ignore_index=True)

    def reliability(
        self,
        outcome: str | list[str] | None = None,
        repeats: Any = (1, 2),
        *,
        scale: str = "response",
        adjusted: bool = False,
        time: float | None = None,
        level: float = 0.95,
        visits: Any = None,
        subjects: Any = None,
        states: Any = None,
        design: Weighting = None,
        **unknown: Any,
    ) -> pd.DataFrame:
        """The share of the variance of a mean of `repeats` measurements that is variance in usual exposure.

        `scale="link"` takes the logs of a gamma or lognormal outcome. `adjusted` leaves out what covariates explain.
        `time` and `design` are as in `usual_exposure`.
        """
        refuse_unknown(self.reliability, "reliability()", unknown)
        require_choice("scale", scale, ("response", "link"))
        estimates = self._findings.estimates
        repeats = checked_repeats(repeats)
        usuals = self._usual((visits, subjects, states), design, outcome, time, level)
        return pd.concat(reliability_table(each, estimates, repeats, scale, adjusted, level) for each in usuals)
