"""Posterior marginals, and the chains that they come from."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.design.parameters import Reported
from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import interval_label
from jointmodels.engine.lanes import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CHOOSE = "outcome= and term="


def _marginal(rows: pd.DataFrame, name: str, level: float, ax: Axes) -> Key:
    x = rows["value"].to_numpy()
    density = rows["density"].to_numpy()
    key: Key = {name: ax.plot(x, density, color=marks.BLUE, linewidth=1.2)[0]}
    shading: dict[str, Any] = {"color": marks.BLUE, "alpha": 0.2, "linewidth": 0}
    key[interval_label(level)] = ax.fill_between(x, density, where=rows["inside"], **shading)
    if "prior" in rows:
        (key["Prior"],) = ax.plot(x, rows["prior"].to_numpy(), linewidth=1.2, zorder=3, **marks.series(1))
    # A vague prior lies along zero, where the axis would hide it.
    top = float(np.nanmax([1e-300, *density, *np.clip(rows.get("prior", density), 0, 3 * density.max())]))
    ax.set_ylim(-0.04 * top, 1.06 * top)
    ax.margins(x=0)
    return key


def marginals(table: pd.DataFrame, name: str, level: float, note: str, ax: Any) -> Figure:
    """`name` is what the densities are."""
    panels = [
        Panel(partial(_marginal, rows, name, level), outcome, term, "Density")
        for (outcome, term), rows in groups(table, "outcome", "term")
    ]
    return compose(panels, ax, Layout(_CHOOSE, columns=3 if len(panels) <= 12 else 4, height=1.45, note=note))


def _trace(chains: Floats, diverged: Any, ax: Axes) -> Key:
    draw = np.arange(1, chains.shape[1] + 1)
    key = {}
    for place, chain in enumerate(chains):
        style = {"color": marks.series(place)["color"], "linewidth": 0.4, "alpha": 0.7, "rasterized": True}
        (key[f"Chain {place + 1}"],) = ax.plot(draw, chain, **style)
    if len(at := draw[diverged.any(axis=0)]):
        (key["Divergence"],) = ax.plot(at, 0 * at + 0.03, "|", color=marks.INK, transform=ax.get_xaxis_transform())
    ax.margins(x=0)
    return key


def traces(rows: list[Reported], values: Floats, diverged: Any, note: str, ax: Any) -> Figure:
    """`values` is (rows, chains, draws), and `diverged` (chains, draws)."""
    panels = [
        Panel(partial(_trace, chains, diverged), (row.outcome, row.term), "Draw", "Value")
        for row, chains in zip(rows, values, strict=True)
    ]
    return compose(panels, ax, Layout(_CHOOSE, height=1.35, note=note))
