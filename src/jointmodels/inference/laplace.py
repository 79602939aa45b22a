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
_LONGEST_SHIFT = 1.0  # in SDs; a longer one means that the Gaussian reaches where it does not belong


@dataclass(frozen=True)
class Laplace:
    """The mixture after its mean is shifted, and for each coordinate what that leaves wrong, in SDs."""

    mixture: Mixture
    shift: Floats
    stretch: Floats  # the relative error of the SD, to first order
    skewness: Floats
    roughness: Floats  # the root mean square of the local shifts; errors of second order go as its square


def approximate(mode: Mode) -> Laplace:
    # The method is deterministic, so its draws do not follow the user's seed.
    model, likelihood, p = mode.model, mode.target.likelihood, len(mode.model.theta)
    cost = 2 * likelihood.block_costs.sum() * likelihood.rule(mode.target.level).size
    n_pairs = max(p, int(np.clip(_TEST_COST / cost, *_TEST_PAIRS)))
    thetas, _ = Mixture.of(model).draw(np.random.default_rng(0), n_pairs)
    likelihood.workers.progress.stage("Testing the approximation", len(thetas))
    values, gradients = mode.target.many(thetas)
    # What the quadratic model misses of the gradient, as the Newton step that it would cause.
    is_finite = np.isfinite(values)
    missed = np.where(is_finite[:, None], gradients - model.gradient + (thetas - model.theta) @ model.curvature, 0.0)
    moves = missed @ model.covariance / model.sd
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
