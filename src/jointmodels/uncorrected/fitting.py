"""Fitting a model's events to observed values."""

from inspect import signature
from typing import Any

from jointmodels.analysis.hazards import association_unit, declare_unit
from jointmodels.data.cohort import DataRules, assemble_cohort
from jointmodels.data.sources import gather
from jointmodels.design.design import Design, make_design
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.fitting import Fitting
from jointmodels.model import Model
from jointmodels.spec.arguments import checked_name
from jointmodels.spec.associations import Association
from jointmodels.spec.priors import EVERY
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
        zero=structure.zero,
        unit=structure.unit,
        priors={"preset": model._priors.preset} | priors,
    )


def _fit_options(options: dict[str, Any]) -> dict[str, Any]:
    """With the defaults of `Model.fit`."""
    parameters = signature(Model.fit).parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    for name in options:
        require_choice("argument of naive():", name, ["using", "order", *defaults])
    del defaults["visits"], defaults["subjects"]
    return defaults | options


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
    joint = model._structure
    options = _fit_options(options)
    replaced = {name: replaced_associations(joint, event) for name, event in joint.events.items()}
    if not any(replaced.values()):
        raise ModelError("naive() needs an event that depends on a longitudinal outcome, as through value(marker).")
    states = options.pop("states")
    plain = _uncorrected_model(model, replaced)
    fitting = Fitting(**options)

    def prepare(rules: DataRules, _: Workers) -> Design:
        cohort = assemble_cohort(joint, visits, subjects, rules, states, fitting.design)
        ranking = None
        if order is not None:
            ranking = Order(checked_name("order", order), gather(joint, visits, subjects, states)).check()
        cohort = uncorrected_cohort(joint, cohort, replaced, using, ranking, rules.missing == "drop")
        design = make_design(plain._structure, cohort, plain._priors.as_written(plain._structure.blocks))
        for name, associations in replaced.items():
            for association in associations:
                for column in stand_ins(association):
                    declare_unit(design.predictors[name].encoder, column, association_unit(joint, association))
        return design

    return fitting.run(prepare, plain._priors)
