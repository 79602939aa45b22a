"""Dates and durations as numbers on the model's clock. `date_cells` reads them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import as_numbers
from jointmodels.data.date_cells import Dates, Seconds, kind_of, read_dates, read_durations
from jointmodels.data.expressions import name_ids
from jointmodels.data.tables import Table
from jointmodels.errors import DataError, first_few, suggestion
from jointmodels.spec.calendar import DAYS_IN
from jointmodels.spec.structure import Structure
from jointmodels.spec.syntax import COMPARISONS, Call, Name, Node, as_typed, column_names, is_call

_DAY = 86_400
_YEAR = DAYS_IN["years"] * _DAY
_LIFETIME = 115  # years
_TIME_ROLES = ("start", "stop", "left", "right", "entry")
_UNITS = "The unit may be 'days', 'weeks', 'months' or 'years'."


def _time_nodes(structure: Structure) -> list[Node]:
    """The clock, and whatever says when events happened."""
    nodes = [node for event in structure.events.values() for role, node in event.left.items() if role in _TIME_ROLES]
    return [Name(structure.time), *nodes]


def _uses(node: Node) -> Iterator[tuple[str, str | None]]:
    """Each column in a covariate, with the column that it is measured against, as in `visit - surgery`."""
    match node:
        case Name(name):
            yield name, None
        case Call(function, (Name(first), Name(second))) if function in ("-", "pmin", "pmax", *COMPARISONS):
            yield first, second
            yield second, first
        case Call(_, (Name(), *_)) if is_call(node, "C", "factor", "strata"):
            return  # These ask for labels, which may well be dates.
        case Call(_, arguments):
            for argument in arguments:
                yield from _uses(argument)


class _Calendar:
    def __init__(self, structure: Structure, tables: list[Table], ids: NDArray[Any]) -> None:
        self.structure = structure
        self.tables = tables
        self.ids = ids

    def holders(self, name: str | None, kind: str) -> list[Table]:
        """The tables in which this column holds "dates", or "durations"."""
        if name is None:
            return []
        return [table for table in self.tables if name in table and self.kind(table.series(name)) == kind]

    def kind(self, cells: pd.Series) -> str | None:
        """Only a model that expects dates takes the number 20240315 for one."""
        return None if cells.dtype.kind in "iuf" and not self.structure.zero else kind_of(cells)

    def times_in_formulas(self, times: list[str]) -> list[str]:
        """The covariates that are durations, or dates measured against another time. Other dates are refused."""
        structure = self.structure
        found = []
        for outcome in structure.outcomes:
            for name, other in dict.fromkeys(use for factor in outcome.factors for use in _uses(factor)):
                if name in times and name != structure.zero:
                    continue
                if self.holders(name, "dates"):
                    if other != structure.time and not self.holders(other, "dates"):
                        raise self._as_covariate(outcome.name, name)
                    found.append(name)
                elif any(table.series(name).dtype.kind == "m" for table in self.holders(name, "durations")):
                    found.append(name)  # Text such as "7 days" is more likely a label.
        return found

    def _as_covariate(self, outcome: str, name: str) -> DataError:
        later = self.structure.zero if self.structure.zero not in (None, name) else self.structure.time
        return DataError(
            f"{outcome}: {name!r} holds dates, which cannot be a covariate. Use a column of numbers, such as the "
            "calendar year or an age. In a model with zero= and unit=, the time between two dates is a number, as "
            f"in I({as_typed(later)} - {as_typed(name)})."
        )

    def ask_for_zero(self, name: str) -> DataError:
        """Shows the call to write, with a column that has one date for each subject."""
        found = [
            column
            for table in self.tables
            for column, cells in table.frame.items()
            if self.kind(cells) == "dates" and cells.groupby(table.subject).nunique().max() == 1
        ]
        # The end of follow-up is no zero, so the model's own columns come last.
        candidates = sorted(
            dict.fromkeys(found), key=lambda column: column in column_names(*_time_nodes(self.structure))
        )
        candidates = [column for column in candidates if column != self.structure.time]
        zero = candidates[0] if candidates else "start_date"
        choice = f" Columns with one date for each subject: {first_few(map(repr, candidates))}."
        return DataError(
            f"The column {name!r} holds dates. Name the column with each subject's time zero, and a unit: "
            f"Model(..., time={self.structure.time!r}, zero={zero!r}, unit={self.structure.unit or 'years'!r}). "
            f"{_UNITS}{choice if len(candidates) > 1 else ''}"
        )

    def seconds_in_unit(self, name: str) -> float:
        if self.structure.unit is None:
            raise DataError(
                f"The column {name!r} holds durations. Say what to count them in: Model(..., unit='years'). {_UNITS}"
            )
        return DAYS_IN[self.structure.unit] * _DAY

    def zeros(self, name: str) -> Dates | None:
        """Each subject's, or None if no table has them as dates."""
        dated = self.holders(name, "dates")
        for table in self.tables:
            # In tables that were counted before, or simulated, the column is 0.
            if name in table and not any(table is each for each in dated):
                numbers, is_text = as_numbers(table.column(name))
                if (is_odd := is_text | (np.abs(numbers) > 0)).any():
                    raise DataError(
                        f"zero={name!r} must be a column of dates, but it holds "
                        f"{table.series(name)[is_odd].tolist()[0]!r} ({table.rows(is_odd)}). If that is a "
                        "spreadsheet's or package's code for a date, format the column as dates."
                    )
        if not dated:
            return None
        subject = np.concatenate([table.subject for table in dated])
        local, universal = np.concatenate([read_dates(table, name) for table in dated], axis=1)
        row = np.full(len(self.ids), -1)
        row[subject[~np.isnan(local)]] = np.flatnonzero(~np.isnan(local))
        zeros = Dates(np.append(local, np.nan)[row], np.append(universal, np.nan)[row])
        if (differs := np.abs(_elapsed(Dates(local, universal), zeros, subject)) > 0).any():
            raise DataError(
                f"zero={name!r} must be one date for each subject, but it differs between the rows of "
                f"{' and '.join(table.name for table in dated)} for {name_ids(self.ids, subject[differs])}."
            )
        return zeros

    def since_zero(self, table: Table, name: str, zeros: Dates | None) -> Seconds:
        zero = self.structure.zero
        if zero is None:
            raise self.ask_for_zero(name)
        dates = read_dates(table, name)
        if np.isnan(dates.local).all():
            return dates.local
        if zeros is None:
            columns = [column for each in self.tables for column in each.frame.columns]
            advice = "" if zero in columns else suggestion(zero, columns)
            raise DataError(f"{name!r} holds dates, but no table has the dates {zero!r} to count them from. {advice}")
        elapsed = _elapsed(dates, zeros, table.subject)
        if (is_far := np.abs(elapsed) > _LIFETIME * _YEAR).any():
            raise DataError(
                f"{name!r} is over {_LIFETIME} years from {zero!r} for {name_ids(self.ids, table.subject[is_far])} "
                f"({table.rows(is_far)}). If one of them stands for an unknown date, empty the cell."
            )
        return elapsed

    def check_numbers(self, table: Table, name: str) -> None:
        """Beside dates, numbers are taken to be on the clock already. Excel's 45366 for 15 March 2024 is not."""
        numbers = as_numbers(table.column(name))[0]
        if (is_far := numbers * self.seconds_in_unit(name) > _LIFETIME * _YEAR).any():
            raise DataError(
                f"{name!r} holds numbers such as {numbers[is_far][0]:g} ({table.rows(is_far)}), too large to be "
                f"{self.structure.unit} since {self.structure.zero!r}. If they are codes for dates, format the "
                "column as dates. If they are in another unit, convert them."
            )


def _elapsed(dates: Dates, zeros: Dates, subject: NDArray[np.intp]) -> Seconds:
    """Time zones count where both have one. Plain dates stay whole days apart, even across a change of clocks."""
    on_the_wall = dates.local - zeros.local[subject]
    universal = dates.universal - zeros.universal[subject]
    are_plain_dates = (dates.local % _DAY == 0) & (zeros.local[subject] % _DAY == 0)
    return np.where(np.isnan(universal) | are_plain_dates, on_the_wall, universal)


def count_dates(structure: Structure, tables: list[Table], ids: NDArray[Any], more_times: list[str]) -> None:
    """Replace each column of dates or durations that is used as a time. Doing so again changes nothing."""
    calendar = _Calendar(structure, tables, ids)
    nodes = [*_time_nodes(structure), *map(Name, more_times)]
    times = column_names(*nodes)
    times += calendar.times_in_formulas(times)
    zeros = calendar.zeros(structure.zero) if structure.zero else None
    if structure.zero:
        times.append(structure.zero)
    counted = []
    for name in dict.fromkeys(times):
        for table in (table for table in tables if name in table):
            kind = calendar.kind(table.series(name))
            if kind == "dates":
                counted.append((table, name, calendar.since_zero(table, name, zeros)))
            elif kind == "durations":
                counted.append((table, name, read_durations(table, name)))
            elif zeros is not None and Name(name) in nodes:  # In `days / 365.25`, days may have any unit.
                calendar.check_numbers(table, name)
    for table, name, seconds in counted:
        table.set_numbers(name, seconds / calendar.seconds_in_unit(name))
