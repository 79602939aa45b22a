"""Users' labels as plain text that fits."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FONT_SIZE = 8.0
_CHARACTER = 0.56  # a generous mean width, in font sizes


def characters(inches: float, font_size: float = FONT_SIZE) -> int:
    return max(int(72 * inches / (_CHARACTER * font_size)), 8)


def _lines(text: str, width: int) -> list[str]:
    """Terms have few spaces, so a line may also break at their punctuation."""
    lines = [""]
    for word in re.split(r"(?:(?<=[ :)])|(?<=\w_))(?![ ,:)])|(?=\[)", text):
        for piece in (word[at : at + width] for at in range(0, len(word), width)):
            if len((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def wrapped(label: object, width: int, most_lines: int = 3) -> str:
    """What is too long loses its middle, since labels that are alike tend to differ at an end."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    breadth = sum(1.7 if ord(each) > 0x2E7F or each in "WM@%" else 1.2 if each.isupper() else 1 for each in text)
    width = int(width * len(text) / breadth) if text else width
    if len(lines := _lines(text, width)) > most_lines:
        lines = [*lines[: most_lines - 1], f"…{text[1 - width :]}"]
    return "\n".join(lines)


def heading(title: str | tuple[str, str], width: int) -> str:
    """An outcome and its term share a line if they fit, and otherwise each has lines of its own."""
    if isinstance(title, str):
        return wrapped(title, width)
    joined = wrapped(": ".join(title), width)
    return joined if "\n" not in joined else f"{wrapped(title[0], width, 2)}\n{wrapped(title[1], width)}"


def add_legend(owner: Any, key: Mapping[str, Any], width: int, **settings: Any) -> None:
    """On an Axes or a Figure. The labels go in afterwards, or those that start with an underscore would be lost."""
    legend = owner.legend(list(key.values()), ["?"] * len(key), handlelength=1.6, edgecolor="none", **settings)
    for line in legend.get_lines():
        line.set(linewidth=max(line.get_linewidth(), 0.9), alpha=1)
    for text, label in zip(legend.get_texts(), key, strict=True):
        text.set(text=wrapped(label, width, 2), **PLAIN)


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e6 else f"{value:.{digits}g}".replace("-", "−")


def with_interval(estimate: float, lower: float, upper: float) -> str:
    """With as many decimals as tell the ends apart."""
    if not (np.isfinite(upper) and 1e-3 < lower < upper < 1e4):
        return number(estimate) + f" ({number(lower)} to {number(upper)})" * (lower != upper)
    decimals = int(np.clip(1 - np.floor(np.log10(min(upper - lower, lower))), 2 * (lower < 10), 8))
    return f"{estimate:.{decimals}f} ({lower:.{decimals}f} to {upper:.{decimals}f})"


def interval_label(level: float) -> str:
    return f"{100 * level:g}% interval"


def response_label(marker: Longitudinal) -> str:
    return str(marker.response) + f" / {marker.trials}" * isinstance(marker.trials, str)


def clock_label(structure: Structure, event: Event) -> str:
    if event.timescale:
        return f"{event.timescale} + {structure.time}"
    if event.clock != "reset":
        return structure.time
    return f"{structure.time} since {f'entering {event.states[0]}' if event.states else 'the last event'}"
