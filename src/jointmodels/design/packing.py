"""Parts as the kernels' layout: shared columns stored once, and subjects side by side in blocks."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jointmodels.design.matrices import Covariate
from jointmodels.design.parts import Part
from jointmodels.design.pieces import Piece
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.engine.layout import Layout


class Packed(NamedTuple):
    layout: Layout
    constants: Floats  # of the coefficients
    factors: Integers
    places: Integers
    subject_constants: Floats


@dataclass
class _Distinct:
    """Numbers arrays by their contents. None is an array of ones."""

    length: int
    arrays: list[Floats] = field(default_factory=list)
    _by_sum: dict[float, list[int]] = field(default_factory=dict)

    def index(self, array: Floats | None) -> int:
        values = np.ones(self.length) if array is None else array
        candidates = self._by_sum.setdefault(float(values.sum()), [])
        for candidate in candidates:
            if np.array_equal(self.arrays[candidate], values):
                return candidate
        candidates.append(len(self.arrays))
        self.arrays.append(values)
        return candidates[-1]


def _table(rows: list[tuple[int, ...]], width: int) -> Integers:
    return np.array(rows, dtype=np.int64).reshape(len(rows), width)


def _part_columns(part: Part) -> tuple[list[Floats], list[int], int]:
    """The distinct columns, those with loadings first; each piece's column; and how many have loadings."""
    distinct = _Distinct(len(part.subject))
    for piece in part.pieces:
        if piece.effect is not None:
            distinct.index(piece.covariate.by_row)
    n_random = len(distinct.arrays)
    return distinct.arrays, [distinct.index(piece.covariate.by_row) for piece in part.pieces], n_random


def _seat(counts: Integers) -> Integers:
    """Each subject's block × WIDTH + lane. Like counts sit together, so that there is little padding."""
    order = np.lexsort([*counts, counts.sum(axis=0)])
    return np.argsort(order).astype(np.int64)


def _pack_rows(parts: list[Part], columns: list[list[Floats]], n: int) -> tuple[Integers, Integers, Floats]:
    counts = np.array([np.bincount(part.subject, minlength=n) for part in parts])
    places, n_blocks = _seat(counts), -(-n // WIDTH)
    seated = np.zeros((len(parts), n_blocks * WIDTH), dtype=np.int64)
    seated[:, places] = counts
    n_rows = seated.reshape(len(parts), n_blocks, WIDTH).max(axis=2).T
    sizes = n_rows * [len(part.responses) + len(own) for part, own in zip(parts, columns, strict=True)]
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    rows = lane_zeros(int(sizes.sum()))
    for k, part in enumerate(parts):
        block, lane = np.divmod(places[part.subject], WIDTH)
        at, stride = (starts[block, k] + part.ranks) * WIDTH + lane, n_rows[block, k] * WIDTH
        for values in (*part.responses, *columns[k]):
            rows.reshape(-1)[at] = values
            at += stride
    return places, np.ascontiguousarray(np.stack([starts, n_rows], axis=2)), rows


def _part_table(
    parts: list[Part], columns: Sequence[list[Floats]], n_random: Sequence[int], loaded: list[int], q: int
) -> tuple[Integers, int]:
    """Layout.parts, and the length of a frame. `loaded` has each loading's column."""
    table, first, frame = [], 0, q
    for part, own, random in zip(parts, columns, n_random, strict=True):
        pooled = part.density == Density.POISSON and random == 1 and bool((own[0] == 1).all())
        start, stop = bisect_left(loaded, first), bisect_left(loaded, first + len(own))
        table.append(
            (
                part.density,
                len(part.responses),
                first,
                random,
                len(own),
                first + len(own),
                pooled,
                start,
                stop - start,
                frame,
            )
        )
        first, frame = first + len(own) + 1, frame + random * (len(own) + 2)
    return _table(list(table), 10), frame


def pack(parts: list[Part], n_subjects: int, n_effects: int) -> Packed:
    columns, piece_columns, n_random = zip(*map(_part_columns, parts), strict=True)
    firsts = np.cumsum([0, *(len(own) + 1 for own in columns)]).tolist()
    located: list[tuple[int, Piece]] = []
    for k, part in enumerate(parts):
        located += [(firsts[k] + column, piece) for column, piece in zip(piece_columns[k], part.pieces, strict=True)]
        if part.parameter is not None:
            located.append((firsts[k + 1] - 1, Piece(Covariate(), (part.parameter,))))
    loadings = sorted({(slot, piece.effect) for slot, piece in located if piece.effect is not None})
    slot_of = {loading: firsts[-1] + i for i, loading in enumerate(loadings)}
    covariates, coefficients = _Distinct(n_subjects), dict[tuple[float, tuple[int, ...]], int]()
    sources = [
        (
            slot if piece.effect is None else slot_of[slot, piece.effect],
            covariates.index(piece.covariate.by_subject),
            coefficients.setdefault((piece.scale, piece.naturals), len(coefficients)),
        )
        for slot, piece in located
    ]

    places, extents, rows = _pack_rows(parts, list(columns), n_subjects)
    packed_covariates = lane_zeros(len(extents), len(covariates.arrays))
    # Empty lanes copy a real subject, so that their family parameters are valid.
    occupant = np.zeros(len(extents) * WIDTH, dtype=np.intp)
    occupant[places] = np.arange(n_subjects)
    for i, values in enumerate(covariates.arrays):
        packed_covariates[:, i] = values[occupant].reshape(-1, WIDTH)
    part_table, frame_length = _part_table(parts, columns, n_random, [slot for slot, _ in loadings], n_effects)
    units = np.ones(firsts[-1])
    for k, part in enumerate(parts):
        units[firsts[k] :][: n_random[k]] = [part.spread / (np.abs(c).max() or 1.0) for c in columns[k][: n_random[k]]]
    layout = Layout(
        n_effects=n_effects,
        first_loading_slot=firsts[-1],
        most_random_columns=max(n_random),
        frame_length=frame_length,
        n_slots=firsts[-1] + len(loadings),
        parts=part_table,
        loadings=_table(list(loadings), 2),
        sources=_table(list(sources), 3),
        units=units,
        extents=extents,
        rows=rows,
        covariates=packed_covariates,
    )
    degree = max((len(naturals) for _, naturals in coefficients), default=0)
    factors = _table([naturals + (-1,) * (degree - len(naturals)) for _, naturals in coefficients], degree)
    subject_constants = np.zeros(n_subjects)
    for part in parts:
        subject_constants += np.bincount(part.subject, np.broadcast_to(part.constants, part.subject.shape), n_subjects)
    return Packed(
        layout, np.array([scale for scale, _ in coefficients], dtype=float), factors, places, subject_constants
    )
