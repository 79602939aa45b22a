"""Warm starts as the plain data that tasks return and checkpoints keep."""

from typing import Any

from jointmodels.fit import Fit
from jointmodels.inference.warm_start import Start


def start_of(fit: Fit) -> dict[str, Any]:
    return fit._start._asdict()


def starting(options: dict[str, Any], start: dict[str, Any] | None) -> dict[str, Any]:
    """A fit's options, with this start unless they have their own."""
    return options if start is None or options.get("start") is not None else options | {"start": Start(**start)}
