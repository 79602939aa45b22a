"""Priors as names and plain settings, which is how files hold them."""

import ast
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, replace
from typing import Any

import numpy as np

from jointmodels.errors import ModelError, require_choice
from jointmodels.spec.priors import Prior, PriorChoices

LAWS = {law.__name__: law for law in Prior.__subclasses__()}
_MOST_ROWS = 100


def make_prior(name: str, arguments: Sequence[Any], settings: Mapping[str, Any]) -> Prior:
    require_choice("prior", name, LAWS)
    names = [setting.name for setting in fields(LAWS[name])]
    for key in settings:
        require_choice(f"setting of {name}:", key, names)
    given = dict(zip(names, arguments, strict=False)) | dict(settings)
    needed = [setting.name for setting in fields(LAWS[name]) if setting.default is MISSING]
    if len(given) < len(arguments) + len(settings) or not given.keys() >= set(needed):
        raise ModelError(
            f"{name} takes {', '.join(names)}, once each{' and needs ' * bool(needed)}{', '.join(needed)}."
        )
    if any(isinstance(value, list | tuple) and len(value) > _MOST_ROWS for value in given.values()):
        raise ModelError(f"A setting of {name} may have at most {_MOST_ROWS} rows, one for each random effect.")
    try:
        return LAWS[name](**given)
    except OverflowError:
        raise ModelError(f"{name} is not a proper prior: a setting is too large.") from None


def read_prior(key: str, text: Any) -> Prior:
    """The text is parsed, never run: it must be one name, with constants in brackets."""
    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(text.strip(), mode="eval").body if isinstance(text, str) else None
        if not isinstance(call, ast.Call):
            raise ValueError
        name = ast.unparse(call.func)
        arguments = list(map(ast.literal_eval, call.args))
        settings = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        if len(settings) < len(call.keywords):
            raise ValueError
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise ModelError(
            f'The prior for {key} must be written as in "Normal(0, 2.5)", with each setting once, not {text!r:.100}.'
        ) from None
    return make_prior(name.removeprefix("jm.").removeprefix("priors."), arguments, settings)


def plain_settings(prior: Prior) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in vars(prior).items()}


def plain_priors(choices: PriorChoices) -> PriorChoices:
    """With lists for arrays, so that they print alike before and after saving."""
    overrides = {key: replace(prior, **plain_settings(prior)) for key, prior in choices.overrides.items()}
    return replace(choices, overrides=overrides)
