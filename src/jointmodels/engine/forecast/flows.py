"""One subject's flows between states, step by step in time. Here each lane is a draw.

A move's `amount` is its cumulative hazard over a step, within which rates are constant. If its clock restarts,
the amount is only what multiplies its baseline, and those in its source state are kept apart by the step in which
they arrived: these *waves* solve the renewal equations. Wave 0 is there from the start.
"""

from typing import NamedTuple

from jointmodels.engine.jit import inlined, kernel
from jointmodels.engine.lanes import Floats, Integers, Lanes, Strip, any_lane, carve, splat, strip, where
from jointmodels.engine.linalg import fill
from jointmodels.engine.special import exp, one_minus_exp

SOURCE, TARGET, TABLE = range(3)
_MOST_AMOUNT = 1e6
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
    matrix: Strip  # (states, states)


@inlined
def _looked_up(table: Strip, place: float) -> Lanes:
    below = int(place)
    return table[below] + (place - below) * (table[below + 1] - table[below])


@inlined
def _fill_rates(network: Network, room: Room, amounts: Floats, block: int, step: int, state: int, wave: int) -> Lanes:
    """Of the moves from a state, and their total. Those who arrive within the step have half of it left."""
    total, n_waves = splat(_TINY), amounts.shape[1] + 1
    for move in range(len(network.moves)):
        if network.moves[move, SOURCE] == state:
            rate = strip(amounts[move, step])[block]
            if network.moves[move, TABLE] >= 0:
                table, at = strip(network.tables[network.moves[move, TABLE], block]), move * n_waves + wave
                now = _looked_up(table, network.ages[wave, step, 0]) + _looked_up(table, network.ages[wave, step, 1])
                rate *= now if wave > step else 0.5 * now - room.reached[at]
                room.reached[at] = 0.5 * now
            room.rates[move] = where(rate < _MOST_AMOUNT, where(rate > 0.0, rate, 0.0), _MOST_AMOUNT)
            total += room.rates[move]
    return total


@inlined
def _depart(network: Network, room: Room, amounts: Floats, block: int, step: int, flows: Floats) -> None:
    """The first moves of those who were there when the step began."""
    n_waves = amounts.shape[1] + 1
    for state in range(len(network.has_waves)):
        for wave in range(step + 1 if network.has_waves[state] else 1):
            mass = room.mass[state * n_waves + wave]
            if any_lane(mass > 0.0):
                total = _fill_rates(network, room, amounts, block, step, state, wave)
                kept = exp(-total)
                room.mass[state * n_waves + wave] = mass * kept
                leaving = mass * where(total < 1e-6, 1.0 - 0.5 * total, (1.0 - kept) / total)
                for move in range(len(network.moves)):
                    if network.moves[move, SOURCE] == state:
                        strip(flows[move, step])[block] += leaving * room.rates[move]


@inlined
def _solve(matrix: Strip, n: int, x: Strip) -> None:
    """The diagonal dominates, so no pivoting is needed."""
    for i in range(n):
        for row in range(n):
            if row != i:
                factor = matrix[row * n + i] / matrix[i * n + i]
                x[row] -= factor * x[i]
                for column in range(i, n):
                    matrix[row * n + column] -= factor * matrix[i * n + column]
    for i in range(n):
        x[i] /= matrix[i * n + i]


@inlined
def _arrive(network: Network, room: Room, amounts: Floats, block: int, step: int, flows: Floats) -> None:
    """Arrivals are spread evenly over the step, and may move on within it any number of times."""
    moves, n, n_waves = network.moves, len(network.has_waves), amounts.shape[1] + 1
    fill(room.arrivals, n, 0.0)
    fill(room.matrix, n * n, 0.0)
    for state in range(n):
        total = _fill_rates(network, room, amounts, block, step, state, step + 1)
        room.stays[state] = one_minus_exp(total) / total
        room.matrix[state * n + state] += 1.0
        for move in range(len(moves)):
            if moves[move, SOURCE] == state:
                room.rates[move] *= (1.0 - room.stays[state]) / total
                if moves[move, TARGET] >= 0:
                    room.arrivals[moves[move, TARGET]] += strip(flows[move, step])[block]
                    room.matrix[moves[move, TARGET] * n + state] -= room.rates[move]
    _solve(room.matrix, n, room.arrivals)
    for move in range(len(moves)):
        strip(flows[move, step])[block] += room.arrivals[moves[move, SOURCE]] * room.rates[move]
    for state in range(n):
        room.mass[state * n_waves + network.has_waves[state] * (step + 1)] += room.arrivals[state] * room.stays[state]


@kernel
def follow_flows(
    network: Network, lengths: Room, scratch: Floats, amounts: Floats, flows: Floats, occupancy: Floats
) -> None:
    """From `amounts` (moves, steps, blocks, WIDTH), fill `flows` likewise with the expected number of each move.

    `occupancy` (states, steps + 1, blocks, WIDTH) gets the chance of each state at the start and after each step.
    """
    room, moves, n_states, n_waves = carve(scratch, lengths), network.moves, len(occupancy), occupancy.shape[1]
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
                _depart(network, room, amounts, block, step, flows)
                if can_arrive:
                    _arrive(network, room, amounts, block, step, flows)
            for state in range(n_states):
                there = splat(0.0)
                for wave in range(step + 2 if network.has_waves[state] else 1):
                    there += room.mass[state * n_waves + wave]
                strip(occupancy[state, step + 1])[block] = there
