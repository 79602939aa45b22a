"""A model, and how to fit it, from a TOML file that mirrors the Python calls."""

import tomllib
from inspect import signature
from pathlib import Path
from typing import Any

from jointmodels.errors import ModelError, suggestion
from jointmodels.model import Model
from jointmodels.spec.arguments import refuse_unknown
from jointmodels.spec.outcomes import Event, Longitudinal

_OUTCOMES = {"longitudinal": Longitudinal, "event": Event}
_MODEL_KEYS = set(signature(Model).parameters) - {"outcomes", "unknown"}
_FIT_KEYS = set(signature(Model.fit).parameters) - {"self", "visits", "subjects", "states", "unknown"}


def read_model(path: Path) -> tuple[Model, dict[str, Any]]:
    """The model, and the options for `fit`."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text, as TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ModelError(f"{path} is not valid TOML: {error}.") from None
    keys = sorted({*_OUTCOMES, *_MODEL_KEYS, *_FIT_KEYS})
    for key in document:
        if key not in keys:
            raise ModelError(f"{path} has the unknown key {key!r}. {suggestion(key, keys)}")
    outcomes = []
    for key, kind in _OUTCOMES.items():
        tables = document.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ModelError(f"In {path}, each {key} outcome needs the heading [[{key}]], in double brackets.")
        for table in tables:
            if misplaced := sorted(table.keys() & (_MODEL_KEYS | _FIT_KEYS)):
                raise ModelError(f"In {path}, {misplaced[0]!r} must come before the first [[heading]].")
            refuse_unknown(kind, f"In {path}, [[{key}]]", dict.fromkeys(table.keys() - signature(kind).parameters))
            outcomes.append(kind(**{"formula": None} | table))
    model = Model(*outcomes, **{key: document[key] for key in _MODEL_KEYS & document.keys()})
    return model, {key: document[key] for key in _FIT_KEYS & document.keys()}
