"""Every result of a fit that did not converge says so.

A subclass of `Flagged` has this done to each of its public methods and properties, so a new one cannot forget it.
"""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import wraps
from inspect import isfunction
from typing import Any, ParamSpec, TypeVar, cast

from jointmodels.display.unconverged import marked
from jointmodels.errors import UnconvergedResultWarning, warn

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# These give no warning: they state the problems themselves, or give no estimate. A prediction's `plot` is marked,
# and `predict` has warned already.
_QUIET = ("__repr__", "_repr_html_", "converged", "diagnostics", "method", "plot", "report", "save")

# Public calls use one another, and only the one that the user made should speak.
_is_inside_a_call: ContextVar[bool] = ContextVar("is_inside_a_call", default=False)


class Flagged:
    """A fit, or something that gives the results of one."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, member in list(vars(cls).items()):
            if name.startswith("_") and name not in _QUIET:
                continue
            if isfunction(member):
                setattr(cls, name, flagged(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(flagged(member.fget)))

    @property
    def _problems(self) -> list[str]:
        """Why the fit did not converge. It is empty if it did."""
        raise NotImplementedError


def _complaints(fits: Iterable[tuple[str, Flagged]]) -> str:
    return " ".join(
        f"This comes from {which} that did not converge: {'; '.join(fit._problems)}."
        for which, fit in fits
        if fit._problems
    )


def _fits_among(arguments: Iterable[Any]) -> list[tuple[str, Flagged]]:
    """Each with the words for it. A mapping holds named fits, as in `compare`."""
    fits = []
    for argument in arguments:
        if isinstance(argument, Flagged):
            fits.append(("a fit", argument))
        elif isinstance(argument, Mapping):
            fits += [(f"a fit, {name!r},", fit) for name, fit in argument.items() if isinstance(fit, Flagged)]
    return fits


def flagged(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """If a fit among its arguments did not converge, the call warns once, and marks the table or figure it returns."""

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        complaints = _complaints(_fits_among([*arguments, *options.values()]))
        if not complaints or _is_inside_a_call.get():
            return function(*arguments, **options)
        # The warning comes first, since it may explain an error in what follows.
        if function.__name__ not in _QUIET:
            warn(complaints, UnconvergedResultWarning)
        token = _is_inside_a_call.set(True)
        try:
            return cast(Returned, marked(function(*arguments, **options), options.get("ax")))
        finally:
            _is_inside_a_call.reset(token)

    return call
