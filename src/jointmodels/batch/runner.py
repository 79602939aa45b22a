"""Running many fits, on local cores or a Dask cluster, so that no finished one is lost.

A task is a key. `work(key, seed)` gives its value: numbers, text, lists, dicts with text keys, arrays, or tables
without an index. Values always pass through JSON, so they are the same whether fresh, remote or resumed.

A value may hold a "start". Later tasks then get the first such as a third argument.
"""

import hashlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from typing import Any, NamedTuple

from jointmodels.batch.checkpoints import opened
from jointmodels.batch.pools import Cluster, InProcess, Pool, Processes
from jointmodels.batch.tasks import Key, Report, Task, Work, converged, decode, encode
from jointmodels.display.progress import reporting
from jointmodels.engine.workers import available_cores
from jointmodels.errors import ModelError
from jointmodels.spec.arguments import check_progress, whole_number

__all__ = ["Finished", "Runner", "converged", "task_seed"]

_COLD = 16  # tasks that wait for no start: it saves too little to keep a core idle for
_DIED = "Its worker died on every attempt, perhaps for want of memory."


class Finished(NamedTuple):
    key: Key
    seed: int
    value: Any  # None if it failed
    reason: str | None  # why it failed


def task_seed(seed: int, key: Key) -> int:
    """It depends on nothing else: not on the other tasks, their order, or where they run."""
    return int.from_bytes(hashlib.sha256(json.dumps([seed, key]).encode()).digest()[:8]) >> 1


def _first_start(texts: list[str]) -> Any:
    values = (decode(text)[0] for text in texts)
    return next((value["start"] for value in values if isinstance(value, dict) and value.get("start")), None)


def _reports(pool: Pool, tasks: list[Task], is_compiling: bool) -> Iterator[tuple[Task, Report]]:
    # On a cold cache the first task goes alone, since it may need kernels of its own.
    rounds = [tasks[:1], tasks[1:]] if is_compiling else [tasks]
    for _ in range(pool.attempts):
        lost = []
        for some in rounds:
            for task, report in pool.each(some):
                if report is None:
                    lost.append(task)
                else:
                    yield task, report
        rounds = [[task] for task in lost]  # one at a time, with all the memory, and no other task to blame
    for task in lost:
        yield task, Report(encode(None, _DIED), is_final=False)


@dataclass(frozen=True)
class Runner:
    """The arguments that everything built on it shares, checked."""

    seed: int = 0
    workers: int | None = None
    client: Any = None
    checkpoint: Any = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        if self.workers is not None:
            whole_number("workers", self.workers, 1)
        check_progress(self.progress)
        if self.client is None:
            return
        distributed = sys.modules.get("distributed")  # whoever has a client has imported it
        if distributed is None or not isinstance(self.client, distributed.Client):
            raise ModelError(f"client must be a distributed.Client, from the extra [dask], not {self.client!r}.")
        if self.workers is not None:
            raise ModelError("Give workers= for this machine's cores, or client= for a cluster's, but not both.")
        if self.client.asynchronous or self.client.status != "running":
            raise ModelError("client must be running, and not asynchronous.")

    def _pool(self, work: Work, n_tasks: int) -> Pool:
        if self.client is not None:
            return Cluster(work, self.client)
        size = self.workers or available_cores()
        return InProcess(work) if size == 1 else Processes(work, min(size, n_tasks))

    def run(self, title: str, work: Work, keys: Sequence[Key], identity: Mapping[str, Any]) -> list[Finished]:
        """Every key's result, in the keys' order. An exception in `work` is that key's reason.

        `work` goes to each worker once, with whatever data it holds, and should fit with `threads=1` and
        `progress=False`. `identity` names all that results depend on, as in {"model": model, "visits": table}: a
        checkpoint is refused if one of them, the title or the seed has changed. More keys extend it.
        """
        tasks = [Task(key, task_seed(int(self.seed), key)) for key in keys]
        identity = {"kind of run": title, "version of jointmodels": version("jointmodels"), **identity}

        def later(pool: Pool, rest: list[Task]) -> Iterator[tuple[Task, Report]]:
            start = _first_start([texts[task.key] for task in tasks[:_COLD]])
            yield from _reports(pool, [task._replace(start=start) for task in rest], False)

        with opened(self.checkpoint, identity | {"seed": self.seed}) as checkpoint:
            texts = checkpoint.finished()
            if remaining := [task for task in tasks if task.key not in texts]:
                with closing(self._pool(work, len(remaining))) as pool, reporting(self.progress) as bar:
                    bar.stage(title, len(remaining))
                    early = [task for task in tasks[:_COLD] if task.key not in texts]
                    reports = chain(_reports(pool, early, pool.warm_up()), later(pool, remaining[len(early) :]))
                    for task, report in reports:
                        if report.is_final:
                            checkpoint.store(task.key, report.text)
                        texts[task.key] = report.text
                        bar.advance(1)
        return [Finished(task.key, task.seed, *decode(texts[task.key])) for task in tasks]
