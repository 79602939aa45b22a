"""ROC and calibration curves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.display.plots import marks
from jointmodels.display.plots.panels import COLUMN_WIDTH, Key, Layout, Panel, compose, groups
from jointmodels.display.plots.text import FONT_SIZE, add_legend, interval_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LAYOUT = Layout("event=, and one landmark and horizon", height=2.4, single=(COLUMN_WIDTH, 3.3))


def _square(ax: Axes, top: float) -> None:
    ax.plot([0, top], [0, top], **marks.GUIDE)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))


def _roc(rows: pd.DataFrame, scores: list[str], ax: Axes) -> None:
    _square(ax, 1.0)
    key = {}
    for (score,), own in groups(rows, "score"):
        x = 1 - own["specificity"].to_numpy()
        y = own["sensitivity"].to_numpy()
        kept = marks.evenly(len(x), marks.MOST_POINTS)
        area = np.trapezoid(y, x)
        label = f"{score}: " * (len(scores) > 1) + (f"AUC {area:.3f}" if np.isfinite(area) else "no AUC")
        (key[label],) = ax.plot(x[kept], y[kept], linewidth=1.3, **marks.series(scores.index(score)))
    add_legend(ax, key, 24, fontsize=FONT_SIZE - 1, loc="lower right")


def _calibration(level: float, rows: pd.DataFrame, scores: list[str], ax: Axes) -> Key:
    _square(ax, min(1.05 * np.nanmax(rows[["predicted", "upper"]].to_numpy(), initial=1e-6), 1.0))
    draw: Any = marks.estimates if "at_risk" in rows else marks.curve
    key = {score: draw(ax, own["predicted"], own, scores.index(score)) for (score,), own in groups(rows, "score")}
    return key if len(scores) > 1 else {f"Estimate and {interval_label(level)}": key.popitem()[1]}


def _panels(table: pd.DataFrame, draw: Callable[..., Key | None], time: str, x: str, y: str) -> list[Panel]:
    return [
        Panel(partial(draw, rows, list(table["score"].unique())), f"{event}, {time} {start:g} to {end:g}", x, y)
        for (start, end, event), rows in groups(table, "landmark", "horizon", "event")
    ]


def roc(table: pd.DataFrame, time: str, ax: Any) -> Figure:
    return compose(_panels(table, _roc, time, "1 − specificity", "Sensitivity"), ax, _LAYOUT)


def calibration(table: pd.DataFrame, time: str, level: float, ax: Any) -> Figure:
    return compose(_panels(table, partial(_calibration, level), time, "Predicted risk", "Observed risk"), ax, _LAYOUT)
