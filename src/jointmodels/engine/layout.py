"""The arrays that describe any model to the kernels. docs/methods.md has the equations.

A *part* is a set of rows with one density. A row's predictor is

    eta = Σ_c column_c × (slot_c + Σ_j loading_cj × b_j)

A *slot* is a number per subject: a column's coefficient, a loading, or a family parameter. It is a sum
of subject-level covariates times *coefficients*, and a coefficient is a constant times a product of
*naturals*, the parameters in the user's units. So a linear association is only more columns and slots.
A non-linear one is a *curve* of another such predictor.
"""

from enum import IntEnum
from typing import NamedTuple

from jointmodels.engine.jit import plain_integers
from jointmodels.engine.lanes import Floats, Integers, Strip


class PartField(IntEnum):
    """Columns of `Layout.parts`."""

    DENSITY, LINK, RESPONSES, POOLED = range(4)
    # Its slots: one for each column, those with loadings first; the family's parameters; its curves' coefficients.
    FIRST_SLOT, RANDOM_COLUMNS, COLUMNS, PARAMETERS, SLOTS = range(4, 9)
    # Numbers kept for each row: its predictors, and then two for each curve.
    PREDICTORS, DEPTH = range(9, 11)
    FIRST_LOADING, LOADINGS, FIRST_CURVE, CURVES, FRAME = range(11, 16)
    # For a copula: which outcomes are gamma, and where it begins in `Work.copulas`.
    GAMMAS, SCRATCH = range(16, 18)
    # For a band: its order, or 0; its table in `numbers`; and its first slot, which follows all others of the part.
    # Its positions are the last response.
    BAND_ORDER, BAND_TABLE, BAND_SLOT = range(18, 21)
    # A bit for each parameter that has a predictor, and for each that is a logit; and whether any changes by row.
    FORMULAS, LOGITS, BY_ROW = range(21, 24)


class CurveField(IntEnum):
    """Columns of `Layout.curves`. SOURCE and TARGET count in the part's DEPTH, and WEIGHT in its RESPONSES."""

    LINK, IS_SPLINE, SIZE, FIRST_SLOT, NUMBERS, WEIGHT, SOURCE, TARGET = range(8)


PART_FIELDS = plain_integers(PartField)
CURVE_FIELDS = plain_integers(CurveField)


class Layout(NamedTuple):
    """The data, in blocks of WIDTH subjects.

    Under delayed entry each block is followed by a twin with only its rows before entry, whose integral divides.
    """

    n_effects: int
    first_loading_slot: int  # the loadings' slots follow those of all parts
    most_random_columns: int
    frame_length: int  # of a block: the mode, and then each part's stand-in
    n_slots: int
    copula_length: int
    stride: int  # 2 with twins, and otherwise 1
    parts: Integers
    curves: Integers
    numbers: Floats  # (numbers, WIDTH), for curves and bands
    loadings: Integers  # (loadings, 2): the column's slot, the random effect
    sources: Integers  # (sources, 3): slot, subject-level covariate, coefficient
    feeds: Integers  # for each column's slot, which of its part's predictors it enters
    units: Floats  # for each column's slot, a change that moves the predictor by about its spread
    extents: Integers  # (blocks, parts, 2): start in `rows`, number of rows
    rows: Floats  # (total, WIDTH): per block and part, each response and then each column, row by row
    covariates: Floats  # (blocks, subject-level covariates, WIDTH)
    weights: Floats  # (blocks, WIDTH), of each subject's log-likelihood


class Squash(IntEnum):
    """What is applied to an exponential in a SparseMap."""

    NONE = 0
    SHARE = 1  # x / (1 + x)
    LOG1P = 2


class SparseMap(NamedTuple):
    """out[target] = offset[target] + Σ weight × (exp(power × θ[source]), or θ[source] where power is 0)."""

    offset: Floats
    links: Integers  # (entries, 4): target, source, -1 or a second θ that multiplies an entry of power 0, Squash
    shapes: Floats  # (entries, 2): weight, power


class ParameterMap(NamedTuple):
    """From the internal vector θ to coefficients and the covariance of the random effects."""

    size: int
    naturals: SparseMap
    constants: Floats  # (coefficients,)
    factors: Integers  # (coefficients, most factors): naturals to multiply, padded with -1
    covariance: Integers  # (q, q): place in θ of each log SD and partial correlation, or -1
    errors: Integers  # (2, k, k): the same among the naturals, for errors; and the naturals that get their correlations


class Work(NamedTuple):
    """One thread's scratch space. `d_x` is the derivative of the log-likelihood in x."""

    theta: Strip
    d_theta: Strip
    naturals: Strip
    d_naturals: Strip
    error_root: Strip  # and a row to spare
    copulas: Strip
    one_row: Strip  # for `engine.submodels`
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
    value: Strip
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
    frame: Strip  # one block's, when it is found again at another θ
    # From here on: weighted sums over nodes, adjacent so that one loop clears or rescales them.
    d_slots: Strip
    d_nodes: Strip
    effect_mean: Strip
    effect_square: Strip
    d_factor: Strip
    d_fixed_eta: Strip


def work_lengths(layout: Layout, parameters: ParameterMap) -> Work:
    q = layout.n_effects
    rows = int((layout.extents[:, :, 1] @ layout.parts[:, PartField.DEPTH]).max())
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
        "error_root": parameters.errors[0].size + parameters.errors.shape[1],
        "one_row": int((layout.parts[:, PartField.RESPONSES] + 2 * layout.parts[:, PartField.PARAMETERS]).max()) + 1,
        "copulas": layout.copula_length,
        "frame": layout.frame_length,
        "value": 1,
        "pools": 3 * len(layout.parts),
        "fixed_eta eta d_fixed_eta": rows,
    }
    return Work(**{name: length for names, length in fields.items() for name in names.split()})
