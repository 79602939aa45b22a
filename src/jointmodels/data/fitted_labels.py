"""The labels that a fit saw in each text column that its formulas compare, as in `status == 'dead'`.

Without them a new label, such as `died`, would just make the comparison false.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointmodels.data.columns import is_labels, is_truth, label_text
from jointmodels.data.rounding import LEAST_SHARING
from jointmodels.spec.functions import bind, constant_value
from jointmodels.spec.outcomes import Event, Outcome
from jointmodels.spec.syntax import Call, Constant, Name, Node, is_call, walk

if TYPE_CHECKING:
    from jointmodels.data.sources import Sources
    from jointmodels.data.tables import Table

_MOST_RARE = 10  # rare labels in a column: with more it holds ids, names or free text, and new ones are natural


@dataclass(frozen=True)
class FittedLabels:
    """One column's. If they are not `complete`, a label outside them may be sound, so it is not refused."""

    shared: list[str]  # held by many subjects, or written in the formula
    rare: list[str]
    complete: bool

    @property
    def known(self) -> list[str]:
        return self.shared + self.rare

    def without_rare(self) -> "FittedLabels":
        """What may be saved. A rare label could be one subject's name or note."""
        return FittedLabels(self.shared, [], self.complete and not self.rare)


def labels_key(column: str) -> str:
    """Where a column's labels are in an evaluator's `frozen`."""
    return f"labels of {column}"


def labels_in(frozen: dict[str, Any]) -> dict[str, FittedLabels]:
    return {key: value for key, value in frozen.items() if isinstance(value, FittedLabels)}


def _unwrapped(node: Node) -> Node:
    while isinstance(node, Call) and is_call(node, "(", "I", "C", "factor"):
        node = node.arguments[0] if is_call(node, "(", "I") else bind(node)[0][0]
    return node


def compared_column(side: Node, other: Node) -> str | None:
    """The column on one side of ==, != or %in%, unless the other side makes it a comparison of numbers."""
    column = _unwrapped(side)
    constant = constant_value(other)
    is_text = any(isinstance(item, str | None) for item in (constant if isinstance(constant, list) else [constant]))
    return column.name if isinstance(column, Name) and is_text else None


def _written_labels(outcome: Outcome) -> dict[str, set[str]]:
    """Each compared column, with the labels that the formula compares it to."""
    written = defaultdict[str, set[str]](set)
    for node in (node for part in (outcome.response, *outcome.factors) for node in walk(part)):
        if isinstance(node, Call) and is_call(node, "==", "!=", "%in%"):
            for side, other in (node.arguments, node.arguments[::-1]):
                if column := compared_column(side, other):
                    written[column] |= {str(each.value) for each in walk(other) if isinstance(each, Constant)}
    return written


def _censoring_labels(outcome: Outcome, column: str, written: set[str]) -> set[str]:
    """What simulation writes for censoring. It cannot be misread where the status names the event's own labels."""
    status = _unwrapped(outcome.left["event"]) if isinstance(outcome, Event) and "event" in outcome.left else None
    if isinstance(status, Call) and is_call(status, "==", "%in%") and Name(column) in map(_unwrapped, status.arguments):
        return {"not censored" if "censored" in written else "censored"}
    return set()


def _tables_read(outcome: Outcome, column: str, sources: "Sources") -> "list[Table]":
    """Another event's table may have a column of the same name, with labels of its own."""
    own = sources.by_event.get(outcome.name)
    if own is not None and column in own:
        return [own, *(table for table in sources.visits if column in table)]
    return sources.holders(column)


def _subjects_by_label(column: str, tables: "list[Table]") -> pd.Series:
    rows = pd.concat(pd.DataFrame({"label": each.column(column), "subject": each.subject}) for each in tables)
    rows = rows.dropna().drop_duplicates()
    return rows["subject"].groupby(np.array(list(map(label_text, rows["label"])), dtype=object)).nunique()


def learn_labels(outcome: Outcome, sources: "Sources", skipped: Collection[str] = ()) -> dict[str, FittedLabels]:
    """From every row of the tables, since a label on a visit with no measurement is still carried forward."""
    found = {}
    for column, written in _written_labels(outcome).items():
        tables = [] if column in skipped else _tables_read(outcome, column, sources)
        if not any(is_labels(each.column(column)) and not is_truth(each.column(column)) for each in tables):
            continue
        counts = _subjects_by_label(column, tables)
        shared = {*counts.index[counts >= LEAST_SHARING], *written, *_censoring_labels(outcome, column, written)}
        rare = set(counts.index) - shared
        found[labels_key(column)] = FittedLabels(sorted(shared), sorted(rare), complete=len(rare) <= _MOST_RARE)
    return found
