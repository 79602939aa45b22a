"""Baseline hazards. Each adds pieces to the log hazard, beyond its intercept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from jointmodels.data.records import FollowUp
from jointmodels.data.rounding import rounded_quantiles
from jointmodels.data.splines import b_splines
from jointmodels.data.synopsis import span_at_risk
from jointmodels.data.times import distinct_times, just_after, later
from jointmodels.design.matrices import Covariate
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.pieces import Piece
from jointmodels.design.quadrature import TimeRule
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event

_EVENTS_A_SEGMENT = 10
_SEGMENTS = (2, 7)


class Baseline(Protocol):
    @property
    def breaks(self) -> Floats:
        """Times at which it is not smooth."""

    @property
    def rule(self) -> TimeRule: ...

    @property
    def is_stepwise(self) -> bool: ...

    def pieces(self, time: Floats) -> list[Piece]: ...


class Request(NamedTuple):
    """One stratum's call for a baseline. All strata share knots."""

    event: Event
    follow_up: FollowUp
    ledger: Ledger
    suffix: str  # for its labels
    shares: dict[int, float]  # how the naturals must change for this stratum's intercept alone to rise by 1


@dataclass(frozen=True)
class Exponential:
    breaks = np.empty(0)
    rule = TimeRule(10)
    is_stepwise = True

    def pieces(self, time: Floats) -> list[Piece]:
        return []


@dataclass(frozen=True)
class Weibull:
    """log(shape) + (shape - 1) log t."""

    shape: int
    log_shape: int
    breaks = np.empty(0)
    rule = TimeRule(15, power=4)
    is_stepwise = False

    def pieces(self, time: Floats) -> list[Piece]:
        log_time = Covariate(np.log(time))
        return [Piece(Covariate(), (self.log_shape,)), Piece(log_time, (self.shape,)), Piece(log_time, scale=-1.0)]


def _weibull(request: Request) -> Weibull:
    name, ledger, term = request.event.name, request.ledger, f"shape{request.suffix}"
    place = ledger.add_coordinate(name, term, "log shape")
    # θ measures time in typical follow-ups, so that the shape and the intercept are nearly independent.
    log_typical = float(np.log((request.follow_up.end - request.follow_up.zero).mean()))
    for natural, share in request.shares.items():
        ledger.naturals[natural].offset += share * log_typical
        ledger.naturals[natural].links.append(Link(place, -share * log_typical, 1.0))
    shape = ledger.add_natural(name, term, "family", Combination(links=[Link(place, 1.0, 1.0)]), place)
    return Weibull(shape, ledger.add_natural(name, f"log({term})", None, Combination(links=[Link(place, 1.0)])))


def _segment(time: Floats, breaks: Floats) -> Integers:
    """Each includes its right end, as an episode does."""
    return np.asarray(np.searchsorted(just_after(breaks[1:-1]), time))


def _basis(time: Floats, breaks: Floats, degree: int) -> Floats:
    """Flat beyond the ends."""
    if degree:
        return b_splines(np.clip(time, breaks[0], breaks[-1]), breaks, degree)
    return np.asarray(np.eye(len(breaks) - 1)[_segment(time, breaks)])


@dataclass(frozen=True)
class Penalised:
    """B-splines of some degree, whose coefficients' differences are penalised."""

    breaks: Floats
    degree: int
    coefficients: list[int]

    @property
    def is_stepwise(self) -> bool:
        return self.degree == 0

    @property
    def rule(self) -> TimeRule:
        return TimeRule(9, least=2 if self.is_stepwise else 3)

    def pieces(self, time: Floats) -> list[Piece]:
        basis = _basis(time, self.breaks, self.degree).T.copy()
        return [Piece(Covariate(column), (natural,)) for column, natural in zip(basis, self.coefficients, strict=True)]

    def positions(self, time: Floats) -> Floats:
        """This and `table` give the same function as `pieces`, in the form of `engine.bands`."""
        segment = _segment(time, self.breaks)
        return 1.0 + segment + np.clip((time - self.breaks[segment]) / np.diff(self.breaks)[segment], 0.0, 1 - 1e-13)

    @cached_property
    def table(self) -> Floats:
        order = self.degree + 1
        fractions = (np.arange(order) + 0.5) / order
        values = [
            _basis(low + (high - low) * fractions, self.breaks, self.degree)[:, segment : segment + order]
            for segment, (low, high) in enumerate(pairwise(self.breaks))
        ]
        return np.asarray(np.linalg.solve(np.vander(fractions, increasing=True), np.array(values)).mT)


def _own_breaks(event: Event, knots: list[float], begin: float, end: float) -> Floats:
    """The user may list the ends of follow-up among their knots."""
    if (outside := later(np.array(knots), end)).any():
        raise DataError(
            f"{event.name}: the knot {np.array(knots)[outside][0]:g} is past the end of follow-up, which runs from "
            f"about {begin:.4g} to {end:.4g} on the baseline's clock."
        )
    inside = [knot for knot in knots if later(knot, begin) and later(end, knot)]
    if len(inside) < (least := 2 if event.baseline == "rw2" else 1):
        raise DataError(
            f"{event.name}: the {event.baseline} baseline needs at least {least} of its knots inside the follow-up, "
            f"which runs from about {begin:.4g} to {end:.4g} on its clock."
        )
    return np.array([begin, *inside, end])


def _breaks(event: Event, episodes: FollowUp, event_times: Floats) -> Floats:
    """By default a spline has knots at quantiles of the event times, and a random walk has steps of equal length."""
    begin, end = span_at_risk(episodes, episodes.zero)
    if event.knots is not None:
        return _own_breaks(event, event.knots, begin, end)
    if event.baseline != "spline":
        return np.linspace(begin, end, event.intervals + 1)
    n_segments = int(np.clip(len(event_times) // _EVENTS_A_SEGMENT, *_SEGMENTS))
    knots = rounded_quantiles(event_times, episodes.subject[episodes.happened], np.arange(1, n_segments) / n_segments)
    return distinct_times(np.array([begin, *(knot for knot in knots if later(knot, begin) and later(end, knot)), end]))


def _penalised(request: Request) -> Penalised:
    event, episodes, ledger, suffix, _ = request
    event_times = ((episodes.time + episodes.end) / 2 - episodes.zero)[episodes.happened]
    breaks = _breaks(event, episodes, event_times)
    degree = 3 if event.baseline == "spline" else 0
    order = 1 if event.baseline == "rw1" else 2
    size = len(breaks) - 1 + degree
    # The trend is what the penalty cannot see. The wiggles are independent under it, and are scaled
    # so that the smoothing SD is the typical departure of a coefficient from the trend.
    trends = [np.linspace(-1.0, 1.0, size)] * (order - 1)
    wiggles = np.linalg.pinv(np.diff(np.eye(size), order, axis=0))
    basis = np.column_stack([*trends, wiggles / np.sqrt((wiggles**2).sum() / size)])
    basis -= _basis(np.quantile(event_times, np.linspace(0.025, 0.975, 20)), breaks, degree).mean(axis=0) @ basis
    places = [ledger.add_coordinate(event.name, f"baseline{suffix} trend", "coefficient") for _ in trends]
    smooth = [ledger.add_coordinate(event.name, f"baseline{suffix}", "smooth") for _ in range(size - order)]
    ledger.smooths[event.name, f"smoothing{suffix}"] = smooth
    coefficients = [
        ledger.add_natural(event.name, f"baseline{suffix}[{i + 1}]", None, Combination()) for i in range(size)
    ]
    ledger.add_links(coefficients, basis, places + smooth)
    return Penalised(breaks, degree, coefficients)


BASELINES: dict[str, Callable[[Request], Baseline]] = {
    "exponential": lambda request: Exponential(),
    "weibull": _weibull,
    "spline": _penalised,
    "rw1": _penalised,
    "rw2": _penalised,
}
