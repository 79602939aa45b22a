"""The Gompertz baseline hazard."""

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


class Gompertz(Parametric):
    """log h0(t) = rate × t. The hazard falls if the rate is negative."""

    parameters = (Parameter("rate", "Gompertz rate", "coefficient"),)
    derived = ()
    # On a timescale such as age, a subject's short span has only the least number of nodes.
    quadrature = Quadrature(10, least_nodes=4)
    words = Words(equation="h0(t) = exp(rate t)", phrase="a Gompertz baseline hazard", html="exp(rate · {0})")

    def scaling(self, at_risk: TimeAtRisk, breaks: Floats) -> Scaling:
        # Time is standardised over all person-time, so the priors depend on neither its unit nor its zero.
        length = at_risk.end - at_risk.start
        middle = at_risk.start + length / 2
        mean = float(np.average(middle, weights=length))
        # Time is uniform within an episode, with a variance of length² / 12.
        sd = float(np.sqrt(np.average((middle - mean) ** 2 + length**2 / 12, weights=length)))
        return Scaling(
            coordinates=[("rate{}", "coefficient")],
            coefficients=[Value([1 / sd])],
            intercept=Value([-mean / sd]),
        )

    def columns(self, time: Floats, breaks: Floats) -> list[Column]:
        return [Column(time, 0)]

    def spanned(self, time: Floats) -> list[Floats]:
        return [time]
