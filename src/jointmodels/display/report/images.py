"""A figure as a small image to embed."""

import base64
import io
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

_DPI = 170
_SHOWN_DPI = 116
_STYLE_LOCK = threading.Lock()  # Matplotlib's style is global


class Image(NamedTuple):
    png: str  # in base64
    width: int  # in CSS pixels
    height: int


def drawn(plot: Callable[[], Any]) -> Image:
    """In Matplotlib's default style, whatever the user's. Pixels bound the size, and a palette cuts it to a third."""
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL.Image import Quantize, frombuffer

    with _STYLE_LOCK, style.context("default"):
        (figure := plot()).set_dpi(_DPI)
        (canvas := FigureCanvasAgg(figure)).draw()
    pixels = frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba())).convert("RGB")
    pixels.quantize(method=Quantize.MAXCOVERAGE).save(file := io.BytesIO(), "png")
    width, height = (round(inches * _SHOWN_DPI) for inches in figure.get_size_inches())
    return Image(base64.b64encode(file.getvalue()).decode(), width, height)
