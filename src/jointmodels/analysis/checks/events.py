"""Residuals of events."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.checks.extension import Addition, extended
from jointmodels.analysis.checks.risk_sets import PartialLikelihood, RiskSets, clock_times, strata_rows
from jointmodels.analysis.checks.terms import Regressor, regressor_values, regressors
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.data.columns import Indices
from jointmodels.data.records import FollowUp
from jointmodels.design.design import Design
from jointmodels.design.matrices import Covariate, Points
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.inference.result import Findings
from jointmodels.posterior.event_times import event_times_within
from jointmodels.posterior.hazards import Hazard
from jointmodels.spec.outcomes import Event

_SLICES = 50


def exact_episodes(design: Design, truth: Truth, event: Event, effects: Floats, rng: Generator) -> FollowUp:
    """With each interval-censored event at a time drawn from the fitted hazard within its interval."""
    episodes = design.cohort.events[event.name]
    if not len(rows := np.flatnonzero(~np.isnan(episodes.upper))):
        return episodes
    brackets = replace(episodes, start=episodes.time, time=episodes.end)
    time = episodes.time.copy()
    hazard = Hazard(truth.trajectories, truth.naturals, design.structure, event, brackets)
    time[rows] = event_times_within(hazard, rows, effects, rng)
    return replace(episodes, time=time, upper=np.full(len(time), np.nan))


def _after_entry(entry: Floats, points: Points, _: list[Piece]) -> list[list[Piece]]:
    return [[Piece(Covariate((points.time >= entry[points.subject]).astype(float)))]]


def martingale_residuals(design: Design, findings: Findings, workers: Workers) -> dict[str, dict[str, Any]]:
    """Events less the cumulative hazard, averaged over the random effects: each subject's score for a log hazard."""
    events = design.cohort.events
    n = len(design.cohort.ids)
    additions = {name: Addition(1, partial(_after_entry, -rows.last(-rows.start, n))) for name, rows in events.items()}
    likelihood = extended(design, additions).likelihood(workers, findings.levels.time)
    theta = np.append(findings.estimates.centre, np.zeros(len(events)))
    scores = likelihood.by_subject(theta, likelihood.frames(theta), likelihood.rule(findings.levels.finest))[1]
    found = {}
    for (name, rows), residual in zip(events.items(), scores.T[-len(events) :], strict=True):
        subject = np.unique(rows.subject)
        counts = np.bincount(rows.subject[rows.happened], minlength=n)
        columns = {"time": rows.last(rows.end, n), "observed": counts.astype(float), "residual": residual}
        found[name] = {"subject": subject} | {key: values[subject] for key, values in columns.items()}
    return found


def cox_snell_residuals(design: Design, truth: Truth, event: Event, effects: Floats, rng: Generator) -> dict[str, Any]:
    """The hazard accumulated in each wait for the event. A wait that ends without one is censored."""
    episodes = exact_episodes(design, truth, event, effects, rng)
    hazard = Hazard(truth.trajectories, truth.naturals, design.structure, event, episodes)
    cumulative = hazard.cumulative(np.arange(len(episodes.start)), episodes.start, episodes.time)(effects)
    ends_wait = episodes.happened | (np.diff(episodes.subject, append=-1) != 0)
    return {
        "subject": episodes.subject[ends_wait],
        "time": design.cohort.events[event.name].end[ends_wait],
        "observed": episodes.happened[ends_wait].astype(float),
        "residual": np.bincount(np.cumsum(ends_wait) - ends_wait, cumulative),
    }


def _slices(design: Design, event: Event, times: Floats) -> list[Floats]:
    """Runs of the distinct event times, each short enough for the terms to be taken as constant over it."""
    moves = design.structure.time in event.right.columns or not all(a.is_constant for a in event.right.plain_terms)
    return np.array_split(times, min(_SLICES if moves else 1, len(times))) if len(times) else []


def _sliced_likelihoods(
    design: Design, truth: Truth, event: Event, columns: list[Regressor], effects: Floats
) -> Iterator[tuple[Indices, PartialLikelihood]]:
    """Each with the episodes that are its cases."""
    episodes = design.cohort.events[event.name]
    start, stop = clock_times(episodes)
    weights = design.cohort.weights[episodes.subject]
    coefficients = np.array([column.coefficient(truth.naturals) for column in columns])
    for stratum in strata_rows(design, event):
        for times in _slices(design, event, np.unique(stop[stratum][episodes.happened[stratum]])):
            rows = stratum[(start[stratum] < times[-1]) & (stop[stratum] >= times[0])]
            sets = RiskSets(start[rows], stop[rows], episodes.happened[rows] & (stop[rows] <= times[-1]), weights[rows])
            points = design.trajectories.event_points(event, rows, np.full(len(rows), times.mean()))
            x, rest = regressor_values(truth, event, columns, points, effects)
            yield rows[sets.cases], PartialLikelihood(sets, x, x @ coefficients + rest)


def schoenfeld_residuals(design: Design, truth: Truth, event: Event, effects: Floats, rng: Generator) -> dict[str, Any]:
    """Scaled as by Grambsch and Therneau, so that each is a noisy estimate of its coefficient at its time."""
    episodes = exact_episodes(design, truth, event, effects, rng)
    columns = regressors(design, event)
    design = design.on(replace(design.cohort, events=design.cohort.events | {event.name: episodes}))
    raw = np.zeros((len(episodes.start), len(columns)))
    is_case = np.zeros(len(episodes.start), dtype=bool)
    information = np.zeros((len(columns),) * 2)
    for cases, likelihood in _sliced_likelihoods(design, truth, event, columns, effects) if columns else ():
        raw[cases] = likelihood.schoenfeld
        is_case[cases] = True
        information += likelihood.information()
    spread = np.sqrt(np.maximum(np.diag(information), np.finfo(float).tiny))
    inverse = np.linalg.pinv(information / spread / spread[:, None], rtol=1e-10, hermitian=True)
    n_events = design.cohort.weights[episodes.subject[is_case]].sum()
    scaled = n_events * (raw[is_case] / spread) @ inverse / spread + [c.coefficient(truth.naturals) for c in columns]
    rows = np.tile(np.flatnonzero(is_case), len(columns))
    return {
        "subject": episodes.subject[rows],
        "time": episodes.time[rows],
        "elapsed": (episodes.time - episodes.zero)[rows],
        "term": np.repeat([column.label for column in columns], is_case.sum()),
        "residual": scaled.T.ravel(),
    }
