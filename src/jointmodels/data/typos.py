"""A mistyped copy of the label in a comparison, which would silently count as something else.

Many real labels are one letter apart (grade II and III, typical and atypical, microvascular and macrovascular), so
only the slips of a typist count, and only in a label that is rare.
"""

import re
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from jointmodels.data.columns import Column, Indices, is_labels
from jointmodels.errors import DataError
from jointmodels.spec.syntax import Node, as_typed, is_call

_RARE_COUNT, _RARE_SHARE = 2, 0.05  # of subjects, beside those with the label
_SHORTEST_WORD = 4
_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"
_DECORATION = re.compile(r"</?\w+>|&\w+;|\x1b\[[\d;]*m|[\t\n].*|[*_`'\"?!]", re.DOTALL)


def _is_slip(typed: str, word: str) -> bool:
    """Two letters swapped or, after the first letter of a word in lower case, one left out, added or mistyped."""
    if not typed.isalpha() or len(word) < _SHORTEST_WORD or re.fullmatch("[IVX]+[a-d]?", word, re.IGNORECASE):
        return False
    at = next(i for i, (a, b) in enumerate(zip_longest(typed, word)) if a != b)
    ours, theirs = word[at:], typed[at:]
    if theirs == ours[1::-1] + ours[2:]:
        return True
    if not at or not (word[1:] + typed[1:]).islower():
        return False
    pair = ours[:1] + theirs[:1]
    is_next_key = (
        len(word) > _SHORTEST_WORD and ours[1:] == theirs[1:] and (pair in _KEYBOARD or pair[::-1] in _KEYBOARD)
    )
    return is_next_key or ours[1:] == theirs or ours == theirs[1:]


def is_typo(level: str, label: str) -> bool:
    if level == label or _DECORATION.sub("", level).strip() == label:
        return level != label
    typed, meant = re.split(r"([\W\d_]+)", level), re.split(r"([\W\d_]+)", label)
    changed = [pair for pair in zip(typed, meant, strict=False) if pair[0] != pair[1]]
    return len(typed) == len(meant) and len(changed) == 1 and _is_slip(*changed[0])


def refuse_typos(node: Node, label: str, column: Column, subject: Indices, fail: Callable[..., DataError]) -> None:
    """`fail` is the evaluator's, which names the outcome and the ids."""
    if not is_labels(column) or is_call(node, "C", "factor"):
        return

    def count(level: str) -> int:
        return len(np.unique(subject[column == level]))

    for level in (level for level in column.categories.tolist() if isinstance(level, str) and is_typo(level, label)):
        rare, common = count(level), count(label)
        if 0 < rare < common and rare <= max(_RARE_COUNT, _RARE_SHARE * common):
            advice = f"Correct it or, if they really differ, write C({as_typed(node)})."
            raise fail(f"{node} is {level!r}, which looks like a slip for {label!r}", column == level, advice)
