"""Parts as the kernels' layout: shared columns stored once, and subjects side by side in blocks."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jointmodels.components.families.base import Parameter
from jointmodels.components.links import CORNERS
from jointmodels.design.centring import apart_from_random_columns, centred
from jointmodels.design.matrices import Covariate
from jointmodels.design.parts import Part
from jointmodels.design.pieces import Curve, Piece
from jointmodels.engine import copula
from jointmodels.engine.curves import BEND_CODES
from jointmodels.engine.densities import Density
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.engine.layout import CurveField, Layout, PartField
from jointmodels.engine.links import Link

# A frame's curvature is a difference of slopes. Over the usual tiny step, a corner would make it huge.
_ACROSS_CORNERS = 2e4


class Packed(NamedTuple):
    layout: Layout
    constants: Floats  # of the coefficients
    factors: Integers
    places: Integers
    subject_constants: Floats


@dataclass
class _Distinct:
    """Numbers arrays by their contents and a tag. None is an array of ones."""

    length: int
    arrays: list[Floats] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    _by_sum: dict[tuple[int, float], list[int]] = field(default_factory=dict)

    def index(self, array: Floats | None, tag: int = 0) -> int:
        values = np.ones(self.length) if array is None else array
        candidates = self._by_sum.setdefault((tag, float(values.sum())), [])
        for candidate in candidates:
            if np.array_equal(self.arrays[candidate], values):
                return candidate
        candidates.append(len(self.arrays))
        self.arrays.append(values)
        self.tags.append(tag)
        return candidates[-1]


def _table(rows: list[tuple[int, ...]], width: int) -> Integers:
    return np.array(rows, dtype=np.int64).reshape(len(rows), width)


class _Bent(NamedTuple):
    curve: Curve
    weight: int  # its place among the part's weights
    source: int  # the predictor that it reads
    target: int  # and the one that it adds to
    pieces: list[Piece]  # its coefficients


class _Arranged:
    """One part's columns, curves and slots, numbered from its own first."""

    def __init__(self, part: Part) -> None:
        self.part = part
        n = len(part.subject)
        self.weights = _Distinct(n)
        self.curves: list[_Bent] = []
        self.spreads = dict(
            enumerate([cells.part.spread for cells in part.members] or [part.spread] * part.n_predictors)
        )
        self.formulas = {i: each for i, each in enumerate(part.parameters) if isinstance(each, Parameter)}
        self.first_formula = part.n_predictors - len(self.formulas)
        self.spreads |= dict.fromkeys(range(self.first_formula, part.n_predictors), 1.0)
        self.depth = part.n_predictors
        fed = self._straightened(part.pieces)
        self.responses = [*part.responses, *self.weights.arrays, *([part.band.positions] if part.band else [])]
        self.columns = _Distinct(n)
        self.n_random = len({self.columns.index(p.covariate.by_row, feed) for feed, p in fed if p.effect is not None})
        self.slotted = [(self.columns.index(piece.covariate.by_row, feed), piece) for feed, piece in fed]
        self.n_slots = len(self.columns.arrays)
        is_shift = self.n_random == 1 and self.depth == 1 and bool((self.columns.arrays[0] == 1).all())
        self.pooled = part.density == Density.POISSON and is_shift
        self.slotted += [
            (self.n_slots + i, Piece(Covariate(), (natural,)))
            for i, natural in enumerate(part.parameters)
            if isinstance(natural, int)
        ]
        self.n_slots += len(part.parameters) + self.pooled
        self.curve_slots = []
        for bent in self.curves:
            self.slotted += [(self.n_slots + piece.order, piece) for piece in bent.pieces]
            self.curve_slots.append(self.n_slots)
            self.n_slots += bent.curve.size
        self.band_slot = self.n_slots
        if part.band:
            self.slotted += [(self.band_slot + piece.order, piece) for piece in part.band.pieces]
            self.n_slots += 1 + max(piece.order for piece in part.band.pieces)

    def _straightened(self, pieces: list[Piece], feed: int = 0, stretch: float = 1.0) -> list[tuple[int, Piece]]:
        """Each straight piece, with the predictor that it feeds. Every curve gets a predictor, inner ones first."""
        straight: dict[int, list[Piece]] = {}
        grouped = dict[tuple[Curve, int, int], list[Piece]]()
        for piece in centred(pieces):
            target = feed + piece.predictor
            if piece.curve is None:
                straight.setdefault(target, []).append(piece)
            else:
                grouped.setdefault((piece.curve, self.weights.index(piece.covariate.by_row), target), []).append(piece)
        fed = [(target, piece) for target, own in straight.items() for piece in apart_from_random_columns(own)]
        for (curve, weight, target), coefficients in grouped.items():
            source = self.depth
            self.depth += 2
            inner_stretch = _ACROSS_CORNERS if curve.link in CORNERS else stretch
            self.spreads[source] = self.spreads[source + 1] = inner_stretch * curve.source_spread
            fed += self._straightened(curve.source, source, inner_stretch)
            self.curves.append(_Bent(curve, weight, source, target, coefficients))
        return fed

    def curve_rows(self, first_slot: int, numbers: list[float | Floats]) -> list[tuple[int, ...]]:
        """Rows of Layout.curves, whose numbers are appended to `numbers`."""
        rows: list[tuple[int, ...]] = []
        for (curve, weight, source, target, _), slot in zip(self.curves, self.curve_slots, strict=True):
            shape = BEND_CODES[curve.link], bool(curve.knots), curve.size, first_slot + slot, len(numbers)
            rows.append((*shape, len(self.part.responses) + weight, source, target))
            numbers += [curve.low, curve.width, *curve.knots]
        return rows

    def formula_fields(self) -> tuple[int, int, bool]:
        """The fields of `Layout.parts` that describe parameters with predictors."""
        pieces = [piece for piece in self.part.pieces if piece.predictor >= self.first_formula]
        return (
            sum(1 << i for i in self.formulas),
            sum(each.is_chance << i for i, each in self.formulas.items()),
            any(piece.covariate.by_row is not None or piece.curve for piece in pieces),
        )

    def units(self) -> Floats:
        units = np.ones(self.n_slots)
        for c in range(self.n_random):
            units[c] = self.spreads[self.columns.tags[c]] / (np.abs(self.columns.arrays[c]).max() or 1.0)
        return units


def _pack_rows(arranged: list[_Arranged], n: int) -> tuple[Integers, Integers, Floats]:
    """Each subject's seat, the extents and the rows. Like counts sit together, so that there is little padding."""
    counts = np.array([np.bincount(each.part.subject, minlength=n) for each in arranged])
    seats = np.argsort(np.lexsort([*counts, counts.sum(axis=0)])).astype(np.int64)
    n_blocks = -(-n // WIDTH)
    seated = np.zeros((len(arranged), n_blocks * WIDTH), dtype=np.int64)
    seated[:, seats] = counts
    n_rows = seated.reshape(len(arranged), n_blocks, WIDTH).max(axis=2).T
    sizes = n_rows * [len(each.responses) + len(each.columns.arrays) for each in arranged]
    starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
    rows = lane_zeros(int(sizes.sum()))
    for k, each in enumerate(arranged):
        block, lane = np.divmod(seats[each.part.subject], WIDTH)
        at = (starts[block, k] + each.part.ranks) * WIDTH + lane
        stride = n_rows[block, k] * WIDTH
        for values in (*each.responses, *each.columns.arrays):
            rows.reshape(-1)[at] = values
            at += stride
    return seats, np.stack([starts, n_rows], axis=2), rows


def _describe(arranged: list[_Arranged], loaded: list[int], q: int) -> tuple[Integers, Integers, Floats, int]:
    """Layout's parts, curves, numbers and frame length. `loaded` has the slot of each loading's column."""
    parts: list[tuple[int, ...]] = []
    curves: list[tuple[int, ...]] = []
    numbers: list[float | Floats] = []
    first = 0
    frame = q
    for each in arranged:
        part = each.part
        start = bisect_left(loaded, first)
        kind = part.density, Link[part.link.upper()], len(each.responses), each.pooled
        slots = first, each.n_random, len(each.columns.arrays), len(part.parameters), each.n_slots
        spans = start, bisect_left(loaded, first + each.n_slots) - start, len(curves), len(each.curves), frame
        gammas = sum((cells.part.density == Density.GAMMA) << j for j, cells in enumerate(part.members))
        band = part.band.table.shape[1] if part.band else 0, len(numbers), first + each.band_slot
        numbers += list(part.band.table.reshape(-1, WIDTH)) if part.band and band[0] > 1 else []
        parts.append((*kind, *slots, part.n_predictors, each.depth, *spans, gammas, 0, *band, *each.formula_fields()))
        curves += each.curve_rows(first, numbers)
        first = first + each.n_slots
        frame = frame + each.n_random * (each.n_slots + 1)
    in_lanes = np.array([np.broadcast_to(each, WIDTH) for each in numbers], dtype=float).reshape(-1, WIDTH)
    return _table(parts, len(PartField)), _table(curves, len(CurveField)), in_lanes, frame


def with_scratch(layout: Layout) -> Layout:
    """Copulas need room that depends on the most rows in a block."""
    parts = layout.parts.copy()
    lengths = [0]
    for part, n in zip(parts, layout.extents[:, :, 1].max(axis=0).tolist(), strict=True):
        part[PartField.SCRATCH] = sum(lengths)
        if part[PartField.DENSITY] == Density.COPULA:
            lengths.append(copula.scratch_length(int(part[PartField.PREDICTORS]), n))
    return layout._replace(parts=parts, copula_length=sum(lengths))


def pack(parts: list[Part], weights: Floats, n_effects: int) -> Packed:
    n_subjects = len(weights)
    arranged = list(map(_Arranged, parts))
    firsts = np.cumsum([0, *(each.n_slots for each in arranged)]).tolist()
    located = [
        (first + slot, piece) for first, each in zip(firsts, arranged, strict=False) for slot, piece in each.slotted
    ]
    loadings = sorted({(slot, piece.effect) for slot, piece in located if piece.effect is not None})
    slot_of = {loading: firsts[-1] + i for i, loading in enumerate(loadings)}
    covariates = _Distinct(n_subjects)
    coefficients = dict[tuple[float, tuple[int, ...]], int]()
    sources = [
        (
            slot if piece.effect is None else slot_of[slot, piece.effect],
            covariates.index(piece.covariate.by_subject),
            coefficients.setdefault((piece.scale, piece.naturals), len(coefficients)),
        )
        for slot, piece in located
    ]

    seats, extents, rows = _pack_rows(arranged, n_subjects)
    # Empty lanes copy a real subject, so that their family parameters are valid.
    occupant = np.zeros(len(extents) * WIDTH, dtype=np.intp)
    occupant[seats] = np.arange(n_subjects)
    in_twins = np.array([part.before_entry for part in parts])
    stride = 2 if in_twins.any() else 1
    packed_covariates = lane_zeros(stride * len(extents), len(covariates.arrays))
    for i, values in enumerate(covariates.arrays):
        packed_covariates[:, i] = np.repeat(values[occupant].reshape(-1, WIDTH), stride, axis=0)
    extents = np.ascontiguousarray(np.repeat(extents, stride, axis=0))
    if stride == 2:
        extents[1::2, ~in_twins, 1] = 0
    seated_weights = np.zeros(len(occupant))
    seated_weights[seats] = weights
    loaded = [slot for slot, _ in loadings]
    part_table, curves, numbers, frame_length = _describe(arranged, loaded, n_effects)
    feeds = [each.columns.tags + [0] * (each.n_slots - len(each.columns.tags)) for each in arranged]
    layout = Layout(
        n_effects=n_effects,
        first_loading_slot=firsts[-1],
        most_random_columns=max(each.n_random for each in arranged),
        frame_length=frame_length,
        n_slots=firsts[-1] + len(loadings),
        copula_length=0,
        stride=stride,
        parts=part_table,
        curves=curves,
        numbers=numbers,
        loadings=_table(list(loadings), 2),
        sources=_table(list(sources), 3),
        feeds=np.concatenate(feeds).astype(np.int64),
        units=np.concatenate([each.units() for each in arranged]),
        extents=extents,
        rows=rows,
        covariates=packed_covariates,
        weights=np.repeat(seated_weights.reshape(-1, WIDTH), stride, axis=0),
    )
    degree = max((len(naturals) for _, naturals in coefficients), default=0)
    factors = _table([naturals + (-1,) * (degree - len(naturals)) for _, naturals in coefficients], degree)
    subject_constants = np.zeros(n_subjects)
    for part in parts:
        subject_constants += np.bincount(part.subject, np.broadcast_to(part.constants, part.subject.shape), n_subjects)
    constants = np.array([scale for scale, _ in coefficients], dtype=float)
    places = seats + seats // WIDTH * WIDTH * (stride - 1)
    return Packed(with_scratch(layout), constants, factors, places, subject_constants)
