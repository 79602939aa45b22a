"""Excel workbooks, through calamine."""

from pathlib import Path
from typing import Any

import pandas as pd

from jointmodels.data.columns import label_text
from jointmodels.data.formats.contents import MOST_TITLE_LINES, Contents, find_header, no_header, optional_reader
from jointmodels.data.formats.sheets import SheetInspector, check_old_workbook
from jointmodels.errors import DataError, first_few, suggestion

_DIGITS = 15  # that Excel keeps of a number


def _top_rows(sheet: Any) -> list[list[str]]:
    return [list(map(label_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=MOST_TITLE_LINES)]


def _series(cells: tuple[Any, ...], error_type: type) -> pd.Series:
    """Errors and truth values become the text that Excel shows."""
    if set(map(type, cells)) & {bool, error_type}:
        cells = tuple(str(cell) if isinstance(cell, bool) else getattr(cell, "value", cell) for cell in cells)
    return pd.Series(cells)


def _contents(
    sheet: Any, name: str, at: int, id: str, uncalculated: list[tuple[int, int]], error_type: type
) -> Contents:
    top = _top_rows(sheet)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    header = top[at]
    id_place = top[at].index(id)
    faults: dict[str, str] = {}
    for (first, left), (last, right) in reversed(sheet.merged_cell_ranges):
        if at < first < len(rows) and left == right == id_place:
            for row in rows[first : last + 1]:
                row[left] = rows[first][left]
        elif at < first < len(rows) and any(cell is not None for cell in rows[first][left : left + 1]):
            problem = f"has merged cells at row {first + 1}. Unmerge them, and fill in each row that the value is for."
            faults |= dict.fromkeys(header[left : right + 1], problem)
    for i, j in reversed(uncalculated):
        if i > at and j < len(header):
            faults[header[j]] = (
                f"has a formula with no saved result in row {i + 1}. Open the file in Excel and save it."
            )
    body = {i + 1: row for i, row in enumerate(rows) if i > at and row != rows[at] and row.count(None) < len(row)}
    if not body:
        raise DataError(f"{name} has no rows.")
    for number, row in body.items():
        if isinstance(row[id_place], float) and abs(row[id_place]) >= 10**_DIGITS:
            faults.setdefault(
                id, f"has a number of over {_DIGITS} digits in row {number}, which Excel rounds. Use text."
            )
    frame = pd.concat([_series(cells, error_type) for cells in zip(*body.values(), strict=True)], axis="columns")
    return Contents(frame.set_axis(header, axis="columns").set_axis(list(body)), faults=faults)


def read_workbook(path: Path, wanted: str | None, id: str) -> Contents:
    """The sheet that is named, or else the only visible one with the id column."""
    calamine = optional_reader("python_calamine", path)
    inspector = None if path.suffix.lower() == ".xls" else SheetInspector(path)
    if inspector is None:
        check_old_workbook(path)
    with calamine.load_workbook(path) as book:
        tabs = [tab for tab in book.sheets_metadata if tab.typ == calamine.SheetTypeEnum.WorkSheet]
        if wanted is None:
            names = [tab.name for tab in tabs if tab.visible == calamine.SheetVisibleEnum.Visible]
        elif not (names := [tab.name for tab in tabs if label_text(tab.name).lower() == label_text(wanted).lower()]):
            raise DataError(f"{path} has no sheet {wanted!r}. {suggestion(wanted, (tab.name for tab in tabs))}")
        found = []
        seen = []
        for name in names:
            uncalculated = inspector.uncalculated(name) if inspector else []
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            seen += _top_rows(sheet)
            if header := find_header(_top_rows(sheet), id):
                found.append(name)
                chosen = (sheet, f"{path}#{name}", *header, uncalculated)
    if not found:
        raise no_header(path if wanted is None else f"{path}#{wanted}", id, seen)
    if len(found) > 1:
        raise DataError(
            f"{path} has several sheets with the id column: {first_few(map(repr, found), 20)}. Name one after a #, as "
            f"in {path.name}#{found[0]}."
        )
    return _contents(*chosen, calamine.CellError)
