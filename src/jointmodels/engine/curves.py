"""Non-linear terms. A curve adds weight × f(x) to a predictor, where x = low + width × bend(u).

u is a predictor of its own, which may hold other curves.
f is Σ c_j x^(j+1), or for a spline, c_0 x + Σ c_j |x - knot_j|³.
`source` holds u for each of `n` rows, followed by room for as many x. In a product, that holds the other factor.
`numbers` holds low, width and the knots.
"""

from enum import IntEnum

from jointmodels.engine.jit import external, inlined
from jointmodels.engine.lanes import INTEGER, STRIP, Lanes, Strip, splat, where
from jointmodels.engine.linalg import fill
from jointmodels.engine.links import Link, inverse_link, softplus
from jointmodels.engine.special import GREATEST_LOG, exp, log

FLOOR = 1e-30
GREATEST_BENT_LOG = GREATEST_LOG / 10  # so that a power of an exponential is still finite


class Bend(IntEnum):
    """Functions other than the inverse links, numbered after those."""

    ABS = 5
    POSITIVE_PART = 6
    SQRT = 7
    LOGARITHM = 8
    RECIPROCAL = 9
    SOFTPLUS = 10
    PRODUCT = 11


BEND_CODES = {each.name.lower(): int(each) for each in (*Link, *Bend)}


@inlined
def _bend(code: int, u: Lanes) -> tuple[Lanes, Lanes]:
    """The function and its derivative. `components.links.BENDS` has the same in NumPy."""
    if code == Link.LOG:
        value = exp(where(u > GREATEST_BENT_LOG, GREATEST_BENT_LOG, u))
        return value, where(u > GREATEST_BENT_LOG, 0.0, value)
    if code < Bend.ABS:
        mean, _, slope = inverse_link(code, u)
        return mean, slope
    if code == Bend.ABS:
        return abs(u), where(u > 0.0, splat(1.0), -1.0)
    if code == Bend.POSITIVE_PART:
        return where(u > 0.0, u, 0.0), where(u > 0.0, splat(1.0), 0.0)
    if code == Bend.SOFTPLUS:
        return softplus(u)
    if code == Bend.RECIPROCAL:
        value = 1.0 / where(abs(u) > FLOOR, u, FLOOR)
        return value, -value * value
    inside = where(u > FLOOR, u, FLOOR)
    slope = where(u > FLOOR, 1.0 / inside, 0.0)
    if code == Bend.LOGARITHM:
        return log(inside), slope
    root = exp(0.5 * log(inside))
    return root, 0.5 * root * slope


@external(*[INTEGER] * 4, *[STRIP] * 5)
def add_curve(
    link: int,
    is_spline: int,
    size: int,
    n: int,
    numbers: Strip,
    coefficients: Strip,
    weight: Strip,
    source: Strip,
    eta: Strip,
) -> None:
    """Leaves the derivative of `eta` in u, and x, in `source`. A product leaves its factors."""
    if link == Bend.PRODUCT:
        for row in range(n):
            eta[row] += weight[row] * coefficients[0] * source[row] * source[n + row]
        return
    for row in range(n):
        mean, mean_slope = _bend(link, source[row])
        x = numbers[0] + numbers[1] * mean
        value = splat(0.0)
        slope = splat(0.0)
        if is_spline:
            value = coefficients[0] * x
            slope = coefficients[0]
            for j in range(1, size):
                distance = x - numbers[1 + j]
                bent = coefficients[j] * distance * abs(distance)
                value = value + bent * distance
                slope = slope + 3.0 * bent
        else:
            for j in range(size - 1, -1, -1):
                inner = value + coefficients[j]
                value = inner * x
                slope = inner + slope * x
        eta[row] += weight[row] * value
        source[row] = weight[row] * slope * numbers[1] * mean_slope
        source[n + row] = x


@external(INTEGER, *[STRIP] * 5)
def pull_back_product(
    n: int, coefficient: Strip, d_coefficient: Strip, weight: Strip, source: Strip, d_eta: Strip
) -> None:
    """Fill `d_coefficient`, and leave the derivative in each factor in `source`."""
    d_coefficient[0] = 0.0
    for row in range(n):
        first = source[row]
        second = source[n + row]
        pull = weight[row] * d_eta[row]
        d_coefficient[0] += pull * first * second
        source[row] = pull * coefficient[0] * second
        source[n + row] = pull * coefficient[0] * first


@external(*[INTEGER] * 3, *[STRIP] * 5)
def pull_back_curve(
    is_spline: int, size: int, n: int, numbers: Strip, d_coefficients: Strip, weight: Strip, source: Strip, d_eta: Strip
) -> None:
    """Fill `d_coefficients`, and leave the derivative in u in `source`."""
    fill(d_coefficients, size, 0.0)
    for row in range(n):
        source[row] *= d_eta[row]
        x = source[n + row]
        pull = weight[row] * d_eta[row]
        power = x
        for j in range(size):
            if is_spline and j:
                distance = abs(x - numbers[1 + j])
                power = distance * distance * distance
            d_coefficients[j] += pull * power
            power *= x
