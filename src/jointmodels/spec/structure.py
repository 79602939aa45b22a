"""How a model's outcomes fit together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

from jointmodels.components.families.base import CopulaErrors
from jointmodels.errors import ModelError, require_choice, suggestion
from jointmodels.spec.arguments import checked_name, is_number
from jointmodels.spec.associations import Association
from jointmodels.spec.calendar import check_calendar
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.syntax import as_typed, column_names
from jointmodels.spec.terms import Term, term_label


def with_submodels(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [
        each
        for outcome in outcomes
        for each in (outcome, *(outcome.submodels if isinstance(outcome, Longitudinal) else ()))
    ]


def _read_by(association: Association, sources: Mapping[str, Longitudinal]) -> list[Longitudinal]:
    """A frailty's source is an event, which has no trajectory to read."""
    return sources[association.source].read_by(association) if association.source in sources else []


@dataclass(frozen=True)
class Structure:
    outcomes: tuple[Outcome, ...]
    id: str
    time: str
    blocks: tuple[tuple[str, ...], ...]  # the outcomes whose random effects share a covariance
    origin: float | str | None = None
    errors: str = "auto"
    zero: str | None = None  # the column of dates that other dates count from
    unit: str | None = None  # what dates and durations are counted in

    @cached_property
    def names(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes]

    @cached_property
    def predicted(self) -> list[Outcome]:
        """Everything that has a predictor: the outcomes, each followed by the submodels of its parameters."""
        return with_submodels(self.outcomes)

    @cached_property
    def sources(self) -> dict[str, Longitudinal]:
        """The longitudinal outcomes and their submodels, each after those that it takes a term from."""
        sources = {each.name: each for each in self.predicted if isinstance(each, Longitudinal)}
        inputs = {
            name: [read.name for term in each.right.plain_terms for read in _read_by(term, sources)]
            for name, each in sources.items()
        }
        try:
            return {name: sources[name] for name in TopologicalSorter(inputs).static_order()}
        except CycleError as cycle:
            raise ModelError(f"Outcomes depend on each other in a cycle: {' -> '.join(cycle.args[1])}.") from None

    def read_by(self, association: Association) -> list[Longitudinal]:
        return _read_by(association, self.sources)

    @cached_property
    def markers(self) -> dict[str, Longitudinal]:
        """The longitudinal outcomes, in the order of `sources`."""
        return {name: each for name, each in self.sources.items() if each.measured is each}

    @cached_property
    def events(self) -> dict[str, Event]:
        return {outcome.name: outcome for outcome in self.outcomes if isinstance(outcome, Event)}

    @cached_property
    def may_share_errors(self) -> list[str]:
        """The outcomes whose errors are correlated, if they are recorded on one row."""
        return [
            each.name
            for each in self.outcomes
            if self.errors == "auto"
            and isinstance(each, Longitudinal)
            and isinstance(each.family, CopulaErrors)
            and each.limits == (-inf, inf)
            and not each.submodels
        ]

    @cached_property
    def _followed(self) -> dict[str, list[Longitudinal]]:
        found: dict[str, list[Longitudinal]] = {}
        outcomes: list[Outcome] = [*self.sources.values(), *self.events.values()]
        for outcome in outcomes:
            terms = [each for each in outcome.right.plain_terms if each.term.follows_trajectory]
            direct = [source for term in terms for source in self.read_by(term)]
            found[outcome.name] = list(
                dict.fromkeys(each for source in direct for each in (source, *found[source.name]))
            )
        return found

    def followed(self, outcome: Outcome) -> list[Longitudinal]:
        """The markers whose trajectories or submodels enter this outcome's formulas, directly or through others."""
        sources = (source for each in with_submodels([outcome]) for source in self._followed[each.name])
        return list(dict.fromkeys(source.measured for source in sources))

    @cached_property
    def needed_between_visits(self) -> set[str]:
        return {marker.name for outcome in self.outcomes for marker in self.followed(outcome)}

    @cached_property
    def transitions(self) -> set[tuple[str, str]]:
        return {event.states for event in self.events.values() if event.states}

    def is_terminal(self, event: Event) -> bool:
        """A transition is if it leads to a state that none leaves."""
        if event.states:
            return all(source != event.states[1] for source, _ in self.transitions)
        return event.kind == "terminal"

    def can_reach(self, start: str, goal: str) -> bool:
        reached = {start}
        for _ in self.transitions:
            reached |= {target for source, target in self.transitions if source in reached}
        return goal in reached

    def can_repeat(self, event: Event) -> bool:
        return self.can_reach(*reversed(event.states)) if event.states else event.kind == "recurrent"

    def is_entered(self, state: str) -> bool:
        return any(state == target for _, target in self.transitions)

    @property
    def first_state(self) -> str | None:
        """The first declared that no transition enters, or else the first declared."""
        sources = [event.states[0] for event in self.events.values() if event.states]
        return min(sources, key=self.is_entered, default=None)

    def has_curves(self, outcome: Outcome) -> bool:
        return not all(each.right.is_linear for each in (outcome, *self._followed[outcome.name]))

    def is_time_alone(self, term: Term) -> bool:
        return column_names(*term) == [self.time]

    def is_in_baseline(self, event: Event, term: Term) -> bool:
        """Whether a term is a function of the baseline hazard's own clock, and so a part of that baseline."""
        return event.is_on_model_clock and self.is_time_alone(term)

    @property
    def has_common_origin(self) -> bool:
        """Whether the user asked for one start, with the correction for selection since then."""
        return self.origin not in (None, "entry")


def _check_outcome(structure: Structure, outcome: Outcome, marker_names: list[str]) -> None:
    for group in outcome.right.random:
        if group.group != structure.id:
            raise ModelError(
                f"{outcome.name}: random effects must be grouped by the model's id, {structure.id!r}, not by "
                f"{group.group!r}. To adjust for it, add the fixed effect C({as_typed(group.group)})."
            )
    for association in outcome.right.plain_terms:
        frailty = structure.events.get(association.source)
        if association.term.splits_effects and frailty is not None and frailty is not outcome:
            continue
        if association.source not in marker_names:
            raise ModelError(
                f"{outcome.name}: {association.node} needs a longitudinal outcome named "
                f"{association.source!r}. {suggestion(association.source, marker_names)}"
            )


def _check_source(structure: Structure, outcome: Outcome, association: Association) -> None:
    source = structure.sources.get(association.source)
    term = association.term
    problem = None
    if source is None or term.splits_effects:
        return
    nested = [a for each in with_submodels([source, *structure.followed(source)]) for a in each.right.plain_terms]
    if source.family.predicts_each_level:
        problem = f"a categorical outcome has several predictors; use ranef({source.name})"
    elif source.family.has_cuts and (association.on_response_scale or term.needs_intercept):
        problem = f"an ordinal outcome has no mean or intercept; use value({source.name}) or ranef({source.name})"
    elif term.needs_intercept and (bare := [e for e in structure.read_by(association) if () not in e.right.fixed]):
        problem = f"{bare[0].name} has no intercept"
    elif not term.carries_covariates:
        return
    elif structure.has_curves(source) and (term.derivative or term.is_integral):
        problem = f"{source.name} itself has a non-linear association, so it has no derivative or integral here"
    elif term.derivative and any(a.term.derivative or a.term.is_integral for a in nested):
        problem = f"{source.name} itself takes a derivative or an integral, which cannot be differentiated"
    if problem:
        raise ModelError(f"{outcome.name}: {association.node} is not available: {problem}.")


def _check_frailty(structure: Structure, event: Event) -> None:
    is_shared = any(a.source == event.name for outcome in structure.predicted for a in outcome.right.plain_terms)
    is_shared |= any(event.name in block and len(block) > 1 for block in structure.blocks)
    if event.right.random and not is_shared and not structure.can_repeat(event) and not event.is_parametric:
        raise ModelError(
            f"{event.name}: its frailty cannot be identified: with one event for each subject, the {event.baseline} "
            f"baseline absorbs it. Share it through ranef({event.name}), or use a parametric baseline."
        )


def _check_event(structure: Structure, event: Event) -> None:
    _check_frailty(structure, event)
    if event.states and sum(other.states == event.states for other in structure.events.values()) > 1:
        raise ModelError(f"{event.response} is declared more than once.")
    if structure.time in column_names(*event.right.strata):
        raise ModelError(f"{event.name}: {event.right.strata[0]} cannot use the running clock.")
    if event.timescale in (structure.time, structure.id, *event.response_columns):
        raise ModelError(
            f"{event.name}: timescale must name a column that holds each subject's value at {structure.time} 0, "
            f"such as their age then, not {event.timescale!r}."
        )
    outcome_columns = column_names(*(event.left[role] for role in ("event", "right") if role in event.left))
    outcome_columns += column_names(*(event.left[role] for role in ("stop", "left") if role in event.left))[:1]
    for column in set(event.response_columns) & set(event.right.columns) - {structure.time}:
        if column in outcome_columns:
            raise ModelError(
                f"{event.name}: {column!r} is part of the outcome {event.response}, so it cannot be a "
                f"covariate. For an effect that changes over time, use the running clock, {structure.time!r}."
            )
    interactions = [term for term in event.right.fixed if not structure.is_time_alone(term)]
    interactions += [term for association in event.right.associations for term in association.weights]
    for term in event.right.fixed:
        if structure.is_in_baseline(event, term) and not any(set(term) <= set(other) for other in interactions):
            raise ModelError(
                f"{event.name}: {term_label(term)} depends on the running clock alone, so the baseline hazard "
                "absorbs it. Remove it, or let it interact with a covariate or an association."
            )


def _blocks(outcomes: Sequence[Outcome], correlate: Any) -> list[list[str]]:
    names = [outcome.name for outcome in outcomes if outcome.right.random]
    markers = [outcome for outcome in outcomes if isinstance(outcome, Longitudinal)]
    if correlate is True:
        listed = [names]
    elif correlate is False:
        listed = []
    elif isinstance(correlate, str):
        require_choice("correlate", correlate, ["auto"])
        listed = [[marker.name for marker in markers if marker.name in names and not marker.right.plain_terms]]
    elif isinstance(correlate, list | tuple) and all(isinstance(block, list | tuple) for block in correlate):
        listed = [list(block) for block in correlate]
    else:
        raise ModelError(f"correlate must be 'auto', True, False or a list of lists of names, not {correlate!r}.")
    mentioned = [name for block in listed for name in block]
    for name in mentioned:
        require_choice("outcome with random effects in correlate=:", name, names)
        if mentioned.count(name) > 1:
            raise ModelError(f"correlate= lists {name!r} more than once.")
    return [block for block in listed if block] + [[name] for name in names if name not in mentioned]


def make_structure(
    outcomes: Sequence[Any],
    id: object,
    time: object,
    correlate: Any,
    origin: Any = None,
    errors: str = "auto",
    zero: Any = None,
    unit: Any = None,
) -> Structure:
    check_calendar(zero, unit)
    require_choice("setting of errors=:", errors, ("auto", "independent"))
    if is_number(origin):
        origin = float(origin)
    elif not isinstance(origin, str | None) or origin not in (None, "entry", "earliest"):
        raise ModelError(f"origin must be a number on the model's clock, 'entry' or 'earliest', not {origin!r}.")
    if not outcomes:
        raise ModelError("A model needs at least one Longitudinal or Event outcome.")
    for outcome in outcomes:
        if not isinstance(outcome, Longitudinal | Event):
            raise ModelError(f"A model takes Longitudinal and Event outcomes, one per argument, not {outcome!r}.")
    predicted = with_submodels(outcomes)
    for name, count in Counter(outcome.name for outcome in predicted).items():
        if count > 1:
            raise ModelError(f"{count} outcomes are named {name!r}; give each its own name=.")
    markers = [outcome for outcome in predicted if isinstance(outcome, Longitudinal)]
    blocks = tuple(map(tuple, _blocks(predicted, correlate)))
    id = checked_name("id", id)
    time = checked_name("time", time)
    zero = None if zero is None else checked_name("zero", zero)
    structure = Structure(tuple(outcomes), id, time, blocks, origin, errors, zero, unit)
    if structure.id == structure.time:
        raise ModelError(f"id and time must be different columns, but both are {id!r}.")
    for outcome in predicted:
        _check_outcome(structure, outcome, [marker.name for marker in markers])
    for outcome in predicted:
        for association in outcome.right.plain_terms:
            _check_source(structure, outcome, association)
    for event in structure.events.values():
        _check_event(structure, event)
    for marker in structure.markers.values():
        if structure.time in marker.hold:
            raise ModelError(f"{marker.name}: hold= is for covariates, and cannot stop the clock {time!r}.")
    return structure
