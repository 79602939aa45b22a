"""The options of a fit, checked before any work, and the steps that every fit takes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from jointmodels.analysis.confounding import confounding_notes
from jointmodels.analysis.typical import record_typical_values
from jointmodels.data.cohort import DataRules
from jointmodels.design.design import Design
from jointmodels.display.progress import working
from jointmodels.engine.workers import Workers, available_cores
from jointmodels.errors import ConvergenceWarning, ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.inference.methods import METHODS, Settings, estimate
from jointmodels.inference.warm_start import Start
from jointmodels.spec.arguments import check_progress, whole_number
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.survey import Survey, check_survey

_LEAST_DRAWS = 20


@dataclass(frozen=True)
class Fitting:
    """Its fields are the options of `Model.fit`."""

    method: str
    seed: int
    threads: int | None
    progress: bool | None
    design: Survey | None
    start: Fit | Start | None
    chains: int | None
    draws: int | None
    missing: str
    after_event: str
    check_units: bool
    duplicates: str

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        if self.method != "mcmc" and (self.chains is not None or self.draws is not None):
            raise ModelError(f"chains= and draws= are for method='mcmc', not {self.method!r}.")
        check_survey(self.design)
        if self.design and self.method == "mcmc":
            raise ModelError(
                "method='mcmc' cannot follow a survey design: a weighted likelihood is not the probability of the "
                "data, so the spread of its draws would be wrong. Use method='auto' or 'ml'."
            )
        if not isinstance(self.start, Fit | Start | None):
            raise ModelError(f"start must be an earlier fit, not {type(self.start).__name__}.")
        check_progress(self.progress)

    def run(self, prepare: Callable[[DataRules, Workers], Design], priors: PriorChoices) -> Fit:
        settings = Settings(
            self.method,
            whole_number("seed", self.seed, 0),
            None if self.chains is None else whole_number("chains", self.chains, 1),
            None if self.draws is None else whole_number("draws", self.draws, _LEAST_DRAWS),
        )
        workers = Workers(available_cores() if self.threads is None else whole_number("threads", self.threads, 1))
        rules = DataRules(self.missing, self.after_event, self.check_units, self.duplicates)
        with working(workers, self.progress):
            design = prepare(rules, workers)
            if self.start is not None:
                start = self.start._start if isinstance(self.start, Fit) else self.start
                settings = replace(settings, start=start.carried_to(design))
            result = estimate(design, priors, settings, workers)
            record_typical_values(design, result.estimates.centre)
            design.synopsis.notes.extend(confounding_notes(design, result))
        if result.problems:
            warnings.warn(f"The fit did not converge: {'; '.join(result.problems)}.", ConvergenceWarning, stacklevel=3)
        return Fit(design, result, priors, rules, workers, self.progress)
