"""Marginal associations: over time, and as a map of lags."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import FONT_SIZE, PLAIN, interval_label, number, response_label, wrapped
from jointmodels.spec.outcomes import Longitudinal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DOT: dict[str, Any] = {"color": marks.INK, "markersize": 2.5, "markeredgecolor": "white", "markeredgewidth": 0.5}
_MEANS = {"mean_at": "Mean before the change", "mean_to": "Mean after the change"}


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else number(value, 4)


def _curves(rows: pd.DataFrame, x: str, on: str, level: float, ax: Axes) -> Key:
    if rows["quantity"].iloc[0] == "difference":
        ax.axhline(0, **marks.GUIDE)
    estimate = f"Estimate and {interval_label(level)}"
    if x == "at" and not pd.api.types.is_numeric_dtype(rows["at"]):
        marks.name_ticks(ax.xaxis, rows["at"], 30 // len(rows) + 3)
        ax.set_xlim(-0.6, len(rows) - 0.4)
        return {estimate: marks.estimates(ax, np.arange(len(rows)), rows)}
    lines = (
        [(estimate, rows)] if x == "at" else [(f"From {on} = {_shown(at)}", own) for (at,), own in groups(rows, "at")]
    )
    return {label: marks.curve(ax, np.sort(own[x]), own.sort_values(x), k) for k, (label, own) in enumerate(lines)}


def _colours(values: pd.Series) -> dict[str, Any]:
    """One scale for all panels of a quantity, white at zero if the sign changes."""
    low = values.min()
    high = values.max()
    if low < 0 < high:
        return {"cmap": "RdBu_r", "vmin": -max(-low, high), "vmax": max(-low, high)}
    return {"cmap": "Blues_r" if high <= 0 else "Reds", "vmin": min(low, 0.7 * low), "vmax": max(high, 0.7 * high)}


def _lag_map(rows: pd.DataFrame, label: str, colours: dict[str, Any], level: float, ax: Axes) -> Key:
    grid = rows.pivot_table("estimate", "covariate_time", "time", dropna=False)
    mesh = ax.pcolormesh(grid.columns, grid.index, grid.to_numpy(), shading="nearest", rasterized=True, **colours)
    bar = ax.figure.colorbar(mesh, ax=ax, format="{x:.4g}")
    bar.set_label(wrapped(label, 32, 2), fontsize=FONT_SIZE, **PLAIN)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1)
    first = max(grid.index[0], grid.columns[0])
    key: Key = {}
    if first < (last := min(grid.index[-1], grid.columns[-1])):
        (key["Same time"],) = ax.plot([first, last], [first, last], **marks.DARK_GUIDE)
    open_ = rows[(rows["lower"] <= 0) & (rows["upper"] >= 0) & (rows["quantity"] == "difference")]
    if len(open_):
        (dots,) = ax.plot(open_["time"], open_["covariate_time"], "o", **_DOT)
        key[f"{interval_label(level)} holds 0"] = dots
    return key


def _measure(outcome: Longitudinal, quantity: str, level: str) -> str:
    what = f"chance of {outcome.name} = {level}" if level else f"mean {response_label(outcome)}"
    return f"Change in {what}" if quantity == "difference" else what[0].upper() + what[1:]


def marginal(
    table: pd.DataFrame, pair: tuple[Longitudinal, Longitudinal], time: str, change: str, level: float, ax: Any
) -> Figure:
    """`pair` is the outcome and the covariate, and `change` says what is done to the latter."""
    outcome, covariate = pair
    on = response_label(pair[1])
    table = table.assign(quantity=table.get("quantity", "difference"), level=table.get("level", ""))
    is_lagged = "covariate_time" in table and ("time" not in table or any(table["time"] != table["covariate_time"]))
    clocks = {"time": f"{time} of {outcome.name}" if is_lagged else time}
    clocks |= {"covariate_time": f"{time} of {covariate.name}"} if is_lagged else {}
    varying = [column for column in clocks if column in table and table[column].nunique() > 1]
    fixed = [f"{clocks[c]} = {table[c].iloc[0]:g}" for c in clocks if c in table and c not in varying]
    heading = ", ".join([f"Changing {on} {change}", *fixed, *[f"averaged over {time}"] * ("time" not in table)])
    panels = []
    for (quantity, label, *at), rows in groups(table, "quantity", "level", *["at"] * (len(varying) == 2)):
        title = _MEANS.get(quantity, heading)
        measure = _measure(outcome, quantity, label)
        if at:
            alike = table["estimate"][table["quantity"].isin(_MEANS) == (quantity in _MEANS)]
            draw = partial(_lag_map, rows, measure, _colours(alike), level)
            panels.append(Panel(draw, f"{title}, from {_shown(at[0])}", *clocks.values()))
        else:
            x = varying[0] if varying else "at"
            panels.append(Panel(partial(_curves, rows, x, on, level), title, clocks.get(x, f"From {on}"), measure))
    return compose(panels, ax, Layout("one at= and outcome_level=, without means=", 2 if len(varying) == 2 else 3))
