"""Marginal likelihoods at many values of θ: each subject's, and the evidence."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from jointmodels.engine.lanes import WIDTH, Floats, Integers
from jointmodels.engine.likelihood import Likelihood, evaluate_prior
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.mode import Mode
from jointmodels.inference.result import Result

_BLOCKS_AT_ONCE = 256
_DRAWS = (400, 1000)
_COST = 5e7  # in rows of a block times nodes; more draws than the least are used only within it
_BRIDGE_ITERATIONS = 100
_SUBJECTS_PER_PARAMETER = 50
_SPARE_PAIRS = 8
_MOST_MISSED = 0.3


def affordable_draws(mode: Mode) -> int:
    return 2 * int(np.clip(_COST / mode.target.cost, *_DRAWS) // 2)


def _matched_draws(posterior: Posterior, n_pairs: int) -> Floats:
    """Mirrored pairs with exactly the posterior's mean and covariance, which average any cubic without error."""
    centre, covariance = posterior.moments(lambda thetas: thetas)
    variances, axes = np.linalg.eigh(covariance)
    directions = np.linalg.qr(np.random.default_rng(3).normal(size=(n_pairs, len(centre)))).Q
    steps = directions @ (axes * np.sqrt(n_pairs * variances.clip(0.0)) @ axes.T)
    return np.vstack([centre + steps, centre - steps])


def tight_draws(mode: Mode, posterior: Posterior) -> Floats | None:
    """A few that serve for many, if the cohort is large and its log-likelihood all but quadratic over the posterior."""
    target = mode.target
    n_pairs = len(mode.model.theta) + _SPARE_PAIRS
    if len(target.likelihood.places) < _SUBJECTS_PER_PARAMETER * n_pairs:
        return None
    thetas = np.vstack([posterior.centre, _matched_draws(posterior, n_pairs)])
    values, gradients = target.likelihood.evaluate(thetas, target.frames, target.likelihood.rule(target.level))
    # The trapezoid rule, which is exact for a quadratic.
    missed = values - values[0] - ((gradients + gradients[0]) * (thetas - thetas[0])).sum(axis=1) / 2
    return thetas[1:] if np.sqrt(np.mean(missed**2)) < _MOST_MISSED else None


def _at_each_draw(mode: Mode, likelihood: Likelihood, frames: Floats, thetas: Floats) -> Floats:
    origin = mode.target.origin
    rule = likelihood.rule(mode.target.level)
    # The finest rule corrects the working one by a plane through the mode.
    fine, coarse = (likelihood.by_subject(origin, frames, each) for each in (likelihood.rule(mode.finest_level), rule))
    values = (fine[0] - coarse[0])[:, None] + (fine[1] - coarse[1]) @ (thetas - origin).T

    def add_draw(draw: int) -> None:
        values[:, draw] += likelihood.by_subject(thetas[draw], likelihood.frames(thetas[draw], frames), rule)[0]
        workers.progress.advance(len(frames))

    workers = mode.target.likelihood.workers
    workers.each(add_draw, range(len(thetas)))
    return np.asarray(values)


def subject_log_likelihoods(
    mode: Mode, thetas: Floats, only: Integers | None = None
) -> Iterator[tuple[Integers, Floats]]:
    """Some subjects at a time, so that memory stays bounded: their numbers, and their values (subjects, draws).

    `only` limits the work to the blocks that hold those subjects.
    """
    whole = mode.target.likelihood
    frames = mode.target.frames
    length = _BLOCKS_AT_ONCE if only is None else whole.layout.stride
    starts = range(0, len(frames), length) if only is None else np.unique(whole.places[only] // WIDTH).tolist()
    whole.workers.progress.stage("Integrating each subject", len(thetas) * min(len(frames), len(starts) * length))
    for blocks in (slice(first, first + length) for first in starts):
        subjects, likelihood = whole.restricted(blocks)
        yield subjects, _at_each_draw(mode, likelihood, frames[blocks], thetas)


def _log_posterior(result: Result, thetas: Floats, log_sds: Floats) -> Floats:
    """Likelihood times prior, with all constants."""
    assert result.priors is not None
    value = evaluate_prior(result.priors.with_smoothing, np.column_stack([thetas, log_sds]))[0]
    for smooth, log_sd in zip(result.priors.smooths, log_sds.T, strict=True):
        value += _log_normal(thetas[:, smooth.places] * np.exp(-log_sd)[:, None]) - len(smooth.places) * log_sd
    with np.errstate(all="ignore"):
        value += sum(values.sum(axis=0) for _, values in subject_log_likelihoods(result.mode, thetas))
    return np.where(np.isfinite(value), value, -np.inf)


def _log_normal(z: Floats) -> Floats:
    return np.asarray(-0.5 * (z * z + np.log(2 * np.pi)).sum(axis=1))


def _relative_variance(log_values: Floats) -> float:
    """Of their mean."""
    values = np.exp(log_values - log_values.max())
    return float(values.var() / values.mean() ** 2 / len(values))


def log_evidence(result: Result, n: int) -> tuple[float, float]:
    """With its Monte Carlo error: importance sampling from the Laplace posterior, bridged to any exact draws."""
    mixture = result.mixture
    posterior = result.estimates
    assert mixture is not None and isinstance(posterior, Posterior)

    def log_ratio(thetas: Floats, log_sds: Floats) -> Floats:
        z, log_jacobian = mixture.standardise(thetas, log_sds)
        return _log_posterior(result, thetas, log_sds) - _log_normal(z) + log_jacobian - mixture.log_sd_density(log_sds)

    proposed = log_ratio(*mixture.draw(np.random.default_rng(2), n // 2))
    evidence = float(logsumexp(proposed) - np.log(n))
    if posterior.records is None:
        return evidence, _relative_variance(proposed) ** 0.5
    exact = log_ratio(posterior.draws[posterior.few(n)], posterior.log_sds[posterior.few(n)])
    for _ in range(_BRIDGE_ITERATIONS):
        above = proposed - np.logaddexp(proposed, evidence)
        below = -np.logaddexp(exact, evidence)
        evidence = float(logsumexp(above) - np.log(len(above)) - logsumexp(below) + np.log(len(below)))
    return evidence, (_relative_variance(above) + _relative_variance(below)) ** 0.5
