"""The functions that a formula may call, and their arguments."""

from typing import Any

from jointmodels.components.associations import ASSOCIATIONS
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.syntax import COMPARISONS, MOST_DEPTH, Call, Constant, Node

ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
OPERATORS = ("+", "-", "*", "/", "^", "&", "|", "!", "(", "%in%", *COMPARISONS)
MOST_BASIS_COLUMNS = 50

# After the data come options, which must be constants, in R's order.
_OPTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in (*ELEMENTWISE, "I", "pmin", "pmax")},
    "C": {"ref": (str, float, bool)},
    "factor": {"ref": (str, float, bool)},
    "strata": {},
    "scale": {"center": (bool, float), "scale": (bool, float)},
    "poly": {"degree": int, "raw": bool},
    "ns": {"df": int, "knots": list, "intercept": bool, "Boundary.knots": list},
    "bs": {"df": int, "knots": list, "degree": int, "intercept": bool, "Boundary.knots": list},
}
_ONLY_AS_TERMS = (*ASSOCIATIONS, "s", "offset")


def constant_value(node: Node) -> Any:
    """The number, text, truth value or list that a node spells out, or None."""
    match node:
        case Constant(value):
            return value
        case Call("-", (Constant(float(value)),)):
            return -value
        case Call("c", items, ()):
            values = [constant_value(item) for item in items]
            return values if values and all(isinstance(value, float | str | bool) for value in values) else None
    return None


def _as_kind(value: Any, kind: Any) -> Any:
    if kind is list:
        values = value if isinstance(value, list) else [value]
        fits = len(values) <= MOST_BASIS_COLUMNS and all(isinstance(item, float) for item in values)
        return values if fits else None
    if kind is int:
        fits = isinstance(value, float) and value.is_integer() and 1 <= value <= MOST_BASIS_COLUMNS
        return int(value) if fits else None
    return value if isinstance(value, kind) else None


def bind(call: Call) -> tuple[tuple[Node, ...], dict[str, Any]]:
    """A function's data arguments, and its options by name."""
    kinds = _OPTIONS[call.function]
    n_data = 2 if call.function in ("pmin", "pmax") else 1
    if not n_data <= len(call.arguments) <= n_data + len(kinds):
        raise ModelError(f"{call} has the wrong number of arguments.")
    options: dict[str, Any] = {}
    for key, node in (*zip(kinds, call.arguments[n_data:], strict=False), *call.keywords):
        key = "Boundary.knots" if key == "boundary_knots" else key
        if key not in kinds:
            raise ModelError(f"In {call}: there is no argument {key!r}. {suggestion(key, kinds)}")
        if key in options:
            raise ModelError(f"In {call}: {key} is given twice.")
        options[key] = _as_kind(constant_value(node), kinds[key])
        if options[key] is None:
            wanted = {
                int: f"a whole number from 1 to {MOST_BASIS_COLUMNS}",
                list: f"a list of at most {MOST_BASIS_COLUMNS} numbers",
                bool: "TRUE or FALSE",
            }
            raise ModelError(f"In {call}: {key} must be {wanted.get(kinds[key], 'a constant')}, not {node}.")
    return call.arguments[:n_data], options


def check_expression(node: Node, depth: int = 0) -> None:
    """Refuse anything outside the documented functions."""
    if not isinstance(node, Call):
        return
    if depth > MOST_DEPTH:
        raise ModelError(f"A term may be at most {MOST_DEPTH} operations deep.")
    name = node.function
    data = node.arguments
    if name == "%in%":
        data = data[:1]
        if constant_value(node.arguments[1]) is None:
            raise ModelError("%in% needs a list of constants on its right, such as ['a', 'b'].")
    elif name in _OPTIONS:
        data = bind(node)[0]
    elif name in _ONLY_AS_TERMS:
        raise ModelError(f"{name}() cannot stand here, but only among the terms of a right side.")
    elif name not in OPERATORS:
        choices = [*_OPTIONS, *_ONLY_AS_TERMS]
        raise ModelError(f"A formula cannot call {name!r} here. {suggestion(name, choices)}")
    for argument in data:
        check_expression(argument, depth + 1)
