"""Pareto-smoothed importance sampling (Vehtari et al. 2024), for many subjects at once."""

import numpy as np
from scipy.special import exprel, ndtri, softmax

from jointmodels.engine.lanes import Floats

_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10
_AT_ONCE = 64  # subjects, whose working arrays then stay in the cache


def _fitted_tail(excess: Floats) -> tuple[Floats, Floats]:
    """The generalised Pareto shape and scale of each sorted row, by Zhang and Stephens's (2009) posterior mean."""
    n = excess.shape[1]
    n_grid = 30 + int(n**0.5)
    steps = 1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))
    grid = 1 / excess[:, -1:] + steps / (3 * excess[:, int(n / 4 + 0.5) - 1, None])
    shapes = np.log1p(-grid[:, :, None] * excess[:, None]).mean(axis=2)
    rate = (grid * softmax(n * (np.log(-grid / shapes) - shapes - 1), axis=1)).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (n * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (n + _PRIOR_DRAWS), -shape / rate


def _left_out(values: Floats) -> Floats:
    n = values.shape[1]
    n_tail = int(np.ceil(min(3 * n**0.5, n / 5)))
    # The ramp breaks the ties of draws that a sampler repeated.
    values = np.sort(values + np.linspace(0, 1e-10, n))[:, ::-1]
    least = values[:, -1]
    ratios = np.exp(least[:, None] - values)  # rising to 1
    cutoff = ratios[:, -n_tail - 1, None]
    shape, scale = _fitted_tail(ratios[:, -n_tail:] - cutoff)
    exponential = -np.log1p(-(np.arange(n_tail) + 0.5) / n_tail)
    smoothed = np.minimum(cutoff + scale * exponential * exprel(shape * exponential), 1.0)
    tail = np.where(np.isfinite(smoothed), smoothed, ratios[:, -n_tail:])
    # Below the tail, a weight times the likelihood is the same at every draw.
    total = n - n_tail + (tail / ratios[:, -n_tail:].clip(1e-300)).sum(axis=1)
    predictive = least + np.log(total / (ratios[:, :-n_tail].sum(axis=1) + tail.sum(axis=1)))
    within = values[:, 0] + np.log(np.exp(values - values[:, :1]).mean(axis=1))
    shape = np.where(values[:, 0] - least < 1e-9, 0.0, shape[:, 0])  # a subject with no data
    return np.column_stack([-2 * predictive, within - predictive, np.where(np.isnan(shape), np.inf, shape)])


def leave_out(values: Floats) -> Floats:
    """From log-likelihoods (subjects, draws): each subject's LOO deviance, effective parameters and Pareto k."""
    with np.errstate(all="ignore"):
        return np.vstack([_left_out(values[first : first + _AT_ONCE]) for first in range(0, len(values), _AT_ONCE)])


def leave_out_normal(mean: Floats, sd: Floats, n_draws: int) -> Floats:
    """The same for log-likelihoods that are normal, without the noise of draws."""
    sds, scores = np.linspace(0, sd.max(), 33), ndtri((np.arange(n_draws) + 0.5) / n_draws)
    shapes = leave_out(np.outer(sds.clip(1e-6), scores))[:, 2]
    return np.column_stack([sd**2 - 2 * mean, sd**2, np.interp(sd, sds, shapes)])
