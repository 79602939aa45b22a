"""Hazard ratios, and what each is per."""

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import check_level
from jointmodels.design.design import Design
from jointmodels.design.matrices import Encoder, Recipe
from jointmodels.design.reporting import reported_values, row_index
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import COLUMNS, LOG, Estimates
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names

_UNITS = {
    "value": "{scale}",
    "slope": "{scale} per {time}",
    "acceleration": "{scale} per {time}²",
    "area": "{scale} × {time}",
    "average": "the average {scale}",
    "deviation": "the deviation of {scale} from its fixed part",
    "ranef": "the random {effect} of {scale}",
    "baseline": "{scale} at the origin",
    "intercept": "the intercept of {scale}",
}


def _unit_key(column: object) -> str:
    return f"unit of {column}"


def declare_unit(encoder: Encoder, column: str, unit: str) -> None:
    """For a column that stands in for an association. An empty unit says that it has no ratio of its own."""
    encoder.frozen[_unit_key(column)] = unit


def _per(encoder: Encoder, recipe: Recipe, siblings: list[Recipe], *source_units: str) -> str:
    """A factor whose first level has a column too, as in `age:drug` without `age`, picks a group and compares none."""
    units, groups = list(source_units), []
    for place, (factor, index) in enumerate(recipe):
        if _unit_key(factor) in encoder.frozen:
            units.insert(0, encoder.frozen[_unit_key(factor)])
        elif not (levels := encoder.levels.get(factor)):
            units.append(f"1 unit of {encoder.labels[factor][index]}")
        elif (*recipe[:place], (factor, 0), *recipe[place + 1 :]) in siblings:
            groups.append(f"{factor} is {levels[index]}")
        else:
            units.append(f"{factor}: {levels[index]} against {levels[0]}")
    return " × ".join(units) + (f", where {' and '.join(groups)}" if groups else "") if all(units) else ""


def association_unit(structure: Structure, association: Association, effect: str | None = None) -> str:
    """Empty if the ratio depends on the term's value: see `hazard_curve`."""
    if association.is_spline or association.degree > 1:
        return ""
    scale = f"the log hazard of {association.source}"
    if marker := structure.markers.get(association.source):
        scale = str(marker.response)
        if association.on_response_scale:
            scale = f"mean {scale}" + f" / {marker.trials}" * isinstance(marker.trials, str)
        elif marker.family.has_levels:
            scale = f"the {marker.link} predictor of {scale}"
        elif marker.link != "identity":
            scale = f"{marker.link}({'' if marker.family.name == 'lognormal' else 'mean '}{scale})"
    unit = _UNITS[association.kind].format(scale=scale, time=structure.time, effect=effect)
    return f"1 unit of {unit}" + (f", {association.lag:g} earlier" if association.lag else "")


def _linked_columns(structure: Structure, event: Event) -> set[str]:
    """The covariates that reach a hazard through its markers. A slope keeps only the terms that change with time."""
    names: set[str] = set()
    for association in event.right.associations:
        if association.kind in ("ranef", "intercept", "deviation"):
            continue
        source = structure.markers[association.source]
        if association.kind in ("slope", "acceleration") and not source.right.associations:
            right = source.right
            terms = [*right.fixed, *(term for group in right.random for term in group.terms)]
            columns = [column_names(*term) for term in terms] + [column_names(offset) for offset in right.offsets]
            names.update(*(each for each in columns if structure.time in each))
        else:
            names.update(*(marker.right.columns for marker in (source, *structure.followed(source))))
    return names - {structure.time}


def _meanings(design: Design, event: Event) -> dict[int, tuple[str, bool]]:
    """By natural: what the ratio is per, and whether its covariate also acts through a linked outcome."""
    predictor, encoder = design.predictors[event.name], design.predictors[event.name].encoder
    linked_columns = _linked_columns(design.structure, event)
    meanings = {}
    for recipe, natural in zip(predictor.fixed[1:], predictor.coefficients[1:], strict=True):
        is_direct = bool(linked_columns.intersection(column_names(*(factor for factor, _ in recipe))))
        meanings[natural] = _per(encoder, recipe, predictor.fixed), is_direct
    upstream = {
        marker.name for followed in design.structure.followed(event) for marker in design.structure.followed(followed)
    }
    for stratum in predictor.strata:
        meanings.pop(stratum.intercepts[-1], None)
    for linked in predictor.linked:
        association, effects = linked.association, design.predictors[linked.association.source].effect_labels
        pairs = [(component, weight) for component in linked.components for weight in linked.weights]
        for (component, weight), natural in zip(pairs, linked.naturals, strict=False):
            effect = effects[component] if association.kind == "ranef" else None
            per = _per(encoder, weight, linked.weights, association_unit(design.structure, association, effect))
            meanings[natural] = per, association.source in upstream
    return {natural: meaning for natural, meaning in meanings.items() if meaning[0]}


def require_events(design: Design) -> list[Event]:
    if not design.structure.events:
        raise ModelError("This model has no event, and so no hazard.")
    return list(design.structure.events.values())


def hazard_ratios(design: Design, estimates: Estimates, level: float) -> pd.DataFrame:
    check_level(level)
    meanings = {
        natural: meaning for event in require_events(design) for natural, meaning in _meanings(design, event).items()
    }
    rows = [row for row in design.reported if row.natural in meanings]
    values = estimates.summarise(lambda thetas: np.exp(reported_values(design, rows, thetas)), [LOG] * len(rows), level)
    return pd.DataFrame(values, row_index(rows), COLUMNS).assign(
        per=[meanings[row.natural][0] for row in rows], direct=[meanings[row.natural][1] for row in rows]
    )
