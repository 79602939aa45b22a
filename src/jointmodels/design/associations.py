"""Declaring association coefficients, on a scale where each term has a spread of 1."""

from collections.abc import Mapping
from math import factorial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import null_space

from jointmodels.design.expression_scaling import check_domain, remainder, scattered_state, values_at
from jointmodels.design.identification import whitening
from jointmodels.design.matrices import Columns, Points
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.pieces import Curve, Form, Piece, State, axis_points
from jointmodels.design.predictors import Linked, Placement, Predictor
from jointmodels.design.sources import Source, components_of
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event

Placements: TypeAlias = Mapping[tuple[str, str], list[Placement]]  # by outcome and term
_KNOT_REACH = 2.4  # in SDs


class _Scaling(NamedTuple):
    """The coefficients of the basis functions, and the constant that comes with them, per coordinate of θ."""

    matrix: Floats
    constant: Floats


def place(curve: Curve, points: Points, state: State) -> Placement:
    form = Form(curve.source, points.subject, state.naturals)
    values = np.array([curve.argument(form(effects)) for effects in state.effects])
    centre = float(values.mean())
    spread = float(values.std())
    if not spread > 1e-9 * abs(centre):  # `check_associations` will say why
        return Placement(centre, 1.0, centre - 1.0, centre + 1.0)
    low = centre - _KNOT_REACH * spread
    high = centre + _KNOT_REACH * spread
    if curve.link != "identity":
        low = max(low, float(values.min()))
        high = min(high, float(values.max()))
    return Placement(centre, spread, low, high)


def _starting_state(trajectories: Trajectories, ledger: Ledger, sds: Floats) -> State:
    n = len(trajectories.cohort.ids)
    points = axis_points(np.zeros((1, len(sds))), np.diag(sds**2)[None])
    return State(ledger.starting_naturals(), [np.broadcast_to(point, (n, len(sds))) for point in points])


def _straight_scaling(source: Predictor, linked: Linked, curve: Curve, points: Points, state: State) -> _Scaling:
    association = linked.association
    term = linked.association.term
    if term.splits_effects and association.component is None:
        return _Scaling(np.linalg.inv(source.effect_basis).T, np.zeros(len(linked.components)))
    centre = 0.0
    if term.splits_effects:
        spread = float(np.linalg.norm(source.effect_basis[linked.components]))
    elif term.derivative or (term.is_current_level and not source.has_cuts):
        spread = source.spread / source.typical_time**term.derivative
    else:
        # What everyone shares at a time tells nothing of the association, so it is no part of the spread.
        personal = [piece for piece in curve.source if piece.is_random or not piece.is_time_alone]
        centre = place(curve, points, state).centre
        spread = place(Curve(personal, 1.0), points, state).spread
    return _Scaling(np.array([[1 / spread]]), np.array([-centre / spread]))


def _level(source: Predictor, ledger: Ledger) -> Combination:
    """The mean of value(source) over its visits, which moves with θ."""
    links = [] if source.level is None else [Link(source.level, source.spread)]
    if not source.has_cuts:
        return Combination(source.centre, links)
    # An ordinal outcome's intercept is in its cuts, and not in its value.
    intercept = ledger.naturals[source.coefficients[0]]
    links += [link._replace(weight=-link.weight) for link in intercept.links]
    return Combination(source.centre - intercept.offset, links)


def _polynomial_scaling(at: Placement, degree: int) -> _Scaling:
    """θ multiplies orthonormal Hermite polynomials of the standardised term."""
    standardised = np.polynomial.Polynomial([-at.centre / at.spread, 1 / at.spread])
    table = np.zeros((degree + 1, degree))
    for d in range(1, degree + 1):
        hermite = np.polynomial.HermiteE.basis(d).convert(kind=np.polynomial.Polynomial)
        table[: d + 1, d - 1] = hermite(standardised).coef / factorial(d) ** 0.5
    return _Scaling(table[1:], table[0])


def _spline_scaling(at: Placement) -> _Scaling:
    """θ is a straight line, and natural splines orthogonal to it that are independent under the penalty ∫ f''²."""
    knots = (np.array(at.knots) - at.centre) / at.spread
    natural = null_space(np.vander(knots, 2).T)
    cubics = natural @ np.linalg.inv(np.linalg.cholesky(natural.T @ np.abs(knots[:, None] - knots) ** 3 @ natural)).T
    grid = np.linspace(knots[0], knots[-1], 50)
    wiggles = np.abs(grid[:, None] - knots) ** 3 @ cubics
    slope, constant = line = np.polyfit(grid, wiggles, 1)
    size = np.sqrt(((wiggles - np.vander(grid, 2) @ line) ** 2).sum(axis=1).mean())
    slopes = np.append(1.0, -slope / size) / at.spread
    matrix = np.vstack([slopes, np.column_stack([np.zeros(len(knots)), cubics / size / at.spread**3])])
    return _Scaling(matrix, np.append(0.0, -constant / size) - at.centre * slopes)


def _stems(association: Association, source: Predictor, components: list[int]) -> list[str]:
    if not association.term.splits_effects or (association.is_curved and association.component):
        return [str(association.node)]
    whole = str(association.node) if association.is_curved else f"ranef({association.source})"
    return [f"{whole}[{source.effect_labels[i]}]" for i in components]


def declare_associations(
    trajectories: Trajectories,
    predictor: Predictor,
    columns: Columns,
    ledger: Ledger,
    to_fixed: Floats,
    sds: Floats,
    placements: Placements,
) -> None:
    """`to_fixed` takes a column to the fixed coefficients that mimic it. `sds` are the starting ones."""
    name = predictor.outcome.name
    points = columns.points
    for offset in predictor.right.latent_offsets:
        state = scattered_state(ledger.starting_naturals(), sds, len(points.ids))
        pieces = trajectories.term(offset, columns)
        check_domain(name, offset, pieces, points.subject, state)
        # The intercept's prior and starting value are for the whole predictor, offset included.
        shares = to_fixed.sum(axis=1) * values_at(pieces, points.subject, state).mean()
        for natural, share in zip(predictor.coefficients, shares, strict=True):
            ledger.naturals[natural].offset -= share
    for association in predictor.right.associations:
        source = trajectories.predictors[association.source]
        by_term = zip(predictor.encoder.recipes(association.weights), association.places, strict=True)
        weights = [(recipe, position) for recipes, position in by_term for recipe in recipes]
        linked = Linked(association, components_of(name, association, source), [recipe for recipe, _ in weights])
        linked.stems = _stems(association, source, linked.components)
        curves = trajectories.curves(linked, columns)
        state = _starting_state(trajectories, ledger, sds)
        if association.operands:
            state = scattered_state(state.naturals, sds, len(points.ids))
            check_domain(name, association, curves[0].source, points.subject, state)
        # The formula has a term for the span of each area, which takes up the marker's level.
        has_span = association.term.has_span and not association.is_curved
        mimic = to_fixed * Source(trajectories, association, columns).span if has_span else to_fixed
        declarer = _Declarer(predictor, linked, [position for _, position in weights], columns, ledger, mimic)
        if association.is_curved:
            measured = placements.get((name, str(association.node)))
            linked.placements = measured or [place(curve, points, state) for curve in curves]
            declarer.declare_curves()
        elif association.operands:
            declarer.declare_expression(trajectories, curves[0].source, state)
        else:
            scaling = _straight_scaling(source, linked, curves[0], points, state)
            level = None
            if has_span or association.term.is_current_level or (source.has_cuts and association.term.keeps_level):
                scaling = scaling._replace(constant=np.zeros(1))
                level = _level(source, ledger)
            declarer.declare(linked.stems, scaling, level)
        predictor.linked.append(linked)


class _Declarer:
    """Adds one association's coordinates and naturals to the ledger, crossed with its weights."""

    def __init__(
        self,
        predictor: Predictor,
        linked: Linked,
        positions: list[int],
        columns: Columns,
        ledger: Ledger,
        to_fixed: Floats,
    ) -> None:
        self.predictor = predictor
        self.linked = linked
        self.ledger = ledger
        self.name = predictor.outcome.name
        self.parts = list(zip(map(predictor.encoder.parts, linked.weights), positions, strict=True))
        self.columns = columns
        matrix = columns.matrix(linked.weights)
        # A wider prior would let a weakly measured marker pose as a frailty of any size.
        spread = 1.0 if isinstance(predictor.outcome, Event) else predictor.spread
        self.basis = spread * whitening(self.name, "term", matrix, self.labels([str(linked.association.node)]))
        self.as_fixed = to_fixed @ matrix @ self.basis
        sizes = np.abs(columns.matrix(predictor.fixed)).max(axis=0, initial=0.0)
        self.as_fixed[np.abs(self.as_fixed) * sizes[:, None] < 1e-12 * spread] = 0.0  # rounding

    def labels(self, stems: list[str]) -> list[str]:
        return [":".join([*part[:position], stem, *part[position:]]) for stem in stems for part, position in self.parts]

    def _link(self, naturals: list[int], labels: list[str], scaling: _Scaling, places: list[int]) -> None:
        self.linked.naturals += naturals
        self.linked.labels += labels
        # θ sees the term centred, and the fixed coefficients make up the difference.
        self.ledger.add_links(self.predictor.coefficients, np.kron(scaling.constant, self.as_fixed), places)

    def declare(self, stems: list[str], scaling: _Scaling, level: Combination | None = None) -> list[int]:
        labels = self.labels(stems)
        matrix = np.kron(scaling.matrix, self.basis)
        starts = np.zeros(len(labels))
        naturals, places = self.ledger.add_linear(self.name, labels, ["association"] * len(labels), matrix, starts)
        self._link(naturals, labels, scaling, places)
        if level is not None:  # θ sees the term less this level, which may move with the source's coefficients
            for partner, weight in [(-1, level.offset), *((link.source, link.weight) for link in level.links)]:
                shares = -weight * scaling.matrix.item() * self.as_fixed
                self.ledger.add_links(self.predictor.coefficients, shares, places, partner)
        return places

    def declare_expression(self, trajectories: Trajectories, pieces: list[Piece], state: State) -> None:
        """θ sees what the earlier terms leave of it, and their coefficients make up the difference."""
        linked = self.linked
        subject = self.columns.points.subject
        others = []
        naturals = []
        for earlier in self.predictor.linked:
            if not earlier.association.is_spline and set(linked.weights) <= set(earlier.weights):
                others += [values_at(f, subject, state) for f in trajectories.basis_functions(earlier, self.columns)]
                by_function = np.reshape(earlier.naturals, (-1, len(earlier.weights)))
                naturals += by_function[:, list(map(earlier.weights.index, linked.weights))].ravel().tolist()
        left = remainder(self.name, linked.association, values_at(pieces, subject, state), others)
        scaling = _Scaling(np.array([[1 / left.spread]]), np.array([-left.centre / left.spread]))
        places = self.declare(linked.stems, scaling)
        self.ledger.add_links(naturals, np.kron(-left.slopes[:, None] / left.spread, self.basis), places)

    def declare_curves(self) -> None:
        association = self.linked.association
        for stem, at in zip(self.linked.stems, self.linked.placements, strict=True):
            if association.is_spline:
                self._declare_spline(stem, at)
            else:
                powers = [f"{stem}[{power + 1}]" for power in range(association.degree)]
                self.declare(powers if association.degree > 1 else [stem], _polynomial_scaling(at, association.degree))

    def _declare_spline(self, stem: str, at: Placement) -> None:
        """Only the straight line has a row in the summary."""
        ledger = self.ledger
        scaling = _spline_scaling(at)
        trend = self.labels([f"{stem}[trend]"])
        _, places = ledger.add_linear(
            self.name, trend, ["association"] * len(trend), self.basis / at.spread, np.zeros(len(trend))
        )
        smooth = [
            ledger.add_coordinate(self.name, stem, "smooth") for _ in range((len(scaling.constant) - 1) * len(trend))
        ]
        ledger.smooths[self.name, f"smoothing of {stem}"] = smooth
        labels = self.labels([stem] * len(scaling.matrix))
        naturals = [ledger.add_natural(self.name, label, None, Combination()) for label in labels]
        ledger.add_links(naturals, np.kron(scaling.matrix, self.basis), places + smooth)
        self._link(naturals, labels, scaling, places + smooth)
