"""A predictor as a sum of pieces. Every association term is a way of making more of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointmodels.components.links import BENDS
from jointmodels.data.columns import Indices
from jointmodels.design.matrices import Covariate
from jointmodels.engine.lanes import Floats

PRODUCT = "product"


@dataclass(frozen=True, eq=False)
class Curve:
    """Basis functions of x = low + width × f(u), where u is the sum of `source` and f is the bend named by `link`.

    They are x, x², ...; or with knots, x and each |x - knot|³. If `link` is PRODUCT, x is the product of two sums,
    and each piece's `predictor` says which it is in.
    """

    source: list["Piece"]
    source_spread: float
    link: str = "identity"
    low: float = 0.0
    width: float = 1.0
    degree: int = 1
    knots: tuple[float, ...] = ()
    centre: float = 0.0  # where x usually lies, if that is known

    @property
    def size(self) -> int:
        return self.degree + len(self.knots)

    @cached_property
    def n_curves(self) -> int:
        """Itself and those inside it."""
        return 1 + count_curves(self.source)

    def as_pieces(self) -> list[list["Piece"]]:
        """Each basis function as pieces. A straight line needs no curve."""
        if self.size == 1 and self.link == "identity":
            return [self.source]
        return [[Piece(Covariate(), curve=self, order=order)] for order in range(self.size)]

    @property
    def sums(self) -> list[list["Piece"]]:
        """What `argument` takes."""
        return by_predictor(self.source, 2) if self.link == PRODUCT else [self.source]

    def argument(self, *sums: Floats) -> Floats:
        if self.link == PRODUCT:
            return sums[0] * sums[1]
        return np.asarray(self.low + self.width * BENDS[self.link](sums[0]))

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

    @property
    def is_time_alone(self) -> bool:
        """Whether no column of the data enters it but the clock."""
        return self.covariate.time_alone and (self.curve is None or all(p.is_time_alone for p in self.curve.source))

    @property
    def is_zero(self) -> bool:
        return self.covariate.by_row is not None and not self.covariate.by_row.any()

    def times(self, covariate: Covariate, *naturals: int) -> "Piece":
        return replace(self, covariate=self.covariate * covariate, naturals=(*self.naturals, *naturals))

    def with_rows(self, by_row: Floats) -> "Piece":
        return replace(self, covariate=replace(self.covariate, by_row=by_row))

    def coefficient(self, naturals: Floats) -> Floats:
        """For one vector of naturals, or for each row of them."""
        return np.asarray(self.scale * naturals[..., list(self.naturals)].prod(axis=-1))


def by_predictor(pieces: list[Piece], n: int) -> list[list[Piece]]:
    return [[piece for piece in pieces if piece.predictor == k] for k in range(n)]


def curves_within(pieces: list[Piece]) -> Iterator[Curve]:
    """At any depth, each after those inside it."""
    for curve in dict.fromkeys(piece.curve for piece in pieces if piece.curve is not None):
        yield from curves_within(curve.source)
        yield curve


def count_curves(pieces: list[Piece]) -> int:
    return sum(piece.curve.n_curves for piece in pieces if piece.curve is not None)


class State(NamedTuple):
    """Naturals, and equally likely random effects, at which to measure a term."""

    naturals: Floats
    effects: list[Floats]


class Form:
    """A predictor at given naturals, as a function of the random effects."""

    def __init__(self, pieces: list[Piece], subject: Indices, naturals: Floats) -> None:
        self.subject = subject
        self.fixed = np.zeros(len(subject))
        self.loadings = dict[int, Floats]()
        self.curves: dict[Curve, tuple[list[Form], list[tuple[int, Floats]]]] = {}
        for piece in pieces:
            values = piece.coefficient(naturals) * piece.covariate.dense(subject)
            if piece.curve is not None:
                if piece.curve not in self.curves:
                    self.curves[piece.curve] = [Form(each, subject, naturals) for each in piece.curve.sums], []
                self.curves[piece.curve][1].append((piece.order, values))
            elif piece.effect is None:
                self.fixed += values
            else:
                self.loadings[piece.effect] = self.loadings.get(piece.effect, 0.0) + values

    def __call__(self, effects: Floats) -> Floats:
        """`effects` has a row for each subject, in the kernels' coordinates."""
        value = self.fixed + sum(loading * effects[self.subject, j] for j, loading in self.loadings.items())
        for curve, (sums, weights) in self.curves.items():
            x = curve.argument(*(each(effects) for each in sums))
            value += sum(weight * curve.basis(x, order) for order, weight in weights)
        return np.asarray(value)


def axis_points(mean: Floats, covariance: Floats) -> list[Floats]:
    """Equally likely random effects with each subject's mean (n, q) and covariance (n, q, q)."""
    q = mean.shape[1]
    variances, axes = np.linalg.eigh(covariance)
    steps = axes * np.sqrt(q * np.maximum(variances, 0.0))[:, None, :]
    return [mean + side * steps[:, :, j] for j in range(q) for side in (-1, 1)] or [mean]
