"""The arrays that describe any model to the kernels. docs/methods.md has the equations.

A *part* is a set of rows with one density. A row's predictor is

    eta = Σ_c column_c × (slot_c + Σ_j loading_cj × b_j)

A *slot* is a number per subject: a column's coefficient, a loading, or a family parameter. It is a sum
of subject-level covariates times *coefficients*, and a coefficient is a constant times a product of
*naturals*, the parameters in the user's units. So an association is only more columns and slots.
"""

from typing import NamedTuple

from jointmodels.engine.lanes import Floats, Integers, Strip

# Columns of Layout.parts.
DENSITY, RESPONSES, FIRST_COLUMN, RANDOM_COLUMNS, COLUMNS, PARAMETER_SLOT, POOLED, FIRST_LOADING, LOADINGS, FRAME = (
    range(10)
)


class Layout(NamedTuple):
    """The data, in blocks of WIDTH subjects. Each part has a slot per column and then one for its
    family parameter. The loadings' slots follow all those.
    """

    n_effects: int
    first_loading_slot: int
    most_random_columns: int
    frame_length: int  # of a block: the mode, and then each part's stand-in
    n_slots: int
    parts: Integers  # (parts, 10); a part's columns with loadings come first
    loadings: Integers  # (loadings, 2): column, random effect
    sources: Integers  # (sources, 3): slot, subject-level covariate, coefficient
    units: Floats  # for each column's slot, a change that moves the predictor by about its spread
    extents: Integers  # (blocks, parts, 2): start in `rows`, number of rows
    rows: Floats  # (total, WIDTH): per block and part, each response and then each column, row by row
    covariates: Floats  # (blocks, subject-level covariates, WIDTH)


class SparseMap(NamedTuple):
    """out[target] = offset[target] + Σ weight × (exp(power × θ[source]), or θ[source] where power is 0)."""

    offset: Floats
    links: Integers  # (entries, 3): target, source, and -1 or a second θ that multiplies an entry of power 0
    shapes: Floats  # (entries, 2): weight, power


class ParameterMap(NamedTuple):
    """From the internal vector θ to coefficients and the covariance of the random effects."""

    size: int
    naturals: SparseMap
    constants: Floats  # (coefficients,)
    factors: Integers  # (coefficients, most factors): naturals to multiply, padded with -1
    covariance: Integers  # (q, q): place in θ of each log SD and partial correlation, or -1


class Work(NamedTuple):
    """One thread's scratch space. `d_x` is the derivative of the log-likelihood in x."""

    theta: Strip
    d_theta: Strip
    naturals: Strip
    d_naturals: Strip
    coefficients: Strip
    d_coefficients: Strip
    precision: Strip  # and after it, what else `fill_covariance` keeps
    d_precision: Strip
    slots: Strip
    multipliers: Strip  # what multiplies each column, given the random effects
    d_multipliers: Strip
    pulls: Strip
    base_slots: Strip
    base_slopes: Strip
    d_family: Strip
    pools: Strip  # of each pooled part, at a multiplier of zero: expected count, count, and Σ count × eta
    fixed_eta: Strip
    eta: Strip
    effects: Strip
    d_effects: Strip
    factor: Strip  # R, with its diagonal inverted
    matrix: Strip
    centre: Strip
    vector: Strip
    step: Strip
    # From here on: weighted sums over nodes, adjacent so that one loop clears or rescales them.
    d_slots: Strip
    d_nodes: Strip
    effect_mean: Strip
    effect_square: Strip
    d_factor: Strip
    d_fixed_eta: Strip


def work_lengths(layout: Layout, parameters: ParameterMap) -> Work:
    q, rows = layout.n_effects, int(layout.extents[:, :, 1].sum(axis=1).max())
    fields = {
        "theta d_theta": parameters.size,
        "naturals d_naturals": len(parameters.naturals.offset),
        "coefficients d_coefficients": len(parameters.constants),
        "precision": 5 * q * q,
        "d_precision effect_square d_factor": q * q,
        "factor matrix": max(q, layout.most_random_columns) ** 2,
        "effects d_effects centre vector step d_nodes effect_mean": q,
        "slots d_slots": layout.n_slots,
        "multipliers d_multipliers pulls base_slots base_slopes": layout.first_loading_slot,
        "d_family": len(layout.parts),
        "pools": 3 * len(layout.parts),
        "fixed_eta eta d_fixed_eta": rows,
    }
    return Work(**{name: length for names, length in fields.items() for name in names.split()})
