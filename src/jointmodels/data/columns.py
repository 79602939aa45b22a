"""A column in one of two forms: floats, or a pandas Categorical for labels and truth values."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.errors import DataError, first_few
from jointmodels.spec.syntax import plain_name

Column: TypeAlias = Any
Indices: TypeAlias = NDArray[np.intp]

MISSING_TEXT = ("", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")
SHEET_ERROR = re.compile(r"#[¡¿]?[^\W\d_][\w/]*[!?]|#{3,}|Err:\d{3}")  # in any of Excel's languages
_TRUTH = {"true": True, "false": False}
_NUMBER_LIKE = r"[<>=≤≥~$€£−+-]*\s*[.,]?\d.*"
_WITH_THOUSANDS = "[-+]?[0-9]{1,3}([., '\u00a0\u202f][0-9]{3})+([.,][0-9]+)?"
# Text such as "1", "2", "3" in a frame was probably made text on purpose; many such values were not.
_MOST_NUMBERED_LEVELS = 20


class ValueLabel(str):
    """A label from Stata or SPSS, which stands for its code wherever a number is needed."""

    code: float

    @classmethod
    def of(cls, text: str, code: float) -> "ValueLabel":
        label = cls(text)
        label.code = float(code)
        return label


def is_labels(column: Column) -> bool:
    return isinstance(column, pd.Categorical)


def is_truth(column: Column) -> bool:
    return is_labels(column) and column.categories.dtype == bool


def truth(values: Any, missing: Any) -> Column:
    return pd.Categorical.from_codes(np.where(missing, -1, values).astype(np.int8), [False, True])


def is_missing(column: Column) -> NDArray[np.bool_]:
    return np.asarray(pd.isna(column))


def sort_key(column: Column) -> NDArray[Any]:
    return np.asarray(column.codes if is_labels(column) else column)


def label_text(value: object) -> str:
    """One spelling for 7, 7.0 and "7"."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e21:
        return str(int(value))
    return plain_name(value)


def spelling_key(label: str) -> str:
    """Equal for labels that differ only by a slip: case, width, spaces, unseen characters or a final stop."""
    text = unicodedata.normalize("NFKC", label).casefold()
    visible = text if text.isprintable() else "".join(filter(str.isprintable, text))
    return visible.replace(" ", "").rstrip(".,;")


def in_alphabetical_order(labels: Iterable[object]) -> list[Any]:
    """As R sorts a factor's levels: case and accents only break ties, with lower case first."""

    def key(label: object) -> tuple[str, str]:
        text = unicodedata.normalize("NFKD", str(label))
        letters = "".join(letter for letter in text if not unicodedata.combining(letter))
        return letters.casefold(), text.swapcase()

    return sorted(labels, key=key)


def are_codes(texts: Iterable[str], is_declared_text: bool) -> bool:
    """Whether whole numbers name categories: they have leading zeros, or are a few that were stored as text."""
    levels = set(texts).difference(MISSING_TEXT)
    if not levels or not all(re.fullmatch(r"-?[0-9]+", level) for level in levels):
        return False
    has_leading_zero = any(re.match(r"0[0-9]", level) for level in levels)
    return has_leading_zero or (is_declared_text and len(levels) <= _MOST_NUMBERED_LEVELS)


def _parse_numbers(labels: Any) -> NDArray[np.float64]:
    cells = [label.code if isinstance(label, ValueLabel) else label for label in np.asarray(labels, dtype=object)]
    return np.asarray(pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce"), dtype=float)


def _as_typed(single: NDArray[np.float32]) -> NDArray[np.float64]:
    """Single precision as the short decimals that it stands for, so that a stored 0.1 equals 0.1."""
    result = exact = single.astype(float)
    with np.errstate(all="ignore"):
        magnitude = np.floor(np.log10(np.abs(exact)))
        for digits in (7, 6):
            scale = 10.0 ** np.clip(digits - 1 - magnitude, 0, 22)  # the powers that a float holds exactly
            rounded = np.round(exact * scale) / scale
            result = np.where(rounded.astype(np.float32) == single, rounded, result)
    return result


def _recode(codes: Indices, values: NDArray[Any], missing: Any) -> NDArray[Any]:
    return np.append(values, missing)[codes]


def to_column(series: pd.Series, name: str, from_file: bool) -> Column:
    dtype = series.dtype
    if pd.api.types.is_bool_dtype(dtype) and not isinstance(dtype, pd.CategoricalDtype):
        return truth(series.fillna(False).to_numpy(dtype=bool), series.isna().to_numpy())
    if dtype.kind == "f" and dtype.itemsize == 4:
        return _as_typed(series.to_numpy(dtype=np.float32, na_value=np.nan))
    if pd.api.types.is_numeric_dtype(dtype):
        return series.to_numpy(dtype=float, na_value=np.nan, copy=not from_file)
    if dtype.kind in "mM":
        raise DataError(f"The column {name!r} holds dates or durations. Convert it to a number, such as years.")
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    codes, values = (series.cat.codes.to_numpy(), series.cat.categories) if is_categorical else series.factorize()
    values = values.tolist()
    if is_categorical and any(isinstance(value, ValueLabel) for value in values):
        return series.array.as_unordered()
    labels = np.array([label_text(value) for value in values], dtype=object)
    present = ~pd.Index(labels, dtype=object).isin([""] if is_categorical else MISSING_TEXT)
    levels = list(dict.fromkeys(labels[present]))
    if levels and {level.lower() for level in levels} <= set(_TRUTH):
        flags = np.array([_TRUTH.get(label.lower(), False) for label in labels])
        return truth(_recode(codes, flags, False), ~_recode(codes, present, False))
    if not is_categorical:
        numbers = _parse_numbers(labels)
        is_text = all(isinstance(value, str) for value in values)
        # A file's numbers were read already. In a frame, text such as "NA" explains why numbers came as text.
        stays_text = is_text and (are_codes(levels, True) or (not from_file and present.all() and bool(levels)))
        if not np.isnan(numbers[present]).any() and not stays_text:
            return _recode(codes, numbers, np.nan)
        levels = in_alphabetical_order(levels)
    return pd.Categorical.from_codes(_recode(codes, pd.Index(levels, dtype=object).get_indexer(labels), -1), levels)


def as_numbers(column: Column) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The values as numbers, and where text stands in place of one."""
    if not is_labels(column):
        return column, np.zeros(np.shape(column), dtype=bool)
    levels = np.array([0.0, 1.0]) if is_truth(column) else _parse_numbers(column.categories)
    numbers = _recode(column.codes, levels, np.nan)
    return numbers, np.isnan(numbers) & (column.codes >= 0)


def stray_text(column: Column) -> NDArray[np.bool_] | None:
    """If a text column looks like damaged numbers and not like labels, the rows that show it."""
    levels = pd.Series(column.categories, dtype=object).astype(str)
    is_number = ~np.isnan(_parse_numbers(levels))
    decimals = levels.str.fullmatch(r"[-+]?\d*[.,]\d+").to_numpy(dtype=bool)
    many = levels.str.fullmatch(_NUMBER_LIKE).sum() > _MOST_NUMBERED_LEVELS
    if is_number.all():
        return ~is_missing(column) if many or decimals.any() else None
    grouped = levels.str.fullmatch(_WITH_THOUSANDS).to_numpy(dtype=bool)
    if many or is_number.mean() > 0.5 or decimals.mean() > 0.5 or (is_number | decimals | grouped).all():
        return _recode(column.codes, ~is_number, False)
    return None


def quoted_values(column: Column, rows: Any) -> str:
    values = pd.unique(np.asarray(column[rows], dtype=object))
    return first_few(repr(value) if isinstance(value, str) else label_text(value) for value in values)


def differ(first: Column, second: Column) -> NDArray[np.bool_]:
    """Where two columns both have a value, and disagree beyond the rounding of a saved file."""
    x, x_is_text = as_numbers(first)
    y, y_is_text = as_numbers(second)
    if x_is_text.any() or y_is_text.any():
        unequal = np.asarray(first, dtype=object) != np.asarray(second, dtype=object)
    else:
        unequal = x != y
        unequal[unequal] = ~np.isclose(x[unequal], y[unequal], rtol=2e-7, atol=0)
    return np.asarray(unequal & ~is_missing(first) & ~is_missing(second))
