"""A model, and how to fit it, from a TOML file that mirrors the Python calls."""

import io
import os
import re
import tomllib
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any

from jointmodels.errors import ModelError, suggestion
from jointmodels.model import Model
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.spec.named_priors import read_prior
from jointmodels.spec.outcomes import Event, Longitudinal, Outcome
from jointmodels.spec.survey import Survey

MOST_BYTES = 200_000
MOST_OUTCOMES = 200
_MOST_DEPTH = 20
# The parser takes time and memory that grow with the square of a dotted key's length.
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_MOST_DEPTH}}}""")
_OUTCOMES = {"longitudinal": Longitudinal, "event": Event}
_MODEL_KEYS = set(signature(Model).parameters) - {"outcomes", "unknown"}
_FIT_KEYS = set(signature(Model.fit).parameters) - {"self", "visits", "subjects", "states", "unknown"}
_TOP_KEYS = _MODEL_KEYS | _FIT_KEYS


def _is_modest(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth < _MOST_DEPTH and all(_is_modest(item, depth + 1) for item in items)
    return not isinstance(value, int) or abs(value) < 2**63


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise ModelError(f"{path} is too large for a model file, which may have {MOST_BYTES:,} bytes.")
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text, as TOML requires. Save it as UTF-8.") from None


def _read_document(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        if not _LONG_KEY.search(text) and _is_modest(document := tomllib.loads(text)):
            return document
    except tomllib.TOMLDecodeError as error:
        hint = " Quotes must be straight, not curly." * bool(re.search("[\u2018\u2019\u201c\u201d]", text))
        raise ModelError(f"{path} is not valid TOML: {error}.{hint}") from None
    except (RecursionError, ValueError):
        pass
    raise ModelError(f"{path} is nested over {_MOST_DEPTH} deep, or has a whole number beyond 64 bits.")


def _refuse_misplaced(table: dict[str, Any]) -> None:
    if misplaced := sorted(table.keys() & _TOP_KEYS):
        raise ModelError(f"{misplaced[0]!r} must come before the first [[heading]].")


def _construct(kind: Callable[..., Any], heading: str, table: dict[str, Any]) -> Any:
    _refuse_misplaced(table)
    refuse_unknown(kind, heading, dict.fromkeys(table.keys() - signature(kind).parameters))
    return kind(**table)


def _outcomes(document: dict[str, Any]) -> list[Outcome]:
    outcomes = []
    for key, kind in _OUTCOMES.items():
        tables = document.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ModelError(f"Each {key} outcome needs the heading [[{key}]], in double brackets.")
        if len(tables) > MOST_OUTCOMES:
            raise ModelError(f"A model file may have at most {MOST_OUTCOMES} [[{key}]] outcomes.")
        outcomes += [_construct(kind, f"[[{key}]]", {"formula": None} | table) for table in tables]
    return outcomes


def _priors(table: Any) -> Any:
    """Text is the prior of a group, such as correlation. A table has those of one outcome, by term."""
    if not isinstance(table, dict):
        return table
    _refuse_misplaced({key: value for key, value in table.items() if key != "errors" and not isinstance(value, dict)})
    priors: dict[Any, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            priors |= {(key, term): read_prior(f"({key}, {term})", text) for term, text in value.items()}
        else:
            priors[key] = value if key == "preset" else read_prior(key, value)
    return priors


def _options(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    options = {key: document[key] for key in _FIT_KEYS & document.keys()}
    if "design" in options:
        if not isinstance(options["design"], dict):
            raise ModelError('A survey\'s columns go under the heading [design], as in weights = "w".')
        options["design"] = _construct(Survey, "[design]", options["design"])
    if "start" in options:
        if not isinstance(start := options["start"], str) or "\0" in start:
            raise ModelError(f'start must name a saved fit, as in start = "fit.jm", not {start!r}.')
        options["start"] = folder / os.path.expanduser(start)
    return options


def read_model(path: Path) -> tuple[Model, dict[str, Any]]:
    """The model, and the options for `fit`, where `start` is the path of a saved fit."""
    document = _read_document(path)
    keys = sorted({*_OUTCOMES, *_TOP_KEYS})
    for key in document:
        if key not in keys:
            is_table = key in ("visits", "subjects", "states")
            advice = f"Give that file on the command line, with --{key}." if is_table else suggestion(key, keys)
            raise ModelError(f"{path} has the unknown key {key!r}. {advice}")
    try:
        arguments = {key: document[key] for key in _MODEL_KEYS & document.keys()}
        model = Model(*_outcomes(document), **arguments | {"priors": _priors(document.get("priors"))})
        return model, _options(document, path.parent)
    except ModelError as error:
        raise ModelError(f"In {path}: {error}") from None
