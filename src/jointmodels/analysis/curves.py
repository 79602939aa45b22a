"""Non-linear associations as hazard-ratio curves."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import check_level, checked_numbers, ratio_summary
from jointmodels.analysis.typical import Effect, association_columns, effect_at, effect_matrix
from jointmodels.design.design import Design
from jointmodels.design.pieces import Curve
from jointmodels.design.predictors import Placement
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.estimates import COLUMNS, Estimates
from jointmodels.spec.arguments import is_number

_DEFAULT_VALUES = 51


class _RatioCurve(NamedTuple):
    outcome: str
    label: str
    curve: Curve
    placement: Placement
    coefficients: list[Effect]  # of each basis function


def _curves(design: Design) -> list[_RatioCurve]:
    """One for each component and weight of each event's curved terms."""
    found: dict[tuple[str, str], _RatioCurve] = {}
    for name in design.structure.events:
        predictor = design.predictors[name]
        for linked in (each for each in predictor.linked if each.association.is_curved):
            placements = dict(zip(linked.stems, linked.placements, strict=True))
            for column in association_columns(linked):
                assert column.function is not None
                stem = column.function.stem
                label = ":".join([stem, *predictor.encoder.parts(column.recipe)])
                new = _RatioCurve(name, label, column.function.curve, placements[stem], [])
                found.setdefault((name, label), new).coefficients.append(
                    effect_at(predictor, predictor.typical, column)
                )
    return list(found.values())


def hazard_curve(
    design: Design, estimates: Estimates, term: str | None, values: Any, reference: float | None, level: float
) -> pd.DataFrame:
    check_level(level)
    if not (curves := _curves(design)):
        raise ModelError("This model's events have no non-linear association; see hazard_ratios().")
    if term is not None:
        require_choice("non-linear term", term, (each.label for each in curves))
    if reference is not None and not is_number(reference):
        raise ModelError(f"reference must be a number, not {reference!r}.")
    tables = []
    for outcome, label, curve, at, coefficients in (each for each in curves if term in (None, each.label)):
        x = np.linspace(at.low, at.high, _DEFAULT_VALUES) if values is None else checked_numbers("values", values)
        base = at.centre if reference is None else float(reference)
        basis = np.array([curve.basis(x, order) - curve.basis(np.array([base]), order) for order in range(curve.size)])
        matrix = effect_matrix(design, coefficients) @ basis

        def log_ratios(thetas: Floats, matrix: Floats = matrix) -> Floats:
            return design.expand(thetas)[0] @ matrix

        columns = dict(zip(COLUMNS, ratio_summary(estimates, log_ratios, len(x), level).T, strict=True))
        table = pd.DataFrame({"outcome": outcome, "term": label, "value": x, "reference": base, **columns})
        tables.append(table.assign(given=coefficients[0].given))
    return pd.concat(tables, ignore_index=True)
