"""Each subject's frame: a Gaussian stand-in for their likelihood, which follows θ.

It is the change of variables in equation (3) of docs/methods.md.

Random effects reach a part only through its columns' multipliers, slot + A b. The stand-in is a quadratic
in those, with curvature W and a pull that is linear in the part's slots. So for the random effects

    Λ = A'WA    and    h = A' pull,

which follow an association as it grows or changes sign. Gaussian rows' stand-in also follows 1 / sigma²,
which makes it exact. A frame is a change of variables: an error in it
costs nodes, and biases nothing. Second derivatives come from differencing first ones.
"""

import math

from jointmodels.engine.densities import Density
from jointmodels.engine.jit import inlined, kernel, routine
from jointmodels.engine.lanes import Floats, Lanes, Mask, Strip, all_lanes, any_lane, carve, splat, sqrt, strip, where
from jointmodels.engine.layout import PART_FIELDS as P
from jointmodels.engine.layout import Layout, ParameterMap, Work
from jointmodels.engine.linalg import clip_to_semidefinite, copy, dot, factor_sum, fill, solve_lower, solve_upper
from jointmodels.engine.parameters import expand
from jointmodels.engine.rows import add_slot_derivatives, conditional, finish_slot_derivatives, prepare_block

_DIFFERENCE = 1e-5
_DECREMENT = 1e-9
_MOST_STEPS = 100
_MOST_HALVINGS = 40
_FAR = 1e6  # a Newton decrement beyond which the step's length means little
_MOST_DOUBLINGS = 60


@inlined
def _stand_in(layout: Layout, part: int, frame: Strip) -> tuple[int, int, int, Strip, Strip]:
    """A part's first slot, its numbers of random columns and of slots, and the pull's intercepts and slopes.

    The slopes have a row for each random column, which begins with -W.
    """
    n_random = layout.parts[part, P.RANDOM_COLUMNS]
    intercepts = frame + layout.parts[part, P.FRAME]
    return (
        layout.parts[part, P.FIRST_SLOT],
        n_random,
        layout.parts[part, P.SLOTS],
        intercepts,
        intercepts + n_random,
    )


@inlined
def _sigma_slot(layout: Layout, part: int) -> int:
    """Or -1, unless its rows are Gaussian with one sigma."""
    if layout.parts[part, P.DENSITY] != Density.GAUSSIAN or layout.parts[part, P.FORMULAS]:
        return -1
    return int(layout.parts[part, P.FIRST_SLOT] + layout.parts[part, P.COLUMNS])


@inlined
def _strength(work: Work, sigma_slot: int) -> Lanes:
    """What multiplies a part's stand-in."""
    if sigma_slot < 0:
        return splat(1.0)
    return 1.0 / (work.slots[sigma_slot] * work.slots[sigma_slot])


@routine
def enter_frame(layout: Layout, work: Work, frame: Strip) -> Lanes:
    """Fill R and the centre a, so that b = R⁻ᵀ (a + z). Returns log det R."""
    q = layout.n_effects
    loadings = layout.loadings
    weights = work.slots + layout.first_loading_slot
    fill(work.matrix, q * q, 0.0)
    fill(work.centre, q, 0.0)
    for part in range(len(layout.parts)):
        first, n_random, n_slots, intercepts, slopes = _stand_in(layout, part, frame)
        for c in range(n_random):
            work.pulls[first + c] = intercepts[c] + dot(slopes + c * n_slots, work.slots + first, n_slots)
        start = layout.parts[part, P.FIRST_LOADING]
        strength = _strength(work, _sigma_slot(layout, part))
        for k in range(start, start + layout.parts[part, P.LOADINGS]):
            column = loadings[k, 0]
            effect = loadings[k, 1]
            weight = strength * weights[k]
            work.centre[effect] += weight * work.pulls[column]
            row = slopes + ((column - first) * n_slots - first)
            for other in range(start, start + layout.parts[part, P.LOADINGS]):
                if loadings[other, 1] <= effect:
                    work.matrix[effect * q + loadings[other, 1]] -= weight * row[loadings[other, 0]] * weights[other]
    log_determinant = factor_sum(work.matrix, work.precision, q, work.factor)
    solve_lower(work.factor, q, work.centre)
    return log_determinant


@routine
def pull_back_frame(layout: Layout, work: Work, frame: Strip, d_h: Strip, d_curvature: Strip) -> None:
    """Add to `d_slots` what comes through h and Λ. Reads the lower triangle of the derivative in Λ."""
    q = layout.n_effects
    loadings = layout.loadings
    weights = work.slots + layout.first_loading_slot
    d_weights = work.d_slots + layout.first_loading_slot
    for part in range(len(layout.parts)):
        first, n_random, n_slots, _, slopes = _stand_in(layout, part, frame)
        d_pulls = work.d_multipliers + first
        start = layout.parts[part, P.FIRST_LOADING]
        fill(d_pulls, n_random, 0.0)
        sigma_slot = _sigma_slot(layout, part)
        strength = _strength(work, sigma_slot)
        d_strength = splat(0.0)
        for k in range(start, start + layout.parts[part, P.LOADINGS]):
            column = loadings[k, 0]
            effect = loadings[k, 1]
            d_pulls[column - first] += strength * weights[k] * d_h[effect]
            row = slopes + ((column - first) * n_slots - first)
            bend = splat(0.0)
            for other in range(start, start + layout.parts[part, P.LOADINGS]):
                entry = max(effect, loadings[other, 1]) * q + min(effect, loadings[other, 1])
                bend += d_curvature[entry] * row[loadings[other, 0]] * weights[other]
            d_weights[k] += strength * (d_h[effect] * work.pulls[column] - 2.0 * bend)
            d_strength += weights[k] * (d_h[effect] * work.pulls[column] - bend)
        if sigma_slot >= 0:
            work.d_slots[sigma_slot] -= 2.0 * d_strength * strength / work.slots[sigma_slot]
        for c in range(n_random):
            for slot in range(n_slots):
                work.d_slots[first + slot] += slopes[c * n_slots + slot] * d_pulls[c]


@routine
def _log_joint(layout: Layout, block: int, work: Work, n_rows: int) -> Lanes:
    """At `work.effects`. Fills the likelihood's derivatives in the slots."""
    q = layout.n_effects
    value = conditional(layout, block, work)
    fill(work.d_slots, layout.n_slots, 0.0)
    fill(work.d_fixed_eta, n_rows, 0.0)
    add_slot_derivatives(layout, block, work, splat(1.0))
    finish_slot_derivatives(layout, block, work)
    for i in range(q):
        value -= 0.5 * work.effects[i] * dot(work.precision + i * q, work.effects, q)
    return value


@inlined
def _fit_stand_in(layout: Layout, block: int, work: Work, n_rows: int, frame: Strip) -> None:
    """At the point of the last `_log_joint`. Parts are independent, so each difference moves a column of every one."""
    copy(work.d_slots, layout.first_loading_slot, work.base_slopes)
    copy(work.slots, layout.first_loading_slot, work.base_slots)
    copy(work.multipliers, layout.first_loading_slot, work.pulls)
    for c in range(layout.most_random_columns):
        for part in range(len(layout.parts)):
            if c < layout.parts[part, P.RANDOM_COLUMNS]:
                column = layout.parts[part, P.FIRST_SLOT] + c
                work.slots[column] += _DIFFERENCE * layout.units[column]
        _log_joint(layout, block, work, n_rows)
        for part in range(len(layout.parts)):
            first, n_random, n_slots, _, slopes = _stand_in(layout, part, frame)
            if c < n_random:
                per_unit = 1.0 / (work.slots[first + c] - work.base_slots[first + c])
                work.slots[first + c] = work.base_slots[first + c]
                for slot in range(n_slots):
                    slopes[c * n_slots + slot] = (
                        work.d_slots[first + slot] - work.base_slopes[first + slot]
                    ) * per_unit
    for part in range(len(layout.parts)):
        first, n_random, n_slots, intercepts, slopes = _stand_in(layout, part, frame)
        for c in range(n_random):
            for other in range(n_random):
                work.matrix[c * n_random + other] = -slopes[c * n_slots + other]
        clip_to_semidefinite(work.matrix, n_random, work.factor)
        sigma_slot = _sigma_slot(layout, part)
        per_strength = 1.0 / _strength(work, sigma_slot)
        for c in range(n_random):
            intercepts[c] = work.base_slopes[first + c] + dot(work.matrix + c * n_random, work.pulls + first, n_random)
            for slot in range(n_slots):
                if slot < n_random:
                    slopes[c * n_slots + slot] = -work.matrix[c * n_random + slot]
                elif first + slot == sigma_slot:
                    slopes[c * n_slots + slot] = 0.0
                else:
                    intercepts[c] -= slopes[c * n_slots + slot] * work.slots[first + slot]
                slopes[c * n_slots + slot] *= per_strength
            intercepts[c] *= per_strength


@routine
def _best_length(layout: Layout, block: int, work: Work, n_rows: int, mode: Strip, is_far: Mask) -> Lanes:
    """Of `work.step`: the best power of two for subjects who are far from their peak, and 1 for the others.

    Under a huge hazard, Newton's step lowers the log hazard by only 1. Where `exp` saturates there is no curvature,
    and the step is absurdly long instead. So the search begins within one SD of the random effects.
    """
    q = layout.n_effects
    step = work.step
    square = splat(0.0)
    for i in range(q):
        square += step[i] * dot(work.precision + i * q, step, q)
    size = where(is_far, sqrt(square), 0.0)
    length = splat(1.0)
    while any_lane(length * size > 1.0):
        length = where(length * size > 1.0, 0.5 * length, length)

    best_length = length
    best_value = splat(-math.inf)
    length = where(is_far, length, 0.0)  # A length of zero marks a search that is over.
    for _ in range(_MOST_DOUBLINGS):
        for i in range(q):
            work.effects[i] = mode[i] + length * step[i]
        value = where(length > 0.0, _log_joint(layout, block, work, n_rows), -math.inf)
        best_length = where(value > best_value, length, best_length)
        best_value = where(value > best_value, value, best_value)
        # A tie goes on, because a saturated hazard is flat.
        length = where(value >= best_value, 2.0 * length, 0.0)
        if not any_lane(length > 0.0):
            break
    return best_length


@inlined
def find_mode(layout: Layout, block: int, work: Work, frame: Strip) -> None:
    """Damped Newton steps, from the mode at the head of the frame to the peak of each new stand-in."""
    q = layout.n_effects
    mode = frame
    effects = work.effects
    step = work.step
    n_rows = prepare_block(layout, block, work)
    # Under a steep hazard, a new θ can put the old mode where nobody could have survived.
    fill(effects, q, 0.0)
    at_zero = _log_joint(layout, block, work, n_rows)
    copy(mode, q, effects)
    value = _log_joint(layout, block, work, n_rows)
    if not all_lanes(value >= at_zero):
        for i in range(q):
            mode[i] = effects[i] = where(value >= at_zero, mode[i], 0.0)
        value = _log_joint(layout, block, work, n_rows)
    for steps in range(_MOST_STEPS + 1):
        for i in range(q):
            step[i] = work.d_effects[i] - dot(work.precision + i * q, mode, q)
        _fit_stand_in(layout, block, work, n_rows, frame)
        enter_frame(layout, work, frame)
        solve_lower(work.factor, q, step)
        decrement = dot(step, step, q)
        if steps == _MOST_STEPS or not any_lane(decrement > _DECREMENT):
            return
        solve_upper(work.factor, q, step)
        # A subject who has arrived stays put, so that nobody's frame depends on their neighbours.
        length = where(decrement > _DECREMENT, 1.0, 0.0)
        floor = value - 1e-10 * abs(value)
        if any_lane(decrement > _FAR):
            length *= _best_length(layout, block, work, n_rows, mode, decrement > _FAR)
        for _ in range(_MOST_HALVINGS):
            for i in range(q):
                effects[i] = where(length > 0.0, mode[i] + length * step[i], mode[i])
            value = _log_joint(layout, block, work, n_rows)
            if all_lanes(where(value >= floor, 0.0, length) <= 0.0):
                break
            length = where(value >= floor, length, 0.5 * length)
        copy(effects, q, mode)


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
        find_mode(layout, block, work, strip(frames[block]))
