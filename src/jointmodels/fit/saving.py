"""A fit as a file."""

import os

from jointmodels.fit.criteria import Judging
from jointmodels.storage.saved import SavedFit, write_fit


class Saving(Judging):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `jm.load`: plain data, without any subject's id or values. It is replaced whole."""
        write_fit(path, SavedFit(self._design, self._findings, self._priors, self._rules, self.log_likelihood))
