"""What a fit says of each subject."""

from typing import Any

import pandas as pd

from jointmodels.analysis.subjects import fitted, random_effects
from jointmodels.fit.base import FitBase
from jointmodels.spec.arguments import refuse_unknown


class Subjects(FitBase):
    def random_effects(
        self, visits: Any = None, subjects: Any = None, *, states: Any = None, level: float = 0.95, **unknown: Any
    ) -> pd.DataFrame:
        """A row for each subject and random effect, given all of the subject's data.

        The subjects are the fitted ones, or those in tables like the fitted ones.
        """
        refuse_unknown(self.random_effects, "random_effects()", unknown)
        with self._workers.running():
            return random_effects(self._design_for(visits, subjects, states), self._findings, self._workers, level)

    def fitted(
        self, visits: Any = None, subjects: Any = None, *, states: Any = None, level: float = 0.95, **unknown: Any
    ) -> pd.DataFrame:
        """A row for each measurement: what was observed, and the subject's expected response.

        The subjects are the fitted ones, or those in tables like the fitted ones.
        """
        refuse_unknown(self.fitted, "fitted()", unknown)
        with self._workers.running():
            return fitted(self._design_for(visits, subjects, states), self._findings, self._workers, level)
