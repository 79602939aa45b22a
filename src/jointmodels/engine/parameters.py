"""From θ to naturals, coefficients and the random effects' precision, and derivatives back again."""

from jointmodels.engine.jit import inlined, kernel, routine
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, splat, strip, where
from jointmodels.engine.layout import ParameterMap, SparseMap, Squash, Work
from jointmodels.engine.linalg import dot, fill
from jointmodels.engine.special import exp, log


@routine
def _exponential(power: float, squash: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """An entry's value and derivative."""
    value = exp(power * x)
    if squash == Squash.NONE:
        return value, power * value
    share = value / (1.0 + value)
    if squash == Squash.SHARE:
        return share, power * share / (1.0 + value)
    return log(1.0 + value), power * share


@routine
def apply_map(mapping: SparseMap, theta: Strip, out: Strip) -> None:
    for target in range(len(mapping.offset)):
        out[target] = mapping.offset[target]
    for entry in range(len(mapping.links)):
        value = theta[mapping.links[entry, 1]]
        power = mapping.shapes[entry, 1]
        partner = mapping.links[entry, 2]
        if power:
            value = _exponential(power, mapping.links[entry, 3], value)[0]
        elif partner >= 0:
            value *= theta[partner]
        out[mapping.links[entry, 0]] += mapping.shapes[entry, 0] * value


@routine
def pull_back_map(mapping: SparseMap, theta: Strip, d_out: Strip, d_theta: Strip) -> None:
    for entry in range(len(mapping.links)):
        source = mapping.links[entry, 1]
        power = mapping.shapes[entry, 1]
        partner = mapping.links[entry, 2]
        change = mapping.shapes[entry, 0] * d_out[mapping.links[entry, 0]]
        if power:
            change *= _exponential(power, mapping.links[entry, 3], theta[source])[1]
        elif partner >= 0:
            d_theta[partner] += change * theta[source]
            change *= theta[partner]
        d_theta[source] += change


@inlined
def tanh_and_sech(x: Lanes) -> tuple[Lanes, Lanes]:
    small = exp(-abs(x))
    inverse = 1.0 / (1.0 + small * small)
    return where(x < 0.0, -inverse, inverse) * (1.0 - small * small), 2.0 * small * inverse


@routine
def _covariance_root(places: Integers, theta: Strip, root: Strip) -> None:
    """L from log SDs and the inverse hyperbolic tangents of partial correlations."""
    q = len(places)
    fill(root, q * q, 0.0)
    for i in range(q):
        remaining = exp(theta[places[i, i]])
        for j in range(i):
            if places[i, j] >= 0:
                correlation, rest = tanh_and_sech(theta[places[i, j]])
                root[i * q + j] = remaining * correlation
                remaining *= rest
        root[i * q + i] = remaining


@routine
def fill_covariance(places: Integers, theta: Strip, matrices: Strip) -> Lanes:
    """Fill P = D⁻¹, L and L⁻¹, the first three of five q × q `matrices`. Returns log det L."""
    q = len(places)
    precision = matrices
    root = matrices + q * q
    inverse = matrices + 2 * q * q
    _covariance_root(places, theta, root)
    log_determinant = splat(0.0)
    for i in range(q):
        log_determinant += log(root[i * q + i])
        inverse[i * q + i] = 1.0 / root[i * q + i]
        for j in range(i):
            entry = splat(0.0)
            for k in range(j, i):
                entry -= root[i * q + k] * inverse[k * q + j]
            inverse[i * q + j] = entry * inverse[i * q + i]
    for i in range(q):
        for j in range(i + 1):
            entry = splat(0.0)
            for k in range(i, q):
                entry += inverse[k * q + i] * inverse[k * q + j]
            precision[i * q + j] = entry
            precision[j * q + i] = entry
    return log_determinant


@routine
def _pull_back_row(
    places: Integers, theta: Strip, i: int, row: Strip, d_row: Strip, d_log_diagonal: Lanes, d_theta: Strip
) -> None:
    """Walk a row of L backwards. `later` is the derivative in the log of a factor common to what follows."""
    remaining = row[i]
    later = d_row[i] * remaining + d_log_diagonal
    for j in range(i - 1, -1, -1):
        if places[i, j] >= 0:
            correlation, rest = tanh_and_sech(theta[places[i, j]])
            d_theta[places[i, j]] += d_row[j] * remaining * rest - correlation * later
            later += d_row[j] * row[j]
            remaining /= rest
    d_theta[places[i, i]] += later


@routine
def pull_back_covariance(
    places: Integers, theta: Strip, matrices: Strip, d_precision: Strip, d_log_determinant: Lanes, d_theta: Strip
) -> None:
    """With G the derivative in P (its lower triangle is read), that in L is -2 P G L⁻ᵀ."""
    q = len(places)
    precision = matrices
    root = matrices + q * q
    inverse = matrices + 2 * q * q
    half_way = matrices + 3 * q * q
    d_row = matrices + 4 * q * q
    for i in range(q):
        for j in range(q):
            entry = splat(0.0)
            for k in range(j + 1):
                entry += d_precision[max(i, k) * q + min(i, k)] * inverse[j * q + k]
            half_way[j * q + i] = entry
    for i in range(q):
        for j in range(i + 1):
            d_row[j] = -2.0 * dot(precision + i * q, half_way + j * q, q)
        _pull_back_row(places, theta, i, root + i * q, d_row, d_log_determinant, d_theta)


@routine
def _fill_naturals(parameters: ParameterMap, theta: Strip, naturals: Strip, error_root: Strip) -> None:
    apply_map(parameters.naturals, theta, naturals)
    k = parameters.errors.shape[1]
    correlations = parameters.errors[1]
    _covariance_root(parameters.errors[0], naturals, error_root)
    for i in range(k):
        for j in range(i):
            if correlations[i, j] >= 0:
                naturals[correlations[i, j]] = dot(error_root + i * k, error_root + j * k, j + 1)


@inlined
def _pull_back_errors(errors: Integers, work: Work) -> None:
    k = errors.shape[1]
    root = work.error_root
    d_row = root + k * k
    for i in range(k):
        fill(d_row, k, 0.0)
        for j in range(k):
            if j != i and errors[1, i, j] >= 0:
                for column in range(k):
                    d_row[column] += work.d_naturals[errors[1, i, j]] * root[j * k + column]
        _pull_back_row(errors[0], work.naturals, i, root + i * k, d_row, splat(0.0), work.d_naturals)


@routine
def expand(parameters: ParameterMap, work: Work) -> Lanes:
    """Fill the naturals, coefficients and precision from `work.theta`. Returns log det L."""
    _fill_naturals(parameters, work.theta, work.naturals, work.error_root)
    for k in range(len(parameters.constants)):
        product = splat(parameters.constants[k])
        for f in range(parameters.factors.shape[1]):
            if parameters.factors[k, f] >= 0:
                product *= work.naturals[parameters.factors[k, f]]
        work.coefficients[k] = product
    return fill_covariance(parameters.covariance, work.theta, work.precision)


@routine
def clear_derivatives(parameters: ParameterMap, work: Work) -> None:
    fill(work.d_coefficients, len(parameters.constants), 0.0)
    fill(work.d_precision, len(parameters.covariance) ** 2, 0.0)


@routine
def pull_back(parameters: ParameterMap, work: Work, weight: Lanes) -> None:
    """Fill `d_theta` from the other derivatives, with -log det L for subjects of this total weight."""
    fill(work.d_theta, parameters.size, 0.0)
    fill(work.d_naturals, len(parameters.naturals.offset), 0.0)
    factors = parameters.factors
    for k in range(len(parameters.constants)):
        for f in range(factors.shape[1]):
            if factors[k, f] >= 0:
                product = work.d_coefficients[k] * parameters.constants[k]
                for other in range(factors.shape[1]):
                    if other != f and factors[k, other] >= 0:
                        product *= work.naturals[factors[k, other]]
                work.d_naturals[factors[k, f]] += product
    _pull_back_errors(parameters.errors, work)
    pull_back_map(parameters.naturals, work.theta, work.d_naturals, work.d_theta)
    pull_back_covariance(parameters.covariance, work.theta, work.precision, work.d_precision, -weight, work.d_theta)


@kernel
def expand_draws(parameters: ParameterMap, thetas: Floats, naturals: Floats, roots: Floats, spare: Floats) -> None:
    """Naturals and L for many values of θ, WIDTH at a time."""
    for block in range(len(thetas)):
        theta = strip(thetas[block])
        _fill_naturals(parameters, theta, strip(naturals[block]), strip(spare))
        _covariance_root(parameters.covariance, theta, strip(roots[block]))
