"""The times at which a formula's terms jump or bend. Integrals over time are cut there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jointmodels.data.columns import is_missing
from jointmodels.design.matrices import Encoder, Points
from jointmodels.design.quadrature import Roughness
from jointmodels.spec.syntax import COMPARISONS, Call, Constant, Node, column_names, walk


def _is_linear(node: Node, clock: str) -> bool:
    """Whether, for one subject, it is a constant plus a multiple of time."""
    if not isinstance(node, Call) or clock not in column_names(node):
        return True
    moving = [part for part in node.arguments if clock in column_names(part)]
    if node.function == "/" and moving != [node.arguments[0]]:
        return False
    is_product = node.function == "*" and len(moving) > 1
    is_arithmetic = node.function in ("(", "I", "scale", "+", "-", "*", "/")
    return is_arithmetic and not is_product and all(_is_linear(part, clock) for part in moving)


def _crossings(factor: Node, encoder: Encoder) -> Iterator[tuple[Node, list[float]]]:
    """Expressions, each with the values at which it makes the factor jump or bend."""
    for node in walk(factor):
        match node:
            case Call("ns" | "bs", (argument, *_)):
                yield argument, encoder.frozen[str(node)]
            case Call("abs", (argument,)):
                yield argument, [0.0]
            case Call(function, (left, right)) if function in ("pmin", "pmax", *COMPARISONS):
                if not any(isinstance(side, Constant) and isinstance(side.value, str) for side in (left, right)):
                    yield Call("-", (left, right)), [0.0]


def _roots(encoder: Encoder, line: Node, targets: list[float], points: Points) -> Roughness:
    columns = [(points.by_subject | points.by_row)[name] for name in column_names(line) if name != encoder.clock]
    if not columns:
        points = Points(np.zeros(1), np.zeros(1, dtype=np.intp), np.zeros(1), {}, {})
    elif len(points.subject):
        lacking = [is_missing(column) for column in encoder.evaluator(line, points).columns.values()]
        points = points.select(~np.any(lacking, axis=0))
    at_zero, at_one = (
        encoder.evaluator(line, replace(points, time=np.full(len(points.subject), time))).numbers(line)
        for time in (0.0, 1.0)
    )
    moves = at_one != at_zero
    times = (np.array(targets) - at_zero[moves, None]) / (at_one - at_zero)[moves, None]
    if not columns:
        return Roughness(times.ravel())
    return Roughness(np.empty(0), np.repeat(points.subject[moves], len(targets)), times.ravel())


def kinks(encoder: Encoder, factor: Node, points: Points) -> list[Roughness]:
    """`points` have each subject's covariates, once for each set of values that they take."""
    if (planned := encoder.planned_times(factor)) is not None:
        return [Roughness(planned)]
    return [
        _roots(encoder, line, targets, points)
        for line, targets in _crossings(factor, encoder)
        if encoder.clock in column_names(line) and _is_linear(line, encoder.clock)
    ]
