"""Delimited text, as spreadsheets and statistics packages save it."""

import codecs
import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from jointmodels.data.columns import MISSING_TEXT
from jointmodels.data.formats.contents import CELLS, MOST_TITLE_LINES, Contents, no_header
from jointmodels.data.numerals import is_number, likely_mark, sure_marks
from jointmodels.errors import DataError, counted, first_few
from jointmodels.spec.syntax import plain_name

MOST_COLUMNS = 20_000
_SEPARATORS = ",;\t|"
_LONGEST_HEADER = 100 * MOST_COLUMNS
_SAMPLE_CELLS = 20_000
_CHUNK_CELLS = 2_000_000
_NO_MARK = "\x01"  # so that the parser reads only whole numbers, and leaves the others to `numerals`
# Before 3.1, the default can be wrong in the last bit. Since then, the option is deprecated.
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


def _as_utf8(data: bytes, path: Path) -> bytes:
    """With one line ending, which also ends the last line."""
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is not None and match.encoding != "utf_8":
        data = str(match).encode()
    if match is None or b"\0" in data:  # the parser would cut a cell short there
        raise DataError(f"Cannot read {path}: it is not text in a known encoding. Save it as CSV in UTF-8.")
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def _find_header(data: bytes, path: Path, id: str) -> tuple[int, int, str]:
    """The offset, number and separator of the first line that has the id column."""
    start, seen = 0, []
    for number, raw in enumerate(islice(io.BytesIO(data[:_LONGEST_HEADER]), MOST_TITLE_LINES), 1):
        line = raw.decode(errors="ignore")
        names = [plain_name(name.strip(' "\n')) for name in re.split(f"[{_SEPARATORS}]", line, maxsplit=MOST_COLUMNS)]
        if len(names) > MOST_COLUMNS:
            raise DataError(f"{path}: line {number} has over {MOST_COLUMNS:,} columns, the most that a file may have.")
        if id in names and len(names) > 1:
            # Names may hold other punctuation, so sniff only what stands next to the id.
            beside = re.search(rf'(?:^|[{_SEPARATORS}])[ "]*{re.escape(id)}[ "]*(?:[{_SEPARATORS}]|$)', line)
            marks = re.sub(f"[^{_SEPARATORS}]", "", beside[0] if beside else line)
            return start, number, csv.Sniffer().sniff(marks, _SEPARATORS).delimiter
        start += len(raw)
        seen.append(names)
    raise no_header(path, id, seen, ", among columns separated by commas, semicolons or tabs")


def _rows(data: bytes, first_line: int, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with the line they start on."""
    stream = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader, line = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True), first_line
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"{path}: cannot split line {line} ({error}). Look for a stray or unclosed quote.") from None


def _count_if_regular(data: bytes, separator: str, width: int) -> int | None:
    """The number of rows, if each is one line as wide as the header. The parser would pad a short one in silence."""
    others = bytes(set(range(256)) - set(f'{separator}"\n'.encode()))
    skeleton, row = data.translate(None, others).replace(b'""', b""), f"{separator * (width - 1)}\n".encode()
    n_lines = skeleton.count(row)
    empty_end = b"\n" * (len(skeleton) - n_lines * len(row))  # the only other lines allowed
    is_stacked = data.find(data[: data.index(b"\n") + 1], 1) >= 0
    return n_lines - 1 if data.endswith(b"\n" + empty_end) and not is_stacked else None


def _check_widths(
    examples: dict[int, tuple[int, list[str]]], counts: Counter[int], header: list[str], path: Path
) -> None:
    """A cell too few or too many may have moved the others into the wrong columns."""
    named = max(i for i, name in enumerate(header, 1) if name.strip())
    usual = next((width for width, _ in counts.most_common() if width >= named), named)  # with trailing separators
    for width, (line, row) in examples.items():
        if width not in (usual, len(header)):
            advice = "Give every row all of its cells, empty ones included, and remove any notes below the table."
            if len(row) >= named:
                advice = "Look for a separator inside a cell, such as a decimal comma, or a column without a name."
            raise DataError(
                f"{path}: line {line} has {counted(len(row), 'cell')} ({first_few(map(repr, row))}), but the header "
                f"has {named}. {advice}"
            )


def _made_regular(rows: Iterator[tuple[int, list[str]]], header: list[str], path: Path) -> tuple[bytes, pd.Index]:
    """The slow way: the table written again, with commas, and each row's line in the original."""
    text, lines, width = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), array("q"), len(header)
    write = csv.writer(text).writerow
    counts: Counter[int] = Counter()
    examples: dict[int, tuple[int, list[str]]] = {}
    write(header)
    for line, row in rows:
        if row != header:  # stacked files repeat it
            counts[len(row)] += 1
            overflows = len(row) > width and "".join(row[width:]).strip()
            examples.setdefault(-1 if overflows else len(row), (line, row))
            write(row[:width])
            lines.append(line)
    _check_widths(examples, counts, header, path)
    buffer: Any = text.detach()
    return buffer.getvalue(), pd.Index(np.asarray(lines))


def _parse(data: bytes, delimiter: str, width: int, n_rows: int, **options: Any) -> pd.DataFrame:
    """In chunks, so that text is packed as it comes."""
    options |= {"na_values": MISSING_TEXT, "keep_default_na": False, "skipinitialspace": True, "low_memory": False}
    options |= {"header": 0, "names": range(width), "nrows": n_rows, "chunksize": _CHUNK_CELLS // width}
    return pd.concat(pd.read_csv(io.BytesIO(data), sep=delimiter, **options, **_EXACT))


def _cells(
    data: bytes, delimiter: str, separator: str, shape: tuple[int, int], id: int
) -> tuple[pd.DataFrame, set[str]]:
    """Columns of plain numbers as numbers, and the others as text. The first rows show the decimal mark."""
    n_rows, width = shape
    sample = _parse(data, delimiter, width, min(n_rows, _SAMPLE_CELLS // width + 1), dtype=str)
    distinct = {i: sample[i].dropna().unique() for i in sample}
    marks = sure_marks(cell for cells in distinct.values() for cell in cells)
    mark = likely_mark(marks, separator) if marks or separator == "," else None
    text = {i: str for i, cells in distinct.items() if i == id or not all(map(is_number, cells))}
    frame = _parse(data, delimiter, width, n_rows, dtype=text, decimal=mark or _NO_MARK)
    if surprises := [i for i, dtype in frame.dtypes.items() if i not in text and dtype.kind not in "if"]:
        frame[surprises] = _parse(data, delimiter, width, n_rows, dtype=str, usecols=surprises)
    return frame, marks


def read_delimited(data: bytes, path: Path, id: str) -> Contents:
    data = _as_utf8(data, path)
    start, first_line, separator = _find_header(data, path, id)
    data = data[start:]
    rows = _rows(data, first_line, separator, path)
    first = next(rows)[1]
    header, delimiter = list(map(plain_name, first)), separator
    if id not in header:
        raise DataError(f"{path}: cannot split the header into columns: {separator.join(first)[:100]!r}.")
    if (n_rows := _count_if_regular(data, separator, len(header))) is None:
        (data, lines), delimiter = _made_regular(rows, first, path), ","
    else:
        lines = pd.RangeIndex(n_rows) + first_line + 1
    if lines.empty:
        raise DataError(f"{path} has no rows.")
    CELLS.check(path, len(lines) * len(header))
    frame, marks = _cells(data, delimiter, separator, (len(lines), len(header)), header.index(id))
    return Contents(frame.set_axis(header, axis="columns").set_axis(lines), "line", separator, frozenset(marks))
