"""The nested Laplace approximation."""

from dataclasses import replace

import numpy as np

from jointmodels.design.design import Design
from jointmodels.design.priors import default_prior, smoothing_log_prior
from jointmodels.engine.workers import Workers
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.mode import Mode, find_mode
from jointmodels.inference.quadratic import LOG_SD_GRID, Quadratic, Smooth
from jointmodels.inference.result import Result, integral_account, mode_diagnostics, mode_problems

_DRAWN_PAIRS = 4096
_LONGEST_SHIFT = 1.0  # in SDs; a longer one means that the Gaussian reaches where it does not belong


def posterior_mode(design: Design, workers: Workers) -> Mode:
    smooths = [Smooth(places, smoothing_log_prior(LOG_SD_GRID)) for places in design.ledger.smooths.values()]
    return find_mode(design, default_prior(design.ledger, design.covariance), smooths, workers)


def shift_mean(mode: Mode, rng: np.random.Generator) -> Quadratic:
    """Correct for skewness, by the gradient that the quadratic model misses on average over its posterior."""
    model = mode.model
    thetas = Mixture.of(model).draw(rng, max(len(model.theta), 32))
    mode.target.likelihood.workers.progress.stage("Correcting the mean", len(thetas))
    values, gradients = mode.target.many(thetas)
    missed = gradients - (model.gradient - (thetas - model.theta) @ model.curvature)
    correction = np.where(np.isfinite(values)[:, None], missed, 0.0).mean(axis=0)
    correction /= max(1.0, model.shift(correction).max() / _LONGEST_SHIFT)
    return replace(model, gradient=model.gradient + correction)


def approximate(design: Design, workers: Workers) -> Result:
    # The method is deterministic, so the draws that represent its posterior do not follow the user's seed.
    mode, rng = posterior_mode(design, workers), np.random.default_rng(0)
    posterior = Posterior(Mixture.of(shift_mean(mode, rng)).draw(rng, _DRAWN_PAIRS))
    account = f"Laplace approximation; {integral_account(mode)}"
    return Result("laplace", mode, posterior, account, mode_problems(design, mode), mode_diagnostics(mode))
