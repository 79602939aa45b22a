"""How well a model fits, and beside others."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd

from jointmodels.analysis.comparison import check_comparable, comparison
from jointmodels.analysis.criteria import Criteria, compute_criteria
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit.base import FitBase
from jointmodels.fit.unconverged import flagged
from jointmodels.inference.mode import log_likelihood


class Judging(FitBase):
    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood at the estimate, with all constants and without penalties."""
        return self._log_likelihood

    @cached_property
    def _log_likelihood(self) -> float:
        with self._working():
            return float(log_likelihood(self._result.mode, self._result.estimates.centre).sum())

    @cached_property
    def _criteria(self) -> Criteria:
        with self._working():
            return compute_criteria(self._design, self._result)

    def criteria(self, by: str = "outcome") -> pd.DataFrame:
        """Log evidence, DIC, WAIC and leave-one-subject-out LOO; or AIC and BIC for maximum likelihood.

        `by` is "outcome" (the first row is "overall"), "subject" or "observation".
        """
        require_choice("setting of by=:", by, ("outcome", "subject", "observation"))
        return self._criteria.table(by)


@flagged
def compare(fits: Mapping[str, Judging]) -> pd.DataFrame:
    """Named fits of the same data, best first, with differences from the best and their standard errors."""
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Judging) for fit in fits.values()):
        raise ModelError("compare takes two or more named fits, as in jm.compare({'a': fit_a, 'b': fit_b}).")
    check_comparable({name: (fit._design, fit._result.method) for name, fit in fits.items()})
    return comparison({name: fit._criteria for name, fit in fits.items()})
