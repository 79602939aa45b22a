"""Priors in words. A printed model, a printed fit and the report all take their text from here."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jointmodels.components.baselines import BASELINES
from jointmodels.design import prior_presets as presets
from jointmodels.design.coefficients import HAZARD_SPREAD
from jointmodels.design.design import Design
from jointmodels.design.priors import DEFAULT_MARK
from jointmodels.display.report.words import listed
from jointmodels.spec.named_priors import plain_priors
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.priors import EVERY, LKJ, Key, PriorChoices, Wishart
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Term

_NORMAL = f"normal({presets.COEFFICIENT.mean:g}, {presets.COEFFICIENT.sd:g})"
_HAZARD_NORMAL = f"normal({presets.COEFFICIENT.mean:g}, {presets.COEFFICIENT.sd * HAZARD_SPREAD:g})"
_HALF_T = f"half-t({presets.SD.df:g}, {presets.SD.scale:g})"
_STANDARDISED = " on a standardised scale"
_BY_ROLE = {
    "coefficient": _NORMAL + _STANDARDISED,
    "log shape": f"normal({presets.LOG_SHAPE.mean:g}, {presets.LOG_SHAPE.sd:g}) on the log scale",
}
_GROUPS = ("covariance", "errors", "associations", "smoothing")


def readable_prior(description: object) -> str:
    """Without the quirks of a Python repr."""
    text = str(description).replace(", on='value'", "").replace(", on='precision')", ") on the precision")
    text = text.replace("(df=None, scale", "(df=q + 1, scale").replace("(df=None)", "()")
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", text)


class _Kind(NamedTuple):
    name: str  # in the plural
    default: str


_KINDS = {
    "marker coefficient": _Kind("regression coefficients of markers", _NORMAL + _STANDARDISED),
    "event coefficient": _Kind("regression coefficients of hazards", _HAZARD_NORMAL + _STANDARDISED),
    "association": _Kind("association coefficients", _NORMAL + _STANDARDISED),
    "ranef association": _Kind("coefficients of shared random effects", _NORMAL + _STANDARDISED),
    "sigma": _Kind("residual SDs", _HALF_T + _STANDARDISED),
    "correlated sd": _Kind("SDs of correlated random effects", _HALF_T + _STANDARDISED),
    "lone sd": _Kind("SDs of uncorrelated random effects", _HALF_T + _STANDARDISED),
    "frailty sd": _Kind("frailty SDs", _HALF_T + _STANDARDISED),
    "correlation": _Kind("random-effect correlations", readable_prior(presets.CORRELATION)),
    "errors": _Kind("error correlations", readable_prior(presets.ERROR_CORRELATION)),
    "cut": _Kind("ordinal cut points", f"{_NORMAL} (the middle one) and {_HALF_T} (the gaps){_STANDARDISED}"),
    "probability": _Kind("chances of an extra zero", f"{_NORMAL} on the logit scale"),
    **{
        parameter.title: _Kind(f"{parameter.title}s", _BY_ROLE[parameter.role])
        for form in BASELINES.values()
        for parameter in form.parameters
    },
    "baseline level": _Kind("levels of log baseline hazards", f"{_HAZARD_NORMAL} about the log crude rate"),
    "baseline trend": _Kind("trends of log baseline hazards", _NORMAL),
    "smoothing": _Kind("smoothing SDs", readable_prior(presets.SMOOTHING)),
}


def _kind(kind: str) -> _Kind:
    if kind in _KINDS:
        return _KINDS[kind]
    family, parameter = kind.split(" ", 1)
    return _Kind(f"{parameter} parameters of {family} outcomes", f"{_HALF_T} on a standardised 1/sqrt({parameter})")


class _Statement(NamedTuple):
    """The law of one parameter, or of one outcome's parameters of a kind."""

    kind: str
    name: str
    law: str


def _phrases(statements: Iterable[_Statement]) -> list[str]:
    """One for each law. Each kind goes under its default or commonest law, and the exceptions are named."""
    by_kind: dict[str, list[_Statement]] = {kind: [] for kind in _KINDS}
    for statement in statements:
        by_kind.setdefault(statement.kind, []).append(statement)
    users = defaultdict(list)
    for kind, own in by_kind.items():
        if not own:
            continue
        plural, default = _kind(kind)
        counts = Counter(statement.law for statement in own)
        common = default if default in counts else counts.most_common(1)[0][0]
        for statement in own:
            if statement.law != common:
                users[statement.law].append(statement.name)
        users[common].append("the other " * (len(counts) > 1) + plural)
    return [f"{law} for {listed(names)}" for law, names in users.items()]


def _baselines(structure: Structure) -> Iterator[_Statement]:
    """A smooth baseline's level and trend have no rows in the summary, so they always have their defaults."""
    for event in structure.events.values():
        kinds = event.baseline_form.words.hidden_priors
        yield from (_Statement(kind, event.name, _KINDS[kind].default) for kind in kinds)


def _used(design: Design, descriptions: dict[Key, str]) -> Iterator[_Statement]:
    rows = {(row.outcome, row.term): row for row in design.reported}
    for (outcome, term), text in descriptions.items():
        row = rows.get((outcome, term))
        if row is not None and presets.has_no_prior(row):
            continue
        kind = "smoothing" if row is None else presets.prior_kind(design, row)
        law = _kind(kind).default if text.startswith(DEFAULT_MARK) else readable_prior(text)
        if row is not None and kind == "correlation" and text.startswith("LKJ"):
            basis = design.covariance.basis[presets.block_effects(design, row)]
            is_orthogonalised = np.count_nonzero(basis) > len(basis)
            law += _STANDARDISED if is_orthogonalised else ""
        name = f"the correlation of {term}" if outcome == "correlation" else f"{term} in {outcome}"
        yield _Statement(kind, name, law)
    yield from _baselines(design.structure)


def used_priors(design: Design, descriptions: dict[Key, str]) -> list[str]:
    """A phrase for each law that a fit had, from the record that it made when it was fitted."""
    return _phrases(_used(design, descriptions))


def _planned_law(choices: PriorChoices, kind: str, *keys: Key) -> str:
    law = choices.first(*keys) or presets.PRESETS[choices.preset].get(kind)
    return readable_prior(law) if law else _kind(kind).default


def _outcome_kinds(outcome: Outcome) -> Iterator[str]:
    """Those of its parameters, apart from its random effects."""
    if isinstance(outcome, Longitudinal):
        family = outcome.family
        if any(term or not family.has_cuts for term in outcome.right.fixed):
            yield "marker coefficient"
        for parameter in outcome.constant_parameters:
            yield "probability" if parameter.is_chance else presets.family_kind(family.name, parameter.name)
        if family.has_cuts:
            yield "cut"
    else:
        if outcome.is_parametric or any(term and term != tuple(outcome.right.strata) for term in outcome.right.fixed):
            yield "event coefficient"
        yield from (parameter.title for parameter in outcome.baseline_form.parameters)
        if not outcome.is_parametric:
            yield "smoothing"
    for association in outcome.right.associations:
        yield "ranef association" if association.term.splits_effects else "association"
        if association.is_spline:
            yield "smoothing"


def _effect_sets(structure: Structure) -> list[list[tuple[Outcome, Term]]]:
    """The random terms that share each covariance. An outcome's first set joins its block, and the rest stand alone."""
    block_of = {name: block for block in structure.blocks for name in block}
    sets = defaultdict(list)
    for outcome in structure.predicted:
        for bracket, random in enumerate(outcome.right.random):
            for place, term in enumerate(random.terms):
                number = (bracket, 0 if random.correlated else place)
                owner = block_of[outcome.name] if number == (0, 0) else (outcome.name, number)
                sets[owner].append((outcome, term))
    return list(sets.values())


def _planned_effects(
    structure: Structure, choices: PriorChoices, effects: list[tuple[Outcome, Term]]
) -> Iterator[_Statement]:
    names = list(dict.fromkeys(outcome.name for outcome, _ in effects))
    label = f"random effects in {listed(names)}"
    chosen = choices.first(*((name, "covariance") for name in [*names, EVERY]))
    first, term = effects[0]
    # A factor or a spline makes one term several effects, which only the data can show.
    may_be_several = bool(term) and first.right.random[0].correlated and list(map(str, term)) != [structure.time]
    if len(effects) == 1:
        kind = "frailty sd" if isinstance(first, Event) else "lone sd"
        is_whole = chosen is not None and not isinstance(chosen, LKJ)
        yield _Statement(kind, f"SDs of {label}", readable_prior(chosen) if is_whole else _planned_law(choices, kind))
    if len(effects) == 1 and not may_be_several:
        return
    has_own_sd = any(name in names and term.startswith("sd(") for name, term in choices.overrides)
    preset = None if has_own_sd else presets.PRESETS[choices.preset].get("correlation")
    law = chosen or preset or presets.CORRELATION
    sds = correlations = readable_prior(law)
    if isinstance(law, LKJ):
        sds = _KINDS["correlated sd"].default
        as_written = choices.as_written(structure.blocks)
        owners = [outcome.name for outcome, _ in effects if outcome.name not in as_written]
        correlations += _STANDARDISED if len(set(owners)) < len(owners) else ""
    elif isinstance(law, Wishart) and law is preset:
        sds = correlations = sds.replace("q + 1", "the largest q + 1")
    yield _Statement("correlated sd", f"SDs of {label}", sds)
    yield _Statement("correlation", f"correlations of {label}", correlations)


def _planned(structure: Structure, choices: PriorChoices) -> Iterator[_Statement]:
    groups = {"association": "associations", "ranef association": "associations", "smoothing": "smoothing"}
    for outcome in structure.predicted:
        for kind in dict.fromkeys(_outcome_kinds(outcome)):
            keys = [(outcome.name, groups[kind]), (EVERY, groups[kind])] if kind in groups else []
            yield _Statement(kind, f"{_kind(kind).name} in {outcome.name}", _planned_law(choices, kind, *keys))
    for effects in _effect_sets(structure):
        yield from _planned_effects(structure, choices, effects)
    if len(structure.may_share_errors) > 1:
        yield _Statement("errors", "error correlations", _planned_law(choices, "errors", (EVERY, "errors")))
    yield from _baselines(structure)


def _lines(phrases: list[str]) -> list[str]:
    return ["Priors:", *(f"    {phrase};" for phrase in phrases[:-1]), *(f"    {phrase}." for phrase in phrases[-1:])]


def describe_model_priors(structure: Structure, choices: PriorChoices) -> list[str]:
    """Lines on the priors that a model will have. Single terms come last, since only the data show their kind."""
    choices = plain_priors(choices)
    exceptions = [
        f"but {readable_prior(law)} for {term} in {outcome}"
        for (outcome, term), law in choices.overrides.items()
        if term not in _GROUPS
    ]
    return _lines(_phrases(_planned(structure, choices)) + exceptions)


def describe_fit_priors(design: Design, descriptions: dict[Key, str] | None) -> list[str]:
    """Lines on the priors that a fit had. Maximum likelihood has none."""
    return [] if descriptions is None else _lines(used_priors(design, descriptions))
