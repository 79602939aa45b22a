"""Choosing a file's reader by its suffix, and refusing a file that is not what its name says."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from jointmodels.data.formats.compressed import unpacked
from jointmodels.data.formats.contents import Contents, reading
from jointmodels.data.formats.delimited import read_delimited
from jointmodels.data.formats.excel import read_workbook
from jointmodels.data.formats.packages import read_package
from jointmodels.data.formats.parquet import read_parquet
from jointmodels.errors import DataError


class _Kind(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signature: bytes  # a pattern for its first bytes


_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_PARQUET = (".parquet", ".pq")
_KINDS = (
    _Kind("an Excel workbook or a zip archive", (".xlsx", ".xlsm", ".zip"), rb"PK\x03\x04"),
    _Kind("an old or password-protected Excel workbook", (".xls",), rb"\xd0\xcf\x11\xe0"),
    _Kind("a Parquet file", _PARQUET, rb"PAR1[^ -~]"),
    _Kind("a SAS data set", (".sas7bdat",), rb"\x00{12}\xc2\xea\x81\x60"),
    _Kind("a SAS transport file", (".xpt",), rb"HEADER RECORD\*{7}LIB"),
    _Kind("a Stata file", (".dta",), rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00"),
    _Kind("an SPSS file", (".sav", ".zsav"), rb"\$FL[23]"),
    _Kind("a gzip file", (".gz",), rb"\x1f\x8b"),
    _Kind("a bzip2 file", (".bz2",), rb"BZh[1-9]1AY"),
    _Kind("an xz file", (".xz",), rb"\xfd7zXZ"),
)
_NOT_READ = (".ods", ".xlsb", ".numbers", ".rds", ".rda", ".rdata", ".json", ".feather", ".arrow", ".pkl", ".zst")


def split_sheet(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file and the sheet in `book.xlsx#visits`."""
    text = os.path.expanduser(source)
    named = re.fullmatch(rf"(.*(?:{'|'.join(map(re.escape, _WORKBOOKS))}))#([^/\\]+)", text, re.IGNORECASE)
    return (Path(named[1]), named[2]) if named and not os.path.exists(text) else (Path(text), None)


def _kind_of(start: bytes) -> _Kind | None:
    return next((kind for kind in _KINDS if re.match(kind.signature, start)), None)


def _checked_kind(path: Path) -> str:
    """What the file is, in words, if its first bytes agree with its suffix."""
    suffix = path.suffix.lower()
    try:
        if path.is_fifo() or path.is_char_device():  # a pipe can be read only once
            return "text"
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    if suffix in _NOT_READ:
        raise DataError(f"Cannot read {path}: save it as CSV or .xlsx, or pass a data frame.")
    if not start:
        raise DataError(f"{path} is empty.")
    found = _kind_of(start)
    named = next((kind for kind in _KINDS if suffix in kind.suffixes), None)
    if found and found != named:
        raise DataError(
            f"Cannot read {path}: despite its name, it is {found.name}. Rename it to end in {found.suffixes[0]}, or "
            "save it again as CSV."
        )
    if named and not found:
        raise DataError(
            f"Cannot read {path}: it does not begin as {suffix} files do. If it is text, rename it to .csv."
        )
    return found.name if found else "text"


def _text_bytes(path: Path) -> bytes:
    if inner := _kind_of(data := unpacked(path)):
        raise DataError(f"Cannot read {path}: it holds {inner.name}, and only text can be read compressed. Unpack it.")
    return data


def read_file(source: str | os.PathLike[str], id: str) -> Contents:
    path, sheet = split_sheet(source)
    suffix = path.suffix.lower()
    kind = _checked_kind(path)
    with reading(path, kind):
        if suffix in _WORKBOOKS:
            return read_workbook(path, sheet, id)
        if suffix in _PARQUET:
            return read_parquet(path)
        if kind == "text" or suffix in _COMPRESSED:
            return read_delimited(_text_bytes(path), path, id)
        return read_package(path)
