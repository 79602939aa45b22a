"""Checks that the public constructors share."""

from collections.abc import Callable, Mapping
from inspect import signature
from math import isfinite
from numbers import Integral, Real
from typing import Any

from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.syntax import plain_name

RESERVED_NAMES = ("correlation", "covariance", "event_free", "overall")


def refuse_unknown(function: Callable[..., Any], what: str, unknown: Mapping[str, Any]) -> None:
    """Python's own error for a misspelt keyword suggests nothing."""
    parameters = signature(function).parameters.values()
    valid = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    for key in unknown:
        raise ModelError(f"{what} has no argument {key!r}. {suggestion(key, valid)}")


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ModelError(f"{what} must be a name in quotes, not {name!r}.")
    return plain_name(name)


def outcome_name(name: object) -> str:
    if (plain := checked_name("An outcome's name", name)) in RESERVED_NAMES:
        raise ModelError(f"{name!r} is reserved for rows of the results; give the outcome another name=.")
    return plain


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and isfinite(value)


def check_progress(progress: object) -> None:
    if not isinstance(progress, bool | None):
        raise ModelError(f"progress must be True, False or None, not {progress!r}.")
