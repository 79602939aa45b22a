"""Starting from an earlier fit. θ is standardised, so a coordinate means much the same in any similar cohort."""

from collections import Counter

import numpy as np

from jointmodels.design.design import Design
from jointmodels.engine.lanes import Floats


def _keys(design: Design) -> list[tuple[object, ...]]:
    """A smooth's coordinates share a name, and correspond only if they are as many."""
    names = [coordinate[:3] for coordinate in design.ledger.coordinates]
    totals, seen, keys = Counter(names), Counter[tuple[str, str, str]](), []
    for name in names:
        keys.append((*name, seen[name], totals[name]))
        seen[name] += 1
    return list(keys)


def carried_over(earlier: Design, theta: Floats, design: Design) -> Floats:
    """Coordinates that the earlier model lacks keep their usual start."""
    known = dict(zip(_keys(earlier), theta, strict=True))
    return np.array([known.get(key, start) for key, start in zip(_keys(design), design.start, strict=True)])
