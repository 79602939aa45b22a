"""SAS, Stata and SPSS, through ReadStat."""

import mmap
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointmodels.data.columns import ValueLabel, label_text
from jointmodels.data.formats.contents import CELLS, Contents, optional_reader
from jointmodels.data.numerals import is_number
from jointmodels.errors import DataError

_READERS = {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport", ".dta": "read_dta", ".sav": "read_sav"}
_READERS[".zsav"] = "read_sav"
_RECORD = 80  # bytes, in a SAS transport file
_NO_ANSWER = re.compile(
    r"missing|refused|refusal|declined|unknown|do(n.t| not) know|no (answer|response|data)|n/?a|dk"
    r"|not (applicable|available|known|done|asked|answered|recorded|measured|stated)",
    re.IGNORECASE,
)


class _Stored(NamedTuple):
    """How a package stores dates or durations as numbers. Only the column's display format says that it has."""

    formats: str  # a pattern
    seconds: float  # in a step of 1
    epoch: str | None  # None for a duration


_DAY = 86_400
_SAS = (
    _Stored(r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|[BE]8601D[TNZ]|IS8601D[TNZ])[\d.]*", 1, "1960-01-01"),
    _Stored(r"(TIME|TIMEAMPM|HHMM|TOD|[BE]8601TM|IS8601TM)[\d.]*", 1, None),
    _Stored(
        r"(DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|NLDATE|([BE]|IS)8601DA)[\d.]*",
        _DAY,
        "1960-01-01",
    ),
)
_STATA = (
    _Stored(r"%-?tcHH:MM(:SS)?", 0.001, None),
    _Stored(r"%-?tc.*", 0.001, "1960-01-01"),
    _Stored(r"%-?t?d.*", _DAY, "1960-01-01"),
)
_SPSS = (_Stored(r"([AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", 1, "1582-10-14"), _Stored(r"D?TIME[\d.]*", 1, None))
_STORED = {".sas7bdat": _SAS, ".xpt": _SAS, ".dta": _STATA, ".sav": _SPSS, ".zsav": _SPSS}
_LONGEST_SECONDS = 10_000 * 365.25 * _DAY


def _as_dates(numbers: pd.Series, stored: _Stored) -> Any:
    durations = np.round(numbers.to_numpy(dtype=float) * stored.seconds * 1000).astype("timedelta64[ms]")
    return durations if stored.epoch is None else np.datetime64(stored.epoch) + durations


def _labelled(codes: pd.Series, labels: dict[Any, str]) -> Any:
    """A fully labelled column answers to both its labels and its codes. Any other is its numbers."""
    places, values = codes.factorize(sort=True)
    named = {value: label_text(labels[value]) for value in values.intersection(list(labels), sort=False)}
    # Such a code, if nobody declared it missing, must not pass for a measurement.
    unanswered = {value: text for value, text in named.items() if _NO_ANSWER.fullmatch(text)}
    if len(named) < len(values) or not named:
        return codes.astype(object).replace(unanswered) if unanswered else codes
    if all(map(is_number, named.values())):  # numbers that Stata's encode took for text
        return codes.map(named)
    if len(set(named.values())) < len(named) or "" in named.values():
        named = {value: f"{text} ({label_text(value)})".strip() for value, text in named.items()}
    levels = [named[value] if value in unanswered else ValueLabel.of(named[value], value) for value in values]
    return pd.Categorical.from_codes(places, pd.Index(levels, dtype=object), ordered=True)


def _check_transport(path: Path, about: Any) -> None:
    """It has no count of rows, so the reader would stop at a cut, or run on into a second table."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"HEADER RECORD*******OBS") + _RECORD
        if data.find(b"HEADER RECORD*******MEMB", start) >= 0:
            raise DataError(f"{path} holds several tables. Export each to a file of its own.")
        left_over = (len(data) - start) % sum(about.variable_storage_width.values())
        if len(data) % _RECORD or data[len(data) - left_over :].strip(b" \0"):
            raise EOFError("it ends within a row")


def _read(path: Path, **options: Any) -> tuple[pd.DataFrame, Any]:
    """SAS and Stata often hold Windows text in a file that declares UTF-8, or declares nothing."""
    pyreadstat = optional_reader("pyreadstat", path)
    read = getattr(pyreadstat, _READERS[path.suffix.lower()])
    try:
        frame, about = read(path, **options)
    except (UnicodeDecodeError, pyreadstat.ReadstatError):
        frame, about = read(path, encoding="WINDOWS-1252", **options)
    return frame, about


def read_package(path: Path) -> Contents:
    about = _read(path, metadataonly=True)[1]
    if about.number_rows is not None:
        CELLS.check(path, about.number_rows * about.number_columns)
    if path.suffix.lower() == ".xpt":
        _check_transport(path, about)
    # ReadStat would refuse the whole file for one impossible date, and it knows few of Stata's date formats.
    frame, about = _read(path, disable_datetime_conversion=True)  # Declared missing codes come as missing.
    if about.number_rows and len(frame) != about.number_rows:
        raise EOFError(f"it has {len(frame):,} of its {about.number_rows:,} rows")
    faults = {}
    for name, storage in about.readstat_variable_types.items():
        shown_as = about.original_variable_types[name] or ""
        kinds = [each for each in _STORED[path.suffix.lower()] if re.fullmatch(each.formats, shown_as, re.IGNORECASE)]
        if kinds and storage != "string":
            is_impossible = frame[name].astype(float).abs() * kinds[0].seconds > _LONGEST_SECONDS
            if is_impossible.any():
                faults[name] = f"has an impossible date in row {is_impossible.argmax() + 1}."
            else:
                frame[name] = _as_dates(frame[name], kinds[0])
        elif storage == "float" and frame[name].dtype.kind == "f":
            frame[name] = frame[name].astype(np.float32)
        elif storage.startswith("int") and pd.api.types.infer_dtype(frame[name]) == "integer":
            frame[name] = pd.to_numeric(frame[name])  # with gaps, they come as objects
        if name in about.variable_value_labels and frame[name].dtype.kind in "iuf":
            frame[name] = _labelled(frame[name], about.variable_value_labels[name])
    return Contents(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), faults=faults, has_types=True)
