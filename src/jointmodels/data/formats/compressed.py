"""Compressed files, unpacked within the limits."""

import bz2
import gzip
import io
import lzma
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from jointmodels.data.formats.contents import BYTES
from jointmodels.errors import DataError, first_few

_STREAMS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK = 2**22


def open_archive(path: Path) -> ZipFile:
    """Python reads no more of a member than the archive declares, so those sizes can be trusted."""
    archive = ZipFile(path)
    BYTES.check(path, sum(member.file_size for member in archive.infolist()))
    return archive


def _only_member(path: Path) -> bytes:
    with open_archive(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise DataError(f"{path} must hold one text file, but holds {first_few(names) or 'nothing'}. Unzip it.")
        return archive.read(names[0])


def unpacked(path: Path) -> bytes:
    if (suffix := path.suffix.lower()) == ".zip":
        return _only_member(path)
    if suffix not in _STREAMS:
        return path.read_bytes()
    result = io.BytesIO()
    with path.open("rb") as file, _STREAMS[suffix](file) as stream:
        while block := stream.read(_BLOCK):
            result.write(block)
            BYTES.check(path, result.tell(), packed=file.tell())
    return result.getvalue()
