"""Arithmetic on latent terms. Whatever is not linear becomes a curve, and a curve may hold other curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import log

from jointmodels.components.links import CORNERS
from jointmodels.design.matrices import MOST_COLUMNS, Covariate
from jointmodels.design.pieces import PRODUCT, Curve, Piece, count_curves
from jointmodels.errors import ModelError
from jointmodels.spec.associations import MOST_DEGREE, is_operation
from jointmodels.spec.functions import constant_value
from jointmodels.spec.syntax import Call, Constant, Node

MOST_CURVES = 64
_LOG_BASES = {"log": 1.0, "log2": log(2), "log10": log(10)}


def _limited(pieces: list[Piece]) -> list[Piece]:
    if count_curves(pieces) > MOST_CURVES or len(pieces) > MOST_COLUMNS:
        raise ModelError(
            f"An expression of association terms may expand to at most {MOST_CURVES} functions and {MOST_COLUMNS:,} "
            "columns."
        )
    return pieces


@dataclass(frozen=True)
class Quantity:
    """A sum of pieces, with a rough idea of how much it varies."""

    pieces: list[Piece]
    spread: float = 0.0  # zero for what comes from the data alone
    centre: float = 0.0  # where it is known

    @classmethod
    def constant(cls, value: float) -> "Quantity":
        return cls([Piece(Covariate(), scale=value)], centre=value)

    @property
    def is_latent(self) -> bool:
        return self.spread > 0

    def scaled(self, factor: float) -> "Quantity":
        pieces = [replace(piece, scale=piece.scale * factor) for piece in self.pieces]
        return Quantity(pieces, self.spread * (abs(factor) or 1.0), self.centre * factor)

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.pieces + other.pieces, self.spread + other.spread, self.centre + other.centre)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self + other.scaled(-1.0)

    def __mul__(self, other: "Quantity") -> "Quantity":
        if not self.is_latent:
            products = [other.scaled(each.scale).times(each.covariate) for each in self.pieces]
            return reduce(Quantity.__add__, products)
        if not other.is_latent:
            return other * self
        # Factors far from zero would make the curve and the main effects huge terms that cancel.
        first = self - Quantity.constant(self.centre)
        second = other - Quantity.constant(other.centre)
        factors = first.pieces + [replace(piece, predictor=1) for piece in second.pieces]
        curve = Curve(_limited(factors), min(self.spread, other.spread), PRODUCT)
        pieces = [Piece(Covariate(), curve=curve)]
        pieces += self.scaled(other.centre).pieces if other.centre else []
        pieces += second.scaled(self.centre).pieces if self.centre else []
        return Quantity(_limited(pieces), self.spread * other.spread, self.centre * other.centre)

    def times(self, covariate: Covariate) -> "Quantity":
        centre = self.centre if covariate.by_row is None else 0.0
        return Quantity([piece.times(covariate) for piece in self.pieces], self.spread, centre)

    def bent(self, function: str, degree: int = 1) -> "Quantity":
        """`function` is a key of `components.links.BENDS`."""
        spread = self.spread or 1.0
        curve = Curve(
            _limited(self.pieces), spread, function, degree=degree, centre=self.centre * (function == "identity")
        )
        keeps_units = function in ("identity", *CORNERS)
        return Quantity([Piece(Covariate(), curve=curve, order=degree - 1)], spread**degree if keeps_units else 1.0)

    def power(self, degree: int) -> "Quantity":
        return self if degree == 1 else self.bent("identity", degree)

    def exp(self) -> "Quantity":
        return self.bent("log")  # Curves are named after links, and this is the inverse of the log link.


def _power(base: Quantity, exponent: Quantity, written: Node) -> Quantity:
    while isinstance(written, Call) and written.function == "(":
        written = written.arguments[0]
    number = constant_value(written)
    if number == 0.5:
        return base.bent("sqrt")
    if isinstance(number, float) and abs(number) in range(1, MOST_DEGREE + 1):
        return base.power(int(number)) if number > 0 else base.bent("reciprocal", int(-number))
    return (exponent * base.bent("logarithm")).exp()


def _unary(function: str, x: Quantity) -> Quantity:
    if function in _LOG_BASES:
        return x.bent("logarithm").scaled(1 / _LOG_BASES[function])
    match function:
        case "-":
            return x.scaled(-1.0)
        case "log1p":
            return (x + Quantity.constant(1.0)).bent("logarithm")
        case "exp":
            return x.exp()
        case "abs" | "sqrt":
            return x.bent(function)
    return x  # brackets, I() and a plus sign


def evaluate(node: Node, leaf: Callable[[Node], Quantity]) -> Quantity:
    """`leaf` evaluates a plain term, or a part that holds none."""
    if not isinstance(node, Call) or not is_operation(node):
        return leaf(node)
    parts = [evaluate(argument, leaf) for argument in node.arguments]
    if len(parts) == 1:
        return _unary(node.function, parts[0])
    left, right = parts[:2]
    match node.function:
        case "+":
            return left + right
        case "-":
            return left - right
        case "/" if right.is_latent:
            return left * right.bent("reciprocal")
        case "/":
            return left * leaf(Call("/", (Constant(1.0), node.arguments[1])))
        case "^":
            return _power(left, right, node.arguments[1])
        case "pmax":
            return right + (left - right).bent("positive_part")
        case "pmin":
            return left - (left - right).bent("positive_part")
    return reduce(Quantity.__mul__, parts)  # a product, or an interaction
