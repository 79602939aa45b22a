"""A model with more terms in its hazards. At zero they change nothing, and their scores say what the fit lacks."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jointmodels.design.design import Design
from jointmodels.design.matrices import Covariate, Points
from jointmodels.design.parameters import Combination, Link
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Predictor
from jointmodels.design.trajectories import Trajectories


class Addition(NamedTuple):
    """`terms` takes points and the predictor's own pieces there, and gives the pieces of each of `size` terms."""

    size: int
    terms: Callable[[Points, list[Piece]], list[list[Piece]]]


@dataclass(frozen=True)
class _Extended(Trajectories):
    additions: Mapping[str, tuple[Addition, list[int]]] = field(default_factory=dict)  # with their naturals

    def pieces(self, predictor: Predictor, points: Points) -> list[Piece]:
        pieces = super().pieces(predictor, points)
        if predictor.outcome.name not in self.additions:
            return pieces
        addition, naturals = self.additions[predictor.outcome.name]
        terms = zip(addition.terms(points, pieces), naturals, strict=True)
        return pieces + [piece.times(Covariate(), natural) for term, natural in terms for piece in term]


def extended(design: Design, additions: Mapping[str, Addition]) -> Design:
    """The added coefficients follow θ, event by event."""
    ledger = deepcopy(design.ledger)
    declared = {}
    for name, addition in additions.items():
        places = [ledger.add_coordinate(name, "added", "coefficient") for _ in range(addition.size)]
        naturals = [ledger.add_natural(name, "added", None, Combination(links=[Link(at, 1.0)])) for at in places]
        declared[name] = addition, naturals
    trajectories = _Extended(design.predictors, design.cohort, additions=declared)
    return replace(design, trajectories=trajectories, ledger=ledger)
