"""What every part of a fit's interface works from."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from jointmodels.analysis.accuracy.requests import survey_of
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.selection import Learnt
from jointmodels.data.sources import gather
from jointmodels.data.survey import ReadSample
from jointmodels.design.design import Design
from jointmodels.display.progress import working
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.inference.result import Findings, Result
from jointmodels.inference.warm_start import Start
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

    @property
    def _learnt(self) -> Learnt:
        predictors = self._design.predictors
        frozen = {name: predictor.encoder.frozen for name, predictor in predictors.items()}
        return Learnt(frozen, {name: predictor.levels for name, predictor in predictors.items()}, self._design.synopsis)

    @property
    def _start(self) -> Start:
        return Start.of(self._design, self._findings.estimates.centre)

    def _design_for(self, visits: Any, subjects: Any, states: Any = None) -> Design:
        """The fit's own design; or its design on these tables, which hold the event columns as they would for a fit."""
        if visits is None and subjects is None and states is None:
            if not len(self._design.cohort.ids):
                raise ModelError("A saved fit holds no subject's data, so pass the tables: (visits, subjects).")
            return self._design
        structure = self._design.structure
        return self._design.on(assemble_cohort(structure, visits, subjects, self._rules, states, learnt=self._learnt))

    def _weighted_design_for(self, visits: Any, subjects: Any, states: Any = None) -> Design:
        """For sums over subjects. After a survey fit, the tables must hold the survey's columns too."""
        design, fitted = self._design_for(visits, subjects, states), self._design.cohort.survey
        if design is self._design or not isinstance(fitted, ReadSample):
            return design
        sources = gather(design.structure, visits, subjects, states, is_new=True)
        sample = survey_of(fitted.columns, design.structure, sources, design.cohort.ids)
        return design.on(replace(design.cohort, survey=sample))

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
        """Whether every check passed. `diagnostics["problems"]` lists those that did not."""
        return not self._findings.problems

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The evidence for `converged`."""
        return self._findings.diagnostics | {"problems": list(self._findings.problems)}
