"""Names and phrases that several parts of a report share."""

from collections.abc import Iterable
from math import isfinite

from jointmodels.design.design import Design
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Findings
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Submodel
from jointmodels.spec.structure import Structure


def listed(items: Iterable[object], separator: str = ", ") -> str:
    *most, last = map(str, items)
    return f"{separator.join(most)}{separator.strip(', ')} and {last}" if most else last


def family_name(marker: Longitudinal) -> str:
    return marker.family.title_for(marker.trials)


def baseline_name(event: Event) -> str:
    intervals = (
        f"{event.intervals} equal intervals"
        if event.knots is None
        else f"cut at {listed(f'{knot:g}' for knot in event.knots)}"
    )
    return event.baseline_form.words.phrase.format(intervals=intervals)


def event_role(event: Event) -> str:
    return f"transition from {event.states[0]} to {event.states[1]}" if event.states else f"{event.kind} event"


def _level(marker: Longitudinal, association: Association) -> str:
    if isinstance(marker, Submodel):
        return f"{'level' if association.on_response_scale else marker.link} of {marker.name}"
    if association.on_response_scale:
        return f"expected {'proportion' if isinstance(marker.trials, str) else 'value'} of {marker.response}"
    return f"underlying level of {marker.response}" + f" on the {marker.link} scale" * (marker.link != "identity")


def origin_name(structure: Structure) -> str:
    return "the time origin" if structure.has_common_origin else "entry"


def _duration(structure: Structure, length: float) -> str:
    return f"{length:g} unit{'s' * (length != 1)} of {structure.time}"


def association_meaning(structure: Structure, association: Association) -> str:
    """Of the term inside any poly() or s()."""
    marker = structure.sources.get(association.source)
    source = association.source
    if marker is None and association.operands:
        return str(association.inner)
    if marker is None:
        return f"the frailty of {source}"
    span = f"since {origin_name(structure)}"
    if association.window:
        span = f"over the last {_duration(structure, association.window)}"
    if association.half_life:
        span += f", with weights that halve every {_duration(structure, association.half_life)}"
    meaning = association.term.meaning.format(
        current="" if association.lag else "current ",
        level=_level(marker, association),
        source=source,
        span=span,
        start=origin_name(structure),
        on_scale=", on the scale of the response" * association.on_response_scale,
        written=association.inner,
    )
    if association.component:
        meaning += f" ({association.component} only)"
    is_lagged = bool(association.lag) and not association.is_constant
    return meaning + f", lagged by {_duration(structure, association.lag)}" * is_lagged


def model_kind(design: Design) -> str:
    markers = design.structure.markers
    events = design.structure.events
    if markers and events:
        return (
            f"joint model of longitudinal and {'multi-state' if design.structure.transitions else 'time-to-event'} data"
        )
    if markers:
        kind = "mixed-effects model" if design.structure.blocks else "regression model"
        return "multivariate " * (len(markers) > 1) + kind
    return "multi-state model" if design.structure.transitions else "time-to-event model"


def survey_df(findings: Findings) -> int | None:
    estimates = findings.estimates
    return int(estimates.df) if isinstance(estimates, Wald) and isfinite(estimates.df) else None


def estimate_name(findings: Findings) -> str:
    if findings.method == "ml":
        return "maximum-likelihood estimate"
    return "posterior mode" if isinstance(findings.estimates, Wald) else "posterior mean"


def interval_name(findings: Findings, level: float) -> str:
    return f"{100 * level:g}% {'confidence' if isinstance(findings.estimates, Wald) else 'credible'} interval"
