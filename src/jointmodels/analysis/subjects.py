"""Each subject's random effects and fitted values, averaged over draws of θ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from jointmodels.analysis.response import Response, family_parameters
from jointmodels.analysis.summary import check_level
from jointmodels.design.design import Design
from jointmodels.design.pieces import Form, Piece, axis_points
from jointmodels.design.sources import formula_shifts
from jointmodels.design.trajectories import Trajectories
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.inference.estimates import COLUMNS
from jointmodels.inference.result import Findings
from jointmodels.spec.outcomes import Longitudinal

_DRAWS = 64
_HERMITE_NODES = 21


def conditional_moments(
    design: Design, findings: Findings, workers: Workers
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Draws of θ, each with the mean and covariance of the kernels' random effects in the design's cohort."""
    likelihood = design.likelihood(workers, findings.levels.time)
    thetas = findings.estimates.few_draws(_DRAWS)
    rule = likelihood.rule(findings.levels.finest if len(thetas) == 1 else findings.levels.working)
    frames = likelihood.frames(findings.estimates.centre)
    for theta in thetas:
        yield theta, *likelihood.moments(theta, likelihood.frames(theta, frames), rule)


class Pooled:
    """The mean and SD of a mixture, from its components' means and variances."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = self.squares = np.zeros(())

    def add(self, mean: Floats, variance: Floats) -> None:
        self.count += 1
        change = mean - self.mean
        self.mean = self.mean + change / self.count
        self.squares = self.squares + change * (mean - self.mean) + variance

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(self.squares, 0.0) / self.count)

    def limits(self, level: float) -> list[Floats]:
        return [self.mean + side * ndtri((1 + level) / 2) * self.sd for side in (-1, 0, 1)]


def random_effects(design: Design, result: Findings, workers: Workers, level: float) -> pd.DataFrame:
    check_level(level)
    basis = design.covariance.basis
    names = design.covariance.names
    ids = design.cohort.ids
    pooled = Pooled()
    for _, mean, covariance in conditional_moments(design, result, workers):
        pooled.add((mean @ basis.T).ravel(), ((basis @ covariance) * basis).sum(axis=2).ravel())
    keys = {
        "id": np.repeat(ids, len(names)),
        "outcome": [outcome for outcome, _ in names] * len(ids),
        "term": [term for _, term in names] * len(ids),
    }
    return pd.DataFrame(keys | dict(zip(COLUMNS, [pooled.mean, pooled.sd, *pooled.limits(level)], strict=True)))


def _fitted_predictor(forms: list[Form], effects: Floats, observed: Floats) -> Floats:
    """For a categorical outcome, the logit of the observed level."""
    if len(forms) == 1:
        return forms[0](effects)
    etas = np.array([np.zeros(len(observed)), *(form(effects) for form in forms)])
    is_observed = np.arange(len(etas))[:, None] == observed
    return np.asarray((etas * is_observed).sum(axis=0) - logsumexp(np.where(is_observed, -np.inf, etas), axis=0))


def _expected(design: Design, marker: Longitudinal, eta: Floats, naturals: Floats) -> Floats:
    """`eta` has a row for each measurement. For an ordinal outcome this is the expected rank, from 1."""
    parameters = family_parameters(design.predictors[marker.name], naturals)
    trials = design.cohort.markers[marker.name].trials[:, None]
    # Any shift by a submodel is already in `eta`, and a predictor of minus infinity adds none.
    etas = [eta, *[np.array(-np.inf)] * len(marker.submodels)]
    return Response(marker, etas, parameters, trials).mean() + marker.family.first_level


def _marker_table(design: Design, marker: Longitudinal, eta: Pooled, naturals: Floats, level: float) -> pd.DataFrame:
    rows = design.cohort.markers[marker.name]
    nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
    values = _expected(design, marker, eta.mean[:, None] + eta.sd[:, None] * nodes, naturals)
    mean = values @ weights / weights.sum()
    sd = np.sqrt((values - mean[:, None]) ** 2 @ weights / weights.sum())
    limits = _expected(design, marker, np.column_stack(eta.limits(level)), naturals).T
    observed = np.array(rows.levels, dtype=object)[rows.response.astype(int)] if rows.levels else rows.response
    keys = {"id": design.cohort.ids[rows.subject], "outcome": marker.name, "time": rows.time, "observed": observed}
    return pd.DataFrame(keys | dict(zip(COLUMNS, [mean, sd, *limits], strict=True)))


def _mean_pieces(trajectories: Trajectories, marker: Longitudinal) -> list[list[Piece]]:
    """The marker's own predictors at its visits, with what its submodels add to the log of the mean."""
    sums = trajectories.response_pieces(marker, trajectories.observed_points(marker))
    if not marker.submodels:
        return sums
    shifters = [pieces for each, pieces in zip(marker.submodels, sums[1:], strict=True) if each in marker.mean_shifters]
    return [sums[0] + formula_shifts(marker, shifters)]


def fitted(design: Design, result: Findings, workers: Workers, level: float) -> pd.DataFrame:
    check_level(level)
    trajectories = design.trajectories
    markers = [outcome for outcome in design.structure.outcomes if isinstance(outcome, Longitudinal)]
    if not markers:
        return pd.DataFrame(columns=["id", "outcome", "time", "observed", *COLUMNS])
    pieces = [_mean_pieces(trajectories, marker) for marker in markers]
    etas = [Pooled() for _ in markers]
    for theta, mean, covariance in conditional_moments(design, result, workers):
        naturals = design.expand(theta[None])[0][0]
        points = axis_points(mean, covariance)
        for marker, own, eta in zip(markers, pieces, etas, strict=True):
            rows = design.cohort.markers[marker.name]
            forms = [Form(each, rows.subject, naturals) for each in own]
            values = np.array([_fitted_predictor(forms, effects, rows.response) for effects in points])
            eta.add(values.mean(axis=0), values.var(axis=0))
    naturals = design.expand(result.estimates.centre[None])[0][0]
    tables = [_marker_table(design, marker, eta, naturals, level) for marker, eta in zip(markers, etas, strict=True)]
    return pd.concat(tables, ignore_index=True)
