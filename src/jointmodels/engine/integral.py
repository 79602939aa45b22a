"""Each subject's likelihood integrated over nodes z in their frame, with its exact derivatives."""

from jointmodels.engine.frames import enter_frame, pull_back_frame
from jointmodels.engine.jit import inlined, kernel, routine
from jointmodels.engine.lanes import Floats, Lanes, Strip, any_lane, carve, splat, strip, total, where
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import copy, dot, fill, solve_lower, solve_upper, unwhiten
from jointmodels.engine.parameters import clear_derivatives, expand, pull_back
from jointmodels.engine.rows import (
    add_coefficient_derivatives,
    add_slot_derivatives,
    conditional,
    finish_slot_derivatives,
    prepare_block,
)
from jointmodels.engine.special import exp, log

# Weights are kept relative to a reference node, which changes when a later one is this much heavier in logs.
_HEADROOM = 30.0


@inlined
def sign_of(layout: Layout, block: int) -> float:
    """A twin's integral divides."""
    return 1.0 - 2.0 * (block % layout.stride)


@inlined
def at_node(layout: Layout, block: int, work: Work, z: Strip) -> Lanes:
    """The log joint density at a node. Leaves its derivative in z in `d_effects`."""
    q = layout.n_effects
    for i in range(q):
        work.effects[i] = work.centre[i] + z[i]
    solve_upper(work.factor, q, work.effects)
    value = conditional(layout, block, work)
    for i in range(q):
        pull = dot(work.precision + i * q, work.effects, q)
        value -= 0.5 * pull * work.effects[i]
        work.d_effects[i] -= pull
    solve_lower(work.factor, q, work.d_effects)
    return value


@inlined
def _add_frame_derivatives(layout: Layout, work: Work, frame: Strip, weight: Lanes) -> None:
    """The nodes move with h, and with Λ + P through R. The precision P also enters the prior directly."""
    q = layout.n_effects
    centre = work.centre
    d_h = work.vector
    d_sum = work.d_factor
    for i in range(q):
        for j in range(i + 1):
            d_sum[i * q + j] = -0.5 * (d_sum[i * q + j] + work.d_nodes[i] * centre[j] + centre[i] * work.d_nodes[j])
        d_sum[i * q + i] -= 0.5
    unwhiten(work.factor, q, d_sum)
    for i in range(q):
        for j in range(i + 1):
            work.d_precision[i * q + j] += weight * (d_sum[i * q + j] - 0.5 * work.effect_square[i * q + j])
    copy(work.d_nodes, q, d_h)
    solve_upper(work.factor, q, d_h)
    pull_back_frame(layout, work, frame, d_h, d_sum)


@inlined
def _scale(values: Strip, n: int, factor: Lanes) -> None:
    for i in range(n):
        values[i] *= factor


@routine
def integrate_block(
    layout: Layout,
    block: int,
    work: Work,
    frame: Strip,
    nodes: Strip,
    log_weights: Strip,
    n_nodes: int,
    multiple: Lanes,
) -> Lanes:
    """A multiple of the log integral, short of -log det L. Adds to `d_coefficients` and `d_precision`."""
    q = layout.n_effects
    n_sums = layout.n_slots + 2 * q * (q + 1) + prepare_block(layout, block, work)
    log_determinant = enter_frame(layout, work, frame)
    fill(work.d_slots, n_sums, 0.0)
    reference = splat(0.0)
    mass = splat(0.0)
    for node in range(n_nodes):
        z = nodes + node * q
        value = at_node(layout, block, work, z) + log_weights[node]
        if node == 0:
            reference = value
        elif any_lane(value > reference + _HEADROOM):
            raised = where(value > reference + _HEADROOM, value, reference)
            shrink = exp(reference - raised)
            _scale(work.d_slots, n_sums, shrink)
            reference = raised
            mass = mass * shrink
        # A node of no weight may have enormous derivatives.
        weight = where(value < reference - 500.0, 0.0, exp(value - reference))
        mass += weight
        add_slot_derivatives(layout, block, work, weight)
        for i in range(q):
            work.d_nodes[i] += weight * work.d_effects[i]
            weighted_node = weight * z[i]
            weighted_effect = weight * work.effects[i]
            work.effect_mean[i] += weighted_effect
            for j in range(i + 1):
                work.d_factor[i * q + j] += weighted_node * work.d_effects[j]
                work.effect_square[i * q + j] += weighted_effect * work.effects[j]
    if n_nodes > 1:
        _scale(work.d_slots, n_sums, 1.0 / mass)
    normalisers = finish_slot_derivatives(layout, block, work)
    _add_frame_derivatives(layout, work, frame, multiple)
    add_coefficient_derivatives(layout, block, work, multiple)
    return multiple * (reference + log(mass) + normalisers - log_determinant)


@kernel
def integrate(
    layout: Layout,
    parameters: ParameterMap,
    lengths: Work,
    scratch: Floats,
    thetas: Floats,
    first_block: int,
    last_block: int,
    frames: Floats,
    nodes: Floats,
    log_weights: Floats,
    totals: Floats,
    scores: Floats,
    moments: Floats,
) -> None:
    """Fill a row of `totals` with the log-likelihood and its gradient, for each row of `thetas`.

    Unless it is empty, `scores` (blocks, 1 + p, WIDTH) gets those per subject instead, unweighted, and likewise
    `moments` (blocks, q + q², WIDTH) gets E b and the lower triangle of E bb'. Both suit a single θ.
    """
    work = carve(scratch, lengths)
    q = layout.n_effects
    p = parameters.size
    for point in range(len(thetas)):
        for i in range(p):
            work.theta[i] = thetas[point, i]
        log_determinant = expand(parameters, work)
        summed = splat(0.0)
        weights = splat(0.0)
        clear_derivatives(parameters, work)
        for block in range(first_block, last_block):
            rule = block // layout.stride % len(nodes)
            z = strip(nodes[rule])
            log_weight = strip(log_weights[rule])
            frame = strip(frames[block])
            weight = sign_of(layout, block) * (splat(1.0) if len(scores) else strip(layout.weights)[block])
            value = integrate_block(layout, block, work, frame, z, log_weight, nodes.shape[1], weight)
            value -= weight * log_determinant
            summed = summed + value
            weights = weights + weight
            if len(moments):
                copy(work.effect_mean, q + q * q, strip(moments[block]))
            if len(scores):
                pull_back(parameters, work, weight)
                clear_derivatives(parameters, work)
                strip(scores[block])[0] = value
                copy(work.d_theta, p, strip(scores[block]) + 1)
        pull_back(parameters, work, weights)
        totals[point, 0] = total(summed)
        for i in range(p):
            totals[point, 1 + i] = total(work.d_theta[i])
