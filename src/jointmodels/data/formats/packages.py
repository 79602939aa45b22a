"""SAS, Stata and SPSS, through ReadStat."""

import mmap
import re
from pathlib import Path
from typing import Any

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


def read_package(path: Path) -> Contents:
    read = getattr(optional_reader("pyreadstat", path), _READERS[path.suffix.lower()])
    about = read(path, metadataonly=True)[1]
    if about.number_rows is not None:
        CELLS.check(path, about.number_rows * about.number_columns)
    if path.suffix.lower() == ".xpt":
        _check_transport(path, about)
    frame = read(path)[0]  # with declared missing codes as missing
    if about.number_rows and len(frame) != about.number_rows:
        raise EOFError(f"it has {len(frame):,} of its {about.number_rows:,} rows")
    for name, storage in about.readstat_variable_types.items():
        if storage == "float" and frame[name].dtype.kind == "f":
            frame[name] = frame[name].astype(np.float32)
        elif storage.startswith("int") and pd.api.types.infer_dtype(frame[name]) == "integer":
            frame[name] = pd.to_numeric(frame[name])  # with gaps, they come as objects
        if name in about.variable_value_labels and frame[name].dtype.kind in "iuf":
            frame[name] = _labelled(frame[name], about.variable_value_labels[name])
    return Contents(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
