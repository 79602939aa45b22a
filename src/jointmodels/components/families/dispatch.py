"""The bodies of the engine's `add_log_density` and `add_log_normaliser`, which choose among the families' kernels."""

from collections.abc import Callable, Iterable
from itertools import count
from math import nan
from typing import Any

from jointmodels.components.families.base import Family
from jointmodels.engine import densities
from jointmodels.engine.densities import INTERVAL, POISSON, Density, Kernel, Observed, Rows
from jointmodels.engine.jit import define, pasted
from jointmodels.engine.lanes import Lanes, Strip, splat
from jointmodels.engine.linalg import fill


@pasted
def _unknown(code: int, rows: Any) -> Lanes:
    return splat(nan)


# `define_kernels` extends these chains of choices. They are globals because Numba cannot cache a closure.
_density = _normaliser = _unknown


def _either(own_code: int, own: Callable[..., Lanes], otherwise: Callable[..., Lanes]) -> Any:
    @pasted
    def choose(code: int, rows: Any) -> Lanes:
        if code == own_code:
            return own(rows)
        return otherwise(code, rows)

    return choose


def _add_log_density(
    code: int,
    link: int,
    n_predictors: int,
    n_parameters: int,
    n: int,
    response: Strip,
    eta: Strip,
    parameters: Strip,
    d_parameters: Strip,
    value: Strip,
) -> None:
    fill(d_parameters, n_parameters, 0.0)
    added = _density(code, Rows(link, n_predictors, n_parameters, n, response, eta, parameters, d_parameters))
    value[0] += added


def _add_log_normaliser(
    code: int, n: int, response: Strip, parameters: Strip, d_parameters: Strip, value: Strip
) -> None:
    added = _normaliser(code, Observed(n, response, parameters, d_parameters))
    value[0] += added


def define_kernels(families: Iterable[Family]) -> dict[Kernel, int]:
    """Give the engine the kernels of hazards and of these families. Returns the code of each."""
    global _density, _normaliser
    kernels = [POISSON, INTERVAL, *(each for family in families for each in (family.kernel, family.tail) if each)]
    free = count(max(Density) + 1)
    codes = {each: next(free) if each.code is None else int(each.code) for each in dict.fromkeys(kernels)}
    for kernel, code in codes.items():
        _density = _either(code, kernel.density, _density)
        _normaliser = _either(code, kernel.normaliser, _normaliser)
    define(densities.add_log_density, _add_log_density)
    define(densities.add_log_normaliser, _add_log_normaliser)
    return codes
