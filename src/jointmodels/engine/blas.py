"""Holding BLAS at one thread. With more it spins on small matrices, and its rounding depends on their number.

Some builds of BLAS have one limit for the process, and others one for each thread. Both are set here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def limit_this_thread() -> Any:
    """The limit holds at once. The result can restore the earlier one, by itself or in a `with` statement."""
    return _libraries().limit(limits=1, user_api="blas")


def _on_a_new_thread(action: Callable[[], None]) -> None:
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


class _ProcessLimit:
    """Set by the first of several overlapping users, and lifted by the last.

    Both happen on a short-lived thread. That leaves the users' own limits alone, and from version 3.8
    threadpoolctl lets no other thread lift a limit while the one that set it lives.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def _set(self) -> None:
        self._limit = limit_this_thread()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                _on_a_new_thread(self._set)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                _on_a_new_thread(self._limit.restore_original_limits)


_PROCESS_LIMIT = _ProcessLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Any number of threads may enter and leave, in any order."""
    with _PROCESS_LIMIT, limit_this_thread():
        yield
