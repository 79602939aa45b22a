"""What studies and screens check and prepare once, before any worker starts."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

import pandas as pd

from jointmodels.batch.runner import Finished
from jointmodels.data.tables import Table, make_table, match_ids
from jointmodels.errors import ConvergenceWarning, DataError, ModelError, require_choice
from jointmodels.model import Model
from jointmodels.spec.structure import Structure

IN_A_TASK: dict[str, Any] = {"threads": 1, "progress": False}


def require_model(caller: str, model: Any) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"{caller} takes a Model first, not {type(model).__name__}.")


def check_options(caller: Callable[..., Any], model: Model, options: Mapping[str, Any]) -> None:
    """Those that the caller hands on to `Model.fit`."""
    if "threads" in options:
        raise ModelError("Each fit of a batch has one thread. Use workers= to say how many run at once.")
    parameters = [*signature(caller).parameters.values(), *signature(model.fit).parameters.values()]
    for name in options:
        require_choice(
            f"argument of {caller.__name__}():", name, (p.name for p in parameters if p.kind != p.VAR_KEYWORD)
        )
    with suppress(DataError):  # a fit checks its options before it finds that it has no tables
        model.fit(**{name: value for name, value in options.items() if name != "states"}, **IN_A_TASK)


def used_columns(structure: Structure) -> set[str]:
    names = {structure.id, structure.time}
    names.update(*(outcome.response_columns + outcome.right.columns for outcome in structure.outcomes))
    return names | {marker.trials for marker in structure.markers.values() if isinstance(marker.trials, str)}


def values_of(table: Table, name: str) -> Any:
    """A column that reads in a frame as it does in its own table."""
    return table.column(name) if table.from_file and not table.is_categorical(name) else table.series(name).array


def as_frame(table: Table, structure: Structure, without: frozenset[str] = frozenset()) -> pd.DataFrame:
    if not table.from_file:
        return table.frame.loc[:, ~table.frame.columns.isin(without)]
    columns, used = {structure.id: table.series(structure.id).to_numpy()}, used_columns(structure)
    for name in (name for name in table.frame.columns if name != structure.id and name not in without):
        try:
            columns[name] = values_of(table, name)
        except DataError:
            if name in used:
                raise
    return pd.DataFrame(columns)


def in_memory(source: Any, role: str, structure: Structure) -> Any:
    """Files as frames: a cluster's workers may not see them, and a checkpoint must know their contents."""
    if isinstance(source, Mapping):
        return {name: in_memory(table, f"{role}[{name!r}]", structure) for name, table in source.items()}
    if isinstance(source, str | os.PathLike) or type(source).__module__.startswith("polars"):
        match_ids([table := make_table(source, role, structure.id)], structure.id)
        return as_frame(table, structure)
    return source


def warn_if_all_failed(results: list[Finished]) -> None:
    if all(each.reason is not None for each in results):
        warnings.warn(f"Every fit failed. The first reason: {results[0].reason}", ConvergenceWarning, stacklevel=3)
