"""A model's equations in plain HTML, which unlike MathML breaks across lines and needs no special font.

Only `Markup.format` and `Markup.join` put these together, and they escape whatever the user wrote.
"""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from jointmodels.components.families.levels import Levels
from jointmodels.display.equations import baseline_variants, censoring, has_separate_effects, summands
from jointmodels.display.report.words import association_meaning, baseline_name, event_role, family_name, listed
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name
from jointmodels.spec.terms import Term

_T = Markup("<var>t</var>")
_MU = Markup("<var>μ</var>")
_ETA = Markup("<var>η<sub>i</sub></var>(<var>t</var>)")
_LAW = Markup('{} &sim; <span class="jm-term">{}</span>({})')
_HAZARD = Markup("<var>h<sub>i</sub></var>(<var>t</var>) = <var>h</var><sub>0</sub>({})")
_BASELINE = Markup("<var>h</var><sub>0</sub>({}) = {}")


class Equations(NamedTuple):
    heading: str
    role: str
    lines: list[Markup]
    remarks: list[str]


def _product(coefficient: Markup, term: Term, clock: str) -> Markup:
    factors = Markup(" × ").join(_T if factor == Name(clock) else str(factor) for factor in term)
    return Markup("{}&thinsp;{}").format(coefficient, factors) if term else coefficient


def _predictor(structure: Structure, outcome: Outcome) -> Markup:
    symbols = ("<var>β</var><sub>{}</sub>", "<var>b</var><sub>{}<var>i</var></sub>", "<var>α</var><sub>{}</sub>")
    products: list[str] = [
        _product(Markup(symbol).format(number), term, structure.time)
        for symbol, terms in zip(symbols, summands(structure, outcome), strict=True)
        for number, term in enumerate(terms, start=int(terms[:1] != [()]))
    ]
    products += outcome.right.offset_labels
    return Markup(" + ").join(Markup('<span class="jm-term">{}</span>').format(each) for each in products)


def _marker(structure: Structure, marker: Longitudinal) -> Equations:
    family = marker.family
    name = family_name(marker)
    response = Markup("{}<sub><var>i</var></sub>(<var>t</var>)").format(str(marker.response))
    if isinstance(family, Levels):
        law = Markup(family.equation).format(link=marker.link, response=response, eta=_ETA)
    else:
        settings: list[str] = [Markup("{} {}").format(family.location, _ETA if marker.link == "identity" else _MU)]
        settings += [f"{each.role} {each.name}".strip() for each in family.parameters]
        settings += [f"{marker.trials} trials"] * (marker.trials != 1)
        law = _LAW.format(response, name[0].upper() + name[1:], Markup(", ").join(settings))
    linked = Markup("{}({}) = ").format(marker.link, _MU) * (marker.link != "identity" and not family.has_levels)
    remarks = [f"Between visits, {column} is held at {value}." for column, value in marker.hold.items()]
    remarks += [family.remark] * bool(family.remark)
    remarks += ["μ is a share of the range."] * (marker.bounds != (0.0, 1.0))
    lines = [law, Markup("{}{} = {}").format(linked, _ETA, _predictor(structure, marker) or "0")]
    lines += [
        Markup("{}({}) = {}").format(each.link, each.parameter.name, _predictor(structure, each) or "0")
        for each in marker.submodels
    ]
    return Equations(marker.name, f"{name} outcome{censoring(marker)}", lines, remarks)


def _event(structure: Structure, event: Event) -> Equations:
    clock = Markup("<var>u</var>") if event.clock == "reset" else _T
    predictor = _predictor(structure, event)
    lines = [_HAZARD.format(clock) + (Markup(" exp{{{}}}").format(predictor) if predictor else "")]
    if closed_form := event.baseline_form.words.html:
        lines.append(_BASELINE.format(clock, Markup(closed_form).format(clock)))
    remarks = [f"{event.response}, with {baseline_name(event)}{baseline_variants(event)}."]
    remarks += [f"u is the time since {'entering the state' if event.states else 'the last event'}."] * (clock != _T)
    return Equations(event.name, event_role(event), lines, remarks)


def _definition(association: Association) -> Markup:
    """Empty where words say it better."""
    eta = Markup("<var>η</var><sub>{},<var>i</var></sub>").format(association.source)
    time = Markup("{} − {}").format(_T, f"{association.lag:g}") if association.lag else _T
    if association.on_response_scale or association.term.equation is None:
        return Markup("{}").format(str(association.inner))
    weight = Markup("2<sup>(<var>s</var> − {})/{}</sup>").format(time, f"{association.half_life or 0:g}")
    form = Markup(association.term.equation).format(
        eta=eta, time=time, t=_T, weight=weight * bool(association.half_life)
    )
    return Markup("{} = {}").format(str(association.inner), form)


def association_terms(structure: Structure) -> dict[Markup, str]:
    """Each term's definition, and its meaning in words."""
    associations = [each for outcome in structure.predicted for each in outcome.right.associations]
    plain_terms = [each for outcome in structure.predicted for each in outcome.right.plain_terms]
    terms = {_definition(each): association_meaning(structure, each) for each in plain_terms}
    for each in (each for each in associations if each.node != each.inner):
        shape = "a penalised spline" if each.is_spline else f"a polynomial of degree {each.degree}"
        terms[Markup("{}").format(str(each.node))] = f"{shape} in {each.inner}"
    return terms


def equations(structure: Structure, shared_errors: Sequence[Sequence[str]]) -> list[Equations]:
    found = [(_event(structure, o) if isinstance(o, Event) else _marker(structure, o)) for o in structure.outcomes]
    if structure.blocks:
        law = Markup("<b>b</b><sub><var>i</var></sub> &sim; Normal(0, <b>D</b>)")
        if len(structure.blocks) == 1:
            remarks = [f"D is one covariance matrix over the random effects of {listed(structure.blocks[0])}."]
        else:
            remarks = [f"D has independent blocks: {'; '.join(map(listed, structure.blocks))}."]
        if has_separate_effects(structure):
            remarks.append("Effects written after || or in a second bracket are independent of the rest.")
        found.append(Equations("Random effects", "how subjects differ", [law], remarks))
    if shared_errors:
        remarks = [f"Where {listed(group)} are recorded together, their errors correlate." for group in shared_errors]
        law = Markup("normal scores of a visit's errors &sim; Normal(0, <b>R</b>)")
        found.append(Equations("Errors", "a Gaussian copula", [law], remarks))
    return found
