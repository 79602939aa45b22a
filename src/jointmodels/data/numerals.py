"""Numbers that a file holds as text, whose decimal mark may be a point or a comma."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import MISSING_TEXT, are_codes
from jointmodels.data.formats.contents import Contents
from jointmodels.errors import DataError

_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d+)?")  # 1 250, or 1'250 in Switzerland
_NOT_PLAIN = re.compile(r"[^-+0-9.,eE\n]|\n0[0-9]+\n")  # text, or a code such as 01, among cells on lines of their own
_AS_EMPTY = dict.fromkeys(MISSING_TEXT, "")


def _plain(cell: str) -> str:
    text = cell.strip().replace("−", "-")
    return re.sub(r"[\s']", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def sure_marks(cells: Iterable[object]) -> set[str]:
    """The marks of those numbers that cannot be read as thousands."""
    texts = (_plain(cell) for cell in cells if isinstance(cell, str))
    numbers = (_NUMBER.fullmatch(text) for text in texts if not _MAYBE_THOUSANDS.fullmatch(text))
    return {number[1] for number in numbers if number and number[1]}


class PlainNumbers(NamedTuple):
    numbers: NDArray[np.float64] | NDArray[np.int64]
    marks: set[str]


def plain_numbers(cells: list[str]) -> PlainNumbers | None:
    """A text file's column, if it is numbers whatever the other columns hold. `read_numbers` judges the rest."""
    cells = list(map(_AS_EMPTY.get, cells, cells))
    text = "\n".join(["", *cells, ""])
    marks = {mark for mark in ".," if mark in text}
    if _NOT_PLAIN.search(text) or len(marks) > 1 or (marks and not any(sure_marks([cell]) for cell in cells)):
        return None
    try:
        numbers = np.array([cell.replace(",", ".") or "nan" for cell in cells], dtype=float)
    except ValueError:
        return None
    is_whole = not marks and (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
    return PlainNumbers(numbers.astype(np.int64) if is_whole else numbers, marks)


def holds_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _mark_of_file(file: Contents) -> str | None:
    columns = (column for _, column in file.frame.items() if holds_text(column))
    marks = file.marks | sure_marks(cell for column in columns for cell in column)
    return next(iter(marks)) if len(marks) == 1 else file.usual_mark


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
