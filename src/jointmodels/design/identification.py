"""Refusing terms that the data cannot tell apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from jointmodels.design.matrices import Columns, dense_matrix
from jointmodels.design.pieces import Form, Piece
from jointmodels.design.predictors import Predictor
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, first_few
from jointmodels.spec.outcomes import Event

_TOLERANCE = 1e-9
_ROUGH_TOLERANCE = 1e-6  # an acceleration is a finite difference, with fewer good digits


def _triangle(matrix: Floats) -> Floats:
    """R of the QR factorisation, square even with fewer rows than columns, per root mean square."""
    triangle = np.zeros((matrix.shape[1],) * 2)
    triangle[: len(matrix)] = np.linalg.qr(matrix, mode="r") / np.sqrt(len(matrix))
    return triangle * np.where(np.diag(triangle) < 0, -1.0, 1.0)[:, None]


def _first_dependent(triangle: Floats, tolerance: float = _TOLERANCE) -> tuple[int, list[int]] | None:
    """The first column that earlier ones explain, and those."""
    norms = np.hypot.reduce(triangle, axis=0)
    for j in np.flatnonzero(np.diag(triangle) <= tolerance * norms)[:1].tolist():
        weights = solve_triangular(triangle[:j, :j], triangle[:j, j]) if j else np.empty(0)
        return j, np.flatnonzero(np.abs(weights) * norms[:j] > 1e-6 * norms[j]).tolist()
    return None


def is_independent(columns: Sequence[Floats], column: Floats) -> bool:
    """Whether a column adds anything to some others, which are independent."""
    return _first_dependent(_triangle(np.column_stack([*columns, column]))) is None


def whitening(outcome: str, what: str, matrix: Floats, labels: list[str]) -> Floats:
    """The upper triangular T that makes `matrix @ T` orthonormal in mean square."""
    if not labels:
        return np.empty((0, 0))
    triangle = _triangle(matrix)
    if dependent := _first_dependent(triangle):
        label = labels[dependent[0]]
        others = [labels[i] for i in dependent[1]]
        problem = "constant" if others in ([], ["Intercept"]) else f"collinear with {first_few(others, 8)}"
        if dependent[0] >= len(matrix):
            problem = f"one more than its {len(matrix)} rows can determine"
        raise DataError(f"{outcome}: the {what} {label} is {problem}. Remove it.")
    return np.asarray(solve_triangular(triangle, np.eye(len(labels))))


def _unwrapped(function: list[Piece]) -> list[Piece]:
    """A curve's first power is its source, whose pieces can be absorbed one by one."""
    curve = function[0].curve if len(function) == 1 and not function[0].naturals else None
    return curve.source if curve and curve.link == "identity" and not function[0].order else function


def check_associations(trajectories: Trajectories, predictor: Predictor, block_of: list[int], n_naturals: int) -> None:
    """Evaluate each association at arbitrary parameters, leave out what other parts absorb, and test the rank."""
    outcome = predictor.outcome
    rng = np.random.default_rng(0)
    points = trajectories.spanning_points(predictor)
    is_event = isinstance(outcome, Event)
    columns = Columns(predictor.encoder, points)
    subject = points.subject
    naturals = rng.uniform(0.5, 1.5, n_naturals)
    effects = rng.normal(size=(len(points.ids), len(block_of)))
    own_random = columns.matrix(predictor.random)
    is_rough = any(each.term.derivative > 1 for each in predictor.right.plain_terms)
    tolerance = _ROUGH_TOLERANCE if is_rough else _TOLERANCE

    def is_absorbed(piece: Piece) -> bool:
        if piece.effect is None:
            return is_event and not piece.is_random and piece.is_time_alone
        partners = [i for i, effect in enumerate(predictor.effects) if block_of[effect] == block_of[piece.effect]]
        if not partners:
            return False
        together = np.column_stack([own_random[:, partners], dense_matrix([piece.covariate], subject)])
        return _first_dependent(_triangle(together), tolerance) is not None

    def balanced(piece: Piece) -> Piece:
        # Units must not let one piece drown the others.
        if piece.curve is not None:
            # Their sum must stay near zero, where an inverse link is not yet flat.
            source = list(map(balanced, piece.curve.source))
            source = [replace(each, scale=each.scale / len(source)) for each in source]
            return replace(piece, curve=replace(piece.curve, source=source))
        size = np.abs(piece.covariate.dense(subject)).max() if piece.effect is None else 1.0
        return replace(piece, scale=piece.scale / (size or 1.0))

    values = []
    labels = []
    has_random = []
    for linked in predictor.linked:
        if linked.association.operands and not linked.association.is_linear:
            continue  # Arbitrary parameters may leave its domain, so it was tested at the starting ones.
        own_labels = iter(linked.labels)
        for source in trajectories.basis_functions(linked, columns):
            for weight, label in zip(map(columns, linked.weights), own_labels, strict=False):
                if linked.association.is_spline and source[0].order:
                    continue  # the penalty identifies all but the straight line
                pieces = [balanced(piece).times(weight) for piece in _unwrapped(source)]
                values.append(Form([piece for piece in pieces if not is_absorbed(piece)], subject, naturals)(effects))
                labels.append(label)
                has_random.append(any(piece.is_random for piece in source))
    labels = [*map(predictor.encoder.label, predictor.fixed), *labels]
    triangle = _triangle(np.column_stack([columns.matrix(predictor.fixed), *values]))
    if dependent := _first_dependent(triangle, tolerance):
        place = dependent[0]
        others = [labels[i] for i in dependent[1]]
        place_among_associations = place - len(predictor.fixed)
        if place_among_associations < 0:
            return  # rare levels can vanish at the sampled times; `whitening` has judged the covariates
        reason = f"it cannot be told apart from {first_few(others)}" if others else "it is always zero"
        if not has_random[place_among_associations]:
            absorber = "the baseline hazard" if is_event and not others else first_few(others) or "the intercept"
            reason = f"no random effect, such as a random slope, enters it, so {absorber} absorbs it"
        elif not is_event and all(i < len(predictor.fixed) for i in dependent[1]):
            reason = "the correlation of the two outcomes' random effects absorbs it; see correlate="
        raise ModelError(f"{outcome.name}: the association {labels[place]} cannot be identified: {reason}.")
