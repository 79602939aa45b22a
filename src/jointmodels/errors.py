"""What the library raises, and the phrases its messages share."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class DataError(ValueError):
    """The data cannot be used as they are."""


class ModelError(ValueError):
    """The model, or an option, is not valid."""


class ConvergenceWarning(UserWarning):
    """A fit did not reach its accuracy."""


class UnconvergedResultWarning(ConvergenceWarning):
    """A result was taken from a fit that did not converge."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Point the warning at the user's line, however deep in the library it arises."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def first_few(items: Iterable[object], limit: int = 5) -> str:
    shown = [str(item) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    if not by_lower_case:
        return "There is none to choose from."
    return f"Choose from {first_few(map(repr, by_lower_case.values()), 20)}."


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"Unknown {what} {value!r}. {suggestion(value, choices)}")
