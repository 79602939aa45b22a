"""A fit's tables as text in cells, each rounded to the precision that it has."""

from math import floor, inf, isnan, log10
from typing import NamedTuple

import pandas as pd

from jointmodels.design.design import Design
from jointmodels.display.equations import censoring
from jointmodels.display.report.priors import readable_prior
from jointmodels.display.report.words import event_role, family_name
from jointmodels.inference.estimates import Wald
from jointmodels.inference.result import Findings
from jointmodels.spec.outcomes import Event

_WIDEST = 9  # characters of a number, before it gets an exponent
_LEAST_P = 0.001


class Table(NamedTuple):
    """The first cell of each row names it."""

    columns: list[str]
    groups: dict[str, list[list[str]]]  # rows, under headings that may be empty
    numeric: tuple[int, ...] = ()  # which columns


def _number(value: float, decimals: int) -> str:
    if isnan(value):
        return "n/a"
    text = f"{value:z.{decimals}f}"
    return (text if len(text) <= _WIDEST else f"{value:.3g}").replace("-", "−").replace("inf", "∞")


def _decimals(precision: float) -> int:
    """As many as show its second digit."""
    return max(0, 1 - floor(log10(precision))) if 0 < precision < inf else 3


def _interval(row: pd.Series, decimals: int) -> str:
    return f"{_number(row['lower'], decimals)} to {_number(row['upper'], decimals)}"


def _by_outcome(table: pd.DataFrame, cells: list[list[str]]) -> dict[str, list[list[str]]]:
    groups: dict[str, list[list[str]]] = {}
    for (outcome, term), row in zip(table.index, cells, strict=True):
        groups.setdefault(outcome, []).append([term, *row])
    return groups


def data_table(design: Design) -> Table:
    groups: dict[str, list[list[str]]] = {}
    for outcome in design.structure.outcomes:
        extent = design.synopsis.extents[outcome.name]
        if isinstance(outcome, Event):
            heading = "Events, and subjects at risk"
            role = event_role(outcome)
        else:
            heading = "Measurements, and subjects measured"
            role = family_name(outcome) + censoring(outcome)
        span = " to ".join(_number(time, _decimals((extent.times[1] - extent.times[0]) / 10)) for time in extent.times)
        groups.setdefault(heading, []).append([outcome.name, role, f"{extent.size:,}", f"{extent.n_subjects:,}", span])
    return Table(["Outcome", "Kind", "Number", "Subjects", f"Span of {design.structure.time}"], groups, (2, 3, 4))


def estimate_table(design: Design, findings: Findings, summary: pd.DataFrame, level: float) -> Table:
    cells = []
    for _, row in summary.iterrows():
        decimals = _decimals(row["sd"])
        cells.append([_number(row["estimate"], decimals), _number(row["sd"], decimals), _interval(row, decimals)])
    headings = {name: f"{name}, with coefficients on the log hazard scale" for name in design.structure.events}
    for name, marker in design.structure.sources.items():
        scale = f", with coefficients on the {marker.link} scale" * (marker.link != "identity")
        headings[name] = name + f", as {marker.response}" * (str(marker.response) != name) + scale
    groups = {headings.get(name, name): rows for name, rows in _by_outcome(summary, cells).items()}
    spread = "SE" if isinstance(findings.estimates, Wald) else "SD"
    return Table(["Term", "Estimate", spread, f"{100 * level:g}% interval"], groups, (1, 2, 3))


def ratio_table(ratios: pd.DataFrame, level: float) -> Table:
    cells = []
    for _, row in ratios.iterrows():
        decimals = max(2, _decimals(min(row["upper"] - row["lower"], row["lower"])))
        per = row["per"] + " (direct effect)" * row["direct"]
        cells.append([_number(row["estimate"], decimals), _interval(row, decimals), per])
    return Table(["Term", "Hazard ratio", f"{100 * level:g}% interval", "Per"], _by_outcome(ratios, cells), (1, 2))


def prior_table(priors: pd.DataFrame) -> Table:
    return Table(["Term", "Prior"], _by_outcome(priors, [[readable_prior(text)] for text in priors["prior"]]))


def proportionality_table(tests: pd.DataFrame) -> Table:
    cells = [
        [_number(statistic, 2), str(df), f"< {_LEAST_P}" if p < _LEAST_P else _number(p, 3)]
        for statistic, df, p in tests.itertuples(index=False)
    ]
    return Table(["Term", "χ²", "df", "p"], _by_outcome(tests, cells), (1, 2, 3))
