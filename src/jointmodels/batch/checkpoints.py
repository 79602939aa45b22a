"""Finished tasks in an SQLite file, whose transactions survive a kill at any moment."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jointmodels.batch.fingerprints import fingerprint
from jointmodels.errors import ModelError, counted

_APPLICATION = 0x4A4D4331  # "JMC1": the 1 is the format's version
_PATIENCE = 60.0  # seconds to wait for another process that writes to the same file


class Checkpoint:
    """Results are JSON text, under the JSON text of their keys."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __len__(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM results").fetchone()[0])

    def finished(self) -> dict[Any, str]:
        return {json.loads(key): text for key, text in self._connection.execute("SELECT key, result FROM results")}

    def store(self, key: Any, text: str) -> None:
        self._connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", (json.dumps(key), text))

    def claim(self, path: Path, digests: dict[str, str]) -> None:
        """Start a run in this file, or check that it holds the same run."""
        execute = self._connection.execute
        with self._connection:
            execute("BEGIN IMMEDIATE")
            if not execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                execute(f"PRAGMA application_id = {_APPLICATION}")
                execute("CREATE TABLE identity (part TEXT PRIMARY KEY, digest TEXT NOT NULL)")
                execute("CREATE TABLE results (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
            if execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise sqlite3.DatabaseError("it holds something else")
            before = dict(execute("SELECT part, digest FROM identity"))
            changed = [part for part in digests | before if digests.get(part) != before.get(part)]
            if changed and len(self):
                raise ModelError(
                    f"Cannot resume from {path}: since its {counted(len(self), 'result')} were stored, there is a "
                    f"change in the {', the '.join(changed[:5])}. Undo the change, or give another checkpoint=."
                )
            execute("DELETE FROM identity")
            self._connection.executemany("INSERT INTO identity VALUES (?, ?)", digests.items())


def _location(path: Any) -> Path:
    if path is None:
        descriptor, path = tempfile.mkstemp(prefix="jointmodels-", suffix=".sqlite")  # readable by its owner alone
        os.close(descriptor)
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ModelError(f"checkpoint must be the path of a file, not {path!r}.")
    return Path(path).expanduser().absolute()


def _connect(path: Path, digests: dict[str, str]) -> sqlite3.Connection:
    connection = None
    try:
        if path.is_file() and path.stat().st_size == 1:  # SQLite would take it for empty, and overwrite it
            raise sqlite3.DatabaseError("file is not a database")
        connection = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None)
        Checkpoint(connection).claim(path, digests)
    except BaseException as error:
        if connection is not None:
            connection.close()
        if isinstance(error, sqlite3.Error):
            cause = error if path.parent.is_dir() else "its folder does not exist"
            raise ModelError(f"Cannot use {path} as a checkpoint: {cause}.") from None
        raise
    return connection


@contextmanager
def opened(path: Any, identity: Mapping[str, Any]) -> Iterator[Checkpoint]:
    """Without a path it is a temporary file, which stays only if the run is cut short with something to lose."""
    digests = {part: fingerprint(value) for part, value in identity.items()}
    location = _location(path)
    is_kept = path is not None
    try:
        with closing(_connect(location, digests)) as connection:
            if path is None:
                connection.execute("PRAGMA synchronous = OFF")  # it need not outlive the machine
            checkpoint = Checkpoint(connection)
            try:
                yield checkpoint
            except BaseException as stop:
                if count := len(checkpoint):
                    is_kept = True
                    stop.add_note(
                        f"jointmodels kept {counted(count, 'finished fit')}. To resume, repeat the call with "
                        f"checkpoint={str(location)!r}."
                    )
                raise
    finally:
        if not is_kept:
            location.unlink(missing_ok=True)
