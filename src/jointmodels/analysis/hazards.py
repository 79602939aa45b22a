"""Hazard ratios and baseline hazards."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import check_level
from jointmodels.design.design import Design
from jointmodels.design.matrices import Covariate, Encoder, Recipe
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.design.quadrature import follow_up_nodes
from jointmodels.design.reporting import reported_values, row_index
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError
from jointmodels.inference.estimates import COLUMNS, LOG, Estimates
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import column_names

_DEFAULT_TIMES = 100
_MOST_TIMES = 10_000


def _per(encoder: Encoder, recipe: Recipe, siblings: list[Recipe], *source_units: str) -> str:
    """A factor whose first level has a column too, as in `age:drug` without `age`, picks a group and compares none."""
    units, groups = list(source_units), []
    for place, (factor, index) in enumerate(recipe):
        if not (levels := encoder.levels.get(factor)):
            units.append(f"1 unit of {encoder.labels[factor][index]}")
        elif (*recipe[:place], (factor, 0), *recipe[place + 1 :]) in siblings:
            groups.append(f"{factor} is {levels[index]}")
        else:
            units.append(f"{factor}: {levels[index]} against {levels[0]}")
    return " × ".join(units) + (f", where {' and '.join(groups)}" if groups else "")


def _source_unit(design: Design, linked: Linked, component: int) -> str:
    marker: Longitudinal = design.structure.markers[linked.association.source]
    scale = str(marker.response)
    if marker.family.link != "identity":
        scale = f"{marker.family.link}({'' if marker.family.name == 'lognormal' else 'mean '}{scale})"
    if linked.association.kind == "slope":
        return f"1 unit of {scale} per {design.structure.time}"
    if linked.association.kind == "ranef":
        return f"1 unit of the random {design.predictors[marker.name].effect_labels[component]} of {scale}"
    return f"1 unit of {scale}"


def _linked_columns(structure: Structure, event: Event) -> set[str]:
    """The covariates that reach a hazard through its markers. A slope keeps only the terms that change with time."""
    names: set[str] = set()
    for association in event.right.associations:
        if association.kind == "ranef":
            continue
        source = structure.markers[association.source]
        if association.kind == "slope" and not source.right.associations:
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
    for linked in predictor.linked:
        pairs = [(component, weight) for component in linked.components for weight in linked.weights]
        for (component, weight), natural in zip(pairs, linked.naturals, strict=True):
            per = _per(encoder, weight, linked.weights, _source_unit(design, linked, component))
            meanings[natural] = per, linked.association.source in upstream
    return meanings


def _events(design: Design) -> list[Event]:
    if not design.structure.events:
        raise ModelError("This model has no event, and so no hazard.")
    return list(design.structure.events.values())


def hazard_ratios(design: Design, estimates: Estimates, level: float) -> pd.DataFrame:
    check_level(level)
    meanings = {natural: meaning for event in _events(design) for natural, meaning in _meanings(design, event).items()}
    rows = [row for row in design.reported if row.natural in meanings]
    values = estimates.summarise(lambda thetas: np.exp(reported_values(design, rows, thetas)), [LOG] * len(rows), level)
    return pd.DataFrame(values, row_index(rows), COLUMNS).assign(
        per=[meanings[row.natural][0] for row in rows], direct=[meanings[row.natural][1] for row in rows]
    )


def _hazard(predictor: Predictor, times: Floats, naturals: Floats) -> Floats:
    assert predictor.baseline is not None
    pieces = [Piece(Covariate(), (predictor.coefficients[0],)), *predictor.baseline.pieces(times)]
    columns = np.array([piece.covariate.dense(np.zeros(len(times), dtype=np.intp)) for piece in pieces])
    return np.exp(np.column_stack([piece.coefficient(naturals) for piece in pieces]) @ columns)


def _event_table(
    design: Design, estimates: Estimates, event: Event, times: Floats, cumulative: bool, level: float
) -> Floats:
    predictor = design.predictors[event.name]
    assert predictor.baseline is not None
    breaks, rule = predictor.baseline.breaks, predictor.baseline.rule

    def values(thetas: Floats) -> Floats:
        naturals, _ = design.expand(thetas)
        if not cumulative:
            return _hazard(predictor, times, naturals)
        no_jumps = np.empty(0, dtype=np.intp), np.empty(0)
        rules = (follow_up_nodes(np.array([time]), breaks, no_jumps, rule, level=1) for time in times)
        return np.column_stack([_hazard(predictor, nodes.time, naturals) @ nodes.weight for nodes in rules])

    return estimates.summarise(values, [LOG] * len(times), level)


def _checked_times(times: Any, event: Event, cumulative: bool) -> Floats:
    try:
        if np.asarray(times).dtype.kind in "mM":  # NumPy would turn dates and durations into counts of ticks
            raise TypeError
        checked = np.asarray(times, dtype=float).reshape(-1)
    except (TypeError, ValueError):
        raise DataError(f"times must be numbers, not {times!r}.") from None
    if not 0 < len(checked) <= _MOST_TIMES or not (np.isfinite(checked) & (checked >= 0)).all():
        raise DataError(f"times must be from 1 to {_MOST_TIMES:,} finite numbers, none negative.")
    if event.baseline == "weibull" and not cumulative and not checked.all():
        raise DataError(f"{event.name}: a Weibull hazard is zero or infinite at time 0; ask for later times.")
    return checked


def baseline_hazard(design: Design, estimates: Estimates, times: Any, cumulative: bool, level: float) -> pd.DataFrame:
    check_level(level)
    tables = []
    for event in _events(design):
        end = design.cohort.events[event.name].time.max()
        at = np.linspace(0, end, _DEFAULT_TIMES + 1)[1:] if times is None else _checked_times(times, event, cumulative)
        values = _event_table(design, estimates, event, at, cumulative, level)
        tables.append(pd.DataFrame({"outcome": event.name, "time": at, **dict(zip(COLUMNS, values.T, strict=True))}))
    return pd.concat(tables, ignore_index=True)
