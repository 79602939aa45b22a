"""Inverse links, each as a distribution function."""

from enum import IntEnum

from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Lanes, splat, where
from jointmodels.engine.special import exp, log1p, log_normal_cdf, one_minus_exp


class Link(IntEnum):
    IDENTITY = 0
    LOG = 1
    LOGIT = 2
    PROBIT = 3
    CLOGLOG = 4


@inlined
def logistic(eta: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The probability, its complement, and exp(-|eta|)."""
    odds = exp(-abs(eta))
    larger = 1.0 / (1.0 + odds)
    return where(eta > 0.0, larger, odds * larger), where(eta > 0.0, odds * larger, larger), odds


@inlined
def softplus(eta: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(eta)) and its derivative."""
    probability, _, odds = logistic(eta)
    return where(eta > 0.0, eta, 0.0) + log1p(odds), probability


@routine
def inverse_link(link: int, eta: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The mean, one minus it where it is a probability, and its slope. No probability underflows to zero."""
    if link == Link.IDENTITY:
        return eta, splat(0.0), splat(1.0)
    if link == Link.LOG:
        return exp(eta), splat(0.0), exp(eta)
    if link == Link.LOGIT:
        mean, complement, _ = logistic(eta)
        return mean, complement, mean * complement
    if link == Link.PROBIT:
        log_tail, hazard = log_normal_cdf(-abs(eta))
        tail = exp(log_tail)
        return where(eta > 0.0, 1.0 - tail, tail), where(eta > 0.0, tail, 1.0 - tail), tail * hazard
    rate = exp(where(eta > 6.5, 6.5, eta))
    survival = exp(-rate)
    return one_minus_exp(rate), survival, rate * survival
