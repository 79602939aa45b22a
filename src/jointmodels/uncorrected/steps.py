"""How far an association term moves when its marker rises by one unit, doubles, or rises by one SD."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jointmodels.analysis.exposure.distribution import mean_and_sd
from jointmodels.analysis.exposure.population import Population
from jointmodels.analysis.exposure.usual import Usual, link_scale, moments
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.predictors import Linked
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.inference.estimates import LINEAR, Function
from jointmodels.spec.arguments import is_number
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call, Name

_LEFT_SIDES: dict[str, tuple[Function, Function]] = {
    "log": (np.log, np.exp),
    "log2": (np.log2, np.exp2),
    "log10": (np.log10, lambda y: 10.0**y),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, np.square),
}


class Step(NamedTuple):
    size: float  # in the term's own units
    label: str


def check_per(per: Any, sources: list[str]) -> None:
    if not isinstance(per, Mapping):
        require_choice("setting of per=:", per, ("term", "natural", "doubling", "sd"))
        return
    for name, ends in per.items():
        require_choice("marker in per=:", name, sources)
        if not (isinstance(ends, tuple | list) and len(ends) == 2 and all(map(is_number, ends)) and ends[0] < ends[1]):
            raise ModelError(f"per= needs two rising values of {name}, as in (10, 20), not {ends!r}.")


def _natural(marker: Longitudinal) -> tuple[str, Function, Function]:
    """What was measured, the function that makes the outcome of it, and that one's inverse."""
    match marker.response:
        case Call(function, (Name(column),)) if function in _LEFT_SIDES:
            return column, *_LEFT_SIDES[function]
    return str(marker.response), LINEAR.to, LINEAR.back


def _sd_step(fit: Fit, linked: Linked, marker: Longitudinal) -> Step | None:
    design = fit._design
    centre = fit._result.estimates.centre
    if linked.association.operands or (
        design.structure.has_curves(marker) and linked.association.term.follows_trajectory
    ):
        return None
    subject = np.arange(len(design.cohort.ids))
    at_origin = Points(design.cohort.ids, subject, design.cohort.origins, {}, {})
    (curve,) = design.trajectories.curves(linked, Columns(design.predictors[marker.name].encoder, at_origin))
    _, law = Population(design, curve.source, subject, centre).at(centre[None])
    sd = float(moments(law, link_scale(marker) if linked.association.on_response_scale else LINEAR)[1][0] ** 0.5)
    return Step(sd, f"1 SD ({sd:.3g}) of {{unit}}")


def _typical(fit: Fit, marker: Longitudinal) -> float:
    """The cohort's mean measurement, in natural units and to three digits."""
    usual = Usual(fit._design, marker, None, fit._result.estimates.centre)
    return float(f"{_natural(marker)[2](np.array(mean_and_sd(*usual.observed['personal_mean'])[0])):.3g}")


def step_of(fit: Fit, linked: Linked, per: Any) -> Step | None:
    """None if the term keeps its own unit. In a label, {unit} stands for that unit."""
    marker = fit._design.structure.sources[linked.association.source]
    name, to_outcome, _ = _natural(marker)

    def size(low: float, high: float) -> float:
        with np.errstate(all="ignore"):
            ends: Floats = to_outcome(np.array([low, high], dtype=float))
            return float(np.diff(ends if linked.association.on_response_scale else link_scale(marker).to(ends))[0])

    if isinstance(per, Mapping) and marker.name in per:
        low, high = per[marker.name]
        if not np.isfinite(size(low, high)):
            raise ModelError(f"In per=: {linked.association.node} is not finite for {name} from {low:g} to {high:g}.")
        return Step(size(low, high), f"{name} from {low:g} to {high:g}")
    if per == "sd":
        return _sd_step(fit, linked, marker)
    if per not in ("natural", "doubling"):
        return None
    factor, gain, label = (1, 1, f"1 unit of {name}") if per == "natural" else (2, 0, f"a doubling of {name}")
    here, there = (size(start, factor * start + gain) for start in (1.0, 100.0))
    if np.isfinite(here) and np.isclose(here, there):
        return Step(here, label)
    low = _typical(fit, marker)
    high = factor * low + gain
    return Step(size(low, high), f"{label}, from {low:g} to {high:g}") if 0 < size(low, high) < np.inf else None
