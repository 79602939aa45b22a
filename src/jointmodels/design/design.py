"""A model joined to its data."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointmodels.data.records import Cohort
from jointmodels.design.coefficients import declare_event, declare_marker, locate_marker, offset_of
from jointmodels.design.covariance import Covariance, declare_covariance
from jointmodels.design.identification import check_associations
from jointmodels.design.matrices import Columns, Encoder
from jointmodels.design.packing import pack
from jointmodels.design.parameters import Ledger, Reported, sparse_map
from jointmodels.design.parts import Part, event_part, marker_parts, unit_response
from jointmodels.design.predictors import Predictor, Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.engine.layout import ParameterMap
from jointmodels.engine.likelihood import Likelihood, expand_parameters
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError
from jointmodels.spec.structure import Structure


@dataclass(frozen=True)
class Design:
    structure: Structure
    trajectories: Trajectories
    ledger: Ledger
    covariance: Covariance

    @property
    def cohort(self) -> Cohort:
        return self.trajectories.cohort

    @property
    def predictors(self) -> dict[str, Predictor]:
        return self.trajectories.predictors

    @property
    def start(self) -> Floats:
        return np.array([coordinate.start for coordinate in self.ledger.coordinates])

    @cached_property
    def reported(self) -> list[Reported]:
        """The summary's rows, outcome by outcome."""
        order = [*self.predictors, "correlation"]
        return sorted(self.ledger.reported, key=lambda row: (order.index(row.outcome), row.kind == "sd"))

    @cached_property
    def _parameters(self) -> ParameterMap:
        naturals, no_factors = sparse_map(self.ledger.naturals), np.empty((0, 0), dtype=np.int64)
        return ParameterMap(len(self.ledger.coordinates), naturals, np.empty(0), no_factors, self.covariance.places)

    def expand(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The naturals, and a square root of the covariance of the user's random effects, for each θ."""
        naturals, roots = expand_parameters(self._parameters, thetas)
        return naturals, self.covariance.basis @ roots

    def parts(self, time_level: int) -> list[Part]:
        markers, events = self.structure.markers.values(), self.structure.events.values()
        parts = [part for marker in markers for part in marker_parts(self.trajectories, marker)]
        return parts + [event_part(self.trajectories, self.structure, event, time_level) for event in events]

    def likelihood(self, workers: Workers, time_level: int = 0) -> Likelihood:
        packed = pack(self.parts(time_level), len(self.cohort.ids), len(self.covariance.names))
        parameters = self._parameters._replace(constants=packed.constants, factors=packed.factors)
        n_skewed = self.covariance.n_skewed
        return Likelihood(packed.layout, parameters, packed.places, packed.subject_constants, n_skewed, workers)


def make_design(structure: Structure, cohort: Cohort, as_written: Collection[str] = ()) -> Design:
    """The random effects of the outcomes in `as_written` are scaled, but not orthogonalised."""
    predictors = {o.name: Predictor(o, Encoder(o.name, structure.time)) for o in structure.outcomes}
    trajectories, ledger, columns, working = Trajectories(predictors, cohort), Ledger(), {}, {}
    for name, predictor in predictors.items():
        columns[name] = Columns(predictor.encoder, trajectories.observed_points(predictor.outcome))
        predictor.encoder.learn(predictor.outcome.right.factors, columns[name].points)
        for offset in predictor.outcome.right.offsets:
            if len(predictor.encoder.labels[offset]) > 1:
                raise ModelError(f"{name}: offset({offset}) must be one number for each row.")
    for name, marker in structure.markers.items():
        response, _ = unit_response(marker, cohort.markers[name].response)
        working[name] = marker.family.on_link_scale(response) - offset_of(predictors[name], columns[name])
        locate_marker(predictors[name], marker, working[name])
    covariance = declare_covariance(structure, predictors, columns, ledger, as_written)
    for name, marker in structure.markers.items():
        declare_marker(trajectories, marker, columns[name], ledger, working[name])
    for name, event in structure.events.items():
        declare_event(trajectories, structure, event, columns[name], ledger)
    for name, predictor in predictors.items():
        if not any(coordinate.outcome == name for coordinate in ledger.coordinates):
            raise ModelError(f"{name}: the formula leaves nothing to estimate.")
        if predictor.linked:
            check_associations(trajectories, predictor, covariance.block_of, len(ledger.naturals))
    return Design(structure, trajectories, ledger, covariance)
