"""A predictor as a sum of pieces. Every association term is a way of making more of them."""

from dataclasses import dataclass, replace

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.matrices import Covariate
from jointmodels.engine.lanes import Floats


@dataclass(frozen=True)
class Piece:
    """covariate × scale × the product of some naturals × one random effect, or none."""

    covariate: Covariate
    naturals: tuple[int, ...] = ()
    scale: float = 1.0
    effect: int | None = None

    def times(self, covariate: Covariate, natural: int) -> "Piece":
        return replace(self, covariate=self.covariate * covariate, naturals=(*self.naturals, natural))

    def coefficient(self, naturals: Floats) -> Floats:
        """For one vector of naturals, or for each row of them."""
        return np.asarray(self.scale * naturals[..., list(self.naturals)].prod(axis=-1))


def affine_form(pieces: list[Piece], subject: Indices, naturals: Floats) -> tuple[Floats, dict[int, Floats]]:
    """The predictor at zero random effects, and what multiplies each of those that enter it."""
    fixed, loadings = np.zeros(len(subject)), dict[int, Floats]()
    for piece in pieces:
        values = piece.coefficient(naturals) * piece.covariate.dense(subject)
        if piece.effect is None:
            fixed += values
        else:
            loadings[piece.effect] = loadings.get(piece.effect, 0.0) + values
    return fixed, loadings
