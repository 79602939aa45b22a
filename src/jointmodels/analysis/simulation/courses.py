"""What happens to each subject: random effects, and then events, which are independent given those."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from jointmodels.analysis.simulation.study import Study
from jointmodels.analysis.simulation.truth import Truth
from jointmodels.data.columns import Indices
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import FollowUp
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.posterior.event_times import PiecewiseHazard, first_event_times
from jointmodels.posterior.hazards import Hazard
from jointmodels.spec.outcomes import Event

_MOST_EVENTS = 1_000  # for one subject
_BATCHES = 500
_TRIES = 20


class Occurrences(NamedTuple):
    subject: Indices
    time: Floats


class Courses(NamedTuple):
    end: Floats  # of each subject's follow-up
    events: dict[str, Occurrences]


def _occurrences(rounds: list[Floats], end: Floats) -> Occurrences:
    """`rounds` have a time, or infinity, for each subject."""
    times = np.array(rounds).T
    happened = times <= end[:, None]
    return Occurrences(np.nonzero(happened)[0], times[happened])


def draw_effects(study: Study, truth: Truth, rng: Generator) -> Floats:
    """Those who enter late have survived until then, so a draw is kept with the chance of that."""
    cohort = study.cohort
    q = len(truth.root)
    effects = rng.normal(size=(len(cohort.ids), q)) @ truth.root.T
    late = []
    for name, event in study.structure.events.items():
        episodes = cohort.events[name]
        rows = episodes.late_entries(cohort.origins)
        if event.states:
            source = event.states[0]
            rows = rows[
                (study.cohort.first_state[episodes.subject[rows]] == source) & (not study.structure.is_entered(source))
            ]
        if len(rows):
            points = truth.trajectories.event_points(event, rows, episodes.start[rows])
            if any(piece.is_random for piece in truth.trajectories.pieces(truth.trajectories.predictors[name], points)):
                hazard = Hazard(truth.trajectories, truth.naturals, study.structure, event, episodes)
                late.append((hazard, episodes, rows))
    waiting = np.unique(np.concatenate([np.empty(0, dtype=np.intp), *(each.subject[rows] for _, each, rows in late)]))
    for _ in range(_BATCHES):
        if not len(waiting):
            return effects
        before_entry = []
        for hazard, episodes, rows in late:
            if len(rows := rows[np.isin(episodes.subject[rows], waiting)]):
                origin = np.maximum(cohort.origins[episodes.subject[rows]], 0.0)
                before_entry.append((episodes.subject[rows], hazard.cumulative(rows, origin, episodes.start[rows])))
        for _ in range(_TRIES):
            total = sum(np.bincount(who, cumulative(effects), len(effects)) for who, cumulative in before_entry)
            waiting = waiting[rng.exponential(size=len(waiting)) < np.asarray(total)[waiting]]
            effects[waiting] = rng.normal(size=(len(waiting), q)) @ truth.root.T
    if not len(waiting):
        return effects
    raise ModelError(
        f"At these parameters, there is almost no chance of surviving to entry for {name_ids(cohort.ids, waiting)}."
    )


def _between(episodes: FollowUp, since: Floats, until: Floats) -> FollowUp:
    """The arguments have a time for each subject."""
    subject = episodes.subject
    start = np.maximum(episodes.start, since[subject])
    stop = np.minimum(episodes.time, until[subject])
    return replace(episodes, start=start, time=stop).select(start < stop)


class Process:
    """Draws events by inverting each hazard exactly."""

    def __init__(self, study: Study, truth: Truth, effects: Floats, rng: Generator) -> None:
        self.study = study
        self.truth = truth
        self.effects = effects
        self.rng = rng
        self.zeros = np.zeros(len(effects))

    def clock_zeros(self, event: Event, restart: Floats) -> Floats:
        """When each subject's baseline hazard began, given when they last had an event or changed state."""
        if event.clock == "reset":
            return restart
        episodes = self.study.cohort.events[event.name]
        zero = self.zeros.copy()
        zero[episodes.subject] = episodes.zero
        return zero

    def next_times(self, event: Event, since: Floats, until: Floats, restart: Floats) -> Floats:
        episodes = _between(self.study.cohort.events[event.name], since, until)
        episodes = replace(episodes, zero=self.clock_zeros(event, restart)[episodes.subject])
        hazard = Hazard(self.truth.trajectories, self.truth.naturals, self.study.structure, event, episodes)
        return first_event_times(hazard, self.effects, self.rng)

    def _too_many(self, name: str) -> ModelError:
        return ModelError(f"{name}: at these parameters a subject has over {_MOST_EVENTS:,} events.")

    def rounds(self, event: Event, until: Floats) -> list[Floats]:
        rounds = [self.next_times(event, self.zeros, until, self.zeros)]
        while event.kind == "recurrent" and np.isfinite(rounds[-1]).any():
            if len(rounds) > _MOST_EVENTS:
                raise self._too_many(event.name)
            rounds.append(self.next_times(event, rounds[-1], until, rounds[-1]))
        return rounds

    def transitions(self, events: list[Event], until: Floats) -> dict[str, list[Floats]]:
        pairs: list[Any] = [event.states for event in events]
        state = self.study.cohort.first_state
        episodes = self.study.cohort.events[events[0].name]
        since = episodes.start[np.diff(episodes.subject, prepend=-1) > 0]
        # As in the likelihood, the clock of a state that nothing enters has run since time zero.
        restart = np.where(np.isin(state, [target for _, target in pairs]), since, 0.0)
        rounds: dict[str, list[Floats]] = {event.name: [] for event in events}
        for _ in range(_MOST_EVENTS):
            times = np.array(
                [
                    self.next_times(event, np.where(state == source, since, np.inf), until, restart)
                    for event, (source, _) in zip(events, pairs, strict=True)
                ]
            )
            winner = times.argmin(axis=0)
            since = times.min(axis=0)
            for k, event in enumerate(events):
                rounds[event.name].append(np.where(winner == k, since, np.inf))
            if np.isinf(since).all():
                return rounds
            state = np.array([target for _, target in pairs], dtype=object)[winner]
            restart = since
        raise self._too_many(events[0].name)

    def courses(self) -> Courses:
        structure = self.study.structure
        end = self.study.censoring
        transitions = [event for event in structure.events.values() if event.states]
        rounds = self.transitions(transitions, end) if transitions else {}
        for name, event in sorted(structure.events.items(), key=lambda item: not structure.is_terminal(item[1])):
            rounds[name] = rounds.get(name) or self.rounds(event, end)
            end = np.min([end, *rounds[name]], axis=0) if structure.is_terminal(event) else end
        return Courses(end, {name: _occurrences(rounds[name], end) for name in structure.events})


class PiecewiseProcess(Process):
    """Draws events from hazards that were laid out beforehand, by event and stratum."""

    def __init__(
        self, hazards: dict[str, list[PiecewiseHazard]], study: Study, truth: Truth, effects: Floats, rng: Generator
    ) -> None:
        super().__init__(study, truth, effects, rng)
        self.hazards = hazards
        for strata in hazards.values():
            for hazard in strata:
                hazard.update(truth.naturals, effects)

    def next_times(self, event: Event, since: Floats, until: Floats, restart: Floats) -> Floats:
        zero = self.clock_zeros(event, restart)
        times = [hazard.first_event_times(since, until, zero, self.rng) for hazard in self.hazards[event.name]]
        return np.asarray(np.min([self.zeros + np.inf, *times], axis=0))
