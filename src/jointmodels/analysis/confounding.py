"""Whether a hazard's covariates predict its markers, whose formulas lack them.

The model shrinks each subject's marker toward the mean that its formula gives. If that mean lacks a covariate, the
shrunken part of the marker's effect is credited to the covariate, and the correction for measurement error fails.

Adding a covariate z to a marker moves each subject's own intercept, or slope, by δz. So the score and the information
for δ are sums over subjects of z times their derivatives in that coefficient, and need no new design and no new fit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jointmodels.analysis.contrasts import wald_p_value
from jointmodels.analysis.hazards import ratio_columns
from jointmodels.analysis.typical import association_columns, effect_at, effect_matrix
from jointmodels.design.design import Design
from jointmodels.design.matrices import Columns, Recipe
from jointmodels.design.pieces import Form
from jointmodels.design.predictors import Linked, Predictor
from jointmodels.engine.lanes import Floats
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Result
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.syntax import Call, Node, as_typed, column_names, is_call
from jointmodels.spec.terms import Term

_LEAST_MOVE = 0.5  # in SDs
# Noise alone often moves an estimate that far, so a term must also pass a test. A fit's tests share this level.
_SIGNIFICANCE = 0.01
_LEAST_NEW_SHARE = 0.02  # of a direction's information, below which the formula spans it already
_STRONG = 0.1  # chi-square for each subject, past which one Newton step falls well short
_DIFFERENCE = 1e-6


class _Covariate(NamedTuple):
    factor: Node
    values: Floats  # (subjects, columns), centred


class _Addition(NamedTuple):
    """A covariate times one of a marker's own terms, which is () for its intercept."""

    covariate: _Covariate
    term: Term
    coefficients: list[int]  # the naturals of that term

    @property
    def written(self) -> str:
        """As it would go in the marker's formula, which takes no strata()."""
        factor = self.covariate.factor
        if isinstance(factor, Call) and is_call(factor, "strata"):
            return ":".join([*(f"C({as_typed(each)})" for each in factor.arguments), *map(as_typed, self.term)])
        return ":".join(map(as_typed, (factor, *self.term)))


def _linked_markers(design: Design, event: str) -> list[Longitudinal]:
    structure = design.structure
    sources = [association.source for association in structure.events[event].right.plain_terms]
    direct = [structure.markers[name] for name in sources if name in structure.markers]
    return list(dict.fromkeys([*direct, *structure.followed(structure.events[event])]))


def _covariates(design: Design, event: str) -> list[_Covariate]:
    """The hazard's covariates that keep one value for each subject. Those never at risk of it get the mean."""
    predictor = design.predictors[event]
    points = design.trajectories.observed_points(predictor.outcome)
    weights = design.cohort.weights * (np.bincount(points.subject, minlength=len(points.ids)) > 0)
    found = []
    for factor in predictor.right.factors:
        if factor in predictor.right.offsets or {predictor.encoder.clock, *points.by_row} & set(column_names(factor)):
            continue
        columns = predictor.encoder.factor_columns(factor, points)[factor in predictor.encoder.levels :]
        values = np.array([column.by_subject for column in columns]).T
        values = (values - np.average(values, axis=0, weights=weights)) * (weights > 0)[:, None]
        if values.any(axis=0).all():
            found.append(_Covariate(factor, values))
    return found


def _varying_terms(predictor: Predictor) -> dict[Term, list[int]]:
    """A marker's fixed terms in which subjects differ at random, with their naturals. The intercept comes first."""

    def term_of(recipe: Recipe) -> Term:
        return tuple(factor for factor, _ in recipe if factor != predictor.category)

    random = [set(column_names(*term_of(recipe))) for recipe in predictor.random]
    terms: dict[Term, list[int]] = {}
    for recipe, natural in zip(predictor.fixed, predictor.coefficients, strict=True):
        if set(column_names(*term_of(recipe))) in random:
            terms.setdefault(term_of(recipe), []).append(natural)
    return terms


def _candidates(design: Design) -> dict[str, list[list[_Addition]]]:
    """For each marker and each covariate of a hazard that it is linked to, the terms that its formula lacks."""
    covariates: dict[Longitudinal, dict[Node, _Covariate]] = {}
    for event in design.structure.events:
        markers = _linked_markers(design, event)
        for covariate in _covariates(design, event) if markers else []:
            for marker in markers:
                covariates.setdefault(marker, {}).setdefault(covariate.factor, covariate)
    found = {}
    for marker, own in covariates.items():
        present = [set(term) for term in marker.right.fixed]
        terms = _varying_terms(design.predictors[marker.name])
        by_covariate = [
            [
                _Addition(covariate, term, naturals)
                for term, naturals in terms.items()
                if {factor, *term} not in present and factor not in term
            ]
            for factor, covariate in own.items()
            if set(column_names(factor)).isdisjoint(marker.response_columns)
        ]
        found[marker.name] = [additions for additions in by_covariate if additions]
    return found


def _jacobian(design: Design, theta: Floats) -> Floats:
    """Of the naturals in θ: (naturals, θ)."""
    steps = _DIFFERENCE * np.eye(len(theta))
    above, below = np.split(design.expand(np.vstack([theta + steps, theta - steps]))[0], 2)
    return np.asarray((above - below).T / (2 * _DIFFERENCE))


def _rise_of_term(design: Design, event: Event, linked: Linked, naturals: Floats) -> dict[Recipe, float]:
    """How fast an association's part of the log hazard rises with its marker's level, for each of its weights."""
    points = design.trajectories.observed_points(event)
    (curve,) = design.trajectories.curves(linked, Columns(design.predictors[event.name].encoder, points))
    level = Form(curve.source, points.subject, naturals)(np.zeros((len(points.ids), len(design.covariance.names))))
    rises = dict.fromkeys(linked.weights, 0.0)
    for column in association_columns(linked):
        assert column.function is not None
        before, after = (curve.basis(curve.argument(u), column.function.order) for u in (level, level + _DIFFERENCE))
        rises[column.recipe] += naturals[column.natural] * (after - before).mean() / _DIFFERENCE
    return rises


def _change_of_naturals(design: Design, naturals: Floats, marker: Predictor, coefficient: int) -> Floats:
    """What a subject's naturals gain if a covariate adds 1 to one of their marker's coefficients."""
    change = np.zeros(len(naturals))
    change[coefficient] = 1.0
    if marker.fixed[marker.coefficients.index(coefficient)] != ():
        return change
    # Two terms take a covariate otherwise than the intercept, and the hazard's own coefficients make up for it.
    # intercept() leaves covariates out. An ordinal marker's value has them, but its intercept lies in its cuts.
    if marker.has_cuts:
        change[marker.parameters] = -1.0
    for event in design.structure.events.values():
        hazard = design.predictors[event.name]
        for linked in hazard.linked:
            term = linked.association.term
            sign = 1.0 * term.keeps_level if marker.has_cuts else -1.0 * term.needs_intercept
            if sign and linked.association.source == marker.outcome.name:
                rises = _rise_of_term(design, event, linked, naturals)
                for recipe, natural in zip(hazard.fixed, hazard.coefficients, strict=True):
                    change[natural] += sign * rises.get(recipe, 0.0)
    return change


def _directions(design: Design, theta: Floats, jacobian: Floats, marker: Predictor, coefficients: list[int]) -> Floats:
    """A unit vector in θ for each of these coefficients, along which it moves and the others stay."""
    naturals = design.expand(theta[None])[0][0]
    changes = np.column_stack([_change_of_naturals(design, naturals, marker, each) for each in coefficients])
    sizes = np.linalg.norm(jacobian, axis=1, keepdims=True)  # units must not decide which equations count
    sizes[sizes == 0] = 1.0
    directions = np.linalg.lstsq(jacobian / sizes, changes / sizes)[0]
    return np.asarray((directions / np.linalg.norm(directions, axis=0)).T)


class _Step(NamedTuple):
    """What adding some terms would do, by one Newton step."""

    chi_square: float
    rank: int
    move: Floats  # of θ


@dataclass(frozen=True)
class _Derivatives:
    """Of the log-likelihood in the coefficients δ of one marker's candidate terms, at zero."""

    design: Design
    result: Result
    places: dict[str, list[int]]  # of each addition's coefficients, by how it is written
    subject_scores: Floats  # (subjects, θ)
    scores: Floats  # (subjects, δ)
    information: Floats  # (δ, δ)
    cross_information: Floats  # (δ, θ)

    def step(self, additions: list[_Addition]) -> _Step:
        mode = self.result.mode
        if not (places := [place for addition in additions for place in self.places[addition.written]]):
            return _Step(0.0, 0, np.zeros(len(mode.model.theta)))
        cross = self.cross_information[places]
        own = self.information[np.ix_(places, places)]
        explained = cross @ mode.model.covariance
        # These combinations of δ are independent, with an information of 1 once θ is estimated too.
        scale = np.abs(np.diag(own)) ** -0.5
        shares, axes = np.linalg.eigh(scale[:, None] * (own - explained @ cross.T) * scale)
        is_new = shares > _LEAST_NEW_SHARE
        combinations = scale[:, None] * axes[:, is_new] / np.sqrt(shares[is_new])
        # The tilt is what this rule's gradient in θ lacks at the mode, and some of that error reaches δ.
        score = (self.design.cohort.weights @ self.scores[:, places] + explained @ mode.target.tilt) @ combinations
        chi_square = score @ score
        if survey := self.design.cohort.survey:
            by_cluster = survey.contrasts((self.scores[:, places] - self.subject_scores @ explained.T) @ combinations)
            chi_square = score @ np.linalg.pinv(by_cluster.T @ by_cluster) @ score
        return _Step(float(chi_square), len(score), -(combinations @ score) @ explained)


def _subject_scores(result: Result, theta: Floats) -> Floats:
    target = result.mode.target
    return target.likelihood.by_subject(theta, target.frames, target.likelihood.rule(target.level))[1]


def _derivatives(
    design: Design, result: Result, jacobian: Floats, subject_scores: Floats, marker: str, additions: list[_Addition]
) -> _Derivatives:
    """This costs one evaluation of the likelihood for each of the marker's coefficients that varies at random."""
    theta = result.mode.model.theta
    coefficients = list(dict.fromkeys(natural for addition in additions for natural in addition.coefficients))
    directions = _directions(design, theta, jacobian, design.predictors[marker], coefficients)
    places: dict[str, list[int]] = {}
    columns: list[tuple[Floats, int]] = []  # for each δ: the covariate's column, and which coefficient it moves
    for addition in additions:
        own = [(z, coefficients.index(each)) for z in addition.covariate.values.T for each in addition.coefficients]
        places[addition.written] = list(range(len(columns), len(columns) + len(own)))
        columns += own
    z = np.column_stack([column for column, _ in columns])
    moved = np.array([which for _, which in columns])

    information = np.empty((len(columns), len(columns)))
    cross_information = np.empty((len(columns), len(theta)))
    for which, direction in enumerate(directions):
        curvature = (subject_scores - _subject_scores(result, theta + _DIFFERENCE * direction)) / _DIFFERENCE
        weighted = design.cohort.weights * z[:, moved == which].T
        cross_information[moved == which] = weighted @ curvature
        information[moved == which] = weighted @ (z * (curvature @ directions.T)[:, moved])
    # A variance falls with δ², so its cross term fades to nothing on the way to the new peak. Take the mean.
    cross_information[:, design.covariance.places[design.covariance.places >= 0]] /= 2
    scores = z * (subject_scores @ directions.T)[:, moved]
    information = (information + information.T) / 2
    return _Derivatives(design, result, places, subject_scores, scores, information, cross_information)


class _LogRatios(NamedTuple):
    """The hazards' estimates at typical values, so that it does not matter where a covariate is centred."""

    names: list[str]
    slopes: Floats  # (estimates, θ)
    sds: Floats

    @classmethod
    def of(cls, design: Design, result: Result, jacobian: Floats) -> "_LogRatios":
        names = {row.natural: f"({row.outcome}, {row.term})" for row in design.reported}
        effects = {
            column.natural: effect_at(design.predictors[name], design.predictors[name].typical, column)
            for name, event in design.structure.events.items()
            for column in ratio_columns(design, event)
            if column.natural in names
        }
        slopes = effect_matrix(design, list(effects.values())).T @ jacobian
        covariance = result.estimates.covariance if isinstance(result.estimates, Wald) else result.mode.model.covariance
        return cls([names[natural] for natural in effects], slopes, np.sqrt((slopes @ covariance * slopes).sum(axis=1)))

    def in_sds(self, move: Floats) -> Floats:
        return np.asarray(np.abs(self.slopes @ move) / self.sds)


def _needed(derivatives: _Derivatives, ratios: _LogRatios, additions: list[_Addition], level: float) -> list[_Addition]:
    """Which of one covariate's terms to add. An interaction brings the main effect with it, and is tested beside it."""
    main = [addition for addition in additions if not addition.term]
    df = derivatives.design.cohort.survey.df if derivatives.design.cohort.survey else np.inf
    needed: list[_Addition] = []
    for addition in additions:
        others = needed or (main if addition.term else [])
        before = derivatives.step(others)
        after = derivatives.step([*others, addition])
        if not 0 < (rank := after.rank - before.rank) <= df:
            continue
        p_value = wald_p_value(derivatives.result.estimates, rank, max(after.chi_square - before.chi_square, 0.0))
        move = after.move - before.move if needed else after.move
        if p_value < level and ratios.in_sds(move).max() >= _LEAST_MOVE:
            needed = [*others, addition]
    return needed


def _note(marker: str, needed: list[_Addition], ratios: _LogRatios, step: _Step, n_subjects: int) -> str:
    in_sds = ratios.in_sds(step.move)
    worst = int(in_sds.argmax())
    size = f"about {ratios.slopes[worst] @ step.move:+.2g} ({in_sds[worst]:.1f} SD)"
    if step.chi_square > _STRONG * n_subjects:
        size += ", and perhaps much further"
    covariates = " and ".join(column_names(*(addition.covariate.factor for addition in needed)))
    return (
        f"Add {' + '.join(addition.written for addition in needed)} to the formula of {marker}: that would move the "
        f"log hazard ratio {ratios.names[worst]} by {size}. {marker} depends on {covariates}, and the correction for "
        "its measurement error needs a hazard's covariates in the marker's formula too."
    )


def confounding_notes(design: Design, result: Result) -> list[str]:
    """For each marker that lacks a term which matters, a sentence on what to add."""
    candidates = {marker: own for marker, own in _candidates(design).items() if own}
    if not candidates or not result.mode.is_peak:
        return []
    theta = result.mode.model.theta
    jacobian = _jacobian(design, theta)
    subject_scores = _subject_scores(result, theta)
    ratios = _LogRatios.of(design, result, jacobian)
    level = _SIGNIFICANCE / sum(len(additions) for own in candidates.values() for additions in own)
    notes = []
    for marker, own in candidates.items():
        derivatives = _derivatives(design, result, jacobian, subject_scores, marker, [a for each in own for a in each])
        if needed := [a for additions in own for a in _needed(derivatives, ratios, additions, level)]:
            notes.append(
                _note(marker, needed, ratios, derivatives.step(needed), design.synopsis.extents[marker].n_subjects)
            )
    return notes
