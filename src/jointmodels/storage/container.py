"""A document as bytes: a signature, a header, JSON, the arrays' numbers, and a checksum of all that."""

import hashlib
import io
import json
from importlib.metadata import version
from math import isfinite
from typing import Any, BinaryIO

import numpy as np

from jointmodels.storage.entries import Entry, Invalid
from jointmodels.storage.migrations import migrate

FORMAT = 2
MOST_BYTES = 2**30
MOST_TEXT_BYTES = 2**24
_SIGNATURE = b"\x89jointmodels fit\x00\n"  # not text, so that nothing converts its line ends
_MOST_HEADER_BYTES = 1000
_NUMBER = np.dtype("<f8")
_CHECKSUM_BYTES = 32
_CHUNK = 2**20


def _check_sizes(text_bytes: int, total: int) -> None:
    for what, size, most in (("text", text_bytes, MOST_TEXT_BYTES), ("contents", total, MOST_BYTES)):
        if size > most:
            raise Invalid(f"is too large: {size:,} bytes of {what}, where a saved fit may have {most:,}")


def to_bytes(document: dict[str, Any]) -> bytes:
    """The document holds JSON's types, tuples, NumPy's scalars, and arrays."""
    numbers = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            start = len(numbers) // _NUMBER.itemsize
            numbers.extend(value.astype(_NUMBER).tobytes())
            return {"start": start, "shape": value.shape}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        value = value.item() if isinstance(value, np.generic) else value
        return str(value) if isinstance(value, float) and not isfinite(value) else value

    text = json.dumps(plain(document), separators=(",", ":")).encode() + b"\n"
    header = {"format": FORMAT, "package": version("jointmodels"), "text": len(text), "numbers": len(numbers)}
    content = b"".join([_SIGNATURE, json.dumps(header).encode(), b"\n", text, numbers])
    return content + hashlib.sha256(content).digest()


def _parsed(text: bytes, what: str) -> Any:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):
        raise Invalid(f"is damaged: its {what} cannot be read") from None


def _read_header(file: BinaryIO) -> Entry:
    signature = file.read(len(_SIGNATURE))
    if not _SIGNATURE.startswith(signature):
        raise Invalid("is not a fit saved by jointmodels, or its start is damaged")
    line = file.readline(_MOST_HEADER_BYTES)
    if not line.endswith(b"\n") and len(line) < _MOST_HEADER_BYTES:
        raise Invalid("is truncated: it ends within its header" if signature else "is empty")
    header = Entry(_parsed(line, "header"), np.empty(0), "header")
    if (found := header["format"].whole(least=1)) > FORMAT:
        raise Invalid(
            f"has format version {found}, from jointmodels {header['package'].text()}, but this is jointmodels "
            f"{version('jointmodels')}, which reads up to format version {FORMAT}. Upgrade jointmodels"
        )
    return header


def _verify(file: BinaryIO, length: int) -> None:
    """In pieces, so that a damaged file takes no memory."""
    if (size := file.seek(0, io.SEEK_END)) != (expected := length + _CHECKSUM_BYTES):
        cause = "is truncated" if size < expected else "was altered"
        raise Invalid(f"{cause}: it has {size:,} bytes, but was saved with {expected:,}")
    file.seek(0)
    checksum = hashlib.sha256()
    for start in range(0, length, _CHUNK):
        checksum.update(file.read(min(_CHUNK, length - start)))
    if checksum.digest() != file.read(_CHECKSUM_BYTES):
        raise Invalid("was altered or damaged after it was saved: its checksum does not match")


def from_file(file: BinaryIO) -> Entry:
    header = _read_header(file)
    start = file.tell()
    text_bytes = header["text"].whole()
    number_bytes = header["numbers"].whole()
    _check_sizes(text_bytes, start + text_bytes + number_bytes)
    _verify(file, start + text_bytes + number_bytes)
    file.seek(start)
    document = _parsed(file.read(text_bytes), "text")
    numbers = np.frombuffer(file.read(number_bytes), _NUMBER, number_bytes // _NUMBER.itemsize)
    entry = Entry(document, numbers.astype(float))
    migrate(entry, header["format"].whole())
    return entry
