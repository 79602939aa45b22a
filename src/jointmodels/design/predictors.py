"""Each outcome's predictor, at any subjects and times."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data.columns import Column, Indices, is_labels, is_truth, label_text
from jointmodels.data.records import Cohort
from jointmodels.design.baselines import Baseline
from jointmodels.design.matrices import Columns, Covariate, Encoder, Points, Recipe
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.terms import Association

# A power of two, so that dividing by it is exact.
_IMAGINARY_STEP = 2.0**-70


@dataclass
class Linked:
    """An association's coefficients: one for each component of the source and each weight."""

    association: Association
    components: list[int]  # for ranef(), which of the source's random effects; otherwise [0]
    weights: list[Recipe]
    labels: list[str]
    naturals: list[int] = field(default_factory=list)


@dataclass
class Predictor:
    """What is frozen at the fit about one outcome. Numbers in lists are places among the naturals."""

    outcome: Outcome
    encoder: Encoder
    fixed: list[Recipe] = field(default_factory=list)
    coefficients: list[int] = field(default_factory=list)
    random: list[Recipe] = field(default_factory=list)
    effects: list[int] = field(default_factory=list)  # places among the kernels' random effects
    effect_basis: Floats = field(default_factory=lambda: np.empty((0, 0)))  # the user's from the kernels'
    linked: list[Linked] = field(default_factory=list)
    parameter: int | None = None
    baseline: Baseline | None = None
    centre: float = 0.0  # rough location and spread on the link scale
    spread: float = 1.0
    level: int | None = None  # the coordinate of θ that is the mean predictor, in spreads from the centre

    def __post_init__(self) -> None:
        if isinstance(self.outcome, Event):
            parameter = "shape" if self.outcome.baseline == "weibull" else None
        else:
            parameter = self.outcome.family.parameter
        self.encoder.reserved = {"Intercept", parameter or "Intercept"}

    @property
    def effect_labels(self) -> list[str]:
        return [self.encoder.label(recipe) for recipe in self.random]

    def effect_pieces(self, component: int, covariate: Covariate) -> list[Piece]:
        weights = zip(self.effect_basis[component].tolist(), self.effects, strict=True)
        return [Piece(covariate, scale=weight, effect=effect) for weight, effect in weights if weight]


def _held(marker: Longitudinal, name: str, observed: Column, n: int) -> Column:
    value: Any = marker.hold[name]
    if not is_labels(observed):
        if isinstance(value, str):
            raise ModelError(f"{marker.name}: {name} is numeric, so hold= cannot set it to {value!r}.")
        return np.full(n, float(value))
    value = value if is_truth(observed) else label_text(value)
    if value not in list(observed.categories):
        raise ModelError(
            f"{marker.name}: {name} is never {value!r}. {suggestion(value, map(str, observed.categories))}"
        )
    return pd.Categorical.from_codes(np.full(n, list(observed.categories).index(value)), observed.categories)


@dataclass(frozen=True)
class Trajectories:
    """The predictors, with the cohort whose covariates they read."""

    predictors: dict[str, Predictor]
    cohort: Cohort

    def observed_points(self, outcome: Outcome) -> Points:
        """A marker's own rows, or the end of each follow-up."""
        if isinstance(outcome, Event):
            end = self.cohort.events[outcome.name].time
            return self.points(outcome, np.flatnonzero(end > 0), end[end > 0])
        rows = self.cohort.markers[outcome.name]
        return Points(self.cohort.ids, rows.subject, rows.time, rows.by_row, rows.by_subject)

    def points(self, outcome: Outcome, subject: Indices, time: Any) -> Points:
        if isinstance(outcome, Event):
            return Points(self.cohort.ids, subject, time, {}, self.cohort.events[outcome.name].by_subject)
        rows = self.cohort.markers[outcome.name]
        by_row = {name: history.at(subject, time.real) for name, history in rows.histories.items()}
        by_row |= {name: _held(outcome, name, rows.by_row[name], len(subject)) for name in outcome.hold}
        return Points(self.cohort.ids, subject, time, by_row, rows.by_subject)

    def pieces(self, predictor: Predictor, points: Points) -> list[Piece]:
        columns = Columns(predictor.encoder, points)
        fixed = zip(predictor.fixed, predictor.coefficients, strict=True)
        pieces = [Piece(columns(recipe), (natural,)) for recipe, natural in fixed]
        pieces += [Piece(columns(((offset, 0),))) for offset in predictor.outcome.right.offsets]
        for component, recipe in enumerate(predictor.random):
            pieces += predictor.effect_pieces(component, columns(recipe))
        for linked in predictor.linked:
            naturals, weights = iter(linked.naturals), list(map(columns, linked.weights))
            for source in self.sources(linked, points):
                for weight, natural in zip(weights, naturals, strict=False):
                    pieces += [piece.times(weight, natural) for piece in source]
        return pieces + (predictor.baseline.pieces(points.time) if predictor.baseline else [])

    def sources(self, linked: Linked, points: Points) -> list[list[Piece]]:
        """What each component of an association takes from its source."""
        source, kind = self.predictors[linked.association.source], linked.association.kind
        if kind == "ranef":
            return [source.effect_pieces(component, Covariate()) for component in linked.components]
        if kind == "value":
            return [self.pieces(source, self.points(source.outcome, points.subject, points.time))]
        if np.iscomplexobj(points.time):
            raise ModelError(f"The slope of an outcome that itself takes {linked.association.node} is not available.")
        step = _IMAGINARY_STEP
        stepped = self.pieces(source, self.points(source.outcome, points.subject, points.time + 1j * step))
        slopes = [
            (piece, np.imag(piece.covariate.by_row) / step) for piece in stepped if piece.covariate.by_row is not None
        ]
        return [
            [replace(piece, covariate=replace(piece.covariate, by_row=slope)) for piece, slope in slopes if slope.any()]
        ]
