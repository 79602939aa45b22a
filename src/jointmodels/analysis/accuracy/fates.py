"""Who was at risk of an event at a landmark, and what became of them."""

from typing import Any

import numpy as np

from jointmodels.analysis.accuracy.censoring import Fates
from jointmodels.data.columns import Indices
from jointmodels.data.expressions import name_ids
from jointmodels.data.records import Cohort, Floats, FollowUp
from jointmodels.data.times import later
from jointmodels.errors import DataError, ModelError, require_choice
from jointmodels.spec.outcomes import Event
from jointmodels.spec.structure import Structure


def scorable_events(structure: Structure, chosen: Any) -> list[Event]:
    """Those named, or by default all that happen once at most."""
    if not structure.events:
        raise ModelError("This model has no event, and so no risk to evaluate.")
    if chosen is None:
        chosen = [name for name, event in structure.events.items() if not structure.can_repeat(event)]
    names = list(chosen or structure.events) if isinstance(chosen, list | tuple) else [chosen]
    for name in names:
        require_choice("event", name, structure.events)
        if structure.can_repeat(structure.events[name]):
            raise ModelError(
                f"{name} can happen more than once, so its prediction is an expected count, and not a risk that AUC, "
                "Brier score and calibration could judge. Model the first occurrence with kind='nonterminal'."
            )
    return [structure.events[name] for name in dict.fromkeys(names)]


def _watched(structure: Structure, cohort: Cohort, event: Event) -> list[FollowUp]:
    """The episodes in which it may still happen. For a transition, those in every state that can lead to it."""
    if not event.states:
        return [cohort.events[event.name]]
    by_state = {other.states[0]: name for name, other in structure.events.items() if other.states}
    return [cohort.events[name] for state, name in by_state.items() if structure.can_reach(state, event.states[0])]


def _rules_out(structure: Structure, other: Event, event: Event) -> bool:
    if event.states and other.states:
        return not structure.can_reach(other.states[1], event.states[0])
    return structure.is_terminal(other)


def _followed_from(episodes: list[FollowUp], landmark: float) -> tuple[Indices, Floats]:
    """Those under observation at the landmark, and when that was first broken off."""
    subject, start, end = map(np.concatenate, zip(*((e.subject, e.start, e.end) for e in episodes), strict=True))
    order = np.lexsort([end, start, subject])
    subject, start, end = (each[order[later(end[order], landmark)]] for each in (subject, start, end))
    is_first = np.diff(subject, prepend=-1) > 0
    begins = is_first | later(start, np.roll(end, 1))
    is_current = (is_first & ~later(start, landmark))[begins]
    return subject[begins][is_current], end[np.roll(begins, -1)][is_current]


def _happened_by(cohort: Cohort, event: Event, subject: Indices, time: Floats) -> np.ndarray:
    episodes = cohort.events[event.name]
    when = np.full(len(cohort.ids), np.inf)
    np.minimum.at(when, episodes.subject[episodes.happened], episodes.end[episodes.happened])
    return ~later(when[subject], time)


def fates_from(structure: Structure, cohort: Cohort, event: Event, landmark: float) -> tuple[Indices, Fates]:
    """Follow-up ends at the event, at one that rules it out, or at the first gap."""
    watched = _watched(structure, cohort, event)
    own = cohort.events[event.name]
    if (bracketed := later(own.upper, landmark)).any():
        raise DataError(
            f"{event.name}: the event time is interval-censored for {name_ids(cohort.ids, own.subject[bracketed])}. "
            "The weights for censoring need exact or right-censored times after the landmark."
        )
    subject, time = _followed_from(watched, landmark)
    if not len(subject):
        ends = np.concatenate([episodes.end for episodes in watched])
        why = "those followed later enter later" if later(ends, landmark).any() else "all follow-up has ended by then"
        raise DataError(f"{event.name}: nobody is at risk at the landmark, {structure.time} {landmark:g}: {why}.")
    is_case = _happened_by(cohort, event, subject, time)
    rivals = [other for other in structure.events.values() if _rules_out(structure, other, event)]
    is_settled = np.any([is_case, *(_happened_by(cohort, other, subject, time) for other in rivals)], axis=0)
    mass = cohort.weights[subject]
    return subject, Fates(time, is_case, ~is_settled, mass)
