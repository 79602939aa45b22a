"""What a fit says of each subject."""

import pandas as pd

from jointmodels.analysis import subjects
from jointmodels.fit.base import FitBase


class Subjects(FitBase):
    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each subject and random effect, given all of the subject's data."""
        with self._workers.running():
            return subjects.random_effects(self._design, self._findings, self._workers, level)

    def fitted(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each measurement: what was observed, and the subject's expected response."""
        with self._workers.running():
            return subjects.fitted(self._design, self._findings, self._workers, level)
