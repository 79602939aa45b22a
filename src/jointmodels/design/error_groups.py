"""Outcomes whose errors at one visit are correlated."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import sort_key
from jointmodels.data.records import Cohort, Measurements
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.parts import Cells, Part
from jointmodels.design.pieces import Curve, Piece
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.errors import ModelError, counted, first_few
from jointmodels.spec.structure import Structure

MOST_MEMBERS = 50
LEAST_SHARED_VISITS = 10


class ErrorGroup(NamedTuple):
    """A Gaussian copula joins the normal scores of its members' errors."""

    members: tuple[str, ...]
    correlations: Integers  # (members, members): places among the naturals, the diagonal's holding 1
    partials: Integers  # the naturals that those are made from; see `engine.parameters`


def _shared_visits(structure: Structure, cohort: Cohort) -> dict[tuple[str, str], int]:
    """For each pair, in the order declared."""
    names = structure.may_share_errors
    is_seen = np.zeros((len(names), 1 + max((cohort.markers[name].visit.max() for name in names), default=0)), bool)
    for row, name in zip(is_seen, names, strict=True):
        row[cohort.markers[name].visit] = True
    pairs = combinations(zip(names, is_seen, strict=True), 2)
    return {(a, b): int(np.count_nonzero(first & second)) for (a, first), (b, second) in pairs}


def _declare_group(declared: tuple[str, ...], pairs: list[tuple[str, str]], ledger: Ledger) -> ErrorGroup:
    """Two members that are seen together only through others have a correlation that no data bear on."""
    if (k := len(declared)) > MOST_MEMBERS:
        raise ModelError(
            f"At most {MOST_MEMBERS} outcomes can have correlated errors, not {k}. Use errors='independent'."
        )
    # Those others go first, so that its prior holds a partial correlation given them, which bends no seen one.
    members = tuple(sorted(declared, key=lambda name: -sum(name in pair for pair in pairs)))
    one, zero = (ledger.add_natural("correlation", str(value), None, Combination(value)) for value in (1.0, 0.0))
    correlations = np.full((k, k), one, dtype=np.int64)
    partials = np.full((k, k), zero, dtype=np.int64)
    for first, second in combinations(declared, 2):
        j, i = sorted(map(members.index, (first, second)))
        term = f"{first}:error, {second}:error"
        is_seen = (first, second) in pairs
        place = ledger.add_coordinate("correlation", term, "correlation" if is_seen else "unseen correlation")
        partials[i, j] = ledger.add_natural("correlation", term, None, Combination(links=[Link(place, 1.0)]))
        natural = ledger.add_natural("correlation", term, "correlation" if is_seen else None, Combination(), place)
        correlations[i, j] = correlations[j, i] = natural
    return ErrorGroup(members, correlations, partials)


def _note_unseen(cohort: Cohort, counts: dict[tuple[str, str], int]) -> None:
    pairs = first_few(f"{first} and {second} share {counted(n, 'visit')}" for (first, second), n in counts.items())
    note = f"A correlation of errors is estimated only from {LEAST_SHARED_VISITS} shared visits or more: {pairs}."
    if counts:
        cohort.note(note)


def declare_errors(structure: Structure, cohort: Cohort, ledger: Ledger) -> list[ErrorGroup]:
    shared = _shared_visits(structure, cohort)
    group_of = {name: {name} for name in structure.may_share_errors}
    pairs = [pair for pair, n in shared.items() if n >= LEAST_SHARED_VISITS]
    for first, second in pairs:
        joined = group_of[first] | group_of[second]
        group_of |= dict.fromkeys(joined, joined)
    unseen = {(a, b): n for (a, b), n in shared.items() if n < LEAST_SHARED_VISITS and (n or b in group_of[a])}
    _note_unseen(cohort, unseen)
    groups = dict.fromkeys(tuple(name for name in group_of if name in group) for group in group_of.values())
    return [_declare_group(members, pairs, ledger) for members in groups if len(members) > 1]


def partial_places(group: ErrorGroup, ledger: Ledger) -> Integers:
    """Where in θ each partial correlation is, below the diagonal."""
    places = np.full(group.partials.shape, -1, dtype=np.int64)
    for i, j in zip(*np.tril_indices(len(places), -1), strict=True):
        places[i, j] = ledger.naturals[group.partials[i, j]].links[0].source
    return places


def correlation_table(groups: list[ErrorGroup]) -> Integers:
    """`ParameterMap.errors`: all groups as one matrix of blocks."""
    size = sum(len(group.members) for group in groups)
    start = 0
    table = np.full((2, size, size), -1, dtype=np.int64)
    for group in groups:
        inside = slice(start, start := start + len(group.members))
        table[:, inside, inside] = group.partials, group.correlations
    return table


def visit_rows(members: list[Measurements]) -> tuple[Integers, list[Integers]]:
    """The subject of each visit, and each member's rows among the visits, in an order that the user's cannot move."""
    visits, inverse = np.unique(np.concatenate([rows.visit for rows in members]), return_inverse=True)
    places = np.split(inverse, np.cumsum([len(rows.visit) for rows in members])[:-1])
    subject = np.empty(len(visits), dtype=np.int64)
    time = np.empty(len(visits))
    keys = []
    for rows, at in zip(members, places, strict=True):
        subject[at] = rows.subject
        time[at] = rows.time
        for values in (rows.response, *map(sort_key, rows.by_row.values())):
            keys.append(np.full(len(visits), np.inf))
            keys[-1][at] = values
    order = np.lexsort([*keys, time, subject])
    rank = np.argsort(order)
    return subject[order], [rank[at] for at in places]


def _spread_out(values: Floats, rows: Integers, n: int) -> Floats:
    spread = np.zeros(n)
    spread[rows] = values
    return spread


def _moved(pieces: list[Piece], rows: Integers, n: int) -> list[Piece]:
    """To these of n rows."""
    curves: dict[Curve, Curve] = {}
    moved = []
    for piece in pieces:
        if piece.curve is not None:
            if piece.curve not in curves:
                curves[piece.curve] = replace(piece.curve, source=_moved(piece.curve.source, rows, n))
            piece = replace(piece, curve=curves[piece.curve])
        by_row = piece.covariate.by_row
        moved.append(piece if by_row is None else piece.with_rows(_spread_out(by_row, rows, n)))
    return moved


def joined_part(group: ErrorGroup, cohort: Cohort, parts: list[Part]) -> Part:
    """The members' parts as one, with a row for each visit."""
    subject, places = visit_rows([cohort.markers[name] for name in group.members])
    cells = list(map(Cells, parts, places))
    n = len(subject)
    k = len(parts)
    present, responses = ([_spread_out(part.responses[c], rows, n) for part, rows in cells] for c in range(2))
    return Part(
        ", ".join(group.members),
        Density.COPULA,
        subject,
        [(np.sum(present, axis=0) < k).astype(float), *present, *responses],
        [replace(piece, predictor=j) for j, (part, rows) in enumerate(cells) for piece in _moved(part.pieces, rows, n)],
        parameters=[*(part.parameters[0] for part in parts), *group.correlations[np.tril_indices(k, -1)].tolist()],
        n_predictors=k,
        constants=np.sum([_spread_out(np.asarray(part.constants), rows, n) for part, rows in cells], axis=0),
        members=cells,
    )
