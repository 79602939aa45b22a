"""The marginal likelihood as Python sees it: the kernels, cut into tasks and summed in a fixed order."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointmodels.engine.densities import Density
from jointmodels.engine.frames import find_frames
from jointmodels.engine.integral import integrate
from jointmodels.engine.jit import link_externals
from jointmodels.engine.lanes import WIDTH, Floats, Integers, lane_zeros
from jointmodels.engine.layout import Layout, ParameterMap, PartField, Work, work_lengths
from jointmodels.engine.nodes import Rule, finest_level, make_rule
from jointmodels.engine.parameters import expand_draws
from jointmodels.engine.pointwise import tally_observations
from jointmodels.engine.prior import PriorTerms, log_prior
from jointmodels.engine.workers import Workers

# Work is counted in rows of a block times nodes, each some 10 ns. Tasks depend on it alone, never on
# the number of threads, so that sums are taken in one order.
_LEAST_TASK = 30_000
_MOST_TASK = 3_000_000
_TASKS_TO_BALANCE = 32
_NOTHING = np.zeros((0, 0, WIDTH))


def to_lanes(rows: Floats) -> Floats:
    """(n, k) as (blocks, k, WIDTH), padded with zeros."""
    n_blocks = -(-len(rows) // WIDTH)
    k = rows.shape[1]
    padded = np.zeros((n_blocks * WIDTH, k))
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(n_blocks, WIDTH, k).mT)


def from_lanes(lanes: Floats) -> Floats:
    return lanes.mT.reshape(len(lanes) * WIDTH, lanes.shape[1])


def expand_parameters(parameters: ParameterMap, thetas: Floats) -> tuple[Floats, Floats]:
    """The naturals (n, naturals), and the covariance's Cholesky factor (n, q, q), at each row of `thetas`."""
    n = len(thetas)
    q = len(parameters.covariance)
    lanes = to_lanes(thetas)
    naturals = lane_zeros(len(lanes), len(parameters.naturals.offset))
    roots = lane_zeros(len(lanes), q * q)
    expand_draws(parameters, lanes, naturals, roots, lane_zeros(parameters.errors[0].size))
    return from_lanes(naturals)[:n], from_lanes(roots)[:n].reshape(n, q, q)


def partial_coordinates(root: Floats) -> Floats:
    """What makes a Cholesky factor: log SDs, and inverse hyperbolic tangents of partial correlations."""
    coordinates = np.diag(np.log(np.linalg.norm(root, axis=1)))
    for i, j in zip(*np.tril_indices(len(root), -1), strict=True):
        coordinates[i, j] = np.arcsinh(root[i, j] / np.linalg.norm(root[i, j + 1 :]))
    return coordinates


def evaluate_prior(prior: PriorTerms, thetas: Floats) -> tuple[Floats, Floats]:
    lanes = to_lanes(thetas)
    out = np.empty((len(lanes), 1 + thetas.shape[1], WIDTH))
    log_prior(prior, lanes, np.empty((prior.scratch_length, WIDTH)), out)
    rows = from_lanes(out)[: len(thetas)]
    return rows[:, 0], rows[:, 1:]


@dataclass(frozen=True)
class Likelihood:
    layout: Layout
    parameters: ParameterMap
    places: Integers  # each subject's block × WIDTH + lane
    constants: Floats  # each subject's terms that are free of parameters
    n_skewed: int
    workers: Workers

    @cached_property
    def lengths(self) -> Work:
        return work_lengths(self.layout, self.parameters)

    @cached_property
    def weights(self) -> Floats:
        return self.layout.weights.reshape(-1)[self.places]

    @cached_property
    def block_costs(self) -> Floats:
        q = self.layout.n_effects
        return self.layout.extents[:, :, 1] @ self.layout.parts[:, PartField.DEPTH] + 0.25 * q * q + 4.0

    @property
    def finest_level(self) -> int:
        return finest_level(self.layout.n_effects)

    def rule(self, level: int) -> Rule:
        return make_rule(self.layout.n_effects, level, len(self.layout.extents), self.n_skewed)

    def restricted(self, blocks: slice) -> tuple[Integers, "Likelihood"]:
        """The subjects in a run of blocks, and their likelihood, which runs on the thread that calls it."""
        subjects = np.flatnonzero((self.places >= blocks.start * WIDTH) & (self.places < blocks.stop * WIDTH))
        by_block = {name: getattr(self.layout, name)[blocks] for name in ("extents", "covariates", "weights")}
        layout = self.layout._replace(**by_block)
        places = self.places[subjects] - blocks.start * WIDTH
        constants = self.constants[subjects]
        return subjects, replace(self, layout=layout, places=places, constants=constants, workers=Workers(1))

    def __post_init__(self) -> None:
        link_externals()

    def __setstate__(self, state: dict[str, object]) -> None:
        link_externals()
        vars(self).update(state)

    def scratch(self) -> Floats:
        return lane_zeros(sum(self.lengths))

    def _spans(self, n_nodes: int, n_points: int = 1) -> list[tuple[int, int]]:
        """Runs of blocks of about equal cost."""
        cost = np.cumsum(self.block_costs) * (n_nodes + 3)
        to_balance = min(cost[-1] // _LEAST_TASK, _TASKS_TO_BALANCE // n_points)
        n_spans = int(max(1, to_balance, cost[-1] // _MOST_TASK))
        cuts = np.searchsorted(cost, np.arange(1, n_spans) * cost[-1] / n_spans)
        return list(pairwise(sorted({0, *cuts.tolist(), len(cost)})))

    def frames(self, theta: Floats, start: Floats | None = None) -> Floats:
        """The subjects' frames at θ. The search begins at the modes in `start`."""
        layout = self.layout
        q = self.layout.n_effects
        frames = lane_zeros(len(layout.extents), layout.frame_length)

        def run(span: tuple[int, int]) -> None:
            if start is not None:
                frames[slice(*span), :q] = start[slice(*span), :q]
            find_frames(layout, self.parameters, self.lengths, self.scratch(), theta, *span, frames)

        self.workers.each(run, self._spans(6 * (layout.most_random_columns + 2)))
        return frames

    def frames_like(self, theta: Floats, other: "Likelihood", frames: Floats) -> Floats:
        """From the same subjects' modes in another layout, since a subject may have more than one."""
        q = self.layout.n_effects
        block, lane = np.divmod(self.places, WIDTH)
        other_block, other_lane = np.divmod(other.places, WIDTH)
        start = np.zeros((len(self.layout.extents), q, WIDTH))
        start[block, :, lane] = frames[other_block, :q, other_lane]
        return self.frames(theta, start)

    def _integrate(self, thetas: Floats, frames: Floats, rule: Rule, scores: Floats, moments: Floats) -> Floats:
        thetas, spans = np.ascontiguousarray(thetas), self._spans(rule.size, len(thetas))
        point_cost = self.block_costs.sum() * (rule.size + 3)
        batch = int(max(1, _LEAST_TASK // point_cost, min(len(thetas) // 8, _MOST_TASK // point_cost)))
        totals = np.empty((len(spans), len(thetas), 1 + self.parameters.size))

        def run(task: tuple[int, int]) -> None:
            span = task[0]
            points = slice(task[1], task[1] + batch)
            model = self.layout, self.parameters, self.lengths, self.scratch()
            integrate(*model, thetas[points], *spans[span], frames, *rule, totals[span, points], scores, moments)
            self.workers.progress.advance(len(thetas[points]) / len(spans))

        self.workers.each(run, [(s, first) for s in range(len(spans)) for first in range(0, len(thetas), batch)])
        with np.errstate(invalid="ignore", over="ignore"):
            return totals.sum(axis=0)

    def evaluate(self, thetas: Floats, frames: Floats, rule: Rule) -> tuple[Floats, Floats]:
        """The log-likelihood and its gradient at each row of `thetas`."""
        totals = self._integrate(thetas, frames, rule, _NOTHING, _NOTHING)
        return totals[:, 0] + self.constants @ self.weights, totals[:, 1:]

    def by_subject(self, theta: Floats, frames: Floats, rule: Rule) -> tuple[Floats, Floats]:
        """Each subject's log-likelihood and score, without their weight."""
        scores = lane_zeros(len(frames), 1 + len(theta))
        self._integrate(theta[None], frames, rule, scores, _NOTHING)
        block, lane = np.divmod(self.places, WIDTH)
        rows = scores[block, :, lane]
        if self.layout.stride == 2:
            rows += scores[block + 1, :, lane]
        return rows[:, 0] + self.constants, rows[:, 1:]

    def entry_gradient(self, theta: Floats, frames: Floats, rule: Rule) -> Floats:
        """What the twin blocks add to the gradient."""
        scores = lane_zeros(len(frames), 1 + len(theta))
        self._integrate(theta[None], frames, rule, scores, _NOTHING)
        return np.asarray(scores[1::2, 1:].sum(axis=(0, 2)))

    def entry_chances(self, theta: Floats, frames: Floats, rule: Rule) -> Floats:
        """Each subject's chance of living from the origin to their entry."""
        scores = lane_zeros(len(frames), 1 + len(theta))
        self._integrate(theta[None], frames, rule, scores, _NOTHING)
        block, lane = np.divmod(self.places, WIDTH)
        return np.exp(-scores[block + 1, 0, lane])

    def moments(self, theta: Floats, frames: Floats, rule: Rule) -> tuple[Floats, Floats]:
        """The mean (n, q) and covariance (n, q, q) of each subject's random effects, given their data and θ."""
        q = self.layout.n_effects
        moments = lane_zeros(len(frames), q + q * q)
        self._integrate(theta[None], frames, rule, _NOTHING, moments)
        rows = from_lanes(moments)[self.places]
        lower = rows[:, q:].reshape(len(rows), q, q)
        return rows[:, :q], lower + np.tril(lower, -1).mT - rows[:, :q, None] * rows[:, None, :q]

    @cached_property
    def observation_counts(self) -> Integers:
        """Of each block and part. A visit with correlated errors has one for each outcome."""
        parts = self.layout.parts
        per_row = np.where(parts[:, PartField.DENSITY] == Density.COPULA, parts[:, PartField.PREDICTORS], 1)
        return np.asarray(self.layout.extents[:, :, 1] * per_row)

    @cached_property
    def first_rows(self) -> Integers:
        """Where each block's parts begin (blocks, parts), with all observations numbered in one run."""
        counts = self.observation_counts
        return np.cumsum(counts).reshape(counts.shape) - counts

    def tally(self, theta: Floats, frames: Floats, rule: Rule, is_summed: Integers, tallies: Floats) -> None:
        """Add the observations' log densities, averaged over the random effects, as `engine.pointwise` describes."""
        first_rows = self.first_rows[:, 0].copy()
        row_length = int(self.layout.parts[:, [PartField.RESPONSES, PartField.PREDICTORS]].sum(axis=1).max())

        def run(span: tuple[int, int]) -> None:
            model = (self.layout, self.parameters, self.lengths)
            buffer = lane_zeros(row_length + rule.size)
            tally_observations(
                *model, self.scratch(), theta, *span, frames, *rule, is_summed, first_rows, buffer, tallies
            )

        self.workers.each(run, self._spans(5 * rule.size))
