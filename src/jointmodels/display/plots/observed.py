"""Observed trajectories and random effects."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import interval_label, response_label
from jointmodels.spec.outcomes import Longitudinal
from jointmodels.spec.structure import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_INTERVALS = 400
_BINS = 40
_MEAN: dict[str, Any] = {"linewidth": 1.8, "marker": "o", "markersize": 3, "zorder": 3}


def _mean_line(ax: Axes, rows: pd.DataFrame, values: Any, place: int) -> Any:
    means = marks.period_means(rows["time"], values, rows["weight"])
    return ax.plot(means["time"].to_numpy(), means["estimate"].to_numpy(), **_MEAN, **marks.series(place))[0]


def _by_group(rows: pd.DataFrame) -> list[tuple[int, str, pd.DataFrame]]:
    """A group keeps its colour in a panel that lacks another."""
    found = [(place, name, rows[rows["group"] == name]) for place, name in enumerate(rows["group"].cat.categories)]
    return [each for each in found if len(each[2])]


def _courses(rows: pd.DataFrame, scale: str, ax: Axes) -> Key:
    """`scale` is "linear", "log", or "share" for an outcome whose subjects' lines would only zigzag."""
    key: Key = {}
    for place, group, own in _by_group(rows):
        if len(shown := own[own["is_shown"]]) and scale != "share":
            breaks = np.flatnonzero(np.diff(shown["subject"])) + 1
            x, y = (np.insert(shown[column].to_numpy(), breaks, np.nan) for column in ("time", "value"))
            style: dict[str, Any] = {
                "color": marks.series(place)["color"] if group else marks.GREY,
                "rasterized": len(x) > 5000,
            }
            (line,) = ax.plot(x, y, ".-", linewidth=0.5, markersize=2.5, markeredgewidth=0, alpha=0.4, **style)
            key |= {} if group else {"A subject": line}
        key[f"Mean, {group}" if group else "Mean of all"] = _mean_line(ax, own, own["value"], place)
    if scale == "share":
        ax.set_ylim(-0.02, 1.02)
    elif scale == "log":
        marks.log_axis(ax.yaxis, ax.dataLim.y0 / 1.1, ax.dataLim.y1 * 1.1)
    return key


def _shares(rows: pd.DataFrame, name: str, levels: list[str], ax: Axes) -> Key:
    ax.set_ylim(-0.02, 1.02)
    return {f"{name}: {level}": _mean_line(ax, rows, rows["value"] == k, k) for k, level in enumerate(levels)}


def _histogram(rows: pd.DataFrame, ax: Axes) -> Key:
    edges = np.histogram_bin_edges(rows["value"], _BINS)
    key = {}
    for place, group, own in _by_group(rows):
        heights = np.histogram(own["value"], edges, weights=own["weight"], density=True)[0]
        key[group] = ax.stairs(heights, edges, linewidth=1.2, **marks.series(place))
    return {group: steps for group, steps in key.items() if group}


def _observed_panels(rows: pd.DataFrame, marker: Longitudinal, levels: list[str], time: str) -> list[Panel]:
    name = marker.name
    label = response_label(marker)
    if marker.family.has_levels:
        return [
            Panel(partial(_shares, own, name, levels), name + f", {group}" * bool(group), time, "Share at each level")
            for _, group, own in _by_group(rows)
        ]
    if marker.family.takes_trials and marker.trials == 1:
        share = f"Share with {label}" + (f" = {levels[1]}" if len(levels) > 1 else "")
        return [Panel(partial(_courses, rows, "share"), name, time, share)]
    if np.ptp(rows["time"]) == 0:
        return [Panel(partial(_histogram, rows), f"{name}, at {time} {rows['time'].iloc[0]:g}", label, "Density")]
    scale = marker.family.plot_scale if rows["value"].min() > 0 else "linear"
    return [Panel(partial(_courses, rows, scale), name, time, label)]


def trajectories(table: pd.DataFrame, structure: Structure, levels: dict[str, list[str]], ax: Any) -> Figure:
    panels = [
        panel
        for (name,), rows in groups(table, "outcome")
        for panel in _observed_panels(rows, structure.markers[name], levels[name], structure.time)
    ]
    return compose(panels, ax, Layout("outcome="))


def _caterpillar(rows: pd.DataFrame, level: float, ax: Axes) -> Key:
    ranks = marks.evenly(len(rows), _MOST_INTERVALS)
    shown = rows.iloc[np.argsort(rows["estimate"].to_numpy(), kind="stable")[ranks]]
    ax.axhline(0, **marks.GUIDE)
    bars = ax.vlines(ranks + 1, shown["lower"], shown["upper"], color=marks.BLUE, alpha=0.35, linewidth=0.6)
    (points,) = ax.plot(ranks + 1, shown["estimate"].to_numpy(), "o", color=marks.INK, markersize=1.2)
    ax.locator_params(axis="x", nbins=4, integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return {"Estimate": points, interval_label(level): bars}


def random_effects(table: pd.DataFrame, level: float, ax: Any) -> Figure:
    panels = [
        Panel(partial(_caterpillar, rows, level), (outcome, term), "Subjects, by rank", "Random effect")
        for (outcome, term), rows in groups(table, "outcome", "term")
    ]
    return compose(panels, ax, Layout("outcome= and term="))
