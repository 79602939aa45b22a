"""The families of longitudinal outcomes. Each one's kernel is in `engine.densities`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaln, logit, ndtr, ndtri

Floats = NDArray[np.floating[Any]]
_HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)

INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": expit,
    "probit": ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 700))),
}
LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda mean: mean,
    "log": np.log,
    "logit": logit,
    "probit": ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
}
_PROBABILITY_LINKS = ("logit", "probit", "cloglog")


class Parameter(NamedTuple):
    """A measure of noise, raised to a power. `unit` gives that measure's scale from the outcome's spread."""

    name: str
    power: float = 1.0
    unit: Callable[[float], float] = lambda spread: spread


@dataclass(frozen=True)
class Family:
    """Its functions take the responses and the numbers of trials, which are 1 unless given."""

    name: str
    links: tuple[str, ...]  # the first is the default
    density: str
    support: str
    allows: Callable[[Floats, Floats], NDArray[np.bool_]]
    responses: Callable[[Floats, Floats], list[Floats]]  # the kernel's columns
    constant: Callable[[Floats, Floats], Any]  # the part of the log density that has no parameter
    rough_mean: Callable[[Floats, Floats], Floats] = lambda y, n: y  # for starting values and the priors' scale
    parameters: tuple[Parameter, ...] = ()
    tail: str | None = None  # the density of censored rows
    discrete: bool = False
    takes_trials: bool = False
    has_levels: bool = False
    zero_inflated: bool = False
    least_spread: float = 0.0  # discrete data can hide a wide spread on the link scale
    skewed: bool = True  # whether the likelihood of its random effects can be far from Gaussian

    def __reduce__(self) -> tuple[Any, ...]:
        return _family_named, (self.name,)


def _family_named(name: str) -> Family:
    return FAMILIES[name]


def _is_count(y: Floats) -> NDArray[np.bool_]:
    return np.asarray((y >= 0) & (y == np.round(y)))


def _rough_chance(successes: Floats, trials: Floats) -> Floats:
    overall = (successes.sum() + 0.5) / (trials.sum() + 1)
    return np.asarray((successes + 2 * overall) / (trials + 2))


_PRECISION = Parameter("precision", -2.0, lambda spread: min(0.5 * spread, 0.5))
_SIZE = Parameter("size", -2.0)

_GAUSSIAN = Family(
    "gaussian",
    links=("identity",),
    density="GAUSSIAN",
    support="finite",
    allows=lambda y, n: np.isfinite(y),
    responses=lambda y, n: [n, y],
    constant=lambda y, n: -_HALF_LOG_TAU,
    parameters=(Parameter("sigma"),),
    tail="GAUSSIAN_TAIL",
    skewed=False,
)
_LOGNORMAL = replace(
    _GAUSSIAN,
    name="lognormal",
    links=("log",),
    support="above zero",
    allows=lambda y, n: y > 0,
    responses=lambda y, n: [n, np.log(y)],
    constant=lambda y, n: -_HALF_LOG_TAU - np.log(y),
)
_STUDENT = replace(
    _GAUSSIAN,
    name="student",
    density="STUDENT",
    parameters=(Parameter("sigma"), Parameter("df", -2.0, lambda spread: 0.3)),
    tail="STUDENT_TAIL",
    skewed=True,
)
_GAMMA = replace(
    _LOGNORMAL,
    name="gamma",
    density="GAMMA",
    constant=lambda y, n: -np.log(y),
    parameters=(Parameter("shape", -2.0),),
    tail="GAMMA_TAIL",
    skewed=True,
)
_BETA = Family(
    "beta",
    links=_PROBABILITY_LINKS,
    density="BETA",
    support="within its bounds, which are 0 and 1 unless bounds=(low, high) is given",
    allows=lambda y, n: (y >= 0) & (y <= 1),
    responses=lambda y, n: [n, np.log(y), np.log1p(-y)],
    constant=lambda y, n: -np.log(y) - np.log1p(-y),
    parameters=(_PRECISION,),
    tail="BETA_TAIL",
)
_BINOMIAL = Family(
    "binomial",
    links=_PROBABILITY_LINKS,
    density="BINOMIAL",
    support="0 or 1, a boolean, or one of two labels; or with trials=, a whole number from 0 to the trials",
    allows=lambda y, n: _is_count(y) & (y <= n),
    responses=lambda y, n: [n, y],
    constant=lambda y, n: gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1),
    rough_mean=_rough_chance,
    discrete=True,
    takes_trials=True,
    least_spread=2.5,
)
_BETABINOMIAL = replace(
    _BINOMIAL,
    name="betabinomial",
    density="BETABINOMIAL",
    support="a whole number from 0 to the trials",
    responses=lambda y, n: [np.ones(len(y)), y, n - y],
    parameters=(_PRECISION,),
)
_POISSON = Family(
    "poisson",
    links=("log",),
    density="POISSON",
    support="a whole number, zero or more",
    allows=lambda y, n: _is_count(y),
    responses=lambda y, n: [n, y],
    constant=lambda y, n: -gammaln(y + 1),
    rough_mean=lambda y, n: y + min(0.5, y.mean()),
    discrete=True,
    least_spread=1.0,
)
_ORDINAL = replace(
    _POISSON,
    name="ordinal",
    links=_PROBABILITY_LINKS,
    density="ORDINAL",
    constant=lambda y, n: 0.0,
    has_levels=True,
    least_spread=2.5,
)

FAMILIES = {
    family.name: family
    for family in (
        _GAUSSIAN,
        _LOGNORMAL,
        _STUDENT,
        _GAMMA,
        _BETA,
        _BINOMIAL,
        _BETABINOMIAL,
        _POISSON,
        replace(_POISSON, name="negbinomial", density="NEGBINOMIAL", parameters=(_SIZE,)),
        replace(_POISSON, name="zipoisson", density="ZIPOISSON", zero_inflated=True),
        replace(_POISSON, name="zinegbinomial", density="ZINEGBINOMIAL", parameters=(_SIZE,), zero_inflated=True),
        _ORDINAL,
        replace(_ORDINAL, name="categorical", links=("logit",), density="CATEGORICAL"),
    )
}
