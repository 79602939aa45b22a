"""Matching a term as the user wrote it to its row of the summary."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

from jointmodels.errors import ModelError

Key = tuple[str, str]  # outcome and term
Value = TypeVar("Value")
_SPREAD = re.compile(r"(sd|var)\((.*)\)")


def _split(text: str, separator: str) -> list[str]:
    """Only outside brackets, since a level or an expression may hold the separator."""
    depths = accumulate((letter in "([") - (letter in ")]") for letter in text)
    marked = ("\0" if letter == separator and not depth else letter for letter, depth in zip(text, depths, strict=True))
    return [part.strip() for part in "".join(marked).split("\0")]


def _in_any_order(term: str) -> tuple[str, list[list[str]]]:
    """The factors of an interaction have no order, and nor have the two effects of a correlation."""
    spread = _SPREAD.fullmatch(term)
    wrapper, inside = spread.groups() if spread else ("", term)
    return wrapper, sorted(sorted(_split(effect, ":")) for effect in _split(inside, ","))


def listed_term(term: str, known: Iterable[str]) -> str:
    """The known term that means the same, as `age:sex[male]` does for `sex[male]:age`; or else `term` itself."""
    known = list(known)
    if term in known or not isinstance(term, str):
        return term
    matches = [name for name in known if _in_any_order(name) == _in_any_order(term)]
    return matches[0] if len(matches) == 1 else term


def as_listed(key: Key, known: Iterable[Key]) -> Key:
    """The same for a term of an outcome."""
    outcome, term = key
    return outcome, listed_term(term, (name for owner, name in known if owner == outcome))


def rekeyed(given: Mapping[Key, Value], known: Collection[Key]) -> dict[Key, Value]:
    """The user's values, under the keys that the summary lists. One parameter cannot have two."""
    written: dict[Key, Key] = {}
    for key in given:
        if (first := written.setdefault(as_listed(key, known), key)) != key:
            raise ModelError(f"{first!r} and {key!r} are the same parameter. Give it once.")
    return {listed: given[key] for listed, key in written.items()}
