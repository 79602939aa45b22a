"""A fit as text, plots and a report."""

from jointmodels.display.equations import describe_priors
from jointmodels.display.tables import describe_fit
from jointmodels.fit.criteria import Judging
from jointmodels.fit.parameters import Parameters
from jointmodels.spec.named_priors import plain_priors


class Presenting(Parameters, Judging):
    def __repr__(self) -> str:
        extra = [f"Log-likelihood {self.log_likelihood:.2f}."] if self.method == "ml" else []
        text = describe_fit(self._design, self._findings, self.summary(), extra)
        priors = describe_priors(self._design.structure, plain_priors(self._priors))
        return text if extra else "\n".join([text, "", *priors])
