"""The nested Laplace approximation, corrected and tested by the gradient at draws from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.mode import Mode
from jointmodels.inference.quadratic import Quadratic
from jointmodels.inference.result import Result, integral_account, make_result, mode_diagnostics, mode_problems

_DRAWN_PAIRS = 4096
_TEST_PAIRS = (32, 150)
_TEST_COST = 5e6  # in rows of a block times nodes; more pairs than the least are used only within it
_CLOSE, _CLOSE_TEST_COST = (0.8, 2.5), 5e7  # the first in multiples of a limit
_LEAST_PAIRS, _SHIFT_ERROR = 8, 0.02  # the second is a Monte Carlo error, in SDs
_LONGEST_SHIFT = 1.0  # in SDs; a longer one means that the Gaussian reaches where it does not belong
_MOST_CENTRES = 3
# The most that the approximation may show of each fault, in any coordinate. See docs/methods.md.
_LIMITS = {"shift": 0.6, "stretch": 0.06, "skewness": 0.3, "roughness": 0.3, "integration_error": 0.05}


@dataclass(frozen=True)
class Laplace:
    """The model with its mean shifted, and for each coordinate the size of what that leaves wrong, in SDs."""

    model: Quadratic
    faults: dict[str, Floats]

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture.of(self.model)

    def excess(self, *excused: str) -> Floats:
        """Each coordinate's worst fault, as a multiple of its limit."""
        return np.max([self.faults[name] / limit for name, limit in _LIMITS.items() if name not in excused], axis=0)


def _missed_gradients(mode: Mode, model: Quadratic, thetas: Floats) -> Floats:
    """What the quadratic model misses. A row is NaN where the posterior is not finite."""
    values, gradients = mode.target.many(thetas)
    missed = gradients - model.gradient + (thetas - model.theta) @ model.curvature
    return np.where(np.isfinite(values)[:, None], missed, np.nan)


def _corrected(mode: Mode, model: Quadratic, thetas: Floats, missed: Floats, longest_shift: float) -> Laplace:
    is_finite = np.isfinite(missed).all()
    missed = np.nan_to_num(missed)
    moves = missed @ model.covariance / model.sd  # the Newton steps that it would cause
    shift = moves.mean(axis=0)
    # Given one coordinate, their mean is the error in its marginal score: expand that in Hermite polynomials.
    u = (thetas - thetas.mean(axis=0)) / thetas.std(axis=0)
    moves = moves - shift
    faults = {
        "shift": shift,
        "stretch": 0.5 * (moves * u).mean(axis=0),  # the relative error of the SD, to first order
        "skewness": (moves * (u * u - 1)).mean(axis=0),
        "roughness": moves.std(axis=0) + (0.0 if is_finite else np.inf),  # errors of second order go as its square
        "integration_error": mode.integration_error,
    }
    correction = missed.mean(axis=0) / max(1.0, np.abs(shift).max() / longest_shift)
    return Laplace(replace(model, gradient=model.gradient + correction), {k: np.abs(v) for k, v in faults.items()})


def _affordable_pairs(mode: Mode, budget: float) -> float:
    return budget / (2 * mode.target.cost)


def _most_pairs(mode: Mode, budget: float) -> int:
    return max(len(mode.model.theta), int(np.clip(_affordable_pairs(mode, budget), *_TEST_PAIRS)))


def _tested(mode: Mode, model: Quadratic, budget: float) -> Laplace:
    """Where draws are costly, they stop as soon as the shift is precise and all else is within its limit."""
    # The method is deterministic, so its draws do not follow the user's seed.
    likelihood = mode.target.likelihood
    p = len(model.theta)
    most = _most_pairs(mode, budget)
    thetas, _ = Mixture.of(model).draw(np.random.default_rng(0), most)
    likelihood.workers.progress.stage("Testing the approximation", len(thetas))
    missed = np.empty((0, p))
    n_pairs = most if _affordable_pairs(mode, budget) > _TEST_PAIRS[0] else _LEAST_PAIRS
    while True:
        missed = np.vstack([missed, _missed_gradients(mode, model, thetas[len(missed) : 2 * n_pairs])])
        found = _corrected(mode, model, thetas[: len(missed)], missed, np.inf)
        needed = (found.faults["roughness"].max() / _SHIFT_ERROR) ** 2
        is_smooth = found.excess("shift").max() <= 1
        if is_smooth and (n_pairs >= needed or n_pairs == most):
            return found
        if n_pairs == most:
            return _corrected(mode, model, thetas, missed, _LONGEST_SHIFT)
        n_pairs = int(min(most, np.clip(needed, 1.3 * n_pairs, 4 * n_pairs)))


def approximate(mode: Mode) -> Laplace:
    """Many small pulls can add to a long shift in a smooth posterior. It is then tested again from there."""
    model = mode.model
    laplace = _tested(mode, mode.model, _TEST_COST)
    for _ in range(_MOST_CENTRES - 1):
        if laplace.excess("shift").max() <= 1 < laplace.excess().max():
            model = laplace.model
            laplace = _tested(mode, laplace.model, _TEST_COST)
    # The faults are noisy, and a wrong verdict costs either accuracy or a run of the sampler.
    is_close = _CLOSE[0] < laplace.excess("shift", "integration_error").max() < _CLOSE[1]
    if is_close and _most_pairs(mode, _CLOSE_TEST_COST) > 2 * _most_pairs(mode, _TEST_COST):
        return _tested(mode, model, _CLOSE_TEST_COST)
    return laplace


def laplace_result(design: Design, mode: Mode, laplace: Laplace) -> Result:
    posterior = Posterior(*laplace.mixture.draw(np.random.default_rng(1), _DRAWN_PAIRS))
    account = integral_account(mode)
    return make_result(
        "laplace", mode, posterior, account, mode_problems(design, mode), mode_diagnostics(mode), laplace.mixture
    )
