"""Cumulative incidences, expected counts and state probabilities, at each draw of θ and the random effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointmodels.analysis.prediction.forms import DrawnForm
from jointmodels.analysis.prediction.readings import design_ahead
from jointmodels.analysis.prediction.sampling import Draws
from jointmodels.data.newcomers import Newcomers
from jointmodels.design.design import Design
from jointmodels.design.matrices import Columns
from jointmodels.engine.forecast.flows import Network, Room, follow_flows
from jointmodels.engine.lanes import WIDTH, Floats, lane_zeros
from jointmodels.posterior.hazards import BaselineTable, hazard_from_log
from jointmodels.posterior.time_steps import GAUSS, ROUGH, follow_up_span, share_between_steps, time_steps
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure

EVENT_FREE = "event_free"
_AGES = 256  # entries of a baseline's table over the fitted follow-up, even in the square root of time
_NO_AGES = np.zeros((0, 0, 2))


class Curves(NamedTuple):
    """One subject's, each (names, times, draws). Before the start of risk they keep their first values."""

    events: Floats
    states: Floats


def _ends_follow_up(structure: Structure) -> list[Event]:
    return [event for event in structure.events.values() if structure.is_terminal(event)]


def event_names(structure: Structure) -> list[str]:
    return [*structure.events, *[EVENT_FREE] * bool(_ends_follow_up(structure))]


def _final_state(event: Event) -> str:
    return event.states[1] if event.states else event.name


def _live_states(structure: Structure) -> list[str | None]:
    return list(dict.fromkeys(event.states[0] for event in structure.events.values() if event.states)) or [None]


def state_names(structure: Structure) -> list[str]:
    """A terminal event that is no transition is a state of its own."""
    live = [state for state in _live_states(structure) if state is not None]
    return list(dict.fromkeys([*live, *map(_final_state, _ends_follow_up(structure))])) if live else []


class Baselines:
    """The cumulative baseline hazards of clocks that restart, as the kernel's tables."""

    def __init__(self, design: Design, draws: Draws, last: float) -> None:
        self.span = follow_up_span(design)[1]
        self.first_table = dict[str, int]()
        tables = list[Floats]()
        resetting = [event for event in design.structure.events.values() if event.clock == "reset"]
        ages = self.span * (np.arange(int(self.place(last)) + 3 if resetting else 0) / _AGES) ** 2
        for event in resetting:
            self.first_table[event.name] = len(tables)
            for stratum in design.predictors[event.name].strata:
                baseline = BaselineTable(stratum.baseline, ages)
                form = DrawnForm(baseline.pieces, baseline.subject, draws.naturals)
                cumulative = baseline.cumulative(form(0, np.empty((0, len(draws.naturals)))))
                tables.append(cumulative.reshape(len(ages), -1, WIDTH).swapaxes(0, 1))
        self.tables = lane_zeros(len(tables), len(draws.naturals) // WIDTH, len(ages))
        for table, values in zip(self.tables, tables, strict=True):
            table[:] = values

    def place(self, age: Floats | float) -> Floats:
        """In a table. It is linear in age between entries."""
        exact = np.maximum(age, 0.0) / self.span * _AGES**2
        below = np.floor(np.sqrt(exact))
        return np.asarray(below + (exact - below**2) / (2 * below + 1))


class _Hazard:
    """One event's amounts in each step. If its clock restarts, they leave out its baseline."""

    def __init__(self, risks: "Risks", design: Design, event: Event, naturals: Floats) -> None:
        ahead = design.cohort.events[event.name]
        steps = risks.steps
        n = len(design.cohort.ids)
        self.episode = np.full(n, -1)
        self.zero = ahead.zero
        self.resets = event.clock == "reset"
        self.episode[ahead.subject] = np.arange(len(ahead.subject))
        rows = self.episode[steps.subject] >= 0
        episode = self.episode[steps.subject[rows]]
        predictor = design.predictors[event.name]
        trajectories = design.trajectories
        points = trajectories.event_points(event, episode, steps.node[rows] - ahead.zero[episode])
        self.table = np.full(n, -1)
        if self.resets:
            strata = Columns(predictor.encoder, points).matrix([stratum.indicator for stratum in predictor.strata])
            self.table[points.subject] = risks.baselines.first_table[event.name] + strata.argmax(axis=1)
            predictor = replace(predictor, strata=[])
        self.form = DrawnForm(trajectories.pieces(predictor, points), points.subject, naturals)
        self.weight = steps.weight[rows, None] * (steps.begin[rows] >= ahead.start[episode])[:, None]

    def amounts(self, subject: int, effects: Floats, needs_each_step: bool) -> Floats:
        weight = self.weight[self.form.rows(subject)].copy()
        amounts = hazard_from_log(self.form(subject, effects))
        amounts *= weight
        if needs_each_step:
            share_between_steps(amounts)
            share_between_steps(weight)
        return amounts / np.maximum(weight, np.finfo(float).tiny) if self.resets else amounts


class Risks:
    """For some subjects, at `times` (subjects, times). Given the random effects, events are independent until one
    ends follow-up, so the transitions and terminal events form one network, and every other event its own."""

    def __init__(
        self,
        design: Design,
        people: Newcomers,
        draws: Draws,
        baselines: Baselines,
        times: Floats,
        is_rough: bool = False,
    ) -> None:
        design = design_ahead(design, people, draws)
        self.structure = design.structure
        self.people = people
        self.baselines = baselines
        self.times = times
        begin = people.start.copy()
        level = ROUGH if is_rough else draws.time_level
        for episodes in people.ahead.values():
            np.minimum.at(begin, episodes.subject, episodes.start)
        self.steps = time_steps(design, begin, np.column_stack([people.start, times]), level)
        self.firsts = self.steps.subject.searchsorted(np.arange(len(begin) + 1))
        events = self.structure.events
        self.hazards = {name: _Hazard(self, design, event, draws.naturals) for name, event in events.items()}
        self.live = _live_states(self.structure)
        self.states = state_names(self.structure)
        self.most = {  # so that rounding cannot take a chance past 1
            name: np.inf if name in events and self.structure.can_repeat(events[name]) else 1.0
            for name in event_names(self.structure)
        }
        # A terminal event that is no transition can strike in any state.
        self.moves = [
            (event, self.live.index(source), self.live.index(target) if target in self.live else -1)
            for event in events.values()
            if event.kind == "terminal"
            for source, target in ([event.states] if event.states else [(state, "") for state in self.live])
        ]

    def _follow(
        self, subject: int, effects: Floats, moves: list[tuple[Event, int, int]], n_states: int, state: int
    ) -> tuple[Floats, Floats, Floats]:
        """The flows (moves, steps, draws), occupancy (states, steps + 1, draws) and mean survival (steps, draws)."""
        own = slice(*self.firsts[subject : subject + 2])
        n_draws = effects.shape[1]
        begin = self.steps.begin[own]
        end = self.steps.end[own]
        amounts = np.zeros((len(moves), len(end), n_draws))
        rows = np.zeros((len(moves), 3), np.int64)
        zero = None
        has_waves = np.zeros(n_states, dtype=np.int64)
        for k, (event, source, target) in enumerate(moves):
            hazard = self.hazards[event.name]
            rows[k] = source, target, hazard.table[subject]
            has_waves[source] |= hazard.table[subject] >= 0
            if hazard.episode[subject] >= 0:
                amounts[k] = hazard.amounts(subject, effects, len(self.hazards) > 1 or hazard.resets)
                if hazard.resets and source == state:
                    zero = hazard.zero[hazard.episode[subject]]
        ages: Floats = _NO_AGES
        first_age = 0.0
        if has_waves.any():
            arrivals = np.vstack([np.full(2, zero or 0.0), begin[:, None] + (end - begin)[:, None] * GAUSS])
            ages = self.baselines.place(end[:, None] - arrivals[:, None])
            first_age = float(self.baselines.place(begin[0] - arrivals[0, 0]))
        network = Network(rows, has_waves, state, self.baselines.tables, ages, first_age)
        n_waves = len(end) + 1
        flows = np.empty_like(amounts)
        lengths = Room(n_states * n_waves, len(moves) * n_waves, len(moves), n_states, n_states, n_states, n_states**2)
        occupancy = np.empty((n_states, n_waves, n_draws))
        alive = np.zeros((len(end), n_draws))
        arrays = amounts, flows, occupancy, alive
        in_lanes = (each.reshape(*each.shape[:-1], n_draws // WIDTH, WIDTH) for each in arrays)
        follow_flows(network, lengths, lane_zeros(sum(lengths)), *in_lanes)
        return flows, occupancy, alive

    def curves(self, subject: int, effects: Floats) -> Curves:
        """From the subject's `effects` (q, draws). The names are `event_names` and `state_names`."""
        end = self.steps.end[slice(*self.firsts[subject : subject + 2])]
        events = self.structure.events
        is_counted = ((end <= self.times[subject, :, None]) & (end > self.people.start[subject])).astype(float)
        state = self.live.index(self.people.state[subject])
        flows, occupancy, alive = self._follow(subject, effects, self.moves, len(self.live), state)
        totals = dict.fromkeys(events, np.zeros((len(is_counted), effects.shape[1])))
        for (event, _, _), flow in zip(self.moves, flows, strict=True):
            totals[event.name] = totals[event.name] + is_counted @ flow
        for event in events.values():
            if event.kind == "recurrent":
                flows, _, _ = self._follow(subject, effects, [(event, 0, 0)], 1, 0)
                totals[event.name] = is_counted @ (flows[0] * alive)
            elif event.kind == "nonterminal":
                # Its first occurrence competes with the end of follow-up, in every state.
                own = [(event, source, -1) for source in range(len(self.live))]
                flows, _, _ = self._follow(subject, effects, own + self.moves, len(self.live), state)
                totals[event.name] = is_counted @ flows[: len(own)].sum(axis=0)
            if event.kind != "terminal":
                has_happened = self.hazards[event.name].episode[subject] < 0
                totals[event.name] = totals[event.name] + has_happened

        living = occupancy[:, end.searchsorted(self.times[subject], side="right")]
        states = np.zeros((len(self.states), *living.shape[1:]))
        if self.states:
            states[: len(living)] = living
            for event in _ends_follow_up(self.structure):
                states[self.states.index(_final_state(event))] += totals[event.name]
        totals[EVENT_FREE] = living.sum(axis=0)
        return Curves(
            np.array([np.minimum(totals[name], most) for name, most in self.most.items()]), states.clip(max=1)
        )
