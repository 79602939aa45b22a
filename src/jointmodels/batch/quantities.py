"""A replicate's estimates beside their true values."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from inspect import getmembers, isfunction, signature
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.batch.performance import MEASURED
from jointmodels.data.fitted_labels import FittedLabels
from jointmodels.design.design import Design
from jointmodels.errors import ModelError
from jointmodels.fit import Fit

Key = tuple[str, str]
_UNLABELLED = "row"


def _with_level(method: Callable[..., Any], default: float, *arguments: Any, **options: Any) -> Any:
    is_given = "level" in signature(method).bind_partial(*arguments, **options).arguments
    return method(*arguments, **options, **({} if is_given else {"level": default}))


def at_level(fit: Any, level: float) -> Any:
    """The same fit, whose intervals are at the study's level unless they are asked for at another."""
    if not isinstance(fit, Fit):
        return fit
    levelled = copy(fit)
    for name, method in getmembers(Fit, isfunction):
        if not name.startswith("_") and "level" in signature(method).parameters:
            setattr(levelled, name, partial(_with_level, getattr(fit, name), level))
    return levelled


def keyed(name: str, given: Any) -> pd.DataFrame:
    """A table's estimates, indexed by what tells its rows apart: its index, and the columns before `estimate`."""
    if isinstance(given, Real):
        given = pd.DataFrame({"estimate": [given]})
    elif isinstance(given, pd.Series):
        given = pd.DataFrame([given.to_dict()]) if "estimate" in given.index else given.to_frame("estimate")
    if not isinstance(given, pd.DataFrame) or "estimate" not in given or given.empty:
        raise ModelError(f"{name} must give a number, or a table with rows and a column 'estimate'.")
    labels = [column for column in given.columns[: given.columns.get_loc("estimate")] if column not in MEASURED]
    if any(given.index.names) or not pd.api.types.is_integer_dtype(given.index):
        given = given.set_index(labels, append=True) if labels else given
    else:
        given = given.set_index(labels) if labels else given.reset_index(drop=True)
    if not given.index.is_unique:
        raise ModelError(f"{name} gives several rows under one label. Put what tells them apart before 'estimate'.")
    names = [
        f"{_UNLABELLED}{place or ''}" if label is None else f"{label}{'_' * (label in (*MEASURED, 'replicate'))}"
        for place, label in enumerate(given.index.names)
    ]
    return given.reindex(columns=MEASURED[1:]).astype(float).rename_axis(names)


def given_truth(name: str, given: Any) -> Any:
    """A series, to be matched by label; or numbers, to be matched by place."""
    if isinstance(given, pd.DataFrame) or (isinstance(given, pd.Series) and any(given.index.names)):
        return keyed(f"truths[{name!r}]", given).estimate
    try:
        return np.asarray(given, dtype=float).reshape(-1)
    except (TypeError, ValueError):
        raise ModelError(f"truths[{name!r}] must be a number, a number for each row, or a table.") from None


def beside_truth(name: str, table: pd.DataFrame, truth: Any) -> pd.DataFrame:
    """Without an index, as the runner stores it."""
    if isinstance(truth, pd.Series):
        if truth.index.nlevels != table.index.nlevels or not table.index.isin(truth.index).any():
            raise ModelError(
                f"{name}: no row has a true value. If its rows follow the data, as default times do, state them."
            )
        truth = truth.reindex(table.index).to_numpy()
    elif len(truth) not in (1, len(table)):
        raise ModelError(f"{name}: there are {len(truth)} true values for {len(table)} rows.")
    return table.assign(truth=np.broadcast_to(truth, len(table)))[MEASURED].reset_index()


def true_parameters(design: Design, values: Mapping[Key, Any]) -> dict[Key, float]:
    """As stated, and correlations that were not are zero. The trend of an s() term is not stated."""
    rows = [row for row in design.reported if "[trend]" not in row.term]
    return {(row.outcome, row.term): float(values.get((row.outcome, row.term), 0.0)) for row in rows}


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, str | bool | FittedLabels):  # these are no bases
        return True
    return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-9, atol=1e-12)


def redefined(truth: Design, fitted: Design) -> set[Key]:
    """Parameters that mean something else in the fit, since it learnt other knots or scalings from its own data."""
    keys: set[Key] = set()
    for name in truth.predictors.keys() & fitted.predictors.keys():
        stated, learnt = (design.predictors[name].encoder.frozen for design in (truth, fitted))
        moved = [call for call in stated.keys() & learnt.keys() if not _is_same(stated[call], learnt[call])]
        rows = [row for row in truth.reported if row.outcome == name and any(call in row.term for call in moved)]
        # Such a basis is zero somewhere else, which shifts the terms that it is crossed with, and the intercept.
        crossed = [set(row.term.split(":")) | {"Intercept"} for row in rows]
        is_random = any(row.kind == "sd" for row in rows)
        for row in truth.reported:
            is_own = row.outcome == name
            is_margin = is_own and any(row.kind == "cut" or set(row.term.split(":")) <= each for each in crossed)
            of_effects = (is_own and row.kind == "sd") or (row.kind == "correlation" and f"{name}:" in row.term)
            of_effects |= f"ranef({name}" in row.term or f"deviation({name}," in row.term
            if is_margin or (is_random and of_effects) or (rows and f"intercept({name}" in row.term):
                keys.add((row.outcome, row.term))
    return keys
