"""The nested Laplace approximation, corrected and tested by the gradient at draws from it."""

from dataclasses import dataclass, replace

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.inference.estimates import Posterior
from jointmodels.inference.mixture import Mixture
from jointmodels.inference.mode import Mode
from jointmodels.inference.result import Result, integral_account, make_result, mode_diagnostics, mode_problems

_DRAWN_PAIRS = 4096
_TEST_PAIRS = (32, 150)
_TEST_COST = 5e6  # in rows of a block times nodes; more pairs than the least are used only within it
_LEAST_PAIRS, _SHIFT_ERROR = 8, 0.02  # the second is a Monte Carlo error, in SDs
_LONGEST_SHIFT = 1.0  # in SDs; a longer one means that the Gaussian reaches where it does not belong


@dataclass(frozen=True)
class Laplace:
    """The mixture after its mean is shifted, and for each coordinate what that leaves wrong, in SDs."""

    mixture: Mixture
    shift: Floats
    stretch: Floats  # the relative error of the SD, to first order
    skewness: Floats
    roughness: Floats  # the root mean square of the local shifts; errors of second order go as its square


def _missed_gradients(mode: Mode, thetas: Floats) -> Floats:
    """What the quadratic model misses. A row is NaN where the posterior is not finite."""
    model, (values, gradients) = mode.model, mode.target.many(thetas)
    missed = gradients - model.gradient + (thetas - model.theta) @ model.curvature
    return np.where(np.isfinite(values)[:, None], missed, np.nan)


def _probe(mode: Mode) -> tuple[Floats, Floats]:
    """Draws, and what is missed at them. Where they are costly, they stop as soon as their mean is precise."""
    # The method is deterministic, so its draws do not follow the user's seed.
    model, likelihood, p = mode.model, mode.target.likelihood, len(mode.model.theta)
    affordable = _TEST_COST / (2 * likelihood.block_costs.sum() * likelihood.rule(mode.target.level).size)
    n_pairs = max(p, int(np.clip(affordable, *_TEST_PAIRS)))
    thetas, _ = Mixture.of(model).draw(np.random.default_rng(0), n_pairs)
    likelihood.workers.progress.stage("Testing the approximation", len(thetas))
    missed, wanted = np.empty((0, p)), n_pairs if affordable > _TEST_PAIRS[0] else _LEAST_PAIRS
    while len(missed) < 2 * wanted:
        missed = np.vstack([missed, _missed_gradients(mode, thetas[len(missed) : 2 * wanted])])
        roughness = np.sqrt(((missed @ model.covariance / model.sd) ** 2).mean(axis=0)).max()
        wanted = int(np.ceil(np.fmin((roughness / _SHIFT_ERROR) ** 2, n_pairs)))
    return thetas[: len(missed)], missed


def approximate(mode: Mode) -> Laplace:
    model, p, (thetas, missed) = mode.model, len(mode.model.theta), _probe(mode)
    is_finite, missed = np.isfinite(missed), np.nan_to_num(missed)
    moves = missed @ model.covariance / model.sd  # the Newton steps that it would cause
    shift = moves.mean(axis=0)
    # Given one coordinate, their mean is the error in its marginal score: expand that in Hermite polynomials.
    u, moves = (thetas - thetas.mean(axis=0)) / thetas.std(axis=0), moves - shift
    correction = missed.mean(axis=0) / max(1.0, np.abs(shift).max() / _LONGEST_SHIFT)
    return Laplace(
        Mixture.of(replace(model, gradient=model.gradient + correction)),
        shift,
        stretch=0.5 * (moves * u).mean(axis=0),
        skewness=(moves * (u * u - 1)).mean(axis=0),
        roughness=np.sqrt((moves * moves).mean(axis=0)) if is_finite.all() else np.full(p, np.inf),
    )


def laplace_result(design: Design, mode: Mode, laplace: Laplace) -> Result:
    posterior = Posterior(*laplace.mixture.draw(np.random.default_rng(1), _DRAWN_PAIRS))
    account = integral_account(mode)
    return make_result(
        "laplace", mode, posterior, account, mode_problems(design, mode), mode_diagnostics(mode), laplace.mixture
    )
