"""The value of a formula's expression on some rows.

A complex time carries an infinitesimal step, so its imaginary part gives exact slopes.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointmodels.data import splines
from jointmodels.data.columns import (
    Column,
    Indices,
    as_numbers,
    is_labels,
    is_missing,
    is_truth,
    label_text,
    quoted_values,
    spelling_key,
    truth,
)
from jointmodels.data.fitted_labels import FittedLabels, compared_column, labels_key
from jointmodels.data.times import same_number
from jointmodels.data.typos import refuse_typos
from jointmodels.errors import DataError, ModelError, first_few, suggestion, warn
from jointmodels.spec.functions import ELEMENTWISE, bind, constant_value
from jointmodels.spec.syntax import COMPARISONS, Call, Constant, Name, Node, as_typed, column_names, is_call

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ELEMENTWISE},
    "abs": lambda x: x * np.sign(x.real),
    "+": lambda x, y=0.0: x + y,
    "-": lambda x, y=None: -x if y is None else x - y,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "pmin": lambda x, y: np.where(x.real > y.real, y, x),
    "pmax": lambda x, y: np.where(x.real < y.real, y, x),
}
_COMPARE = dict(zip(COMPARISONS, map(vars(operator).get, ("eq", "ne", "lt", "le", "gt", "ge")), strict=True))
_LARGEST = 1e100  # so that sums of squares stay finite


def name_ids(ids: NDArray[Any], subjects: Indices) -> str:
    distinct = np.unique(subjects)
    return f"{'id' if len(distinct) == 1 else 'ids'} {first_few(map(label_text, ids[distinct]))}"


@dataclass(frozen=True)
class Evaluator:
    """Evaluates on rows without missing values. `frozen` keeps the fit's knots, scalings and labels."""

    outcome: str
    columns: Mapping[str, Column]
    subject: Indices
    ids: NDArray[Any]
    frozen: dict[str, Any]
    is_new: bool = False  # these rows come after the fit, so they need not hold every label
    locate: Callable[[Any], str] | None = None  # says where some of these rows are in the user's table

    def fail(self, problem: str, rows: Any, advice: str = "") -> DataError:
        who = name_ids(self.ids, self.subject[rows]) + (f" ({self.locate(rows)})" if self.locate else "")
        return DataError(f"{self.outcome}: {problem}, for {who}. {advice}".strip())

    def value(self, node: Node) -> Column:
        """Labels, numbers or a matrix of numbers, all finite."""
        with np.errstate(all="ignore"):
            return self._finite(node, self._evaluate(node))

    def _finite(self, node: Node, value: Column) -> Column:
        if not is_labels(value) and not (usable := np.abs(value) < _LARGEST).all():
            bad = ~usable.reshape(len(value), -1).all(axis=1)
            inputs = " and ".join(f"{name} is {quoted_values(self._real(name), bad)}" for name in column_names(node))
            problem = "too large" if np.isfinite(value).all() else "not finite"
            raise self.fail(f"{node} is {problem}{' where ' if inputs else ''}{inputs}", bad)
        return value

    def numbers(self, node: Node) -> NDArray[Any]:
        value = self.value(node)
        numbers, is_text = as_numbers(value)
        if is_text.any():
            raise self.fail(f"{node} must be numeric, but holds {quoted_values(value, is_text)}", is_text)
        if numbers.ndim > 1:
            raise ModelError(f"{self.outcome}: {node} has several columns, so it must be a term of its own.")
        return np.asarray(self._finite(node, numbers)) if is_labels(value) else numbers

    def codes(self, node: Node, levels: list[Any]) -> Indices:
        """Each row's place among fitted levels."""
        column = self._labels(node, {})
        codes = _places(column, levels)
        if (unseen := codes < 0).any():
            problem = f"{node} is {quoted_values(column, unseen)}, which no measurement of {self.outcome} has"
            raise self.fail(problem, unseen, f"The fitted levels are {first_few(map(repr, levels), 10)}.")
        return np.asarray(codes)

    def _real(self, name: str) -> Column:
        column = self.columns[name]
        return column if is_labels(column) else column.real

    def _evaluate(self, node: Node) -> Column:
        n = len(self.subject)
        match node:
            case Name(name):
                return self.columns[name]
            case Constant(str(text)):
                return pd.Categorical.from_codes(np.zeros(n, dtype=int), [text])
            case Constant(number):
                return np.full(n, float(number))
            case Call("(" | "I", (inner,)):
                return self._evaluate(inner)
            case Call(function, arguments) if function in _ARITHMETIC:
                return _ARITHMETIC[function](*map(self.numbers, arguments))
            case Call("%in%", (left, right)):
                listed = constant_value(right)
                items = listed if isinstance(listed, list) else [listed]
                return truth(np.any([self._compare("==", left, Constant(item)) for item in items], axis=0), False)
            case Call(symbol, (left, right)) if symbol in COMPARISONS:
                return truth(self._compare(symbol, left, right), False)
            case Call("!", (inner,)):
                return truth(self.numbers(inner) == 0, False)
            case Call("&" | "|" as symbol, arguments):
                flags = [self.numbers(argument) != 0 for argument in arguments]
                return truth(flags[0] & flags[1] if symbol == "&" else flags[0] | flags[1], False)
        assert isinstance(node, Call)
        (argument,), options = bind(node)
        if node.function in ("C", "factor", "strata"):
            return self._labels(argument, options)
        return self._basis(node, self.numbers(argument), options)

    def _compare(self, symbol: str, left: Node, right: Node) -> NDArray[np.bool_]:
        compare: Any = _COMPARE[symbol]
        has_text = any(as_numbers(self.value(side))[1].any() for side in (left, right))
        has_number = any(isinstance(constant_value(side), float | bool) for side in (left, right))
        if symbol in ("==", "!=") and not has_number:
            self._check_labels(left, right, has_text)
            self._check_labels(right, left, has_text)
            if has_text:
                columns = self._labels(left, {}), self._labels(right, {})
                return np.asarray(compare(*(each.categories.astype(str).to_numpy()[each.codes] for each in columns)))
        first = self.numbers(left).real
        second = self.numbers(right).real
        return np.asarray(compare(np.where(same_number(first, second), second, first), second))

    def _check_labels(self, side: Node, other: Node, has_text: bool) -> None:
        """Refuse a label that would make the comparison false by mistake."""
        name = compared_column(side, other)
        fitted = self.frozen.get(labels_key(name)) if name else None
        is_first_use = False
        are_all_fitted = False
        if has_text and isinstance(other, Constant):
            is_first_use = _comparison_key(side, str(other.value)) not in self.frozen
            self._check_spelling(side, str(other.value), list(map(str, self._labels(side, {}).categories)))
        if name and fitted:
            are_all_fitted = self._check_fitted(Name(name), fitted)
        # A label that the fit accepted is no slip, however rare it is among these rows.
        if has_text and isinstance(other, Constant) and (is_first_use or not are_all_fitted):
            refuse_typos(side, str(other.value), self._labels(side, {}), self.subject, self.fail)

    def _check_fitted(self, node: Name, fitted: FittedLabels) -> bool:
        """Whether the fit is known to have seen all of these rows' labels."""
        column = self._labels(node, {})
        unseen = (_places(column, fitted.known) < 0) & ~is_missing(column)
        if not unseen.any():
            return True
        found = f"{node} is {quoted_values(column, unseen)}"
        listed = first_few(map(repr, fitted.known), 10)
        if fitted.complete:
            raise self.fail(f"{found}, which the fit never saw", unseen, f"Recode it as one of {listed}.")
        advice = f"It counts as a label of its own. If it means one of {listed}, recode it."
        warn(str(self.fail(f"{found}, which the fit has no record of", unseen, advice)))
        return False

    def _check_spelling(self, node: Node, label: str, levels: list[str]) -> None:
        if self.frozen.setdefault(_comparison_key(node, label), self.is_new or label in levels) is False:
            raise DataError(f"{self.outcome}: {node} is never {label!r}. {suggestion(label, levels)}")
        variants = [level for level in levels if level != label and spelling_key(level) == spelling_key(label)]
        if variants and not is_call(node, "C", "factor"):
            raise DataError(
                f"{self.outcome}: {node} has both {label!r} and {variants[0]!r}. Use one spelling or, if they "
                f"really differ, write C({as_typed(node)})."
            )

    def _labels(self, node: Node, options: dict[str, Any]) -> Column:
        column = self.value(node)
        if not is_labels(column):
            column = _as_levels(self.numbers(node).real)
        if "ref" in options:
            reference = options["ref"] if is_truth(column) else label_text(options["ref"])
            if reference in column.categories:
                others = [level for level in column.categories if level != reference]
                column = column.reorder_categories([reference, *others])
            if not self.frozen.setdefault(f"{node} == {reference!r}", self.is_new or bool((column == reference).any())):
                levels = map(str, column[~is_missing(column)].unique())
                raise DataError(f"{self.outcome}: {node} is never {reference!r}. {suggestion(reference, levels)}")
        return column

    def _basis(self, node: Call, x: NDArray[Any], options: dict[str, Any]) -> NDArray[Any]:
        key = str(node)
        label = f"{self.outcome}'s {node}"

        def frozen(learn: Callable[[], Any]) -> Any:
            if key not in self.frozen:
                self.frozen[key] = learn()
            return self.frozen[key]

        if node.function == "scale":
            centre, spread = frozen(lambda: _scaling(x, options))
            return np.asarray((x - centre) / spread)
        if node.function == "poly":
            degree = options.get("degree", 1)
            if options.get("raw"):
                return np.column_stack([x**power for power in range(1, degree + 1)])
            return splines.orthogonal_polynomials(x, frozen(lambda: splines.polynomial_recurrence(label, x, degree)))
        breaks = frozen(lambda: splines.choose_breaks(label, x, self.subject, options, natural=node.function == "ns"))
        intercept = options.get("intercept", False)
        if node.function == "ns":
            return splines.natural_splines(x, breaks, intercept)
        return splines.b_splines(x, breaks, options.get("degree", 3))[:, 0 if intercept else 1 :]


def _comparison_key(node: Node, label: str) -> str:
    return f"{node} == {label!r}"


def _as_levels(numbers: NDArray[Any]) -> Column:
    """In numerical order. Numbers that differ only by rounding are one level, under their shortest spelling."""
    codes, values = pd.factorize(numbers, sort=True)
    is_new_level = np.ones(len(values), dtype=bool)
    is_new_level[1:] = ~same_number(values[1:], values[:-1])
    level = np.cumsum(is_new_level) - 1
    spellings = np.array(list(map(label_text, values)), dtype=object)
    by_length = np.lexsort([list(map(len, spellings)), level])
    return pd.Categorical.from_codes(level[codes], spellings[by_length][is_new_level].tolist())


def _places(column: Column, levels: list[Any]) -> Indices:
    """Each row's place among the levels, or -1. A few rows may read as numbers where all of them read as text."""
    found = pd.Index(list(map(label_text, levels))).get_indexer(list(map(label_text, column.categories)))
    if len(levels) and len(lacking := np.flatnonzero(found < 0)):
        known, given = (as_numbers(pd.Categorical(each))[0] for each in (levels, column.categories))
        lacking = lacking[~np.isnan(given[lacking])]
        same = same_number(given[lacking, None], known)
        found[lacking] = np.where(same.sum(axis=1) == 1, same.argmax(axis=1), -1)
    return np.asarray(found[column.codes])


def _scaling(x: NDArray[Any], options: dict[str, Any]) -> list[float]:
    centre = options.get("center", True)
    spread = options.get("scale", True)
    centre = float(x.mean() if centre is True else centre)
    if spread is True:
        spread = np.sqrt(np.sum((x - centre) ** 2) / max(len(x) - 1, 1))
    return [centre, float(spread) or 1.0]
