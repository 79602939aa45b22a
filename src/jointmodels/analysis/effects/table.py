"""The table of effects."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.effects.averaging import Averager
from jointmodels.analysis.effects.comparisons import Worlds, refuse_copies, settings
from jointmodels.analysis.effects.hazards import hazard_features, mean_log_hazard
from jointmodels.analysis.effects.population import Horizons, Population
from jointmodels.analysis.effects.standardised import mean_curves
from jointmodels.analysis.indexes import index_as_listed
from jointmodels.analysis.prediction.forecast import checked_times
from jointmodels.analysis.prediction.risks import EVENT_FREE, event_names
from jointmodels.analysis.summary import LOGIT, check_level
from jointmodels.data.columns import Indices
from jointmodels.data.times import later
from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats
from jointmodels.errors import DataError, ModelError, require_choice, warn
from jointmodels.inference.estimates import COLUMNS, LINEAR, LOG, Estimates, Scale
from jointmodels.inference.result import Findings
from jointmodels.posterior.time_steps import follow_up_span
from jointmodels.spec.structure import Structure

_DRAWS = 1000
_MOST_TIMES = 200
# Weights on three worlds: the reference, the value in the hazards' own terms only, and the value everywhere.
_LEVELS = {"reference": (1, 0, 0), "value": (0, 0, 1)}
_EFFECTS = {"direct": (-1, 1, 0), "indirect": (0, -1, 1), "total": (-1, 0, 1)}
_MEASURES = [name + suffix for name in ("risk", "count", "survival", "rmst") for suffix in ("", "_difference")]
_ORDERS = {"measure": ["log_hazard_ratio", *_MEASURES], "effect": [*_LEVELS, *_EFFECTS]}


class _Block(NamedTuple):
    """The rows of one effect, at all times."""

    setting: int
    event: str
    measure: str
    effect: str
    source: str  # what it takes from each world
    scale: Scale = LINEAR


def _chosen_events(structure: Structure, event: Any) -> list[str]:
    names = event_names(structure)
    if event is None:  # with one terminal event, survival only mirrors its risk
        return names if sum(map(structure.is_terminal, structure.events.values())) > 1 else list(structure.events)
    chosen = list(event) if isinstance(event, list | tuple) and event else [event]
    for name in chosen:
        require_choice("event", name, names)
    return list(dict.fromkeys(chosen))


def _checked_horizons(design: Design, people: Population, times: Any, horizons: Any) -> Horizons:
    """By default they count from each subject's entry if entries differ, and are otherwise on the model's clock."""
    if times is not None and horizons is not None:
        raise ModelError("Give times=, on the model's clock, or horizons=, counted from each entry; not both.")
    from_start = horizons is not None or (times is None and design.synopsis.origin is None)
    name, given = ("horizons", horizons) if from_start else ("times", times)
    first = 0.0 if from_start else float(people.start.min())
    last = design.synopsis.longest if from_start else follow_up_span(design)[1]
    if (checked := checked_times(design, given)) is None:
        return Horizons(np.linspace(first, last, 5)[1:], from_start)
    if later(first, checked[0]) or not later(checked[0 if np.ptp(people.start) else -1], first):
        advice = " To count from each subject's entry, give horizons=." * (not from_start and first > 0)
        raise DataError(f"{name} must come after the start of risk, {design.structure.time} {first:g}.{advice}")
    if len(checked) > _MOST_TIMES:
        raise DataError(f"{name} may hold at most {_MOST_TIMES} different times, not {len(checked):,}.")
    if later(checked[-1], last):
        warn(f"Past the last follow-up in the fitted data, {last:.4g}, effects are an extrapolation.")
    return Horizons(np.maximum(checked, first), from_start)


def _entered(people: Population, horizons: Horizons) -> list[tuple[Indices, Horizons]]:
    """Whom each run of times is averaged over. A time on the model's clock takes those who entered before it."""
    if horizons.from_start or not np.ptp(people.start):
        return [(np.arange(len(people.ids)), horizons)]
    entered = [np.flatnonzero(later(time, people.start)) for time in horizons.values]
    runs = np.split(np.arange(len(entered)), np.flatnonzero(np.diff(list(map(len, entered)))) + 1)
    return [(entered[run[0]], horizons._replace(values=horizons.values[run])) for run in runs]


def _blocks(structure: Structure, setting: int, event: str) -> list[_Block]:
    if event == EVENT_FREE:
        measures = {"survival": LOGIT, "rmst": LINEAR}
        blocks = []
    else:
        measures = {"count": LOG} if structure.can_repeat(structure.events[event]) else {"risk": LOGIT, "rmst": LINEAR}
        blocks = [_Block(setting, event, "log_hazard_ratio", effect, "log_hazard") for effect in _EFFECTS]
    for name, scale in measures.items():
        source = "rmst" if name == "rmst" else "curve"
        blocks += [_Block(setting, event, name, level, source, scale) for level in _LEVELS]
        blocks += [_Block(setting, event, f"{name}_difference", effect, source) for effect in _EFFECTS]
    return blocks


class _Summariser(NamedTuple):
    worlds: Worlds
    n_times: int
    level: float

    def __call__(
        self, estimates: Estimates, blocks: list[_Block], measure: Callable[[Population, Floats], dict[Any, Floats]]
    ) -> dict[_Block, Floats]:
        """`measure` gives a world's values (times, θs) by event and source."""

        def values(thetas: Floats) -> Floats:
            found = {key: measure(world, thetas) for key, world in self.worlds.distinct.items()}
            rows = []
            for block in blocks:
                keys = [self.worlds.key(*pair) for pair in ((0, 0), (block.setting, 0), (block.setting,) * 2)]
                terms = zip((_LEVELS | _EFFECTS)[block.effect], keys, strict=True)
                rows.append(sum(weight * found[key][block.event, block.source] for weight, key in terms if weight))
            return np.vstack(rows).T

        table = estimates.summarise(values, [block.scale for block in blocks for _ in range(self.n_times)], self.level)
        return dict(zip(blocks, np.split(table, len(blocks)), strict=True))


def _estimates(
    averager: Averager,
    findings: Findings,
    summarise: _Summariser,
    blocks: list[_Block],
    times: Horizons,
    people: Population,
) -> dict[_Block, Floats]:
    structure = averager.design.structure
    elapsed = np.average(times.of(people) - people.start[:, None], axis=0, weights=people.weights)[:, None]
    ratios = [block for block in blocks if block.source == "log_hazard"]
    events = [structure.events[name] for name in {block.event for block in ratios}]
    few = findings.estimates.thinned(_DRAWS)

    def log_hazards(world: Population, thetas: Floats) -> dict[Any, Floats]:
        return {(event.name, "log_hazard"): mean_log_hazard(averager, world, event, times, thetas) for event in events}

    def curves(world: Population, thetas: Floats) -> dict[Any, Floats]:
        found = {}
        for name, (curve, mean) in mean_curves(averager, world, times, findings.levels.time, thetas).items():
            found[name, "curve"] = curve
            found[name, "rmst"] = elapsed * (mean if name == EVENT_FREE else 1 - mean)
        return found

    found = summarise(few, [block for block in blocks if block not in ratios], curves)
    is_costly = any(map(structure.has_curves, events))
    return found | (summarise(few if is_costly else findings.estimates, ratios, log_hazards) if ratios else {})


def effect_table(
    design: Design,
    findings: Findings,
    people: Population,
    covariate: str,
    event: Any,
    times: Any,
    values: Any,
    level: float,
    horizons: Any,
) -> pd.DataFrame:
    check_level(level)
    structure = design.structure
    centre = findings.estimates.centre
    people = people.select(np.flatnonzero(people.weights))
    events = _chosen_events(structure, event)
    wanted = _checked_horizons(design, people, times, horizons)
    compared = settings(design, people, covariate, values)
    refuse_copies(design, people, covariate)
    blocks = [block for k in range(1, len(compared)) for name in events for block in _blocks(structure, k, name)]
    runs = []
    for rows, at in _entered(people, wanted):
        some = people.select(rows)
        worlds = Worlds(design, some, covariate, [each._replace(column=each.column[rows]) for each in compared])
        features = [row for world in worlds.distinct.values() for row in hazard_features(design, world, centre, at)]
        averager = Averager.of(design, centre, np.array(features), some.weights)
        runs.append(_estimates(averager, findings, _Summariser(worlds, len(at.values), level), blocks, at, some))

    keys = [(compared[b.setting].label, b.event, b.measure, b.effect, time) for b in blocks for time in wanted.values]
    index = index_as_listed(keys, ["value", "event", "measure", "effect", "time"], _ORDERS)
    table = pd.DataFrame(np.vstack([found[block] for block in blocks for found in runs]), index, COLUMNS)
    table["reference"] = compared[0].label
    return table if len(compared) > 2 else table.droplevel("value").assign(value=compared[1].label)
