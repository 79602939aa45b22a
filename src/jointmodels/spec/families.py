"""The families of longitudinal outcomes. Each one's kernel is in `engine.densities`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaln, logit

Floats = NDArray[np.float64]
_HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Family:
    name: str
    link: str
    density: str
    support: str
    allows: Callable[[Floats], NDArray[np.bool_]]
    responses: Callable[[Floats], list[Floats]]  # the kernel's columns, after the weight
    constant: Callable[[Floats], Any]  # the part of the log density that has no parameter
    on_link_scale: Callable[[Floats], Floats]  # roughly; for starting values and the priors' scale
    mean: Callable[[Floats, Any], Floats]  # of the predictor and the family parameter
    parameter: str | None = None
    parameter_power: float = 1.0  # the parameter is a measure of noise raised to this power
    noise_unit: Callable[[float], float] = lambda spread: spread  # that measure, were all spread noise
    discrete: bool = False
    least_spread: float = 0.0  # discrete data can hide a wide spread on the link scale
    skewed: bool = True  # whether the likelihood of its random effects can be far from Gaussian

    def __reduce__(self) -> tuple[Any, ...]:
        return _family_named, (self.name,)


def _family_named(name: str) -> Family:
    return FAMILIES[name]


FAMILIES = {
    family.name: family
    for family in (
        Family(
            "gaussian",
            link="identity",
            density="GAUSSIAN",
            support="finite",
            allows=np.isfinite,
            responses=lambda y: [y],
            constant=lambda y: -_HALF_LOG_TAU,
            on_link_scale=lambda y: y,
            mean=lambda eta, sigma: eta,
            parameter="sigma",
            skewed=False,
        ),
        Family(
            "lognormal",
            link="log",
            density="GAUSSIAN",
            support="above zero",
            allows=lambda y: y > 0,
            responses=lambda y: [np.log(y)],
            constant=lambda y: -_HALF_LOG_TAU - np.log(y),
            on_link_scale=np.log,
            mean=lambda eta, sigma: np.exp(eta + 0.5 * sigma**2),
            parameter="sigma",
            skewed=False,
        ),
        Family(
            "gamma",
            link="log",
            density="GAMMA",
            support="above zero",
            allows=lambda y: y > 0,
            responses=lambda y: [np.log(y)],
            constant=lambda y: -np.log(y),
            on_link_scale=np.log,
            mean=lambda eta, shape: np.exp(eta),
            parameter="shape",
            parameter_power=-2.0,
        ),
        Family(
            "beta",
            link="logit",
            density="BETA",
            support="within its bounds, which are 0 and 1 unless bounds=(low, high) is given",
            allows=lambda y: (y >= 0) & (y <= 1),
            responses=lambda y: [np.log(y), np.log1p(-y)],
            constant=lambda y: -np.log(y) - np.log1p(-y),
            on_link_scale=logit,
            mean=lambda eta, precision: expit(eta),
            parameter="precision",
            noise_unit=lambda spread: min(0.5 * spread, 0.5),
            parameter_power=-2.0,
        ),
        Family(
            "binomial",
            link="logit",
            density="BINOMIAL",
            support="0 or 1, a boolean, or one of two labels",
            allows=lambda y: (y == 0) | (y == 1),
            responses=lambda y: [y],
            constant=lambda y: 0.0,
            on_link_scale=lambda y: logit((y.sum() + 0.5) / (len(y) + 1)) + 3 * (y - y.mean()),
            mean=lambda eta, _: expit(eta),
            discrete=True,
            least_spread=2.5,
        ),
        Family(
            "poisson",
            link="log",
            density="POISSON",
            support="a whole number, zero or more",
            allows=lambda y: (y >= 0) & (y == np.round(y)),
            responses=lambda y: [y],
            constant=lambda y: -gammaln(y + 1),
            on_link_scale=lambda y: np.log(y + min(0.5, y.mean())),
            mean=lambda eta, _: np.exp(eta),
            discrete=True,
            least_spread=1.0,
        ),
    )
}
