"""Draws of θ and of the random effects. Every subject has the same θs, and the same nodes in their own frame."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from jointmodels.data.expressions import name_ids
from jointmodels.design.design import Design
from jointmodels.engine.forecast.effects import weigh_nodes
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros
from jointmodels.engine.workers import Workers
from jointmodels.errors import DataError
from jointmodels.inference.result import Findings

_DRAWS, _FEW_EFFECTS = 2048, 4  # more effects get twice the draws
_STRETCH = (1.15, 1.4)  # for all effects, and for those far from Gaussian: tails are wider than a peak suggests


class Sample(NamedTuple):
    """One subject's draws."""

    effects: Floats  # (q, draws), in the kernels' coordinates
    weights: Floats  # which sum to 1


@cache
def _normal_nodes(n_pairs: int, q: int) -> Floats:
    """Mirrored Sobol points (pairs, 2, q) whose covariance is exactly the identity."""
    from scipy.stats import qmc

    if not q:
        return np.zeros((n_pairs, 2, 0))
    z = ndtri(qmc.Sobol(q, rng=np.random.default_rng(0)).random(n_pairs))
    z = (z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / n_pairs)).T)[:, ::-1]
    return np.stack([z, -z], axis=1)


@dataclass(frozen=True)
class Draws:
    """Each θ serves two draws, whose random effects mirror each other."""

    centre: Floats
    thetas: Floats
    naturals: Floats  # (draws, naturals)
    time_level: int

    @classmethod
    def of(cls, design: Design, findings: Findings, n: int | None = None) -> "Draws":
        """`n` is a power of two, and at least WIDTH."""
        n = n or _DRAWS * (1 + (len(design.covariance.names) > _FEW_EFFECTS))
        centre, thetas = findings.estimates.centre, findings.estimates.scattered(n // 2)
        thetas = np.ascontiguousarray(thetas - thetas.mean(axis=0) + centre)
        return cls(centre, thetas, np.repeat(design.expand(thetas)[0], 2, axis=0), findings.levels.time)

    def prior(self, design: Design) -> Sample:
        """For a subject of whom nothing is known."""
        roots = np.linalg.solve(design.covariance.basis, design.expand(self.thetas)[1])
        effects = _normal_nodes(*roots.shape[:2]) @ roots.mT
        n = len(self.naturals)
        return Sample(effects.reshape(n, roots.shape[1]).T.copy(), np.full(n, 1 / n))

    def given_data(self, design: Design) -> list[Sample]:
        """For each subject of the design's cohort, which must need no correction for delayed entry."""
        q, n, ids = len(design.covariance.names), len(self.naturals), design.cohort.ids
        if not q:
            return [self.prior(design)] * len(ids)
        likelihood, n_skewed = design.likelihood(Workers(1), self.time_level), design.covariance.n_skewed
        # A wider spread costs a factor in each dimension, so many dimensions share it out.
        stretch = np.full(q, _STRETCH[0] ** min(1.0, (2 / q) ** 0.5))
        stretch[q - n_skewed :] = np.maximum(_STRETCH[1] ** min(1.0, (2 / max(n_skewed, 1)) ** 0.5), stretch[0])
        z, frames = _normal_nodes(n // 2, q), likelihood.frames(self.centre)
        out = lane_zeros(len(frames), n // 2, 2, q + 1)
        model = likelihood.layout, likelihood.parameters, likelihood.lengths, likelihood.scratch()
        weigh_nodes(*model, self.thetas, frames, np.ascontiguousarray(z * stretch), lane_zeros(2 * q), out)

        block, lane = np.divmod(likelihood.places, WIDTH)
        drawn = np.ascontiguousarray(out.reshape(len(frames), n, q + 1, WIDTH).transpose(0, 3, 2, 1)[block, lane])
        is_finite = np.asarray(np.isfinite(drawn).all(axis=1))
        if (hopeless := ~is_finite.any(axis=1)).any():
            who = name_ids(ids, np.flatnonzero(hopeless))
            raise DataError(f"The data of {who} are too far from the fitted data to predict from. Check their units.")
        log_weights = np.where(is_finite, drawn[:, q] + 0.5 * (z * z).sum(axis=2).ravel(), -np.inf)
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        return list(map(Sample, np.where(is_finite[:, None], drawn[:, :q], 0.0), weights))


def summarise(values: Floats, weights: Floats, level: float) -> Floats:
    """A row of COLUMNS for each row of draws."""
    table, order = np.empty((len(values), 5)), values.argsort(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        table[:, 0] = np.clip(values @ weights, values.min(axis=1), values.max(axis=1))  # against rounding
        table[:, 1] = np.sqrt(np.square(values - table[:, :1]) @ weights)
    ordered = weights[order]
    below, shares = ordered.cumsum(axis=1) - ordered / 2, np.array([(1 - level) / 2, 0.5, (1 + level) / 2])
    # Linear between the two draws on either side.
    rows = np.arange(len(values))[:, None]
    after = np.array([each.searchsorted(shares) for each in below], dtype=np.intp).reshape(-1, 3)
    after = after.clip(1, len(weights) - 1)
    low, high = values[rows, order[rows, after - 1]], values[rows, order[rows, after]]
    gap = np.maximum(below[rows, after] - below[rows, after - 1], np.finfo(float).tiny)
    table[:, 2:] = low + (high - low) * (np.clip(shares - below[rows, after - 1], 0.0, gap) / gap)
    return table
