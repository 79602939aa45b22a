"""The user's tables, with their rows matched to subjects by id."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import Column, Indices, is_missing, label_text, to_column
from jointmodels.data.files import MISSING_TEXT, read_delimited
from jointmodels.data.numerals import read_numbers
from jointmodels.errors import DataError, first_few, suggestion
from jointmodels.spec.syntax import plain_name

_WHOLE_WITH_POINT = re.compile(r"(0|-?[1-9][0-9]*)[.,](0|00|0000+)")  # 7.000 may be seven thousand
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass
class Table:
    name: str
    frame: pd.DataFrame  # indexed by row or line number
    separator: str | None = None  # of a text file
    subject: Indices = field(init=False)  # each row's place among the sorted ids
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def from_file(self) -> bool:
        return self.separator is not None

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def series(self, name: str) -> pd.Series:
        if name not in self:
            raise DataError(f"{self.name} has no column {name!r}. {suggestion(name, self.frame.columns)}")
        if list(self.frame.columns).count(name) > 1:
            raise DataError(f"{self.name} has more than one column named {name!r}.")
        series = self.frame[name]
        if series.dtype.kind == "c" or (series.dtype.kind in "OV" and not all(map(pd.api.types.is_scalar, series))):
            raise DataError(f"In {self.name}, each cell of {name!r} must be one real number or one label.")
        return series

    def column(self, name: str) -> Column:
        if name not in self._columns:
            series = self.series(name)
            if self.separator:
                series = read_numbers(series, self.frame, self.separator, self.name)
            self._columns[name] = to_column(series, name, self.from_file)
        return self._columns[name]

    def has_values(self, names: list[str]) -> NDArray[np.bool_]:
        present = np.ones(len(self.frame), dtype=bool)
        for name in names:
            present &= ~is_missing(self.column(name))
        return present

    def is_categorical(self, name: str) -> bool:
        return name in self and isinstance(self.frame[name].dtype, pd.CategoricalDtype)

    def rows(self, which: Any) -> str:
        numbers, noun = self.frame.index[which], "line" if self.from_file else "row"
        return f"{noun}{'s' if len(numbers) > 1 else ''} {first_few(numbers)} of {self.name}"


def _from_polars(frame: Any) -> pd.DataFrame:
    """Column by column, since `to_pandas` needs pyarrow."""
    columns = {}
    for series in frame.collect() if hasattr(frame, "collect") else frame:
        if categories := list(getattr(series.dtype, "categories", [])) if str(series.dtype)[:4] == "Enum" else []:
            columns[series.name] = pd.Categorical(series.to_list(), categories, ordered=True)
        elif series.dtype.is_nested():
            columns[series.name] = pd.Series(series.to_list(), dtype=object)
        else:
            exact = series.dtype.is_integer() and series.has_nulls()
            columns[series.name] = pd.array(series.to_list()) if exact else series.to_numpy()
    return pd.DataFrame(columns)


def make_table(source: Any, role: str, id: str) -> Table:
    if isinstance(source, str | os.PathLike):
        return Table(str(source), *read_delimited(Path(os.path.expanduser(source)), id))
    if type(source).__module__.startswith("polars") and hasattr(source, "collect_schema"):
        source = _from_polars(source)
    if not isinstance(source, pd.DataFrame):
        raise DataError(f"{role} must be a pandas or polars data frame, or a path, not {type(source).__name__}.")
    in_index = [name for name in source.index.names if name is not None and name not in source.columns]
    frame = source.reset_index(in_index) if in_index else source
    frame = frame.set_axis(list(map(plain_name, frame.columns)), axis="columns").reset_index(drop=True)
    return Table(role, frame)


def _id_keys(values: Any) -> NDArray[Any]:
    """What ids are matched on: integers if all are plain whole numbers, else text."""
    if pd.api.types.is_signed_integer_dtype(values.dtype):
        return np.asarray(values, dtype=np.int64)
    keys = [label_text(value) for value in values]
    keys = [whole[1] if (whole := _WHOLE_WITH_POINT.fullmatch(key)) else key for key in keys]
    if all(map(_WHOLE.fullmatch, keys)):
        return np.array(list(map(int, keys)), dtype=np.int64)
    return np.array(keys, dtype=object)


def _factorise_ids(table: Table, id: str) -> tuple[Indices, Any]:
    """Each row's code and the distinct ids, after dropping blank rows."""
    codes, values = table.series(id).factorize()
    no_id = codes < 0
    if not pd.api.types.is_numeric_dtype(values.dtype):
        no_id |= np.append([str(value).strip() in MISSING_TEXT for value in values], True)[codes].astype(bool)
    if no_id.any():
        cells = table.frame[no_id].astype(object)
        blank = (cells.isna() | cells.map(lambda cell: str(cell).strip() in MISSING_TEXT)).all(axis="columns")
        if not blank.all():
            raise DataError(f"The id {id!r} is missing in {table.rows(np.flatnonzero(no_id)[~blank.to_numpy()])}.")
        table.frame = table.frame[~no_id]
        codes, values = table.series(id).factorize()
    if not len(codes):
        raise DataError(f"{table.name} has no rows.")
    return codes, values


def match_ids(tables: list[Table], id: str) -> NDArray[Any]:
    """Set each table's `subject`, and return the ids in order, spelt as in the first table that has them."""
    factorised = [_factorise_ids(table, id) for table in tables]
    keys = [_id_keys(values) for _, values in factorised]
    spellings = [
        key if table.from_file else np.asarray(values)
        for table, key, (_, values) in zip(tables, keys, factorised, strict=True)
    ]
    if any(key.dtype == object for key in keys):
        keys = [key.astype(str) for key in keys]
    _, first, places = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    starts = np.cumsum([0, *map(len, keys)])
    for table, (codes, _), start in zip(tables, factorised, starts, strict=False):
        table.subject = places[start + codes]
    if len({spelling.dtype for spelling in spellings}) > 1:
        spellings = [spelling.astype(object) for spelling in spellings]
    return np.asarray(pd.Series(np.concatenate(spellings)[first]).infer_objects())
