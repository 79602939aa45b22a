"""A model, and fitting it."""

import warnings
from dataclasses import replace
from typing import Any

from jointmodels.analysis.simulation.simulate import simulate_model
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.display.equations import describe_model
from jointmodels.display.progress import working
from jointmodels.display.report.notebook import model_html
from jointmodels.engine.workers import Workers, available_cores
from jointmodels.errors import ConvergenceWarning, ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.fit.stated import Stated
from jointmodels.inference.methods import METHODS, Settings, estimate
from jointmodels.inference.placement import placed_design
from jointmodels.inference.warm_start import carried_over
from jointmodels.spec.arguments import refuse_unknown, whole_number
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.priors import choose_priors
from jointmodels.spec.structure import make_structure
from jointmodels.spec.survey import Survey

_LEAST_DRAWS = 20


class Model:
    """Longitudinal outcomes and events, joined by random effects and association terms.

    `id` and `time` name columns. `correlate` says whose random effects share a covariance: "auto", True
    (all), False (each outcome alone), or lists of outcome names. `priors` is "inla", or a mapping from
    parameters to `jm.priors` objects.
    """

    def __init__(
        self,
        *outcomes: Longitudinal | Event,
        id: str | None = None,
        time: str | None = None,
        correlate: str | bool | list[list[str]] = "auto",
        errors: str = "auto",
        origin: float | None = None,
        priors: Any = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Model, "Model", unknown)
        self._structure = make_structure(outcomes, id, time, correlate, origin, errors)
        self._priors = choose_priors(priors, [outcome.name for outcome in outcomes])

    def fit(
        self,
        visits: Any = None,
        subjects: Any = None,
        method: str = "auto",
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
        *,
        states: Any = None,
        design: Survey | None = None,
        start: Fit | None = None,
        chains: int | None = None,
        draws: int | None = None,
        missing: str = "error",
        after_event: str = "error",
        check_units: bool = True,
        **unknown: Any,
    ) -> Fit:
        """Fit to pandas or polars frames, or to files. No table is modified.

        `method` is "laplace", "mcmc" (4 `chains` of 1,000 `draws` unless told), "ml", or "auto": Laplace if that
        passes its test, and otherwise as much sampling as accuracy needs.

        `states` is the table of a multi-state model. `missing="drop"` leaves out rows that lack a covariate, time
        or status. `after_event` is "drop" or "keep", for measurements after a terminal event.
        `check_units=False` allows visits and follow-up whose spans differ greatly.

        `design` is a `jm.Survey`. `start` is an earlier fit of a similar model, from which the search begins.
        """
        refuse_unknown(self.fit, "fit()", unknown)
        require_choice("method", method, METHODS)
        if method != "mcmc" and (chains is not None or draws is not None):
            raise ModelError(f"chains= and draws= are for method='mcmc', not {method!r}.")
        if not isinstance(design, Survey | None):
            raise ModelError(f"design must be such as jm.Survey(weights='weight'), not {design!r}.")
        if design and method == "mcmc":
            raise ModelError(
                "method='mcmc' cannot follow a survey design: a weighted likelihood is not the probability of the "
                "data, so the spread of its draws would be wrong. Use method='auto' or 'ml'."
            )
        if not isinstance(start, Fit | None):
            raise ModelError(f"start must be an earlier fit, not {type(start).__name__}.")
        settings = Settings(
            method,
            whole_number("seed", seed, 0),
            None if chains is None else whole_number("chains", chains, 1),
            None if draws is None else whole_number("draws", draws, _LEAST_DRAWS),
        )
        threads = available_cores() if threads is None else whole_number("threads", threads, 1)
        if not isinstance(progress, bool | None):
            raise ModelError(f"progress must be True, False or None, not {progress!r}.")
        rules, workers = DataRules(missing, after_event, check_units), Workers(threads)
        with working(workers, progress):
            cohort = assemble_cohort(self._structure, visits, subjects, rules, states, design)
            placed = placed_design(self._structure, cohort, self._priors.as_written(self._structure.blocks), workers)
            if start is not None:
                settings = replace(
                    settings, start=carried_over(start._design, start._findings.estimates.centre, placed)
                )
            result = estimate(placed, self._priors, settings, workers)
        if result.problems:
            message = f"The fit did not converge: {'; '.join(result.problems)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Fit(placed, result, self._priors, rules, workers, progress)

    def simulate(
        self,
        parameters: Any,
        visits: Any = None,
        subjects: Any = None,
        censoring: Any = None,
        seed: int = 0,
        *,
        baselines: Any = None,
        **unknown: Any,
    ) -> tuple[Any, ...]:
        """Draw `(visits, subjects)` that this model can be fitted to; a multi-state model adds `states`.

        `parameters` maps the summary's (outcome, term) to values, or is a summary. Correlations default to 0, and
        an s() term takes a function. `baselines` maps each event with a spline or random-walk baseline to its
        hazard, a function of time. `visits` is a list of times or a table, `subjects` a number or a table, and
        `censoring` the time at which follow-up ends, or the name of a column of them.
        """
        refuse_unknown(self.simulate, "simulate()", unknown)
        return simulate_model(self._structure, parameters, visits, subjects, censoring, baselines, seed)

    def at(
        self,
        parameters: Any,
        visits: Any = None,
        subjects: Any = None,
        censoring: Any = None,
        baselines: Any = None,
        **unknown: Any,
    ) -> Fit:
        """The model at stated parameters, as a fit without uncertainty: its tables hold true values, with `sd` 0.

        The arguments are those of `simulate`. The planned subjects are the cohort that averages are taken over.
        """
        refuse_unknown(self.at, "at()", unknown)
        return Stated(self._structure, parameters, visits, subjects, censoring, baselines)

    def __repr__(self) -> str:
        return describe_model(self._structure, self._priors)

    def _repr_html_(self) -> str:
        return model_html(self._structure, self._priors)
