"""A fit's parameters, and what follows from them alone."""

from typing import Any

import pandas as pd

from jointmodels.analysis import baselines, curves, draws, hazards
from jointmodels.analysis.contrasts import contrast
from jointmodels.analysis.summary import summary
from jointmodels.fit.base import FitBase


class Parameters(FitBase):
    def summary(self, level: float = 0.95, modes: bool = False, variances: bool = False) -> pd.DataFrame:
        """Every parameter, indexed by outcome and term.

        `modes` adds each posterior's peak. `variances` shows variances and covariances for SDs and correlations.
        """
        return summary(self._design, self._findings.estimates, level, modes, variances)

    def priors(self) -> pd.DataFrame:
        """Each parameter's prior, in the data's own units."""
        return draws.prior_table(self._design, self._findings)

    def contrast(self, *contrasts: Any, joint: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Linear combinations, each a mapping from (outcome, term) to a weight, or one such key alone.

        A mapping from names to those gives named rows. `joint` tests that all are zero at once.
        """
        return contrast(self._design, self._findings.estimates, contrasts, joint, level)

    def draws(self, n: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Posterior draws, a column per parameter. A sampled fit repeats draws if asked for more than it has."""
        return draws.draw_table(self._design, self._findings, n, seed)

    def to_datatree(self, log_likelihood: bool = False) -> Any:
        """The posterior as an `xarray.DataTree` for ArviZ. `log_likelihood` adds each subject's, at every draw."""
        with self._working():
            return draws.datatree(self._design, self._findings, self._result.mode if log_likelihood else None)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Each ratio with what it is `per`. The estimate is the exponential of the log hazard ratio's.

        A term that interacts with others has its ratio at their typical values, which `per` states. A ratio is
        `direct` if its covariate also acts through a linked outcome.
        """
        return hazards.hazard_ratios(self._design, self._findings.estimates, level)

    def baseline_hazard(
        self, times: Any = None, cumulative: bool = False, level: float = 0.95, typical: bool = False
    ) -> pd.DataFrame:
        """Each event's hazard with all covariates and associations at zero; by default at 100 times.

        With `typical` they are at the cohort's typical values, which the column `given` states.
        """
        return baselines.baseline_hazard(self._design, self._findings.estimates, times, cumulative, level, typical)

    def hazard_curve(
        self, term: str | None = None, values: Any = None, reference: float | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each non-linear association's hazard ratio at `values` against `reference`, by default the term's mean.

        The terms that it interacts with are at typical values, which the column `given` states.
        """
        return curves.hazard_curve(self._design, self._findings.estimates, term, values, reference, level)
