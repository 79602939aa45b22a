"""Telling the user that work goes on."""

import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jointmodels.engine.jit import can_cache, on_first_compile
from jointmodels.engine.workers import Progress, Workers

_PATIENCE = 0.5  # seconds before a bar appears unasked
_COUNTED = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_OPEN_ENDED = "{desc}: {n:.0f} evaluations, {elapsed}"
_COMPILING = "jointmodels: compiling kernels for their first use. This takes under 30 s, and they are then cached."
_COMPILING_AGAIN = (
    "jointmodels: compiling kernels. This takes under 30 s, but every process repeats it, because there is nowhere to "
    "cache them. Set NUMBA_CACHE_DIR to a folder that only you can write to."
)


class _Bar(Progress):
    def __init__(self, patience: float) -> None:
        self._appears_at = time.monotonic() + patience
        self._lock = threading.Lock()
        self._bar: Any = None
        self._stage: tuple[str, float | None] = ("Preparing", None)
        self._done = 0.0

    def stage(self, name: str, total: float | None = None) -> None:
        self.close()
        self._stage = (name, total)
        self._done = 0.0
        self.advance(0.0)

    def advance(self, amount: float) -> None:
        with self._lock:
            name, total = self._stage
            self._done = min(self._done + amount, total or float("inf"))
            if self._bar is None and time.monotonic() >= self._appears_at:
                with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets a text bar
                    from tqdm.auto import tqdm
                self._bar = tqdm(desc=name, total=total, leave=False, bar_format=_COUNTED if total else _OPEN_ENDED)
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar = None


@contextmanager
def reporting(wanted: bool | None) -> Iterator[Progress]:
    """None shows a bar for long work in a terminal or notebook. False also silences the compile notice."""

    def announce() -> None:
        if wanted is not False:
            print(_COMPILING if can_cache() else _COMPILING_AGAIN, file=sys.stderr)

    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    with on_first_compile(announce):
        if not (is_watched if wanted is None else wanted):
            yield Progress()
            return
        bar = _Bar(0.0 if wanted else _PATIENCE)
        try:
            yield bar
        finally:
            bar.close()


@contextmanager
def working(workers: Workers, wanted: bool | None) -> Iterator[None]:
    """Start the workers' threads, and report what they do."""
    try:
        with workers.running(), reporting(wanted) as workers.progress:
            yield
    finally:
        workers.progress = Progress()
