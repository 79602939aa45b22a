"""Hazard ratios, and what each is per."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from jointmodels.analysis.summary import check_level, ratio_summary
from jointmodels.analysis.typical import HazardColumn, association_columns, effect_at, effect_matrix, hazard_columns
from jointmodels.design.design import Design
from jointmodels.design.matrices import Encoder
from jointmodels.design.reporting import row_index
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.inference.estimates import COLUMNS, Estimates, Function
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names


def _unit_key(column: object) -> str:
    return f"unit of {column}"


def declare_unit(encoder: Encoder, column: str, unit: str) -> None:
    """For a column that stands in for an association. An empty unit says that it has no ratio of its own."""
    encoder.frozen[_unit_key(column)] = unit


def _unit(encoder: Encoder, column: HazardColumn, *source_units: str) -> str | None:
    """What changes in a column's ratio; or None if it has no ratio. A factor that picks a group compares nothing."""
    units = list(source_units)
    for factor, index in column.recipe:
        if _unit_key(factor) in encoder.frozen:
            units.insert(0, encoder.frozen[_unit_key(factor)])
        elif not (levels := encoder.levels.get(factor)):
            units.append(f"1 unit of {encoder.labels[factor][index]}")
        elif factor not in column.groups:
            units.append(f"{factor}: {levels[index]} against {levels[0]}")
    return " × ".join(units) if all(units) else None


def association_unit(structure: Structure, association: Association, effect: str | None = None) -> str:
    """Empty if the ratio depends on the term's value: see `hazard_curve`."""
    if association.is_spline or association.degree > 1:
        return ""
    scale = f"the log hazard of {association.source}"
    if marker := structure.sources.get(association.source):
        scale = str(marker.response)
        if association.on_response_scale:
            scale = (
                "mean " * (marker.measured is marker) + scale + f" / {marker.trials}" * isinstance(marker.trials, str)
            )
        else:
            scale = marker.predictor_words
    start = "the origin" if structure.has_common_origin else "entry"
    unit = association.term.unit.format(
        written=association.inner, scale=scale, time=structure.time, effect=effect, start=start
    )
    return f"1 unit of {unit}" + (f", {association.lag:g} earlier" if association.lag else "")


def _linked_columns(structure: Structure, event: Event) -> set[str]:
    """The covariates that reach a hazard through its markers. A slope keeps only the terms that change with time."""
    names: set[str] = set()
    for association in event.right.plain_terms:
        if not association.term.carries_covariates:
            continue
        source = structure.sources[association.source]
        if association.term.derivative and not source.right.plain_terms:
            right = source.right
            terms = [*right.fixed, *(term for group in right.random for term in group.terms)]
            columns = [column_names(*term) for term in terms] + [column_names(offset) for offset in right.offsets]
            names.update(*(each for each in columns if structure.time in each))
        else:
            names.update(
                *(marker.right.columns for marker in (*structure.read_by(association), *structure.followed(source)))
            )
    return names - {structure.time}


def ratio_columns(design: Design, event: Event) -> list[HazardColumn]:
    """A hazard's columns, but for those that make up its baseline."""
    predictor = design.predictors[event.name]
    intercepts = {natural for stratum in predictor.strata for natural in stratum.intercepts}
    return [
        column
        for column in hazard_columns(predictor)
        if column.function or not (column.natural in intercepts or design.structure.is_in_baseline(event, column.term))
    ]


def _meanings(design: Design, event: Event) -> list[tuple[HazardColumn, str, bool]]:
    """Each column that has a ratio, with its unit, and whether its covariate also acts through a linked outcome."""
    predictor = design.predictors[event.name]
    linked_columns = _linked_columns(design.structure, event)
    meanings = [
        (column, _unit(predictor.encoder, column), not linked_columns.isdisjoint(column_names(*column.term)))
        for column in ratio_columns(design, event)
        if not column.function
    ]
    upstream = {
        marker.name for followed in design.structure.followed(event) for marker in design.structure.followed(followed)
    }
    for linked in predictor.linked:
        association = linked.association
        effects = design.predictors[association.source].effect_labels
        components = dict(zip(linked.stems, linked.components, strict=True))
        for column in association_columns(linked):
            assert column.function is not None
            effect = effects[components[column.function.stem]] if association.term.splits_effects else None
            unit = _unit(predictor.encoder, column, association_unit(design.structure, association, effect))
            meanings.append((column, unit, association.source in upstream))
    return [(column, unit, is_direct) for column, unit, is_direct in meanings if unit is not None]


def require_events(design: Design) -> list[Event]:
    if not design.structure.events:
        raise ModelError("This model has no event, and so no hazard.")
    return list(design.structure.events.values())


class LogRatios(NamedTuple):
    rows: pd.DataFrame  # by outcome and term: the `unit`, that with the typical values as `per`, and `direct`
    values: Function


def log_ratios(design: Design, typical: Mapping[str, Mapping[str, float]] | None = None) -> LogRatios:
    """At the fit's own typical values, unless others are given for each event."""
    effects = {}
    labels = {}
    for event in require_events(design):
        predictor = design.predictors[event.name]
        for column, unit, is_direct in _meanings(design, event):
            effect = effect_at(predictor, predictor.typical if typical is None else typical[event.name], column)
            effects[column.natural] = effect
            labels[column.natural] = unit, ", ".join(filter(None, [unit, effect.given])), is_direct
    rows = [row for row in design.reported if row.natural in effects]
    matrix = effect_matrix(design, [effects[row.natural] for row in rows])

    def values(thetas: Floats) -> Floats:
        return design.expand(thetas)[0] @ matrix

    table = pd.DataFrame([labels[row.natural] for row in rows], row_index(rows), ["unit", "per", "direct"])
    return LogRatios(table, values)


def hazard_ratios(design: Design, estimates: Estimates, level: float) -> pd.DataFrame:
    check_level(level)
    rows, values = log_ratios(design)
    table = pd.DataFrame(ratio_summary(estimates, values, len(rows), level), rows.index, COLUMNS)
    return table.assign(per=rows["per"], direct=rows["direct"])
