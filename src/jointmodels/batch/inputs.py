"""What studies and screens check and prepare once, before any worker starts."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from inspect import signature
from typing import Any

from jointmodels.batch.runner import Finished
from jointmodels.data.cohort import DataRules
from jointmodels.data.tables import make_table
from jointmodels.errors import ConvergenceWarning, DataError, ModelError, require_choice
from jointmodels.fit import Fit
from jointmodels.model import Model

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


def portable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the bulk of an earlier fit."""
    return {
        name: value._start if isinstance(value, Fit) and name == "start" else value for name, value in options.items()
    }


def options_identity(options: Mapping[str, Any]) -> dict[str, Any]:
    return {f"option {name}": value for name, value in options.items()}


def data_rules(options: Mapping[str, Any]) -> DataRules:
    return DataRules(**{rule.name: options[rule.name] for rule in fields(DataRules) if rule.name in options})


def in_memory(source: Any, role: str, id: str) -> Any:
    """Files as tables: a cluster's workers may not see them, and a checkpoint must know their contents."""
    if isinstance(source, Mapping):
        return {name: in_memory(table, f"{role}[{name!r}]", id) for name, table in source.items()}
    is_read = isinstance(source, str | os.PathLike) or hasattr(source, "collect_schema")  # the second is polars's
    return make_table(source, role, id) if is_read else source


def warn_if_all_failed(results: list[Finished]) -> None:
    if all(each.reason is not None for each in results):
        warnings.warn(f"Every fit failed. The first reason: {results[0].reason}", ConvergenceWarning, stacklevel=3)
