"""Posterior predictive checks: statistics of the data, beside their distribution over replicates."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from jointmodels.analysis.checks.effects import posterior_effects
from jointmodels.analysis.checks.events import exact_episodes
from jointmodels.analysis.checks.replicates import EventReplicates, MarkerReplicates
from jointmodels.analysis.checks.residuals import STREAM
from jointmodels.analysis.checks.statistics import Fates, Statistic, marker_statistics, mean_count, within_correlation
from jointmodels.analysis.simulation.courses import Courses, Occurrences
from jointmodels.analysis.simulation.simulate import generator
from jointmodels.analysis.simulation.truth import truth_at
from jointmodels.analysis.summary import check_level
from jointmodels.data.times import later, with_exact_ties
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.engine.workers import Workers
from jointmodels.errors import ModelError, require_choice
from jointmodels.inference.estimates import COLUMNS, LINEAR, Posterior
from jointmodels.inference.result import Findings
from jointmodels.spec.arguments import whole_number
from jointmodels.spec.outcomes import Event

LEAST_REPLICATES = 20
MOST_REPLICATES = 10_000
_EVENT_QUANTILES = np.linspace(0.05, 0.95, 10)


class _Check(NamedTuple):
    statistics: list[tuple[str, Statistic]]  # with their outcomes; each takes what `draw` gives
    observed: Any
    draw: Callable[[Floats], Any]

    def values(self, data: Any) -> Floats:
        return np.hstack([statistic.compute(data) for _, statistic in self.statistics])


def _of(names: tuple[str, ...], compute: Callable[..., Any], data: dict[str, Floats]) -> Any:
    return compute(*(data[name] for name in names))


def _marker_check(design: Design, names: list[str], replicates: MarkerReplicates) -> _Check:
    markers = design.structure.markers
    rows = design.cohort.markers
    weights = design.cohort.weights
    statistics = [
        (name, each._replace(compute=partial(_of, (name,), each.compute)))
        for name in names
        for each in marker_statistics(markers[name], rows[name], weights[rows[name].subject])
    ]
    for pair in combinations((name for name in names if not markers[name].family.predicts_each_level), 2):
        if correlation := within_correlation(rows[pair[0]], rows[pair[1]], weights):
            statistics.append(
                (pair[0], Statistic("within_correlation", partial(_of, pair, correlation), label=pair[1]))
            )
    return _Check(statistics, {name: each.response for name, each in rows.items()}, replicates.draw)


def _follow_up(design: Design, event: Event) -> tuple[Floats, Floats]:
    """Each subject's entry and end. Transitions share theirs."""
    events = design.structure.events
    n = len(design.cohort.ids)
    names = [name for name, each in events.items() if each.states] if event.states else [event.name]
    episodes = [design.cohort.events[name] for name in names]
    entry = -np.max([each.last(-each.start, n) for each in episodes], axis=0)
    return entry, np.max([each.last(each.end, n) for each in episodes], axis=0)


def _count(design: Design, event: Event, entry: Floats, times: Floats, data: dict[str, Courses]) -> Floats:
    courses = data[event.name]
    structure = design.structure
    exit = np.full(len(entry), np.inf)
    for name, other in structure.events.items():
        if structure.is_terminal(other) or (other is event and event.kind == "nonterminal"):
            np.minimum.at(exit, *courses.events[name])
    fates = Fates(entry, np.minimum(courses.end, exit), ~later(exit, courses.end), *courses.events[event.name])
    return mean_count(fates, design.cohort.weights, times)


def _observed_events(design: Design, findings: Findings, workers: Workers, rng: Generator) -> dict[str, Occurrences]:
    truth = truth_at(design, findings.estimates.centre)
    found = {}
    is_exact = all(np.isnan(episodes.upper).all() for episodes in design.cohort.events.values())
    effects = np.empty(0) if is_exact else posterior_effects(design, findings, workers, rng)
    for name, event in design.structure.events.items():
        episodes = exact_episodes(design, truth, event, effects, rng)
        found[name] = Occurrences(episodes.subject[episodes.happened], episodes.time[episodes.happened])
    return found


def _event_check(
    design: Design, names: list[str], happened: dict[str, Occurrences], replicates: EventReplicates
) -> _Check:
    structure = design.structure
    statistics = []
    observed = {}
    for name in names:
        event = structure.events[name]
        entry, end = _follow_up(design, event)
        quantiles = np.quantile(happened[name].time if len(happened[name].time) else end, _EVENT_QUANTILES)
        times = np.unique(with_exact_ties(quantiles))
        repeats = structure.can_repeat(event)
        count = partial(_count, design, event, entry, times)
        statistics.append((name, Statistic("mean_count" if repeats else "cumulative_incidence", count, times)))
        observed[name] = Courses(end, happened)
    return _Check(statistics, observed, lambda theta: dict.fromkeys(names, replicates.draw(theta)))


def _table(check: _Check, thetas: Floats, workers: Workers, level: float) -> pd.DataFrame:
    workers.progress.stage("Replicating the data", len(thetas))
    observed = check.values(check.observed)
    rows = []
    for theta in thetas:
        rows.append(check.values(check.draw(theta)))
        workers.progress.advance(1)
    drawn = np.array(rows)
    keys = [(outcome, each.name, each.label, at) for outcome, each in check.statistics for at in each.at]
    table = pd.DataFrame(keys, columns=["outcome", "statistic", "label", "at"]).assign(observed=observed)
    table[COLUMNS] = Posterior(drawn, np.empty(0)).summarise(np.asarray, [LINEAR] * len(keys), level)
    # The data count as one more replicate, and ties count on both sides.
    beyond = np.minimum((drawn <= observed).sum(axis=0), (drawn >= observed).sum(axis=0))
    return table.assign(p_value=np.minimum(2 * (beyond + 1) / (len(drawn) + 1), 1.0))


def _chosen(design: Design, outcomes: Any) -> list[str]:
    names = (
        design.structure.names if outcomes is None else outcomes if isinstance(outcomes, list | tuple) else [outcomes]
    )
    for name in names:
        require_choice("outcome", name, design.structure.names)
    rows = design.cohort.markers | design.cohort.events
    if not (names := [name for name in design.structure.names if name in names and len(rows[name].subject)]):
        raise ModelError("outcomes must name at least one outcome that these subjects have.")
    return names


def predictive_check(
    design: Design, findings: Findings, workers: Workers, outcomes: Any, n: Any, effects: str, level: float, seed: Any
) -> pd.DataFrame:
    check_level(level)
    require_choice("setting of effects=:", effects, ("new", "own"))
    if whole_number("replicates", n, LEAST_REPLICATES) > MOST_REPLICATES:
        raise ModelError(f"replicates must be at most {MOST_REPLICATES:,}, not {n!r}.")
    names = _chosen(design, outcomes)
    marker_rng, event_rng = generator(seed, STREAM).spawn(2)
    checks = []
    if markers := [name for name in names if name in design.structure.markers]:
        replicates = MarkerReplicates(design, findings, workers, effects == "own", marker_rng)
        checks.append(_marker_check(design, markers, replicates))
    if events := [name for name in names if name in design.structure.events]:
        happened = _observed_events(design, findings, workers, event_rng)
        checks.append(_event_check(design, events, happened, EventReplicates(design, findings.levels.time, event_rng)))
    table = pd.concat([_table(check, findings.estimates.scattered(n), workers, level) for check in checks])
    return table.sort_values("outcome", key=lambda column: column.map(names.index), kind="stable", ignore_index=True)
