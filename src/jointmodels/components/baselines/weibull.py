"""The Weibull baseline hazard."""

import numpy as np

from jointmodels.components.baselines.base import (
    Column,
    Parameter,
    Parametric,
    Quadrature,
    Scaling,
    TimeAtRisk,
    Value,
    Words,
)
from jointmodels.engine.lanes import Floats

_SHAPE, _LOG_SHAPE = range(2)


class Weibull(Parametric):
    """log h0(t) = log(shape) + (shape - 1) log t."""

    parameters = (Parameter("shape", "Weibull shape", "log shape"),)
    derived = (("log_shape", np.log),)
    quadrature = Quadrature(15, is_singular=True)
    words = Words(
        equation="h0(t) = shape t^(shape - 1)",
        phrase="a Weibull baseline hazard",
        html="shape · {0}<sup>shape − 1</sup>",
    )

    def scaling(self, at_risk: TimeAtRisk, breaks: Floats) -> Scaling:
        # Time is measured in typical follow-ups, so that the shape and the intercept are nearly independent.
        log_typical = float(np.log(at_risk.end.mean()))
        return Scaling(
            coordinates=[("shape{}", "log shape")],
            coefficients=[Value([1.0], is_exponential=True), Value([1.0])],
            intercept=Value([-log_typical], offset=log_typical, is_exponential=True),
        )

    def columns(self, time: Floats, breaks: Floats) -> list[Column]:
        log_time = np.log(time)
        return [Column(None, _LOG_SHAPE), Column(log_time, _SHAPE), Column(log_time, None, scale=-1.0)]

    def spanned(self, time: Floats) -> list[Floats]:
        # A formula cannot hold log(time) if it is evaluated at time 0.
        return [np.log(time)] if time.all() else []
