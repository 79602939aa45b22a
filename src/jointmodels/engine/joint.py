"""The joint posterior of θ, the smoothing SDs and the random effects, in coordinates close to standard normal.

A position is a run of Lanes: first the global coordinates x, padded with zeros, then each block's z.
"""

import math
from typing import NamedTuple

from jointmodels.engine.integral import integrate_block, sign_of
from jointmodels.engine.jit import routine
from jointmodels.engine.lanes import WIDTH, Floats, Integers, Strip, carve, scalars, splat, strip, total
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import copy, dot, fill
from jointmodels.engine.parameters import clear_derivatives, expand, pull_back
from jointmodels.engine.prior import PriorTerms, add_log_prior


class Transport(NamedTuple):
    """(θ, log smoothing SDs) = origin + axes y, where y is x but for its first entries, which belong to smooths.

    Those follow their SD as a subject's frame follows D: y = pull / precision + x / √precision,
    with precision = information + SD⁻². The log SDs depend on none of them.
    """

    origin: Floats
    axes: Floats  # (p + smooths, global Lanes, WIDTH)
    log_sd_rows: Integers  # this and the next two are for those first entries
    information: Floats
    pull: Floats


class Joint(NamedTuple):
    layout: Layout
    parameters: ParameterMap
    lengths: Work
    frames: Floats
    prior: PriorTerms  # of θ followed by the log smoothing SDs
    transport: Transport
    nodes: Floats  # the rule for twin blocks
    log_weights: Floats

    @property
    def n_lanes(self) -> int:
        """The length of a position."""
        return int(self.transport.axes.shape[1] + len(self.frames) // self.layout.stride * self.layout.n_effects)


class Buffers(NamedTuple):
    """One chain's scratch space."""

    work: Floats
    y: Floats
    point: Floats  # θ and the log SDs, each in every lane
    d_point: Floats
    prior: Floats
    zero: Floats  # the log weight of a lone node


@routine
def _place(transport: Transport, position: Strip, y: Strip, point: Strip, p: int) -> None:
    n_global = transport.axes.shape[1]
    entries = scalars(y)
    copy(position, n_global, y)
    for i in range(p, len(transport.origin)):
        point[i] = transport.origin[i] + total(dot(strip(transport.axes[i]), y, n_global))
    for j in range(len(transport.pull)):
        precision = transport.information[j] + math.exp(-2.0 * scalars(point + transport.log_sd_rows[j])[0])
        entries[j] = transport.pull[j] / precision + entries[j] / math.sqrt(precision)
    for i in range(p):
        point[i] = transport.origin[i] + total(dot(strip(transport.axes[i]), y, n_global))


@routine
def _add_row(transport: Transport, row: int, weight: float, gradient: Strip) -> None:
    for k in range(transport.axes.shape[1]):
        gradient[k] += weight * strip(transport.axes[row])[k]


@routine
def _pull_back_transport(
    transport: Transport, position: Strip, y: Strip, point: Strip, d_point: Strip, p: int, gradient: Strip
) -> float:
    """Fill the gradient in x. Returns the smooths' log prior and the map's log Jacobian, which it includes."""
    fill(gradient, transport.axes.shape[1], 0.0)
    for i in range(p):
        _add_row(transport, i, scalars(d_point + i)[0], gradient)
    value = 0.0
    x = scalars(position)
    entries = scalars(y)
    d_entries = scalars(gradient)
    for j in range(len(transport.pull)):
        row = transport.log_sd_rows[j]
        log_sd = scalars(point + row)[0]
        penalty = math.exp(-2.0 * log_sd)
        precision = transport.information[j] + penalty
        spread = 1.0 / math.sqrt(precision)
        value -= 0.5 * penalty * entries[j] * entries[j] + log_sd + 0.5 * math.log(precision)
        d_entry = d_entries[j] - penalty * entries[j]
        d_precision = -(d_entry * (entries[j] - 0.5 * x[j] * spread) + 0.5) / precision
        d_point[row] += penalty * (entries[j] * entries[j] - 2.0 * d_precision) - 1.0
        d_entries[j] = d_entry * spread
    for i in range(p, len(transport.origin)):
        _add_row(transport, i, scalars(d_point + i)[0], gradient)
    return value


@routine
def log_joint(joint: Joint, buffers: Buffers, position: Strip, gradient: Strip) -> float:
    """The log density up to a constant, and its gradient."""
    layout = joint.layout
    parameters = joint.parameters
    transport = joint.transport
    work = carve(buffers.work, joint.lengths)
    p = parameters.size
    q = layout.n_effects
    y = strip(buffers.y)
    point = strip(buffers.point)
    d_point = strip(buffers.d_point)
    _place(transport, position, y, point, p)
    copy(point, p, work.theta)
    n_blocks = len(joint.frames) * (2.0 / layout.stride - 1.0)  # twins cancel
    summed = -n_blocks * expand(parameters, work)
    clear_derivatives(parameters, work)
    for block in range(len(joint.frames)):
        start = transport.axes.shape[1] + block // layout.stride * q
        rule = block // layout.stride % len(joint.nodes)
        z = position + start
        log_weights = strip(buffers.zero)
        n_nodes = 1
        if block % layout.stride:  # the chance of surviving to entry is integrated, not sampled
            z = strip(joint.nodes[rule])
            log_weights = strip(joint.log_weights[rule])
            n_nodes = joint.nodes.shape[1]
        sign = splat(sign_of(layout, block))
        summed += integrate_block(layout, block, work, strip(joint.frames[block]), z, log_weights, n_nodes, sign)
        if not block % layout.stride:
            copy(work.d_nodes, q, gradient + start)
    pull_back(parameters, work, splat(n_blocks))
    fill(d_point, len(transport.origin), 0.0)
    for i in range(p):
        d_point[i] = total(work.d_theta[i])
    value = total(summed) + total(add_log_prior(joint.prior, point, strip(buffers.prior), d_point)) / WIDTH
    return value + _pull_back_transport(transport, position, y, point, d_point, p, gradient)
