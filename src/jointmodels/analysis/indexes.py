"""An index whose rows keep their order."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd


def index_as_listed(
    keys: list[tuple[Any, ...]], names: list[str], orders: Mapping[str, Iterable[Any]]
) -> pd.MultiIndex:
    """Its levels are in `orders`, or as they first appear, so that pandas finds part of a key without a warning."""
    levels = []
    codes = []
    for name, column in zip(names, zip(*keys, strict=True), strict=True):
        present = dict.fromkeys(column)
        levels.append(pd.Index([label for label in orders.get(name, present) if label in present]))
        codes.append(levels[-1].get_indexer(list(column)))
    return pd.MultiIndex(levels, codes, names=names)
