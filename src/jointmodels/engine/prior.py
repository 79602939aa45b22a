"""The log prior density of θ: independent terms, each on one output of a sparse map."""

from enum import IntEnum
from typing import NamedTuple

from jointmodels.engine.jit import kernel, routine
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, splat, strip
from jointmodels.engine.layout import SparseMap
from jointmodels.engine.linalg import dot, fill
from jointmodels.engine.parameters import apply_map, fill_covariance, pull_back_covariance, pull_back_map, tanh_and_sech
from jointmodels.engine.special import log


class Shape(IntEnum):
    """Log densities of a standardised x, with a setting s, up to constants."""

    NORMAL = 0  # -x² / 2
    STUDENT = 1  # -(s + 1) / 2 log(1 + x² / s)
    LINEAR = 2  # s x
    SECH = 3  # s log sech x


class PriorTerms(NamedTuple):
    constant: float
    arguments: SparseMap
    shapes: Integers
    settings: Floats
    # For Wishart priors, which add -tr(scale P) / 2. Both are (q, q), or (0, 0) if there is none.
    covariance: Integers
    wishart_scale: Floats

    @property
    def scratch_length(self) -> int:
        return len(self.shapes) + 6 * self.wishart_scale.size


@routine
def add_log_prior(prior: PriorTerms, theta: Strip, scratch: Strip, d_theta: Strip) -> Lanes:
    """Return the log density, and add its gradient to `d_theta`."""
    apply_map(prior.arguments, theta, scratch)
    value = splat(prior.constant)
    for term in range(len(prior.shapes)):
        x = scratch[term]
        shape = prior.shapes[term]
        setting = prior.settings[term]
        if shape == Shape.NORMAL:
            value -= 0.5 * x * x
            scratch[term] = -x
        elif shape == Shape.STUDENT:
            value -= 0.5 * (setting + 1.0) * log(1.0 + x * x / setting)
            scratch[term] = -(setting + 1.0) * x / (setting + x * x)
        elif shape == Shape.LINEAR:
            value += setting * x
            scratch[term] = setting
        else:
            tanh, sech = tanh_and_sech(x)
            value += setting * log(sech)
            scratch[term] = -setting * tanh
    pull_back_map(prior.arguments, theta, scratch, d_theta)
    q = len(prior.covariance)
    d_precision = scratch
    precision = scratch + q * q
    fill_covariance(prior.covariance, theta, precision)
    for i in range(q):
        for j in range(q):
            d_precision[i * q + j] = -0.5 * prior.wishart_scale[i, j]
    value += dot(d_precision, precision, q * q)
    pull_back_covariance(prior.covariance, theta, precision, d_precision, splat(0.0), d_theta)
    return value


@kernel
def log_prior(prior: PriorTerms, thetas: Floats, scratch: Floats, out: Floats) -> None:
    """Fill `out` (blocks, 1 + p, WIDTH) with the value and gradient at many θ, WIDTH at a time."""
    for block in range(len(thetas)):
        result = strip(out[block])
        fill(result, out.shape[1], 0.0)
        result[0] = add_log_prior(prior, strip(thetas[block]), strip(scratch), result + 1)
