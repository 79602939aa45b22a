"""Numbers that a file holds as text, whose decimal mark may be a point or a comma."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from jointmodels.data.columns import MISSING_TEXT, are_codes
from jointmodels.data.formats.contents import Contents
from jointmodels.errors import DataError

_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d+)?")  # 1 250, or 1'250 in Switzerland
_SAMPLE_CELLS = 5_000
_NO_MARK = "\x01"  # as a decimal mark, with which a parser reads only whole numbers


def _plain(cell: str) -> str:
    text = cell.strip().replace("−", "-")
    return re.sub(r"[\s']", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def sure_marks(cells: Iterable[object]) -> set[str]:
    """The marks of those numbers that cannot be read as thousands."""
    texts = (_plain(cell) for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    numbers = (_NUMBER.fullmatch(text) for text in texts if not _MAYBE_THOUSANDS.fullmatch(text))
    return {number[1] for number in numbers if number and number[1]}


def holds_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _mark_of_file(file: Contents) -> str | None:
    columns = (column for _, column in file.frame.items() if holds_text(column))
    marks = file.marks | sure_marks(cell for column in columns for cell in column.unique().tolist())
    return next(iter(marks)) if len(marks) == 1 else file.usual_mark


def _may_be_misread(column: pd.Series, has_codes: bool) -> bool:
    if column.dtype.kind in "if":
        return has_codes and bool((column.fillna(0) == column.fillna(0).round()).all())
    return pd.api.types.infer_dtype(column) != "string"


def with_plain_numbers(
    parse: Callable[..., pd.DataFrame], width: int, id_place: int, text: str, separator: str
) -> Contents:
    """A text file's table, with numbers where a parser cannot misread them. The rest is text, for `read_numbers`.

    `parse` takes the options of `pandas.read_csv`.
    """
    usual_mark = "." if separator == "," else None
    sample = parse(dtype=object, nrows=_SAMPLE_CELLS // width + 1)
    marks = frozenset(sure_marks(sample.to_numpy().ravel()))
    mark = next(iter(marks)) if len(marks) == 1 else usual_mark
    frame = parse(dtype={id_place: str}, decimal=mark or _NO_MARK)

    # The parser drops the zero of a code such as 01, and may read a column's chunks as different types.
    edge = rf'\s"{separator}'
    has_codes = re.search(rf"0(?<![^{edge}]0)[0-9]+(?![^{edge}])", text)
    doubtful = [place for place, column in frame.items() if _may_be_misread(column, bool(has_codes))]
    if doubtful:
        frame[doubtful] = parse(dtype=str, usecols=doubtful)
    file = Contents(frame, "line", usual_mark, marks)
    if mark and _mark_of_file(file) != mark:  # Later rows use the other mark, so 1.234 may be thousands.
        return Contents(parse(dtype=str), "line", usual_mark)
    return file


def read_numbers(column: pd.Series, file: Contents, name: str) -> pd.Series:
    """A file's column as floats or, if it also holds text, with points in its numbers. Labels stay as they are."""
    codes, values = column.factorize()
    cells = [*values.tolist(), None]
    texts = {i: _plain(cell) for i, cell in enumerate(cells) if isinstance(cell, str)}
    numbers = {i: number for i, text in texts.items() if (number := _NUMBER.fullmatch(text))}
    n_missing = sum(text in MISSING_TEXT for text in texts.values())
    n_words = len(texts) - len(numbers) - n_missing
    if 2 * n_words > len(values) - n_missing:
        return column
    if len(texts) == len(values) and are_codes(texts.values(), file.has_types):
        return column
    examples = {number[1]: i for i, number in reversed(numbers.items()) if number[1]}
    shown = " and ".join(f"{texts[i]!r} ({file.unit} {column.index[codes == i][0]})" for i in sorted(examples.values()))
    if len(examples) > 1:
        raise DataError(
            f"{name}: {column.name!r} has both points and commas, as in {shown}. Save it with one decimal mark "
            "and no thousands separators."
        )
    if examples and not any(sure_marks([text]) for text in texts.values()) and _mark_of_file(file) not in examples:
        advice = "Save the file without thousands separators, with decimal points and with commas between columns."
        raise DataError(
            f"{name}: in {column.name!r}, {shown} could be a decimal or thousands. "
            f"{advice if file.unit == 'line' else 'Store the column as numbers, not as text.'}"
        )
    for i, text in texts.items():
        cells[i] = text.replace(",", ".") if i in numbers else text if n_words else None
    dtype = object if n_words else float
    return pd.Series(np.array(cells, dtype=dtype)[codes], dtype=dtype)
