"""Users' labels as plain text that fits."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from jointmodels.spec.outcomes import Event, Longitudinal
from jointmodels.spec.structure import Structure

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FONT_SIZE = 8.0
_CHARACTER = 0.58  # a generous mean width, in font sizes


def characters(inches: float, font_size: float = FONT_SIZE) -> int:
    return max(int(72 * inches / (_CHARACTER * font_size)), 8)


def wrapped(label: object, width: int, most_lines: int = 3) -> str:
    """What is too long loses its middle, since labels that are alike tend to differ at an end."""
    lines = []
    for paragraph in str(label).split("\n"):
        paragraph = "".join(each if each.isprintable() else " " for each in paragraph)
        narrowed = int(width / (1 + 0.5 * sum(each.isupper() for each in paragraph) / max(len(paragraph), 1)))
        own = textwrap.wrap(paragraph, narrowed, break_on_hyphens=False)
        if len(own) > most_lines:
            own = [*own[: most_lines - 1], f"…{paragraph[1 - narrowed :]}"]
        lines += own
    return "\n".join(lines)


def add_legend(owner: Any, key: Mapping[str, Any], width: int, **settings: Any) -> None:
    """On an Axes or a Figure. The labels go in afterwards, or those that start with an underscore would be lost."""
    legend = owner.legend(list(key.values()), ["?"] * len(key), frameon=False, handlelength=1.6, **settings)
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
    if event.clock != "reset":
        return structure.time
    return f"{structure.time} since {f'entering {event.states[0]}' if event.states else 'the last event'}"
