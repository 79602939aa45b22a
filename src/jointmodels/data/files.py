"""Delimited text, as spreadsheets and statistics packages save it."""

import csv
import io
import re
from pathlib import Path
from statistics import mode

import charset_normalizer
import pandas as pd

from jointmodels.errors import DataError, counted, first_few, suggestion
from jointmodels.spec.syntax import plain_name

MISSING_TEXT = ("", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".sas7bdat", ".xpt", ".dta", ".sav", ".rds", ".gz", ".zip")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_SUMMARY_ID = re.compile(r"(grand |sub)?totals?\b.*", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")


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
            marks = re.sub(f"[^{_SEPARATORS}]", "", beside[0] if beside else line)
            return csv.Sniffer().sniff(marks, _SEPARATORS).delimiter
        seen = max(seen, list(filter(None, names)), key=len)
    if not seen:
        raise DataError(f"{path} is empty.")
    raise DataError(
        f"{path} has no header with the id column {id!r}, among columns separated by commas, semicolons "
        f"or tabs. {suggestion(id, seen)}"
    )


def _split_rows(stream: io.StringIO, path: Path, separator: str) -> dict[int, list[str]]:
    """The rows that are not blank, by the line they start on."""
    skipped = stream.getvalue().count("\n", 0, stream.tell())
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, skipped + 1
    try:
        for row in reader:
            if "".join(row).strip():
                rows[line] = row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}: cannot split line {line} ({error}). Look for a stray or unclosed quote.") from None
    return rows


def _check_widths(rows: dict[int, list[str]], header: list[str], path: Path) -> None:
    """A cell too few or too many may have moved the others into the wrong columns."""
    named = max(i for i, name in enumerate(header, 1) if name)
    usual = mode([len(row) for row in rows.values() if len(row) >= named] or [named])  # with trailing separators
    for line, row in rows.items():
        if len(row) not in (usual, len(header)) or "".join(row[len(header) :]).strip():
            advice = "Give every row all of its cells, empty ones included, and remove any notes below the table."
            if len(row) >= named:
                advice = "Look for a separator inside a cell, such as a decimal comma, or a column without a name."
            raise DataError(
                f"{path}: line {line} has {counted(len(row), 'cell')} ({first_few(map(repr, row))}), but the header "
                f"has {named}. {advice}"
            )


def _check_ids(ids: pd.Series, path: Path) -> None:
    """What a spreadsheet leaves in the id column would otherwise pass for subjects."""
    firsts = ids.drop_duplicates().str.strip()
    firsts = firsts[~firsts.isin(MISSING_TEXT)]
    # A word in place of an id, below rows whose ids are all numbers.
    is_number = firsts.map(str.isdigit).to_numpy(dtype=bool)
    footer = int(is_number.sum()) if is_number.any() and is_number[: is_number.sum()].all() else None
    for place, (line, id) in enumerate(firsts.items()):
        if _SUMMARY_ID.fullmatch(id) or (place == footer and not any(map(str.isdigit, id))):
            raise DataError(f"{path}: line {line}, with the id {id!r}, looks like a total or a note. Remove it.")
        if _ROUNDED_ID.fullmatch(id):
            raise DataError(f"{path}: a spreadsheet has rounded the id on line {line} to {id}. Save ids as text.")


def read_delimited(path: Path, id: str) -> tuple[pd.DataFrame, str]:
    """The cells as text, indexed by line number, and their separator. As text, the ids 007 and 7 differ."""
    stream = io.StringIO(_read_text(path), newline=None)
    separator = _skip_to_header(stream, path, id)
    rows = _split_rows(stream, path, separator)
    first = rows[min(rows)]
    header = list(map(plain_name, first))
    if id not in header:
        raise DataError(f"{path}: cannot split the header into columns: {separator.join(first)[:100]!r}.")
    rows = {line: row for line, row in rows.items() if row != first}  # stacked files repeat their header
    _check_widths(rows, header, path)
    padding = [""] * len(header)
    cells = pd.DataFrame([(row + padding)[: len(header)] for row in rows.values()], list(rows), header, dtype=object)
    _check_ids(cells.iloc[:, header.index(id)], path)
    return cells, separator
