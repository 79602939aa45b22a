"""The user's tables, with their rows matched to subjects by id."""

import datetime
import os
import sys
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data.columns import (
    MISSING_TEXT,
    SHEET_ERROR,
    Column,
    Indices,
    is_labels,
    is_missing,
    is_truth,
    quoted_values,
    to_column,
)
from jointmodels.data.expressions import name_ids
from jointmodels.data.files import read_file
from jointmodels.data.formats.contents import Contents
from jointmodels.data.ids import id_keys, in_order, rounded_ids, stray_id
from jointmodels.data.numerals import holds_text, read_numbers
from jointmodels.errors import DataError, first_few, suggestion
from jointmodels.spec.syntax import plain_name

_PLAIN_CELLS = ("string", "floating", "integer", "mixed-integer-float", "boolean", "categorical", "empty")


@dataclass
class Table:
    name: str
    frame: pd.DataFrame  # indexed by row or line number
    file: Contents | None = None
    subject: Indices = field(init=False)  # each row's place among the sorted ids
    ids: NDArray[Any] = field(init=False)
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def from_file(self) -> bool:
        return self.file is not None

    @property
    def unit(self) -> str:
        return self.file.unit if self.file else "row"

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def series(self, name: str) -> pd.Series:
        if name not in self:
            raise DataError(f"{self.name} has no column {name!r}. {suggestion(name, self.frame.columns)}")
        if list(self.frame.columns).count(name) > 1:
            raise DataError(f"{self.name} has more than one column named {name!r}.")
        if self.file and name in self.file.faults:
            raise DataError(f"{self.name}: {name!r} {self.file.faults[name]}")
        return self.frame[name]

    def plain_series(self, name: str) -> pd.Series:
        """Of numbers or labels. Dates that the model uses as times are numbers by now."""
        series = self.series(name)
        if series.dtype.kind in "cOV" and pd.api.types.infer_dtype(series) not in _PLAIN_CELLS:
            self._check_cells(name, series)
        return series

    def _check_cells(self, name: str, series: pd.Series) -> None:
        if series.dtype.kind == "c" or not all(map(pd.api.types.is_scalar, series)):
            raise DataError(f"In {self.name}, each cell of {name!r} must be one real number or one label.")
        is_date = [isinstance(cell, datetime.date | datetime.time | datetime.timedelta) for cell in series]
        if (is_date := series.notna().to_numpy() & is_date).any():
            raise DataError(
                f"The column {name!r} holds dates or durations, such as {series[is_date].iloc[0]} "
                f"({self.rows(is_date)}). Make them numbers, such as years. A spreadsheet may turn 1.5 into a date."
            )

    def set_numbers(self, name: str, values: NDArray[np.float64]) -> None:
        """In a copy of the frame, which may be the user's or another table's."""
        self.frame = self.frame.copy(deep=False)
        self.frame[name] = values
        self._columns.pop(name, None)

    def match_case(self, name: str, others: Container[str] = ()) -> None:
        """Give this name to the only column that differs from it just in case, unless that is among `others`."""
        spellings = [column for column in self.frame.columns if column.casefold() == name.casefold()]
        if len(spellings) == 1 and spellings[0] != name and spellings[0] not in others:
            self.frame = self.frame.rename(columns={spellings[0]: name})
            if self.file and spellings[0] in self.file.faults:
                self.file = replace(self.file, faults=self.file.faults | {name: self.file.faults[spellings[0]]})

    def column(self, name: str) -> Column:
        if name not in self._columns:
            series = self.plain_series(name)
            if self.file and holds_text(series):
                series = read_numbers(series, self.file, self.name)
            column = to_column(series, name, self.from_file)
            if is_labels(column) and not is_truth(column):
                self._refuse_sheet_errors(name, column)
            self._columns[name] = column
        return self._columns[name]

    def _refuse_sheet_errors(self, name: str, column: Column) -> None:
        """Among labels, #REF! would pass for one more."""
        if (errors := list(filter(SHEET_ERROR.fullmatch, column.categories.tolist()))) and column.isin(errors).any():
            rows = column.isin(errors)
            raise DataError(
                f"{name} holds {quoted_values(column, rows)}, for {name_ids(self.ids, self.subject[rows])} "
                f"({self.rows(rows)}). That is a spreadsheet's error: mend the cell, or empty it."
            )

    def has_values(self, names: list[str]) -> NDArray[np.bool_]:
        present = np.ones(len(self.frame), dtype=bool)
        for name in names:
            present &= ~is_missing(self.column(name))
        return present

    def is_categorical(self, name: str) -> bool:
        return name in self and isinstance(self.frame[name].dtype, pd.CategoricalDtype)

    def holding(self, frame: pd.DataFrame) -> "Table":
        """Some of its rows or columns, to be read as it would read them."""
        return Table(self.name, frame, self.file)

    def rows(self, which: Any) -> str:
        numbers = self.frame.index[which]
        return f"{self.unit}{'s' if len(numbers) > 1 else ''} {first_few(numbers)} of {self.name}"


def _from_polars(series: Any) -> Any:
    """Without `to_pandas`, which needs pyarrow, and without a Python object for each row."""
    polars = sys.modules["polars"]
    if series.dtype in (polars.Enum, polars.String, polars.Categorical):
        is_enum = series.dtype == polars.Enum
        labels = series.dtype.categories if is_enum else series.cast(str).drop_nulls().unique()
        codes = series.cast(polars.Enum(labels)).to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
        if is_enum:
            return pd.Categorical.from_codes(codes, labels.to_list(), ordered=True)
        return pd.Series(np.array([*labels.to_list(), None], dtype=object)[codes], dtype=object)
    if series.dtype == polars.Datetime and series.dtype.time_zone:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(series.dtype.time_zone)
    if str(series.dtype).endswith("Int128"):  # NumPy has no such type.
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.has_nulls():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()


def _in_usual_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Sparse columns become dense, and Arrow's dictionaries become categoricals with their levels in order."""
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.SparseDtype):
            frame.isetitem(place, np.asarray(frame.iloc[:, place]))
        elif isinstance(dtype, pd.ArrowDtype) and sys.modules["pyarrow"].types.is_dictionary(dtype.pyarrow_dtype):
            frame.isetitem(place, sys.modules["pyarrow"].array(frame.iloc[:, place]).to_pandas().array)
    return frame


def make_table(source: Any, role: str, id: str) -> Table:
    table = _table_from(source, role, id)
    table.match_case(id)
    return table


def _table_from(source: Any, role: str, id: str) -> Table:
    if isinstance(source, Table):
        return source.holding(source.frame)
    if isinstance(source, str | os.PathLike):
        file = read_file(source, id)
        frame = file.frame.set_axis(list(map(plain_name, file.frame.columns)), axis="columns")
        return Table(os.fspath(source), frame, replace(file, frame=frame))
    if type(source).__module__.startswith("polars") and hasattr(source, "collect_schema"):
        source = pd.DataFrame({series.name: _from_polars(series) for series in source.lazy().collect()})
    if not isinstance(source, pd.DataFrame):
        raise DataError(f"{role} must be a pandas or polars data frame, or a path, not {type(source).__name__}.")
    in_index = [name for name in source.index.names if name is not None and name not in source.columns]
    frame = source.reset_index(in_index) if in_index else source
    frame = frame.set_axis(list(map(plain_name, frame.columns)), axis="columns").reset_index(drop=True)
    return Table(role, _in_usual_types(frame))


def _drop_blank_rows(table: Table, id: str, no_id: NDArray[np.bool_]) -> None:
    blank = np.ones(no_id.sum(), dtype=bool)
    for _, cells in table.frame[no_id].items():
        blank &= (cells.isna() | cells.astype(object).map(str).str.strip().isin(MISSING_TEXT)).to_numpy(dtype=bool)
    if not blank.all():
        raise DataError(f"The id {id!r} is missing in {table.rows(np.flatnonzero(no_id)[~blank])}.")
    table.frame = table.frame[~no_id]


def _factorise_ids(table: Table, id: str) -> tuple[Indices, NDArray[Any], NDArray[Any]]:
    """Each row's code, and the distinct ids as keys and as the user spelt them, after dropping blank rows."""
    if table.plain_series(id).empty:
        raise DataError(f"{table.name} has no rows.")
    codes, values = table.frame[id].factorize()
    keys = id_keys(values)
    is_absent = pd.Index(keys, dtype=object).isin(MISSING_TEXT) if keys.dtype == object else np.zeros(len(keys), bool)
    if (no_id := np.append(is_absent, True)[codes]).any():
        _drop_blank_rows(table, id, no_id)
        return _factorise_ids(table, id)
    if (rounded := rounded_ids(values)).any():
        raise DataError(
            f"The id {id!r} is stored as {values.dtype}, which rounds numbers as long as {values[rounded][0]:.0f} "
            f"({table.rows(rounded[codes])}). Store ids as text or integers."
        )
    if keys.dtype == object and (stray := stray_id(keys.tolist(), table.from_file)):
        row = f"{table.unit} {table.frame.index[np.argmax(codes == stray[0])]}"
        raise DataError(f"{table.name}: {stray[1].replace('{}', row, 1)}")
    return codes, keys, keys if table.from_file else np.asarray(values)


def match_ids(tables: list[Table], id: str) -> NDArray[Any]:
    """Set each table's `subject`, and return the ids in order, spelt as in the first table that has them."""
    codes, keys, spellings = map(list, zip(*(_factorise_ids(table, id) for table in tables), strict=True))
    places, first = in_order(keys)
    if len({spelling.dtype for spelling in spellings}) > 1:
        spellings = [spelling.astype(object) for spelling in spellings]
    ids = np.asarray(pd.Series(np.concatenate(spellings)[first]).infer_objects())
    for table, own, start in zip(tables, codes, np.cumsum([0, *map(len, keys)]), strict=False):
        table.subject = places[start:][own]
        table.ids = ids
    return ids
