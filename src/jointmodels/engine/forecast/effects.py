"""Weighted draws of each subject's random effects, given their data, at each of many θ."""

import math

from jointmodels.engine.frames import enter_frame, find_mode
from jointmodels.engine.integral import at_node
from jointmodels.engine.jit import kernel, routine
from jointmodels.engine.lanes import Floats, Lanes, Strip, all_lanes, carve, strip, where
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import copy, dot, fill
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import prepare_block

_NEAR = 100.0  # the square of the longest Newton step, in SDs, that is trusted to reach the peak


@routine
def _log_density(layout: Layout, block: int, work: Work, z: Strip) -> Lanes:
    """Compiled once, where `at_node` itself would be copied into every call."""
    return at_node(layout, block, work, z)


@routine
def _locate_peak(layout: Layout, block: int, work: Work, frame: Strip, z: Strip, peak: Strip) -> Lanes:
    """Enter a frame at this θ, and fill `peak` with the higher of its centre and a Newton step from there.

    Returns the log density at that point, or NaN for a subject whose peak cannot be found.
    """
    q = layout.n_effects
    fill(z, q, 0.0)
    enter_frame(layout, work, frame)
    at_centre = _log_density(layout, block, work, z)
    is_near = dot(work.d_effects, work.d_effects, q) < _NEAR
    if not all_lanes(is_near):
        # Far outside the fitted data a hazard moves so much with θ that the frame cannot follow it.
        copy(frame, q, work.frame)
        find_mode(layout, block, work, work.frame)
        for i in range(layout.frame_length):
            work.frame[i] = where(is_near, frame[i], work.frame[i])
        enter_frame(layout, work, work.frame)
        at_centre = _log_density(layout, block, work, z)
        is_near = dot(work.d_effects, work.d_effects, q) < _NEAR

    copy(work.d_effects, q, z)
    after_step = _log_density(layout, block, work, z)
    for i in range(q):
        peak[i] = where(after_step > at_centre, z[i], 0.0)
    return where(is_near, where(after_step > at_centre, after_step, at_centre), math.nan)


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

    The nodes surround the peak, and densities are relative to it, so that every θ has about the same total weight.
    `buffer` holds 2 q Lanes.
    """
    work = carve(scratch, lengths)
    q = layout.n_effects
    z = strip(buffer)
    peak = strip(buffer) + q
    for draw in range(len(thetas)):
        for i in range(parameters.size):
            work.theta[i] = thetas[draw, i]
        expand(parameters, work)
        for block in range(len(frames)):
            prepare_block(layout, block, work)
            height = _locate_peak(layout, block, work, strip(frames[block]), z, peak)
            for node in range(nodes.shape[1]):
                for i in range(q):
                    z[i] = peak[i] + nodes[draw, node, i]
                value = _log_density(layout, block, work, z)
                copy(work.effects, q, strip(out[block, draw, node]))
                strip(out[block, draw, node])[q] = value - height
