"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting is off: its atomic updates would make threads contend.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def source_digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


_DIGEST = source_digest(Path(__file__).parent)


def kernel(function: Function) -> Function:
    """Compile an entry point, and cache it on disk."""
    # Numba misses edits to callees in other files. It names cache files after the function,
    # so a digest of the whole engine in that name retires stale ones.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A routine small enough that its values should stay in the caller's registers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


class _CompileListener(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify
        self._notified = False

    def on_start(self, started: Any) -> None:
        if not self._notified and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self._notified = True
            self._notify()

    def on_end(self, ended: Any) -> None:
        """Numba requires both hooks."""


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled, and not when it loads from the cache."""
    with event.install_listener("numba:compile", _CompileListener(notify)):
        yield
