"""How one outcome changes with another."""

from typing import Any

import pandas as pd

from jointmodels.analysis.marginal.association import Question, marginal_association
from jointmodels.fit.base import FitBase
from jointmodels.fit.weighting import Weighting, own_weighted
from jointmodels.spec.arguments import refuse_unknown


class Associating(FitBase):
    def marginal_association(
        self,
        outcome: str,
        on: str | None = None,
        at: Any = None,
        times: Any = None,
        covariate_times: Any = None,
        delta: float = 1,
        *,
        to: Any = None,
        average: bool = False,
        means: bool = False,
        profile: Any = None,
        subjects: Any = None,
        design: Weighting = None,
        same_visit: bool = True,
        level: float = 0.95,
        draws: int = 2000,
        **unknown: Any,
    ) -> pd.DataFrame:
        """E[outcome | on = at + delta] - E[outcome | on = at], over the random effects, on the outcome's own scale.

        `at` is one value or several; `to` names the other value outright. For a covariate with levels they are
        labels, and `delta` counts levels. The covariate is measured at the outcome's `times`, or at each of
        `covariate_times`. `average` averages over `times`, and `means` adds the two conditional means.

        Other covariates stay fixed, and the result is averaged over their values among the fitted subjects or in a
        table of `subjects`; `profile` sets some or all of them. At equal times correlated errors count, unless
        `same_visit` is False. A posterior is summarised from about `draws` draws.

        After a survey fit, subjects keep their weights, so a table must hold that column. `design` may name another,
        as a `jm.Survey`, or be "unweighted".
        """
        refuse_unknown(self.marginal_association, "marginal_association()", unknown)
        if subjects is None:
            fitted = own_weighted(self._design, design)
            survey = None
        else:
            fitted = self._design
            subjects, survey = self._averaged_over(subjects, design)
        question = Question(
            outcome=outcome,
            on=on,
            at=at,
            times=times,
            covariate_times=covariate_times,
            delta=delta,
            to=to,
            average=average,
            means=means,
            profile=profile,
            subjects=subjects,
            survey=survey,
            same_visit=same_visit,
            level=level,
            draws=draws,
        )
        with self._working():
            return marginal_association(fitted, self._findings.estimates, question)
