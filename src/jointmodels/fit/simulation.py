"""New data from a fit."""

from typing import Any

from jointmodels.analysis.simulation.simulate import simulate_fit
from jointmodels.errors import ModelError
from jointmodels.fit.base import FitBase
from jointmodels.spec.arguments import refuse_unknown


class Simulating(FitBase):
    def simulate(
        self, visits: Any = None, subjects: Any = None, censoring: Any = None, seed: int = 0, **unknown: Any
    ) -> tuple[Any, ...]:
        """New data at the estimate, with new random effects. The arguments and result are as in `Model.simulate`.

        By default the fitted subjects keep their covariates, entry, visit times and censoring. Where a terminal
        event hid the censoring time, a later one is drawn from the Kaplan-Meier estimate of censoring. New
        `subjects` need `visits`, and are by default censored at the longest fitted follow-up. A loaded fit needs them.
        """
        refuse_unknown(self.simulate, "simulate()", unknown)
        if subjects is None and not len(self._design.cohort.ids):
            raise ModelError("A saved fit does not hold its subjects. Give subjects=, a number or a table.")
        return simulate_fit(self._design, self._findings.estimates.centre, visits, subjects, censoring, seed)
