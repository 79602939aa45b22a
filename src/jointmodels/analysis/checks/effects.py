"""Draws of each subject's random effects from their posterior.

A draw given the data, together with those data, is distributed as the true effects and the data are. So what is
computed from it behaves as if the effects had been seen, which is not so of their shrunken means.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from jointmodels.design.design import Design
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros
from jointmodels.engine.likelihood import Likelihood, to_lanes
from jointmodels.engine.nodes import Rule
from jointmodels.engine.workers import Workers
from jointmodels.inference.result import Findings

_WARM_UP = 30
# Fresh proposals mix at once where the frame is good. Short steps reach the tails where it is not.
_MEMORIES = (0.0, 0.7)


class EffectSampler:
    """A Metropolis chain for each subject. It runs in their frame, where the posterior is near standard normal."""

    def __init__(self, likelihood: Likelihood, theta: Floats, rng: Generator) -> None:
        # The chance of surviving to entry is free of the effects, so the blocks that hold it are left unpaired.
        self.likelihood = replace(likelihood, layout=likelihood.layout._replace(stride=1))
        self.rng = rng
        self.frames = self.likelihood.frames(theta)
        self.z = rng.standard_normal((len(likelihood.places), likelihood.layout.n_effects))

    def _one_node(self, z: Floats) -> Rule:
        seated = np.zeros((len(self.frames) * WIDTH, z.shape[1]))
        seated[self.likelihood.places] = z
        rule = Rule(lane_zeros(len(self.frames), 1, z.shape[1]), lane_zeros(len(self.frames), 1))
        rule.nodes[:, 0] = to_lanes(seated)
        return rule

    def _log_weight(self, theta: Floats, z: Floats) -> Floats:
        """The posterior over the standard normal density, which the proposals leave unchanged."""
        values = self.likelihood.by_subject(theta, self.frames, self._one_node(z))[0] + 0.5 * (z * z).sum(axis=1)
        return np.where(np.isfinite(values), values, np.finfo(float).min / 2)

    def draw(self, theta: Floats, steps: int = _WARM_UP) -> Floats:
        """In the kernels' coordinates. The chains go on from the last draw."""
        weight = self._log_weight(theta, self.z)
        for memory in np.resize(_MEMORIES, steps):
            proposal = memory * self.z + np.sqrt(1 - memory**2) * self.rng.standard_normal(self.z.shape)
            proposed = self._log_weight(theta, proposal)
            accepted = weight - proposed < self.rng.exponential(size=len(weight))
            self.z[accepted] = proposal[accepted]
            weight[accepted] = proposed[accepted]
        return self.likelihood.moments(theta, self.frames, self._one_node(self.z))[0]


def posterior_effects(design: Design, findings: Findings, workers: Workers, rng: Generator) -> Floats:
    """One draw given all of each subject's data, with θ at the estimate."""
    if not design.covariance.names:
        return np.empty((len(design.cohort.ids), 0))
    theta = findings.estimates.centre
    return EffectSampler(design.likelihood(workers, findings.levels.time), theta, rng).draw(theta)
