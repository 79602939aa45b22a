"""NUTS chains: starting them, tuning the step size, and running them on threads."""

from dataclasses import dataclass, field

import numpy as np

from jointmodels.engine import nuts
from jointmodels.engine.joint import Buffers, Joint
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros
from jointmodels.engine.workers import Workers

_JITTER = 0.15  # of the step, so that no trajectory's length resonates with the target
_STEPS_A_TASK = 3e6  # leapfrog steps times the cost of a gradient: some 50 ms


@dataclass
class _DualAveraging:
    """Hoffman and Gelman's tuning of the log step toward an acceptance rate."""

    goal: float
    anchor: float
    count: int = 0
    shortfall: float = 0.0
    average: float = 0.0

    def update(self, acceptance: float) -> float:
        self.count += 1
        self.shortfall += (self.goal - acceptance - self.shortfall) / (self.count + 10)
        log_step = self.anchor - self.shortfall * self.count**0.5 / 0.1
        self.average += (log_step - self.average) * self.count**-0.75
        return float(np.exp(log_step))


@dataclass
class Chain:
    """Keeps the global coordinates of each draw, and nothing per subject."""

    joint: Joint
    rng: np.random.Generator
    draws: list[Floats] = field(default_factory=list)
    records: list[Floats] = field(default_factory=list)
    steps_taken: float = 0.0

    def __post_init__(self) -> None:
        joint = self.joint
        self._size = len(self.joint.transport.origin)
        self._n_global = joint.transport.axes.shape[1]
        n = joint.n_lanes
        lengths = sum(joint.lengths), self._n_global, self._size, self._size, joint.prior.scratch_length, 1
        self._buffers = Buffers(*map(lane_zeros, lengths))
        self._state = lane_zeros(nuts.STATE_ROWS, n)
        self._momentum = lane_zeros(n)
        self._record = np.zeros(5)
        self.step = min(0.5, 1.6 * (n * WIDTH) ** -0.25)
        self._tuner = _DualAveraging(0, 0)
        self._tuning_left = 0
        start = self._normals().copy()
        for shrink in (1.0, 0.5, 0.2, 0.0):
            self._state[nuts.CURRENT] = shrink * start
            self._state[nuts.CURRENT + 1] = 0.0
            self._transition(0.0)
            # Far more than standard normals would give means that the start has hit a wall.
            if np.abs(self._state[nuts.CURRENT + 1]).max() < 30 and np.isfinite(self._record[nuts.LOG_DENSITY]):
                break

    def _normals(self) -> Floats:
        self.rng.standard_normal(out=self._momentum)
        self._momentum.reshape(-1)[self._size : self._n_global * WIDTH] = 0.0
        return self._momentum

    def _transition(self, step: float) -> None:
        uniforms = self.rng.random(nuts.N_UNIFORMS + 1)
        step *= 1 + _JITTER * (2 * uniforms[-1] - 1)
        nuts.transition(self.joint, self._buffers, self._state, self._normals(), uniforms, step, self._record)

    def restart(self, iterations: int, acceptance: float) -> None:
        """Forget the draws, and spend the next iterations on tuning the step."""
        self._tuner = _DualAveraging(acceptance, np.log(self.step))
        self._tuning_left = iterations
        self.draws = []
        self.records = []

    def iterations_to(self, n_draws: int) -> int:
        return self._tuning_left + n_draws - len(self.draws)

    def iterate(self) -> None:
        self._transition(self.step)
        self.steps_taken += self._record[nuts.STEPS]
        if self._tuning_left:
            self._tuning_left -= 1
            self.step = self._tuner.update(self._record[nuts.ACCEPTANCE] / self._record[nuts.STEPS])
            if not self._tuning_left:
                self.step = float(np.exp(self._tuner.average))
        else:
            self.draws.append(self._state[nuts.CURRENT].reshape(-1)[: self._size].copy())
            self.records.append(self._record.copy())


def run_chains(chains: list[Chain], n_draws: int, gradient_cost: float, most_steps: float, workers: Workers) -> None:
    """Until each has `n_draws`, or has taken `most_steps` in all. Short rounds let Ctrl-C through."""
    workers.progress.stage("Sampling", sum(chain.iterations_to(n_draws) for chain in chains))

    def is_unfinished(chain: Chain) -> bool:
        return chain.iterations_to(n_draws) > 0 and chain.steps_taken < most_steps

    def run(chain: Chain) -> None:
        pause_at = chain.steps_taken + _STEPS_A_TASK / gradient_cost
        iterations = 0
        while is_unfinished(chain) and chain.steps_taken < pause_at:
            chain.iterate()
            iterations += 1
        workers.progress.advance(iterations)

    while unfinished := list(filter(is_unfinished, chains)):
        workers.each(run, unfinished)
