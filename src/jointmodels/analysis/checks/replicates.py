"""Data as the fit would have them, for the same subjects."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.checks.effects import EffectSampler
from jointmodels.analysis.checks.plans import uneventful_study
from jointmodels.analysis.response import Response, family_parameters
from jointmodels.analysis.simulation.courses import Courses, PiecewiseProcess, draw_effects
from jointmodels.analysis.simulation.responses import draw_scores, error_rows
from jointmodels.analysis.simulation.truth import truth_at
from jointmodels.design.design import Design
from jointmodels.design.marker_parts import censored_side
from jointmodels.design.parts import Part
from jointmodels.design.pieces import Form
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.inference.result import Findings
from jointmodels.posterior.event_times import piecewise_hazards

_STEPS_BETWEEN = 3


class _EventsAlone(Design):
    def parts(self, time_level: int) -> list[Part]:
        return [part for part in super().parts(time_level) if part.outcome in self.structure.events]


class MarkerReplicates:
    """New measurements at the visits that took place.

    Those who stay are not a random few, so new random effects are drawn given each subject's events and follow-up.
    With `own`, they are drawn given the subject's measurements too.
    """

    def __init__(self, design: Design, findings: Findings, workers: Workers, own: bool, rng: Generator) -> None:
        self.design = design
        self.rng = rng
        self.sampler = None
        trajectories = design.trajectories
        theta = findings.estimates.centre
        self.error_rows = error_rows(truth_at(design, theta))
        self.pieces = {
            name: trajectories.response_pieces(marker, trajectories.observed_points(marker))
            for name, marker in design.structure.markers.items()
        }
        if design.covariance.names and (own or design.structure.events):
            given = design if own else _EventsAlone(*(vars(design)[name] for name in design.__dataclass_fields__))
            self.sampler = EffectSampler(given.likelihood(workers, findings.levels.time), theta, rng)
            self.sampler.draw(theta)

    def draw(self, theta: Floats) -> dict[str, Floats]:
        design = self.design
        truth = truth_at(self.design, theta)
        drawn = {}
        if self.sampler is None:
            effects: Floats = self.rng.normal(size=(len(design.cohort.ids), len(truth.root))) @ truth.root.T
        else:
            effects = self.sampler.draw(theta, _STEPS_BETWEEN)
        scores = draw_scores(truth, self.error_rows, self.rng)
        for name, marker in design.structure.markers.items():
            rows = design.cohort.markers[name]
            predictor = design.predictors[name]
            etas = [Form(own, rows.subject, truth.naturals)(effects) for own in self.pieces[name]]
            response = Response(marker, etas, family_parameters(predictor, truth.naturals), rows.trials)
            y = response.draw(self.rng, scores.get(name), is_exact=False)
            if marker.family.takes_bounds:
                y = _at_bounds(y, marker.bounds, predictor.edges, censored_side(marker, rows.response))
            drawn[name] = y
        return drawn


def _at_bounds(y: Floats, bounds: tuple[float, float], edges: tuple[float, float], sides: Floats) -> Floats:
    """As in the likelihood, a score beyond an edge is recorded at the bound, if the data ever are."""
    low, high = bounds
    share = (y - low) / (high - low)
    return np.select([(share < edges[0]) & (sides > 0).any(), (share > edges[1]) & (sides < 0).any()], bounds, y)


class EventReplicates:
    """New events, from new random effects, with each subject's entry and censoring."""

    def __init__(self, design: Design, time_level: int, rng: Generator) -> None:
        self.study = uneventful_study(design.structure, design.cohort, rng)
        self.rng = rng
        self.design = design.on(self.study.cohort)
        trajectories = replace(self.design.trajectories, time_level=time_level)
        self.hazards = {
            name: piecewise_hazards(trajectories, design.structure, event)
            for name, event in design.structure.events.items()
        }

    def draw(self, theta: Floats) -> Courses:
        truth = truth_at(self.design, theta)
        effects = draw_effects(self.study, truth, self.rng)
        return PiecewiseProcess(self.hazards, self.study, truth, effects, self.rng).courses()
