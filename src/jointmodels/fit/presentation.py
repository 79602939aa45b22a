"""A fit as text, plots and a report."""

from jointmodels.display.equations import describe_priors
from jointmodels.display.tables import describe_fit
from jointmodels.fit.criteria import Judging
from jointmodels.fit.parameters import Parameters


class Presenting(Parameters, Judging):
    def __repr__(self) -> str:
        extra = [f"Log-likelihood {self.log_likelihood:.2f}."] if self.method == "ml" else []
        text = describe_fit(self._design, self._findings, self.summary(), extra)
        return text if extra else "\n".join([text, "", *describe_priors(self._design.structure, self._priors)])
