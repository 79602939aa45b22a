"""Usual exposure beside what was measured."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import interval_label, response_label
from jointmodels.spec.structure import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OBSERVED = {"single": "One measurement", "personal_mean": "Personal mean"}


def _densities(rows: pd.DataFrame, level: float, ax: Axes) -> Key:
    key = {f"Usual, {interval_label(level)}": marks.curve(ax, rows["value"], rows)}
    for place, (column, label) in enumerate(_OBSERVED.items(), 1):
        (key[label],) = ax.plot(rows["value"].to_numpy(), rows[column].to_numpy(), linewidth=1, **marks.series(place))
    ax.set_ylim(bottom=0)
    return key


def densities(table: pd.DataFrame, structure: Structure, cumulative: bool, level: float, ax: Any) -> Figure:
    y = "Share of the cohort below" if cumulative else "Density"
    panels = [
        Panel(partial(_densities, rows.sort_values("value"), level), name, response_label(structure.markers[name]), y)
        for (name,), rows in groups(table, "outcome")
    ]
    return compose(panels, ax, Layout("outcome="))
