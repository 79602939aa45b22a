"""The random effects, given one measurement of the covariate."""

from typing import NamedTuple

import numpy as np

from jointmodels.analysis.marginal.forms import Forms
from jointmodels.analysis.marginal.rules import Rule, lattice, posterior_nodes
from jointmodels.analysis.marginal.values import Measurement
from jointmodels.analysis.response import Response
from jointmodels.components.families import CODES
from jointmodels.engine.lanes import Floats
from jointmodels.engine.marginal.likelihood import log_likelihoods
from jointmodels.spec.outcomes import Longitudinal

_DEPENDENT = 1e-6  # what earlier variables leave of one, as a share of its SD
_TINY = 1e-300


class Mixture(NamedTuple):
    """Normal components for some standard normals: those that the covariate sees, and then its error's score."""

    weights: Floats  # (components, batch, times)
    means: Floats  # (normals, components, batch, times)
    covariances: Floats  # (normals, normals, components, batch, times)


def is_conjugate(marker: Longitudinal, measurement: Measurement) -> bool:
    return marker.family.has_normal_errors and not measurement.side


def _merged(log_weights: Floats, means: Floats, covariances: Floats | None, most: int) -> Mixture:
    """Runs of neighbouring components become one, with their mean and covariance."""
    weights = np.exp(log_weights - log_weights.max(axis=0)) + _TINY
    weights /= weights.sum(axis=0)
    run = -(-len(weights) // most)
    if run == 1:
        none = np.zeros((len(means), *means.shape))
        return Mixture(weights, means, none if covariances is None else covariances)
    starts = np.arange(0, len(weights), run)
    totals = np.add.reduceat(weights, starts)
    squares = means * means[:, None] + (0.0 if covariances is None else covariances)
    centres = np.add.reduceat(weights * means, starts, axis=1) / totals
    return Mixture(
        totals, centres, np.add.reduceat(weights * squares, starts, axis=2) / totals - centres * centres[:, None]
    )


class Conditioner:
    """The covariate depends on the random effects only along a few orthogonal `directions`."""

    def __init__(self, forms: Forms, rule: Rule, most_components: int, with_score: bool) -> None:
        self.forms = forms
        self.rule = rule
        self.most_components = most_components
        self.with_score = with_score
        directions: list[Floats] = []
        for loadings in forms.loadings:
            rest = loadings - sum((loadings * each).sum(axis=0) * each for each in directions)
            length = np.linalg.norm(rest, axis=0)
            is_new = length > _DEPENDENT * np.linalg.norm(loadings, axis=0)
            # Whether the last direction moves no curve, so that the predictor is straight along it.
            self.ends_straight = bool(is_new.any()) or not directions
            if is_new.any():
                directions.append(rest / np.where(is_new, length, np.inf))
        self.directions = np.array(directions or [np.zeros_like(forms.loadings[0])])
        self.slopes = np.einsum("vq...,dq...->vd...", forms.loadings, self.directions)

    def _etas(self, normals: list[Floats]) -> list[Floats]:
        """With any later normals at zero."""
        variables = [
            mean + sum(slope * z for slope, z in zip(slopes, normals, strict=False))
            for mean, slopes in zip(self.forms.means, self.slopes, strict=True)
        ]
        return self.forms.predictors(variables)

    def _columns(self, measurement: Measurement) -> list[float]:
        """The measurement as the family's kernel takes it."""
        family = self.forms.marker.family
        y, side, trials = np.array(measurement)[:, None]
        columns = family.tail_columns(y, trials, side) if measurement.side else family.columns(y, trials)
        return [float(column[0]) for column in columns]

    def _log_likelihood(self, measurement: Measurement, normals: list[Floats]) -> Floats:
        marker = self.forms.marker
        columns = self._columns(measurement)
        kernel = marker.family.tail if measurement.side and marker.family.tail else marker.family.kernel
        return log_likelihoods(CODES[kernel], marker.link, columns, self._etas(normals), list(self.forms.parameters))

    def _outer(self, dimensions: int) -> tuple[list[Floats], Floats]:
        nodes, weights = lattice(self.rule, dimensions)
        return list(nodes[:, :, None, None]), np.log(weights)[:, None, None]

    def _conjugate(self, measurement: Measurement) -> Mixture:
        """The residual is a sum of two normals, the last direction's and the error's, so they stay normal."""
        outer, log_weights = self._outer(len(self.directions) - 1)
        parts = np.array(np.broadcast_arrays(self.slopes[-1, -1], self.forms.parameters[0]))
        spread = np.linalg.norm(parts, axis=0)
        residual = (self._columns(measurement)[1] - self._etas(outer)[0]) / spread
        log_weights = log_weights - 0.5 * residual * residual
        shares = (parts / spread)[:, None]
        means = np.array([np.broadcast_to(each, log_weights.shape) for each in (*outer, *(shares * residual))])
        covariances = np.zeros((len(means), *means.shape))
        covariances[-2:, -2:] = np.eye(2)[:, :, None, None, None] - shares * shares[:, None]
        kept = slice(None if self.with_score else -1)
        return _merged(log_weights, means[kept], covariances[kept, kept], self.most_components)

    def _nodes(self, measurement: Measurement) -> tuple[list[Floats], Floats]:
        if self.forms.marker.family.predicts_each_level:
            normals, log_weights = self._outer(len(self.directions))
            return normals, log_weights + self._log_likelihood(measurement, normals)
        outer, log_weights = self._outer(len(self.directions) - 1)
        last, inner = posterior_nodes(self.rule, lambda z: self._log_likelihood(measurement, [*outer, z]), 3)
        shape = (-1, *last.shape[2:])
        normals = [np.broadcast_to(z, last.shape).swapaxes(0, 1).reshape(shape) for z in (*outer, last)]
        return normals, (log_weights + inner).swapaxes(0, 1).reshape(shape)

    def given(self, measurement: Measurement) -> Mixture:
        if is_conjugate(self.forms.marker, measurement) and self.ends_straight:
            return self._conjugate(measurement)
        normals, log_weights = self._nodes(measurement)
        if self.with_score:
            response = Response(self.forms.marker, self._etas(normals), self.forms.parameters)
            normals.append(response.score(np.array(measurement.response)))
        means = np.array([np.broadcast_to(z, log_weights.shape) for z in normals])
        return _merged(log_weights, means, None, self.most_components)
