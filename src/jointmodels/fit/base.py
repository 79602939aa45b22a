"""What every part of a fit's interface works from."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from jointmodels.analysis.accuracy.requests import survey_of
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.records import Cohort
from jointmodels.data.selection import Learnt
from jointmodels.data.sources import Sources, gather
from jointmodels.data.tables import Table, make_table
from jointmodels.design.design import Design
from jointmodels.display.progress import working
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.fit.unconverged import Flagged
from jointmodels.fit.weighting import Weighting, chosen_survey, own_weighted
from jointmodels.inference.result import Findings, Result
from jointmodels.inference.warm_start import Start
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.survey import Survey


class FitBase(Flagged):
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
        self._design = design
        self._findings = findings
        self._priors = priors
        self._rules = rules
        self._workers = workers
        self._progress = progress

    @property
    def _problems(self) -> list[str]:
        return self._findings.problems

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

    def _weighted_design_for(
        self, visits: Any, subjects: Any, states: Any, design: Weighting, clusters: bool = False
    ) -> Design:
        """As `_design_for`, for sums over subjects. `clusters` is for those that need a design-based variance."""
        if visits is None and subjects is None and states is None:
            return own_weighted(self._design_for(None, None), design)
        sources = gather(self._design.structure, visits, subjects, states, is_new=True)
        return self._design.on(self._weighted_cohort(sources, self._rules, design, clusters))

    def _weighted_cohort(self, sources: Sources, rules: DataRules, design: Weighting, clusters: bool) -> Cohort:
        """As in a fit, subjects of weight 0 are left out, but their clusters still count."""
        structure = self._design.structure
        survey = chosen_survey(design, self._design.cohort, sources.holders, clusters)
        if len(sources.ids) == 1 and not clusters:
            survey = None  # one subject is their own average
        cohort = assemble_cohort(structure, **sources.as_arguments(), rules=rules, survey=survey, learnt=self._learnt)
        return replace(cohort, survey=survey_of(survey, structure, sources, cohort.ids))

    def _averaged_over(self, subjects: Any, design: Weighting) -> tuple[Table, Survey | None]:
        """A table of covariates, read once, and the survey whose weights to take from it."""
        table = make_table(subjects, "subjects", self._design.structure.id)
        survey = chosen_survey(design, self._design.cohort, lambda name: name in table, clusters=False)
        return table, survey if len(table.frame) > 1 else None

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
        """Whether every check passed. `diagnostics["problems"]` lists those that did not.

        If it is False, every result of the fit comes with a `ConvergenceWarning`, and its tables and plots are marked.
        """
        return not self._findings.problems

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The evidence for `converged`."""
        return self._findings.diagnostics | {"problems": list(self._findings.problems)}
