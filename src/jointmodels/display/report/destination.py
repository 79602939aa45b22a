"""Refusing a path before any work is done for it."""

import errno
import os
from pathlib import Path
from typing import Any

from jointmodels.errors import ModelError


def check_destination(path: Any) -> None:
    """With the errors that writing would raise. Another ending is a slip that could cost a data file or a saved fit."""
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"path must name a file, such as 'fit.html', not {type(path).__name__}.")
    target = Path(path).expanduser()
    folder = target.resolve().parent
    needed = [target] * target.exists() + [folder] * (target.is_file() or not target.exists())
    for code, is_met in (
        (errno.EISDIR, target.is_dir()),
        (errno.ENOENT, not folder.is_dir()),
        (errno.EACCES, not all(os.access(each, os.W_OK) for each in needed)),
    ):
        if is_met:
            raise OSError(code, os.strerror(code), os.fspath(path))
    if target.suffix.lower() not in ("", ".html", ".htm"):
        raise ModelError(f"A report is a web page, so name it {target.stem}.html, not {target.name}.")
