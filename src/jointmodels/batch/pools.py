"""Where tasks run: in this process, in others on this machine, or on a Dask cluster."""

import pickle
import signal
import uuid
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Protocol

from jointmodels.batch.tasks import Report, Task, Work, perform, warm_up
from jointmodels.errors import ModelError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE = 60  # seconds until a worker with nothing to do exits, so that a killed run leaves none behind
_installed: list[Work] = []  # in a local worker


class Pool(Protocol):
    attempts: int  # at a task whose worker dies

    def warm_up(self) -> bool:
        """Have the kernels compiled once on each machine, and say whether they had to be."""

    def each(self, tasks: list[Task]) -> Iterator[tuple[Task, Report | None]]:
        """As they finish. There is no report if the worker died."""

    def close(self) -> None: ...


class InProcess:
    attempts = 1

    def __init__(self, work: Work) -> None:
        self._work = work

    def warm_up(self) -> bool:
        return False

    def each(self, tasks: list[Task]) -> Iterator[tuple[Task, Report | None]]:
        for task in tasks:
            yield task, perform(self._work, *task)

    def close(self) -> None:
        """There is nothing to stop."""


def _packed(work: Work) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(work))
    except Exception as error:
        raise ModelError(
            f"A function or table cannot be sent to other processes: {error}. Remove that, or pass workers=1."
        ) from error


def _install(payload: bytes) -> None:
    _installed[:] = [pickle.loads(payload)]


def _perform_installed(task: Task, payload: bytes | None = None) -> Report | None:
    """Nothing, if this worker is a replacement that has yet to be sent the work."""
    if payload is not None:
        _install(payload)
    return perform(_installed[0], *task) if _installed else None


class Processes:
    """An executor for each worker, so that one that dies costs only the task that it held.

    When a worker of a shared executor dies, loky kills all the others, and fails every future alike.
    """

    attempts = 3

    def __init__(self, work: Work, size: int) -> None:
        self._payload = _packed(work)
        self._size = size
        self._executors: list[Any] = []

    def _started(self) -> Any:
        from loky import ProcessPoolExecutor

        # Ctrl-C reaches every process of a terminal, and is for the parent alone to act on.
        executor = ProcessPoolExecutor(
            1, timeout=_IDLE, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN), env=_ONE_THREAD
        )
        executor.submit(_install, self._payload)
        return executor

    def warm_up(self) -> bool:
        for _ in range(self._size):
            self._executors.append(self._started())
        return warm_up()

    def _submit(self, slot: int, *arguments: Any) -> Future[Report | None]:
        try:
            return self._executors[slot].submit(_perform_installed, *arguments)
        except BrokenExecutor:
            self._executors[slot].shutdown(kill_workers=True)
            self._executors[slot] = self._started()
            return self._executors[slot].submit(_perform_installed, *arguments)

    def each(self, tasks: list[Task]) -> Iterator[tuple[Task, Report | None]]:
        waiting = deque(tasks)
        idle = list(range(self._size))
        running = dict[Any, tuple[int, Task]]()
        while waiting or running:
            while waiting and idle:
                slot = idle.pop()
                task = waiting.popleft()
                running[self._submit(slot, task)] = slot, task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, task = running.pop(future)
                has_died = isinstance(future.exception(), BrokenExecutor)
                if not has_died and future.result() is None:
                    running[self._submit(slot, task, self._payload)] = slot, task
                else:
                    idle.append(slot)
                    yield task, None if has_died else future.result()

    def close(self) -> None:
        for executor in self._executors:
            executor.shutdown(kill_workers=True)


class Cluster:
    attempts = 2  # and within each, Dask itself tries several workers

    def __init__(self, work: Work, client: Any) -> None:
        self._client = client
        self._futures = list[Any]()
        # As a task's result, and not scattered, the work outlives the workers that hold it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._work = client.submit(pickle.loads, _packed(work), key=f"jointmodels-work-{uuid.uuid4().hex}")

    def warm_up(self) -> bool:
        from distributed import KilledWorker
        from distributed.comm import get_address_host

        by_host = {get_address_host(address): address for address in self._client.nthreads()}
        self._futures = [
            self._client.submit(warm_up, workers=[address], allow_other_workers=True, pure=False)
            for address in by_host.values()
        ]
        try:
            return any(self._client.gather(self._futures))
        except KilledWorker:
            return False

    def each(self, tasks: list[Task]) -> Iterator[tuple[Task, Report | None]]:
        from distributed import KilledWorker, as_completed

        run = uuid.uuid4().hex
        self._futures = [
            self._client.submit(perform, self._work, *task, key=(f"jointmodels-fit-{run}", number))
            for number, task in enumerate(tasks)
        ]
        for future in as_completed(self._futures, loop=self._client.loop):
            try:
                report = future.result()
            except KilledWorker:
                report = None
            future.release()  # or a worker's death would have Dask repeat the fits that it had finished
            yield tasks[future.key[1]], report

    def close(self) -> None:
        for future in (*self._futures, self._work):
            future.release()
