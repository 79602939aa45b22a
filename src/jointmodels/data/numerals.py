"""Numbers in a text file, whose decimal mark may be a point or a comma."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jointmodels.data.files import MISSING_TEXT
from jointmodels.errors import DataError

_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MARK_OF_SEPARATOR = {",": ".", ";": ","}


def _plain(cell: str) -> str:
    return cell.strip().replace("−", "-")


def _sure_marks(texts: Iterable[str]) -> set[str]:
    """The marks of those numbers that cannot be read as thousands."""
    numbers = (_NUMBER.fullmatch(text) for text in texts if not _MAYBE_THOUSANDS.fullmatch(text))
    return {number[1] for number in numbers if number and number[1]}


def _mark_of_file(cells: pd.DataFrame, separator: str) -> str | None:
    marks = _sure_marks(map(_plain, pd.unique(cells.to_numpy().ravel())))
    return marks.pop() if len(marks) == 1 else _MARK_OF_SEPARATOR.get(separator)


def read_numbers(column: pd.Series, cells: pd.DataFrame, separator: str, file: str) -> pd.Series:
    """A file's column as floats or, if it also holds text, with points in its numbers. Labels stay as they are."""
    codes, values = column.factorize()
    texts = [_plain(value) for value in values]
    numbers = {i: number for i, text in enumerate(texts) if (number := _NUMBER.fullmatch(text))}
    n_present = sum(text not in MISSING_TEXT for text in texts)
    if 2 * len(numbers) < n_present:
        return column
    examples = {number[1]: i for i, number in reversed(numbers.items()) if number[1]}
    shown = " and ".join(f"{texts[i]!r} (line {column.index[codes == i][0]})" for i in sorted(examples.values()))
    if len(examples) > 1:
        raise DataError(
            f"{file}: {column.name!r} has both points and commas, as in {shown}. Save it with one decimal mark "
            "and no thousands separators."
        )
    if examples and not any(_sure_marks([text]) for text in texts) and _mark_of_file(cells, separator) not in examples:
        raise DataError(
            f"{file}: in {column.name!r}, {shown} could be a decimal or thousands. Save the file without thousands "
            "separators, with decimal points and with commas between columns."
        )
    for i in numbers:
        texts[i] = texts[i].replace(",", ".")
    if len(numbers) < n_present:
        return pd.Series(np.array(texts, dtype=object)[codes], dtype=object)
    return pd.Series(np.array([float(text) if i in numbers else np.nan for i, text in enumerate(texts)])[codes])
