"""The log-likelihood of one block of subjects given their random effects, and its derivatives.

Predictors follow equation (1) of docs/methods.md, and `conditional` is the log of the integrand in (2), less the
density of the random effects.

A *pooled* part has Poisson rows that random effects shift all alike, as in a hazard whose associations are
constant in time. Its rows are summed once, and each node sees one.
"""

from jointmodels.engine.bands import add_band, pull_back_band
from jointmodels.engine.copula import add_copula_density, add_copula_normaliser, prepare_copula
from jointmodels.engine.curves import Bend, add_curve, pull_back_curve, pull_back_product
from jointmodels.engine.densities import Density, add_log_density, add_log_normaliser
from jointmodels.engine.jit import inlined, routine
from jointmodels.engine.lanes import Lanes, Strip, splat, strip
from jointmodels.engine.layout import CURVE_FIELDS as C
from jointmodels.engine.layout import PART_FIELDS as P
from jointmodels.engine.layout import Layout, Work
from jointmodels.engine.linalg import copy, dot, fill
from jointmodels.engine.special import exp
from jointmodels.engine.submodels import add_density_with_formulas


@inlined
def locate(layout: Layout, block: int, part: int) -> tuple[int, Strip, Strip]:
    """A part's number of rows, responses and columns."""
    n = layout.extents[block, part, 1]
    response = strip(layout.rows) + layout.extents[block, part, 0]
    return n, response, response + n * layout.parts[part, P.RESPONSES]


@inlined
def _add_columns(
    layout: Layout, first: int, start: int, stop: int, n: int, columns: Strip, by: Strip, eta: Strip
) -> None:
    for c in range(start, stop):
        column = columns + c * n
        multiplier = by[first + c]
        target = eta + layout.feeds[first + c] * n
        for row in range(n):
            target[row] += column[row] * multiplier


@routine
def prepare_block(layout: Layout, block: int, work: Work) -> int:
    """Fill the slots, and the share of each predictor that no random effect touches. Returns the length of those."""
    covariates = strip(layout.covariates[block])
    sources = layout.sources
    fill(work.slots, layout.n_slots, 0.0)
    for s in range(len(sources)):
        work.slots[sources[s, 0]] += covariates[sources[s, 1]] * work.coefficients[sources[s, 2]]
    start = 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        info = layout.parts[part]
        fixed_eta = work.fixed_eta + start
        fill(fixed_eta, n * info[P.DEPTH], 0.0)
        _add_columns(
            layout, info[P.FIRST_SLOT], info[P.RANDOM_COLUMNS], info[P.COLUMNS], n, columns, work.slots, fixed_eta
        )
        if info[P.BAND_ORDER]:
            table = strip(layout.numbers) + info[P.BAND_TABLE]
            add_band(info[P.BAND_ORDER], n, table, columns + -n, work.slots + info[P.BAND_SLOT], fixed_eta)
        if info[P.DENSITY] == Density.COPULA:
            parameters = work.slots + (info[P.FIRST_SLOT] + info[P.COLUMNS])
            scratch = work.copulas + info[P.SCRATCH]
            prepare_copula(info[P.PREDICTORS], info[P.GAMMAS], n, response, parameters, scratch)
        if info[P.POOLED]:
            pool = work.pools + 3 * part
            fill(pool, 3, 0.0)
            for row in range(n):
                work.eta[start + row] = response[row] * exp(fixed_eta[row])
                pool[0] += work.eta[start + row]
                pool[1] += response[n + row]
                pool[2] += response[n + row] * fixed_eta[row]
        start += n * info[P.DEPTH]
    return start


@inlined
def fill_multipliers(layout: Layout, work: Work) -> None:
    loadings = layout.loadings
    loading_slots = work.slots + layout.first_loading_slot
    for part in range(len(layout.parts)):
        first = layout.parts[part, P.FIRST_SLOT]
        copy(work.slots + first, layout.parts[part, P.RANDOM_COLUMNS], work.multipliers + first)
    for k in range(len(loadings)):
        work.multipliers[loadings[k, 0]] += loading_slots[k] * work.effects[loadings[k, 1]]


@inlined
def fill_predictors(layout: Layout, block: int, part: int, work: Work, fixed_eta: Strip, eta: Strip) -> None:
    n, response, columns = locate(layout, block, part)
    info = layout.parts[part]
    copy(fixed_eta, n * info[P.DEPTH], eta)
    _add_columns(layout, info[P.FIRST_SLOT], 0, info[P.RANDOM_COLUMNS], n, columns, work.multipliers, eta)
    for k in range(info[P.FIRST_CURVE], info[P.FIRST_CURVE] + info[P.CURVES]):
        curve = layout.curves[k]
        numbers = strip(layout.numbers) + curve[C.NUMBERS]
        coefficients = work.slots + curve[C.FIRST_SLOT]
        weight = response + n * curve[C.WEIGHT]
        source = eta + n * curve[C.SOURCE]
        target = eta + n * curve[C.TARGET]
        add_curve(curve[C.LINK], curve[C.IS_SPLINE], curve[C.SIZE], n, numbers, coefficients, weight, source, target)


@inlined
def conditional(layout: Layout, block: int, work: Work) -> Lanes:
    """The log-likelihood at `work.effects`, without normalisers. Fills `d_effects`."""
    fill_multipliers(layout, work)
    work.value[0] = 0.0
    start = 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        info = layout.parts[part]
        first = info[P.FIRST_SLOT]
        eta = work.eta + start
        fixed_eta = work.fixed_eta + start
        start += n * info[P.DEPTH]
        family = first + info[P.COLUMNS]
        if info[P.POOLED]:
            pool = work.pools + 3 * part
            shift = work.multipliers[first]
            work.d_multipliers[family] = exp(shift)  # a spare slot averages this over the nodes
            work.value[0] += pool[2] + pool[1] * shift - pool[0] * work.d_multipliers[family]
            work.d_multipliers[first] = pool[1] - pool[0] * work.d_multipliers[family]
            continue
        fill_predictors(layout, block, part, work, fixed_eta, eta)
        kind = info[P.DENSITY]
        link = info[P.LINK]
        n_predictors = info[P.PREDICTORS]
        n_parameters = info[P.PARAMETERS]
        parameters = work.slots + family
        d_parameters = work.d_multipliers + family
        if kind == Density.COPULA:
            gammas = info[P.GAMMAS]
            scratch = work.copulas + info[P.SCRATCH]
            add_copula_density(
                n_predictors, gammas, n, 0, n, response, eta, parameters, d_parameters, scratch, work.value
            )
        elif info[P.FORMULAS]:
            add_density_with_formulas(info, n, response, eta, parameters, d_parameters, work.one_row, work.value)
        else:
            add_log_density(
                kind, link, n_predictors, n_parameters, n, response, eta, parameters, d_parameters, work.value
            )
        # Inner curves come first, so derivatives flow from the last.
        for k in range(info[P.FIRST_CURVE] + info[P.CURVES] - 1, info[P.FIRST_CURVE] - 1, -1):
            curve = layout.curves[k]
            numbers = strip(layout.numbers) + curve[C.NUMBERS]
            d_curve = work.d_multipliers + curve[C.FIRST_SLOT]
            weight = response + n * curve[C.WEIGHT]
            source = eta + n * curve[C.SOURCE]
            target = eta + n * curve[C.TARGET]
            if curve[C.LINK] == Bend.PRODUCT:
                pull_back_product(n, work.slots + curve[C.FIRST_SLOT], d_curve, weight, source, target)
            else:
                pull_back_curve(curve[C.IS_SPLINE], curve[C.SIZE], n, numbers, d_curve, weight, source, target)
        for c in range(info[P.RANDOM_COLUMNS]):
            work.d_multipliers[first + c] = dot(columns + c * n, eta + layout.feeds[first + c] * n, n)
    loadings = layout.loadings
    loading_slots = work.slots + layout.first_loading_slot
    fill(work.d_effects, layout.n_effects, 0.0)
    for k in range(len(loadings)):
        work.d_effects[loadings[k, 1]] += loading_slots[k] * work.d_multipliers[loadings[k, 0]]
    return work.value[0]


@inlined
def add_slot_derivatives(layout: Layout, block: int, work: Work, weight: Lanes) -> None:
    """Add those of the last `conditional`, times a weight. `finish_slot_derivatives` completes them."""
    loadings = layout.loadings
    start = 0
    for k in range(len(loadings)):
        change = work.d_multipliers[loadings[k, 0]] * work.effects[loadings[k, 1]]
        work.d_slots[layout.first_loading_slot + k] += weight * change
    for part in range(len(layout.parts)):
        info = layout.parts[part]
        first = info[P.FIRST_SLOT]
        length = layout.extents[block, part, 1] * info[P.DEPTH]
        for slot in range(first, first + info[P.RANDOM_COLUMNS]):
            work.d_slots[slot] += weight * work.d_multipliers[slot]
        for slot in range(first + info[P.COLUMNS], info[P.BAND_SLOT]):
            work.d_slots[slot] += weight * work.d_multipliers[slot]
        if (info[P.RANDOM_COLUMNS] < info[P.COLUMNS] or info[P.BAND_ORDER]) and not info[P.POOLED]:
            for row in range(start, start + length):
                work.d_fixed_eta[row] += weight * work.eta[row]
        start += length


@routine
def finish_slot_derivatives(layout: Layout, block: int, work: Work) -> Lanes:
    """Do what is the same at every node: the fixed columns, and the normalisers, whose sum is returned."""
    work.value[0] = splat(0.0)
    start = 0
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        info = layout.parts[part]
        d_eta = work.d_fixed_eta + start
        first = info[P.FIRST_SLOT]
        family = info[P.FIRST_SLOT] + info[P.COLUMNS]
        if info[P.POOLED]:
            for row in range(n):
                d_eta[row] = response[n + row] - work.eta[start + row] * work.d_slots[family]
        for c in range(info[P.RANDOM_COLUMNS], info[P.COLUMNS]):
            work.d_slots[first + c] = dot(columns + c * n, d_eta + layout.feeds[first + c] * n, n)
        if info[P.BAND_ORDER]:
            table = strip(layout.numbers) + info[P.BAND_TABLE]
            pull_back_band(info[P.BAND_ORDER], n, table, columns + -n, work.d_slots + info[P.BAND_SLOT], d_eta)
        parameters = work.slots + family
        d_parameters = work.d_slots + family
        if info[P.DENSITY] == Density.COPULA:
            k = info[P.PREDICTORS]
            gammas = info[P.GAMMAS]
            scratch = work.copulas + info[P.SCRATCH]
            add_copula_normaliser(k, gammas, n, response, parameters, d_parameters, scratch, work.value)
        elif info[P.PARAMETERS] and not info[P.FORMULAS]:
            add_log_normaliser(info[P.DENSITY], n, response, parameters, d_parameters, work.value)
        start += n * info[P.DEPTH]
    return work.value[0]


@routine
def add_coefficient_derivatives(layout: Layout, block: int, work: Work, weight: Lanes) -> None:
    covariates = strip(layout.covariates[block])
    sources = layout.sources
    for s in range(len(sources)):
        work.d_coefficients[sources[s, 2]] += weight * covariates[sources[s, 1]] * work.d_slots[sources[s, 0]]
