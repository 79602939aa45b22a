"""From the value of a left side back to the column that gives it."""

from typing import Any

import numpy as np

from jointmodels.data.expressions import Evaluator
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.spec.functions import constant_value
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Call, Name, Node, column_names

_INVERSES: dict[str, Any] = {
    "(": np.positive,
    "I": np.positive,
    "+": np.positive,
    "-": np.negative,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda y: 10.0**y,
    "log1p": np.expm1,
    "sqrt": lambda y: np.where(y < 0, np.nan, y * y),
}
# What x is, given y = x ∘ c, and given y = c ∘ x.
_OPERATORS: dict[str, Any] = {
    "+": (np.subtract, np.subtract),
    "-": (np.add, lambda y, c: c - y),
    "*": (np.divide, np.divide),
    "/": (np.multiply, lambda y, c: c / y),
}


def _solve(outcome: str, node: Node, values: Floats) -> Floats | None:
    match node:
        case Name():
            return values
        case Call(function, (inner,)) if function in _INVERSES:
            return _solve(outcome, inner, _INVERSES[function](values))
        case Call(symbol, (_, _) as sides) if symbol in _OPERATORS:
            for side, undo in enumerate(_OPERATORS[symbol]):
                if not column_names(other := sides[1 - side]):
                    constant = Evaluator(outcome, {}, np.zeros(1, dtype=np.intp), np.zeros(1), {}).numbers(other)
                    return _solve(outcome, sides[side], undo(values, constant))
    return None


def invert(outcome: str, node: Node, values: Floats) -> dict[str, Floats]:
    """The one column of `node`, by name. NaN stays NaN."""
    with np.errstate(all="ignore"):
        column = _solve(outcome, node, values)
    if column is None:
        raise ModelError(
            f"{outcome}: cannot simulate {node}. A left side must be one column, or logs, square roots and "
            "arithmetic with constants on one. Give it a column of its own."
        )
    name = column_names(node)[0]
    if (impossible := ~np.isfinite(column) & ~np.isnan(values)).any():
        raise ModelError(
            f"{outcome}: the model drew {node} = {values[impossible][0]:.4g}, which no finite {name} gives. "
            "Check the parameters, or give the left side a column of its own."
        )
    return {name: column}


def trial_columns(marker: Longitudinal, successes: Floats, trials: Floats) -> dict[str, Floats]:
    """The column of trials or of failures, if the marker reads one."""
    if isinstance(marker.trials_node, Name):
        return {marker.trials_node.name: trials}
    if marker.failures is not None and marker.trial_columns:
        return invert(marker.name, marker.failures, trials - successes)
    return {}


def compared_label(node: Node) -> tuple[str, Any] | None:
    """The column and the constant of `status == 'dead'`."""
    match node:
        case Call("(" | "I", (inner,)):
            return compared_label(inner)
        case Call("==", (Name(name), other) | (other, Name(name))) if constant_value(other) is not None:
            return name, constant_value(other)
    return None


def other_label(taken: list[Any], text: str) -> Any:
    """A value for the rows that equal none of `taken`: `text` among labels, and otherwise a small number."""
    if any(isinstance(label, str) for label in taken):
        return text if text not in taken else f"not {text}"
    if isinstance(taken[0], bool):
        return not taken[0]
    return float(min(set(range(len(taken) + 1)) - set(taken)))
