"""Baseline hazards. Each adds pieces to the log hazard, beyond its intercept."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jointmodels.data.records import FollowUp
from jointmodels.data.splines import b_splines
from jointmodels.design.matrices import Covariate
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.pieces import Piece
from jointmodels.design.quadrature import TimeRule
from jointmodels.engine.lanes import Floats

_EVENTS_A_SEGMENT = 10
_SEGMENTS = (2, 7)


class Baseline(Protocol):
    @property
    def breaks(self) -> Floats:
        """Times at which it is not smooth."""

    @property
    def rule(self) -> TimeRule: ...

    def pieces(self, time: Floats) -> list[Piece]: ...


@dataclass(frozen=True)
class Exponential:
    breaks = np.empty(0)
    rule = TimeRule(10)

    @classmethod
    def declare(cls, name: str, follow_up: FollowUp, ledger: Ledger, intercept: int) -> "Exponential":
        return cls()

    def pieces(self, time: Floats) -> list[Piece]:
        return []


@dataclass(frozen=True)
class Weibull:
    """log(shape) + (shape - 1) log t."""

    shape: int
    log_shape: int
    breaks = np.empty(0)
    rule = TimeRule(15, power=4)

    @classmethod
    def declare(cls, name: str, follow_up: FollowUp, ledger: Ledger, intercept: int) -> "Weibull":
        place = ledger.add_coordinate(name, "shape", "log shape")
        # θ measures time in typical follow-ups, so that the shape and the intercept are nearly independent.
        log_typical = float(np.log(follow_up.time.mean()))
        ledger.naturals[intercept].offset += log_typical
        ledger.naturals[intercept].links.append(Link(place, -log_typical, 1.0))
        shape = ledger.add_natural(name, "shape", "family", Combination(links=[Link(place, 1.0, 1.0)]), place)
        return cls(shape, ledger.add_natural(name, "log(shape)", None, Combination(links=[Link(place, 1.0)])))

    def pieces(self, time: Floats) -> list[Piece]:
        log_time = Covariate(np.log(time))
        return [Piece(Covariate(), (self.log_shape,)), Piece(log_time, (self.shape,)), Piece(log_time, scale=-1.0)]


@dataclass(frozen=True)
class Spline:
    """Cubic B-splines with knots at quantiles of the event times, and a penalty on second differences."""

    breaks: Floats
    coefficients: list[int]
    rule = TimeRule(9)

    @classmethod
    def declare(cls, name: str, follow_up: FollowUp, ledger: Ledger, intercept: int) -> "Spline":
        event_times, end = follow_up.time[follow_up.happened], follow_up.time.max()
        n_segments = int(np.clip(len(event_times) // _EVENTS_A_SEGMENT, *_SEGMENTS))
        knots = np.quantile(event_times, np.arange(1, n_segments) / n_segments)
        breaks = np.unique([0.0, *knots[knots < end * (1 - 1e-6)], end])
        size = len(breaks) + 2
        # The trend is what the penalty cannot see. The wiggles are independent under it, and are scaled
        # so that the smoothing SD is the typical departure of a coefficient from the trend.
        trend = np.linspace(-1.0, 1.0, size)
        wiggles = np.linalg.pinv(np.diff(np.eye(size), 2, axis=0))
        basis = np.column_stack([trend, wiggles / np.sqrt((wiggles**2).sum() / size)])
        basis -= b_splines(np.quantile(event_times, np.linspace(0.025, 0.975, 20)), breaks).mean(axis=0) @ basis
        places = [ledger.add_coordinate(name, "baseline trend", "coefficient")]
        ledger.smooths[name] = [ledger.add_coordinate(name, "baseline", "smooth") for _ in range(size - 2)]
        coefficients = [ledger.add_natural(name, f"baseline[{i + 1}]", None, Combination()) for i in range(size)]
        ledger.add_links(coefficients, basis, places + ledger.smooths[name])
        return cls(breaks, coefficients)

    def pieces(self, time: Floats) -> list[Piece]:
        basis = b_splines(np.minimum(time, self.breaks[-1]), self.breaks).T.copy()
        return [Piece(Covariate(column), (natural,)) for column, natural in zip(basis, self.coefficients, strict=True)]


BASELINES: dict[str, type[Exponential | Weibull | Spline]] = {
    "exponential": Exponential,
    "weibull": Weibull,
    "spline": Spline,
}
