"""Ordinary threads for the kernels, which release the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from jointmodels.engine.blas import limit_this_thread, one_blas_thread

Task = TypeVar("Task")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Progress:
    """Hears how the work goes, and ignores it."""

    def stage(self, name: str, total: float | None = None) -> None:
        """A new stage begins."""

    def advance(self, amount: float) -> None:
        """Called from any thread."""


class Workers:
    """Runs tasks on the calling thread, and within `running()` on others too."""

    def __init__(self, threads: int, progress: Progress | None = None) -> None:
        self.threads = threads
        self.progress = progress or Progress()
        # Several threads may use one fit at once, so each caller has its own pool.
        self._pools: dict[int, ThreadPoolExecutor | None] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        caller = threading.get_ident()
        outer = self._pools.get(caller)
        with one_blas_thread(), ThreadPoolExecutor(self.threads, initializer=limit_this_thread) as pool:
            self._pools[caller] = pool
            try:
                yield
            finally:
                self._pools[caller] = outer

    def each(self, run: Callable[[Task], None], tasks: Sequence[Task]) -> None:
        """Tasks must be short: Ctrl-C waits for those that have begun."""
        queue = iter(tasks)

        def drain() -> None:
            for task in queue:
                run(task)

        pool = self._pools.get(threading.get_ident())
        n_helpers = min(self.threads, len(tasks)) - 1
        helpers = [pool.submit(drain) for _ in range(n_helpers)] if pool else []
        try:
            drain()
        finally:
            list(queue)
            for helper in helpers:
                helper.result()
