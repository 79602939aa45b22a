"""Each outcome's predictor: which parameter multiplies which column, association and piece of a baseline."""

import re
from typing import Any

import numpy as np

from jointmodels.data.responses import MOST_LEVELS
from jointmodels.design.baselines import Baseline
from jointmodels.design.coefficients import fixed_columns
from jointmodels.design.matrices import Covariate, Encoder, Recipe
from jointmodels.design.pieces import Piece
from jointmodels.design.predictors import Linked, Placement, Predictor, Stratum
from jointmodels.spec.added_terms import possible_terms
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import Name
from jointmodels.spec.terms import Term, term_label
from jointmodels.storage.encodings import read_encoding, write_encoding
from jointmodels.storage.entries import Entry


def _write_association(encoder: Encoder, linked: Linked) -> dict[str, Any]:
    return {
        "expression": str(linked.association.node),
        "components": linked.stems,
        "weights": [{"column": encoder.label(recipe)} for recipe in linked.weights],
        "ranges": [
            {
                "centre": at.centre,
                "spread": at.spread,
                "span": [at.low, at.high],
                "knots": at.knots * linked.association.is_spline,
            }
            for at in linked.placements
        ],
        "labels": linked.labels,
        "parameters": linked.naturals,
    }


def _write_baseline(event: Event, stratum: Stratum) -> dict[str, Any]:
    own = event.baseline_form.saved(stratum.baseline.breaks, stratum.baseline.coefficients)
    return {"stratum": stratum.label, "intercepts": stratum.intercepts, **own}


def write_predictor(predictor: Predictor) -> dict[str, Any]:
    encoder = predictor.encoder
    fixed = zip(predictor.fixed, predictor.coefficients, strict=True)
    random = zip(predictor.effect_labels, predictor.effects, strict=True)
    shared = {
        "name": predictor.outcome.name,
        **write_encoding(predictor),
        "fixed": [{"column": encoder.label(recipe), "parameter": natural} for recipe, natural in fixed],
        "random": [{"column": label, "effect": effect} for label, effect in random],
        "associations": [_write_association(encoder, linked) for linked in predictor.linked],
        "centre": predictor.centre,
        "spread": predictor.spread,
        "typical": predictor.typical,
        "level_coordinate": predictor.level,
    }
    if isinstance(predictor.outcome, Event):
        return shared | {"baselines": [_write_baseline(predictor.outcome, stratum) for stratum in predictor.strata]}
    return shared | {
        "levels": predictor.levels,
        "family_parameters": predictor.parameters,
        "mean_shift": [{"weight": piece.scale, "parameters": piece.naturals} for piece in predictor.mean_shift],
        "edges": predictor.edges,
        "time_scale": predictor.typical_time,
    }


def _columns(entry: Entry, encoder: Encoder, *term_lists: tuple[Term, ...]) -> list[Recipe]:
    """The formula's columns, which must be the ones listed."""
    recipes = [recipe for terms in term_lists for columns in encoder.recipes(terms) for recipe in columns]
    entry.named("column", list(map(encoder.label, recipes)))
    return recipes


def _read_fixed(entry: Entry, structure: Structure, predictor: Predictor, n_naturals: int) -> None:
    """The file lists those of a hazard's main effects of time that the fit needed."""
    recipes, of_time = fixed_columns(structure, predictor)
    listed = [column["column"].text() for column in entry.each()]
    of_time = [recipe for recipe in of_time if predictor.encoder.label(recipe) in listed]
    predictor.fixed = [*recipes[:1], *of_time, *recipes[1:]]
    columns = entry.named("column", list(map(predictor.encoder.label, predictor.fixed)))
    predictor.coefficients = [column["parameter"].whole(n_naturals) for column in columns]


def _read_family(entry: Entry, predictor: Predictor, marker: Longitudinal, n_naturals: int) -> None:
    family = marker.family
    levels = entry["levels"].texts()
    counts = range(2, MOST_LEVELS + 1) if family.has_levels else (0, 2) if family.takes_labels else (0,)
    entry["levels"].require(len(set(levels)) == len(levels) and len(levels) in counts, f"suit a {family.name} outcome")
    if predictor.category is not None:
        entry["levels"].require(predictor.encoder.levels.get(predictor.category, levels[1:]) == levels[1:], "match")
    predictor.levels = levels
    count = len(levels) - 1 if predictor.has_cuts else len(marker.constant_parameters)
    predictor.parameters = entry["family_parameters"].wholes(n_naturals, count)
    predictor.mean_shift = [
        Piece(Covariate(), tuple(product["parameters"].wholes(n_naturals)), product["weight"].number())
        for product in entry["mean_shift"].each()
    ]
    predictor.edges = entry["edges"].span()
    predictor.typical_time = entry["time_scale"].positive()
    entry["edges"].require(predictor.edges[0] >= 0 and predictor.edges[1] <= 1, "lie within 0 to 1")


def _read_strata(entry: Entry, predictor: Predictor, event: Event, n_naturals: int) -> list[Stratum]:
    indicators: dict[str | None, Recipe] = {None: ()}
    for factor in event.right.strata:
        indicators = {str(level): ((factor, k),) for k, level in enumerate(predictor.encoder.levels[factor])}
    strata: list[Stratum] = []
    for (label, indicator), saved in zip(indicators.items(), entry.named("stratum", list(indicators)), strict=True):
        intercepts = saved["intercepts"].wholes(n_naturals, 2 if strata else 1)
        baseline = Baseline.of(event.baseline_form, *event.baseline_form.restored(saved, n_naturals))
        strata.append(Stratum(label, indicator, intercepts, baseline))
    return strata


def _without_levels(label: str) -> str:
    return re.sub(r"\[[^\]]*\]", "", label)


def _added_terms(entry: Entry, structure: Structure, outcome: Outcome, origin: float | None) -> list[Term]:
    """Those that the fit had. A hazard's main effect of time may have no column, if others span it."""
    factors = {factor["expression"].text() for factor in entry["factors"].each()}
    listed = {_without_levels(column["column"].text()) for column in entry["fixed"].each()}
    is_event = isinstance(outcome, Event)
    is_by_level = isinstance(outcome, Longitudinal) and outcome.family.predicts_each_level
    by_level = f"{Name(outcome.response_columns[0])}:" if is_by_level else ""
    return [
        term
        for term in possible_terms(structure, outcome, origin)
        if set(map(str, term)) <= factors
        and ((is_event and structure.is_time_alone(term)) or by_level + _without_levels(term_label(term)) in listed)
    ]


def _read_outcome(
    entry: Entry, structure: Structure, outcome: Outcome, origin: float | None, n_theta: int, n_naturals: int
) -> Predictor:
    added = _added_terms(entry, structure, outcome, origin)
    predictor = Predictor(outcome, Encoder(outcome.name, structure.time), added)
    read_encoding(entry, predictor)
    _read_fixed(entry["fixed"], structure, predictor, n_naturals)
    predictor.random = _columns(entry["random"], predictor.encoder, *(each.terms for each in predictor.right.random))
    predictor.effects = [column["effect"].whole() for column in entry["random"].each()]
    predictor.centre = entry["centre"].number()
    predictor.spread = entry["spread"].positive()
    predictor.typical = {label: value.number() for label, value in entry["typical"].members().items()}
    predictor.level = None if entry["level_coordinate"].is_null else entry["level_coordinate"].whole(n_theta)
    if isinstance(outcome, Event):
        predictor.strata = _read_strata(entry["baselines"], predictor, outcome, n_naturals)
    else:
        _read_family(entry, predictor, outcome, n_naturals)
    return predictor


def _read_range(entry: Entry, association: Association) -> Placement:
    at = Placement(entry["centre"].number(), entry["spread"].positive(), *entry["span"].span())
    knots = entry["knots"].finite_numbers(len(at.knots) * association.is_spline)
    is_even = not knots or np.allclose(knots, at.knots, rtol=1e-12, atol=1e-12 * (at.high - at.low))
    entry["knots"].require(is_even, "divide the span evenly")
    return at


def _read_association(
    entry: Entry, encoder: Encoder, association: Association, source: Predictor, n_naturals: int
) -> Linked:
    chosen = [i for i, label in enumerate(source.effect_labels) if association.component in (None, label)]
    entry.require(chosen or not association.term.names_effect, "name a random effect")
    components = chosen if association.term.splits_effects else [0]
    weights = _columns(entry["weights"], encoder, association.weights)
    ranges = [_read_range(each, association) for each in entry["ranges"].each(len(components) * association.is_curved)]
    n_functions = association.degree + (len(ranges[0].knots) if association.is_spline else 0)
    count = len(components) * n_functions * len(weights)
    stems = entry["components"].texts(len(components))
    labels = entry["labels"].texts(count)
    return Linked(
        association, components, weights, stems, ranges, labels, entry["parameters"].wholes(n_naturals, count)
    )


def read_predictors(
    entry: Entry, structure: Structure, origin: float | None, n_theta: int, n_naturals: int
) -> dict[str, Predictor]:
    """Without their `effect_basis`, which the covariance holds."""
    saved = entry.named("name", [outcome.name for outcome in structure.predicted])
    predictors = {
        outcome.name: _read_outcome(each, structure, outcome, origin, n_theta, n_naturals)
        for each, outcome in zip(saved, structure.predicted, strict=True)
    }
    for each, predictor in zip(saved, predictors.values(), strict=True):
        associations = predictor.right.associations
        links = each["associations"].named("expression", [str(association.node) for association in associations])
        predictor.linked = [
            _read_association(link, predictor.encoder, association, predictors[association.source], n_naturals)
            for link, association in zip(links, associations, strict=True)
        ]
    return predictors
