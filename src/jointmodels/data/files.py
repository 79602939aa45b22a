"""Delimited text, as spreadsheets and statistics packages save it."""

import csv
import io
import re
import warnings
from pathlib import Path

import charset_normalizer
import pandas as pd

from jointmodels.errors import DataError, suggestion
from jointmodels.spec.syntax import plain_name

MISSING_TEXT = ("", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".sas7bdat", ".xpt", ".dta", ".sav", ".rds", ".gz", ".zip")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_COMMA_NUMBER = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def _read_text(path: Path) -> str:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise DataError(f"Cannot read {path}: save it as CSV, or pass a data frame.")
    try:
        match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    if match is None:
        raise DataError(f"Cannot read {path}: it is not text in a known encoding. Save it as CSV in UTF-8.")
    return str(match)


def _skip_to_header(stream: io.StringIO, path: Path, id: str) -> str:
    """Leave the stream at the first line that has the id column, and return that line's separator."""
    seen: list[str] = []
    for _ in range(_MOST_TITLE_LINES):
        start, line = stream.tell(), stream.readline()
        names = [plain_name(name.strip(' "\n')) for name in re.split(f"[{_SEPARATORS}]", line)]
        if id in names and len(names) > 1:
            stream.seek(start)
            # Names may hold other punctuation, so sniff only what stands next to the id.
            beside = re.search(rf'(?:^|[{_SEPARATORS}])[ "]*{re.escape(id)}[ "]*(?:[{_SEPARATORS}]|$)', line)
            return csv.Sniffer().sniff(beside[0].replace('"', "") if beside else line, _SEPARATORS).delimiter
        seen = max(seen, list(filter(None, names)), key=len)
    if not seen:
        raise DataError(f"{path} is empty.")
    raise DataError(
        f"{path} has no header with the id column {id!r}, among columns separated by commas, semicolons "
        f"or tabs. {suggestion(id, seen)}"
    )


def _with_decimal_commas(cells: pd.DataFrame, id: int, separator: str) -> bool:
    """Whether commas are decimal marks. A number such as 1,234 alone decides nothing."""
    for column in cells.columns.drop(id):
        text = cells[column].dropna()
        if not pd.api.types.is_numeric_dtype(text):
            text = pd.Series(text.unique()).astype(str).str.strip()
            decimal = text.str.fullmatch(_COMMA_NUMBER)
            if (decimal & ~text.str.fullmatch(_MAYBE_THOUSANDS)).any():
                return True
            if separator == ";" and decimal.any() and not any(map(pd.api.types.is_float_dtype, cells.dtypes)):
                return True
    return False


def read_delimited(path: Path, id: str) -> pd.DataFrame:
    """The table, indexed by line number. Ids stay text, so that 007 and 7 differ."""
    stream = io.StringIO(_read_text(path), newline=None)
    separator = _skip_to_header(stream, path, id)
    start = stream.tell()
    header = [plain_name(name) for name in next(csv.reader(stream, delimiter=separator, skipinitialspace=True))]
    first_line, body = stream.getvalue().count("\n", 0, stream.tell()) + 1, stream.tell()
    if id not in header:
        stream.seek(start)
        raise DataError(f"{path}: cannot split the header into columns: {stream.readline().strip()[:100]!r}.")
    id_column = header.index(id)

    def parse(decimal: str) -> pd.DataFrame:
        stream.seek(body)
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            return pd.read_csv(
                stream,
                sep=separator,
                decimal=decimal,
                names=range(len(header)),
                index_col=False,
                dtype={id_column: str},
                na_values=MISSING_TEXT,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                float_precision="round_trip",
                low_memory=False,
            )

    try:
        cells = parse(".")
        if _with_decimal_commas(cells, id_column, separator):
            cells = parse(",")
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise DataError(
            f"{path}: the rows do not fit the header's {len(header)} columns. Look for an unclosed quote, or a "
            f"decimal comma in a comma-separated file. Counting from below the header: {str(error).strip()}"
        ) from None
    cells.index += first_line
    return cells.set_axis(header, axis="columns")
