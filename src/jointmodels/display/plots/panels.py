"""Laying panels out, on a new figure or on the user's Axes. Nothing here touches rcParams or pyplot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jointmodels.display.plots.text import FONT_SIZE, PLAIN, add_legend, characters, heading, wrapped
from jointmodels.errors import ModelError, counted, require_choice
from jointmodels.spec.term_names import listed_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Key: TypeAlias = dict[str, Any]  # a legend: from labels to artists
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0  # of a journal, in inches
MOST_PANELS = 300
_MARGIN = 0.6  # what a panel loses to the labels of an axis
_LINE = 1.25 * FONT_SIZE / 72
_DPI = 150


class Panel(NamedTuple):
    draw: Callable[[Axes], Key | None]  # returns its part of the figure's legend
    title: str | tuple[str, str]
    x: str
    y: str


class Layout(NamedTuple):
    choose_with: str  # the arguments that select panels
    columns: int = 3  # at most
    height: float = 2.0  # of each of several rows
    single: tuple[float, float] = (COLUMN_WIDTH, 2.6)
    note: str = ""
    block: int = 0  # after this many panels a new row starts


def listed(what: str, wanted: Any, choices: Iterable[str]) -> list[str]:
    """One name, several, or None for all."""
    if isinstance(wanted, pd.DataFrame):
        raise ModelError(f"This argument names the {what} to draw. Pass tables by name: visits=, subjects=.")
    choices = list(dict.fromkeys(choices))
    names = choices if wanted is None else list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    names = [listed_term(name, choices) for name in names] if what == "term" else names
    for name in names:
        require_choice(what, name, choices)
    if not names:
        raise ModelError(f"There is no {what} to draw.")
    return list(dict.fromkeys(names))


def selected(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns hold the wanted names, each chosen from what the one before has left."""
    for column, names in wanted.items():
        table = table[table[column].isin(listed(column, names, table[column].unique()))]
    return table


def groups(table: pd.DataFrame, *columns: str) -> list[tuple[Any, pd.DataFrame]]:
    """In the table's order, each with a tuple of the columns' values."""
    return list(table.groupby(list(columns), sort=False, dropna=False))


def each_axes(ax: Any) -> list[Axes]:
    """From one Axes, or a list, array or mapping of them."""
    return list(np.asarray(list(ax.values()) if isinstance(ax, dict) else ax, dtype=object).ravel())


def _given_axes(ax: Any, n: int, layout: Layout) -> list[Axes]:
    from matplotlib.axes import Axes

    axes = each_axes(ax)
    if not all(isinstance(each, Axes) for each in axes):
        raise ModelError(f"ax must be a Matplotlib Axes, or a list or array of them, not {ax!r}.")
    if len(axes) != n:
        advice = f"Pass {n} Axes, or select one panel with {layout.choose_with}." if n > 1 else "Pass one."
        raise ModelError(f"This plot has {counted(n, 'panel')}, but ax= holds {len(axes)} Axes. {advice}")
    return axes


def _label(ax: Axes, panel: Panel, width: float, height: float, **style: Any) -> None:
    size = float(style.get("fontsize", ax.xaxis.label.get_fontsize()))
    ax.set_title(heading(panel.title, characters(width, style.get("fontsize", 1.2 * size))), **PLAIN, **style)
    ax.set_xlabel(wrapped(panel.x, characters(width, size), 4), **PLAIN, **style)
    ax.set_ylabel(wrapped(panel.y, characters(height, size), 3), **PLAIN, **style)


def _drawn(panels: Sequence[Panel], axes: Sequence[Axes]) -> Key:
    key: Key = {}
    for panel, ax in zip(panels, axes, strict=True):
        key |= panel.draw(ax) or {}
    return key


def _on_given(panels: Sequence[Panel], axes: list[Axes]) -> Figure:
    """These keep the user's style. Each entry of the legend goes on the first panel that has it."""
    shown: Key = {}
    for panel, ax in zip(panels, axes, strict=True):
        key = {label: artist for label, artist in (panel.draw(ax) or {}).items() if label not in shown}
        width = ax.bbox.width / ax.figure.dpi
        height = ax.bbox.height / ax.figure.dpi
        _label(ax, panel, width, height)
        if key and ax.get_legend() is None:
            add_legend(ax, key, characters(0.7 * width), fontsize="small")
            shown |= key
    return axes[0].figure.figure


def _cells(n: int, layout: Layout) -> list[tuple[int, int]]:
    """Each panel's row and column."""
    block = layout.block or n
    columns = 2 if (block, layout.columns) == (4, 3) else min(block, layout.columns)
    return [(k // block * -(-block // columns) + k % block // columns, k % block % columns) for k in range(n)]


def _new_axes(figure: Figure, cells: list[tuple[int, int]], columns: int) -> list[Axes]:
    grid = figure.add_gridspec(cells[-1][0] + 1, columns)
    axes = [figure.add_subplot(grid[cell]) for cell in cells]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(which="both", labelsize=FONT_SIZE - 1, width=0.6)
        ax.spines[:].set_linewidth(0.6)
        ax.ticklabel_format(useOffset=False, scilimits=(-4, 5), useMathText=False)
        ax.locator_params(nbins=3 if columns > 3 else 5 if columns == 3 else 6, steps=[1, 2, 5, 10])
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_offset_text().set_fontsize(FONT_SIZE - 1)
    return axes


def _add_key(figure: Figure, key: Key) -> float:
    """Below the panels. Returns the inches that it needs."""
    across = characters(figure.get_figwidth() - 0.2, FONT_SIZE - 1)
    longest = min(max(map(len, key)), across - 8, 45)
    fits_one_row = sum(len(label) + 7 for label in key) <= across
    columns = len(key) if fits_one_row else max(across // (longest + 7), 1)
    add_legend(figure, key, 45, loc="outside lower center", ncols=columns, fontsize=FONT_SIZE - 1, columnspacing=1.2)
    lines = max(text.get_text().count("\n") for text in figure.legends[0].get_texts()) + 1
    return 0.1 + -(-len(key) // columns) * lines * _LINE


def compose(panels: Sequence[Panel], ax: Any, layout: Layout) -> Figure:
    if (n := len(panels)) > MOST_PANELS:
        raise ModelError(f"This plot has {n} panels, and the most is {MOST_PANELS}. Select with {layout.choose_with}.")
    if not n:
        raise ModelError("There is nothing to draw: the table has no rows.")
    if ax is not None:
        return _on_given(panels, _given_axes(ax, n, layout))
    from jointmodels.display.plots.figure import Plot

    cells = _cells(n, layout)
    columns = max(column for _, column in cells) + 1
    width, height = layout.single if n == 1 else (PAGE_WIDTH, layout.height * (1.2 if columns < 3 else 1))
    figure = Plot((width, height), dpi=_DPI, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.06, w_pad=0.05)  # type: ignore[union-attr, call-arg]
    axes = _new_axes(figure, cells, columns)
    key = _drawn(panels, axes)
    for panel, each in zip(panels, axes, strict=True):
        _label(each, panel, width / columns - _MARGIN * bool(panel.y) - 0.1, height - _MARGIN, fontsize=FONT_SIZE)
    breaks = pd.Series([f"{each.get_title()}{each.get_xlabel()}".count("\n") for each in axes])
    total = (height + _LINE * breaks.groupby([row for row, _ in cells]).max()).sum()
    if layout.note:
        figure.suptitle(note := wrapped(layout.note, characters(width - 0.2)), fontsize=FONT_SIZE, **PLAIN)
        total += _LINE * (note.count("\n") + 1.5)
    figure.set_figheight(total + (_add_key(figure, key) if key else 0))
    return figure
