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
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.pieces import Curve, Piece, by_predictor
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.design.quadrature import Roughness
from jointmodels.design.sources import Source
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.added_terms import entry_factors
from jointmodels.spec.associations import Association, as_expression
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.syntax import Call, column_names

_MANY_EPISODES = 20_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def _held(marker: Longitudinal, name: str, observed: Column, n: int) -> Column:
    value: Any = marker.hold[name]
    if not is_labels(observed):
        if isinstance(value, str):
            raise ModelError(f"{marker.name}: {name} is numeric, so hold= cannot set it to {value!r}.")
        return np.full(n, float(value))
    value = value if is_truth(observed) else label_text(value)
    levels = list(observed.categories)
    if value not in levels:
        raise ModelError(f"{marker.name}: {name} is never {value!r}. {suggestion(value, map(str, levels))}")
    return pd.Categorical.from_codes(np.full(n, levels.index(value)), observed.categories)


@dataclass(frozen=True)
class Trajectories:
    """The predictors, with the cohort whose covariates they read."""

    predictors: dict[str, Predictor]
    cohort: Cohort
    time_level: int = 0  # of the rule for areas

    def by_subject(self, marker: Longitudinal) -> dict[str, Column]:
        """A marker's covariates that have one value for each subject, with those of its terms in entry."""
        own = self.cohort.markers[marker.measured.name].by_subject
        if not any(self.predictors[each.name].added for each in (marker, *marker.submodels)):
            return own
        return entry_columns(self.predictors[marker.name].encoder.clock, marker, self.cohort) | own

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
        rows = self.cohort.markers[marker.measured.name]
        by_row = {name: history.at(subject, time.real) for name, history in rows.histories.items()}
        by_row |= {name: _held(marker.measured, name, rows.by_row[name], len(subject)) for name in marker.measured.hold}
        return Points(self.cohort.ids, subject, time, by_row, self.by_subject(marker))

    def event_points(self, event: Event, episode: Indices, elapsed: Floats) -> Points:
        """`elapsed` is on the baseline hazard's clock."""
        rows = self.cohort.events[event.name]
        by_row = {name: column[episode] for name, column in rows.by_row.items()}
        by_subject = rows.by_subject
        predictor = self.predictors[event.name]
        if predictor.added:
            by_subject = {entry_factors(predictor.encoder.clock, event)[0].name: self.cohort.origins} | by_subject
        return Points(self.cohort.ids, rows.subject[episode], rows.zero[episode] + elapsed, by_row, by_subject, elapsed)

    def observed_points(self, outcome: Outcome) -> Points:
        """A marker's own rows, or the end of each episode."""
        if isinstance(outcome, Event):
            episodes = self.cohort.events[outcome.name]
            return self.event_points(outcome, np.arange(len(episodes.subject)), episodes.end - episodes.zero)
        rows = self.cohort.markers[outcome.measured.name]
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
            if not piece.is_zero
        ]

    def response_pieces(self, marker: Longitudinal, points: Points) -> list[list[Piece]]:
        """Each predictor that its response depends on: its own, or one for each level; and then each submodel's."""
        predictor = self.predictors[marker.name]
        own = by_predictor(self.pieces(predictor, points), self.n_predictors(predictor))
        return own + [self.pieces(self.predictors[each.name], points) for each in marker.submodels]

    def _pieces(self, predictor: Predictor, points: Points) -> list[Piece]:
        columns = Columns(predictor.encoder, points)
        fixed = list(zip(predictor.fixed, predictor.coefficients, strict=True))[predictor.has_cuts :]
        pieces = [Piece(columns(recipe), (natural,)) for recipe, natural in fixed]
        pieces += [Piece(columns(((offset, 0),))) for offset in predictor.right.offsets]
        pieces += [piece for offset in predictor.right.latent_offsets for piece in self.term(offset, columns)]
        for component, recipe in enumerate(predictor.random):
            pieces += predictor.effect_pieces(component, columns(recipe))
        for linked in predictor.linked:
            naturals = iter(linked.naturals)
            weights = list(map(columns, linked.weights))
            for basis_function in self.basis_functions(linked, columns):
                for weight, natural in zip(weights, naturals, strict=False):
                    pieces += [piece.times(weight, natural) for piece in basis_function]
        for stratum in predictor.strata:
            assert points.elapsed is not None
            pieces += [piece.times(columns(stratum.indicator)) for piece in stratum.baseline.pieces(points.elapsed)]
        return pieces

    def curves(self, linked: Linked, columns: Columns) -> list[Curve]:
        """What each component of an association takes from its source, and how it is bent."""
        association = linked.association
        curves = [
            replace(Source(self, association, columns, component).curve(), degree=association.degree)
            for component in linked.components
        ]
        if not linked.placements:
            return curves
        return [
            replace(curve, centre=at.centre, knots=at.knots if association.is_spline else ())
            for curve, at in zip(curves, linked.placements, strict=True)
        ]

    def basis_functions(self, linked: Linked, columns: Columns) -> list[list[Piece]]:
        """What each of an association's coefficients multiplies, apart from its weight."""
        return [function for curve in self.curves(linked, columns) for function in curve.as_pieces()]

    def term(self, association: Association, columns: Columns) -> list[Piece]:
        """A term or an expression, with a coefficient of 1."""
        return Source(self, as_expression(association), columns).expression()

    def _covariate_points(self, outcome: Outcome) -> Points:
        """Each subject, once for each set of values that the outcome's covariates take."""
        if isinstance(outcome, Event):
            episodes = self.cohort.events[outcome.name]
            return self.event_points(outcome, np.arange(len(episodes.subject)), np.zeros(len(episodes.subject)))
        histories = self.cohort.markers[outcome.measured.name].histories.values()
        subject = reduce(np.intersect1d, (each.subject for each in histories), np.arange(len(self.cohort.ids)))
        time = np.zeros(len(subject))
        for history in histories:
            rows = np.isin(history.subject, subject)
            subject = np.append(subject, history.subject[rows])
            time = np.append(time, history.time[rows])
        return self.marker_points(outcome, subject, time)

    def _read_by(self, association: Association) -> list[Predictor]:
        source = self.predictors[association.source].outcome
        assert isinstance(source, Longitudinal)
        return [self.predictors[each.name] for each in source.read_by(association)]

    def roughness(self, predictor: Predictor) -> Roughness:
        """Where its predictor jumps or bends in time, a baseline hazard and episodes aside."""
        encoder = predictor.encoder
        outcome = predictor.outcome
        rows = self.cohort.markers[outcome.measured.name] if isinstance(outcome, Longitudinal) else None
        found = [Roughness(np.empty(0), *history.changes()) for history in (rows.histories.values() if rows else ())]
        timed = [f for f in predictor.right.factors if isinstance(f, Call) and encoder.clock in column_names(f)]
        if timed:
            points = self._covariate_points(predictor.outcome)
            found += [each for factor in timed for each in kinks(encoder, factor, points)]
        for association in (each for each in predictor.right.plain_terms if not each.is_constant):
            for delay in {association.lag, association.lag + (association.window or 0.0)}:
                found += [self.roughness(each).delayed(delay) for each in self._read_by(association)]
                if delay:
                    found.append(Roughness(np.empty(0), np.arange(len(self.cohort.ids)), self.cohort.origins + delay))
        return Roughness().joined(*found)
