"""Scores for each column of a hazard times g(t), with what the other parameters explain of them taken out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointmodels.analysis.checks.extension import Addition, extended
from jointmodels.analysis.checks.risk_sets import PartialLikelihood, RiskSets, clock_times, strata_rows, sums_by
from jointmodels.analysis.checks.terms import regressor_values, regressors
from jointmodels.analysis.checks.transforms import transformed_times
from jointmodels.analysis.simulation.truth import truth_at
from jointmodels.design.baselines import Baseline
from jointmodels.design.design import Design
from jointmodels.design.matrices import Columns, Covariate, Points
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import Likelihood
from jointmodels.engine.workers import Workers
from jointmodels.inference.result import Findings
from jointmodels.spec.outcomes import Event

_MOST_STEPS = 30
_SETTLED = 1e-10
_KNOTS = np.array([0.0, 0.03, *np.arange(1, 8) / 7])  # quantiles; most are a spline baseline's own
_DIFFERENCE = 1e-6
_RIDGE = 0.1  # for directions in which the likelihood is flat; real effects are of order 1 in θ


class Scores(NamedTuple):
    by_subject: Floats  # (subjects, columns), before any weights
    information: Floats  # the model's covariance of their sum
    scale: Floats  # each column's information before anything was taken out


def _efficient(scores: Floats, information: Floats, inverse: Floats) -> Scores:
    """The nuisance parameters come first, and `inverse` is of their information."""
    p = len(inverse)
    projection = np.hstack([-information[p:, :p] @ inverse, np.eye(len(information) - p)])
    return Scores(scores @ projection.T, projection @ information @ projection.T, np.abs(np.diag(information)[p:]))


def _cox_fit(strata: Sequence[tuple[RiskSets, Floats, Floats]], beta: Floats) -> list[PartialLikelihood]:
    """Newton's method, with step halving. Each stratum has its risk sets, columns and offset."""

    def at(beta: Floats) -> tuple[float, list[PartialLikelihood]]:
        parts = [PartialLikelihood(sets, x, x @ beta + offset) for sets, x, offset in strata]
        return sum(part.value for part in parts), parts

    value, parts = at(beta)
    length = 1.0
    for _ in range(_MOST_STEPS):
        gradient = sum(part.sets.weights[part.sets.cases] @ part.schoenfeld for part in parts)
        step = np.linalg.pinv(sum(part.information() for part in parts), rtol=1e-12, hermitian=True) @ gradient
        if step @ gradient < _SETTLED:
            break
        if (trial := at(beta + length * step))[0] > value:
            beta = beta + length * step
            value, parts = trial
            length = 1.0
        else:
            length /= 2
    return parts


def partial_scores(design: Design, findings: Findings, event: Event, transform: str) -> Scores:
    """From Cox's partial likelihood at its own peak, for columns that are known and constant within episodes."""
    episodes = design.cohort.events[event.name]
    columns = regressors(design, event)
    n = len(design.cohort.ids)
    truth = truth_at(design, findings.estimates.centre)
    start, stop = clock_times(episodes)
    points = design.trajectories.observed_points(event)
    weights = design.cohort.weights[episodes.subject]
    x, offset = regressor_values(truth, event, columns, points, np.empty((n, 0)))
    spread = np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0)
    groups = [rows for rows in strata_rows(design, event) if episodes.happened[rows].any()]
    strata = [(RiskSets(start[r], stop[r], episodes.happened[r], weights[r]), x[r] / spread, offset[r]) for r in groups]
    parts = _cox_fit(strata, spread * [column.coefficient(truth.naturals) for column in columns])
    times, values = transformed_times(episodes, transform)
    k = len(columns)
    scores = np.zeros((n, 2 * k))
    information = np.zeros((2 * k, 2 * k))
    for rows, part in zip(groups, parts, strict=True):
        g = values[np.searchsorted(times, stop[rows[part.sets.cases]])]
        scores += sums_by(episodes.subject[rows], np.hstack([part.scores(g**0), part.scores(g)]), n)
        information += np.block([[part.information(g ** (i + j)) for j in (0, 1)] for i in (0, 1)])
    return _efficient(scores, information, np.linalg.pinv(information[:k, :k], rtol=1e-12, hermitian=True))


def _cut(baseline: Baseline, knots: Floats) -> Baseline:
    """The same baseline, with a quadrature that also suits a g that bends at these knots."""
    breaks = np.union1d(baseline.breaks, knots)
    return Baseline(baseline.columns, baseline.knots, breaks, baseline.rule._replace(least=3), baseline.coefficients)


class _Drift:
    """An event's added terms: g and g² in each stratum, which free the baseline, and then each column times g."""

    def __init__(self, design: Design, theta: Floats, event: Event, transform: str) -> None:
        self.predictor = design.predictors[event.name]
        self.columns = regressors(design, event)
        episodes = design.cohort.events[event.name]
        truth = truth_at(design, theta)
        times, values = transformed_times(episodes, transform)
        # Quadrature cannot follow a step at every event, so g is straight between a few quantiles.
        self.knots = np.unique(np.quantile(times, _KNOTS))
        self.heights = np.interp(self.knots, times, values)
        effects = np.random.default_rng(0).normal(size=(len(design.cohort.ids), len(truth.root))) @ truth.root.T
        points = design.trajectories.spanning_points(self.predictor)
        x = regressor_values(truth, event, self.columns, points, effects)[0]
        self.centres = x.mean(axis=0)
        self.spreads = np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0)
        self.n_nuisance = 2 * len(self.predictor.strata)
        self.size = self.n_nuisance + len(self.columns)

    def terms(self, points: Points, pieces: list[Piece]) -> list[list[Piece]]:
        assert points.elapsed is not None
        g = np.interp(points.elapsed, self.knots, self.heights)
        indicator = Columns(self.predictor.encoder, points)
        terms = [[Piece(indicator(s.indicator) * Covariate(g**k))] for s in self.predictor.strata for k in (1, 2)]
        for column, centre, spread in zip(self.columns, self.centres, self.spreads, strict=True):
            centred = [*column.pieces(pieces), Piece(Covariate(), scale=-float(centre))]
            terms.append([replace(piece.times(Covariate(g)), scale=piece.scale / spread) for piece in centred])
        return terms


def _with_cuts(design: Design, drifts: dict[str, _Drift]) -> Design:
    predictors = dict(design.predictors)
    for name, drift in drifts.items():
        strata = predictors[name].strata
        cut = [s._replace(baseline=_cut(s.baseline, drift.knots)) for s in strata]
        predictors[name] = replace(predictors[name], strata=cut)
    return replace(design, trajectories=replace(design.trajectories, predictors=predictors))


def _curvature(likelihood: Likelihood, theta: Floats, frames: Floats, level: int, p: int) -> Floats:
    """The rows of the observed information from the p-th on."""
    points = np.vstack([theta, theta + _DIFFERENCE * np.eye(len(theta))[p:]])
    likelihood.workers.progress.stage("Measuring curvature", len(points))
    gradients = likelihood.evaluate(points, frames, likelihood.rule(level))[1]
    return np.asarray((gradients[0] - gradients[1:]) / _DIFFERENCE)


def marginal_scores(
    design: Design, findings: Findings, workers: Workers, events: list[Event], transform: str
) -> dict[str, Scores]:
    """From the joint likelihood with the random effects integrated out.

    This is Neyman's C(α) statistic, so θ need only be near the likelihood's peak, as a posterior mean is.
    """
    theta = findings.estimates.centre
    levels = findings.levels
    drifts = {event.name: _Drift(design, theta, event, transform) for event in events}
    design = _with_cuts(design, drifts)
    p = len(theta)
    # θ's own block comes from the plain model, whose kernel is often much quicker.
    likelihood = design.likelihood(workers, levels.time)
    own = _curvature(likelihood, theta, likelihood.frames(theta), levels.working, 0)
    additions = {name: Addition(drift.size, drift.terms) for name, drift in drifts.items()}
    likelihood = extended(design, additions).likelihood(workers, levels.time)
    theta = np.append(theta, np.zeros(sum(drift.size for drift in drifts.values())))
    frames = likelihood.frames(theta)
    added = _curvature(likelihood, theta, frames, levels.working, p)
    information = np.vstack([np.hstack([own, added[:, :p].T]), added])
    information = (information + information.T) / 2
    scores = likelihood.by_subject(theta, frames, likelihood.rule(levels.finest))[1]
    found = {}
    first = p
    for name, drift in drifts.items():
        places = np.r_[:p, first : first + drift.size]
        n_nuisance = p + drift.n_nuisance
        block = information[np.ix_(places, places)]
        first = first + drift.size
        curvatures, axes = np.linalg.eigh(block[:n_nuisance, :n_nuisance])
        # Off the peak, a flat direction may curve the wrong way.
        block[:n_nuisance, :n_nuisance] = axes * np.abs(curvatures) @ axes.T
        found[name] = _efficient(scores[:, places], block, axes / (np.abs(curvatures) + _RIDGE) @ axes.T)
    return found
