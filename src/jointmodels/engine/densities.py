"""The log density of each kind of row, and its first derivatives.

Each function takes `n` rows. `response` holds their response columns, `n` Lanes apiece, the first being
a weight that is zero on padding. `eta` holds their predictors, and is overwritten by the derivatives in them.
A function returns the summed log density, and adds to its derivatives in the family's parameters.
Terms without a predictor are in `log_normaliser`, and those without any parameter in `spec.families`.
"""

from enum import IntEnum

from jointmodels.engine.jit import external, inlined, routine
from jointmodels.engine.lanes import INTEGER, STRIP, Lanes, Strip, splat, where
from jointmodels.engine.linalg import fill
from jointmodels.engine.links import Link, inverse_link, logistic
from jointmodels.engine.special import exp, log, log1p, log_beta_series, log_gamma, log_rising, one_minus_exp
from jointmodels.engine.tails import gamma_tail, gaussian_tail, student_tail


class Density(IntEnum):
    GAUSSIAN = 0
    POISSON = 1
    BINOMIAL = 2
    GAMMA = 3
    BETA = 4
    BETA_TAIL = 5
    STUDENT = 6
    BETABINOMIAL = 7
    NEGBINOMIAL = 8
    ZINEGBINOMIAL = 9
    ZIPOISSON = 10
    ORDINAL = 11
    CATEGORICAL = 12
    INTERVAL = 13
    GAUSSIAN_TAIL = 14
    STUDENT_TAIL = 15
    GAMMA_TAIL = 16
    COPULA = 17  # see `engine.copula`


@inlined
def _gaussian(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """Columns: weight, y. Parameter: sigma."""
    per_sigma, squares = 1.0 / parameters[0], splat(0.0)
    for row in range(n):
        residual = response[n + row] - eta[row]
        eta[row] = response[row] * residual * (per_sigma * per_sigma)
        squares += eta[row] * residual
    d_parameters[0] += squares * per_sigma
    return -0.5 * squares


@routine
def _student(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """Columns: weight, y. Parameters: sigma, df."""
    sigma, df = parameters[0], parameters[1]
    logs, pulls, scale = splat(0.0), splat(0.0), df * sigma * sigma
    for row in range(n):
        residual = response[n + row] - eta[row]
        logs += response[row] * log1p(residual * residual / scale)
        eta[row] = response[row] * (df + 1.0) * residual / (scale + residual * residual)
        pulls += eta[row] * residual
    d_parameters[0] += pulls / sigma
    d_parameters[1] += 0.5 * (pulls / df - logs)
    return -0.5 * (df + 1.0) * logs


@inlined
def _poisson(n: int, response: Strip, eta: Strip) -> Lanes:
    """Columns: exposure, count. A hazard is such rows: quadrature nodes, and a count of 1 at each event."""
    value = splat(0.0)
    for row in range(n):
        expected = response[row] * exp(eta[row])
        value += response[n + row] * eta[row] - expected
        eta[row] = response[n + row] - expected
    return value


@routine
def _interval(n: int, response: Strip, eta: Strip) -> Lanes:
    """A hazard with a third column: exposure during which the event is known to have happened."""
    inside = splat(0.0)
    for row in range(n):
        inside += response[2 * n + row] * exp(eta[row])
    chance = where(inside > 0.0, one_minus_exp(inside), 1.0)
    value, slope = log(chance), exp(-inside) / chance
    for row in range(n):
        hazard = exp(eta[row])
        value += response[n + row] * eta[row] - response[row] * hazard
        eta[row] = response[n + row] + (slope * response[2 * n + row] - response[row]) * hazard
    return value


@inlined
def _softplus(eta: Lanes) -> tuple[Lanes, Lanes]:
    probability, _, odds = logistic(eta)
    return where(eta > 0.0, eta, 0.0) + log1p(odds), probability


@routine
def _binomial(link: int, n: int, response: Strip, eta: Strip) -> Lanes:
    """Columns: trials, successes."""
    value = splat(0.0)
    for row in range(n):
        trials, successes = response[row], response[n + row]
        if link == Link.LOGIT:
            softplus, probability = _softplus(eta[row])
            value += successes * eta[row] - trials * softplus
            eta[row] = successes - trials * probability
        else:
            probability, complement, slope = inverse_link(link, eta[row])
            value += successes * log(probability) + (trials - successes) * log(complement)
            eta[row] = successes * (slope / probability) - (trials - successes) * (slope / complement)
    return value


@routine
def _count(density: int, n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """Columns: weight, count. Parameters: the size of a negative binomial, then the logit of an extra zero."""
    has_size, inflated = density != Density.ZIPOISSON, density != Density.NEGBINOMIAL
    value, size, zero = splat(0.0), parameters[0], 1 if density == Density.ZINEGBINOMIAL else 0
    log_size = log(size) if has_size else splat(0.0)
    for row in range(n):
        weight, count = response[row], response[n + row]
        if has_size:
            softplus, share = _softplus(eta[row] - log_size)
            term = count * eta[row] - (count + size) * softplus
            by_eta = count - (count + size) * share
            by_size = (count + size) * share / size - softplus
        else:
            expected = exp(eta[row])
            term, by_eta, by_size = count * eta[row] - expected, count - expected, splat(0.0)
        if inflated:
            excess, ordinary = _softplus(term - parameters[zero])
            term, ordinary = where(count > 0.0, term, parameters[zero] + excess), where(count > 0.0, 1.0, ordinary)
            d_parameters[zero] += weight * (1.0 - ordinary)
            weight *= ordinary
        value += response[row] * term
        d_parameters[0] += weight * by_size
        eta[row] = weight * by_eta
    return value


@inlined
def _gamma(n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """Columns: weight, log y. Parameter: shape."""
    per_shape, shape = splat(0.0), parameters[0]
    for row in range(n):
        log_ratio = response[n + row] - eta[row]
        ratio = exp(log_ratio)
        per_shape += response[row] * (log_ratio - ratio)
        eta[row] = response[row] * shape * (ratio - 1.0)
    d_parameters[0] += per_shape
    return shape * per_shape


@routine
def _beta(
    density: int, link: int, n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip
) -> Lanes:
    """Columns: weight, log y, log(1 - y). Parameter: precision.

    A tail has weight, log x, log(1 - x), side: it is the chance of lying within x of the lower bound
    (side 1) or of the upper one (side -1).
    """
    value, precision = splat(0.0), parameters[0]
    for row in range(n):
        weight, first, second = response[row], response[n + row], response[2 * n + row]
        mean, complement, slope = inverse_link(link, eta[row])
        if density == Density.BETA_TAIL:
            low = response[3 * n + row] > 0.0
            mean, complement, slope = (
                where(low, mean, complement),
                where(low, complement, mean),
                where(low, slope, -slope),
            )
        a, b = mean * precision, complement * precision
        log_gamma_a, digamma_a = log_gamma(a)
        log_gamma_b, digamma_b = log_gamma(b)
        term, by_a, by_b = a * first + b * second - log_gamma_a - log_gamma_b, first - digamma_a, second - digamma_b
        if density == Density.BETA_TAIL:
            log_series, series_by_a, series_by_b = log_beta_series(weight * exp(first), a, b)
            term += log_series - log(a)
            by_a += series_by_a - 1.0 / a
            by_b += series_by_b
        value += weight * term
        d_parameters[0] += weight * (mean * by_a + complement * by_b)
        eta[row] = weight * precision * slope * (by_a - by_b)
    return value


@routine
def _betabinomial(link: int, n: int, response: Strip, eta: Strip, parameters: Strip, d_parameters: Strip) -> Lanes:
    """Columns: weight, successes, failures. Parameter: precision."""
    value, precision = splat(0.0), parameters[0]
    for row in range(n):
        successes, failures = response[n + row], response[2 * n + row]
        mean, complement, slope = inverse_link(link, eta[row])
        (first, by_a), (second, by_b) = (
            log_rising(mean * precision, successes),
            log_rising(complement * precision, failures),
        )
        value += first + second + successes * log(mean) + failures * log(complement)
        d_parameters[0] += mean * by_a + complement * by_b
        eta[row] = slope * (precision * (by_a - by_b) + successes / mean - failures / complement)
    return value


@routine
def _ordinal(link: int, n_cuts: int, n: int, response: Strip, eta: Strip, cuts: Strip, d_cuts: Strip) -> Lanes:
    """Columns: weight, the level counted from 0."""
    value = splat(0.0)
    for row in range(n):
        weight, level = response[row], response[n + row]
        upper, lower = splat(0.0), splat(0.0)
        for k in range(n_cuts):
            upper, lower = where(level >= k, cuts[k], upper), where(level > k, cuts[k], lower)
        below_upper, above_upper, upper_slope = inverse_link(link, upper - eta[row])
        below_lower, above_lower, lower_slope = inverse_link(link, lower - eta[row])
        is_first, is_last = level < 1, level >= n_cuts
        between = where(lower > eta[row], above_lower - above_upper, below_upper - below_lower)
        chance = where(is_first, below_upper, where(is_last, above_lower, between)) + 1e-305
        by_upper, by_lower = where(is_last, 0.0, upper_slope / chance), where(is_first, 0.0, lower_slope / chance)
        value += weight * log(chance)
        eta[row] = weight * (by_lower - by_upper)
        for k in range(n_cuts):
            d_cuts[k] += weight * (
                where(abs(level - k) < 0.5, by_upper, 0.0) - where(abs(level - k - 1) < 0.5, by_lower, 0.0)
            )
    return value


@routine
def _categorical(n_predictors: int, n: int, response: Strip, eta: Strip) -> Lanes:
    """Columns: weight, the level counted from 0. Each level but that one has a predictor."""
    value = splat(0.0)
    for row in range(n):
        weight, level, peak = response[row], response[n + row], splat(0.0)
        for k in range(n_predictors):
            peak = where(eta[k * n + row] > peak, eta[k * n + row], peak)
        odds = exp(-peak)
        for k in range(n_predictors):
            value += where(abs(level - k - 1) < 0.5, weight * eta[k * n + row], 0.0)
            eta[k * n + row] = exp(eta[k * n + row] - peak)
            odds += eta[k * n + row]
        value -= weight * (peak + log(odds))
        for k in range(n_predictors):
            eta[k * n + row] = weight * (where(abs(level - k - 1) < 0.5, 1.0, 0.0) - eta[k * n + row] / odds)
    return value


@external(*[INTEGER] * 5, *[STRIP] * 5)
def add_log_density(
    density: int,
    link: int,
    n_predictors: int,
    n_parameters: int,
    n: int,
    response: Strip,
    eta: Strip,
    parameters: Strip,
    d_parameters: Strip,
    value: Strip,
) -> None:
    """Add to `value` the part that depends on the predictors, and fill `d_parameters`."""
    fill(d_parameters, n_parameters, 0.0)
    if density == Density.GAUSSIAN:
        added = _gaussian(n, response, eta, parameters, d_parameters)
    elif density == Density.POISSON:
        added = _poisson(n, response, eta)
    elif density == Density.GAMMA:
        added = _gamma(n, response, eta, parameters, d_parameters)
    elif density == Density.BINOMIAL:
        added = _binomial(link, n, response, eta)
    elif density == Density.BETABINOMIAL:
        added = _betabinomial(link, n, response, eta, parameters, d_parameters)
    elif density == Density.BETA or density == Density.BETA_TAIL:
        added = _beta(density, link, n, response, eta, parameters, d_parameters)
    elif density == Density.STUDENT:
        added = _student(n, response, eta, parameters, d_parameters)
    elif density == Density.ORDINAL:
        added = _ordinal(link, n_parameters, n, response, eta, parameters, d_parameters)
    elif density == Density.CATEGORICAL:
        added = _categorical(n_predictors, n, response, eta)
    elif density == Density.INTERVAL:
        added = _interval(n, response, eta)
    elif density == Density.GAUSSIAN_TAIL:
        added = gaussian_tail(n, response, eta, parameters, d_parameters)
    elif density == Density.STUDENT_TAIL:
        added = student_tail(n, response, eta, parameters, d_parameters)
    elif density == Density.GAMMA_TAIL:
        added = gamma_tail(n, response, eta, parameters, d_parameters)
    else:
        added = _count(density, n, response, eta, parameters, d_parameters)
    value[0] += added


@external(INTEGER, INTEGER, *[STRIP] * 4)
def add_log_normaliser(
    density: int, n: int, response: Strip, parameters: Strip, d_parameters: Strip, value: Strip
) -> None:
    """Add to `value` and `d_parameters` the part that has no predictor, and so leaves the loop over nodes."""
    weight = splat(0.0)
    for row in range(n):
        weight += response[row]
    has_size = density == Density.NEGBINOMIAL or density == Density.ZINEGBINOMIAL
    if density == Density.GAUSSIAN or density == Density.STUDENT:
        value[0] -= weight * log(parameters[0])
        d_parameters[0] -= weight / parameters[0]
    if density == Density.STUDENT:
        ratio, d_ratio = log_rising(0.5 * parameters[1], splat(0.5))
        value[0] += weight * ratio
        d_parameters[1] += 0.5 * weight * d_ratio
    if density == Density.ZINEGBINOMIAL or density == Density.ZIPOISSON:
        zero = 1 if has_size else 0
        softplus, probability = _softplus(parameters[zero])
        value[0] -= weight * softplus
        d_parameters[zero] -= weight * probability
    if density == Density.BETA or density == Density.BETA_TAIL or density == Density.GAMMA:
        own, d_own = log_gamma(parameters[0])
        if density == Density.GAMMA:
            own, d_own = parameters[0] * log(parameters[0]) - own, log(parameters[0]) + 1.0 - d_own
        value[0] += weight * own
        d_parameters[0] += weight * d_own
    for row in range(n if has_size or density == Density.BETABINOMIAL else 0):
        count, sign = (response[n + row], 1.0) if has_size else (response[n + row] + response[2 * n + row], -1.0)
        ratio, d_ratio = log_rising(parameters[0], count)
        value[0] += sign * ratio
        d_parameters[0] += sign * d_ratio
