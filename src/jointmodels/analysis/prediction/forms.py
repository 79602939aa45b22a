"""A predictor at every draw, for one subject's points at a time."""

import numpy as np

from jointmodels.data.columns import Indices
from jointmodels.design.pieces import Curve, Piece
from jointmodels.engine.lanes import Floats


class DrawnForm:
    """As `design.pieces.Form`, but as a product of two matrices: points by terms, and terms by draws."""

    def __init__(self, pieces: list[Piece], subject: Indices, naturals: Floats) -> None:
        """`subject` is sorted, and `naturals` has a row for each draw."""
        self.subject = subject
        terms = dict[tuple[int, tuple[int, ...]], Floats]()
        bent: dict[Curve, dict[int, list[Piece]]] = {}
        for piece in pieces:
            if piece.curve is None:
                key = -1 if piece.effect is None else piece.effect, piece.naturals
                terms[key] = terms.get(key, 0.0) + piece.scale * piece.covariate.dense(subject)
            else:
                weight = Piece(piece.covariate, piece.naturals, piece.scale)
                bent.setdefault(piece.curve, {}).setdefault(piece.order, []).append(weight)
        keys = sorted(terms)
        self.effects = [effect for effect, _ in keys if effect >= 0]
        self.columns = np.array([terms[key] for key in keys]).reshape(len(keys), len(subject)).T.copy()
        coefficients = [naturals[:, list(factors)].prod(axis=1) for _, factors in keys]
        self.coefficients = np.array(coefficients).reshape(len(keys), len(naturals))
        self.curves = [
            (
                curve,
                [DrawnForm(each, subject, naturals) for each in curve.sums],
                order,
                DrawnForm(weights, subject, naturals),
            )
            for curve, by_order in bent.items()
            for order, weights in by_order.items()
        ]

    def rows(self, subject: int) -> slice:
        return slice(*self.subject.searchsorted([subject, subject + 1]))

    def __call__(self, subject: int, effects: Floats) -> Floats:
        """(the subject's points, draws), from their `effects` (q, draws)."""
        coefficients = self.coefficients.copy()
        coefficients[len(coefficients) - len(self.effects) :] *= effects[self.effects]
        value = self.columns[self.rows(subject)] @ coefficients
        arguments = {}
        for curve, sums, order, weight in self.curves:
            if curve not in arguments:
                arguments[curve] = curve.argument(*(each(subject, effects) for each in sums))
            value += weight(subject, effects) * curve.basis(arguments[curve], order)
        return np.asarray(value)
