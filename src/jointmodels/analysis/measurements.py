"""The observed measurements as a table to draw."""

from typing import Any

import numpy as np
import pandas as pd

from jointmodels.design.design import Design
from jointmodels.errors import DataError, first_few, require_choice
from jointmodels.spec.arguments import whole_number


def _shown(design: Design, ids: Any, lines: int) -> Any:
    """A flag for each subject: those listed, or a fixed random sample."""
    everyone = pd.Index(design.cohort.ids)
    if ids is None:
        return np.random.default_rng(0).permutation(len(everyone)) < whole_number("lines", lines, 0)
    ids = list(ids) if pd.api.types.is_list_like(ids) else [ids]
    if unknown := [repr(each) for each in ids if each not in everyone]:
        raise DataError(f"There is no subject with the id {first_few(unknown)}.")
    return everyone.isin(ids)


def _groups(design: Design, by: str | None) -> pd.Categorical:
    codes = np.zeros(len(design.cohort.ids), dtype=int)
    if by is None:
        return pd.Categorical.from_codes(codes, [""])
    require_choice("event to group by:", by, design.structure.events)
    episodes = design.cohort.events[by]
    codes[episodes.subject[episodes.happened]] = 1
    return pd.Categorical.from_codes(codes, [f"no {by}", by])


def measurement_table(design: Design, names: list[str], by: str | None, ids: Any, lines: int) -> pd.DataFrame:
    """A level's `value` is its place, and a count out of a column of trials is a proportion."""
    by_subject = {
        "group": _groups(design, by),
        "is_shown": _shown(design, ids, lines),
        "weight": design.cohort.weights,
    }
    tables = []
    for name in names:
        rows = design.cohort.markers[name]
        has_trials = isinstance(design.structure.markers[name].trials, str)
        value = rows.response / np.where(rows.trials > 0, rows.trials, np.nan) if has_trials else rows.response
        columns = {"outcome": name, "subject": rows.subject, "time": rows.time, "value": value.astype(float)}
        tables.append(pd.DataFrame(columns | {key: each[rows.subject] for key, each in by_subject.items()}))
    return pd.concat(tables, ignore_index=True).dropna(subset="value")
