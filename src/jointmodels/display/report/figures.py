"""The plots of a report."""

from typing import Any


def pictures(fit: Any, level: float, has_ratios: bool) -> dict[str, list[Any]]:
    return {}
