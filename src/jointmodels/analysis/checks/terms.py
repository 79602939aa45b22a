"""The columns of a hazard whose effects are taken to be constant in time."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointmodels.analysis.simulation.truth import Truth
from jointmodels.design.design import Design
from jointmodels.design.matrices import Points, factors_of
from jointmodels.design.pieces import Form, Piece
from jointmodels.engine.lanes import Floats
from jointmodels.spec.outcomes import Event


class Regressor(NamedTuple):
    """A column; or with several naturals, the fitted curve of an s() term, whose coefficient is then 1."""

    label: str  # as in the summary
    term: str  # which the columns of a factor or a basis share
    naturals: tuple[int, ...]

    def coefficient(self, naturals: Floats) -> float:
        return float(naturals[self.naturals[0]]) if len(self.naturals) == 1 else 1.0

    def pieces(self, predictor_pieces: list[Piece]) -> list[Piece]:
        own = [piece for piece in predictor_pieces if piece.naturals and piece.naturals[-1] in self.naturals]
        return [replace(piece, naturals=piece.naturals[:-1]) for piece in own] if len(self.naturals) == 1 else own


def regressors(design: Design, event: Event) -> list[Regressor]:
    """A term with one column goes by that column's name."""
    predictor = design.predictors[event.name]
    found = []
    labels = {row.natural: row.term for row in design.reported}
    levels = {natural for stratum in predictor.strata for natural in stratum.intercepts}
    for recipe, natural in zip(predictor.fixed, predictor.coefficients, strict=True):
        if natural not in levels and not design.structure.is_in_baseline(event, factors_of(recipe)):
            found.append(Regressor(labels[natural], ":".join(str(factor) for factor, _ in recipe), (natural,)))
    for linked in predictor.linked:
        weights = [":".join([str(linked.association.node), *(str(f) for f, _ in each)]) for each in linked.weights]
        naturals: dict[tuple[str, str], tuple[int, ...]] = {}
        for place, (label, natural) in enumerate(zip(linked.labels, linked.naturals, strict=True)):
            key = label, weights[place % len(weights)]
            naturals[key] = (*naturals.get(key, ()), natural)
        found += [Regressor(*key, own) for key, own in naturals.items()]
    sizes = Counter(each.term for each in found)
    return [each._replace(term=each.label) if sizes[each.term] == 1 else each for each in found]


def regressor_values(
    truth: Truth, event: Event, columns: list[Regressor], points: Points, effects: Floats
) -> tuple[Floats, Floats]:
    """The columns (points, columns), and the rest of the log hazard ratio: offsets and frailties."""
    pieces = truth.trajectories.pieces(replace(truth.trajectories.predictors[event.name], strata=[]), points)
    groups = [column.pieces(pieces) for column in columns] + [[piece for piece in pieces if not piece.naturals]]
    values = np.column_stack([Form(group, points.subject, truth.naturals)(effects) for group in groups])
    return values[:, :-1], values[:, -1]
