"""Each observation's log density given the random effects, averaged over their posterior."""

from numba import int64

from jointmodels.engine.densities import log_density, log_normaliser
from jointmodels.engine.frames import enter_frame
from jointmodels.engine.integral import at_node
from jointmodels.engine.jit import kernel, routine
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, carve, splat, strip, where
from jointmodels.engine.layout import (
    DENSITY,
    FIRST_COLUMN,
    PARAMETER_SLOT,
    RANDOM_COLUMNS,
    RESPONSES,
    Layout,
    ParameterMap,
    Work,
)
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import locate, prepare_block
from jointmodels.engine.special import exp

# Of each observation: a reference log density r, and the sums of d, d² and exp(d), where d is its excess over r.
REFERENCE, SUM, SQUARES, EXPONENTIALS = range(4)
MOST_RESPONSES = 8


@routine
def _tally(observation: Strip, density: Lanes, weight: Lanes) -> None:
    excess = where(weight > 0.0, density - observation[REFERENCE], 0.0)
    observation[SUM] += weight * excess
    observation[SQUARES] += weight * excess * excess
    observation[EXPONENTIALS] += weight * exp(excess)


@routine
def _tally_block(
    layout: Layout, block: int, work: Work, is_summed: Integers, weight: Lanes, row_buffer: Strip, tallies: Strip
) -> None:
    start, eta = 0, row_buffer + MOST_RESPONSES
    for part in range(len(layout.parts)):
        n, response, columns = locate(layout, block, part)
        kind, parameter = layout.parts[part, DENSITY], work.slots[layout.parts[part, PARAMETER_SLOT]]
        normaliser, summed = log_normaliser(kind, parameter)[0], splat(0.0)
        for row in range(n):
            for k in range(layout.parts[part, RESPONSES]):
                row_buffer[k] = response[k * n + row]
            eta[0] = work.fixed_eta[start + row]
            for c in range(layout.parts[part, RANDOM_COLUMNS]):
                eta[0] += columns[c * n + row] * work.multipliers[layout.parts[part, FIRST_COLUMN] + c]
            density = log_density(kind, int64(1), row_buffer, eta, parameter)[0] + row_buffer[0] * normaliser
            summed += density
            if not is_summed[part]:
                _tally(tallies + 4 * (start + row), density, weight)
        if is_summed[part] and n:
            _tally(tallies + 4 * start, summed, weight)
        start += n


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
    work, q, n_nodes = carve(scratch, lengths), layout.n_effects, nodes.shape[1]
    for i in range(parameters.size):
        work.theta[i] = theta[i]
    expand(parameters, work)
    values = strip(buffer) + MOST_RESPONSES + 1
    for block in range(first_block, last_block):
        z, log_weight = strip(nodes[block % len(nodes)]), strip(log_weights[block % len(nodes)])
        prepare_block(layout, block, work)
        enter_frame(layout, work, strip(frames[block]))
        peak, mass = splat(-1e300), splat(0.0)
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
