"""Digests of models, tables and functions that are the same in every process, to tell whether a run has changed."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from jointmodels.data.tables import Table

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))
_DEEPEST = 200


def _is_installed(module: str | None) -> bool:
    """A library's functions and classes are known by name. The user's own may be edited between two runs."""
    name = module or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and (file.startswith(_LIBRARIES) or name.partition(".")[0] in sys.stdlib_module_names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _captured(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # not yet assigned
            values.append(None)
    return values


def _function_parts(function: FunctionType) -> list[Any]:
    if _is_installed(function.__module__):
        return [function.__module__, function.__qualname__, _captured(function)]
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    own = [each for each in used if isinstance(each, ModuleType) and not _is_installed(each.__name__)]
    used += [vars(module)[name] for module in own for name in names if name in vars(module)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, _captured(function), used]


def _cells(values: pd.Series | pd.Index) -> list[Any]:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return [dtype.ordered, dtype.categories, values.array.codes]
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return [values.to_numpy()]
    return [repr(values.tolist())]


def _parts(value: Any) -> list[Any]:
    """What an object is made of."""
    if isinstance(value, Table):  # whatever its file is called
        value = value.frame
    if isinstance(value, pd.DataFrame):
        return [value.index, *(column for _, column in value.items())]
    if isinstance(value, pd.Series):
        return [value.name, *_cells(value), value.index]
    if isinstance(value, pd.Index):
        return [list(value.names), *([repr(value)] if isinstance(value, pd.RangeIndex) else _cells(value))]
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        members = () if _is_installed(value.__module__) else vars(value).values()
        return [value.__qualname__, *(each for each in members if isinstance(each, FunctionType | Real))]
    if isinstance(getattr(value, "__dict__", {}).get("__wrapped__"), FunctionType):  # cached, or compiled
        return [value.__wrapped__]
    if is_dataclass(value):  # without what it has cached
        return [type(value), *(getattr(value, field.name, None) for field in fields(value))]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # such as a lock, an open file or a compiled function
        return [type(value), getattr(value, "__name__", None)]
    return [recipe] if isinstance(recipe, str) else [type(value), *recipe[1:3], *map(list, filter(None, recipe[3:5]))]


def _atom(value: Any) -> bytes | None:
    if isinstance(value, Real) and not isinstance(value, bool):  # 5, 5.0 and NumPy's are one number
        is_whole = isinstance(value, Integral) or float(value).is_integer()
        return repr(int(value) if is_whole else float(value)).encode()  # type: ignore[call-overload]
    if value is None or isinstance(value, str | bool | complex | PurePath):
        return repr(value).encode(errors="backslashreplace")
    return value if isinstance(value, bytes) else None


def _digest(value: Any, seen: dict[int, tuple[Any, bytes]], depth: int) -> bytes:
    """`seen` also keeps objects alive, so that no other takes their id."""
    if (atom := _atom(value)) is not None:
        return hashlib.sha256(atom).digest()
    if id(value) not in seen:
        seen[id(value)] = value, b"a cycle, or too deep to matter"
        if depth < _DEEPEST:
            if isinstance(value, Mapping | set | frozenset):
                items = list(value.items() if isinstance(value, Mapping) else value)
                digests = sorted([_digest(item, seen, depth + 1) for item in items])
            else:
                parts = value if isinstance(value, list | tuple) else _parts(value)
                digests = [_digest(part, seen, depth + 1) for part in parts]
            seen[id(value)] = value, hashlib.sha256(b"[" + b"".join(digests)).digest()
    return seen[id(value)][1]


def fingerprint(value: Any) -> str:
    """A function's covers its code, and the variables and functions that it refers to."""
    return _digest(value, {}, 0).hex()
