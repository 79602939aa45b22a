"""The constant baseline hazard."""

from jointmodels.components.baselines.base import Column, Parametric, Quadrature, Scaling, TimeAtRisk, Words
from jointmodels.engine.lanes import Floats


class Exponential(Parametric):
    """h0(t) = 1, so the hazard's intercept is all there is."""

    parameters = ()
    derived = ()
    quadrature = Quadrature(10, is_stepwise=True)
    words = Words(equation="h0(t) = 1", phrase="a constant baseline hazard", html="1")

    def scaling(self, at_risk: TimeAtRisk, breaks: Floats) -> Scaling:
        return Scaling(coordinates=[], coefficients=[])

    def columns(self, time: Floats, breaks: Floats) -> list[Column]:
        return []

    def spanned(self, time: Floats) -> list[Floats]:
        return []
