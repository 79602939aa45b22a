"""A fit as text, and tables as files."""

from pathlib import Path

import numpy as np
import pandas as pd

from jointmodels.atomic import write_whole
from jointmodels.design.design import Design
from jointmodels.errors import counted
from jointmodels.inference.result import Findings
from jointmodels.spec.outcomes import Event, Submodel

_SHOWN = ["estimate", "sd", "lower", "upper"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _numbers(row: pd.Series) -> str:
    """All to the precision of the SD's second digit."""
    decimals = max(0, 1 - int(np.floor(np.log10(row["sd"])))) if 0 < row["sd"] < np.inf else 3
    cells = [f"{row[column]:.{decimals}f}" for column in _SHOWN]
    return "".join(
        f"{cell if len(cell) < 11 else format(row[c], '.3g'):>11}" for cell, c in zip(cells, _SHOWN, strict=True)
    )


def _heading(design: Design, name: str) -> str:
    if name == "correlation":
        return "correlation"
    outcome = design.predictors[name].outcome
    if isinstance(outcome, Submodel):
        return f"{name}: the {outcome.link} of {outcome.parameter.name}"
    extent = design.synopsis.extents[name]
    if isinstance(outcome, Event):
        n_events = counted(extent.size, "event")
        return f"{name}: {n_events}, {outcome.baseline} baseline{'s' * bool(outcome.right.strata)}; log hazard ratios"
    sizes = f"{counted(extent.size, 'measurement')} of {counted(extent.n_subjects, 'subject')}"
    return f"{name}: {outcome.response}, {outcome.family.name}; {sizes}"


def describe_fit(design: Design, result: Findings, summary: pd.DataFrame, extra: list[str]) -> str:
    lines = [f"Joint model fitted to {counted(design.synopsis.n_subjects, 'subject')}", f"{result.account}.", *extra]
    lines += [f"NOT CONVERGED: {problem}." for problem in result.problems]
    width = max(map(len, summary.index.get_level_values("term")), default=0)
    lines += ["", " " * (width + 2) + "".join(f"{title:>11}" for title in ("estimate", "sd", "2.5%", "97.5%"))]
    for name, table in summary.groupby(level="outcome", sort=False):
        lines.append(_heading(design, name))
        lines += [f"  {term:<{width}}{_numbers(row)}" for (_, term), row in table.iterrows()]
    return "\n".join(lines + ([""] if design.synopsis.notes else []) + design.synopsis.notes)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Whole or not at all. A label that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    rows = table.reset_index(drop=all(name is None for name in table.index.names))
    text = rows.map(as_text).rename(columns=as_text).to_csv(index=False, lineterminator="\n")
    write_whole(path, text.encode())
