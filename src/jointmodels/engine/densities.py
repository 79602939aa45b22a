"""How the engine calls the log density of a kind of row, and the densities of hazards.

The families' own kernels are in `components.families`, which also supplies the bodies of the two calls below.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from jointmodels.engine.jit import declare, inlined, routine
from jointmodels.engine.lanes import INTEGER, STRIP, Lanes, Strip, splat, where
from jointmodels.engine.special import exp, log, one_minus_exp


class Density(IntEnum):
    """The codes of the kernels that the engine treats specially. Other kernels are numbered after these."""

    GAUSSIAN = 0
    POISSON = 1
    GAMMA = 2
    INTERVAL = 3
    COPULA = 4  # see `engine.copula`


class Rows(NamedTuple):
    """What a density takes."""

    link: int
    n_predictors: int
    n_parameters: int
    n: int
    response: Strip  # columns of n Lanes apiece, which are zero on padding; the first is a weight
    eta: Strip  # n Lanes for each predictor, which the density overwrites with its derivatives in them
    parameters: Strip
    d_parameters: Strip  # the density adds its derivatives to these


class Observed(NamedTuple):
    """What a normaliser takes: the same, without the predictors."""

    n: int
    response: Strip
    parameters: Strip
    d_parameters: Strip


class Kernel(NamedTuple):
    """A log density summed over rows, in two compiled parts. Terms without any parameter are in neither."""

    density: Callable[[Rows], Lanes]
    normaliser: Callable[[Observed], Lanes]  # the terms without a predictor, which leave the loop over nodes
    code: Density | None = None


# Takes a kernel's code, the fields of `Rows`, and `value`. It fills `d_parameters`, and adds to `value[0]`.
add_log_density = declare("add_log_density", *[INTEGER] * 5, *[STRIP] * 5)
# Takes a kernel's code, the fields of `Observed`, and `value`. It adds to `d_parameters` and to `value[0]`.
add_log_normaliser = declare("add_log_normaliser", INTEGER, INTEGER, *[STRIP] * 4)


@inlined
def total_weight(rows: Observed) -> Lanes:
    weight = splat(0.0)
    for row in range(rows.n):
        weight += rows.response[row]
    return weight


@inlined
def no_normaliser(rows: Observed) -> Lanes:
    return splat(0.0)


@inlined
def _poisson(rows: Rows) -> Lanes:
    """Columns: exposure, count. A hazard is such rows: quadrature nodes, and a count of 1 at each event."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    value = splat(0.0)
    for row in range(n):
        expected = response[row] * exp(eta[row])
        value += response[n + row] * eta[row] - expected
        eta[row] = response[n + row] - expected
    return value


@routine
def _interval(rows: Rows) -> Lanes:
    """A hazard with a third column: exposure during which the event is known to have happened."""
    n = rows.n
    response = rows.response
    eta = rows.eta
    inside = splat(0.0)
    for row in range(n):
        inside += response[2 * n + row] * exp(eta[row])
    chance = where(inside > 0.0, one_minus_exp(inside), 1.0)
    value = log(chance)
    slope = exp(-inside) / chance
    for row in range(n):
        hazard = exp(eta[row])
        value += response[n + row] * eta[row] - response[row] * hazard
        eta[row] = response[n + row] + (slope * response[2 * n + row] - response[row]) * hazard
    return value


POISSON = Kernel(_poisson, no_normaliser, Density.POISSON)
INTERVAL = Kernel(_interval, no_normaliser, Density.INTERVAL)
