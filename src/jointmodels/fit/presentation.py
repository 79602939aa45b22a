"""A fit as text, in a notebook, and as a report."""

import os
from typing import Any

from jointmodels.analysis.summary import check_level
from jointmodels.atomic import write_whole
from jointmodels.display.priors import describe_fit_priors
from jointmodels.display.report.destination import check_destination
from jointmodels.display.report.notebook import fit_html
from jointmodels.display.report.page import report_html
from jointmodels.display.tables import describe_fit
from jointmodels.errors import ModelError
from jointmodels.fit.criteria import Judging
from jointmodels.fit.parameters import Parameters
from jointmodels.spec.arguments import refuse_unknown

_LEVEL = 0.95


class Presenting(Parameters, Judging):
    def report(
        self,
        path: str | os.PathLike[str],
        title: str | None = None,
        *,
        level: float = _LEVEL,
        plots: bool = True,
        **unknown: Any,
    ) -> None:
        """Write one self-contained HTML page: data, equations, estimates, diagnostics, plots and a methods paragraph.

        It holds no subject's id. `plots=False` is quicker, and also shows nobody's measurements. The file is
        replaced whole.
        """
        refuse_unknown(self.report, "report()", unknown)
        check_destination(path)
        check_level(level)
        if not isinstance(title, str | None):
            raise ModelError(f"title must be text, not {title!r}.")
        if not isinstance(plots, bool):
            raise ModelError(f"plots must be True or False, not {plots!r}.")
        if self.method == "stated":
            raise ModelError("A model at stated parameters has no data or estimates to report. Fit it first.")
        write_whole(path, report_html(self, title, level, plots).encode(errors="replace"))

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the text."""
        return None if self.method == "stated" else fit_html(self._design, self._findings, self.summary(_LEVEL), _LEVEL)

    def __repr__(self) -> str:
        extra = [f"Log-likelihood {self.log_likelihood:.2f}."] if self.method == "ml" else []
        text = describe_fit(self._design, self._findings, self.summary(), extra)
        priors = describe_fit_priors(self._design, self._findings.prior_descriptions)
        return text if extra else "\n".join([text, "", *priors])
