"""Draws of θ and of the random effects. Every subject has the same θs, and the same nodes in their own frame."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jointmodels.analysis.normals import kernel_roots, mirrored_normals
from jointmodels.data.expressions import name_ids
from jointmodels.design.design import Design
from jointmodels.engine.forecast.effects import weigh_nodes
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.engine.likelihood import Likelihood
from jointmodels.engine.workers import Workers
from jointmodels.errors import DataError
from jointmodels.inference.result import Findings

_DRAWS, _FEW_EFFECTS = 2048, 4  # more effects get twice the draws
_IMPOSSIBLE = 1e-20  # the share of the population whose random effects lie even farther out
_USUAL_QUANTILE = 0.99
_MOST_OVER_USUAL = 3.0
_HUGE = np.finfo(float).max
_STRETCH = (1.15, 1.4)  # for all effects, and for those far from Gaussian: tails are wider than a peak suggests


class Sample(NamedTuple):
    """One subject's draws."""

    effects: Floats  # (q, draws), in the kernels' coordinates
    weights: Floats  # which sum to 1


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
        centre = findings.estimates.centre
        thetas = findings.estimates.scattered(n // 2)
        thetas = np.ascontiguousarray(thetas - thetas.mean(axis=0) + centre)
        return cls(centre, thetas, np.repeat(design.expand(thetas)[0], 2, axis=0), findings.levels.time)

    def _likelihood_and_frames(self, design: Design) -> tuple[Likelihood, Floats]:
        """A history of events is set aside if it needs random effects that nobody has.

        Survival under an absurd hazard would otherwise imply a marker that falls so fast that no risk is left.
        """
        likelihood = design.likelihood(Workers(1), self.time_level)
        frames = likelihood.frames(self.centre)
        _, (root,) = kernel_roots(design, self.centre[None])
        block, lane = np.divmod(likelihood.places, WIDTH)
        standardised = np.linalg.solve(root, frames[block, : len(root), lane].T)
        is_possible = np.hypot.reduce(standardised, axis=0) ** 2 < chdtri(len(root), _IMPOSSIBLE)
        if is_possible.all():
            return likelihood, frames
        events = {name: rows.select(is_possible[rows.subject]) for name, rows in design.cohort.events.items()}
        likelihood = design.on(replace(design.cohort, events=events)).likelihood(Workers(1), self.time_level)
        return likelihood, likelihood.frames(self.centre)

    def given_data(self, design: Design) -> list[Sample]:
        """For each subject of the design's cohort, which must need no correction for delayed entry."""
        q = len(design.covariance.names)
        n = len(self.naturals)
        ids = design.cohort.ids
        if not q:
            return [Sample(np.empty((0, n)), np.full(n, 1 / n))] * len(ids)
        likelihood, frames = self._likelihood_and_frames(design)
        n_skewed = design.covariance.n_skewed
        # A wider spread costs a factor in each dimension, so many dimensions share it out.
        stretch = np.full(q, _STRETCH[0] ** min(1.0, (2 / q) ** 0.5))
        stretch[q - n_skewed :] = np.maximum(_STRETCH[1] ** min(1.0, (2 / max(n_skewed, 1)) ** 0.5), stretch[0])
        z = mirrored_normals(n // 2, q)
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
        return list(map(Sample, np.where(is_finite[:, None], drawn[:, :q], 0.0), _capped_weights(log_weights)))


def _capped_weights(log_weights: Floats) -> Floats:
    """Each row sums to 1. At a far θ the probes can miss the peak, and that one draw would outweigh all the rest."""
    place = int(_USUAL_QUANTILE * (log_weights.shape[1] - 1))
    usual = np.partition(log_weights, place, axis=1)[:, [place]]
    capped = np.where(np.isfinite(usual), np.minimum(log_weights, usual + np.log(_MOST_OVER_USUAL)), log_weights)
    weights = np.exp(capped - capped.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _sorting_order(values: Floats) -> Integers:
    """Of each row, to twelve digits. Sorting with the places in the last bits is much quicker than argsort."""
    n = values.shape[1]
    mask = (1 << (n - 1).bit_length()) - 1
    keys = np.clip(values, -_HUGE, _HUGE).view(np.int64)
    keys &= ~mask
    keys |= np.arange(n)
    keys.view(float).sort(axis=1)
    keys &= mask
    return keys


def summarise(values: Floats, weights: Floats, level: float) -> Floats:
    """A row of COLUMNS for each row of draws. No estimate or quantile lies outside them, even by rounding."""
    table = np.empty((len(values), 5))
    order = _sorting_order(values)
    rows = np.arange(len(values))[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        table[:, 0] = values @ weights
        deviations = values - table[:, :1]
        table[:, 1] = np.sqrt(np.square(deviations, out=deviations) @ weights)
    through = weights.take(order).cumsum(axis=1)
    shares = np.array([(1 - level) / 2, 0.5, (1 + level) / 2])

    def middle(places: Integers) -> Floats:
        return np.asarray(through[rows, places] - weights[order[rows, places]] / 2)

    # Each draw stands at the middle of its weight, and a quantile is linear between the two on either side.
    holder = np.array([each[:-1].searchsorted(shares) for each in through], dtype=np.int64).reshape(-1, 3)
    after = (holder + (middle(holder) < shares)).clip(1, len(weights) - 1)
    low = values[rows, order[rows, after - 1]]
    high = values[rows, order[rows, after]]
    begin = middle(after - 1)
    gap = np.maximum(middle(after) - begin, np.finfo(float).tiny)
    table[:, 2:] = np.minimum(low + (high - low) * (np.clip(shares - begin, 0.0, gap) / gap), np.maximum(low, high))
    table[:, 2:].sort(axis=1)
    table[:, 0] = table[:, 0].clip(values[rows[:, 0], order[:, 0]], values[rows[:, 0], order[:, -1]])
    return table
