"""The files that a command reads and writes."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jointmodels as jm
from jointmodels.cli.messages import REFUSED, describe_error, say
from jointmodels.cli.options import user_path
from jointmodels.data.files import split_sheet

_NOT_CSV = (".xlsx", ".xlsm", ".xls", ".ods", ".tsv", ".parquet", ".dta", ".sav", ".xpt", ".sas7bdat", ".gz", ".zip")


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before the work, so that none is lost."""
    taken = dict.fromkeys(filter(None, inputs), "one of the input files")
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        if path.is_dir():
            raise jm.DataError(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise jm.DataError(f"Cannot write {path}: its folder does not exist.")
        needed = [path] * path.exists() + [target.parent] * (path.is_file() or not path.exists())
        if not all(os.access(each, os.W_OK) for each in needed):
            raise jm.DataError(f"Cannot write {path}: permission is denied.")
        for other, role in taken.items():
            if _is_same(path, other):
                raise jm.DataError(f"Will not write {path}: it is {role}.")
        taken[path] = "given for two outputs"


def check_csv(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.suffix.lower() in _NOT_CSV:
            raise jm.DataError(f"Cannot write {path}: tables are written as CSV, so name it {path.stem}.csv.")


def write_each(*outputs: tuple[Path | None, Callable[[Path], None]]) -> int:
    """One failure does not cost the other files."""
    code = 0
    for path, write in outputs:
        try:
            if path is not None:
                write(path)
        except (jm.DataError, jm.ModelError, OSError) as error:
            say(describe_error(error))
            code = REFUSED
    return code


def _subjects(given: list[str]) -> Any:
    """One file, or a file for each event, as NAME=FILE."""
    if len(given) < 2 and all("=" not in each or os.path.exists(each) for each in given):
        return user_path(given[0]) if given else None
    tables = {name: user_path(file) for name, _, file in (each.partition("=") for each in given) if file}
    if len(tables) < len(given):
        raise jm.DataError("Give --subjects once, or once for each event, as in --subjects death=deaths.csv.")
    return tables


def given_tables(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[Path]]:
    """As the library's arguments, and as a list of files."""
    visits = arguments.visits
    subjects = _subjects(arguments.subjects)
    tables = {"visits": visits[0] if len(visits) == 1 else visits or None, "subjects": subjects}
    files = [*visits, *(subjects.values() if isinstance(subjects, dict) else [subjects]), arguments.states]
    return tables | {"states": arguments.states}, [split_sheet(file)[0] for file in files if file]
