"""Warm starts that can travel to a worker, and be kept in a checkpoint."""

from types import SimpleNamespace
from typing import Any

from jointmodels.fit import Fit


def start_of(fit: Fit) -> dict[str, Any]:
    names = [coordinate[:3] for coordinate in fit._design.ledger.coordinates]
    return {"names": names, "theta": fit._findings.estimates.centre}


class Start(Fit):
    """As much of a fit as `start=` reads, without its subjects or draws."""

    def __init__(self, names: list[Any], theta: Any) -> None:
        ledger, estimates = SimpleNamespace(coordinates=list(map(tuple, names))), SimpleNamespace(centre=theta)
        vars(self).update(_design=SimpleNamespace(ledger=ledger), _findings=SimpleNamespace(estimates=estimates))

    def __repr__(self) -> str:
        return "Start"


def starting(options: dict[str, Any], start: dict[str, Any] | None) -> dict[str, Any]:
    """A fit's options, with this start unless they have their own."""
    return options if start is None or options.get("start") is not None else options | {"start": Start(**start)}
