"""The model as the user wrote it, under the names of the public arguments."""

from math import isfinite
from typing import Any

from jointmodels.data.cohort import DataRules
from jointmodels.spec.named_priors import make_prior, plain_settings
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.priors import PriorChoices, choose_priors
from jointmodels.spec.structure import Structure, make_structure
from jointmodels.spec.survey import Survey
from jointmodels.storage.entries import Entry

_ARGUMENTS = {
    "longitudinal": ("formula", "name", "family", "link", "bounds", "limits", "trials", "levels", "hold", "parameters"),
    "event": ("formula", "name", "baseline", "kind", "clock", "intervals", "knots", "timescale"),
}


def _write_outcome(outcome: Outcome) -> dict[str, Any]:
    """An argument that does not apply is null."""
    if isinstance(outcome, Event):
        return {"type": "event", **outcome.arguments}
    limits = [limit if isfinite(limit) else None for limit in outcome.limits]
    return {
        "type": "longitudinal",
        "formula": outcome.formula,
        "name": outcome.name,
        "family": outcome.family.name,
        "link": outcome.link,
        "bounds": outcome.bounds if outcome.family.takes_bounds else None,
        "limits": None if limits == [None, None] else limits,
        "trials": outcome.trials if outcome.family.takes_trials and outcome.failures is None else None,
        "levels": outcome.levels,
        "hold": outcome.hold,
        "parameters": {each.parameter.name: each.formula for each in outcome.submodels},
    }


def _read_outcome(entry: Entry) -> Outcome:
    kind = entry["type"].choice(_ARGUMENTS)
    return (Event if kind == "event" else Longitudinal)(**{key: entry[key].value for key in _ARGUMENTS[kind]})


def write_structure(structure: Structure) -> dict[str, Any]:
    return {
        "outcomes": list(map(_write_outcome, structure.outcomes)),
        "id": structure.id,
        "time": structure.time,
        "correlate": structure.blocks,
        "origin": structure.origin,
        "errors": structure.errors,
        "zero": structure.zero,
        "unit": structure.unit,
    }


def read_structure(entry: Entry) -> Structure:
    return make_structure(
        list(map(_read_outcome, entry["outcomes"].each())),
        entry["id"].text(),
        entry["time"].text(),
        [block.texts() for block in entry["correlate"].each()],
        entry["origin"].value,
        entry["errors"].text(),
        entry["zero"].value,
        entry["unit"].value,
    )


def write_priors(choices: PriorChoices) -> dict[str, Any]:
    overrides = [
        {"outcome": outcome, "term": term, "law": type(prior).__name__, "settings": plain_settings(prior)}
        for (outcome, term), prior in choices.overrides.items()
    ]
    return {"preset": choices.preset, "overrides": overrides}


def read_key(entry: Entry) -> tuple[str, str]:
    return entry["outcome"].text(), entry["term"].text()


def read_priors(entry: Entry, structure: Structure) -> PriorChoices:
    given: dict[Any, Any] = {"preset": entry["preset"].text()}
    for override in entry["overrides"].each():
        settings = {name: setting.value for name, setting in override["settings"].members().items()}
        given[read_key(override)] = make_prior(override["law"].text(), (), settings)
    return choose_priors(given, [outcome.name for outcome in structure.predicted])


def write_survey(survey: Survey) -> dict[str, Any]:
    return {"weights": survey.weights, "strata": survey.strata, "cluster": survey.cluster, "lonely": survey.lonely}


def read_survey(entry: Entry) -> Survey:
    columns = (None if entry[key].is_null else entry[key].text() for key in ("weights", "strata", "cluster"))
    return Survey(*columns, lonely=entry["lonely"].text())


def write_rules(rules: DataRules) -> dict[str, Any]:
    return {
        "missing": rules.missing,
        "after_event": rules.after_event,
        "check_units": rules.check_units,
        "duplicates": rules.duplicates,
    }


def read_rules(entry: Entry) -> DataRules:
    return DataRules(
        entry["missing"].text(), entry["after_event"].text(), entry["check_units"].flag(), entry["duplicates"].text()
    )
