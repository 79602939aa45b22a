"""A fitted model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import pandas as pd

from jointmodels.analysis import baselines, curves, draws, hazards, subjects
from jointmodels.analysis.comparison import check_comparable, comparison
from jointmodels.analysis.contrasts import contrast
from jointmodels.analysis.criteria import Criteria, compute_criteria
from jointmodels.analysis.simulation.simulate import simulate_fit
from jointmodels.analysis.summary import summary
from jointmodels.design.design import Design
from jointmodels.display.equations import describe_priors
from jointmodels.display.progress import working
from jointmodels.display.tables import describe_fit
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.mode import log_likelihood
from jointmodels.inference.result import Result
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.spec.priors import PriorChoices


class Fit:
    """What `Model.fit` returns.

    Its tables have the columns `estimate` (posterior mean or MLE), `sd`, `lower`, `median` and `upper`,
    in the data's own units. `level` is the probability between `lower` and `upper`.
    """

    def __init__(self, design: Design, result: Result, priors: PriorChoices, progress: bool | None) -> None:
        self._design, self._result, self._priors, self._progress = design, result, priors, progress

    def _working(self) -> AbstractContextManager[None]:
        return working(self._result.mode.target.likelihood.workers, self._progress)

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
        with self._working():
            return float(log_likelihood(self._result.mode, self._result.estimates.centre).sum())

    def summary(self, level: float = 0.95, modes: bool = False, variances: bool = False) -> pd.DataFrame:
        """Every parameter, indexed by outcome and term.

        `modes` adds each posterior's peak. `variances` shows variances and covariances for SDs and correlations.
        """
        return summary(self._design, self._result.estimates, level, modes, variances)

    def priors(self) -> pd.DataFrame:
        """Each parameter's prior, in the data's own units."""
        return draws.prior_table(self._design, self._result)

    def contrast(self, *contrasts: Any, joint: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Linear combinations, each a mapping from (outcome, term) to a weight, or one such key alone.

        A mapping from names to those gives named rows. `joint` tests that all are zero at once.
        """
        return contrast(self._design, self._result.estimates, contrasts, joint, level)

    def draws(self, n: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Posterior draws, a column per parameter. A sampled fit repeats draws if asked for more than it has."""
        return draws.draw_table(self._design, self._result, n, seed)

    def to_datatree(self, log_likelihood: bool = False) -> Any:
        """The posterior as an `xarray.DataTree` for ArviZ. `log_likelihood` adds each subject's, at every draw."""
        with self._working():
            return draws.datatree(self._design, self._result, log_likelihood)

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

    def hazard_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Each ratio with what it is `per`. It is `direct` if its covariate also acts through a linked outcome."""
        return hazards.hazard_ratios(self._design, self._result.estimates, level)

    def baseline_hazard(self, times: Any = None, cumulative: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Each event's hazard with all covariates and associations at zero; by default at 100 times."""
        return baselines.baseline_hazard(self._design, self._result.estimates, times, cumulative, level)

    def hazard_curve(
        self, term: str | None = None, values: Any = None, reference: float | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each non-linear association's hazard ratio at `values` against `reference`, by default the term's mean."""
        return curves.hazard_curve(self._design, self._result.estimates, term, values, reference, level)

    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each subject and random effect, given all of the subject's data."""
        return subjects.random_effects(self._design, self._result, level)

    def fitted(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each measurement: what was observed, and the subject's expected response."""
        return subjects.fitted(self._design, self._result, level)

    def simulate(
        self, visits: Any = None, subjects: Any = None, censoring: Any = None, seed: int = 0, **unknown: Any
    ) -> tuple[Any, ...]:
        """New data at the estimate, with new random effects. The arguments and result are as in `Model.simulate`.

        By default the fitted subjects keep their covariates, entry, visit times and censoring. Where a terminal
        event hid the censoring time, a later one is drawn from the Kaplan-Meier estimate of censoring. New
        `subjects` need `visits`, and are by default censored at the longest fitted follow-up.
        """
        refuse_unknown(self.simulate, "simulate()", unknown)
        return simulate_fit(self._design, self._result.estimates.centre, visits, subjects, censoring, seed)

    def __repr__(self) -> str:
        extra = [f"Log-likelihood {self.log_likelihood:.2f}."] if self.method == "ml" else []
        text = describe_fit(self._design, self._result, self.summary(), extra)
        return text if extra else "\n".join([text, "", *describe_priors(self._design.structure, self._priors)])


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Named fits of the same data, best first, with differences from the best and their standard errors."""
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ModelError("compare takes two or more named fits, as in jm.compare({'a': fit_a, 'b': fit_b}).")
    check_comparable({name: (fit._design, fit.method) for name, fit in fits.items()})
    return comparison({name: fit._criteria for name, fit in fits.items()})
