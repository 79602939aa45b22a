"""Weighted draws of each subject's random effects, given their data, at each of many θ."""

from jointmodels.engine.frames import enter_frame
from jointmodels.engine.integral import at_node
from jointmodels.engine.jit import kernel
from jointmodels.engine.lanes import Floats, carve, splat, strip, where
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import copy, fill
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import prepare_block

_PROBES = 2


@kernel
def weigh_nodes(
    layout: Layout,
    parameters: ParameterMap,
    lengths: Work,
    scratch: Floats,
    thetas: Floats,
    frames: Floats,
    nodes: Floats,
    buffer: Floats,
    out: Floats,
) -> None:
    """Fill `out` (blocks, θs, nodes, q + 1, WIDTH) with the effects at `nodes` (θs, nodes, q), and their log density.

    Two probes come first: the frame's centre, and a Newton step from it. The nodes surround the higher one, and
    densities are relative to it, so that every θ has about the same total weight. `buffer` holds 2 q Lanes.
    """
    work, q = carve(scratch, lengths), layout.n_effects
    z, peak = strip(buffer), strip(buffer) + q
    for draw in range(len(thetas)):
        for i in range(parameters.size):
            work.theta[i] = thetas[draw, i]
        expand(parameters, work)
        for block in range(len(frames)):
            prepare_block(layout, block, work)
            enter_frame(layout, work, strip(frames[block]))
            fill(z, 2 * q, 0.0)
            height = splat(0.0)
            for node in range(-_PROBES, nodes.shape[1]):
                for i in range(q if node >= 0 else 0):
                    z[i] = peak[i] + nodes[draw, node, i]
                value = at_node(layout, block, work, z)
                if node == -_PROBES:
                    height = value
                    copy(work.d_effects, q, z)
                elif node < 0:
                    for i in range(q):
                        peak[i] = where(value > height, z[i], 0.0)
                    height = where(value > height, value, height)
                else:
                    copy(work.effects, q, strip(out[block, draw, node]))
                    strip(out[block, draw, node])[q] = value - height
