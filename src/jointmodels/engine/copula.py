"""Visits at which k outcomes have correlated errors: their own densities times a Gaussian copula.

Columns: 1 where a visit lacks some outcomes but not all; k weights, 1 where each is present; and the k responses,
in logs for a gamma. Parameters: each sigma or shape, and then the correlations below the diagonal, row by row.
Bit j of `gammas` says that outcome j is gamma, and not Gaussian.
"""

from jointmodels.engine.densities import Density, add_log_normaliser
from jointmodels.engine.jit import external, inlined
from jointmodels.engine.lanes import INTEGER, STRIP, Strip, any_lane, splat, where
from jointmodels.engine.linalg import factor_sum, fill, solve_upper, unwhiten
from jointmodels.engine.scores import SPARE_LENGTH, TABLE_LENGTH, gamma_score, refresh_table
from jointmodels.engine.special import log


def scratch_length(k: int, most_rows: int) -> int:
    return SPARE_LENGTH + (5 + TABLE_LENGTH) * k + (2 + most_rows) * k * k


@inlined
def _carve(k: int, scratch: Strip) -> tuple[Strip, Strip, Strip, Strip]:
    """After five vectors of k: the tables, room for the exact score, a matrix, and the Cholesky factors."""
    spare = scratch + (5 + TABLE_LENGTH) * k
    return scratch + 5 * k, spare, spare + SPARE_LENGTH, spare + (SPARE_LENGTH + k * k)


@inlined
def row_factor(k: int, row: int, response: Strip, scratch: Strip) -> Strip:
    """Of the correlations among the outcomes present. Complete visits share the first."""
    return _carve(k, scratch)[3] + (1 + row if any_lane(response[row] > 0.0) else 0) * k * k


@inlined
def own_density(gammas: int, j: int) -> int:
    return Density.GAMMA.value if gammas >> j & 1 else Density.GAUSSIAN.value


@external(*[INTEGER] * 3, *[STRIP] * 3)
def prepare_copula(k: int, gammas: int, n: int, response: Strip, parameters: Strip, scratch: Strip) -> None:
    tables, spare, matrix, factors = _carve(k, scratch)
    present = response + n
    for j in range(k):
        if gammas >> j & 1:
            refresh_table(parameters[j], tables + TABLE_LENGTH * j, spare)
    for row in range(-1, n):
        if row < 0 or any_lane(response[row] > 0.0):
            for i in range(k):
                for j in range(i):
                    both = splat(1.0) if row < 0 else present[i * n + row] * present[j * n + row]
                    matrix[i * k + j] = 0.5 * both * parameters[k + i * (i - 1) // 2 + j]
                matrix[i * k + i] = 0.5
            factor_sum(matrix, matrix, k, factors + (1 + row) * k * k)


@external(*[INTEGER] * 5, *[STRIP] * 6)
def add_copula_density(
    k: int,
    gammas: int,
    n: int,
    first_row: int,
    last_row: int,
    response: Strip,
    eta: Strip,
    parameters: Strip,
    d_parameters: Strip,
    scratch: Strip,
    value: Strip,
) -> None:
    """As `add_log_density`. Leaves in `scratch` the last row's log densities, each given the outcomes before it."""
    cells = scratch
    scores = scratch + k
    pulls = scratch + 2 * k
    by_eta = scratch + 3 * k
    by_scale = scratch + 4 * k
    tables, spare, _, _ = _carve(k, scratch)
    present = response + n
    y = response + (1 + k) * n
    summed = value[0]
    fill(d_parameters, k * (k + 1) // 2, 0.0)
    for row in range(first_row, last_row):
        factor = row_factor(k, row, response, scratch)
        for j in range(k):
            at = j * n + row
            scale = parameters[j]
            error = where(present[at] > 0.0, y[at] - eta[at], 0.0)
            if gammas >> j & 1:
                ratio, z, by_error, by_shape = gamma_score(error, scale, tables + TABLE_LENGTH * j, spare)
                z = present[at] * z
                per_shape = present[at] * (error - ratio)
                own = scale * per_shape + 0.5 * z * z
                scores[j] = z
                by_eta[j] = -by_error
                by_scale[j] = by_shape
                eta[at] = present[at] * scale * (ratio - 1.0)
                d_parameters[j] += per_shape
            else:  # its own density cancels the copula's divisor
                per_sigma = 1.0 / scale
                z = error * per_sigma
                own = splat(0.0)
                scores[j] = 0.0
                by_eta[j] = -per_sigma
                by_scale[j] = -z * per_sigma
                eta[at] = 0.0
            for i in range(j):
                z -= factor[j * k + i] * pulls[i]
            pulls[j] = z = z * factor[j * k + j]
            cells[j] = own - 0.5 * z * z
            summed += cells[j]
        solve_upper(factor, k, pulls)
        d_correlations = d_parameters + k
        for j in range(k):
            by_score = scores[j] - pulls[j]
            eta[j * n + row] += by_score * by_eta[j]
            d_parameters[j] += by_score * by_scale[j]
            for i in range(j):
                d_correlations[i] += pulls[j] * pulls[i]
            d_correlations = d_correlations + j
    value[0] = summed


@external(*[INTEGER] * 3, *[STRIP] * 5)
def add_copula_normaliser(
    k: int, gammas: int, n: int, response: Strip, parameters: Strip, d_parameters: Strip, scratch: Strip, value: Strip
) -> None:
    _, _, inverse, factors = _carve(k, scratch)
    present = response + n
    complete = splat(0.0)
    for j in range(k):
        add_log_normaliser(own_density(gammas, j), n, present + j * n, parameters + j, d_parameters + j, value)
    for row in range(n + 1):
        if row < n and not any_lane(response[row] > 0.0):
            complete += present[row]
            continue
        factor, weight = (factors + (1 + row) * k * k, splat(1.0)) if row < n else (factors, complete)
        fill(inverse, k * k, 0.0)
        product = splat(1.0)
        for j in range(k):
            inverse[j * k + j] = 1.0
            product *= factor[j * k + j]
        value[0] += weight * log(product)
        unwhiten(factor, k, inverse)
        for i in range(k):
            for j in range(i):
                d_parameters[k + i * (i - 1) // 2 + j] -= weight * inverse[i * k + j]
