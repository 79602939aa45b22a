"""The same predictor, written so that the kernels see no huge terms that cancel.

With calendar years or a marker such as sodium, a term and the intercept are two such terms. A pooled part would
exponentiate them apart, and a subject's frame would follow them at different rates.
"""

from dataclasses import replace
from math import comb

import numpy as np

from jointmodels.design.pieces import Curve, Piece
from jointmodels.engine.lanes import Floats

_FAR = 4  # widths of a column
_LONE_WIDTH = 4.0  # for a column with one value, as a new patient's calendar year may have
_SAMPLE = 300  # rows
_ROUNDING = 1e-10
_LITTLE_LEFT = 5e-3


def _centred_column(piece: Piece) -> list[Piece]:
    """A column that is far from zero is split into its middle and the rest."""
    column = piece.covariate.by_row
    if column is None or not len(column):
        return [piece]
    width = np.ptp(column) or _LONE_WIDTH
    if not abs(column.mean()) > _FAR * width:
        return [piece]
    # A round middle is the same in every batch of subjects.
    step = 2.0 ** np.round(np.log2(width))
    middle = float(np.round(column.mean() / step) * step)
    level = replace(piece, covariate=replace(piece.covariate, by_row=None), scale=piece.scale * middle)
    return [level, piece.with_rows(column - middle)]


def _centred_curves(pieces: list[Piece]) -> list[Piece]:
    """Each power of x is expanded in powers of x less its centre."""
    shifted: dict[Curve, Curve] = {}
    found = []
    for piece in pieces:
        curve = piece.curve
        if curve is None or not curve.centre:
            found.append(piece)
            continue
        if curve not in shifted:
            knots = tuple(knot - curve.centre for knot in curve.knots)
            shifted[curve] = replace(curve, low=curve.low - curve.centre, knots=knots, centre=0.0)
        found.append(replace(piece, curve=shifted[curve]))
        power = piece.order + 1
        for lower in range(power if power <= curve.degree else 0):
            scale = piece.scale * comb(power, lower) * curve.centre ** (power - lower)
            found.append(replace(piece, scale=scale, curve=shifted[curve] if lower else None, order=max(lower - 1, 0)))
    return found


def centred(pieces: list[Piece]) -> list[Piece]:
    return [each for piece in _centred_curves(pieces) for each in _centred_column(piece)]


def _size(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(np.square(values), axis=0)))


def _shares(column: Floats, basis: Floats) -> Floats | None:
    """How much of each basis column it holds, if they nearly make it up. Both are samples of the rows."""
    sizes = np.where(_size(basis) > 0, _size(basis), 1.0)
    shares = np.linalg.lstsq(basis / sizes, column)[0] / sizes
    left = _size(column - basis @ shares)
    return shares if _ROUNDING * _size(column) < left < _LITTLE_LEFT * _size(column) else None


def apart_from_random_columns(pieces: list[Piece]) -> list[Piece]:
    """A fixed column that the random ones nearly make up is split into multiples of those, and the rest.

    Such is the square of a calendar year beside a random slope, or its integral beside that of the intercept.
    """
    random = list({id(p.covariate.by_row): p.covariate.by_row for p in pieces if p.effect is not None}.values())
    found = []
    for piece in pieces:
        column = piece.covariate.by_row
        if random and column is not None and len(column) and piece.effect is None:
            rows = slice(None, None, 1 + len(column) // _SAMPLE)
            basis = np.column_stack([np.ones(len(column[rows])) if each is None else each[rows] for each in random])
            if (shares := _shares(column[rows], basis)) is not None:
                for share, each in zip(shares.tolist(), random, strict=True):
                    covariate = replace(piece.covariate, by_row=each)
                    found.append(replace(piece, covariate=covariate, scale=piece.scale * share))
                    column = column - share * (1.0 if each is None else each)
                piece = piece.with_rows(column)
        found.append(piece)
    return found
