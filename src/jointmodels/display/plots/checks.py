"""Residuals and predictive checks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import Key, Layout, Panel, compose, groups, selected
from jointmodels.display.plots.text import clock_label, interval_label
from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.structure import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_KINDS = {"quantile": "Quantile", "response": "Response", "martingale": "Martingale", "cox_snell": "Cox-Snell"}
_STATISTICS = {  # the labels of x and y
    "mean": ("", "Mean of {response}"),
    "sd": ("", "SD of {response}"),
    "within_sd": ("", "SD of {response} within subjects"),
    "share": ("", "Share of measurements"),
    "within_correlation": ("", "Correlation within subjects"),
    "quantile": ("Probability", "Quantile of {response}"),
    "mean_by_time": ("{time}", "Mean of {response}"),
    "sd_by_time": ("{time}", "SD of {response}"),
    "share_by_time": ("{time}", "Share at each level"),
    "cumulative_incidence": ("{time}", "Cumulative incidence"),
    "mean_count": ("{time}", "Mean number of events"),
}
_MOST_CHECKS = 3  # of each outcome, by default


def _over_time(rows: pd.DataFrame, ax: Axes) -> Key:
    ax.axhline(0, **marks.GUIDE)
    marks.cloud(ax, rows["time"], rows["residual"])
    means = marks.period_means(rows["time"], rows["residual"], rows["weight"])
    return {"Mean by period": ax.plot(means["time"], means["estimate"], ".-", color=marks.RED, linewidth=1.3)[0]}


def _by_fate(rows: pd.DataFrame, ax: Axes) -> Key:
    """No trend is drawn: an event's residual depends on its time under the model, too."""
    had_event = rows["observed"].astype(float) > 0
    fates = {"No event": (rows[~had_event], marks.BLUE), "Event": (rows[had_event], marks.RED)}
    ax.axhline(0, **marks.GUIDE)
    return {name: marks.cloud(ax, own["time"], own["residual"], colour) for name, (own, colour) in fates.items()}


def _diagonal(ax: Axes) -> Key:
    return {"Expected": ax.axline((0, 0), slope=1, **marks.GUIDE)}


def _normal_quantiles(rows: pd.DataFrame, ax: Axes) -> Key:
    marks.cloud(ax, ndtri((np.arange(len(rows)) + 0.5) / len(rows)), np.sort(rows["residual"]))
    return _diagonal(ax)


def _cumulative_hazard(rows: pd.DataFrame, ax: Axes) -> Key:
    """Nelson and Aalen's estimate, which follows the diagonal for a censored unit exponential."""
    values, place = np.unique(rows["residual"], return_inverse=True)
    at_risk = np.bincount(place, rows["weight"])[::-1].cumsum()[::-1]
    events = np.bincount(place, rows["weight"] * rows["observed"].astype(float))
    x = np.append(0.0, values)
    y = np.append(0.0, np.cumsum(events / np.where(at_risk > 0, at_risk, 1.0)))
    kept = marks.thinned(x)
    ax.step(x[kept], y[kept], where="post", color=marks.BLUE, linewidth=1.3)
    return _diagonal(ax)


def _residual_panels(name: str, kind: str, rows: pd.DataFrame, structure: Structure) -> dict[str, Panel]:
    """By what the residuals are drawn against."""
    label = f"{_KINDS[kind]} residual"
    draw = _by_fate if name in structure.events else _over_time
    panels = {"time": Panel(partial(draw, rows), name, structure.time, label)}
    if kind == "quantile":
        panels["expected"] = Panel(partial(_normal_quantiles, rows), name, "Normal quantile", label)
    if kind == "cox_snell":
        panels["expected"] = Panel(partial(_cumulative_hazard, rows), name, label, "Cumulative hazard")
    return panels


def residuals(table: pd.DataFrame, structure: Structure, against: str | None, ax: Any) -> Figure:
    if against is not None:
        require_choice("setting of against=:", against, ("time", "expected"))
    panels = [
        panel
        for (name, kind), rows in groups(table, "outcome", "kind")
        for view, panel in _residual_panels(name, kind, rows, structure).items()
        if view == against or (against is None and (view != "time" or kind != "quantile" or np.ptp(rows["time"])))
    ]
    if not panels and against:
        raise ModelError("Only 'quantile' and 'cox_snell' residuals have an expected distribution; set kind=.")
    columns = 3 if against or len(panels) == 3 else 2 if len(panels) <= 6 else 4
    return compose(panels, ax, Layout("outcome= and against=", columns, 2.0 if len(panels) <= 3 else 1.7))


def _drift(rows: pd.DataFrame, coefficient: float, ax: Axes) -> Key:
    marks.cloud(ax, rows["elapsed"], rows["residual"])
    means = marks.period_means(rows["elapsed"], rows["residual"], rows["weight"])
    fitted = ax.axhline(coefficient, **marks.DARK_GUIDE)
    trend = marks.estimates(ax, means["time"], means, 1, linestyle="-", linewidth=1.3)
    return {"Fitted coefficient": fitted, "Mean by period, 95% interval": trend}


def schoenfeld(table: pd.DataFrame, structure: Structure, coefficients: Mapping[Any, float], ax: Any) -> Figure:
    panels = [
        Panel(
            partial(_drift, rows, coefficients[name, term]),
            (name, term),
            clock_label(structure, structure.events[name]),
            "Scaled Schoenfeld residual",
        )
        for (name, term), rows in groups(table, "outcome", "term")
    ]
    return compose(panels, ax, Layout("outcome= and term=", height=2.2))


def _replicated(rows: pd.DataFrame, level: float, ax: Axes) -> Key:
    observed: dict[str, Any] = {"marker": "D", "markersize": 2.8, "linestyle": "", "zorder": 3}
    replicated = f"Replicates: mean and {interval_label(level)}"
    if rows["at"].isna().all():
        place = np.arange(len(rows))
        bars = marks.estimates(ax, place, rows, marker="_", markersize=8)
        marks.name_ticks(ax.xaxis, rows["label"], 24 if len(rows) > 3 else 24 // len(rows))
        ax.tick_params(axis="x", labelrotation=90 * (len(rows) > 3))
        ax.set_xlim(-0.6, len(rows) - 0.4)
        (points,) = ax.plot(place, rows["observed"].to_numpy(), color=marks.INK, **observed)
        return {"Observed": points, replicated: bars}
    key: Key = {}
    for k, ((name, label), own) in enumerate(groups(rows, "outcome", "label")):
        colour = marks.series(k)["color"] if label else marks.INK
        (key["Observed"],) = ax.plot(own["at"].to_numpy(), own["observed"].to_numpy(), color=colour, **observed)
        key[f"{name}: {label}, replicates" if label else replicated] = marks.curve(ax, own["at"], own, k)
    return key


def _telling(rows: pd.DataFrame) -> pd.DataFrame:
    """An outcome's first few statistics: curves before single numbers, and shares before the rest."""
    names = sorted(rows["statistic"].unique(), key=lambda name: (not _STATISTICS[name][0], name != "share"))
    kept = [name for name in names if _STATISTICS[name][0] or name != "mean" or "mean_by_time" not in names]
    return rows[rows["statistic"].isin(kept[:_MOST_CHECKS])]


def predictive_check(table: pd.DataFrame, structure: Structure, statistic: Any, level: float, ax: Any) -> Figure:
    if statistic is None:
        table = pd.concat(_telling(rows) for _, rows in groups(table, "outcome"))
    elif not (isinstance(statistic, str) and statistic == "all"):
        table = selected(table, statistic=statistic)
    panels = []
    for (name, what), rows in groups(table, "outcome", "statistic"):
        marker = structure.markers.get(name)
        response = "" if marker is None else "the rank" if marker.family.has_levels else str(marker.response)
        x, y = (label.format(time=structure.time, response=response) for label in _STATISTICS[what])
        panels.append(Panel(partial(_replicated, rows, level), name, x, y))
    return compose(panels, ax, Layout("outcome= and statistic=", height=1.8))
