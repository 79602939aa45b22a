"""A mistyped copy of the label in a comparison, which would silently count as something else.

Many real labels are one letter apart (grade II and III, typical and atypical, microvascular and macrovascular), so
only the slips of a typist count, and only in a label that is rare.
"""

import re
from collections.abc import Callable
from difflib import SequenceMatcher

import numpy as np

from jointmodels.data.columns import Column, Indices, is_labels
from jointmodels.errors import DataError
from jointmodels.spec.syntax import Node, as_typed, is_call

_RARE_COUNT, _RARE_SHARE = 2, 0.05  # of subjects, beside those with the label
_SHORTEST_WORD = 4
_LEAST_SIMILARITY = 0.85  # by difflib's ratio: one letter lost from a word of four, or changed in a word of seven
_ROMAN_NUMERAL = re.compile("[IVX]+[a-d]?", re.IGNORECASE)
_STRAY_MARKS = re.compile(r"</?\w+>|&\w+;|\x1b\[[\d;]*m|[\t\n].*|[*_`'\"?!]", re.DOTALL)


def _is_slip(typed: str, word: str) -> bool:
    """The same letters in another order, or one letter left out, added or changed."""
    if not typed.isalpha() or len(word) < _SHORTEST_WORD or _ROMAN_NUMERAL.fullmatch(word):
        return False
    if sorted(typed) == sorted(word):
        return True
    # In a prefix or an abbreviation, one letter changes the meaning.
    if typed[:2] != word[:2] or not (typed[1:] + word[1:]).islower():
        return False
    matcher = SequenceMatcher(None, typed, word)
    n_matching = sum(block.size for block in matcher.get_matching_blocks())
    return n_matching == max(len(typed), len(word)) - 1 and matcher.ratio() >= _LEAST_SIMILARITY


def is_typo(level: str, label: str) -> bool:
    if level == label or _STRAY_MARKS.sub("", level).strip() == label:
        return level != label
    typed = re.split(r"([\W\d_]+)", level)
    meant = re.split(r"([\W\d_]+)", label)
    changed = [pair for pair in zip(typed, meant, strict=False) if pair[0] != pair[1]]
    return len(typed) == len(meant) and len(changed) == 1 and _is_slip(*changed[0])


def refuse_typos(node: Node, label: str, column: Column, subject: Indices, fail: Callable[..., DataError]) -> None:
    """`fail` is the evaluator's, which names the outcome and the ids."""
    if not is_labels(column) or is_call(node, "C", "factor"):
        return

    def count(level: str) -> int:
        return len(np.unique(subject[column == level]))

    for level in (level for level in column.categories.tolist() if isinstance(level, str) and is_typo(level, label)):
        rare = count(level)
        common = count(label)
        if 0 < rare < common and rare <= max(_RARE_COUNT, _RARE_SHARE * common):
            advice = f"Correct it or, if they really differ, write C({as_typed(node)})."
            raise fail(f"{node} is {level!r}, which looks like a slip for {label!r}", column == level, advice)
