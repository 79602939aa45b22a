"""Turning any of `components.baselines` into parameters, and into pieces of the log hazard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointmodels.components.baselines.base import BaselineForm, Column, TimeAtRisk, Value
from jointmodels.data.records import FollowUp
from jointmodels.data.rounding import rounded_quantiles
from jointmodels.data.synopsis import span_at_risk
from jointmodels.data.times import distinct_times, just_after, later
from jointmodels.design.matrices import Covariate
from jointmodels.design.parameters import Combination, Ledger, Link, Reported
from jointmodels.design.pieces import Piece
from jointmodels.design.quadrature import TimeRule
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event

SINGULAR_POWER = 4  # A hazard that may be singular at zero is integrated in this root of time.
_EVENTS_A_SEGMENT = 10
_SEGMENTS = (2, 7)
_ROW_KINDS = {"coefficient": "coefficient", "log shape": "family"}  # by a parameter's role


@dataclass(frozen=True)
class Baseline:
    """One stratum's baseline hazard."""

    columns: Callable[[Floats, Floats], list[Column]]  # at some times, given `knots`
    knots: Floats
    breaks: Floats  # times at which it is not smooth
    rule: TimeRule
    coefficients: Sequence[int] = ()  # places among the naturals
    is_stepwise: bool = False
    spline_degree: int | None = None  # if the columns are the B-splines on the breaks

    @classmethod
    def of(cls, form: BaselineForm, breaks: Floats, coefficients: Sequence[int]) -> "Baseline":
        needs = form.quadrature
        rule = TimeRule(needs.n_nodes, SINGULAR_POWER if needs.is_singular else 1, needs.least_nodes)
        knots = _with_rounding(form, breaks)
        return cls(form.columns, knots, breaks, rule, coefficients, needs.is_stepwise, form.spline_degree)

    def pieces(self, time: Floats) -> list[Piece]:
        return [
            Piece(Covariate(values), () if k is None else (self.coefficients[k],), scale)
            for values, k, scale in self.columns(time, self.knots)
        ]

    def positions(self, time: Floats) -> Floats:
        """For B-splines, this and `table` give the same function as `pieces`, in the form of `engine.bands`."""
        segment = np.searchsorted(_just_past(self.breaks)[1:-1], time)
        fraction = (time - self.breaks[segment]) / np.diff(self.breaks)[segment]
        return np.asarray(1.0 + segment + np.clip(fraction, 0.0, 1 - 1e-13))

    @cached_property
    def table(self) -> Floats:
        assert self.spline_degree is not None
        order = self.spline_degree + 1
        fractions = (np.arange(order) + 0.5) / order
        values = []
        for segment, (low, high) in enumerate(pairwise(self.breaks)):
            columns = self.columns(low + (high - low) * fractions, self.knots)
            values.append([column.values for column in columns[segment : segment + order]])
        return np.asarray(np.linalg.solve(np.vander(fractions, increasing=True), np.array(values).mT).mT)


def _just_past(breaks: Floats) -> Floats:
    """Rounding is measured against the whole span. A share of a calendar year would move events to another step."""
    return np.asarray(breaks[:1] + just_after(breaks - breaks[:1]))


def _with_rounding(form: BaselineForm, breaks: Floats) -> Floats:
    """A time that is past a step only by rounding comes before the step."""
    return _just_past(breaks) if form.quadrature.is_stepwise else breaks


def _own_breaks(event: Event, knots: list[float], begin: float, end: float) -> Floats:
    """The user may list the ends of follow-up among their knots."""
    if (outside := later(np.array(knots), end)).any():
        raise DataError(
            f"{event.name}: the knot {np.array(knots)[outside][0]:g} is past the end of follow-up, which runs from "
            f"about {begin:.4g} to {end:.4g} on the baseline's clock."
        )
    inside = [knot for knot in knots if later(knot, begin) and later(end, knot)]
    if len(inside) < (least := event.baseline_form.least_knots):
        raise DataError(
            f"{event.name}: the {event.baseline} baseline needs at least {least} of its knots inside the follow-up, "
            f"which runs from about {begin:.4g} to {end:.4g} on its clock."
        )
    return np.array([begin, *inside, end])


def _breaks(event: Event, episodes: FollowUp, event_times: Floats) -> Floats:
    """By default they make equal intervals if the baseline takes those, and else are at quantiles of event times."""
    if not event.baseline_form.least_knots:
        return np.empty(0)
    begin, end = span_at_risk(episodes, episodes.zero)
    if event.knots is not None:
        return _own_breaks(event, event.knots, begin, end)
    if event.baseline_form.takes_intervals:
        return np.linspace(begin, end, event.intervals + 1)
    n_segments = int(np.clip(len(event_times) // _EVENTS_A_SEGMENT, *_SEGMENTS))
    knots = rounded_quantiles(event_times, episodes.subject[episodes.happened], np.arange(1, n_segments) / n_segments)
    return distinct_times(np.array([begin, *(knot for knot in knots if later(knot, begin) and later(end, knot)), end]))


def _combination(value: Value, places: list[int], share: float = 1.0) -> Combination:
    power = float(value.is_exponential)
    links = [Link(places[k], share * weight, power) for k, weight in enumerate(value.weights) if weight]
    return Combination(share * value.offset, links)


def declare_baseline(
    event: Event, episodes: FollowUp, ledger: Ledger, suffix: str, shares: dict[int, float]
) -> Baseline:
    """Add one stratum's parameters to the ledger, with `suffix` on their labels. All strata share knots.

    `shares` say how the naturals must change for this stratum's intercept alone to rise by 1.
    """
    form = event.baseline_form
    event_times = ((episodes.time + episodes.end) / 2 - episodes.zero)[episodes.happened]
    breaks = _breaks(event, episodes, event_times)
    at_risk = TimeAtRisk(episodes.start - episodes.zero, episodes.end - episodes.zero, event_times)
    scaling = form.scaling(at_risk, _with_rounding(form, breaks))

    places = [ledger.add_coordinate(event.name, label.format(suffix), role) for label, role in scaling.coordinates]
    if smooth := [place for place in places if ledger.coordinates[place].role == "smooth"]:
        ledger.smooths[event.name, f"smoothing{suffix}"] = smooth
    for natural, share in shares.items():
        shift = _combination(scaling.intercept, places, share)
        ledger.naturals[natural].offset += shift.offset
        ledger.naturals[natural].links += shift.links
    coefficients = [
        ledger.add_natural(event.name, "", None, _combination(value, places)) for value in scaling.coefficients
    ]
    ledger.reported += [
        Reported(event.name, parameter.name + suffix, _ROW_KINDS[parameter.role], places[k], coefficients[k])
        for k, parameter in enumerate(form.parameters)
    ]
    return Baseline.of(form, breaks, coefficients)
