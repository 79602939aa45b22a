"""A cohort's typical values, and a hazard's columns there.

With an interaction, a main effect's coefficient describes a subject whose other terms are zero. Nobody need be like
that, so hazard ratios and the baseline plot are given at typical values.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from jointmodels.data.columns import Indices, is_labels
from jointmodels.data.rounding import LEAST_SHARING
from jointmodels.design.design import Design
from jointmodels.design.kinks import kinks
from jointmodels.design.matrices import Columns, Points, Recipe
from jointmodels.design.pieces import Curve, Form
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.design.quadrature import Roughness
from jointmodels.engine.lanes import Floats
from jointmodels.inference.mode import pilot_design
from jointmodels.spec.associations import expression
from jointmodels.spec.outcomes import Event
from jointmodels.spec.syntax import Call, Node, column_names

_ROUNDING = 1e-9  # as a share of the largest value


def _mean(values: Floats, weights: Floats) -> float:
    """A centred column has a mean of exactly zero."""
    mean = float(np.average(values, weights=weights))
    return mean if abs(mean) > _ROUNDING * np.abs(values).max() else 0.0


def _typical_number(values: Floats, weights: Floats, subject: Indices) -> float:
    """The mean. Two values code two groups, so the lower is taken, as a factor's reference level is."""
    is_low = values == values.min()
    is_two_valued = (is_low | (values == values.max())).all()
    if is_two_valued and np.count_nonzero(np.bincount(subject[is_low])) >= LEAST_SHARING:
        return float(values.min())
    return _mean(values, weights)


def _covariate_values(design: Design, event: Event) -> dict[str, float]:
    """Each subject counts once. Their episodes share that by length, so splitting an episode changes nothing."""
    episodes = design.cohort.events[event.name]
    encoder = design.predictors[event.name].encoder
    subject = episodes.subject
    length = episodes.end - episodes.start
    total = np.bincount(subject, length)[subject]
    # Some who enter late leave at once, with no time at risk.
    weights = design.cohort.weights[subject] * np.divide(length, total, out=np.ones(len(subject)), where=total > 0)
    middles = design.trajectories.event_points(
        event, np.arange(len(subject)), episodes.end - length / 2 - episodes.zero
    )

    typical = {}
    numeric = [factor for factor in event.right.factors if factor not in encoder.levels]
    for name in column_names(*numeric):
        if name == encoder.clock:
            continue
        column = episodes.by_row[name] if name in episodes.by_row else episodes.by_subject[name][subject]
        if not is_labels(column):
            typical[name] = _typical_number(np.asarray(column, dtype=float), weights, subject)
    typical[encoder.clock] = _mean(middles.time, design.cohort.weights[subject] * length)
    for factor in numeric:
        # An expression that uses a label has no typical argument, so it takes its own mean.
        if not typical.keys() >= set(column_names(factor)):
            columns = zip(encoder.labels[factor], encoder.factor_columns(factor, middles), strict=True)
            typical |= {label: _mean(column.dense(subject), weights) for label, column in columns}
    return typical


def _middle_of_follow_up(design: Design, event: Event) -> Points:
    """With the covariates of each subject's first episode."""
    episodes = design.cohort.events[event.name]
    subject, first = np.unique(episodes.subject, return_index=True)
    time = (episodes.start[first] + episodes.last(episodes.end, len(design.cohort.ids))[subject]) / 2
    return design.trajectories.event_points(event, first, time - episodes.zero[first])


def _association_values(design: Design, event: Event, naturals: Floats) -> dict[str, float]:
    """Each term's mean over the subjects, half-way through their follow-up and with random effects of zero."""
    points = _middle_of_follow_up(design, event)
    effects = np.zeros((len(design.cohort.ids), len(design.covariance.names)))
    columns = Columns(design.predictors[event.name].encoder, points)
    typical = {}
    for linked in design.predictors[event.name].linked:
        curves = dict(zip(linked.stems, design.trajectories.curves(linked, columns), strict=True))
        for factor in linked.association.node.arguments if linked.association.product[1:] else ():
            assert isinstance(factor, Call)
            curves[str(factor)] = Curve(design.trajectories.term(expression(factor), columns), 1.0)
        for stem, curve in curves.items():
            values = curve.argument(Form(curve.source, points.subject, naturals)(effects))
            typical[stem] = _mean(values, design.cohort.weights[points.subject])
    return typical


def record_typical_values(design: Design, theta: Floats) -> None:
    """Fill each hazard's `typical`. It is saved with the fit, so it holds only means, and values that many share."""
    naturals = design.expand(theta[None])[0][0]
    sample = pilot_design(design)
    for name, event in design.structure.events.items():
        design.predictors[name].typical = _covariate_values(design, event) | _association_values(
            sample, event, naturals
        )


class BasisFunction(NamedTuple):
    """One function of one component of an association. A straight association has one: its value."""

    stem: str  # the component's label
    name: str  # the same without poly() or s()
    curve: Curve
    order: int
    product: tuple[str, ...]  # the stems that it is the interaction of; or else its own


class HazardColumn(NamedTuple):
    """What one coefficient multiplies: covariates, and perhaps an association."""

    natural: int
    recipe: Recipe
    siblings: list[Recipe]  # the other covariates that are coded together with these
    function: BasisFunction | None = None

    @property
    def term(self) -> tuple[Node, ...]:
        return tuple(factor for factor, _ in self.recipe)

    @property
    def groups(self) -> dict[Node, int]:
        """Factors whose first column is there too, as in `age:drug` without `age`. With levels, they pick a group."""
        return {
            factor: index
            for place, (factor, index) in enumerate(self.recipe)
            if (*self.recipe[:place], (factor, 0), *self.recipe[place + 1 :]) in self.siblings
        }


def association_columns(linked: Linked) -> list[HazardColumn]:
    association = linked.association
    functions = []
    for place, stem in enumerate(linked.stems):
        knots = linked.placements[place].knots if association.is_spline else ()
        curve = Curve([], 1.0, degree=association.degree, knots=knots)
        name = stem.replace(str(association.node), str(association.inner))
        product_of = tuple(association.product) if association.product[1:] else (stem,)
        functions += [BasisFunction(stem, name, curve, order, product_of) for order in range(curve.size)]
    pairs = zip(linked.naturals, product(functions, linked.weights), strict=True)
    return [HazardColumn(natural, weight, linked.weights, function) for natural, (function, weight) in pairs]


def hazard_columns(predictor: Predictor) -> list[HazardColumn]:
    pairs = zip(predictor.coefficients, predictor.fixed, strict=True)
    fixed = [HazardColumn(natural, recipe, predictor.fixed) for natural, recipe in pairs]
    return fixed + [column for linked in predictor.linked for column in association_columns(linked)]


def _shown(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")


@dataclass(frozen=True)
class Profile:
    """One imagined subject. A term without a value is zero, and a factor without a level is at its reference."""

    predictor: Predictor
    values: Mapping[str, float]
    levels: Mapping[Node, int] = field(default_factory=dict)

    def _can_evaluate(self, factor: Node) -> bool:
        return all(name in self.values for name in column_names(factor))

    def _points(self, times: Floats) -> Points:
        by_row = {name: np.full(len(times), value) for name, value in self.values.items()}
        return Points(np.array(["a typical subject"]), np.zeros(len(times), dtype=np.intp), times, by_row, {})

    def _evaluated(self, factor: Node, times: Floats) -> Floats:
        points = self._points(times)
        columns = self.predictor.encoder.factor_columns(factor, points)
        return np.array([column.dense(points.subject) for column in columns])

    def follows_time(self, factor: Node) -> bool:
        """Whether the clock and the profile's values settle the factor."""
        clock = self.predictor.encoder.clock
        names = column_names(factor)
        return clock in names and all(name == clock or name in self.values for name in names)

    def roughness(self) -> Roughness:
        """Where the factors that follow time jump or bend. The profile is subject 0."""
        encoder = self.predictor.encoder
        timed = filter(self.follows_time, self.predictor.right.factors)
        return Roughness().joined(*(each for f in timed for each in kinks(encoder, f, self._points(np.zeros(1)))))

    def factor(self, factor: Node, times: Floats | None = None) -> Floats:
        """The factor's columns (columns, times). Without `times` it is held at the profile's own time."""
        encoder = self.predictor.encoder
        labels = encoder.labels[factor]
        if times is not None and self.follows_time(factor):
            return self._evaluated(factor, times)
        if factor in encoder.levels:
            return np.eye(len(labels))[:, [self.levels.get(factor, 0)]]
        if self._can_evaluate(factor):
            return self._evaluated(factor, np.array([self.values.get(encoder.clock, 0.0)]))
        return np.array([[self.values.get(label, 0.0)] for label in labels])

    def association(self, function: BasisFunction | None) -> float:
        if function is None:
            return 1.0
        if not all(stem in self.values for stem in function.product):
            return 0.0
        return float(
            function.curve.basis(np.asarray(np.prod([self.values[s] for s in function.product])), function.order)
        )

    def described(self, factors: Iterable[Node], functions: Iterable[BasisFunction | None]) -> str:
        """As in "where drug is placebo, with age at 50.02". Empty if there is nothing to state."""
        encoder = self.predictor.encoder
        groups: list[str] = []
        numbers: dict[str, float] = {}
        for factor in dict.fromkeys(factors):
            if levels := encoder.levels.get(factor):
                groups.append(f"{factor} is {levels[self.levels.get(factor, 0)]}")
            else:
                names = column_names(factor) if self._can_evaluate(factor) else encoder.labels[factor]
                numbers |= {name: self.values.get(name, 0.0) for name in names}
        for function in filter(None, functions):
            names = [function.name] if function.product == (function.stem,) else list(function.product)
            numbers |= {name: self.values.get(stem, 0.0) for name, stem in zip(names, function.product, strict=True)}
        settings = [f"{name} at {_shown(value)}" for name, value in numbers.items()]
        clauses = [(word, parts) for word, parts in (("where", groups), ("with", settings)) if parts]
        return ", ".join(f"{word} {' and '.join(parts)}" for word, parts in clauses)


class Effect(NamedTuple):
    """A log hazard ratio as a sum of coefficients."""

    weights: dict[int, float]  # by natural
    given: str  # the values of the terms that it interacts with


def _contains(function: BasisFunction | None, part: BasisFunction) -> bool:
    return function is not None and function.order == part.order and set(part.product) <= set(function.product)


def _without(column: HazardColumn, part: BasisFunction) -> HazardColumn:
    """What is left of a column once this association is taken out of it."""
    assert column.function is not None
    rest = tuple(stem for stem in column.function.product if stem not in part.product)
    return column._replace(function=column.function._replace(product=rest) if rest else None)


def effect_at(predictor: Predictor, typical: Mapping[str, float], own: HazardColumn) -> Effect:
    """The effect of a column's terms, with those that they interact with at typical values."""
    levels = predictor.encoder.levels
    groups = {factor: index for factor, index in own.groups.items() if factor in levels}
    changed = {factor: index for factor, index in own.recipe if factor not in groups}
    profile = Profile(predictor, typical, groups)
    if not changed and own.function is None:  # one cell of a table of factors
        return Effect({own.natural: 1.0}, profile.described(groups, []))

    def value(factor: Node, index: int) -> float:
        if factor not in changed:
            return float(profile.factor(factor)[index, 0])
        # A level is compared with the first, and a number rises by 1.
        return (index == changed[factor]) - (factor in levels and index == 0)

    involved = [column for column in hazard_columns(predictor) if changed.keys() <= set(column.term)]
    if own.function:
        involved = [_without(column, own.function) for column in involved if _contains(column.function, own.function)]
    weights = {
        column.natural: profile.association(column.function) * float(np.prod([value(*each) for each in column.recipe]))
        for column in involved
    }
    held = [factor for column in involved for factor in column.term if factor not in changed]
    return Effect(weights, profile.described([*groups, *held], [column.function for column in involved]))


def effect_matrix(design: Design, effects: list[Effect]) -> Floats:
    """It takes the naturals to the effects."""
    matrix = np.zeros((len(design.ledger.naturals), len(effects)))
    for column, effect in zip(matrix.T, effects, strict=True):
        column[list(effect.weights)] = list(effect.weights.values())
    return matrix
