"""Numbers that a file holds as text, whose decimal mark may be a point or a comma."""

import re
from collections.abc import Iterable, Set

import numpy as np
import pandas as pd

from jointmodels.data.columns import MISSING_TEXT
from jointmodels.data.formats.contents import Contents
from jointmodels.errors import DataError

_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MARK_OF_SEPARATOR: dict[str | None, str] = {",": ".", ";": ","}


def _plain(cell: str) -> str:
    return cell.strip().replace("−", "-")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def sure_marks(cells: Iterable[object]) -> set[str]:
    """The marks of those numbers that cannot be read as thousands."""
    texts = (_plain(cell) for cell in cells if isinstance(cell, str))
    numbers = (_NUMBER.fullmatch(text) for text in texts if not _MAYBE_THOUSANDS.fullmatch(text))
    return {number[1] for number in numbers if number and number[1]}


def likely_mark(marks: Set[str], separator: str | None) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else _MARK_OF_SEPARATOR.get(separator)


def holds_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer")


def _mark_of_file(file: Contents) -> str | None:
    columns = (column for _, column in file.frame.items() if holds_text(column))
    return likely_mark(file.marks | sure_marks(cell for column in columns for cell in column), file.separator)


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
            f"{advice if file.separator else 'Store the column as numbers, not as text.'}"
        )
    for i, text in texts.items():
        cells[i] = text.replace(",", ".") if i in numbers else text if n_words else None
    dtype = object if n_words else float
    return pd.Series(np.array(cells, dtype=dtype)[codes], dtype=dtype)
