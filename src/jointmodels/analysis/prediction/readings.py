"""What is read off at single times: markers and hazards. Each reader gives one subject's rows of a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jointmodels.analysis.normals import mirrored_normals
from jointmodels.analysis.prediction.forms import DrawnForm
from jointmodels.analysis.prediction.sampling import Draws, Sample, summarise
from jointmodels.analysis.response import Response, family_parameters
from jointmodels.data.newcomers import Newcomers
from jointmodels.data.times import just_after, later
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.special import GREATEST_LOG
from jointmodels.posterior.hazards import hazard_from_log
from jointmodels.spec.outcomes import Longitudinal

KINDS = ("mean", "value", "observation")
_LARGEST_LOG_COUNT = 30.0


class Rows(NamedTuple):
    """One subject's estimates of one thing."""

    outcome: str
    level: str | None
    times: Floats
    estimates: Floats  # a row of COLUMNS for each time


def design_ahead(design: Design, people: Newcomers, draws: Draws) -> Design:
    """With the episodes that lie ahead of these subjects."""
    design = design.on(replace(people.cohort, events=people.ahead))
    return replace(design, trajectories=replace(design.trajectories, time_level=draws.time_level))


class MarkerReader:
    """`times` (subjects, times) is NaN where nothing is asked."""

    def __init__(
        self, design: Design, people: Newcomers, draws: Draws, marker: Longitudinal, times: Floats, kind: str
    ) -> None:
        self.marker = marker
        self.kind = kind
        self.predictor = design.predictors[marker.name]
        is_asked = ~np.isnan(times) & people.has_covariates(marker.name)[:, None]
        trajectories = design_ahead(design, people, draws).trajectories
        self.times = times[is_asked]
        points = trajectories.marker_points(marker, np.nonzero(is_asked)[0], self.times)
        sums = trajectories.response_pieces(marker, points)
        self.forms = [DrawnForm(pieces, points.subject, draws.naturals) for pieces in sums]
        self.parameters = family_parameters(self.predictor, draws.naturals)

    def _observations(self, etas: list[Floats], sample: Sample, level: float, means: Floats) -> Floats:
        """Every row has the same random numbers, so that none depends on another."""
        marker = self.marker
        eta = np.minimum(etas[0], _LARGEST_LOG_COUNT) if marker.family.discrete else etas[0]
        scores = None
        if marker.family.has_normal_errors:  # one more Sobol dimension is steadier than random noise
            scores = mirrored_normals(eta.shape[1] // 2, len(sample.effects) + 1)[..., 0].ravel()
        rows = zip(eta, *etas[1:], strict=True)
        drawn = [Response(marker, row, self.parameters).draw(np.random.default_rng(0), scores) for row in rows]
        table = summarise(np.array(drawn), sample.weights, level)
        if np.isinf(marker.limits).all():
            table[:, 0] = means
        if marker.family.discrete:
            table[:, 2:] = table[:, 2:].round()
        return table

    def __call__(self, subject: int, sample: Sample, level: float) -> Iterator[Rows]:
        marker = self.marker
        times = self.times[self.forms[0].rows(subject)]
        if not len(times):
            return
        etas = [form(subject, sample.effects) for form in self.forms]
        levels = self.predictor.levels
        labelled: Any
        if self.kind == "value":
            labelled = [(None, etas[0])] if self.predictor.category is None else zip(levels[1:], etas, strict=True)
        elif marker.family.has_levels:
            labelled = zip(levels, Response(marker, etas, self.parameters).chances(), strict=True)
        else:
            etas[0] = np.minimum(etas[0], GREATEST_LOG) if marker.link == "log" else etas[0]
            means = Response(marker, etas, self.parameters).mean()
            if self.kind == "observation":
                yield Rows(marker.name, None, times, self._observations(etas, sample, level, means @ sample.weights))
                return
            labelled = [(None, means)]
        for label, values in labelled:
            yield Rows(marker.name, label, times, summarise(values, sample.weights, level))


class HazardReader:
    """If no further event happens. A clock that is not yet running starts with the risk."""

    def __init__(self, design: Design, people: Newcomers, draws: Draws, name: str, times: Floats) -> None:
        ahead = people.ahead[name]
        predictor = design.predictors[name]
        self.name = name
        times = times[ahead.subject]
        is_asked = just_after(times) >= people.start[ahead.subject, None]
        if predictor.strata[0].baseline.rule.power > 1:  # it is zero or infinite when its clock starts
            is_asked &= later(times, ahead.zero[:, None])
        trajectories = design_ahead(design, people, draws).trajectories
        episode = np.nonzero(is_asked)[0]
        self.times = times[is_asked]
        points = trajectories.event_points(design.structure.events[name], episode, self.times - ahead.zero[episode])
        self.form = DrawnForm(trajectories.pieces(predictor, points), points.subject, draws.naturals)

    def __call__(self, subject: int, sample: Sample, level: float) -> Iterator[Rows]:
        estimates = summarise(hazard_from_log(self.form(subject, sample.effects)), sample.weights, level)
        yield Rows(self.name, None, self.times[self.form.rows(subject)], estimates)
