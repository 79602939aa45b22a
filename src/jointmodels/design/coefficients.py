"""Declaring each outcome's coefficients and family parameter, with starting values and scales."""

import numpy as np

from jointmodels.design.baselines import BASELINES
from jointmodels.design.identification import whitening
from jointmodels.design.matrices import Columns, Recipe
from jointmodels.design.parameters import Combination, Ledger, Link
from jointmodels.design.predictors import Linked, Predictor, Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError, suggestion
from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Association

_HAZARD_SPREAD = 2.0
_START_NOISE = 0.5  # in units of the outcome's spread


def offset_of(predictor: Predictor, columns: Columns) -> Floats:
    return np.asarray(columns.matrix([((node, 0),) for node in predictor.outcome.right.offsets]).sum(axis=1))


def _declare_fixed(predictor: Predictor, columns: Columns, ledger: Ledger, target: Floats | None) -> Floats:
    """Start from least squares on `target`. Returns the map from a column to its own coefficients."""
    name, matrix = predictor.outcome.name, columns.matrix(predictor.fixed)
    labels = list(map(predictor.encoder.label, predictor.fixed))
    basis = whitening(name, "term", matrix, labels)
    projection = (matrix @ basis).T / len(matrix)
    starts = np.zeros(len(labels)) if target is None else projection @ (target - predictor.centre) / predictor.spread
    kinds: list[str | None] = ["coefficient"] * len(labels)
    if isinstance(predictor.outcome, Event) and predictor.outcome.baseline == "spline":
        kinds[0] = None  # it is the level of the spline
    predictor.coefficients, places = ledger.add_linear(name, labels, kinds, predictor.spread * basis, starts)
    predictor.level = places[0] if predictor.fixed[:1] == [()] else None
    for natural, share in zip(predictor.coefficients, basis @ projection.sum(axis=1), strict=True):
        ledger.naturals[natural].offset = predictor.centre * share
    return np.asarray(basis @ projection)


def _components(outcome: str, association: Association, source: Predictor) -> list[int]:
    labels = source.effect_labels
    if association.kind != "ranef":
        return [0]
    if not labels:
        raise ModelError(f"{outcome}: {association.node} needs random effects, and {association.source} has none.")
    if association.component is None:
        return list(range(len(labels)))
    if association.component not in labels:
        raise ModelError(
            f"{outcome}: {association.source} has no random effect {association.component!r}. "
            f"{suggestion(association.component, labels)}"
        )
    return [labels.index(association.component)]


def _source_scaling(linked: Linked, source: Predictor, typical_time: float) -> Floats:
    """The map from coefficients on the standardised source to the user's."""
    if linked.association.kind == "value":
        return np.array([[1 / source.spread]])
    if linked.association.kind == "slope":
        return np.array([[typical_time / source.spread]])
    if linked.association.component is None:
        return np.asarray(np.linalg.inv(source.effect_basis).T)
    return np.array([[1 / np.linalg.norm(source.effect_basis[linked.components])]])


def _declare_associations(
    trajectories: Trajectories, predictor: Predictor, columns: Columns, ledger: Ledger, to_fixed: Floats
) -> None:
    name, encoder = predictor.outcome.name, predictor.encoder
    sizes = np.abs(columns.matrix(predictor.fixed)).max(axis=0) if predictor.outcome.right.associations else np.empty(0)
    for association in predictor.outcome.right.associations:
        source = trajectories.predictors[association.source]
        components = _components(name, association, source)
        weights: list[tuple[Recipe, int]] = [
            (recipe, place)
            for recipes, place in zip(encoder.recipes(association.weights), association.places, strict=True)
            for recipe in recipes
        ]
        stems = [str(association.node)]
        if association.kind == "ranef":
            stems = [f"ranef({association.source})[{source.effect_labels[i]}]" for i in components]
        parts = [(encoder.parts(recipe), place) for recipe, place in weights]
        labels = [":".join([*part[:place], stem, *part[place:]]) for stem in stems for part, place in parts]
        linked = Linked(association, components, [recipe for recipe, _ in weights], labels)

        matrix = columns.matrix(linked.weights)
        typical_time = float(trajectories.cohort.markers[association.source].time.std()) or 1.0
        scaling = _source_scaling(linked, source, typical_time)
        # A wider prior would let a weakly measured marker pose as a frailty of any size.
        spread = 1.0 if isinstance(predictor.outcome, Event) else predictor.spread
        basis = spread * np.kron(scaling, whitening(name, "term", matrix, labels[: len(weights)]))
        kinds: list[str | None] = ["association"] * len(labels)
        linked.naturals, places = ledger.add_linear(name, labels, kinds, basis, np.zeros(len(labels)))
        if association.kind == "value":
            # θ sees the source centred on its own mean level, and the fixed coefficients make up the difference.
            per_level = -to_fixed @ matrix @ basis
            per_level[np.abs(per_level) * sizes[:, None] < 1e-12 / source.spread] = 0.0
            ledger.add_links(predictor.coefficients, source.centre * per_level, places)
            if source.level is not None:
                ledger.add_links(predictor.coefficients, source.spread * per_level, places, source.level)
        predictor.linked.append(linked)


def locate_marker(predictor: Predictor, marker: Longitudinal, working: Floats) -> None:
    predictor.centre = float(working.mean())
    predictor.spread = max(float(working.std()), marker.family.least_spread) or 1.0


def declare_marker(
    trajectories: Trajectories, marker: Longitudinal, columns: Columns, ledger: Ledger, working: Floats
) -> None:
    predictor, family = trajectories.predictors[marker.name], marker.family
    predictor.fixed = [recipe for recipes in predictor.encoder.recipes(marker.right.fixed) for recipe in recipes]
    to_fixed = _declare_fixed(predictor, columns, ledger, working)
    _declare_associations(trajectories, predictor, columns, ledger, to_fixed)
    if family.parameter:
        place = ledger.add_coordinate(marker.name, family.parameter, "log sd", np.log(_START_NOISE))
        noise = family.noise_unit(predictor.spread)
        value = Combination(links=[Link(place, noise**family.parameter_power, family.parameter_power)])
        predictor.parameter = ledger.add_natural(marker.name, family.parameter, "family", value, place)


def declare_event(
    trajectories: Trajectories, structure: Structure, event: Event, columns: Columns, ledger: Ledger
) -> None:
    predictor, follow_up = trajectories.predictors[event.name], trajectories.cohort.events[event.name]
    for term, recipes in zip(event.right.fixed, predictor.encoder.recipes(event.right.fixed), strict=True):
        predictor.fixed += [] if structure.is_time_alone(term) else recipes
    exposure = columns.points.time @ np.exp(offset_of(predictor, columns))
    predictor.centre, predictor.spread = float(np.log(follow_up.happened.sum() / exposure)), _HAZARD_SPREAD
    to_fixed = _declare_fixed(predictor, columns, ledger, None)
    _declare_associations(trajectories, predictor, columns, ledger, to_fixed)
    predictor.baseline = BASELINES[event.baseline].declare(event.name, follow_up, ledger, predictor.coefficients[0])
