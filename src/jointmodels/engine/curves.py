"""Non-linear terms. A curve adds weight × f(x) to a predictor, where x = low + width × inverse_link(u).

u is a predictor of its own. f is Σ c_j x^(j+1), or for a spline, c_0 x + Σ c_j |x - knot_j|³.
`source` holds u for each of `n` rows, followed by room for as many x. `numbers` holds low, width and the knots.
"""

from jointmodels.engine.jit import external
from jointmodels.engine.lanes import INTEGER, STRIP, Strip, splat
from jointmodels.engine.linalg import fill
from jointmodels.engine.links import inverse_link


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
    """Leaves the derivative of `eta` in u, and x, in `source`."""
    for row in range(n):
        mean, _, mean_slope = inverse_link(link, source[row])
        x, value, slope = numbers[0] + numbers[1] * mean, splat(0.0), splat(0.0)
        if is_spline:
            value, slope = coefficients[0] * x, coefficients[0]
            for j in range(1, size):
                distance = x - numbers[1 + j]
                bent = coefficients[j] * distance * abs(distance)
                value, slope = value + bent * distance, slope + 3.0 * bent
        else:
            for j in range(size - 1, -1, -1):
                inner = value + coefficients[j]
                value, slope = inner * x, inner + slope * x
        eta[row] += weight[row] * value
        source[row], source[n + row] = weight[row] * slope * numbers[1] * mean_slope, x


@external(*[INTEGER] * 3, *[STRIP] * 5)
def pull_back_curve(
    is_spline: int, size: int, n: int, numbers: Strip, d_coefficients: Strip, weight: Strip, source: Strip, d_eta: Strip
) -> None:
    """Fill `d_coefficients`, and leave the derivative in u in `source`."""
    fill(d_coefficients, size, 0.0)
    for row in range(n):
        source[row] *= d_eta[row]
        x, pull = source[n + row], weight[row] * d_eta[row]
        power = x
        for j in range(size):
            if is_spline and j:
                distance = abs(x - numbers[1 + j])
                power = distance * distance * distance
            d_coefficients[j] += pull * power
            power *= x
