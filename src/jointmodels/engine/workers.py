"""Ordinary threads for the kernels, which release the interpreter lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


class Progress:
    """Hears how the work goes, and ignores it."""

    def stage(self, name: str, total: float | None = None) -> None:
        """A new stage begins."""

    def advance(self, amount: float) -> None:
        """Called from any thread."""


class Workers:
    """Runs tasks on the calling thread, and within `running()` on others too."""

    def __init__(self, threads: int, progress: Progress | None = None) -> None:
        self.threads, self.progress = threads, progress or Progress()
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        # Threaded BLAS spins on small matrices, and its rounding depends on the number of threads.
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(self.threads) as pool:
            outer, self._pool = self._pool, pool
            try:
                yield
            finally:
                self._pool = outer

    def each(self, run: Callable[[Task], None], tasks: Sequence[Task]) -> None:
        """Tasks must be short: Ctrl-C waits for those that have begun."""
        queue = iter(tasks)

        def drain() -> None:
            for task in queue:
                run(task)

        pool, n_helpers = self._pool, min(self.threads, len(tasks)) - 1
        helpers = [pool.submit(drain) for _ in range(n_helpers)] if pool else []
        try:
            drain()
        finally:
            list(queue)
            for helper in helpers:
                helper.result()
