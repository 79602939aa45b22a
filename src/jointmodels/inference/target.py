"""The function that is maximised or sampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import Likelihood, evaluate_prior
from jointmodels.engine.prior import PriorTerms

_DIFFERENCE = 1e-6


def _curvature(function: Callable[[Floats], tuple[Floats, Floats]], theta: Floats) -> Floats:
    _, gradients = function(np.vstack([theta, theta + _DIFFERENCE * np.eye(len(theta))]))
    change = (gradients[0] - gradients[1:]) / _DIFFERENCE
    return np.asarray(0.5 * (change + change.T))


@dataclass(frozen=True)
class Target:
    """The log-likelihood in fixed frames and with a fixed rule, plus the log prior of all but smooth terms.

    `tilt` is what a finer rule adds to the gradient. It is nearly constant across the posterior,
    so one costly evaluation corrects many cheap ones.
    """

    likelihood: Likelihood
    prior: PriorTerms
    frames: Floats
    origin: Floats  # the θ of the frames
    level: int
    tilt: Floats

    @classmethod
    def at(cls, likelihood: Likelihood, prior: PriorTerms, theta: Floats, level: int = 0) -> "Target":
        return cls(likelihood, prior, likelihood.frames(theta), theta, level, np.zeros(len(theta)))

    @property
    def cost(self) -> float:
        """Of one evaluation, in rows of a block times nodes."""
        return float(self.likelihood.block_costs.sum() * self.likelihood.rule(self.level).size)

    def reframed(self, theta: Floats) -> "Target":
        return replace(self, frames=self.likelihood.frames(theta, self.frames), origin=theta)

    def _completed(self, thetas: Floats, values: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """From the likelihood's to the target's."""
        log_prior, prior_gradients = evaluate_prior(self.prior, thetas)
        with np.errstate(all="ignore"):
            values = values + log_prior + (thetas - self.origin) @ self.tilt
            gradients = gradients + prior_gradients + self.tilt
        finite = np.isfinite(values) & (np.abs(gradients) < 1e100).all(axis=1)
        return np.where(finite, values, -np.inf), np.where(finite[:, None], gradients, 0.0)

    def many(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Values and gradients. A value is -inf where either is not finite."""
        return self._completed(thetas, *self.likelihood.evaluate(thetas, self.frames, self.likelihood.rule(self.level)))

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        values, gradients = self.many(theta[None])
        return float(values[0]), gradients[0]

    def curvature(self, theta: Floats) -> Floats:
        """Minus the Hessian, by differencing the exact gradient."""
        self.likelihood.workers.progress.stage("Measuring curvature", len(theta) + 1)
        return _curvature(self.many, theta)

    def prior_curvature(self, theta: Floats) -> Floats:
        return _curvature(partial(evaluate_prior, self.prior), theta)

    def with_score_curvature(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The value, the gradient, and a cheap stand-in for the curvature: the spread of the subjects' scores."""
        own, scores = self.likelihood.by_subject(theta, self.frames, self.likelihood.rule(self.level))
        weights = self.likelihood.weights
        with np.errstate(all="ignore"):
            values, gradients = self._completed(theta[None], weights[None] @ own, weights[None] @ scores)
        scores = np.clip(np.nan_to_num(scores), -1e50, 1e50)
        scores = (scores - weights @ scores / len(scores)) * np.sqrt(weights)[:, None]
        product = scores.T @ scores
        # With few subjects per parameter the product is near singular, so lean on its diagonal.
        lean = min(1.0, len(theta) / len(scores)) ** 2 / 2
        return float(values[0]), gradients[0], (1 - lean) * product + np.diag(lean * np.diag(product) + 0.5)
