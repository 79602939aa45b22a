"""Declaring each outcome's coefficients, family parameters and baselines, with starting values and scales."""

import numpy as np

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
from jointmodels.spec.families import LINKS
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure

HAZARD_SPREAD = 2.0
_START_NOISE = 0.5  # in units of the outcome's spread


def _offset(predictor: Predictor, columns: Columns) -> Floats:
    return np.asarray(columns.matrix([((node, 0),) for node in predictor.right.offsets]).sum(axis=1))


def _rough_cuts(marker: Longitudinal, rows: Measurements) -> tuple[Floats, int]:
    """An ordinal outcome's cuts without any covariate, and which is nearest the median."""
    below = np.cumsum(np.bincount(rows.response.astype(int)))[:-1] / len(rows.response)
    return LINKS[marker.link](below), int(np.abs(below - 0.5).argmin())


def _on_link_scale(marker: Longitudinal, edges: tuple[float, float], rows: Measurements) -> Floats:
    """Roughly, and for a categorical outcome at each of its design points."""
    if not marker.family.has_levels:
        return np.asarray(
            LINKS[marker.link](marker.family.rough_mean(unit_response(marker, edges, rows.response)[0], rows.trials))
        )
    level = rows.response.astype(int)
    shares = np.bincount(level) / len(level)
    if marker.family.name == "categorical":
        return np.asarray(np.log(shares / shares[0]) + np.eye(len(shares))[level] - shares)[:, 1:].ravel()
    cuts, middle = _rough_cuts(marker, rows)
    scores = LINKS[marker.link](np.cumsum(shares) - shares / 2)[level]
    return np.asarray(scores - scores.mean() - cuts[middle])


def locate_marker(predictor: Predictor, marker: Longitudinal, rows: Measurements, columns: Columns) -> Floats:
    """Set its centre and spread, and return the values that they describe."""
    predictor.typical_time = float(rows.time.std()) or 1.0
    if marker.family.name == "beta":
        predictor.edges = beta_edges(marker, rows.response)
    working = _on_link_scale(marker, predictor.edges, rows) - _offset(predictor, columns)
    least = marker.family.least_spread * (0.6 if marker.link in ("probit", "cloglog") else 1.0)
    predictor.centre, predictor.spread = float(working.mean()), max(float(working.std()), least) or 1.0
    return working


def _time_columns(event: Event, columns: Columns, recipes: list[Recipe]) -> dict[Recipe, bool]:
    """The main effects of time that differ from each other, and whether each is free.

    One that the baseline already spans is not. It then only centres its interactions.
    """
    if not recipes:
        return {}
    known, kept = [np.ones(len(columns.points.time))], {}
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
    outcome, term = predictor.outcome, factors_of(recipe)
    if not isinstance(outcome, Event):
        return predictor.has_cuts and not term
    return not outcome.is_parametric and (
        term in ((), tuple(outcome.right.strata)) or structure.is_in_baseline(outcome, term)
    )


def declare_fixed(
    structure: Structure, predictor: Predictor, columns: Columns, ledger: Ledger, target: Floats | None
) -> Floats:
    """Start from least squares on `target`. Returns the map from a column to the coefficients that mimic it."""
    outcome, (recipes, of_time) = predictor.outcome, fixed_columns(structure, predictor)
    is_free = _time_columns(outcome, columns, of_time) if isinstance(outcome, Event) else {}
    # Time comes first, so that the other terms are centred at each time, whether its own coefficients are free or not.
    predictor.fixed = [*recipes[:1], *is_free, *recipes[1:]]
    matrix, labels = columns.matrix(predictor.fixed), list(map(predictor.encoder.label, predictor.fixed))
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
    (rough, middle), intercept = _rough_cuts(marker, rows), ledger.naturals[predictor.coefficients[0]]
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


def declare_family(predictor: Predictor, marker: Longitudinal, rows: Measurements, ledger: Ledger) -> None:
    name, family = marker.name, marker.family
    for term, power, unit in family.parameters:
        place = ledger.add_coordinate(name, term, "log sd", np.log(_START_NOISE))
        value = Combination(links=[Link(place, unit(predictor.spread) ** power, power)])
        predictor.parameters.append(ledger.add_natural(name, term, "family", value, place))
    if family.name == "lognormal":
        predictor.mean_shift = [Piece(Covariate(), (predictor.parameters[0],) * 2, 0.5)]
    if family.zero_inflated:
        place = ledger.add_coordinate(name, "zero", "coefficient", -1.5)
        logit, share, log1p = (Link(place, 1.0, float(bool(squash)), squash=squash) for squash in Squash)
        predictor.parameters.append(ledger.add_natural(name, "logit(zero)", None, Combination(links=[logit])))
        ledger.add_natural(name, "zero", "probability", Combination(links=[share]), place)
        predictor.mean_shift = [
            Piece(Covariate(), (ledger.add_natural(name, "-log(1 - zero)", None, Combination(links=[log1p])),), -1.0)
        ]
    if predictor.has_cuts:
        _declare_cuts(predictor, marker, rows, ledger)


def locate_event(predictor: Predictor, follow_up: FollowUp, columns: Columns) -> None:
    exposure = ((follow_up.time + follow_up.end) / 2 - follow_up.start) @ np.exp(_offset(predictor, columns))
    predictor.centre, predictor.spread = float(np.log(follow_up.happened.sum() / exposure)), HAZARD_SPREAD


def declare_baselines(predictor: Predictor, event: Event, follow_up: FollowUp, ledger: Ledger) -> None:
    natural_of, intercept = dict(zip(predictor.fixed, predictor.coefficients, strict=True)), predictor.coefficients[0]
    if not event.right.strata:
        baseline = declare_baseline(event, follow_up, ledger, "", {intercept: 1.0})
        predictor.strata.append(Stratum(None, (), [intercept], baseline))
        return
    factor, levels = event.right.strata[0], predictor.encoder.levels[event.right.strata[0]]
    contrasts = [natural_of[((factor, k),)] for k in range(1, len(levels))]
    for k, level in enumerate(levels):
        shares = {contrasts[k - 1]: 1.0} if k else {intercept: 1.0} | dict.fromkeys(contrasts, -1.0)
        baseline = declare_baseline(event, follow_up, ledger, f"[{level}]", shares)
        predictor.strata.append(
            Stratum(str(level), ((factor, k),), [intercept, *contrasts[max(k - 1, 0) : k]], baseline)
        )
