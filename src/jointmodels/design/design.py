"""A model joined to its data."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointmodels.data.records import Cohort
from jointmodels.data.synopsis import Synopsis
from jointmodels.design.associations import Placements, declare_associations
from jointmodels.design.coefficients import (
    declare_baselines,
    declare_family,
    declare_fixed,
    locate_event,
    locate_marker,
    locate_submodel,
)
from jointmodels.design.covariance import Covariance, declare_covariance
from jointmodels.design.entry_terms import needed_terms
from jointmodels.design.error_groups import ErrorGroup, correlation_table, declare_errors, joined_part
from jointmodels.design.hazard_parts import hazard_parts
from jointmodels.design.identification import check_associations
from jointmodels.design.marker_parts import marker_parts
from jointmodels.design.matrices import Columns, Encoder, Points
from jointmodels.design.packing import Packed, pack
from jointmodels.design.parameters import Ledger, Reported
from jointmodels.design.parts import Part
from jointmodels.design.predictors import Predictor
from jointmodels.design.stitching import BATCH, stitched
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.engine.layout import ParameterMap
from jointmodels.engine.likelihood import Likelihood, expand_parameters
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.spec.added_terms import entry_factors, entry_terms, possible_terms
from jointmodels.spec.outcomes import Event, Outcome
from jointmodels.spec.structure import Structure
from jointmodels.spec.terms import Term


@dataclass(frozen=True)
class Design:
    structure: Structure
    trajectories: Trajectories
    ledger: Ledger
    covariance: Covariance
    synopsis: Synopsis  # of the fitted cohort, whichever the trajectories read
    errors: list[ErrorGroup]

    @property
    def cohort(self) -> Cohort:
        return self.trajectories.cohort

    @property
    def predictors(self) -> dict[str, Predictor]:
        return self.trajectories.predictors

    def on(self, cohort: Cohort) -> "Design":
        """For other subjects, with the levels, knots, scalings and origin of the fit."""
        if self.synopsis.origin is not None:
            cohort = replace(cohort, origin=self.synopsis.origin)
        return replace(self, trajectories=replace(self.trajectories, cohort=cohort))

    @property
    def start(self) -> Floats:
        return self.ledger.start

    @cached_property
    def reported(self) -> list[Reported]:
        """The summary's rows, outcome by outcome."""
        order = [*self.predictors, "correlation"]
        return sorted(self.ledger.reported, key=lambda row: (order.index(row.outcome), row.kind == "sd"))

    @cached_property
    def _parameters(self) -> ParameterMap:
        return self.ledger.parameter_map(self.covariance.places, correlation_table(self.errors))

    def expand(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The naturals, and a square root of the covariance of the user's random effects, for each θ."""
        naturals, roots = expand_parameters(self._parameters, thetas)
        return naturals, self.covariance.basis @ roots

    def parts(self, time_level: int) -> list[Part]:
        trajectories = replace(self.trajectories, time_level=time_level)
        structure = self.structure
        by_marker = {name: marker_parts(trajectories, marker) for name, marker in structure.markers.items()}
        parts = [
            joined_part(each, self.cohort, [by_marker.pop(name)[0] for name in each.members]) for each in self.errors
        ]
        parts += [part for own in by_marker.values() for part in own]
        return parts + [
            part for event in structure.events.values() for part in hazard_parts(trajectories, structure, event)
        ]

    def _packed(self, time_level: int) -> Packed:
        return pack(self.parts(time_level), self.cohort.weights, len(self.covariance.names))

    def likelihood(self, workers: Workers, time_level: int = 0) -> Likelihood:
        packed = None
        n = len(self.cohort.ids)
        if n > BATCH:
            packed = stitched(n, lambda subjects: self.on(self.cohort.among(subjects))._packed(time_level), workers)
        packed = packed or self._packed(time_level)
        parameters = self._parameters._replace(constants=packed.constants, factors=packed.factors)
        n_skewed = self.covariance.n_skewed
        return Likelihood(packed.layout, parameters, packed.places, packed.subject_constants, n_skewed, workers)


def _learn_factors(structure: Structure, cohort: Cohort, predictor: Predictor, points: Points) -> None:
    """In a hazard, knots in the running clock follow the event times, and the boundary spans the follow-up."""
    timed = points
    if episodes := cohort.events.get(predictor.outcome.name):
        timed = points.select(
            episodes.happened | np.isin(np.arange(len(points.time)), [points.time.argmin(), points.time.argmax()])
        )
    for factor in predictor.right.factors:
        predictor.encoder.learn([factor], timed if structure.is_time_alone((factor,)) else points)


def _added_terms(structure: Structure, outcome: Outcome, cohort: Cohort) -> list[Term]:
    if isinstance(outcome, Event):
        return possible_terms(structure, outcome, cohort.common_origin)
    terms = needed_terms(structure, outcome, cohort)
    for term in (term for term in terms if term in entry_terms(structure, outcome)):
        what = "time of entry" if term[0] == entry_factors(structure.time, outcome)[0] else "state at entry"
        cohort.note(
            f"{outcome.name}: those who enter later are survivors, so it has the term {term[0]}, the {what}. "
            "origin='entry' leaves it out."
        )
    return terms


def make_design(
    structure: Structure, cohort: Cohort, as_written: Collection[str] = (), placements: Placements | None = None
) -> Design:
    """The random effects of the outcomes in `as_written` are scaled, but not orthogonalised."""
    predictors = {
        outcome.name: Predictor(
            outcome, Encoder(outcome.name, structure.time), _added_terms(structure, outcome, cohort)
        )
        for outcome in structure.predicted
    }
    for name, episodes in cohort.events.items():
        predictors[name].encoder.frozen |= episodes.frozen
    for name, source in structure.sources.items():
        rows = cohort.markers[source.measured.name]
        predictors[name].levels = rows.levels or rows.labels
        predictors[name].encoder.frozen |= rows.frozen
    trajectories = Trajectories(predictors, cohort)
    ledger = Ledger()
    columns = {}
    working = {}
    for name, predictor in predictors.items():
        columns[name] = Columns(predictor.encoder, trajectories.design_points(predictor))
        _learn_factors(structure, cohort, predictor, columns[name].points)
        for offset in predictor.right.offsets:
            if len(predictor.encoder.labels[offset]) > 1:
                raise ModelError(f"{name}: offset({offset}) must be one number for each row.")
    for name, marker in structure.markers.items():
        working[name] = locate_marker(predictors[name], marker, cohort.markers[name], columns[name])
        for submodel in marker.submodels:
            locate_submodel(predictors[submodel.name], submodel, predictors[name], cohort.markers[name])
    for name in structure.events:
        locate_event(predictors[name], cohort.events[name], columns[name])
    covariance = declare_covariance(structure, predictors, columns, ledger, as_written)
    sds = np.exp(ledger.start[np.diag(covariance.places)])
    for name in (*structure.sources, *structure.events):
        predictor = predictors[name]
        to_fixed = declare_fixed(structure, predictor, columns[name], ledger, working.get(name))
        declare_associations(trajectories, predictor, columns[name], ledger, to_fixed, sds, placements or {})
        if isinstance(predictor.outcome, Event):
            declare_baselines(predictor, predictor.outcome, cohort.events[name], ledger)
        elif name in structure.markers:
            declare_family(predictor, predictor.outcome, cohort.markers[name], ledger)
        if not any(coordinate.outcome == name for coordinate in ledger.coordinates):
            raise ModelError(f"{name}: the formula leaves nothing to estimate.")
        if predictor.linked:
            check_associations(trajectories, predictor, covariance.block_of, len(ledger.naturals))
    errors = declare_errors(structure, cohort, ledger)
    return Design(structure, trajectories, ledger, covariance, Synopsis.of(cohort), errors)
