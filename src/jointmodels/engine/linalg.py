"""Small dense matrices, one per lane, stored row by row."""

from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Lanes, Strip, splat, sqrt, where
from jointmodels.engine.special import log


@inlined
def fill(values: Strip, n: int, value: float) -> None:
    for i in range(n):
        values[i] = value


@inlined
def copy(source: Strip, n: int, target: Strip) -> None:
    for i in range(n):
        target[i] = source[i]


@inlined
def dot(first: Strip, second: Strip, n: int) -> Lanes:
    value = splat(0.0)
    for i in range(n):
        value += first[i] * second[i]
    return value


@routine
def factor_sum(first: Strip, second: Strip, q: int, factor: Strip) -> Lanes:
    """The Cholesky factor R of a sum, stored with its diagonal inverted. Returns log det R."""
    log_determinant = splat(0.0)
    product = splat(1.0)
    for j in range(q):
        row = factor + j * q
        diagonal = first[j * q + j] + second[j * q + j]
        pivot = diagonal - dot(row, row, j)
        inverse = 1.0 / sqrt(
            where(pivot < 1e-15 * diagonal, 1e-15 * diagonal, pivot)
        )  # or rounding can make it negative
        row[j] = inverse
        for i in range(j + 1, q):
            factor[i * q + j] = (first[i * q + j] + second[i * q + j] - dot(factor + i * q, row, j)) * inverse
        product *= inverse
        if j % 8 == 7 or j == q - 1:  # few logs, and no overflow between them
            log_determinant -= log(product)
            product = splat(1.0)
    return log_determinant


@inlined
def solve_lower(factor: Strip, q: int, x: Strip) -> None:
    """x ← R⁻¹ x."""
    for i in range(q):
        x[i] = (x[i] - dot(factor + i * q, x, i)) * factor[i * q + i]


@inlined
def solve_upper(factor: Strip, q: int, x: Strip) -> None:
    """x ← R⁻ᵀ x."""
    for i in range(q - 1, -1, -1):
        solved = x[i] * factor[i * q + i]
        x[i] = solved
        for j in range(i):
            x[j] -= factor[i * q + j] * solved


@routine
def unwhiten(factor: Strip, q: int, matrix: Strip) -> None:
    """X ← R⁻ᵀ X R⁻¹ for symmetric X. Reads and writes the lower triangle only."""
    # Undo one step of the factorisation at a time, from the last.
    for k in range(q - 1, -1, -1):
        row = factor + k * q
        pivot = factor[k * q + k]
        for i in range(k + 1, q):
            entry = matrix[i * q + k] * pivot
            matrix[i * q + k] = entry
            for j in range(k):
                matrix[i * q + j] -= entry * row[j]
        corner = matrix[k * q + k] * pivot * pivot
        matrix[k * q + k] = corner
        for i in range(k):
            halfway = matrix[k * q + i] * pivot - 0.5 * corner * row[i]
            matrix[k * q + i] = halfway
            for j in range(i + 1):
                matrix[i * q + j] -= halfway * row[j] + row[i] * matrix[k * q + j]
        for i in range(k):
            matrix[k * q + i] -= 0.5 * corner * row[i]


@routine
def clip_to_semidefinite(matrix: Strip, q: int, scratch: Strip) -> None:
    """Drop the directions in which a Cholesky factorisation meets no positive pivot. No diagonal entry grows."""
    for j in range(q):
        row = scratch + j * q
        pivot = matrix[j * q + j] - dot(row, row, j)
        inverse = where(pivot > 1e-9 * abs(matrix[j * q + j]), 1.0 / sqrt(abs(pivot)), 0.0)
        row[j] = pivot * inverse
        for i in range(j + 1, q):
            entry = 0.5 * (matrix[i * q + j] + matrix[j * q + i])
            below = (entry - dot(scratch + i * q, row, j)) * inverse
            # In an indefinite matrix, a small pivot would make this huge.
            left = matrix[i * q + i] - dot(scratch + i * q, scratch + i * q, j)
            most = sqrt(where(left > 0.0, left, 0.0))
            scratch[i * q + j] = where(below > most, most, where(below < -most, -most, below))
    for i in range(q):
        for j in range(i + 1):
            matrix[i * q + j] = dot(scratch + i * q, scratch + j * q, j + 1)
            matrix[j * q + i] = matrix[i * q + j]
