"""Reading a column of dates or durations, whether typed or spelt as text."""

import datetime
import re
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import MISSING_TEXT, label_text
from jointmodels.data.tables import Table
from jointmodels.errors import DataError

Seconds = NDArray[np.float64]

_GLANCE = 200  # cells, which say whether a column holds dates
_YEARS_AHEAD = 5  # A two-digit year further ahead than this may be of the last century.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:\d{4}|\d\d)"
_GAP = r"(?:[-/., ]*| of )"
_SPELLINGS = (
    r"\d{4}[-/. ]\d\d?[-/. ]\d\d?",  # 2024-03-15
    rf"\d\d?(?:[-/. ]|\. )\d\d?(?:[-/. ]|\. ){_YEAR}",  # 15/03/2024, 3/15/24
    rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",  # 15MAR2024, 15th of March 2024
    rf"{_MONTH}{_GAP}{_DAY}[-/., ]+{_YEAR}",  # March 15, 2024
    rf"\d{{4}}{_GAP}{_MONTH}{_GAP}\d\d?",  # 2024-Mar-15
    r"(?:19|20)\d\d[01]\d[0-3]\d",  # 20240315
)
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?(?P<day>{'|'.join(_SPELLINGS)})\.?"
    r"(?:[t:, ]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_DURATION = re.compile(r"-?\d+ days?(,? \+?\d\d?:\d\d:\d\d(\.\d+)?)?")  # as pandas and R write them
# These read a day whose parts are joined by spaces, with its month's name cut to three letters.
_SURE_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_ISO = "Write dates with the year first and in full, as in 2024-03-15."


class Dates(NamedTuple):
    """In seconds since 1970, with NaN for a missing date."""

    local: Seconds  # as the clock on the wall showed
    universal: Seconds  # NaN also where there is no time zone


def _distinct(series: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    codes, values = series.factorize()
    return codes, values.categories[values.codes] if isinstance(values, pd.CategoricalIndex) else values


def kind_of(series: pd.Series) -> Literal["dates", "durations"] | None:
    """What most of a column's first cells hold, if it is not numbers or labels."""
    if series.dtype.kind in "mM":
        return "dates" if series.dtype.kind == "M" else "durations"
    present = (cell for cell in series.dropna() if not isinstance(cell, str) or cell.strip() not in MISSING_TEXT)
    glance = list(islice(present, _GLANCE))
    n_dates = sum(bool(_DATE.fullmatch(label_text(cell))) for cell in glance)
    n_durations = sum(isinstance(cell, datetime.timedelta) or bool(_DURATION.fullmatch(str(cell))) for cell in glance)
    if 2 * n_dates > len(glance):
        return "dates"
    return "durations" if 2 * n_durations > len(glance) else None


def _seconds(values: pd.Index) -> Seconds:
    """Of durations, or since 1970 for dates without a time zone."""
    microseconds = values.as_unit("us").to_numpy().astype(np.int64)
    return np.where(values.isna(), np.nan, microseconds / 1e6)


def _days_in(parts: pd.Index, formats: tuple[str, ...]) -> Seconds:
    """NaN where no format fits."""
    readings = [_seconds(pd.to_datetime(parts, format=format, errors="coerce")) for format in formats]
    return np.asarray(np.fmax.reduce(readings))


class _Cells:
    """A column's distinct cells as text, without the missing ones."""

    def __init__(self, table: Table, name: str) -> None:
        self.table = table
        self.name = name
        codes, values = _distinct(table.series(name))
        texts = np.array(list(map(label_text, values)), dtype=object)
        is_present = ~pd.Index(texts).isin([*MISSING_TEXT, "NaT"])
        self.texts = texts[is_present]
        self.is_typed = np.array([isinstance(value, datetime.date) for value in values[is_present]], dtype=bool)
        self.codes = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)[codes]

    def by_row(self, values: Seconds) -> Seconds:
        return np.append(values, np.nan)[self.codes]

    def example(self, which: NDArray[np.bool_]) -> str:
        first = np.argmax(which)
        row = self.table.frame.index[np.argmax(self.codes == first)]
        return f"{self.texts[first]!r} ({self.table.unit} {row})"

    def refuse(self, which: NDArray[np.bool_], problem: str) -> None:
        if which.any():
            raise DataError(f"{self.table.name}: in {self.name!r}, {self.example(which)} {problem}")


def _settle_order(cells: _Cells, day_first: Seconds, month_first: Seconds) -> Seconds:
    """Dates such as 01/02/2024, in the one order that the whole column allows."""
    needs_day_first = ~np.isnan(day_first) & np.isnan(month_first)
    needs_month_first = np.isnan(day_first) & ~np.isnan(month_first)
    if needs_month_first.any():
        cells.refuse(needs_day_first, f"has the day first, but {cells.example(needs_month_first)} the month. {_ISO}")
        return month_first
    if not needs_day_first.any():
        problem = f"could have the day or the month first, and no other date in the column settles it. {_ISO}"
        cells.refuse(np.abs(day_first - month_first) > 0, problem)
    return day_first


def _check_short_years(cells: _Cells, is_short: NDArray[np.bool_], days: Seconds, year_first: Seconds) -> None:
    # Taking days for years spreads the dates over three decades, so the wrong order is the one with more spread.
    if not np.isnan(year_first[is_short]).any() and np.ptp(year_first[is_short]) <= np.ptp(days[is_short]):
        cells.refuse(is_short & (year_first != days), f"could have the year first or last. {_ISO}")
    latest = pd.Timestamp.now() + pd.DateOffset(years=_YEARS_AHEAD)
    cells.refuse(is_short & (days > latest.timestamp()), f"could be in either century. {_ISO}")


def _days(cells: _Cells, spelt: list[str]) -> Seconds:
    codes, distinct = pd.Index(spelt, dtype=object).factorize()
    words = (re.findall(rf"\d+|{_MONTH}", day.lower()) for day in distinct)
    parts = pd.Index([" ".join(word if word.isdigit() else word[:3] for word in each) for each in words], dtype=object)
    is_short = np.array([not re.search(r"\d{4}", each) for each in parts], dtype=bool)[codes]
    sure, day_first, month_first, year_first = (
        _days_in(parts, formats)[codes] for formats in (_SURE_FORMATS, _DAY_FIRST, _MONTH_FIRST, ("%y %m %d",))
    )
    has_an_order = ~np.isnan(np.fmax(day_first, month_first))
    cells.refuse(np.isnan(sure) & ~has_an_order, f"is not a date. Mend it, or empty the cell. {_ISO}")
    if cells.is_typed.any():
        problem = f"is text among true dates, whose day and month a spreadsheet may then have swapped. {_ISO}"
        cells.refuse(has_an_order, problem)
    days = np.where(has_an_order, _settle_order(cells, day_first, month_first), sure)
    if is_short.any():
        _check_short_years(cells, is_short, days, year_first)
    return days


def _time_of_day(match: re.Match[str]) -> float:
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    return 3600 * hour + 60 * int(match["minute"] or 0) + float(match["second"] or 0)


def _offset(zone: str | None) -> float:
    """The seconds by which a time zone is ahead of UTC."""
    if zone is None:
        return np.nan
    if zone.isalpha():
        return 0.0
    seconds = 3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)
    return -seconds if zone[0] == "-" else seconds


def read_dates(table: Table, name: str) -> Dates:
    series = table.series(name)
    if series.dtype.kind == "M":
        dates = pd.DatetimeIndex(series)
        local = _seconds(dates.tz_localize(None))
        return Dates(local, _seconds(dates.tz_convert(None)) if dates.tz else np.full(len(local), np.nan))
    cells = _Cells(table, name)
    attempts = list(map(_DATE.fullmatch, cells.texts))
    is_unread = np.array([match is None for match in attempts], dtype=bool)
    cells.refuse(is_unread, f"is not a date. Mend it, or empty the cell. {_ISO}")
    matches = list(filter(None, attempts))
    local = _days(cells, [match["day"] for match in matches]) + list(map(_time_of_day, matches))
    universal = local - [_offset(match["zone"]) for match in matches]
    return Dates(cells.by_row(local), cells.by_row(universal))


def read_durations(table: Table, name: str) -> Seconds:
    series = table.series(name)
    if series.dtype.kind == "m":
        return _seconds(pd.TimedeltaIndex(series))
    cells = _Cells(table, name)
    durations = pd.to_timedelta(cells.texts, errors="coerce")
    has_no_unit = np.array([not re.search("[a-z:]", text) for text in cells.texts], dtype=bool)
    cells.refuse(durations.isna() | has_no_unit, "is not a duration, as the other cells are.")
    return cells.by_row(_seconds(durations))
