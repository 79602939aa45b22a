"""A fitted model."""

from functools import cached_property
from typing import Any

import pandas as pd

from jointmodels.analysis import hazards, subjects
from jointmodels.analysis.summary import summary
from jointmodels.design.design import Design
from jointmodels.display.tables import describe_fit
from jointmodels.inference.mode import log_likelihood
from jointmodels.inference.result import Result


class Fit:
    """What `Model.fit` returns.

    Its tables have the columns `estimate` (posterior mean or MLE), `sd`, `lower`, `median` and `upper`,
    in the data's own units. `level` is the probability between `lower` and `upper`.
    """

    def __init__(self, design: Design, result: Result) -> None:
        self._design, self._result = design, result

    @property
    def method(self) -> str:
        """The method that ran."""
        return self._result.method

    @property
    def converged(self) -> bool:
        return not self._result.problems

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The evidence for `converged`."""
        return self._result.diagnostics | {"problems": list(self._result.problems)}

    @cached_property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood at the estimate, with all constants and without penalties."""
        with self._result.mode.target.likelihood.workers.running():
            return log_likelihood(self._result.mode, self._result.estimates.centre)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every parameter, indexed by outcome and term."""
        return summary(self._design, self._result.estimates, level)

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Each ratio with what it is `per`. It is `direct` if its covariate also acts through a linked outcome."""
        return hazards.hazard_ratios(self._design, self._result.estimates, level)

    def baseline_hazard(self, times: Any = None, cumulative: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Each event's hazard with all covariates and associations at zero; by default at 100 times."""
        return hazards.baseline_hazard(self._design, self._result.estimates, times, cumulative, level)

    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each subject and random effect, given all of the subject's data."""
        return subjects.random_effects(self._design, self._result, level)

    def fitted(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each measurement: what was observed, and the subject's expected response."""
        return subjects.fitted(self._design, self._result, level)

    def __repr__(self) -> str:
        extra = [f"Log-likelihood {self.log_likelihood:.2f}."] if self.method == "ml" else []
        return describe_fit(self._design, self._result, self.summary(), extra)
