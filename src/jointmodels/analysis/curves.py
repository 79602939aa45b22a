"""Non-linear associations as hazard-ratio curves."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.analysis.summary import check_level, checked_numbers
from jointmodels.design.design import Design
from jointmodels.design.pieces import Curve
from jointmodels.design.predictors import Placement
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.estimates import COLUMNS, LOG, Estimates
from jointmodels.spec.arguments import is_number

_DEFAULT_VALUES = 51


def _curves(design: Design) -> list[tuple[str, str, Curve, Placement, list[int]]]:
    """For each component and weight of each event's curved terms: event, label, basis, range and naturals."""
    found = []
    for name in design.structure.events:
        predictor = design.predictors[name]
        for linked in (each for each in predictor.linked if each.association.is_curved):
            naturals = np.reshape(linked.naturals, (len(linked.components), -1, len(linked.weights)))
            for stem, at, own in zip(linked.stems, linked.placements, naturals, strict=True):
                basis = Curve([], 1.0, degree=linked.association.degree, knots=at.knots * linked.association.is_spline)
                for weight, coefficients in zip(linked.weights, own.T, strict=True):
                    found.append(
                        (name, ":".join([stem, *predictor.encoder.parts(weight)]), basis, at, coefficients.tolist())
                    )
    return found


def hazard_curve(
    design: Design, estimates: Estimates, term: str | None, values: Any, reference: float | None, level: float
) -> pd.DataFrame:
    check_level(level)
    if not (curves := _curves(design)):
        raise ModelError("This model's events have no non-linear association; see hazard_ratios().")
    if term is not None:
        require_choice("non-linear term", term, (label for _, label, *_ in curves))
    if reference is not None and not is_number(reference):
        raise ModelError(f"reference must be a number, not {reference!r}.")
    tables = []
    for outcome, label, curve, at, naturals in (each for each in curves if term in (None, each[1])):
        x = np.linspace(at.low, at.high, _DEFAULT_VALUES) if values is None else checked_numbers("values", values)
        base = at.centre if reference is None else float(reference)
        basis = np.array([curve.basis(x, order) - curve.basis(np.array([base]), order) for order in range(curve.size)])

        def ratios(thetas: Floats, naturals: list[int] = naturals, basis: Floats = basis) -> Floats:
            return np.exp(design.expand(thetas)[0][:, naturals] @ basis)

        columns = dict(zip(COLUMNS, estimates.summarise(ratios, [LOG] * len(x), level).T, strict=True))
        tables.append(pd.DataFrame({"outcome": outcome, "term": label, "value": x, "reference": base, **columns}))
    return pd.concat(tables, ignore_index=True)
