"""Writing a file whole, or not at all."""

import errno
import os
import tempfile
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A failure leaves any earlier file as it was. The file keeps its permissions, and a link its target."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # such as a pipe
            target.write_bytes(content)
        else:
            _replace(target.resolve(), content)
    except OSError as error:  # it would name the draft
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _replace(target: Path, content: bytes) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
