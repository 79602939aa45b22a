"""A model as equations. They are in ASCII, since many Windows streams cannot take Greek letters."""

from math import isfinite
from typing import NamedTuple

from jointmodels.display.priors import describe_model_priors
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.priors import PriorChoices
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Term, term_label


class Summands(NamedTuple):
    """The terms of a predictor, by the kind of their coefficients."""

    fixed: list[Term]
    random: list[Term]
    linked: list[Term]


def summands(structure: Structure, outcome: Outcome) -> Summands:
    """Without those that a baseline hazard or an ordinal outcome's cuts absorb."""
    right = outcome.right
    fixed = list(outcome.right.fixed)
    if isinstance(outcome, Event):
        fixed = [t for t in fixed if not structure.is_in_baseline(outcome, t) and (t or outcome.is_parametric)]
        fixed = [term for term in fixed if not term or term != tuple(right.strata)]
    elif outcome.family.has_cuts:
        fixed = fixed[1:]
    random = [term for group in right.random for term in group.terms]
    return Summands(fixed, random, [(link.node, *weight) for link in right.associations for weight in link.weights])


def censoring(marker: Longitudinal) -> str:
    """A phrase to follow the family's name."""
    if marker.family.takes_bounds:
        return f" on {marker.bounds[0]:g} to {marker.bounds[1]:g}, censored at the bounds"
    sides = [f"{side} {at:g}" for side, at in zip(("below", "above"), marker.limits, strict=True) if isfinite(at)]
    if len(sides) == 2:
        return f", censored outside {marker.limits[0]:g} to {marker.limits[1]:g}"
    return "".join(f", censored {side}" for side in sides)


def baseline_variants(event: Event) -> str:
    """A phrase to follow the baseline's form."""
    strata = "".join(f", for each level of {factor}" for factor in event.right.strata)
    scale = f", on the scale of {event.timescale} plus time" if event.timescale else ""
    return scale + strata + ", on a clock that restarts" * (event.clock == "reset")


def has_separate_effects(structure: Structure) -> bool:
    rights = [outcome.right for outcome in structure.predicted]
    return any(len(right.random) > 1 or not all(group.correlated for group in right.random) for right in rights)


def _product(symbol: str, term: Term, index: str = "") -> str:
    return f"{symbol}{index} {term_label(term)}" if term else f"{symbol}0{index}"


def _predictor(structure: Structure, outcome: Outcome) -> str:
    fixed, random, linked = summands(structure, outcome)
    parts = [_product("beta", term) for term in fixed] + [_product("b", term, "_i") for term in random]
    parts += [_product("alpha", term) for term in linked]
    return " + ".join([*parts, *outcome.right.offset_labels]) or "0"


def _marker(structure: Structure, marker: Longitudinal) -> list[str]:
    law, linked = marker.family.printed(marker.link)
    law += f" of {marker.trials} trials" * (marker.trials != 1) + censoring(marker)
    lines = [f"{marker.name}: {marker.response} ~ {law}", f"    {linked} = {_predictor(structure, marker)}"]
    lines += [f"    {each.link}({each.parameter.name}) = {_predictor(structure, each)}" for each in marker.submodels]
    return lines + [f"    between visits, {name} is held at {value!r}" for name, value in marker.hold.items()]


def _event(structure: Structure, event: Event) -> list[str]:
    return [
        f"{event.name}: {event.response}" + f", {event.kind}" * (not event.states),
        f"    hazard(t) = h0(t) exp({_predictor(structure, event)})".removesuffix(" exp(0)"),
        f"    {event.baseline_form.words.equation.format(intervals=event.intervals)}{baseline_variants(event)}",
    ]


def describe_model(structure: Structure, choices: PriorChoices) -> str:
    lines = [f"Joint model, with subjects in {structure.id!r} and time t in {structure.time!r}", ""]
    for outcome in structure.outcomes:
        lines += _event(structure, outcome) if isinstance(outcome, Event) else _marker(structure, outcome)
    lines.append("")
    if structure.blocks:
        blocks = "; ".join(", ".join(block) for block in structure.blocks)
        sharing = "one covariance over" if len(structure.blocks) == 1 else "a covariance each for"
        lines.append(f"Subject i's random effects b are normal, with {sharing}: {blocks}")
        if has_separate_effects(structure):
            lines.append("    those after || or in a second bracket are independent of the rest")
    if len(structure.may_share_errors) > 1:
        lines.append(
            f"Errors are correlated where these are recorded together: {', '.join(structure.may_share_errors)}"
        )
    return "\n".join([*lines, *describe_model_priors(structure, choices)])
