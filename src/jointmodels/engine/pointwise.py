"""Each observation's log density given the random effects, averaged over their posterior."""

from jointmodels.engine.copula import add_copula_density, own_density, row_factor
from jointmodels.engine.densities import Density, add_log_density, add_log_normaliser
from jointmodels.engine.frames import enter_frame
from jointmodels.engine.integral import at_node
from jointmodels.engine.jit import kernel, routine
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, carve, splat, strip, where
from jointmodels.engine.layout import PART_FIELDS as P
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import fill_predictors, locate, prepare_block
from jointmodels.engine.special import exp, log
from jointmodels.engine.submodels import add_density_with_formulas

# Of each observation: a reference log density r, and the sums of d, d² and exp(d), where d is its excess over r.
REFERENCE, SUM, SQUARES, EXPONENTIALS = range(4)


@routine
def _tally(observation: Strip, density: Lanes, weight: Lanes) -> None:
    excess = where(weight > 0.0, density - observation[REFERENCE], 0.0)
    observation[SUM] += weight * excess
    observation[SQUARES] += weight * excess * excess
    observation[EXPONENTIALS] += weight * exp(excess)


@routine
def _tally_visits(layout: Layout, block: int, part: int, work: Work, eta: Strip, weight: Lanes, tallies: Strip) -> None:
    """Under correlated errors, each outcome is an observation given those before it at the visit."""
    n, response, _ = locate(layout, block, part)
    info = layout.parts[part]
    value = work.value
    k = info[P.PREDICTORS]
    gammas = info[P.GAMMAS]
    family = info[P.FIRST_SLOT] + info[P.COLUMNS]
    parameters = work.slots + family
    unused = work.d_multipliers + family
    scratch = work.copulas + info[P.SCRATCH]
    for row in range(n):
        add_copula_density(k, gammas, n, row, row + 1, response, eta, parameters, unused, scratch, value)
        for j in range(k):
            value[0] = scratch[j] + log(row_factor(k, row, response, scratch)[j * k + j])
            add_log_normaliser(own_density(gammas, j), 1, response + ((1 + j) * n + row), parameters + j, unused, value)
            _tally(tallies + 4 * (row * k + j), value[0], weight)


@routine
def _tally_block(
    layout: Layout, block: int, work: Work, is_summed: Integers, weight: Lanes, row_buffer: Strip, tallies: Strip
) -> None:
    start = 0
    first_row = 0
    for part in range(len(layout.parts)):
        n, response, _ = locate(layout, block, part)
        info = layout.parts[part]
        eta = work.d_fixed_eta + start
        family = info[P.FIRST_SLOT] + info[P.COLUMNS]
        fill_predictors(layout, block, part, work, work.fixed_eta + start, eta)
        kind = info[P.DENSITY]
        link = info[P.LINK]
        n_predictors = info[P.PREDICTORS]
        n_parameters = info[P.PARAMETERS]
        parameters = work.slots + family
        unused = work.d_multipliers + family
        value = work.value
        start += n * info[P.DEPTH]
        if kind == Density.COPULA:
            _tally_visits(layout, block, part, work, eta, weight, tallies + 4 * first_row)
            first_row += n * n_predictors
            continue
        for row in range(min(n, 1) if is_summed[part] else n):
            own_n = n
            own_response = response
            own_eta = eta
            if not is_summed[part]:
                own_n = 1
                own_response = row_buffer
                own_eta = row_buffer + info[P.RESPONSES]
                for k in range(info[P.RESPONSES]):
                    own_response[k] = response[k * n + row]
                for k in range(n_predictors):
                    own_eta[k] = eta[k * n + row]
            value[0] = 0.0
            if info[P.FORMULAS]:
                add_density_with_formulas(info, own_n, own_response, own_eta, parameters, unused, work.one_row, value)
            else:
                add_log_density(
                    kind, link, n_predictors, n_parameters, own_n, own_response, own_eta, parameters, unused, value
                )
                add_log_normaliser(kind, own_n, own_response, parameters, unused, value)
            _tally(tallies + 4 * (first_row + row), value[0], weight)
        first_row += n


@kernel
def tally_observations(
    layout: Layout,
    parameters: ParameterMap,
    lengths: Work,
    scratch: Floats,
    theta: Floats,
    first_block: int,
    last_block: int,
    frames: Floats,
    nodes: Floats,
    log_weights: Floats,
    is_summed: Integers,
    first_rows: Integers,
    buffer: Floats,
    tallies: Floats,
) -> None:
    """Add to `tallies` (rows, 4, WIDTH). A summed part, such as a hazard, is one observation, in its first row."""
    work = carve(scratch, lengths)
    q = layout.n_effects
    n_nodes = nodes.shape[1]
    for i in range(parameters.size):
        work.theta[i] = theta[i]
    expand(parameters, work)
    values = strip(buffer) + (len(buffer) - n_nodes)
    for block in range(first_block, last_block):
        if block % layout.stride:
            continue
        rule = block // layout.stride % len(nodes)
        z = strip(nodes[rule])
        log_weight = strip(log_weights[rule])
        prepare_block(layout, block, work)
        enter_frame(layout, work, strip(frames[block]))
        peak = splat(-1e300)
        mass = splat(0.0)
        for sweep in range(2):  # the first finds the nodes' weights
            for node in range(n_nodes):
                values[node] = at_node(layout, block, work, z + node * q) + log_weight[node]
                if sweep == 0:
                    peak = where(values[node] > peak, values[node], peak)
                else:
                    weight = where(values[node] > peak - 40.0, exp(values[node] - peak) / mass, 0.0)
                    out = strip(tallies) + 4 * first_rows[block]
                    _tally_block(layout, block, work, is_summed, weight, strip(buffer), out)
            for node in range(n_nodes):
                mass += exp(values[node] - peak)
