"""How kernels are compiled and cached."""

import hashlib
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields", bound=type[IntEnum])

# Kernels never allocate, so reference counting is off: its atomic updates would make threads contend.
_SHARED = {"error_model": "numpy", "_nrt": False}
_OPTIONS = _SHARED | {"nogil": True, "no_cfunc_wrapper": True}
# By symbol, in the order of declaration, so that each is linked before any other that calls it.
_SIGNATURES: dict[str, Any] = {}
_BODIES: dict[str, Callable[..., Any]] = {}


def source_digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


_ENGINE = Path(__file__).parent
_DIGEST = source_digest(_ENGINE) + source_digest(_ENGINE.with_name("components"))


def can_cache(function: Callable[..., Any] = source_digest) -> bool:
    """Whether Numba can write in NUMBA_CACHE_DIR, beside the function's source, or in the user's own cache.

    If not, each process compiles for itself. A shared temporary folder is no substitute, because the cache holds code.
    """
    try:
        numba.njit(cache=True)(function)  # This compiles nothing.
    except RuntimeError:
        return False
    return True


def plain_integers(fields: Fields) -> Fields:
    """The same names as constants that kernels can index with. Before 0.68, Numba refuses an IntEnum as an index."""
    constants = namedtuple("Constants", fields.__members__)  # type: ignore[misc]
    return cast(Fields, constants(*map(int, fields)))


def kernel(function: Function) -> Function:
    """Compile an entry point, and cache it on disk."""
    # Numba misses edits to callees in other files. It names cache files after the function,
    # so a digest of the engine and the components in that name retires stale ones.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, numba.njit(cache=can_cache(function), **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A routine small enough that its values should stay in the caller's registers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def pasted(function: Function) -> Function:
    """A routine that Numba copies into its caller, and never compiles by itself. A chain of them is compiled once."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def declare(name: str, *argument_types: Any) -> Any:
    """A routine that kernels call by name, and whose body `define` supplies.

    It returns nothing, and `link_externals` must run before a kernel that calls it is compiled or loaded.
    """
    symbol = f"{name}_{_DIGEST}"
    _SIGNATURES[symbol] = numba.types.void(*argument_types)
    return numba.types.ExternalFunction(symbol, _SIGNATURES[symbol])


def define(declared: Any, body: Callable[..., None]) -> None:
    body.__qualname__ = declared.symbol
    _BODIES[declared.symbol] = body


def external(*argument_types: Any) -> Callable[[Function], Function]:
    """Compile a large routine apart, to be called by name. Every caller of a plain routine compiles it afresh."""

    def declare_and_define(function: Function) -> Function:
        declared = declare(function.__qualname__, *argument_types)
        define(declared, function)
        return cast(Function, declared)

    return declare_and_define


@cache
def _link(symbol: str) -> Any:
    body = _BODIES[symbol]
    compiled = numba.cfunc(_SIGNATURES[symbol], cache=can_cache(body), **_SHARED)(body)
    llvmlite.binding.add_symbol(symbol, compiled.address)
    return compiled  # the cache keeps it alive


def link_externals() -> None:
    """Each once, including any that were declared since the last call."""
    for symbol in _SIGNATURES:
        _link(symbol)


class _CompileListener(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify = notify
        self._notified = False

    def on_start(self, started: Any) -> None:
        if not self._notified and started.data["qualname"].endswith(_DIGEST):
            self._notified = True
            self._notify()

    def on_end(self, ended: Any) -> None:
        """Numba requires both hooks."""


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled, and not when it loads from the cache."""
    with event.install_listener("numba:run_pass", _CompileListener(notify)):
        yield
