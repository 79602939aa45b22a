"""Fitting a model's events to observed values."""

import warnings
from inspect import signature
from typing import Any

from jointmodels.analysis.hazards import association_unit, declare_unit
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.sources import gather
from jointmodels.design.design import make_design
from jointmodels.display.progress import working
from jointmodels.engine.workers import Workers, available_cores
from jointmodels.errors import ConvergenceWarning, ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.inference.methods import METHODS, Settings, estimate
from jointmodels.model import _LEAST_DRAWS, Model
from jointmodels.spec.arguments import checked_name, whole_number
from jointmodels.spec.associations import Association
from jointmodels.spec.priors import EVERY
from jointmodels.spec.survey import Survey
from jointmodels.uncorrected.covariates import uncorrected_cohort
from jointmodels.uncorrected.formulas import replaced_associations, stand_ins, uncorrected_event
from jointmodels.uncorrected.measured import Order


def _uncorrected_model(model: Model, replaced: dict[str, list[Association]]) -> Model:
    """It keeps the priors on its own rows and baselines."""
    structure = model._structure
    priors = {
        (outcome, term): prior
        for (outcome, term), prior in model._priors.overrides.items()
        if (outcome in replaced and term != "associations") or (outcome, term) == (EVERY, "smoothing")
    }
    return Model(
        *(uncorrected_event(event, replaced[name]) for name, event in structure.events.items()),
        id=structure.id,
        time=structure.time,
        correlate=[[name for name in block if name in replaced] for block in structure.blocks],
        origin=structure.origin,
        priors={"preset": model._priors.preset} | priors,
    )


def _fit_options(options: dict[str, Any]) -> dict[str, Any]:
    """With the defaults of `Model.fit`."""
    parameters = signature(Model.fit).parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    for name in options:
        require_choice("argument of naive():", name, ["using", "order", *defaults])
    return defaults | options


def _settings(
    method: str, seed: int, chains: Any, draws: Any, progress: Any, design: Any, start: Any, **_: Any
) -> Settings:
    require_choice("method", method, METHODS)
    if method != "mcmc" and (chains is not None or draws is not None):
        raise ModelError(f"chains= and draws= are for method='mcmc', not {method!r}.")
    if not isinstance(design, Survey | None):
        raise ModelError(f"design must be such as jm.Survey(weights='weight'), not {design!r}.")
    if design and method == "mcmc":
        raise ModelError("method='mcmc' cannot follow a survey design's weighted likelihood. Use 'auto' or 'ml'.")
    if start is not None:
        raise ModelError("A naive fit takes no start=.")
    if not isinstance(progress, bool | None):
        raise ModelError(f"progress must be True, False or None, not {progress!r}.")
    return Settings(
        method,
        whole_number("seed", seed, 0),
        None if chains is None else whole_number("chains", chains, 1),
        None if draws is None else whole_number("draws", draws, _LEAST_DRAWS),
    )


def naive(
    model: Model,
    visits: Any = None,
    subjects: Any = None,
    using: str = "mean",
    order: str | None = None,
    **options: Any,
) -> Fit:
    """The model's events, fitted to observed values with no correction for measurement error.

    Each association gives way to the subject's "mean" measurement, their "first", or their "last" carried forward,
    on the scale of the term that it replaces and under its name. `order` names a column that ranks measurements
    made at one time. The other options are those of `Model.fit`.
    """
    if not isinstance(model, Model):
        raise ModelError(f"naive() takes a Model and then its tables, not {type(model).__name__}.")
    require_choice("setting of using=:", using, ("mean", "first", "last"))
    joint, options = model._structure, _fit_options(options)
    replaced = {name: replaced_associations(joint, event) for name, event in joint.events.items()}
    if not any(replaced.values()):
        raise ModelError("naive() needs an event that depends on a longitudinal outcome, as through value(marker).")
    plain, settings, threads = _uncorrected_model(model, replaced), _settings(**options), options["threads"]
    rules = DataRules(options["missing"], options["after_event"], options["check_units"])
    workers = Workers(available_cores() if threads is None else whole_number("threads", threads, 1))
    with working(workers, options["progress"]):
        cohort = assemble_cohort(joint, visits, subjects, rules, options["states"], options["design"])
        ranking = None
        if order is not None:
            ranking = Order(checked_name("order", order), gather(joint, visits, subjects, options["states"])).check()
        cohort = uncorrected_cohort(joint, cohort, replaced, using, ranking, rules.missing == "drop")
        design = make_design(plain._structure, cohort, plain._priors.as_written(plain._structure.blocks))
        for name, associations in replaced.items():
            for association in associations:
                for column in stand_ins(association):
                    declare_unit(design.predictors[name].encoder, column, association_unit(joint, association))
        result = estimate(design, plain._priors, settings, workers)
    if result.problems:
        warnings.warn(f"The fit did not converge: {'; '.join(result.problems)}.", ConvergenceWarning, stacklevel=2)
    return Fit(design, result, plain._priors, rules, workers, options["progress"])
