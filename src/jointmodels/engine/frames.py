"""Each subject's frame: a Gaussian stand-in for their likelihood, which follows θ.

Second derivatives come from differencing first ones, so a density need supply only those.
A frame is a change of variables: an error in it costs nodes, and biases nothing.
"""

from jointmodels.engine.jit import inlined, kernel, routine
from jointmodels.engine.lanes import Floats, Lanes, Strip, all_lanes, any_lane, carve, splat, strip, where
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import (
    clip_to_semidefinite,
    copy,
    dot,
    factor_sum,
    fill,
    solve_lower,
    solve_upper,
)
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import add_slot_derivatives, conditional, finish_slot_derivatives, prepare_block

_DIFFERENCE = 1e-5  # random effects are scaled to be of order 1
_DECREMENT = 1e-9
_MOST_STEPS = 100
_MOST_HALVINGS = 40


@inlined
def frame_parts(frame: Strip, q: int) -> tuple[Strip, Strip, Strip, Strip]:
    """The mode, h, Λ and C."""
    return frame, frame + q, frame + 2 * q, frame + q * (q + 2)


@routine
def _log_joint(layout: Layout, block: int, work: Work) -> Lanes:
    q, value = layout.n_effects, conditional(layout, block, work)
    for i in range(q):
        value -= 0.5 * work.effects[i] * dot(work.precision + i * q, work.effects, q)
    return value


@inlined
def _find_mode(layout: Layout, block: int, work: Work, frame: Strip) -> None:
    """Damped Newton steps from the frame's mode. Leaves the likelihood's gradient in h, and Λ."""
    q, effects, step = layout.n_effects, work.effects, work.step
    mode, gradient, curvature, _ = frame_parts(frame, q)
    copy(mode, q, effects)
    value = _log_joint(layout, block, work)
    for steps in range(_MOST_STEPS + 1):
        copy(work.d_effects, q, gradient)
        for j in range(q):
            effects[j] = mode[j] + _DIFFERENCE
            _log_joint(layout, block, work)
            effects[j] = mode[j]
            for i in range(q):
                curvature[j * q + i] = (gradient[i] - work.d_effects[i]) / _DIFFERENCE
        clip_to_semidefinite(curvature, q, work.matrix)
        factor_sum(curvature, work.precision, q, work.factor)
        for i in range(q):
            step[i] = gradient[i] - dot(work.precision + i * q, mode, q)
        solve_lower(work.factor, q, step)
        decrement = dot(step, step, q)
        if steps == _MOST_STEPS or not any_lane(decrement > _DECREMENT):
            return
        solve_upper(work.factor, q, step)
        # A subject who has arrived stays put, so that nobody's frame depends on their neighbours.
        length, floor = where(decrement > _DECREMENT, 1.0, 0.0), value - 1e-10 * abs(value)
        for _ in range(_MOST_HALVINGS):
            for i in range(q):
                effects[i] = where(length > 0.0, mode[i] + length * step[i], mode[i])
            value = _log_joint(layout, block, work)
            if all_lanes(where(value >= floor, 0.0, length) <= 0.0):
                break
            length = where(value >= floor, length, 0.5 * length)
        copy(effects, q, mode)


@inlined
def _couple(layout: Layout, block: int, work: Work, frame: Strip, n_rows: int) -> None:
    """Fill C, and turn the gradient in h into the intercept of a line in the slots."""
    q, couplings = layout.n_effects, layout.couplings
    mode, h, curvature, cross = frame_parts(frame, q)
    fill(cross, len(couplings), 0.0)
    for moved in range(-1, q):  # -1 is the mode itself
        copy(mode, q, work.effects)
        if moved >= 0:
            work.effects[moved] += _DIFFERENCE
        _log_joint(layout, block, work)
        fill(work.d_slots, layout.n_slots, 0.0)
        fill(work.d_fixed_eta, n_rows, 0.0)
        add_slot_derivatives(layout, block, work, splat(1.0))
        finish_slot_derivatives(layout, block, work)
        for k in range(len(couplings)):
            if moved < 0:
                cross[k] = work.d_slots[couplings[k, 0]]
            elif couplings[k, 1] == moved:
                cross[k] = (work.d_slots[couplings[k, 0]] - cross[k]) / _DIFFERENCE
    for i in range(q):
        h[i] += dot(curvature + i * q, mode, q)
    for k in range(len(couplings)):
        h[couplings[k, 1]] -= cross[k] * work.slots[couplings[k, 0]]


@kernel
def find_frames(
    layout: Layout,
    parameters: ParameterMap,
    lengths: Work,
    scratch: Floats,
    theta: Floats,
    first_block: int,
    last_block: int,
    frames: Floats,
) -> None:
    """Overwrite these blocks' frames with those at θ, starting from the modes that they hold."""
    work = carve(scratch, lengths)
    for i in range(parameters.size):
        work.theta[i] = theta[i]
    expand(parameters, work)
    for block in range(first_block, last_block):
        n_rows = prepare_block(layout, block, work)
        _find_mode(layout, block, work, strip(frames[block]))
        _couple(layout, block, work, strip(frames[block]), n_rows)
