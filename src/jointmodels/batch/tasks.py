"""One task, as it runs in whichever process, and its result as text."""

import json
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jointmodels.engine.blas import one_blas_thread
from jointmodels.engine.jit import on_first_compile
from jointmodels.errors import ConvergenceWarning, DataError, ModelError, UnconvergedResultWarning
from jointmodels.model import Model
from jointmodels.spec.outcomes import Longitudinal

Key: TypeAlias = int | str
Work: TypeAlias = Callable[..., Any]  # from a key, its seed and any start to a value


class Task(NamedTuple):
    key: Key
    seed: int
    start: Any = None


class Report(NamedTuple):
    text: str
    is_final: bool = True  # a want of memory, say, is no property of the task, so a resumed run tries again


class NotConverged(Exception):
    """Its message is the reason in a failed fit's row."""


def converged(fit: Any) -> Any:
    """The fit, or else the task fails with its problems."""
    if not getattr(fit, "converged", True):
        raise NotConverged(f"The fit did not converge: {'; '.join(fit.diagnostics['problems'])}.")
    return fit


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return {"__table__": [[name, column.tolist()] for name, column in value.items()]}
    if isinstance(value, np.ndarray):
        return {"__array__": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, np.generic):
        return value.item()
    if value is pd.NA:
        return None
    raise TypeError(f"a result cannot hold a {type(value).__name__}")


def _restored(entry: dict[str, Any]) -> Any:
    if "__table__" in entry:
        return pd.DataFrame(dict(entry["__table__"]))
    return np.array(entry["__array__"], entry["dtype"]).reshape(entry["shape"]) if "__array__" in entry else entry


def encode(value: Any, reason: str | None) -> str:
    return json.dumps([value, reason], default=_plain)


def decode(text: str) -> tuple[Any, str | None]:
    value, reason = json.loads(text, object_hook=_restored)
    return value, reason


class _Conditions:
    """What every task runs under. The settings are the process's, so threads of a Dask worker share one change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._users = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._stack.enter_context(warnings.catch_warnings(action="default"))
                warnings.simplefilter("ignore", ConvergenceWarning)
                # A user's analysis may return only numbers, which cannot say that their fit did not converge.
                warnings.simplefilter("error", UnconvergedResultWarning)
            self._users += 1
        try:
            with one_blas_thread():
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stack.close()


_CONDITIONS = _Conditions()


def perform(work: Work, key: Key, seed: int, start: Any) -> Report:
    try:
        with _CONDITIONS.held():
            return Report(encode(work(key, seed) if start is None else work(key, seed, start), None))
    except (DataError, ModelError, NotConverged, UnconvergedResultWarning) as error:
        return Report(encode(None, str(error)))
    except Exception as error:
        is_final = not isinstance(error, MemoryError | OSError | ImportError)
        return Report(encode(None, f"{type(error).__name__}: {error}"), is_final)


def warm_up() -> bool:
    """A tiny fit, which fills this machine's cache of kernels. Returns whether that was cold."""
    subject = np.arange(60) // 4
    noise = np.random.default_rng(0).normal(size=(2, 60))
    visits = pd.DataFrame({"id": subject, "t": np.arange(60) % 4, "y": noise[0] + 2 * noise[1, subject]})
    compiles: list[bool] = []
    with _CONDITIONS.held(), on_first_compile(lambda: compiles.append(True)):
        model = Model(Longitudinal("y ~ 1 + (1 | id)"), id="id", time="t")
        model.fit(visits, method="laplace", threads=1, progress=False).summary()
    return bool(compiles)
