"""What calamine does not tell of an .xlsx sheet: how far its cells reach, and which formulas have no result."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from jointmodels.data.formats.compressed import open_archive
from jointmodels.errors import DataError

# Calamine holds the whole rectangle from A1 to the last cell, and aborts the process if that does not fit.
FREE_AREA = 2_000_000
MOST_AREA = 100_000_000
MOST_EMPTY_FOR_EACH_FILLED = 100

_CELL = rb"<(?:\w+:)?c\s[^>]*?(?<=\s)r\s*=\s*[\"']"
_FILLED = re.compile(_CELL + rb"([A-Za-z]+)(\d+)[^>]*(?<!/)>(?!</)")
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


def _check_reach(xml: bytes, where: str) -> None:
    n_filled, last_row, columns = 0, 0, {b"A"}
    for start in range(0, len(xml), 2**22):
        cells = _FILLED.findall(xml, start, xml.find(b"</", start + 2**22) % len(xml) + 2)
        n_filled += len(cells)
        columns |= {letters for letters, _ in cells}
        last_row = max([last_row, *map(int, {row for _, row in cells})])
    last_column = max(columns, key=_column_number)
    limit = min(max(FREE_AREA, MOST_EMPTY_FOR_EACH_FILLED * n_filled), MOST_AREA)
    if (area := last_row * _column_number(last_column)) > limit:
        raise DataError(
            f"{where} reaches column {last_column.decode()} and row {last_row:,}, which is {area:,} cells, over the "
            f"limit of {limit:,} for a sheet with {n_filled:,} filled. Delete what lies far outside the table."
        )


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
        _check_reach(xml, f"{self.path}#{sheet}")
        formulas = list(_FORMULA.finditer(xml)) if re.search(rb"[<:]f[ >/]", xml) else []
        all_zero = self.is_stale and all(formula[3] in (None, b"", b"0") for formula in formulas)
        return [
            (int(formula[2]) - 1, _column_number(formula[1]) - 1)
            for formula in formulas
            if all_zero or not (formula[3] or b't="str"' in formula[0])  # empty text is a result
        ]
