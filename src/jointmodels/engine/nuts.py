"""One transition of the No-U-Turn sampler, with multinomial selection and a unit metric.

The tree is built without recursion: a leaf closes one subtree for each trailing 1 in its index.
"""

import math

from jointmodels.engine.jit import inlined, kernel
from jointmodels.engine.joint import Buffers, Joint, log_joint
from jointmodels.engine.lanes import Floats, Strip, splat, strip, total
from jointmodels.engine.linalg import copy, dot, fill

MOST_DEPTH = 9
N_UNIFORMS = 2**MOST_DEPTH + 2 * MOST_DEPTH
_DIVERGENT = 100.0  # an error in energy

# Rows of the state. A point is a position and a gradient; an end also has a momentum.
CURRENT = 0
_CANDIDATE = 2
_BACK = 4
_FRONT = 7
_SUM = 10
_SUBTREE_SUM = 11
_OPEN = 12
STATE_ROWS = _OPEN + 2 * MOST_DEPTH
# Entries of the record.
LOG_DENSITY, ACCEPTANCE, STEPS, DIVERGED, ENERGY = range(5)


@inlined
def _add(weight: float, source: Strip, n: int, target: Strip) -> None:
    for i in range(n):
        target[i] += weight * source[i]


@inlined
def _has_turned(first: Strip, last: Strip, sum_after: Strip, sum_before: Strip, n: int) -> bool:
    """Whether the momentum at either end points back along the sum of those between."""
    along_first = splat(0.0)
    along_last = splat(0.0)
    for i in range(n):
        span = sum_after[i] - sum_before[i] - 0.5 * (first[i] + last[i])
        along_first += span * first[i]
        along_last += span * last[i]
    return bool(total(along_first) <= 0.0 or total(along_last) <= 0.0)


@inlined
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@kernel
def transition(
    joint: Joint, buffers: Buffers, state: Floats, momentum: Floats, uniforms: Floats, step: float, record: Floats
) -> None:
    """Move the CURRENT point. With a step of zero, only fill its gradient and log density."""
    n = state.shape[1]
    current = strip(state[CURRENT])
    candidate = strip(state[_CANDIDATE])
    summed = strip(state[_SUM])
    back = strip(state[_BACK])
    front = strip(state[_FRONT])
    subtree_sum = strip(state[_SUBTREE_SUM])
    for end in (back, front):
        copy(current, 2 * n, end)
        copy(strip(momentum), n, end + 2 * n)
    copy(strip(momentum), n, summed)
    energy = 0.5 * total(dot(summed, summed, n)) - record[LOG_DENSITY]
    record[ACCEPTANCE] = 0.0
    record[STEPS] = 0.0
    record[DIVERGED] = 0.0
    record[ENERGY] = energy
    log_weight = 0.0
    used = 0
    for depth in range(MOST_DEPTH):
        forward = uniforms[2**MOST_DEPTH + 2 * depth] < 0.5
        position, signed_step = (front, step) if forward else (back, -step)
        gradient = position + n
        velocity = position + 2 * n
        subtree_log_weight = -math.inf
        candidate_density = 0.0
        n_open = 0
        fill(subtree_sum, n, 0.0)
        for leaf in range(2**depth):
            _add(0.5 * signed_step, gradient, n, velocity)
            _add(signed_step, velocity, n, position)
            density = log_joint(joint, buffers, position, gradient)
            if step == 0.0:
                copy(gradient, n, current + n)
                record[LOG_DENSITY] = density
                return
            _add(0.5 * signed_step, gradient, n, velocity)
            gain = energy + density - 0.5 * total(dot(velocity, velocity, n))
            record[STEPS] += 1.0
            if not -_DIVERGENT < gain < math.inf:
                record[DIVERGED] = 1.0
                return
            record[ACCEPTANCE] += math.exp(min(gain, 0.0))
            subtree_log_weight = _log_add(subtree_log_weight, gain)
            if uniforms[used] < math.exp(gain - subtree_log_weight):
                copy(position, 2 * n, candidate)
                candidate_density = density
            used += 1
            if leaf % 2 == 0:  # it opens subtrees: keep its momentum, and the sum before it
                copy(velocity, n, strip(state[_OPEN + 2 * n_open]))
                copy(subtree_sum, n, strip(state[_OPEN + 2 * n_open + 1]))
                n_open += 1
            _add(1.0, velocity, n, subtree_sum)
            closing = leaf
            while closing % 2:
                opened = strip(state[_OPEN + 2 * (n_open - 1)])
                if _has_turned(opened, velocity, subtree_sum, opened + n, n):
                    return
                closing //= 2
                n_open -= closing % 2
        if uniforms[2**MOST_DEPTH + 2 * depth + 1] < math.exp(subtree_log_weight - log_weight):
            copy(candidate, 2 * n, current)
            record[LOG_DENSITY] = candidate_density
        log_weight = _log_add(log_weight, subtree_log_weight)
        _add(1.0, subtree_sum, n, summed)
        fill(subtree_sum, n, 0.0)
        if _has_turned(back + 2 * n, front + 2 * n, summed, subtree_sum, n):
            return
