"""Each subject's random effects and fitted values, averaged over draws of θ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jointmodels.analysis.summary import check_level
from jointmodels.design.design import Design
from jointmodels.design.pieces import affine_form
from jointmodels.engine.lanes import Floats
from jointmodels.inference.estimates import COLUMNS
from jointmodels.inference.result import Result

_DRAWS = 64
_HERMITE_NODES = 21


def _conditional_moments(result: Result) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Draws of θ, each with the mean and covariance of the kernels' random effects."""
    target = result.mode.target
    likelihood, thetas = target.likelihood, result.estimates.few_draws(_DRAWS)
    rule = likelihood.rule(result.mode.finest_level if len(thetas) == 1 else target.level)
    with likelihood.workers.running():
        for theta in thetas:
            yield theta, *likelihood.moments(theta, likelihood.frames(theta, target.frames), rule)


class _Pooled:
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


def random_effects(design: Design, result: Result, level: float) -> pd.DataFrame:
    check_level(level)
    basis, names, ids, pooled = design.covariance.basis, design.covariance.names, design.cohort.ids, _Pooled()
    for _, mean, covariance in _conditional_moments(result):
        pooled.add((mean @ basis.T).ravel(), ((basis @ covariance) * basis).sum(axis=2).ravel())
    keys = {
        "id": np.repeat(ids, len(names)),
        "outcome": [outcome for outcome, _ in names] * len(ids),
        "term": [term for _, term in names] * len(ids),
    }
    return pd.DataFrame(keys | dict(zip(COLUMNS, [pooled.mean, pooled.sd, *pooled.limits(level)], strict=True)))


def fitted(design: Design, result: Result, level: float) -> pd.DataFrame:
    check_level(level)
    trajectories, markers = design.trajectories, design.structure.markers
    points = {name: trajectories.observed_points(marker) for name, marker in markers.items()}
    pieces = {name: trajectories.pieces(design.predictors[name], points[name]) for name in markers}
    etas = {name: _Pooled() for name in markers}
    for theta, mean, covariance in _conditional_moments(result):
        naturals = design.expand(theta[None])[0][0]
        for name, eta in etas.items():
            subject = points[name].subject
            fixed, loadings = affine_form(pieces[name], subject, naturals)
            variance = np.zeros(len(subject))
            for i, loading in loadings.items():
                fixed += loading * mean[subject, i]
                variance += loading * sum(other * covariance[subject, i, j] for j, other in loadings.items())
            eta.add(fixed, variance)

    naturals = design.expand(result.estimates.centre[None])[0][0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
    tables = []
    for name in (name for name in design.predictors if name in markers):
        marker, eta, place, response = markers[name], etas[name], design.predictors[name].parameter, _Pooled()
        parameter = None if place is None else naturals[place]
        values = marker.expected(eta.mean[:, None] + eta.sd[:, None] * nodes, parameter)
        expected = values @ weights / weights.sum()
        response.add(expected, (values - expected[:, None]) ** 2 @ weights / weights.sum())
        columns = [response.mean, response.sd, *(marker.expected(limit, parameter) for limit in eta.limits(level))]
        rows = design.cohort.markers[name]
        keys = {"id": design.cohort.ids[rows.subject], "outcome": name, "time": rows.time, "observed": rows.response}
        tables.append(pd.DataFrame(keys | dict(zip(COLUMNS, columns, strict=True))))
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=["id", "outcome", "time", "observed", *COLUMNS])
    )
