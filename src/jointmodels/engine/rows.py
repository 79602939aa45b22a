"""The log-likelihood of one block of subjects given their random effects, and its derivatives.

A *pooled* part has Poisson rows that random effects shift all alike, as in a hazard whose associations are
constant in time. Its rows are summed once, and each node sees one.
"""

from jointmodels.engine.densities import log_density, log_normaliser
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Lanes, Strip, splat, strip
from jointmodels.engine.layout import (
    COLUMNS,
    DENSITY,
    FIRST_COLUMN,
    PARAMETER_SLOT,
    POOLED,
    RANDOM_COLUMNS,
    RESPONSES,
    Layout,
    Work,
)
from jointmodels.engine.linalg import copy, dot, fill
from jointmodels.engine.special import exp


@inlined
def locate(layout: Layout, block: int, part: int) -> tuple[int, Strip, Strip]:
    """A part's number of rows, responses and columns."""
    n, response = layout.extents[block, part, 1], strip(layout.rows) + layout.extents[block, part, 0]
    return n, response, response + n * layout.parts[part, RESPONSES]


@routine
def prepare_block(layout: Layout, block: int, work: Work) -> int:
    """Fill the slots, and the share of each predictor that no random effect touches. Returns the row count."""
    covariates, sources = strip(layout.covariates[block]), layout.sources
    fill(work.slots, layout.n_slots, 0.0)
    for s in range(len(sources)):
        work.slots[sources[s, 0]] += covariates[sources[s, 1]] * work.coefficients[sources[s, 2]]
    start = 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        slots = work.slots + layout.parts[part, FIRST_COLUMN]
        for row in range(n):
            eta = splat(0.0)
            for c in range(layout.parts[part, RANDOM_COLUMNS], layout.parts[part, COLUMNS]):
                eta += columns[c * n + row] * slots[c]
            work.fixed_eta[start + row] = eta
        if layout.parts[part, POOLED]:
            pool = work.pools + 3 * part
            fill(pool, 3, 0.0)
            for row in range(n):
                work.eta[start + row] = response[row] * exp(work.fixed_eta[start + row])
                pool[0] += work.eta[start + row]
                pool[1] += response[n + row]
                pool[2] += response[n + row] * work.fixed_eta[start + row]
        start += n
    return start


@inlined
def conditional(layout: Layout, block: int, work: Work) -> Lanes:
    """The log-likelihood at `work.effects`, without normalisers. Fills `d_effects`."""
    loadings, loading_slots = layout.loadings, work.slots + layout.first_loading_slot
    copy(work.slots, layout.first_loading_slot, work.multipliers)
    for k in range(len(loadings)):
        work.multipliers[loadings[k, 0]] += loading_slots[k] * work.effects[loadings[k, 1]]
    value, start = splat(0.0), 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        first, n_random = layout.parts[part, FIRST_COLUMN], layout.parts[part, RANDOM_COLUMNS]
        eta, fixed_eta = work.eta + start, work.fixed_eta + start
        start += n
        if layout.parts[part, POOLED]:
            pool, shift = work.pools + 3 * part, work.multipliers[first]
            work.d_family[part] = exp(shift)  # no family parameter, so its slot can average this
            value += pool[2] + pool[1] * shift - pool[0] * work.d_family[part]
            work.d_multipliers[first] = pool[1] - pool[0] * work.d_family[part]
            continue
        for row in range(n):
            predictor = fixed_eta[row]
            for c in range(n_random):
                predictor += columns[c * n + row] * work.multipliers[first + c]
            eta[row] = predictor
        parameter = work.slots[layout.parts[part, PARAMETER_SLOT]]
        density, d_parameter = log_density(layout.parts[part, DENSITY], n, response, eta, parameter)
        value += density
        work.d_family[part] = d_parameter
        for c in range(n_random):
            work.d_multipliers[first + c] = dot(columns + c * n, eta, n)
    fill(work.d_effects, layout.n_effects, 0.0)
    for k in range(len(loadings)):
        work.d_effects[loadings[k, 1]] += loading_slots[k] * work.d_multipliers[loadings[k, 0]]
    return value


@inlined
def add_slot_derivatives(layout: Layout, block: int, work: Work, weight: Lanes) -> None:
    """Add those of the last `conditional`, times a weight. `finish_slot_derivatives` completes them."""
    loadings, start = layout.loadings, 0
    for k in range(len(loadings)):
        change = work.d_multipliers[loadings[k, 0]] * work.effects[loadings[k, 1]]
        work.d_slots[layout.first_loading_slot + k] += weight * change
    for part in range(len(layout.parts)):
        n, first = layout.extents[block, part, 1], layout.parts[part, FIRST_COLUMN]
        work.d_slots[layout.parts[part, PARAMETER_SLOT]] += weight * work.d_family[part]
        for c in range(first, first + layout.parts[part, RANDOM_COLUMNS]):
            work.d_slots[c] += weight * work.d_multipliers[c]
        if layout.parts[part, RANDOM_COLUMNS] < layout.parts[part, COLUMNS] and not layout.parts[part, POOLED]:
            for row in range(start, start + n):
                work.d_fixed_eta[row] += weight * work.eta[row]
        start += n


@routine
def finish_slot_derivatives(layout: Layout, block: int, work: Work) -> Lanes:
    """Do what is the same at every node: the fixed columns, and the normalisers, whose sum is returned."""
    value, start = splat(0.0), 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        first, slot = layout.parts[part, FIRST_COLUMN], layout.parts[part, PARAMETER_SLOT]
        if layout.parts[part, POOLED]:
            for row in range(n):
                work.d_fixed_eta[start + row] = response[n + row] - work.eta[start + row] * work.d_slots[slot]
        for c in range(layout.parts[part, RANDOM_COLUMNS], layout.parts[part, COLUMNS]):
            work.d_slots[first + c] = dot(columns + c * n, work.d_fixed_eta + start, n)
        weight = splat(0.0)
        for row in range(n):
            weight += response[row]
        normaliser, slope = log_normaliser(layout.parts[part, DENSITY], work.slots[slot])
        value += weight * normaliser
        work.d_slots[slot] += weight * slope
        start += n
    return value


@routine
def add_coefficient_derivatives(layout: Layout, block: int, work: Work) -> None:
    covariates, sources = strip(layout.covariates[block]), layout.sources
    for s in range(len(sources)):
        work.d_coefficients[sources[s, 2]] += covariates[sources[s, 1]] * work.d_slots[sources[s, 0]]
