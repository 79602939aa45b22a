"""The normal score of a gamma error: z = Φ⁻¹(P(shape, shape × exp(u))), where u is the log of y over its mean.

Over all likely u it is a polynomial in exp(u / 8), which is fitted once for each shape. A *table* is three Lanes:
the shape, the coefficients of z, and those of its derivative in the shape.
"""

import numpy as np

from jointmodels.engine.jit import external, inlined, routine
from jointmodels.engine.lanes import STRIP, WIDTH, Lanes, Strip, any_lane, scalars, splat, sqrt, where
from jointmodels.engine.special import exp, log, log_beta_series, log_gamma, log_normal_cdf

TABLE_LENGTH = 3
SPARE_LENGTH = 3
_LOW = -10.0
_HIGH = 3.5
_MIDDLE = (np.exp(_HIGH / 8) + np.exp(_LOW / 8)) / 2
_REACH = (np.exp(_HIGH / 8) - np.exp(_LOW / 8)) / 2
_NODES = np.polynomial.chebyshev.chebpts1(WIDTH)
_NODE_ERRORS = 8 * np.log(_MIDDLE + _REACH * _NODES)
# In two steps, since their product would amplify rounding.
_TO_CHEBYSHEV = np.linalg.inv(np.polynomial.chebyshev.chebvander(_NODES, WIDTH - 1))
_TO_POWERS = np.array(
    [np.pad(np.polynomial.chebyshev.cheb2poly([0] * k + [1]), (0, WIDTH - 1 - k)) for k in range(WIDTH)]
)
_MOST_STEPS = 50
_FRACTION_DEPTH = 60
_HUGE = 1e18


@routine
def log_gamma_tail(shape: Lanes, u: Lanes, side: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log chance that a gamma variable of mean 1 is below exp(u) (side 1) or above it (side -1).

    Its derivatives in u and the shape follow. A series gives the lower tail, and far to the right a continued
    fraction gives the upper.
    """
    log_gamma_shape, digamma_shape = log_gamma(shape)
    log_shape = log(shape)
    log_x = log_shape + u
    x = exp(log_x)
    switch = shape + 3.0 * sqrt(shape) + 3.0
    far = x > switch
    # The beta series becomes the gamma one as its second shape grows.
    log_series, series_by_shape, _ = log_beta_series(where(far, 0.0, x / _HUGE), shape, splat(_HUGE))
    beyond = where(far, x, switch) - shape
    fraction = splat(0.0)
    d_fraction = splat(0.0)
    for k in range(_FRACTION_DEPTH, 0, -1):
        inverse = 1.0 / (beyond + (2 * k + 1) - fraction)
        fraction = k * (k - shape) * inverse
        d_fraction = (fraction * (1.0 + d_fraction) - k) * inverse
    bottom = beyond + 1.0 - fraction
    log_kernel = shape * log_x - x - log_gamma_shape
    log_direct = log_kernel + where(far, -log(bottom), log_series - log_shape)
    d_direct = log_x - digamma_shape + where(far, (1.0 + d_fraction) / bottom, series_by_shape - 1.0 / shape)
    direct = exp(log_direct)
    is_wanted = where(far, -side, side) > 0.0
    other = where(is_wanted, 1.0, 1.0 - direct)
    log_tail = where(is_wanted, log_direct, log(other))
    by_u = side * exp(log_kernel - log_tail)
    return log_tail, by_u, where(is_wanted, d_direct, -d_direct * direct / other) + by_u / shape


@external(STRIP)
def exact_score(spare: Strip) -> None:
    """Replace the shape and u, at the head of `spare`, by z and its derivatives in u and the shape."""
    u = spare[1]
    side = where(u < 0.0, 1.0, -1.0)
    log_tail, by_u, by_shape = log_gamma_tail(spare[0], u, side)
    # log Φ is concave, so Newton's method closes in from this side without overshooting.
    z = -sqrt(abs(2.0 * log_tail))
    slope = splat(1.0)
    for _ in range(_MOST_STEPS):
        log_cdf, slope = log_normal_cdf(z)
        step = (log_tail - log_cdf) / slope
        z += step
        if not any_lane(abs(step) > 1e-13 * (1.0 + abs(z))):
            break
    spare[0] = side * z
    spare[1] = side * by_u / slope
    spare[2] = side * by_shape / slope


@inlined
def refresh_table(shape: Lanes, table: Strip, spare: Strip) -> None:
    spare[0] = shape
    if scalars(spare)[0] == scalars(table)[0]:
        return
    table[0] = spare[0] = splat(scalars(spare)[0])
    for i in range(WIDTH):
        scalars(spare + 1)[i] = _NODE_ERRORS[i]
    exact_score(spare)
    for which in range(2):
        values = scalars(spare + 2 * which)
        powers = scalars(table + (1 + which))
        table[1 + which] = 0.0
        for k in range(WIDTH):
            coefficient = 0.0
            for i in range(WIDTH):
                coefficient += _TO_CHEBYSHEV[k, i] * values[i]
            for i in range(WIDTH):
                powers[i] += coefficient * _TO_POWERS[k, i]


@inlined
def gamma_score(u: Lanes, shape: Lanes, table: Strip, spare: Strip) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """exp(u), z, and its derivatives in u and the shape."""
    root = exp(0.125 * u)
    x = (root - _MIDDLE) * (1.0 / _REACH)
    powers = scalars(table + 1)
    d_powers = scalars(table + 2)
    z = splat(powers[WIDTH - 1])
    by_x = splat(0.0)
    by_shape = splat(d_powers[WIDTH - 1])
    for k in range(WIDTH - 2, -1, -1):
        by_x = by_x * x + z
        z = z * x + powers[k]
        by_shape = by_shape * x + d_powers[k]
    by_u = by_x * root * (0.125 / _REACH)
    is_far = where(abs(shape - table[0]) > 0.0, 2.0, abs(x)) > 1.0
    if any_lane(is_far):
        spare[0] = shape
        spare[1] = where(is_far, u, 0.0)
        exact_score(spare)
        z = where(is_far, spare[0], z)
        by_u = where(is_far, spare[1], by_u)
        by_shape = where(is_far, spare[2], by_shape)
        root = where(root > 1e30, 1e30, root)
    root *= root
    root *= root
    return root * root, z, by_u, by_shape
