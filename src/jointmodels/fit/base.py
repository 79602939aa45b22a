"""What every part of a fit's interface works from."""

from contextlib import AbstractContextManager
from typing import Any

from jointmodels.data.cohort import DataRules
from jointmodels.design.design import Design
from jointmodels.display.progress import working
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.inference.result import Findings, Result
from jointmodels.spec.priors import PriorChoices


class FitBase:
    """A loaded fit has only findings, and a design whose cohort is empty."""

    def __init__(
        self,
        design: Design,
        findings: Findings,
        priors: PriorChoices,
        rules: DataRules,
        workers: Workers,
        progress: bool | None,
    ) -> None:
        self._design, self._findings, self._priors, self._rules = design, findings, priors, rules
        self._workers, self._progress = workers, progress

    def _working(self) -> AbstractContextManager[None]:
        return working(self._workers, self._progress)

    @property
    def _result(self) -> Result:
        if not isinstance(self._findings, Result):
            raise ModelError("This needs the subjects' data, which a saved fit does not hold. Fit the model again.")
        return self._findings

    @property
    def method(self) -> str:
        """The method that ran."""
        return self._findings.method

    @property
    def converged(self) -> bool:
        return not self._findings.problems

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The evidence for `converged`."""
        return self._findings.diagnostics | {"problems": list(self._findings.problems)}
