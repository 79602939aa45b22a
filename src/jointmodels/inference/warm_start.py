"""Starting from an earlier fit. θ is standardised, so a coordinate means much the same in any similar cohort."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats


def _names(design: Design) -> list[Sequence[str]]:
    return [coordinate[:3] for coordinate in design.ledger.coordinates]


def _keys(names: list[Sequence[str]]) -> list[tuple[object, ...]]:
    """A smooth's coordinates share a name, and correspond only if they are as many."""
    totals = Counter(map(tuple, names))
    seen = Counter[tuple[str, ...]]()
    keys = list[tuple[object, ...]]()
    for name in map(tuple, names):
        keys.append((*name, seen[name], totals[name]))
        seen[name] += 1
    return keys


class Start(NamedTuple):
    """Small enough to travel to a worker, and to be kept in a checkpoint."""

    names: list[Sequence[str]]
    theta: Floats

    @classmethod
    def of(cls, design: Design, theta: Floats) -> "Start":
        return cls(_names(design), theta)

    def carried_to(self, design: Design) -> Floats:
        """Coordinates that the earlier model lacks keep their usual start."""
        known = dict(zip(_keys(self.names), self.theta, strict=True))
        return np.array([known.get(key, start) for key, start in zip(_keys(_names(design)), design.start, strict=True)])
