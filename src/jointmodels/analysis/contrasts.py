"""Linear combinations of parameters, and joint tests."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from jointmodels.analysis.summary import check_level
from jointmodels.design.design import Design
from jointmodels.design.reporting import reported_values
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.estimates import COLUMNS, LINEAR, Estimates, Wald
from jointmodels.spec.term_names import as_listed

_SHAPE = "A contrast maps parameters to weights, as in {('death', 'age'): 10}"


def _weights(design: Design, written: Any) -> dict[tuple[str, str], float]:
    weights = {written: 1.0} if isinstance(written, tuple) else written
    if not isinstance(weights, Mapping) or not weights:
        raise ModelError(f"{_SHAPE}, not {written!r}.")
    known = [(row.outcome, row.term) for row in design.reported]
    listed: dict[tuple[str, str], float] = {}
    for key, weight in weights.items():
        if not (isinstance(key, tuple) and len(key) == 2 and isinstance(weight, Real) and isfinite(weight)):
            raise ModelError(f"{_SHAPE}, not {key!r} to {weight!r}.")
        outcome, term = as_listed(key, known)
        require_choice("outcome", outcome, (row.outcome for row in design.reported))
        require_choice(f"term of {outcome}:", term, (row.term for row in design.reported if row.outcome == outcome))
        listed[outcome, term] = listed.get((outcome, term), 0.0) + float(weight)
    if not any(listed.values()):
        raise ModelError("A contrast needs a weight that is not zero.")
    return listed


def _label(weights: dict[tuple[str, str], float]) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}({outcome}, {term})"
        for (outcome, term), weight in weights.items()
    ]
    return " ".join(parts).removeprefix("+ ")


def _named(design: Design, contrasts: tuple[Any, ...] | list[Any]) -> list[tuple[str, dict[tuple[str, str], float]]]:
    named = []
    for written in contrasts:
        if isinstance(written, list):
            named += _named(design, written)
        elif isinstance(written, Mapping) and written and all(isinstance(key, str) for key in written):
            named += [(name, _weights(design, each)) for name, each in written.items()]
        else:
            named.append((_label(weights := _weights(design, written)), weights))
    return named


def wald_p_value(estimates: Estimates, rank: int, chi_square: Any) -> Any:
    """Under a survey design, by Korn and Graubard's adjusted F, which for one contrast is the t test."""
    if not isinstance(estimates, Wald) or np.isinf(df := estimates.df):
        return chdtrc(rank, chi_square)
    if rank > df:
        raise ModelError(f"The design has {df:g} degrees of freedom, too few to test {rank} contrasts at once.")
    return fdtrc(rank, df - rank + 1, chi_square * (df - rank + 1) / (df * rank))


def contrast(
    design: Design, estimates: Estimates, contrasts: tuple[Any, ...], joint: bool, level: float
) -> pd.DataFrame:
    """P-values are Wald's; for a posterior they use its mean and covariance."""
    check_level(level)
    if not (named := _named(design, contrasts)):
        raise ModelError(f"{_SHAPE}; none was given.")
    matrix = np.array([[weights.get((row.outcome, row.term), 0.0) for _, weights in named] for row in design.reported])

    def function(thetas: Floats) -> Floats:
        return np.asarray(reported_values(design, design.reported, thetas) @ matrix)

    mean, covariance = estimates.moments(function)
    sd = np.sqrt(np.diag(covariance))
    z = mean / sd
    if not joint:
        index = pd.Index([name for name, _ in named], name="contrast")
        table = pd.DataFrame(estimates.summarise(function, [LINEAR] * len(named), level), index, COLUMNS)
        return table.assign(p_value=wald_p_value(estimates, 1, z * z))
    solution, _, rank, _ = np.linalg.lstsq(covariance / np.outer(sd, sd), z, rcond=1e-10)
    if isinstance(estimates, Wald) and rank >= estimates.df:  # the design caps that rank, with no contrast redundant
        rank = np.linalg.matrix_rank(matrix / np.abs(matrix).max(axis=0))
    test = {"chi_square": z @ solution, "df": int(rank), "p_value": wald_p_value(estimates, int(rank), z @ solution)}
    return pd.DataFrame([test], pd.Index(["joint"], name="contrast"))
