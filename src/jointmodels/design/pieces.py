"""A predictor as a sum of pieces. Every association term is a way of making more of them."""

from dataclasses import dataclass, replace

import numpy as np

from jointmodels.components.links import INVERSE_LINKS
from jointmodels.data.columns import Indices
from jointmodels.design.matrices import Covariate
from jointmodels.engine.lanes import Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """Basis functions of x = low + width × inverse_link(u), where u is the sum of `source`.

    They are x, x², ...; or with knots, x and each |x - knot|³.
    """

    source: list["Piece"]
    source_spread: float
    link: str = "identity"
    low: float = 0.0
    width: float = 1.0
    degree: int = 1
    knots: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return self.degree + len(self.knots)

    def argument(self, u: Floats) -> Floats:
        return np.asarray(self.low + self.width * INVERSE_LINKS[self.link](u))

    def basis(self, x: Floats, order: int) -> Floats:
        return x ** (order + 1) if order < self.degree else np.abs(x - self.knots[order - self.degree]) ** 3


@dataclass(frozen=True)
class Piece:
    """covariate × scale × the product of some naturals × a random effect, a curve's basis function, or neither."""

    covariate: Covariate
    naturals: tuple[int, ...] = ()
    scale: float = 1.0
    effect: int | None = None
    curve: Curve | None = None
    order: int = 0  # which basis function
    predictor: int = 0  # a categorical outcome has several

    @property
    def is_random(self) -> bool:
        return self.effect is not None or (self.curve is not None and any(p.is_random for p in self.curve.source))

    def times(self, covariate: Covariate, *naturals: int) -> "Piece":
        return replace(self, covariate=self.covariate * covariate, naturals=(*self.naturals, *naturals))

    def with_rows(self, by_row: Floats) -> "Piece":
        return replace(self, covariate=replace(self.covariate, by_row=by_row))

    def coefficient(self, naturals: Floats) -> Floats:
        """For one vector of naturals, or for each row of them."""
        return np.asarray(self.scale * naturals[..., list(self.naturals)].prod(axis=-1))


class Form:
    """A predictor at given naturals, as a function of the random effects."""

    def __init__(self, pieces: list[Piece], subject: Indices, naturals: Floats) -> None:
        self.subject, self.fixed, self.loadings = subject, np.zeros(len(subject)), dict[int, Floats]()
        self.curves: dict[Curve, tuple[Form, list[tuple[int, Floats]]]] = {}
        for piece in pieces:
            values = piece.coefficient(naturals) * piece.covariate.dense(subject)
            if piece.curve is not None:
                if piece.curve not in self.curves:
                    self.curves[piece.curve] = Form(piece.curve.source, subject, naturals), []
                self.curves[piece.curve][1].append((piece.order, values))
            elif piece.effect is None:
                self.fixed += values
            else:
                self.loadings[piece.effect] = self.loadings.get(piece.effect, 0.0) + values

    def __call__(self, effects: Floats) -> Floats:
        """`effects` has a row for each subject, in the kernels' coordinates."""
        value = self.fixed + sum(loading * effects[self.subject, j] for j, loading in self.loadings.items())
        for curve, (source, weights) in self.curves.items():
            x = curve.argument(source(effects))
            value += sum(weight * curve.basis(x, order) for order, weight in weights)
        return np.asarray(value)


def axis_points(mean: Floats, covariance: Floats) -> list[Floats]:
    """Equally likely random effects with each subject's mean (n, q) and covariance (n, q, q)."""
    q = mean.shape[1]
    variances, axes = np.linalg.eigh(covariance)
    steps = axes * np.sqrt(q * np.maximum(variances, 0.0))[:, None, :]
    return [mean + side * steps[:, :, j] for j in range(q) for side in (-1, 1)] or [mean]
