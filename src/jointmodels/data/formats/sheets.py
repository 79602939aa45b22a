"""What calamine does not tell of a sheet: how far its cells reach, and which formulas have no result."""

import re
import struct
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from jointmodels.data.formats.compressed import open_archive
from jointmodels.errors import DataError

# Calamine holds the whole rectangle from A1 to the last cell, and aborts the process if that does not fit.
FREE_AREA = 2_000_000
MOST_AREA = 100_000_000
MOST_EMPTY_FOR_EACH_FILLED = 100

_BLOCK = 2**22
_CELL = rb"<(?:\w+:)?c\s[^>]*?(?<=\s)r\s*=\s*[\"']"
_FILLED = re.compile(_CELL + rb"([A-Za-z]+)(\d+)[^>]*(?<!/)>(?!</)")
_UNPLACED = re.compile(rb"<(?:\w+:)?c(?=[\s>])(?![^>]*\sr\s*=)")
_ROW = re.compile(rb"<(?:\w+:)?row\s[^>]*?(?<=\s)r\s*=\s*[\"'](\d+)")
_DIMENSIONS = re.compile(rb"\x00\x02\x0e\x00..\0\0(....).\0(.[\0\1])\0\0", re.DOTALL)  # a record of the .xls format
_FORMULA = re.compile(
    _CELL + rb"([A-Z]+)(\d+)[^>]*>\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v>([^<]*))?"
)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters[-8:].upper())))


def _parts(archive: ZipFile) -> dict[str, str]:
    """Each sheet's member of the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    return {
        sheet.attrib["name"]: targets[link]
        for sheet in sheets
        for key, link in sheet.attrib.items()
        if key.endswith("}id")
    }


def _check_area(where: str, n_rows: int, n_columns: int, n_filled: int) -> None:
    limit = min(max(FREE_AREA, MOST_EMPTY_FOR_EACH_FILLED * n_filled), MOST_AREA)
    if n_rows * n_columns > limit:
        raise DataError(
            f"{where} reaches row {n_rows:,} and column {n_columns:,}, over the limit of {limit:,} cells for what it "
            "holds. Delete what lies far outside the table, or save it as CSV."
        )


def _reach(xml: bytes) -> tuple[int, int, int]:
    """The last filled row and column, and the number of filled cells."""
    n_filled = 0
    last_row = 0
    last_column = 0
    for start in range(0, len(xml), _BLOCK):
        cells = _FILLED.findall(xml, start, xml.find(b"</", start + _BLOCK) % len(xml) + 2)
        n_filled += len(cells)
        last_column = max([last_column, *map(_column_number, {letters for letters, _ in cells})])
        last_row = max([last_row, *map(int, {row for _, row in cells})])
    if _UNPLACED.search(xml):  # such cells, and rows, follow the one before
        widths = [len(_UNPLACED.findall(row)) for row in xml.split(b"row>")]
        last_row = max([last_row, *map(int, _ROW.findall(xml))]) + len(widths)
        n_filled = n_filled + sum(widths)
        last_column = last_column + max(widths)
    return last_row, last_column, n_filled


def check_old_workbook(path: Path) -> None:
    """Calamine loads every sheet of an .xls file at once. Each declares its reach, and a cell takes 6 bytes or more."""
    data = path.read_bytes()
    reaches = [struct.unpack("<IH", b"".join(found)) for found in _DIMENSIONS.findall(data)]
    for n_rows, n_columns in reaches:
        _check_area(f"A sheet of {path}", n_rows, n_columns, len(data) // 6 // len(reaches))


class SheetInspector:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_archive(path) as archive:
            if damaged := archive.testzip():  # which includes a member that is longer than declared
                raise ValueError(f"{damaged} fails its checksum")
            self.parts = _parts(archive)
            # Programs that cannot calculate ask Excel to, and may leave zeros meanwhile.
            self.is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))

    def uncalculated(self, sheet: str) -> list[tuple[int, int]]:
        """The row and column, from 0, of each formula without a saved result. Refuses a sheet that is too large."""
        with ZipFile(self.path) as archive:
            xml = archive.read(self.parts[sheet])
        _check_area(f"{self.path}#{sheet}", *_reach(xml))
        formulas = list(_FORMULA.finditer(xml)) if re.search(rb"[<:]f[ >/]", xml) else []
        all_zero = self.is_stale and all(formula[3] in (None, b"", b"0") for formula in formulas)
        return [
            (int(formula[2]) - 1, _column_number(formula[1]) - 1)
            for formula in formulas
            if all_zero or not (formula[3] or b't="str"' in formula[0])  # empty text is a result
        ]
