"""A quadratic model of the log posterior, and what it says about the smoothing SDs.

The smooth terms' prior stays outside the quadratic. Their SDs make a funnel, so each is integrated on a grid.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jointmodels.engine.lanes import Floats

LOG_SD_GRID = np.linspace(-9.0, 4.0, 261)
_LEAST_CURVATURE = 1e-8
_FURTHEST_PEAK = 10.0
_MOST_GROWTH = 2.0  # of a smoothing SD in one update, since the quadratic holds only nearby


class Smooth(NamedTuple):
    places: list[int]
    log_prior: Floats | None  # of the log SD, on the grid; None to maximise the marginal likelihood


class SmoothEvidence(NamedTuple):
    """What all but a smooth's own prior says of it: exp(Σ pull y - information y² / 2), for δ = axes y."""

    axes: Floats
    information: Floats
    pull: Floats

    def log_evidence(self) -> Floats:
        variance = np.exp(2 * LOG_SD_GRID)[:, None]
        inflation = 1 + self.information * variance
        return np.asarray(0.5 * (self.pull**2 * variance / inflation - np.log(inflation)).sum(axis=1))


@dataclass(frozen=True)
class Quadratic:
    theta: Floats
    gradient: Floats
    curvature: Floats  # minus the Hessian
    smooths: list[Smooth]
    smoothing_sds: Floats

    @cached_property
    def penalty(self) -> Floats:
        precision = np.zeros(len(self.theta))
        for smooth, sd in zip(self.smooths, self.smoothing_sds, strict=True):
            precision[smooth.places] = sd**-2
        return precision

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.curvature + np.diag(self.penalty))
        return values, vectors

    @property
    def least_curvature(self) -> float:
        return float(self._spectrum[0][0])

    @cached_property
    def covariance(self) -> Floats:
        """Where the curvature is negative it is reflected, so that a Newton step still climbs."""
        values, vectors = self._spectrum
        return np.asarray(vectors / np.maximum(np.abs(values), _LEAST_CURVATURE) @ vectors.T)

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @cached_property
    def slope(self) -> Floats:
        return self.gradient - self.penalty * self.theta

    @cached_property
    def step(self) -> Floats:
        return self.covariance @ self.slope

    @property
    def decrement(self) -> float:
        """The squared length of the Newton step, in SDs."""
        return float(self.step @ self.slope)

    def shift(self, gradient_change: Floats) -> Floats:
        """How many SDs each coordinate's estimate would move."""
        return np.abs(self.covariance @ gradient_change) / self.sd

    @cached_property
    def smooth_evidence(self) -> list[SmoothEvidence]:
        found = []
        for smooth, sd in zip(self.smooths, self.smoothing_sds, strict=True):
            variances, axes = np.linalg.eigh(self.covariance[np.ix_(smooth.places, smooth.places)])
            pull = (self.theta + self.step)[smooth.places] @ axes / variances
            # Where the likelihood is straight or convex, a quadratic would promise gains without end.
            least = np.abs(pull) / _FURTHEST_PEAK + 1e-9
            found.append(SmoothEvidence(axes, np.maximum(1 / variances - sd**-2, least), pull))
        return found

    def resmoothed(self) -> "Quadratic":
        """With each smoothing SD at its posterior mean, or at the peak of its marginal likelihood."""
        sds = []
        for smooth, evidence in zip(self.smooths, self.smooth_evidence, strict=True):
            if smooth.log_prior is None:
                sds.append(np.exp(_peak(evidence.log_evidence())))
            else:
                sds.append(softmax(evidence.log_evidence() + smooth.log_prior) @ np.exp(LOG_SD_GRID))
        return (
            replace(self, smoothing_sds=np.minimum(sds, _MOST_GROWTH * np.maximum(self.smoothing_sds, 0.05)))
            if sds
            else self
        )


def _peak(values: Floats) -> float:
    """Between grid points, by a parabola. Below an SD of e⁻⁵ a smooth is as good as straight."""
    first = int(np.searchsorted(LOG_SD_GRID, -5.0))
    at = first + int(values[first:].argmax())
    if at in (first, len(values) - 1):
        return float(LOG_SD_GRID[at])
    before, middle, after = values[at - 1 : at + 2]
    spacing = LOG_SD_GRID[1] - LOG_SD_GRID[0]
    return float(LOG_SD_GRID[at] + 0.5 * spacing * (after - before) / (2 * middle - before - after))
