"""Log baseline hazards that are B-splines, with a penalty on the differences of their coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointmodels.components.baselines.base import (
    MOST_INTERVALS,
    BaselineForm,
    Column,
    Quadrature,
    Role,
    Scaling,
    TimeAtRisk,
    Value,
    Words,
)
from jointmodels.components.splines import b_splines
from jointmodels.engine.lanes import Floats


class Penalised(BaselineForm):
    """It is flat beyond its first and last breaks."""

    parameters = ()
    derived = ()
    is_parametric = False
    spline_degree: int = 0
    order: int  # of the differences that are penalised

    def _basis(self, time: Floats, breaks: Floats) -> Floats:
        if self.spline_degree:
            return b_splines(np.clip(time, breaks[0], breaks[-1]), breaks, self.spline_degree)
        # Each step includes its right end, as an episode does.
        return np.asarray(np.eye(len(breaks) - 1)[np.searchsorted(breaks[1:-1], time)])

    def scaling(self, at_risk: TimeAtRisk, breaks: Floats) -> Scaling:
        size = len(breaks) - 1 + self.spline_degree
        # The trend is what the penalty cannot see. The wiggles are independent under it, and are scaled
        # so that the smoothing SD is the typical departure of a coefficient from the trend.
        trends = [np.linspace(-1.0, 1.0, size)] * (self.order - 1)
        wiggles = np.linalg.pinv(np.diff(np.eye(size), self.order, axis=0))
        weights = np.column_stack([*trends, wiggles / np.sqrt((wiggles**2).sum() / size)])
        # It averages zero over the event times, which leaves its level to the intercept.
        typical_times = np.quantile(at_risk.event_times, np.linspace(0.025, 0.975, 20))
        weights -= self._basis(typical_times, breaks).mean(axis=0) @ weights
        coordinates: list[tuple[str, Role]] = [("baseline{} trend", "coefficient")] * len(trends)
        coordinates += [("baseline{}", "smooth")] * (size - self.order)
        return Scaling(coordinates, [Value(row) for row in weights])

    def columns(self, time: Floats, breaks: Floats) -> list[Column]:
        return [Column(values, k) for k, values in enumerate(self._basis(time, breaks).T.copy())]

    def spanned(self, time: Floats) -> list[Floats]:
        return []

    def saved(self, breaks: Floats, places: Sequence[int]) -> dict[str, Any]:
        return {"breaks": breaks.tolist(), "degree": self.spline_degree, "coefficients": list(places)}

    def restored(self, entry: Any, n_parameters: int) -> tuple[Floats, list[int]]:
        breaks = entry["breaks"].breaks(MOST_INTERVALS + 1)
        entry["degree"].require(entry["degree"].whole() == self.spline_degree, f"be {self.spline_degree}")
        return np.array(breaks), entry["coefficients"].wholes(n_parameters, len(breaks) - 1 + self.spline_degree)


class Spline(Penalised):
    """A cubic spline, shrunk toward a trend."""

    spline_degree = 3
    order = 2
    least_knots = 1
    takes_intervals = False
    quadrature = Quadrature(9)
    words = Words(
        equation="log h0(t) is a penalised cubic spline",
        phrase="a penalised cubic spline for the log baseline hazard",
        html=None,
        hidden_priors=("baseline level", "baseline trend"),
    )


class RandomWalk(Penalised):
    """Steps, shrunk toward a constant by a walk of the first order and toward a line by one of the second."""

    takes_intervals = True
    quadrature = Quadrature(9, least_nodes=2, is_stepwise=True)

    def __init__(self, order: int) -> None:
        self.order = order

    @property
    def least_knots(self) -> int:
        return self.order

    @property
    def words(self) -> Words:
        walk = f"a {('first', 'second')[self.order - 1]}-order random walk"
        return Words(
            equation=f"log h0(t) is {walk} over {{intervals}} steps",
            phrase=f"a piecewise-constant baseline hazard ({{intervals}}, smoothed by {walk})",
            html=None,
            hidden_priors=("baseline level", "baseline trend")[: self.order],
        )
