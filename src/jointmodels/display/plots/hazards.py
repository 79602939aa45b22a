"""Hazard ratios, baseline hazards and non-linear associations."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointmodels.analysis.hazards import association_unit
from jointmodels.design.design import Design
from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import PAGE_WIDTH, Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import PLAIN, clock_label, interval_label, number, with_interval, wrapped
from jointmodels.spec.structure import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABEL_WIDTH, _LINE_HEIGHT, _GAP = 46, 0.125, 0.5  # in characters, inches and lines
_WIDE_BAND = 3  # times the curve's height, past which only a log scale shows both
_TALL = 60  # lines, past which the scale is repeated on top


def _forest_lines(table: pd.DataFrame) -> pd.DataFrame:
    """The labels from the top down, each with its `role` and the `y` of its middle, counted in lines."""
    found = []
    for (outcome,), rows in groups(table, "outcome"):
        found.append(("event", outcome))
        for row in rows.itertuples():
            found += [
                ("term", row.term),
                ("per", "per " * ("1 unit" in row.per) + row.per + "; direct effect" * row.direct),
            ]
    lines = pd.DataFrame(found, columns=["role", "text"])
    lines["text"] = [wrapped(text, _LABEL_WIDTH - 6 * (role == "event")) for role, text in found]
    heights = lines["text"].str.count("\n") + 1
    gaps = lines["role"].map({"event": 2 * _GAP, "term": _GAP, "per": 0.0})
    return lines.assign(y=(heights + gaps).cumsum() - heights / 2, bottom=(heights + gaps).cumsum())


def _forest(table: pd.DataFrame, lines: pd.DataFrame, ax: Axes) -> None:
    y = lines["y"][lines["role"] == "term"].to_numpy()
    low, high = marks.log_range(table, 1)
    ax.axvline(1, **marks.GUIDE)
    ax.hlines(y, table["lower"].clip(low, high), table["upper"].clip(low, high), color=marks.BLUE, linewidth=1.3)
    ax.plot(table["estimate"].to_numpy(), y, "s", color=marks.BLUE, markersize=3.5)
    marks.log_axis(ax.xaxis, low, high)
    ax.set_yticks(lines["y"], lines["text"], **PLAIN)
    ax.tick_params(axis="y", length=0)
    if lines["bottom"].max() > _TALL:
        ax.tick_params(axis="x", top=True, labeltop=True)
    for label, role in zip(ax.get_yticklabels(), lines["role"], strict=True):
        label.set(color="#666666" if role == "per" else marks.INK, weight="bold" if role == "event" else "normal")
    beside: dict[str, Any] = {
        "xycoords": ax.get_yaxis_transform(),
        "xytext": (6, 0),
        "textcoords": "offset points",
        "va": "center",
    }
    for at, row in zip(y, table.itertuples(), strict=True):
        text = with_interval(row.estimate, row.lower, row.upper)
        ax.annotate(text, (1, at), fontsize=label.get_fontsize(), **beside, **PLAIN)
    ax.set_ylim(lines["bottom"].max() + _GAP, _GAP)
    ax.spines["left"].set_visible(False)


def forest(table: pd.DataFrame, level: float, ax: Any) -> Figure:
    lines = _forest_lines(table)
    panel = Panel(partial(_forest, table, lines), "", f"Hazard ratio ({interval_label(level)})", "")
    return compose([panel], ax, Layout("", single=(PAGE_WIDTH, 0.7 + _LINE_HEIGHT * lines["bottom"].max())))


def _baseline(rows: pd.DataFrame, level: float, ax: Axes) -> Key:
    strata = groups(rows.sort_values("time", kind="stable"), "outcome", "stratum")
    key = {
        f"{name}: {label}" if len(strata) > 1 else f"Estimate and {interval_label(level)}": marks.curve(
            ax, own["time"], own, place
        )
        for place, ((name, label), own) in enumerate(strata)
    }
    positive = rows[rows["estimate"] > 0]
    if len(positive) and positive["upper"].max() > _WIDE_BAND * positive["estimate"].max():
        marks.log_axis(ax.yaxis, *marks.log_range(positive))
    else:
        ax.set_ylim(bottom=0)
    return key


def _titled(name: str, rows: pd.DataFrame) -> str | tuple[str, str]:
    """With the values at which the other terms are held."""
    given = rows["given"].iloc[0] if "given" in rows else "with every term at 0"
    return (name, given) if given else name


def baselines(table: pd.DataFrame, structure: Structure, cumulative: bool, level: float, ax: Any) -> Figure:
    y = "Cumulative baseline hazard" if cumulative else f"Baseline hazard, per {structure.time}"
    panels = [
        Panel(partial(_baseline, rows, level), _titled(name, rows), clock_label(structure, structure.events[name]), y)
        for (name,), rows in groups(table.assign(stratum=table.get("stratum")), "outcome")
    ]
    return compose(panels, ax, Layout("outcome="))


def _ratio_curve(rows: pd.DataFrame, level: float, ax: Axes) -> Key:
    ax.axhline(1, **marks.GUIDE)
    line = marks.curve(ax, rows["value"], rows)
    (reference,) = ax.plot(rows["reference"].iloc[0], 1, "o", color=marks.INK, markersize=3.5)
    marks.log_axis(ax.yaxis, *marks.log_range(rows, 1))
    return {f"Estimate and {interval_label(level)}": line, "Reference": reference}


def curve_units(design: Design) -> dict[tuple[str, str], str]:
    """By event and term, what a curve's values are values of."""
    units = {}
    for name in design.structure.events:
        predictor = design.predictors[name]
        for linked in (each for each in predictor.linked if each.association.is_curved):
            straight = replace(linked.association, degree=1, is_spline=False)
            effects = design.predictors[straight.source].effect_labels
            for (stem, k), weight in product(zip(linked.stems, linked.components, strict=True), linked.weights):
                unit = association_unit(
                    design.structure, straight, effects[k] if straight.term.splits_effects else None
                )
                units[name, ":".join([stem, *predictor.encoder.parts(weight)])] = unit.removeprefix("1 unit of ")
    return units


def ratio_curves(table: pd.DataFrame, units: dict[tuple[str, str], str], level: float, ax: Any) -> Figure:
    panels = [
        Panel(
            partial(_ratio_curve, rows.sort_values("value"), level),
            (name, ", ".join(filter(None, [term, rows["given"].iloc[0]]))),
            units[name, term],
            f"Hazard ratio against {number(rows['reference'].iloc[0])}",
        )
        for (name, term), rows in groups(table, "outcome", "term")
    ]
    return compose(panels, ax, Layout("outcome= and term="))
