"""Delimited text, as spreadsheets and statistics packages save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from jointmodels.data.columns import MISSING_TEXT
from jointmodels.data.formats.contents import CELLS, MOST_TITLE_LINES, Contents, find_header, no_header
from jointmodels.data.numerals import with_plain_numbers
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.syntax import plain_name

MOST_COLUMNS = 20_000
_SEPARATORS = ",;\t|"
_CHUNK_CELLS = 1_000_000
# Before pandas 3.1, the default can be wrong in the last bit. Since then, the option is deprecated.
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


def _words(line: str, separators: str = _SEPARATORS) -> list[str]:
    """A rough split, enough to see whether a line has the id column."""
    return [plain_name(word.strip(' "\n')) for word in re.split(f"[{separators}]", line, maxsplit=MOST_COLUMNS)]


def _separator(header: str, id: str, path: Path) -> str:
    """Names may hold other marks, but only a separator sets the id apart."""
    possible = "".join(mark for mark in _SEPARATORS if id in _words(header, mark))
    if not possible:
        raise DataError(f"{path}: cannot tell which mark separates the columns of the header {header.strip()[:100]!r}.")
    return csv.Sniffer().sniff(header, possible).delimiter


def _rows(stream: io.StringIO, start: int, separator: str, line: int, path: Path) -> Iterator[list[str]]:
    stream.seek(start)
    try:
        for row in csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True):
            yield row
            line += 1
    except csv.Error as error:
        raise DataError(f"{path}: cannot split line {line} ({error}). Look for a stray or unclosed quote.") from None


def _data_rows(rows: Callable[[], Iterator[list[str]]], id_place: int, first_line: int, path: Path) -> pd.Series:
    """Whether each line holds data. A cell too few or too many may have moved the others into the wrong columns."""
    header = next(rows())
    width = len(header)
    no_id = ("", header[id_place].strip())
    counts = []  # Each row's cells: negative if there is text past the last column, and 0 for a row to skip.
    for row in rows():
        if len(row) == width and row[id_place].strip() not in no_id:
            counts.append(width)
        elif "".join(row[width:]).strip():
            counts.append(-len(row))
        else:  # Stacked files repeat the header.
            counts.append(len(row) if "".join(row).strip() and row[:width] != header else 0)
    widths = pd.Series(np.array(counts), index=pd.RangeIndex(len(counts)) + first_line)
    if not widths.any():
        raise DataError(f"{path} has no rows.")
    n_named = max(place for place, name in enumerate(header, 1) if name.strip())
    usual = max(widths[widths != 0].abs().mode()[0], n_named)  # Every row may end in separators.
    if (is_odd := ~widths.isin([0, usual, width])).any():
        row = next(islice(rows(), is_odd.argmax(), None))
        advice = "Give every row all of its cells, empty ones included, and remove any notes below the table."
        if len(row) >= n_named:
            advice = "Look for a separator inside a cell, such as a decimal comma, or a column without a name."
        raise DataError(
            f"{path}: line {is_odd.idxmax()} has {counted(len(row), 'cell')} ({first_few(map(repr, row))}), but the "
            f"header has {n_named}. {advice}"
        )
    return widths != 0


def _parse(
    stream: io.StringIO, start: int, separator: str, width: int, is_data: pd.Series, **options: Any
) -> pd.DataFrame:
    """In chunks, so that text is packed as it comes. Columns are named by place, and rows by line."""
    stream.seek(start)
    options = {"usecols": range(width), "names": range(width), "header": 0, "index_col": False, **options}
    options |= {"na_values": MISSING_TEXT, "keep_default_na": False, "skipinitialspace": True, **_EXACT}
    options |= {"skiprows": np.flatnonzero(~is_data)[1:], "skip_blank_lines": False, "low_memory": False}
    chunks = pd.read_csv(stream, sep=separator, engine="c", chunksize=_CHUNK_CELLS // width, **options)
    # Joined to a chunk of numbers, TRUE would become 1.
    frame = pd.concat(chunk.astype(dict.fromkeys(chunk.select_dtypes(bool), object)) for chunk in chunks)
    return frame.set_axis(is_data.index[is_data][: options.get("nrows")])


def read_delimited(data: bytes, path: Path, id: str) -> Contents:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise DataError(f"Cannot read {path}: it is not text in a known encoding. Save it as CSV in UTF-8.")
    stream = io.StringIO(str(decoded), newline=None)
    top_lines = list(islice(stream, MOST_TITLE_LINES))
    top = list(map(_words, top_lines))
    if max(map(len, top), default=0) > MOST_COLUMNS:
        raise DataError(f"{path} has over {MOST_COLUMNS:,} columns, the most that a file may have.")
    if (found := find_header(top, id)) is None:
        raise no_header(path, id, top, ", among columns separated by commas, semicolons or tabs")
    at, id = found
    start = sum(map(len, top_lines[:at]))
    separator = _separator(top_lines[at], id, path)
    rows = partial(_rows, stream, start, separator, at + 1, path)
    names = list(map(plain_name, next(rows())))
    if id not in names:
        raise DataError(f"{path}: cannot tell which mark separates the columns of the header {top_lines[at][:100]!r}.")
    id_place = names.index(id)
    text = stream.getvalue()
    CELLS.check(path, text.count("\n") * len(names))
    is_data = _data_rows(rows, id_place, at + 1, path)
    nulls = (f"{cell[:100]!r}, for id {row[id_place]}" for row in rows() for cell in row if "\0" in cell)
    if "\0" in text and (damaged := next(nulls, None)):  # pandas 2 would cut the cell short there.
        raise DataError(f"{path} holds {damaged}. A null byte is a sign of damage.")
    parse = partial(_parse, stream, start, separator, len(names), is_data)
    file = with_plain_numbers(parse, len(names), id_place, text, separator)
    return replace(file, frame=file.frame.set_axis(names, axis="columns"))
