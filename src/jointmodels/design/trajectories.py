"""Each outcome's predictor as pieces, at any subjects and times."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column, Indices, is_labels, is_truth, label_text
from jointmodels.data.records import Cohort
from jointmodels.data.time_copies import copy_key, copy_refusal
from jointmodels.design.entry_terms import entry_columns
from jointmodels.design.kinks import kinks
from jointmodels.design.matrices import Columns, Covariate, Points
from jointmodels.design.pieces import Curve, Piece
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.design.quadrature import Roughness, TimeRule, interval_nodes
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.added_terms import entry_factors
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.syntax import Call, column_names

# A power of two, so that dividing by it is exact.
_IMAGINARY_STEP = 2.0**-70
_REAL_STEP = 1e-7  # in typical times
_ROUNDING = 1e-13
_AREA_RULE = TimeRule(6)
_MANY_EPISODES = 20_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def _held(marker: Longitudinal, name: str, observed: Column, n: int) -> Column:
    value: Any = marker.hold[name]
    if not is_labels(observed):
        if isinstance(value, str):
            raise ModelError(f"{marker.name}: {name} is numeric, so hold= cannot set it to {value!r}.")
        return np.full(n, float(value))
    value, levels = value if is_truth(observed) else label_text(value), list(observed.categories)
    if value not in levels:
        raise ModelError(f"{marker.name}: {name} is never {value!r}. {suggestion(value, map(str, levels))}")
    return pd.Categorical.from_codes(np.full(n, levels.index(value)), observed.categories)


def _is_zero(piece: Piece) -> bool:
    return piece.covariate.by_row is not None and not piece.covariate.by_row.any()


def _change(now: Piece, then: Piece) -> Floats:
    """Zero if it is all rounding, which would make the acceleration of a straight line look identified."""
    before = np.asarray(now.covariate.by_row)
    change = np.asarray(then.covariate.by_row) - before
    return np.asarray(change * (np.abs(change) > _ROUNDING * np.abs(before).max(initial=0.0)).any())


@dataclass(frozen=True)
class Trajectories:
    """The predictors, with the cohort whose covariates they read."""

    predictors: dict[str, Predictor]
    cohort: Cohort
    time_level: int = 0  # of the rule for areas

    def by_subject(self, marker: Longitudinal) -> dict[str, Column]:
        """A marker's covariates that have one value for each subject, with those of its terms in entry."""
        predictor, own = self.predictors[marker.name], self.cohort.markers[marker.name].by_subject
        return entry_columns(predictor.encoder.clock, marker, self.cohort) | own if predictor.added else own

    def refusal_between_visits(self, marker: Longitudinal) -> str | None:
        """Why the marker cannot be evaluated away from its visits, if it has a column that was computed from time."""
        encoder = self.predictors[marker.name].encoder
        for name in marker.covariates:
            if expression := encoder.frozen.get(copy_key(name)):
                return copy_refusal(marker.name, name, expression, encoder.clock)
        return None

    def marker_points(self, marker: Longitudinal, subject: Indices, time: Any) -> Points:
        if refusal := self.refusal_between_visits(marker):
            raise ModelError(refusal)
        rows = self.cohort.markers[marker.name]
        by_row = {name: history.at(subject, time.real) for name, history in rows.histories.items()}
        by_row |= {name: _held(marker, name, rows.by_row[name], len(subject)) for name in marker.hold}
        return Points(self.cohort.ids, subject, time, by_row, self.by_subject(marker))

    def event_points(self, event: Event, episode: Indices, elapsed: Floats) -> Points:
        """`elapsed` is on the baseline hazard's clock."""
        rows = self.cohort.events[event.name]
        by_row = {name: column[episode] for name, column in rows.by_row.items()}
        by_subject, predictor = rows.by_subject, self.predictors[event.name]
        if predictor.added:
            by_subject = {entry_factors(predictor.encoder.clock, event)[0].name: self.cohort.origins} | by_subject
        return Points(self.cohort.ids, rows.subject[episode], rows.zero[episode] + elapsed, by_row, by_subject, elapsed)

    def observed_points(self, outcome: Outcome) -> Points:
        """A marker's own rows, or the end of each episode."""
        if isinstance(outcome, Event):
            episodes = self.cohort.events[outcome.name]
            return self.event_points(outcome, np.arange(len(episodes.subject)), episodes.end - episodes.zero)
        rows = self.cohort.markers[outcome.name]
        return Points(self.cohort.ids, rows.subject, rows.time, rows.by_row, self.by_subject(outcome), are_visits=True)

    def _at_levels(self, predictor: Predictor, points: Points, levels: Indices) -> Points:
        assert predictor.category is not None
        labels = predictor.levels[1:]
        return replace(
            points, by_row=points.by_row | {predictor.category.name: pd.Categorical.from_codes(levels, labels)}
        )

    def design_points(self, predictor: Predictor) -> Points:
        """The observed points, repeated for each predictor of a categorical outcome."""
        points = self.observed_points(predictor.outcome)
        if predictor.category is None:
            return points
        rows, levels = np.indices((len(points.subject), self.n_predictors(predictor))).reshape(2, -1)
        return self._at_levels(predictor, points.select(rows), levels)

    def spanning_points(self, predictor: Predictor) -> Points:
        """The design points; for an event, some spread through each episode."""
        if not isinstance(event := predictor.outcome, Event):
            return self.design_points(predictor)
        episodes = self.cohort.events[event.name]
        episode = np.repeat(np.arange(len(episodes.subject)), 2 if len(episodes.subject) < _MANY_EPISODES else 1)
        share = (np.arange(1, len(episode) + 1) * _GOLDEN_RATIO) % 1.0
        start, end = (each[episode] - episodes.zero[episode] for each in (episodes.start, episodes.end))
        return self.event_points(event, episode, start + share * (end - start))

    def n_predictors(self, predictor: Predictor) -> int:
        return 1 if predictor.category is None else len(predictor.levels) - 1

    def pieces(self, predictor: Predictor, points: Points) -> list[Piece]:
        if not len(points.subject):  # new subjects may lack an outcome altogether
            return []
        if predictor.category is None:
            return self._pieces(predictor, points)
        return [
            replace(piece, predictor=level)
            for level in range(self.n_predictors(predictor))
            for piece in self._pieces(
                predictor, self._at_levels(predictor, points, np.full(len(points.subject), level))
            )
            if not _is_zero(piece)
        ]

    def _pieces(self, predictor: Predictor, points: Points) -> list[Piece]:
        columns = Columns(predictor.encoder, points)
        fixed = list(zip(predictor.fixed, predictor.coefficients, strict=True))[predictor.has_cuts :]
        pieces = [Piece(columns(recipe), (natural,)) for recipe, natural in fixed]
        pieces += [Piece(columns(((offset, 0),))) for offset in predictor.right.offsets]
        for component, recipe in enumerate(predictor.random):
            pieces += predictor.effect_pieces(component, columns(recipe))
        for linked in predictor.linked:
            naturals, weights = iter(linked.naturals), list(map(columns, linked.weights))
            for basis_function in self.basis_functions(linked, points):
                for weight, natural in zip(weights, naturals, strict=False):
                    pieces += [piece.times(weight, natural) for piece in basis_function]
        for stratum in predictor.strata:
            assert points.elapsed is not None
            pieces += [piece.times(columns(stratum.indicator)) for piece in stratum.baseline.pieces(points.elapsed)]
        return pieces

    def curves(self, linked: Linked, points: Points) -> list[Curve]:
        """What each component of an association takes from its source, and how it is bent."""
        association, source = linked.association, self.predictors[linked.association.source]
        curves = [
            Curve(self._term(association, i, points), source.spread, degree=association.degree)
            for i in linked.components
        ]
        if association.on_response_scale and isinstance(marker := source.outcome, Longitudinal):
            low, width = marker.response_range
            curves = [
                replace(c, source=c.source + source.mean_shift, link=marker.link, low=low, width=width) for c in curves
            ]
        if association.is_spline and linked.placements:
            curves = [replace(c, knots=at.knots) for c, at in zip(curves, linked.placements, strict=True)]
        return curves

    def basis_functions(self, linked: Linked, points: Points) -> list[list[Piece]]:
        """What each of an association's coefficients multiplies, apart from its weight."""
        functions = []
        for curve in self.curves(linked, points):
            if curve.size == 1 and curve.link == "identity":
                functions.append(curve.source)
            else:
                functions += [[Piece(Covariate(), curve=curve, order=order)] for order in range(curve.size)]
        return functions

    def _taken_at(self, association: Association, points: Points) -> Any:
        origin = self.cohort.origins[points.subject]
        if association.kind == "baseline":
            return origin
        if association.lag:
            return np.where(points.time.real - association.lag < origin, origin, points.time - association.lag)
        return points.time

    def _begin(self, association: Association, subject: Indices, time: Floats) -> Floats:
        """Where an integral up to `time` begins."""
        origin = self.cohort.origins[subject]
        begin = origin if association.window is None else np.maximum(time - association.window, origin)
        return np.where(time < origin, origin, begin)

    def span(self, association: Association, points: Points) -> Floats:
        """The length of time that an integral covers."""
        time = self._taken_at(association, points)
        return np.asarray(time - self._begin(association, points.subject, time))

    def _term(self, association: Association, component: int, points: Points) -> list[Piece]:
        source, kind = self.predictors[association.source], association.kind
        if kind == "ranef":
            return source.effect_pieces(component, Covariate())
        if kind == "intercept":
            random = source.effect_pieces(source.random.index(()), Covariate()) if () in source.random else []
            return [Piece(Covariate(), (source.coefficients[0],)), *random]
        assert isinstance(source.outcome, Longitudinal)
        subject, time = points.subject, self._taken_at(association, points)
        if kind in ("area", "average"):
            return self._integral(association, subject, time)
        at = self.marker_points(source.outcome, subject, time)
        if kind == "deviation":
            columns, chosen = Columns(source.encoder, at), association.component
            components = [i for i, label in enumerate(source.effect_labels) if chosen in (None, label)]
            return [piece for i in components for piece in source.effect_pieces(i, columns(source.random[i]))]
        if kind in ("value", "baseline"):
            return self.pieces(source, at)
        pieces = self._slope(source, at)
        if kind == "acceleration":
            step = _REAL_STEP * source.typical_time
            pairs = zip(pieces, self._slope(source, replace(at, time=time + step)), strict=True)
            pieces = [now.with_rows(_change(now, then) / step) for now, then in pairs]
        return [piece for piece in pieces if not _is_zero(piece)]

    def _slope(self, source: Predictor, points: Points) -> list[Piece]:
        stepped = self.pieces(source, replace(points, time=points.time + 1j * _IMAGINARY_STEP))
        return [
            p.with_rows(p.covariate.by_row.imag / _IMAGINARY_STEP) for p in stepped if p.covariate.by_row is not None
        ]

    def _integral(self, association: Association, subject: Indices, time: Floats) -> list[Piece]:
        source, begin = self.predictors[association.source], self._begin(association, subject, time)
        assert isinstance(source.outcome, Longitudinal)
        # Over no time at all, the average is the value.
        lower = np.minimum(begin, time)
        upper = np.maximum(np.maximum(begin, time), lower + _REAL_STEP * source.typical_time)
        nodes = interval_nodes(
            lower, upper, self.roughness(source).cuts(subject, lower, upper), _AREA_RULE, self.time_level
        )
        firsts = np.flatnonzero(np.diff(nodes.interval, prepend=-1))
        weight = nodes.weight / np.add.reduceat(nodes.weight, firsts)[nodes.interval]
        pieces = [
            piece
            if (rows := piece.covariate.by_row) is None
            else piece.with_rows(np.add.reduceat(weight * rows, firsts))
            for piece in self.pieces(source, self.marker_points(source.outcome, subject[nodes.interval], nodes.time))
        ]
        return pieces if association.kind == "average" else [piece.times(Covariate(time - begin)) for piece in pieces]

    def _covariate_points(self, outcome: Outcome) -> Points:
        """Each subject, once for each set of values that the outcome's covariates take."""
        if isinstance(outcome, Event):
            episodes = self.cohort.events[outcome.name]
            return self.event_points(outcome, np.arange(len(episodes.subject)), np.zeros(len(episodes.subject)))
        histories = self.cohort.markers[outcome.name].histories.values()
        subject = reduce(np.intersect1d, (each.subject for each in histories), np.arange(len(self.cohort.ids)))
        time = np.zeros(len(subject))
        for history in histories:
            rows = np.isin(history.subject, subject)
            subject, time = np.append(subject, history.subject[rows]), np.append(time, history.time[rows])
        return self.marker_points(outcome, subject, time)

    def roughness(self, predictor: Predictor) -> Roughness:
        """Where its predictor jumps or bends in time, a baseline hazard and episodes aside."""
        encoder, rows = predictor.encoder, self.cohort.markers.get(predictor.outcome.name)
        found = [Roughness(np.empty(0), *history.changes()) for history in (rows.histories.values() if rows else ())]
        timed = [f for f in predictor.right.factors if isinstance(f, Call) and encoder.clock in column_names(f)]
        if timed:
            points = self._covariate_points(predictor.outcome)
            found += [each for factor in timed for each in kinks(encoder, factor, points)]
        for association in (each for each in predictor.right.associations if not each.is_constant):
            for delay in {association.lag, association.lag + (association.window or 0.0)}:
                found.append(self.roughness(self.predictors[association.source]).delayed(delay))
                if delay:
                    found.append(Roughness(np.empty(0), np.arange(len(self.cohort.ids)), self.cohort.origins + delay))
        return Roughness().joined(*found)
