"""What an association term reads from the outcome that it names: its value, a derivative, an integral or an effect."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jointmodels.data.columns import Indices, is_labels
from jointmodels.design.arithmetic import Quantity, evaluate
from jointmodels.design.matrices import Columns, Covariate, Points
from jointmodels.design.pieces import Curve, Piece
from jointmodels.design.predictors import Predictor
from jointmodels.design.quadrature import TimeRule, interval_nodes
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.syntax import Node, column_names

if TYPE_CHECKING:
    from jointmodels.design.trajectories import Trajectories

# A power of two, so that dividing by it is exact.
_IMAGINARY_STEP = 2.0**-70
_REAL_STEP = 1e-7  # in typical times
_ROUNDING = 1e-13
_AREA_RULE = TimeRule(6)
# A fading weight is integrated in pieces that end this many half-lives back.
_HALF_LIVES = np.array([2.0, 5.0, 9.0, 15.0, 25.0])


def _change(now: Piece, then: Piece) -> Floats:
    """Zero if it is all rounding, which would make the acceleration of a straight line look identified."""
    before = np.asarray(now.covariate.by_row)
    change = np.asarray(then.covariate.by_row) - before
    return np.asarray(change * (np.abs(change) > _ROUNDING * np.abs(before).max(initial=0.0)).any())


def named_effects(outcome: str, association: Association, source: Predictor) -> list[int]:
    """The source's random effects that the term takes, if it takes any by name."""
    labels = source.effect_labels
    if association.term.names_effect and not labels:
        raise ModelError(f"{outcome}: {association.node} needs random effects, and {association.source} has none.")
    if association.component is not None and association.component not in labels:
        raise ModelError(
            f"{outcome}: {association.source} has no random effect {association.component!r}. "
            f"{suggestion(association.component, labels)}"
        )
    return [i for i, label in enumerate(labels) if association.component in (None, label)]


def formula_shifts(marker: Longitudinal, formulas: list[list[Piece]]) -> list[Piece]:
    """What the marker's `mean_shifters` add to the log of its mean, given the pieces of each."""
    shifts = []
    for submodel, pieces in zip(marker.mean_shifters, formulas, strict=True):
        if submodel.parameter.is_chance:
            shifts.append(Piece(Covariate(), scale=-1.0, curve=Curve(pieces, 1.0, "softplus")))
        else:
            square = Curve(pieces, 1.0, "log", degree=2)
            shifts.append(Piece(Covariate(), scale=submodel.parameter.square_shift, curve=square, order=1))
    return shifts


def components_of(outcome: str, association: Association, source: Predictor) -> list[int]:
    """The random effects that each get a coefficient; or [0], for a term with one coefficient."""
    named = named_effects(outcome, association, source)
    return named if association.term.splits_effects else [0]


@dataclass(frozen=True)
class Source:
    """One term's view of its source at some points. It is the `Trajectory` of `components.associations`."""

    trajectories: "Trajectories"
    association: Association
    columns: Columns  # of the outcome whose formula has the term
    component: int = 0  # which random effect, for a term that takes them one at a time

    @property
    def predictor(self) -> Predictor:
        return self.trajectories.predictors[self.association.source]

    @property
    def subject(self) -> Indices:
        return self.columns.points.subject

    @cached_property
    def origin(self) -> Floats:
        return self.trajectories.cohort.origins[self.subject]

    @cached_property
    def time(self) -> Any:
        """It is complex while a derivative is being taken."""
        time = self.columns.points.time
        lag = self.association.lag
        return np.where(time.real - lag < self.origin, self.origin, time - lag) if lag else time

    def curve(self) -> Curve:
        """The term, before any polynomial or spline."""
        pieces = self.association.term.take(self)
        if self.association.operands:
            return Curve(pieces, self._expression.spread)
        source = self.predictor
        if not self.association.on_response_scale:
            return Curve(pieces, source.spread)
        marker = source.outcome
        assert isinstance(marker, Longitudinal)
        low, width = marker.response_range
        formulas = [
            self.association.term.take(replace(self, association=replace(self.association, source=each.name)))
            for each in marker.mean_shifters
        ]
        shift = source.mean_shift + formula_shifts(marker, formulas)
        return Curve(pieces + shift, source.spread, marker.link, low, width)

    def _points(self, subject: Indices, time: Any) -> Points:
        assert isinstance(self.predictor.outcome, Longitudinal)
        return self.trajectories.marker_points(self.predictor.outcome, subject, time)

    def value(self, time: Floats) -> list[Piece]:
        return self.trajectories.pieces(self.predictor, self._points(self.subject, time))

    def intercept(self) -> list[Piece]:
        source = self.predictor
        random = source.effect_pieces(source.random.index(()), Covariate()) if () in source.random else []
        return [Piece(Covariate(), (source.coefficients[0],)), *random]

    def random_effect(self) -> list[Piece]:
        return self.predictor.effect_pieces(self.component, Covariate())

    def random_part(self) -> list[Piece]:
        source = self.predictor
        columns = Columns(source.encoder, self._points(self.subject, self.time))
        components = named_effects(self.columns.encoder.outcome, self.association, source)
        return [piece for i in components for piece in source.effect_pieces(i, columns(source.random[i]))]

    # Derivatives.

    def _slope(self, points: Points) -> list[Piece]:
        stepped = self.trajectories.pieces(self.predictor, replace(points, time=points.time + 1j * _IMAGINARY_STEP))
        return [
            piece.with_rows(piece.covariate.by_row.imag / _IMAGINARY_STEP)
            for piece in stepped
            if piece.covariate.by_row is not None
        ]

    def derivative(self, order: int) -> list[Piece]:
        points = self._points(self.subject, self.time)
        pieces = self._slope(points)
        if order == 2:
            step = _REAL_STEP * self.predictor.typical_time
            pairs = zip(pieces, self._slope(replace(points, time=self.time + step)), strict=True)
            pieces = [now.with_rows(_change(now, then) / step) for now, then in pairs]
        return [piece for piece in pieces if not piece.is_zero]

    # Integrals.

    @cached_property
    def _begin(self) -> Floats:
        if self.association.window is None:
            return self.origin
        return np.maximum(self.time - self.association.window, self.origin)

    @property
    def span(self) -> Floats:
        """The integral of a marker that is always 1."""
        length = self.time - self._begin
        if (half_life := self.association.half_life) is None:
            return np.asarray(length)
        rate = np.log(2) / half_life
        return np.asarray(-np.expm1(-rate * length) / rate)

    def integral(self, is_average: bool) -> list[Piece]:
        source = self.predictor
        half_life = self.association.half_life
        # Over no time at all, the average is the value.
        lower = np.minimum(self._begin, self.time)
        upper = np.maximum(np.maximum(self._begin, self.time), lower + _REAL_STEP * source.typical_time)
        interval, cut = self.trajectories.roughness(source).cuts(self.subject, lower, upper)
        if half_life is not None:
            fading = upper[:, None] - half_life * _HALF_LIVES
            is_inside = fading > lower[:, None]
            interval = np.append(interval, np.nonzero(is_inside)[0])
            cut = np.append(cut, fading[is_inside])
        rule = _AREA_RULE if half_life is None else _AREA_RULE._replace(least=4)
        nodes = interval_nodes(lower, upper, (interval, cut), rule, self.trajectories.time_level)
        weight = nodes.weight
        if half_life is not None:
            weight = weight * 2.0 ** ((nodes.time - upper[nodes.interval]) / half_life)
        firsts = np.flatnonzero(np.diff(nodes.interval, prepend=-1))
        weight = weight / np.add.reduceat(weight, firsts)[nodes.interval]
        pieces = [
            piece
            if (rows := piece.covariate.by_row) is None
            else piece.with_rows(np.add.reduceat(weight * rows, firsts))
            for piece in self.trajectories.pieces(source, self._points(self.subject[nodes.interval], nodes.time))
        ]
        return pieces if is_average else [piece.times(Covariate(self.span)) for piece in pieces]

    # Expressions.

    @cached_property
    def _expression(self) -> Quantity:
        return evaluate(self.association.inner, self._leaf)

    def expression(self) -> list[Piece]:
        return self._expression.pieces

    def _leaf(self, node: Node) -> Quantity:
        for operand in self.association.operands:
            if operand.node == node:
                return self._operand(operand)
        encoder = self.columns.encoder
        points = self.columns.points
        if not column_names(node):
            return Quantity.constant(float(encoder.evaluator(node, points, slice(1)).numbers(node).item()))
        evaluator = encoder.evaluator(node, points)
        if not is_labels(value := evaluator.value(node)) and value.ndim > 1 and value.shape[1] > 1:
            raise ModelError(f"{encoder.outcome}: in {self.association.node}, {node} must be one number for each row.")
        is_time_alone = column_names(node) == [encoder.clock]
        return Quantity([Piece(Covariate(evaluator.numbers(node).ravel(), time_alone=is_time_alone))])

    def _operand(self, operand: Association) -> Quantity:
        outcome = self.columns.encoder.outcome
        source = self.trajectories.predictors[operand.source]
        components = components_of(outcome, operand, source)
        if len(components) > 1:
            raise ModelError(
                f"{outcome}: in {self.association.node}, {operand.node} is several random effects. Name one, as in "
                f"ranef({operand.source}, {source.effect_labels[-1]!r})."
            )
        curve = Source(self.trajectories, operand, self.columns, components[0]).curve()
        if operand.on_response_scale:
            ends = curve.argument(source.centre + source.spread * np.array([-0.5, 0.5]))
            return Quantity([Piece(Covariate(), curve=curve)], float(np.ptp(ends)) or 1.0)
        spread = source.spread / source.typical_time**operand.term.derivative
        return Quantity(curve.source, spread, source.centre if operand.term.keeps_level else 0.0)
