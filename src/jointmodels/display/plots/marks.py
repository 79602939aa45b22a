"""The colours and marks that the plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jointmodels.data.times import with_exact_ties
from jointmodels.display.plots.text import PLAIN, number, wrapped
from jointmodels.engine.lanes import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's colours, without the yellow that is too faint for a line.
COLOURS = BLUE, RED, *_ = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
INK, GREY = "#222222", "#777777"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": "--", "zorder": 1.5}
DARK_GUIDE: dict[str, Any] = GUIDE | {"color": INK, "zorder": 2.5}
MOST_POINTS = 5000
_DASHES = ("-", "--", "-.", ":")
_EXTREMES = 50
_OPEN = 1e12  # as the ratio of an interval's ends
_MOST_PERIODS = 8
_LEAST_IN_PERIOD = 8


def series(place: int) -> dict[str, Any]:
    """Dashes tell lines apart in grey print, and where the colours come round again."""
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": _DASHES[place % len(_DASHES)]}


def estimates(ax: Axes, x: Any, table: pd.DataFrame, place: int = 0, **style: Any) -> Any:
    """Points with their intervals, which need not hold a posterior mean."""
    colour = series(place)["color"]
    ax.vlines(x, table["lower"], table["upper"], color=colour, linewidth=1)
    return ax.plot(x, table["estimate"], **{"color": colour, "marker": "o", "markersize": 3, "linestyle": ""} | style)[
        0
    ]


def curve(ax: Axes, x: Any, table: pd.DataFrame, place: int = 0, **style: Any) -> Any:
    """A line in its band."""
    if len(table) == 1:
        return estimates(ax, x, table, place)
    x = np.asarray(x, dtype=float)
    style = series(place) | {"linewidth": 1.3} | style
    band = ax.fill_between(x, table["lower"], table["upper"], color=style["color"], alpha=0.18, linewidth=0)
    return band, ax.plot(x, table["estimate"].to_numpy(), **style)[0]


def evenly(n: int, most: int) -> Integers:
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.int64)


def thinned(values: Floats) -> Integers:
    """Places of evenly spaced ranks, and of all the extremes."""
    order = np.argsort(values, kind="stable")
    return np.unique(np.concatenate([order[evenly(len(order), MOST_POINTS)], order[:_EXTREMES], order[-_EXTREMES:]]))


def cloud(ax: Axes, x: Any, y: Any, colour: str = BLUE) -> Any:
    x = np.asarray(x, dtype=float)
    y = np.asarray(y, dtype=float)
    kept = thinned(y)
    is_dense = len(y) > 500
    style: dict[str, Any] = {
        "markersize": 2 if is_dense else 3,
        "alpha": 0.3 if is_dense else 0.55,
        "markeredgewidth": 0,
    }
    return ax.plot(x[kept], y[kept], "o", color=colour, rasterized=is_dense, **style)[0]


def _periods(time: Floats) -> Integers:
    """Each time alone if there are few. Otherwise runs of about equal size, which keep tied times together."""
    distinct, place, counts = np.unique(with_exact_ties(time), return_inverse=True, return_counts=True)
    if len(distinct) <= (n := int(np.clip(len(time) // _LEAST_IN_PERIOD, 1, _MOST_PERIODS))):
        return place
    middles = (counts.cumsum() - counts / 2) / len(time)
    return np.unique((n * middles).astype(int), return_inverse=True)[1][place]


def period_means(time: Any, values: Any, weights: Any) -> pd.DataFrame:
    """With 95% intervals that take the values as independent."""
    time, values, weights = (np.asarray(each, dtype=float)[np.asarray(weights) > 0] for each in (time, values, weights))
    period = _periods(time)
    shares = weights / np.bincount(period, weights)[period]
    df = np.maximum(np.bincount(period) - 1, 1)
    mean = np.bincount(period, shares * values)
    margin = stdtrit(df, 0.975) * np.sqrt(np.bincount(period, (shares * (values - mean[period])) ** 2) * (df + 1) / df)
    columns = {"estimate": mean, "lower": mean - margin, "upper": mean + margin}
    return pd.DataFrame({"time": np.bincount(period, shares * time), **columns})


def name_ticks(axis: Axis, labels: Any, width: int) -> None:
    axis.set_ticks(range(len(labels)), [wrapped(label, width, 2) for label in labels], **PLAIN)


def log_axis(axis: Axis, low: float, high: float) -> None:
    """With plain numbers, at round values over a range of any width."""
    from matplotlib import ticker

    axis.axes.set(**{f"{(name := axis.axis_name)}scale": "log", f"{name}lim": (low, high)})  # type: ignore[attr-defined]
    decades = np.log10(high / low)
    steps = (1, 2, 5) if decades < 2 else (1, 3) if decades < 3 else (1,)
    linear = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    axis.set_major_locator(linear if decades < 0.8 else ticker.LogLocator(subs=steps, numticks=6 if decades > 4 else 9))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: number(value, 6 if decades < 0.8 else 3)))
    axis.set_minor_locator(ticker.NullLocator())


def log_range(table: pd.DataFrame, *also: float) -> tuple[float, float]:
    """It holds `also` and the estimates, but for any that the data leave open. Long intervals run off the edge."""
    is_settled = table["upper"] <= _OPEN * table["lower"]
    table = table[is_settled] if is_settled.any() else table
    centres = np.log(np.append(table["estimate"].fillna(1.0).clip(1e-100, 1e100), also))
    ends = np.log(table[["lower", "upper"]].clip(1e-300, 1e300).to_numpy())
    ends = np.append(ends[~np.isnan(ends)], centres)
    low = min(centres.min(), max(ends.min(), centres.min() - 5))
    high = max(centres.max(), min(ends.max(), centres.max() + 5))
    margin = 0.05 * (high - low) or 0.1
    return float(np.exp(low - margin)), float(np.exp(high + margin))
