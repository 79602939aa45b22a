"""Leaving out each subject, by Pareto-smoothed importance sampling (Vehtari et al. 2024)."""

import numpy as np
from scipy.special import logsumexp, ndtri

from jointmodels.engine.lanes import Floats

_LEAST_DRAWS = 25  # for ArviZ to fit a tail


def _smoothed(excess: Floats) -> tuple[Floats, Floats]:
    """The log weights and Pareto k, from log-likelihoods whose least is zero. The weights are NaN if it fails."""
    from arviz_stats.base import array_stats  # slow to import

    n_subjects, n_draws = excess.shape
    if n_draws < _LEAST_DRAWS:
        return np.full_like(excess, np.nan), np.empty(n_subjects)
    # The tail has 3√n draws. The paper rounds that up and ArviZ down, so this efficiency of about 1 rounds it up.
    r_eff = 9 * n_draws / (np.ceil(3 * n_draws**0.5) + 0.5) ** 2
    # The ramp breaks the ties of draws that a sampler repeated, to which no tail can be fitted.
    log_weights, shape = array_stats.psislw(excess + np.linspace(0, 1e-10, n_draws), r_eff=r_eff)
    return log_weights, shape


def leave_out(values: Floats) -> Floats:
    """From log-likelihoods (subjects, draws): each subject's LOO deviance, effective parameters and Pareto k."""
    share = 1 / values.shape[1]
    with np.errstate(all="ignore"):
        excess = values - values.min(axis=1, keepdims=True)
        log_weights, shape = _smoothed(excess)
        predictive = logsumexp(log_weights + values, axis=1)
        # Where a few draws hold all the weight, ArviZ gives no weights, and a small k that means nothing.
        has_failed = np.isnan(predictive)
        predictive[has_failed] = -logsumexp(-values[has_failed], axis=1, b=share)
        shape[has_failed] = np.inf
        shape[excess.max(axis=1) < 1e-9] = 0.0  # The subject has no data.
        within = logsumexp(values, axis=1, b=share)
        return np.column_stack([-2 * predictive, within - predictive, shape])


def leave_out_normal(mean: Floats, sd: Floats, n_draws: int) -> Floats:
    """The same for log-likelihoods that are normal, without the noise of draws."""
    sds = np.linspace(0, sd.max(), 33)
    scores = ndtri((np.arange(n_draws) + 0.5) / n_draws)
    shapes = leave_out(np.outer(sds.clip(1e-6), scores))[:, 2]
    return np.column_stack([sd**2 - 2 * mean, sd**2, np.interp(sd, sds, shapes)])
