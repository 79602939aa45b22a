"""Writing a file whole, or not at all."""

import errno
import os
import secrets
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
    # The tempfile module makes files and folders for their owner alone, and on Windows a moved file stays so.
    draft = target.with_name(f".jointmodels-{secrets.token_hex(8)}")
    # Nobody who is barred from the earlier file may open its replacement, even as a draft.
    mode = target.stat().st_mode if target.exists() else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(mode)  # The umask may have narrowed it.
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
