"""The exact posterior, by NUTS in the subjects' frames."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.design.priors import Priors
from jointmodels.design.reporting import reported_values, row_index
from jointmodels.engine import nuts
from jointmodels.engine.joint import Joint
from jointmodels.engine.lanes import Floats
from jointmodels.engine.likelihood import Likelihood
from jointmodels.errors import counted, first_few
from jointmodels.inference.chains import Chain, run_chains
from jointmodels.inference.convergence import chain_statistics
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.mode import Mode, entry_rule
from jointmodels.inference.result import Result, integral_problems, make_result

_WARM_UP = 80
_ACCEPTANCE = (0.8, 0.95, 0.99)  # each is tried if the last one diverged
_ATTEMPTS = len(_ACCEPTANCE)
_SLOW = 0.1  # effective draws per draw
_MOST_DIVERGENT = 0.002  # of the draws, before a smaller step is tried
_TOLERABLY_DIVERGENT = 0.01
_FIRST_DRAWS = 250
_MOST_DRAWS = 10_000
_MOST_COST = 2e9  # of a chain that runs until it is accurate, in rows of a block: about a minute
_LEAST_MOST_STEPS = 50_000
_QUICK_COST, _TRIAL = 7e8, 30  # of a chain, and in iterations


class Standard(NamedTuple):
    effective_draws: float
    r_hat: float


USABLE = Standard(100, 1.05)
ACCURATE = Standard(400, 1.02)


@dataclass(frozen=True)
class _Sample:
    posterior: Posterior
    statistics: pd.DataFrame

    @property
    def divergences(self) -> int:
        assert self.posterior.records is not None
        return int(self.posterior.records[..., nuts.DIVERGED].sum())

    @property
    def divergent_share(self) -> float:
        return self.divergences / len(self.posterior.draws)

    def shortfall(self, standard: Standard) -> pd.Series:
        """By what factor each parameter needs more draws."""
        table = self.statistics
        few = standard.effective_draws / table[["ess_bulk", "ess_tail"]].min(axis="columns", skipna=False)
        return np.maximum(few, (table["r_hat"] - 1) / (standard.r_hat - 1)).fillna(np.inf)


def _collect(design: Design, priors: Priors, mixture: Mixture, chains: list[Chain]) -> _Sample:
    n = min(len(chain.draws) for chain in chains)
    p = len(design.start)
    x = np.concatenate([chain.draws[:n] for chain in chains])
    log_sds = mixture.sampler_log_sds(x[:, p:])
    thetas = mixture.transform(x[:, :p], log_sds)
    values = np.column_stack([reported_values(design, design.reported, thetas), log_sds])
    statistics = chain_statistics(values.T.reshape(-1, len(chains), n))
    statistics.index = pd.MultiIndex.from_tuples(
        [*row_index(design.reported), *(smooth.name for smooth in priors.smooths)], names=["outcome", "term"]
    )
    return _Sample(Posterior(thetas, log_sds, np.array([chain.records[:n] for chain in chains])), statistics)


def _result(design: Design, mode: Mode, mixture: Mixture, sample: _Sample, standard: Standard) -> Result:
    table = sample.statistics
    records = sample.posterior.records
    problems = integral_problems(design, "time", mode.time_error)
    assert records is not None
    shortfall = sample.shortfall(standard).sort_values(ascending=False)
    if weak := first_few(f"({outcome}, {term})" for outcome, term in shortfall.index[shortfall > 1]):
        problems.append(
            f"fewer than {standard.effective_draws} effective draws, or R-hat above {standard.r_hat}, for {weak}"
        )
    if sample.divergent_share > _TOLERABLY_DIVERGENT:
        weakest = first_few((f"({outcome}, {term})" for outcome, term in shortfall.index), 3)
        problems.append(f"{sample.divergent_share:.0%} of the draws diverged; weakest: {weakest}")
    diagnostics: dict[str, Any] = {
        "chains": records.shape[0],
        "draws": records.shape[1],
        "r_hat": float(table["r_hat"].max()),
        "ess_bulk": float(table["ess_bulk"].min()),
        "ess_tail": float(table["ess_tail"].min()),
        "divergences": sample.divergences,
        "steps_per_draw": float(records[..., nuts.STEPS].mean()),
        "time_integration_error": float(mode.time_error.max()),
        "parameters": table,
    }
    account = (
        f"NUTS, {counted(records.shape[0], 'chain')} of {records.shape[1]:,} draws: at least "
        f"{diagnostics['ess_bulk']:,.0f} effective (Monte Carlo error {diagnostics['ess_bulk'] ** -0.5:.2f} SD), "
        f"R-hat at most {diagnostics['r_hat']:.3f}, {counted(sample.divergences, 'divergence')}"
    )
    return make_result("mcmc", mode, sample.posterior, account, problems, diagnostics, mixture)


class _Run:
    """Chains in one set of coordinates."""

    def __init__(
        self, design: Design, priors: Priors, mode: Mode, mixture: Mixture, centre: Floats, rngs: list[Any]
    ) -> None:
        self.design = design
        self.priors = priors
        self.mixture = mixture
        self.likelihood = likelihood = mode.target.likelihood
        model = likelihood.layout, likelihood.parameters, likelihood.lengths
        joint = Joint(
            *model,
            mode.target.reframed(centre).frames,
            priors.with_smoothing,
            mixture.transport(),
            *entry_rule(mode),
        )
        self.chains = [Chain(joint, rng) for rng in rngs]

    @property
    def steps(self) -> float:
        return max(chain.steps_taken for chain in self.chains)

    def extend(self, draws: int, most_steps: float) -> _Sample:
        cost = _gradient_cost(self.likelihood)
        workers = self.likelihood.workers
        run_chains(self.chains, draws, cost, most_steps, workers)
        run_chains(self.chains, min(draws, 20), cost, np.inf, workers)  # the least that can be diagnosed
        return _collect(self.design, self.priors, self.mixture, self.chains)


def _gradient_cost(likelihood: Likelihood) -> float:
    return 3 * float(likelihood.block_costs.sum()) + 5 * likelihood.parameters.size


def is_quick_to_sample(design: Design, priors: Priors, mode: Mode, mixture: Mixture) -> bool:
    """Judged by the first few iterations of one chain, which stop as soon as they fall behind."""
    steps = _QUICK_COST / _gradient_cost(mode.target.likelihood) * _TRIAL / (_WARM_UP + _FIRST_DRAWS)
    if steps > _TRIAL * 2**nuts.MOST_DEPTH:
        return True
    (chain,) = _Run(design, priors, mode, mixture, mode.model.theta, [np.random.default_rng(0)]).chains
    chain.restart(_TRIAL, _ACCEPTANCE[0])
    while chain.iterations_to(0) and chain.steps_taken < steps:
        chain.iterate()
    return not chain.iterations_to(0)


def sample(
    design: Design, priors: Priors, mode: Mode, mixture: Mixture, seed: int, n_chains: int, n_draws: int | None
) -> Result:
    """`n_draws` from each chain, or with None, as many as accuracy needs and bounded time allows.

    Chains that diverge or mix slowly are begun again, in coordinates fitted to their draws.
    """
    rng = np.random.default_rng(seed)
    centre = mode.model.theta
    acceptances = list(_ACCEPTANCE)
    steps_left = np.inf if n_draws else max(_MOST_COST / _gradient_cost(mode.target.likelihood), _LEAST_MOST_STEPS)
    for attempt in range(1, _ATTEMPTS + 1):
        run = _Run(design, priors, mode, mixture, centre, rng.spawn(n_chains))
        for chain in run.chains:
            chain.restart(_WARM_UP * min(attempt, 2), acceptances[0])
        draws = min(n_draws or _FIRST_DRAWS, _FIRST_DRAWS)
        goal = n_draws or _MOST_DRAWS
        while True:
            found = run.extend(draws, steps_left)
            shortfall = found.shortfall(ACCURATE).max()
            diverges = found.divergent_share > _MOST_DIVERGENT
            is_slow = attempt == 1 and found.statistics["ess_bulk"].min() < _SLOW * len(found.posterior.draws)
            again = (diverges or is_slow) and attempt < _ATTEMPTS and run.steps < steps_left / 3
            if again or draws >= goal or run.steps >= steps_left or (not n_draws and shortfall <= 1):
                break
            draws = n_draws or min(int(draws * np.clip(1.15 * shortfall, 1.3, 3.0)), goal)
        if not again:
            break
        steps_left -= run.steps
        acceptances = acceptances[1:] if diverges else acceptances
        mixture = mixture.matched_to(found.posterior.draws, found.posterior.log_sds)
        centre = found.posterior.centre
    return _result(design, mode, mixture, found, USABLE if n_draws else ACCURATE)
