"""The mark on a table or figure from a fit that did not converge. Unlike a warning, it goes where they go."""

from typing import Any

import pandas as pd

from jointmodels.display.plots.panels import each_axes

MARK = "NOT CONVERGED"
_HEADING = f"{MARK}: do not rely on these numbers. The fit's diagnostics['problems'] say why."


class UnconvergedTable(pd.DataFrame):
    """A DataFrame that prints under a heading, even after it is rounded or its rows are selected."""

    @property
    def _constructor(self) -> type["UnconvergedTable"]:
        return UnconvergedTable

    def __repr__(self) -> str:
        return f"{_HEADING}\n{super().__repr__()}"

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return html and f"<p><strong>{_HEADING}</strong></p>\n{html}"


def _stamp(ax: Any) -> None:
    style = {"color": "firebrick", "alpha": 0.6, "fontsize": 10, "fontweight": "bold", "rotation": 20}
    ax.text(0.5, 0.5, MARK, transform=ax.transAxes, ha="center", va="center", zorder=10, in_layout=False, **style)


def marked(result: Any, ax: Any = None) -> Any:
    """A table or figure with the mark on it. Anything else is returned as it is.

    If the user gave Axes to draw on, only those are marked: the rest of the figure may show another fit.
    """
    if isinstance(result, pd.DataFrame):
        return UnconvergedTable(result)
    if hasattr(result, "savefig"):  # Matplotlib is too slow to import just to ask for the type
        panels = [each for each in result.axes if each.get_label() != "<colorbar>"] if ax is None else each_axes(ax)
        for panel in panels:
            _stamp(panel)
    return result
