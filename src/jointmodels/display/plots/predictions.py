"""Dynamic predictions: each subject's markers beside their risks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.analysis.prediction.forecast import Forecast
from jointmodels.analysis.prediction.risks import event_names, state_names
from jointmodels.analysis.summary import checked_numbers
from jointmodels.data.newcomers import Newcomers
from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import MOST_PANELS, Key, Layout, Panel, compose, groups, listed
from jointmodels.display.plots.text import interval_label, number, response_label
from jointmodels.errors import DataError, ModelError, first_few
from jointmodels.posterior.time_steps import follow_up_span
from jointmodels.spec.outcomes import Longitudinal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FIRST_SUBJECTS = 6
_GRID = 60
_STATES = "states"
_FREE = "event_free"


class _Case(NamedTuple):
    """One subject at one landmark, on times close enough to join up."""

    title: str
    landmark: float
    asked: Any  # the prediction's own times, which get a dot
    span: tuple[float, float]
    observed: pd.DataFrame
    longitudinal: pd.DataFrame
    events: pd.DataFrame
    states: pd.DataFrame


def _people(forecast: Forecast, ids: Any, landmark: Any) -> tuple[list[Newcomers], str]:
    """Each case alone, subject by subject; and a note if some were left out."""
    everyone = pd.unique(np.concatenate([people.cohort.ids for people in forecast.groups]))
    chosen = list(everyone[:_FIRST_SUBJECTS] if ids is None else ids if pd.api.types.is_list_like(ids) else [ids])
    if len(chosen) > MOST_PANELS:
        raise ModelError(f"ids= lists {len(chosen):,} subjects, and a plot has at most {MOST_PANELS} panels.")
    if unknown := [repr(each) for each in chosen if each not in pd.Index(everyone)]:
        raise DataError(
            f"This prediction has no id {first_few(unknown)}. Its ids ({first_few(everyone)}) leave out anyone "
            "known to have had a terminal event by the landmark."
        )
    cases = [
        people.among(own)
        for each in dict.fromkeys(chosen)
        for people in forecast.groups
        if len(own := np.flatnonzero(people.cohort.ids == each))
    ]
    if landmark is not None:
        known = dict.fromkeys(f"{people.landmark[0]:g}" for people in cases)
        wanted = checked_numbers("landmark", landmark)
        if not (cases := [people for people in cases if np.isclose(people.landmark[0], wanted, atol=0).any()]):
            raise DataError(f"This prediction has no landmark {landmark!r}. It has {first_few(known)}.")
    is_cut = ids is None and len(everyone) > _FIRST_SUBJECTS
    return cases, f"The first {_FIRST_SUBJECTS} of {len(everyone):,} subjects; ids= chooses others" * is_cut


def _case(forecast: Forecast, people: Newcomers, kind: str, span: tuple[float, float]) -> _Case:
    asked = np.empty(0) if forecast.times is None else forecast.times
    marked = np.concatenate([asked, people.landmark, people.start])
    times = np.union1d(np.linspace(*span, _GRID), marked[(marked >= span[0]) & (marked <= span[1])])
    own = replace(forecast, groups=[people], times=times)
    landmark = float(people.landmark[0])
    title = f"{forecast.design.structure.id} {people.cohort.ids[0]}, landmark {number(landmark, 4)}"
    return _Case(title, landmark, asked, span, own.observed(), own.longitudinal(kind), *own.risks())


def _span(forecast: Forecast, cases: list[Newcomers]) -> tuple[float, float]:
    """From the first visit, landmark or time asked for, to the last."""
    times = [np.array(follow_up_span(forecast.design)[1:]) if forecast.times is None else forecast.times]
    for people in cases:
        times += [people.landmark, people.start, *(rows.time for rows in people.cohort.markers.values())]
    joined = np.concatenate(times)
    return float(joined[np.isfinite(joined)].min()), float(joined[np.isfinite(joined)].max())


def _frame(case: _Case, ax: Axes) -> Key:
    margin = 0.03 * (case.span[1] - case.span[0]) or 1.0
    ax.set_xlim(case.span[0] - margin, case.span[1] + margin)
    return {"Landmark": ax.axvline(case.landmark, **marks.GUIDE)}


def _lines(case: _Case, rows: pd.DataFrame, by: str, places: dict[str, int], ax: Axes) -> Key:
    key = {}
    for number_in_panel, ((label,), own) in enumerate(groups(rows, by)):
        dashes = marks.series(number_in_panel)["linestyle"]
        key[label] = marks.curve(ax, own["time"], own, places[label], linestyle=dashes)
        if len(dots := own[own["time"].isin(case.asked)]) <= _GRID // 5:
            ax.plot(dots["time"], dots["estimate"], "o", color=marks.series(places[label])["color"], markersize=3)
    return key


def _marker(case: _Case, marker: Longitudinal, kind: str, level: float, ax: Axes) -> Key:
    rows, seen = (table[table["outcome"] == marker.name] for table in (case.longitudinal, case.observed))
    key: Key = {}
    if "level" in rows and rows["level"].notna().any():
        places = {label: place for place, label in enumerate(rows["level"].unique())}
        key = {f"{marker.name}: {label}": line for label, line in _lines(case, rows, "level", places, ax).items()}
        for label, place in places.items() if kind != "value" else ():
            times = seen["time"][seen["value"].astype(str) == label].to_numpy(float)
            ax.plot(times, np.full(len(times), 1.04), "v", color=marks.series(place)["color"], markersize=4)
    else:
        if len(seen) and (kind != "value" or marker.link == "identity"):
            x = seen["time"].to_numpy(float)
            y = seen["value"].to_numpy(float)
            (key["Observed"],) = ax.plot(x, y, "o", color=marks.INK, markersize=3, zorder=3)
        for label, own, colour in (
            ("Fitted", rows[rows["time"] <= case.landmark], marks.GREY),
            ("Predicted", rows[rows["time"] >= case.landmark], marks.BLUE),
        ):
            if len(own) > 1 or (len(rows) == 1 and len(own)):
                key[f"{label}, {interval_label(level)}"] = marks.curve(ax, own["time"], own, color=colour)
    return key | _frame(case, ax)


def _risks(case: _Case, table: str, names: list[str], places: dict[str, int], is_chance: bool, ax: Axes) -> Key:
    rows = getattr(case, table)
    key = _lines(case, rows[rows["outcome"].isin(names)], "outcome", places, ax)
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02) if is_chance else None)
    return _frame(case, ax) | {f"state: {name}" if table == _STATES else name: line for name, line in key.items()}


def _case_panels(case: _Case, forecast: Forecast, kind: str, names: list[str]) -> list[Panel]:
    structure = forecast.design.structure
    drawn = []
    for marker in (structure.markers[name] for name in names if name in structure.markers):
        label = f"Chance of each level of {marker.name}" if marker.family.has_levels else response_label(marker)
        label = f"Chance of {label}" if marker.family.takes_trials and marker.trials == 1 else label
        label = f"Linear predictor of {marker.name}" if kind == "value" else label
        drawn.append((partial(_marker, case, marker, kind, forecast.level), label))
    events = {name: structure.events[name] for name in names if name in structure.events}
    counts = [name for name, event in events.items() if structure.can_repeat(event)]
    places = {name: place for place, name in enumerate([*events, *[_FREE] * (_FREE in names)], 1)}
    for label, own, is_chance in (
        ("Cumulative incidence", [name for name in events if name not in counts], True),
        ("Expected number of events", counts, False),
        ("Chance of no terminal event", [_FREE] * (_FREE in names), True),
    ):
        drawn += [(partial(_risks, case, "events", own, places, is_chance), label)] * bool(own)
    if structure.transitions and _STATES in names:
        states = state_names(structure)
        places = {name: place for place, name in enumerate(states, len(places) + 1)}
        drawn.append((partial(_risks, case, _STATES, states, places, True), "Chance of each state"))
    return [Panel(draw, case.title, structure.time, label) for draw, label in drawn]


def _share_ranges(axes: list[Axes], across: int) -> None:
    """Every case draws the same thing on the same scale."""
    for alike in (axes[place::across] for place in range(across)):
        limits = np.array([ax.get_ylim() for ax in alike])
        for ax in alike:
            ax.set_ylim(limits.min(), limits.max())


def prediction(forecast: Forecast, kind: str, ids: Any, outcome: Any, landmark: Any, ax: Any) -> Figure:
    structure = forecast.design.structure
    choices = [*structure.markers, *event_names(structure), *[_STATES] * bool(structure.transitions)]
    usual = [name for name in choices if name != _FREE and not getattr(structure.events.get(name), "states", None)]
    names = listed("outcome", usual if outcome is None else outcome, choices)
    people, note = _people(forecast, ids, landmark)
    span = _span(forecast, people) if people else (0.0, 0.0)
    rows = [_case_panels(_case(forecast, each, kind, span), forecast, kind, names) for each in people]
    across = len(rows[0]) if rows else 0
    columns = 2 if across == 2 else 4 if across % 4 == 0 and len(rows) > 1 else 3
    layout = Layout(
        "ids=, outcome= and landmark=", columns, 2.0 if len(rows) == 1 else 1.6, note=note, block=across * (across > 1)
    )
    figure = compose([panel for row in rows for panel in row], ax, layout)
    if ax is None:
        _share_ranges(figure.axes, across)
    return figure
