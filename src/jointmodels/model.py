"""A model, and fitting it."""

from typing import Any

from jointmodels.analysis.simulation.simulate import simulate_model
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.design.design import Design
from jointmodels.display.equations import describe_model
from jointmodels.display.report.notebook import model_html
from jointmodels.engine.workers import Workers
from jointmodels.fit import Fit
from jointmodels.fit.stated import Stated
from jointmodels.fitting import Fitting
from jointmodels.inference.placement import placed_design
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.priors import choose_priors
from jointmodels.spec.structure import make_structure
from jointmodels.spec.survey import Survey


class Model:
    """Longitudinal outcomes and events, joined by random effects and association terms.

    `id` and `time` name columns. `correlate` says whose random effects share a covariance: "auto", True
    (all), False (each outcome alone), or lists of outcome names. `errors="independent"` leaves the errors
    of outcomes at one visit uncorrelated. `priors` is "inla", or a mapping from parameters to `jm.priors` objects.

    By default each subject's model starts at their own entry, and where entries differ, the markers get a term in
    the time of entry. `origin="entry"` leaves that term out. A number, or "earliest", is a start common to everyone,
    with a correction for selection between it and each entry.

    Dates used as times count from the subjects' column `zero`, in a `unit` of "days", "weeks", "months" or "years".
    """

    def __init__(
        self,
        *outcomes: Longitudinal | Event,
        id: str | None = None,
        time: str | None = None,
        correlate: str | bool | list[list[str]] = "auto",
        errors: str = "auto",
        origin: float | str | None = None,
        priors: Any = None,
        zero: str | None = None,
        unit: str | None = None,
        **unknown: Any,
    ) -> None:
        refuse_unknown(Model, "Model", unknown)
        self._structure = make_structure(outcomes, id, time, correlate, origin, errors, zero, unit)
        self._priors = choose_priors(priors, [outcome.name for outcome in self._structure.predicted])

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
        duplicates: str = "error",
        **unknown: Any,
    ) -> Fit:
        """Fit to pandas or polars frames, or to files. No table is modified.

        `method` is "laplace", "mcmc" (4 `chains` of 1,000 `draws` unless told), "ml", or "auto": Laplace if that
        passes its test, and otherwise as much sampling as accuracy needs.

        `states` is the table of a multi-state model. `missing="drop"` leaves out rows that lack a covariate, time
        or status. `after_event` is "drop" or "keep", for measurements after a terminal event.
        `check_units=False` allows times and limits that look as if they were in the wrong units. `duplicates` is "drop"
        or "keep", for measurements that repeat another exactly.

        `design` is a `jm.Survey`. `start` is an earlier fit of a similar model, from which the search begins.
        """
        refuse_unknown(self.fit, "fit()", unknown)

        def prepare(rules: DataRules, workers: Workers) -> Design:
            cohort = assemble_cohort(self._structure, visits, subjects, rules, states, design)
            return placed_design(self._structure, cohort, self._priors.as_written(self._structure.blocks), workers)

        fitting = Fitting(
            method, seed, threads, progress, design, start, chains, draws, missing, after_event, check_units, duplicates
        )
        return fitting.run(prepare, self._priors)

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
