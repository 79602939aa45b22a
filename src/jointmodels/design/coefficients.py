"""Declaring each outcome's coefficients, family parameters and baselines, with starting values and scales."""

import numpy as np

from jointmodels.components.families.base import Parameter
from jointmodels.components.families.levels import rough_cuts
from jointmodels.data.records import FollowUp, Measurements
from jointmodels.design.baselines import declare_baseline
from jointmodels.design.identification import is_independent, whitening
from jointmodels.design.marker_parts import beta_edges, unit_response
from jointmodels.design.matrices import Columns, Covariate, Recipe, factors_of
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Predictor, Stratum
from jointmodels.engine.lanes import Floats
from jointmodels.engine.layout import Squash
from jointmodels.errors import DataError
from jointmodels.spec.outcomes import Event, Longitudinal, Submodel
from jointmodels.spec.structure import Structure

HAZARD_SPREAD = 2.0
_LOGIT_SPREAD = 2.0


def _offset(predictor: Predictor, columns: Columns) -> Floats:
    return np.asarray(columns.matrix([((node, 0),) for node in predictor.right.offsets]).sum(axis=1))


def _on_link_scale(marker: Longitudinal, edges: tuple[float, float], rows: Measurements) -> Floats:
    """Roughly, and for a categorical outcome at each of its design points."""
    y, _ = unit_response(marker, edges, rows.response)
    return marker.family.rough_predictor(y, rows.trials, marker.link)


def locate_marker(predictor: Predictor, marker: Longitudinal, rows: Measurements, columns: Columns) -> Floats:
    """Set its centre and spread, and return the values that they describe."""
    predictor.typical_time = float(rows.time.std()) or 1.0
    if marker.family.takes_bounds:
        predictor.edges = beta_edges(marker, rows.response)
    working = _on_link_scale(marker, predictor.edges, rows) - _offset(predictor, columns)
    least = marker.family.least_spread * (0.6 if marker.link in ("probit", "cloglog") else 1.0)
    predictor.centre = float(working.mean())
    predictor.spread = max(float(working.std()), least) or 1.0
    return working


def locate_submodel(predictor: Predictor, submodel: Submodel, of_marker: Predictor, rows: Measurements) -> None:
    """Centre it where the parameter would start if it were constant."""
    parameter = submodel.parameter
    marker = submodel.marker
    if submodel.right.random and np.bincount(rows.subject).max() < 2:
        raise DataError(
            f"{submodel.name}: a random effect needs repeated visits, but no subject has more than one "
            f"measurement of {marker.name}. Remove it."
        )
    predictor.typical_time = of_marker.typical_time
    predictor.centre = parameter.start
    predictor.spread = _LOGIT_SPREAD
    if not parameter.is_chance:
        unit = parameter.unit(float(_on_link_scale(marker, of_marker.edges, rows).mean()), of_marker.spread)
        predictor.centre = parameter.power * float(np.log(unit) + parameter.start)
        predictor.spread = abs(parameter.power)


def _time_columns(event: Event, columns: Columns, recipes: list[Recipe]) -> dict[Recipe, bool]:
    """The main effects of time that differ from each other, and whether each is free.

    One that the baseline already spans is not. It then only centres its interactions.
    """
    if not recipes:
        return {}
    known = [np.ones(len(columns.points.time))]
    kept = {}
    own = event.baseline_form.spanned(columns.points.time) if event.is_on_model_clock else []
    for recipe, column in zip(recipes, columns.matrix(recipes).T, strict=True):
        if is_independent(known, column):
            kept[recipe] = is_independent(own + known, column)
            own = own if kept[recipe] else []
            known.append(column)
    return kept


def fixed_columns(structure: Structure, predictor: Predictor) -> tuple[list[Recipe], list[Recipe]]:
    """An outcome's fixed columns, and apart from them a hazard's main effects of time."""
    recipes = [recipe for each in predictor.encoder.recipes(predictor.right.fixed) for recipe in each]
    if not isinstance(predictor.outcome, Event):
        return recipes, []
    of_time = [recipe for recipe in recipes if structure.is_time_alone(factors_of(recipe))]
    return [recipe for recipe in recipes if recipe not in of_time], of_time


def _is_hidden(structure: Structure, predictor: Predictor, recipe: Recipe) -> bool:
    """Whether the summary leaves it out, as a part of an ordinal outcome's cuts or of a smooth baseline."""
    outcome = predictor.outcome
    term = factors_of(recipe)
    if not isinstance(outcome, Event):
        return predictor.has_cuts and not term
    return not outcome.is_parametric and (
        term in ((), tuple(outcome.right.strata)) or structure.is_in_baseline(outcome, term)
    )


def declare_fixed(
    structure: Structure, predictor: Predictor, columns: Columns, ledger: Ledger, target: Floats | None
) -> Floats:
    """Start from least squares on `target`. Returns the map from a column to the coefficients that mimic it."""
    outcome = predictor.outcome
    recipes, of_time = fixed_columns(structure, predictor)
    is_free = _time_columns(outcome, columns, of_time) if isinstance(outcome, Event) else {}
    # Time comes first, so that the other terms are centred at each time, whether its own coefficients are free or not.
    predictor.fixed = [*recipes[:1], *is_free, *recipes[1:]]
    matrix = columns.matrix(predictor.fixed)
    labels = list(map(predictor.encoder.label, predictor.fixed))
    basis = whitening(outcome.name, "term", matrix, labels)
    projection = (matrix @ basis).T / len(matrix)
    starts = np.zeros(len(labels)) if target is None else projection @ (target - predictor.centre) / predictor.spread
    kinds = [None if _is_hidden(structure, predictor, recipe) else "coefficient" for recipe in predictor.fixed]
    tied = [place for place, recipe in enumerate(predictor.fixed) if not is_free.get(recipe, True)]
    predictor.coefficients, places = ledger.add_linear(
        outcome.name, labels, kinds, predictor.spread * basis, starts, tied
    )
    predictor.level = places[0] if predictor.fixed[:1] == [()] else None
    for natural, share in zip(predictor.coefficients, basis @ projection.sum(axis=1), strict=True):
        ledger.naturals[natural].offset = predictor.centre * share
    return np.asarray(basis @ projection)


def _declare_cuts(predictor: Predictor, marker: Longitudinal, rows: Measurements, ledger: Ledger) -> None:
    """The middle cut is minus the intercept. The others lie positive gaps away, so they stay in order."""
    rough, middle = rough_cuts(rows.response, marker.link)
    intercept = ledger.naturals[predictor.coefficients[0]]
    terms = [f"cut({first}|{second})" for first, second in zip(rows.levels, rows.levels[1:], strict=False)]
    gaps = [
        ledger.add_coordinate(marker.name, terms[k + (k >= middle)], "log sd", np.log(gap / predictor.spread))
        for k, gap in enumerate(np.diff(rough))
    ]
    for k, term in enumerate(terms):
        links = [link._replace(weight=-link.weight) for link in intercept.links]
        links += [
            Link(gap, np.sign(k - middle) * predictor.spread, 1.0) for gap in gaps[min(k, middle) : max(k, middle)]
        ]
        predictor.parameters.append(ledger.add_natural(marker.name, term, "cut", Combination(-intercept.offset, links)))


def _declare_positive(predictor: Predictor, parameter: Parameter, centre: float, ledger: Ledger) -> None:
    name = predictor.outcome.name
    term = parameter.name
    power = parameter.power
    place = ledger.add_coordinate(name, term, "log sd", parameter.start)
    value = Combination(links=[Link(place, parameter.unit(centre, predictor.spread) ** power, power)])
    natural = ledger.add_natural(name, term, "family", value, place)
    predictor.parameters.append(natural)
    if parameter.square_shift:
        predictor.mean_shift.append(Piece(Covariate(), (natural, natural), parameter.square_shift))


def _declare_chance(predictor: Predictor, parameter: Parameter, ledger: Ledger) -> None:
    """The kernel takes its logit, the summary shows the chance, and the mean shrinks by its complement."""
    name = predictor.outcome.name
    term = parameter.name
    place = ledger.add_coordinate(name, term, "coefficient", parameter.start)
    logit, share, log1p = (Link(place, 1.0, float(bool(squash)), squash=squash) for squash in Squash)
    predictor.parameters.append(ledger.add_natural(name, f"logit({term})", None, Combination(links=[logit])))
    ledger.add_natural(name, term, "probability", Combination(links=[share]), place)
    shrinkage = ledger.add_natural(name, f"-log(1 - {term})", None, Combination(links=[log1p]))
    predictor.mean_shift.append(Piece(Covariate(), (shrinkage,), -1.0))


def declare_family(predictor: Predictor, marker: Longitudinal, rows: Measurements, ledger: Ledger) -> None:
    centre = float(_on_link_scale(marker, predictor.edges, rows).mean())  # with any offset, unlike the predictor's
    for parameter in marker.constant_parameters:
        if parameter.is_chance:
            _declare_chance(predictor, parameter, ledger)
        else:
            _declare_positive(predictor, parameter, centre, ledger)
    if predictor.has_cuts:
        _declare_cuts(predictor, marker, rows, ledger)


def locate_event(predictor: Predictor, follow_up: FollowUp, columns: Columns) -> None:
    exposure = ((follow_up.time + follow_up.end) / 2 - follow_up.start) @ np.exp(_offset(predictor, columns))
    predictor.centre = float(np.log(follow_up.happened.sum() / exposure))
    predictor.spread = HAZARD_SPREAD


def declare_baselines(predictor: Predictor, event: Event, follow_up: FollowUp, ledger: Ledger) -> None:
    natural_of = dict(zip(predictor.fixed, predictor.coefficients, strict=True))
    intercept = predictor.coefficients[0]
    if not event.right.strata:
        baseline = declare_baseline(event, follow_up, ledger, "", {intercept: 1.0})
        predictor.strata.append(Stratum(None, (), [intercept], baseline))
        return
    factor = event.right.strata[0]
    levels = predictor.encoder.levels[event.right.strata[0]]
    contrasts = [natural_of[((factor, k),)] for k in range(1, len(levels))]
    for k, level in enumerate(levels):
        shares = {contrasts[k - 1]: 1.0} if k else {intercept: 1.0} | dict.fromkeys(contrasts, -1.0)
        baseline = declare_baseline(event, follow_up, ledger, f"[{level}]", shares)
        predictor.strata.append(
            Stratum(str(level), ((factor, k),), [intercept, *contrasts[max(k - 1, 0) : k]], baseline)
        )
