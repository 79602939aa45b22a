"""A figure that pyplot does not hold, so that it is safe in threads and is freed like any other object."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

_NOTEBOOK_DPI = 200


class Plot(Figure):
    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and show it, as `plt.show()` does."""
        from matplotlib import pyplot

        if self not in map(pyplot.figure, pyplot.get_fignums()):
            adopt: Any = lambda **_: self  # noqa: E731
            pyplot.figure(FigureClass=adopt)
        pyplot.show()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A notebook has no way to show a figure of its own until pyplot has made one."""
        self.savefig(file := BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return file.getvalue(), {"width": round(self.get_figwidth() * _NOTEBOOK_DPI * 0.6)}
