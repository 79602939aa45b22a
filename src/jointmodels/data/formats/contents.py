"""What the readers share: their result, their limits and their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jointmodels.errors import DataError, suggestion

MOST_TITLE_LINES = 50
MOST_EXPANSION = 200  # bytes or cells, for each byte of the file


class Allowance(NamedTuple):
    noun: str
    free: int  # whatever the size of the file
    most: int

    def check(self, path: Path, amount: int, packed: int | None = None) -> None:
        packed = path.stat().st_size if packed is None else packed
        if amount > (limit := min(max(self.free, MOST_EXPANSION * packed), self.most)):
            raise DataError(
                f"{path} would unpack to {amount:,} {self.noun} or more, over the limit of {limit:,} for a file of its "
                "size. If it is not damaged, remove the rows and columns that are not needed, or pass a data frame."
            )


BYTES = Allowance("bytes", 50_000_000, 8_000_000_000)
CELLS = Allowance("cells", 20_000_000, 1_000_000_000)


@dataclass(frozen=True)
class Contents:
    """A file's table. Text cells are as typed, so the ids 007 and 7 differ."""

    frame: pd.DataFrame  # indexed by the numbers that the file's own program shows
    unit: str = "row"  # what those number
    usual_mark: str | None = None  # the decimal mark, if no number in the file settles it
    marks: frozenset[str] = frozenset()  # decimal marks seen in cells that are no longer text
    faults: dict[str, str] = field(default_factory=dict)  # why a column cannot be used
    has_types: bool = False  # whether a column of text was declared as text


def optional_reader(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.split(".")[0].replace("_", "-")
        raise DataError(f"Reading {path} needs {package}. Install it with: pip install 'jointmodels[files]'") from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file. A panic in Rust is not even an Exception."""
    try:
        yield
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except MemoryError:
        raise DataError(f"Cannot read {path}: there is not enough memory for it.") from None
    except BaseException as error:
        raise DataError(f"Cannot read {path}: it is truncated, damaged or not {kind} ({error}).") from error


def find_header(rows: list[list[str]], id: str) -> tuple[int, str] | None:
    """The first row of several cells that has the id column, and the id as it is spelt there."""
    for fold in (str, str.casefold):  # The exact name comes before one in another case.
        for place, row in enumerate(rows):
            spellings = [cell for cell in row if fold(cell) == fold(id)]
            if spellings and sum(map(bool, row)) > 1:
                return place, spellings[0]
    return None


def no_header(name: object, id: str, rows: Iterable[Iterable[str]], hint: str = "") -> DataError:
    if not (fullest := max((list(filter(None, row)) for row in rows), key=len, default=[])):
        return DataError(f"{name} is empty.")
    names = [cell[:100] for cell in fullest[:1000]]
    return DataError(f"{name} has no header with the id column {id!r}{hint}. {suggestion(id, names)}")
