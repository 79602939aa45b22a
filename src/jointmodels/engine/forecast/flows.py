"""One subject's flows between states, step by step in time. Here each lane is a draw.

A move's `amount` is its cumulative hazard over a step, within which rates are constant. If its clock restarts,
the amount is only what multiplies its baseline, and those in its source state are kept apart by the step in which
they arrived: these *waves* solve the renewal equations. Wave 0 is there from the start.
"""

from typing import NamedTuple

from jointmodels.engine.jit import inlined, kernel
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, any_lane, carve, greatest, splat, strip, where
from jointmodels.engine.linalg import dot, fill
from jointmodels.engine.special import exp, one_minus_exp

SOURCE, TARGET, TABLE = range(3)
_MOST_AMOUNT = 1e280  # Any lower limit would make unequal hazards compete as equals.
_MOST_PARTS = 64.0
_TINY = 1e-300


class Network(NamedTuple):
    moves: Integers  # (moves, 3): source; target, or -1 if it is absorbing; table of its baseline, or -1
    has_waves: Integers  # for each state that is not absorbing
    first_state: int
    tables: Floats  # (tables, blocks, ages, WIDTH): cumulative baseline hazards
    ages: Floats  # (waves, steps, 2): two places in a table that stand for a wave's ages at the end of a step
    first_age: float  # wave 0's place at the start


class Room(NamedTuple):
    mass: Strip  # (states, waves)
    reached: Strip  # (moves, waves): the cumulative baseline so far
    rates: Strip  # (moves,)
    arrivals: Strip  # (states,)
    stays: Strip  # (states,)
    spells: Strip  # (states,): an arrival's mean stay, as a share of the part
    matrix: Strip  # (states, states)


class Moment(NamedTuple):
    """One part of a step, for a block of draws. Most steps have a single part."""

    block: int
    step: int
    share: float  # of the step
    ends_step: bool


@inlined
def _looked_up(table: Strip, place: float) -> Lanes:
    below = int(place)
    return table[below] + (place - below) * (table[below + 1] - table[below])


@inlined
def _fill_rates(network: Network, room: Room, amounts: Floats, at: Moment, state: int, wave: int) -> Lanes:
    """Of the moves from a state, and their total. Those who arrive within the step have half of it left."""
    block = at.block
    step = at.step
    total = splat(_TINY)
    n_waves = amounts.shape[1] + 1
    for move in range(len(network.moves)):
        if network.moves[move, SOURCE] == state:
            rate = strip(amounts[move, step])[block] * at.share
            if network.moves[move, TABLE] >= 0:
                table = strip(network.tables[network.moves[move, TABLE], block])
                own = move * n_waves + wave
                now = _looked_up(table, network.ages[wave, step, 0]) + _looked_up(table, network.ages[wave, step, 1])
                rate *= now if wave > step else 0.5 * now - room.reached[own]
                if at.ends_step:
                    room.reached[own] = 0.5 * now
            room.rates[move] = where(rate < _MOST_AMOUNT, where(rate > 0.0, rate, 0.0), _MOST_AMOUNT)
            total += room.rates[move]
    return total


@inlined
def _count_parts(network: Network, room: Room, amounts: Floats, block: int, step: int) -> int:
    """Under a large hazard, arrivals come early in a step and not evenly. Cutting it into parts keeps that close."""
    n_states = len(network.has_waves)
    if n_states == 1:
        return 1
    whole = Moment(block, step, 1.0, False)
    largest = 0.0
    for state in range(n_states):
        for wave in (0, step + 1):  # the oldest and the youngest
            largest = max(largest, greatest(_fill_rates(network, room, amounts, whole, state, wave)))
    return 1 if largest <= 1.0 else int(min(4.0 * largest, _MOST_PARTS))


@inlined
def _depart(network: Network, room: Room, amounts: Floats, at: Moment, flows: Floats) -> Lanes:
    """The first moves of those who were there when the part began. Returns the share of it spent before them."""
    moves = network.moves
    n_waves = amounts.shape[1] + 1
    spent = splat(0.0)
    fill(room.arrivals, len(network.has_waves), 0.0)
    for state in range(len(network.has_waves)):
        for wave in range(at.step + 2 if network.has_waves[state] else 1):
            mass = room.mass[state * n_waves + wave]
            if any_lane(mass > 0.0):
                total = _fill_rates(network, room, amounts, at, state, wave)
                kept = exp(-total)
                room.mass[state * n_waves + wave] = mass * kept
                leaving = mass * where(total < 1e-6, 1.0 - 0.5 * total, (1.0 - kept) / total)
                spent += leaving
                for move in range(len(moves)):
                    if moves[move, SOURCE] == state:
                        flow = leaving * room.rates[move]
                        strip(flows[move, at.step])[at.block] += flow
                        if moves[move, TARGET] >= 0:
                            room.arrivals[moves[move, TARGET]] += flow
    return spent


@inlined
def _count_arrivals(chances: Strip, n: int, arrivals: Strip) -> None:
    """Turn first arrivals in each state into all arrivals, by eliminating one state at a time.

    `chances[j * n + i]` is that of moving on from i to j, and the diagonal that of reaching no state again.
    Nothing is subtracted, so the result holds even when a return is certain to within rounding.
    """
    for k in range(n):
        ending = chances[k * n + k]
        no_return = ending
        for j in range(k + 1, n):
            no_return += chances[j * n + k]
        chances[k * n + k] = no_return
        for i in range(k + 1, n):
            arrivals[i] += arrivals[k] * (chances[i * n + k] / no_return)
            for j in range(k + 1, n):
                onward = ending if j == i else chances[j * n + k]
                chances[j * n + i] += chances[k * n + i] * (onward / no_return)
    for k in range(n - 1, -1, -1):
        for i in range(k + 1, n):
            arrivals[k] += chances[k * n + i] * arrivals[i]
        arrivals[k] /= chances[k * n + k]


@inlined
def _arrive(network: Network, room: Room, amounts: Floats, at: Moment, flows: Floats) -> Lanes:
    """Arrivals are spread evenly over the part, and may move on within it any number of times.

    Returns the share of the part that they spend in the states.
    """
    moves = network.moves
    n = len(network.has_waves)
    n_waves = amounts.shape[1] + 1
    fill(room.matrix, n * n, 0.0)
    for state in range(n):
        total = _fill_rates(network, room, amounts, at, state, at.step + 1)
        room.stays[state] = one_minus_exp(total) / total
        room.spells[state] = where(total < 1e-6, 0.5 - total / 6.0, (1.0 - room.stays[state]) / total)
        room.matrix[state * n + state] = room.stays[state]
        for move in range(len(moves)):
            if moves[move, SOURCE] == state:
                room.rates[move] *= room.spells[state]
                if moves[move, TARGET] < 0:
                    room.matrix[state * n + state] += room.rates[move]
                elif moves[move, TARGET] != state:
                    room.matrix[moves[move, TARGET] * n + state] += room.rates[move]
    _count_arrivals(room.matrix, n, room.arrivals)
    for move in range(len(moves)):
        strip(flows[move, at.step])[at.block] += room.arrivals[moves[move, SOURCE]] * room.rates[move]
    for state in range(n):
        wave = network.has_waves[state] * (at.step + 1)
        room.mass[state * n_waves + wave] += room.arrivals[state] * room.stays[state]
    return dot(room.arrivals, room.spells, n)


@kernel
def follow_flows(
    network: Network, lengths: Room, scratch: Floats, amounts: Floats, flows: Floats, occupancy: Floats, alive: Floats
) -> None:
    """From `amounts` (moves, steps, blocks, WIDTH), fill `flows` likewise with the expected number of each move.

    `occupancy` (states, steps + 1, blocks, WIDTH) gets the chance of each state at the start and after each step.
    `alive` (steps, blocks, WIDTH) starts at zero, and gets the mean chance of being in any state during each step.
    """
    room = carve(scratch, lengths)
    moves = network.moves
    n_states = len(occupancy)
    n_waves = occupancy.shape[1]
    can_arrive = False
    for move in range(len(moves)):
        can_arrive |= moves[move, TARGET] >= 0
    for block in range(amounts.shape[2]):
        fill(room.mass, n_states * n_waves, 0.0)
        room.mass[network.first_state * n_waves] = 1.0
        for move in range(len(moves)):
            if moves[move, TABLE] >= 0:
                table = strip(network.tables[moves[move, TABLE], block])
                room.reached[move * n_waves] = _looked_up(table, network.first_age)
        for step in range(-1, n_waves - 1):
            if step >= 0:
                for move in range(len(moves)):
                    strip(flows[move, step])[block] = 0.0
                n_parts = _count_parts(network, room, amounts, block, step)
                for part in range(n_parts):
                    at = Moment(block, step, 1.0 / n_parts, part == n_parts - 1)
                    spent = _depart(network, room, amounts, at, flows)
                    if can_arrive:
                        spent += _arrive(network, room, amounts, at, flows)
                    strip(alive[step])[block] += at.share * spent
            for state in range(n_states):
                there = splat(0.0)
                for wave in range(step + 2 if network.has_waves[state] else 1):
                    there += room.mass[state * n_waves + wave]
                strip(occupancy[state, step + 1])[block] = there
