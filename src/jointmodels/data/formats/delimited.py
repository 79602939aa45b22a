"""Delimited text, as spreadsheets and statistics packages save it."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from jointmodels.data.formats.contents import CELLS, MOST_TITLE_LINES, Contents, find_header, no_header
from jointmodels.data.numerals import plain_numbers
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.syntax import plain_name

MOST_COLUMNS = 20_000
_CHUNK_CELLS = 1_000_000


def _words(line: str) -> list[str]:
    """A rough split, enough to see whether a line has the id column."""
    return [plain_name(word.strip(' "\n')) for word in re.split(r"[,;\t|]", line, maxsplit=MOST_COLUMNS)]


def _cells(text: str, n_title_lines: int, width: int, path: Path) -> pd.DataFrame:
    """The header and the rows as text, by line number. A cell that a row lacks is NaN, and an empty one is ""."""
    try:
        chunks = pd.read_csv(
            io.StringIO(text.split("\n", n_title_lines)[-1]),
            sep=None,
            engine="python",
            names=range(width),
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=_CHUNK_CELLS // width,
        )
        cells = pd.concat(chunks)
    except (pd.errors.ParserError, csv.Error) as error:
        unclosed = (f"line {number}" for number, line in enumerate(text.split("\n"), 1) if line.count('"') % 2)
        raise DataError(
            f"{path}: cannot split {next(unclosed, 'the table')} into cells ({error}). Look for a stray or unclosed "
            "quote, or a separator inside a cell."
        ) from None
    return cells.set_axis(pd.RangeIndex(len(cells)) + n_title_lines + 1)


def _without_blanks_and_headers(rows: pd.DataFrame, header: pd.Series, id_place: int) -> pd.DataFrame:
    """Stacked files repeat the header."""
    doubtful = rows[rows[id_place].fillna("").str.strip().isin(["", header[id_place].strip()])].fillna("")
    is_blank = (doubtful.map(str.strip) == "").all(axis="columns")
    is_header = (doubtful == header.fillna("")).all(axis="columns")
    return rows.drop(index=doubtful.index[is_blank | is_header])


def _check_widths(rows: pd.DataFrame, names: list[str], path: Path) -> None:
    """A cell too few or too many may have moved the others into the wrong columns."""
    n_named = max(place for place, name in enumerate(names, 1) if name)
    widths = rows.notna().sum(axis="columns")
    usual = max(widths.mode()[0], n_named)  # Every row may end in separators.
    overflows = (rows.iloc[:, len(names) :].fillna("") != "").any(axis="columns")
    if (is_odd := overflows | ~widths.isin([usual, len(names)])).any():
        line = is_odd.idxmax()
        row = rows.loc[line].dropna().tolist()
        advice = "Give every row all of its cells, empty ones included, and remove any notes below the table."
        if len(row) >= n_named:
            advice = "Look for a separator inside a cell, such as a decimal comma, or a column without a name."
        raise DataError(
            f"{path}: line {line} has {counted(len(row), 'cell')} ({first_few(map(repr, row))}), but the header "
            f"has {n_named}. {advice}"
        )


def read_delimited(data: bytes, path: Path, id: str) -> Contents:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise DataError(f"Cannot read {path}: it is not text in a known encoding. Save it as CSV in UTF-8.")
    lines = io.StringIO(str(decoded), newline=None)
    top_lines = list(islice(lines, MOST_TITLE_LINES))
    top = list(map(_words, top_lines))
    width = max(map(len, top), default=0)
    if width > MOST_COLUMNS:
        raise DataError(f"{path} has over {MOST_COLUMNS:,} columns, the most that a file may have.")
    if (found := find_header(top, id)) is None:
        raise no_header(path, id, top, ", among columns separated by commas, semicolons or tabs")
    at, id = found
    text = lines.getvalue()
    CELLS.check(path, text.count("\n") * width)

    cells = _cells(text, at, width + 1, path)  # The spare column shows a row that is too long.
    header = cells.iloc[0]
    names = list(map(plain_name, header.dropna()))
    if id not in names or len(names) < top_lines[at].count(";") or any("\t" in name for name in names):
        raise DataError(
            f"{path}: cannot tell which mark separates the columns of the header {top_lines[at].strip()[:100]!r}. "
            "Take punctuation and spaces out of the names, or save the file with commas between columns."
        )
    rows = _without_blanks_and_headers(cells.iloc[1:], header, names.index(id))
    if rows.empty:
        raise DataError(f"{path} has no rows.")
    _check_widths(rows, names, path)

    columns = []
    marks: set[str] = set()
    for place, name in enumerate(names):
        if name != id and (plain := plain_numbers(rows[place].fillna("").tolist())):
            columns.append(plain.numbers)
            marks |= plain.marks
        else:
            columns.append(rows[place].array)
    frame = pd.DataFrame(dict(enumerate(columns)), index=rows.index).set_axis(names, axis="columns")
    has_commas_between = top_lines[at].count(",") >= len(names) - 1
    return Contents(frame, "line", "." if has_commas_between else None, frozenset(marks))
