"""Terms as design columns, with the levels, knots and scalings of the fitted data."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from jointmodels.data.columns import Column, Indices, is_labels
from jointmodels.data.expressions import Evaluator
from jointmodels.data.rounding import names_subjects
from jointmodels.data.times import distinct_times, just_after, same_time
from jointmodels.errors import DataError
from jointmodels.spec.syntax import Call, Name, Node, column_names, is_call
from jointmodels.spec.terms import Term

MOST_COLUMNS = 2_000
MOST_LEVELS = 500
MOST_STRATA = 100  # each has a baseline of its own
Array: TypeAlias = NDArray[Any]


def times(first: Array | None, second: Array | None) -> Array | None:
    """A product in which None stands for ones."""
    return second if first is None else first if second is None else first * second


@dataclass(frozen=True)
class Covariate:
    """A design column in two factors, so that what is constant within a subject is stored once."""

    by_row: Array | None = None
    by_subject: Array | None = None
    time_alone: bool = True  # no other column of the data enters it

    def __mul__(self, other: "Covariate") -> "Covariate":
        return Covariate(
            times(self.by_row, other.by_row),
            times(self.by_subject, other.by_subject),
            self.time_alone and other.time_alone,
        )

    def dense(self, subject: Indices) -> Array:
        values = times(self.by_row, None if self.by_subject is None else self.by_subject[subject])
        return np.ones(len(subject)) if values is None else values


def dense_matrix(covariates: list[Covariate], subject: Indices) -> Array:
    return np.array([covariate.dense(subject) for covariate in covariates]).reshape(len(covariates), len(subject)).T


@dataclass(frozen=True)
class Points:
    """Where an outcome's formula is evaluated: subjects and times, with the covariates there."""

    ids: Array
    subject: Indices
    time: Array
    by_row: dict[str, Column]
    by_subject: dict[str, Column]
    elapsed: Array | None = None  # on a baseline hazard's clock
    are_visits: bool = False

    def select(self, rows: Any) -> "Points":
        by_row = {name: column[rows] for name, column in self.by_row.items()}
        elapsed = None if self.elapsed is None else self.elapsed[rows]
        return replace(self, subject=self.subject[rows], time=self.time[rows], by_row=by_row, elapsed=elapsed)


# One design column: for each factor of its term, the index of that factor's column.
Recipe: TypeAlias = tuple[tuple[Node, int], ...]


def factors_of(recipe: Recipe) -> Term:
    return tuple(factor for factor, _ in recipe)


@dataclass
class Encoder:
    """Learns an outcome's factors from the first points it is given, and holds to them afterwards."""

    outcome: str
    clock: str
    frozen: dict[str, Any] = field(default_factory=dict)
    levels: dict[Node, list[Any]] = field(default_factory=dict)
    labels: dict[Node, list[str]] = field(default_factory=dict)
    personal: list[Node] = field(default_factory=list)  # factors whose levels point to single subjects
    reserved: set[str] = field(default_factory=set)  # rows of the summary that are not columns of the data

    def planned_times(self, factor: Node) -> Array | None:
        """The times that are the levels of C(time), in order. Any other factor has none."""
        if not (
            isinstance(factor, Call) and is_call(factor, "C", "factor") and factor.arguments[0] == Name(self.clock)
        ):
            return None
        return np.sort(np.array(self.levels.get(factor, []), dtype=float))

    def _times(self, factor: Node, points: Points) -> Array:
        """Between visits, C(time) keeps the level of the last planned time. At a visit it must have one of its own."""
        if (planned := self.planned_times(factor)) is None:
            return points.time
        time = points.time.real
        planned = planned if len(planned) else distinct_times(time)
        level = planned[np.maximum(np.searchsorted(planned, just_after(time), side="right") - 1, 0)]
        return np.where(same_time(time, level), level, time) if points.are_visits else level

    def evaluator(self, factor: Node, points: Points, rows: Any = slice(None)) -> Evaluator:
        subject = points.subject[rows]
        by_row = points.by_row | {self.clock: self._times(factor, points)}
        columns = {
            name: by_row[name][rows] if name in by_row else points.by_subject[name][subject]
            for name in column_names(factor)
        }
        return Evaluator(self.outcome, columns, subject, points.ids, self.frozen)

    def learn(self, factors: list[Node], points: Points) -> None:
        for factor in factors:
            value = self.evaluator(factor, points).value(factor)
            if is_labels(value):
                self.levels[factor] = names = list(value.remove_unused_categories().categories)
                if len(names) < 2:
                    raise DataError(f"{self.outcome}: {factor} is constant: always {names[0]!r}. Remove it.")
                if len(names) > (most := MOST_STRATA if is_call(factor, "strata") else MOST_LEVELS):
                    raise DataError(
                        f"{self.outcome}: {factor} has {len(names):,} levels, over the limit of {most}. Is it an id, "
                        "a date or free text? Group its values, or remove it."
                    )
                if names_subjects(value, points.subject):
                    self.personal.append(factor)
            else:
                names = list(range(1, value.shape[1] + 1)) if value.ndim > 1 and value.shape[1] > 1 else []
            self.labels[factor] = [f"{factor}[{name}]" for name in names] or [str(factor)]

    def recipes(self, terms: tuple[Term, ...]) -> list[list[Recipe]]:
        """Each term's columns. As in R, a factor drops its first level where the rest of its term is present.

        Where that rule leaves one column too many, as in `drug:sex` without main effects, the reference cell goes.
        """
        present = [set(term) for term in terms]
        columns = []
        total = 0
        for place, term in enumerate(terms):
            earlier = present[:place] + [set()] * (bool(term) and () in terms)
            choices = []
            for factor in term:
                has_contrasts = factor in self.levels and self._is_spanned(set(term) - {factor}, earlier)
                choices.append([(factor, i) for i in range(has_contrasts, len(self.labels[factor]))])
            if (total := total + prod(map(len, choices))) > MOST_COLUMNS:
                raise DataError(
                    f"{self.outcome}: with {':'.join(map(str, term))} the formula has over {MOST_COLUMNS:,} columns."
                )
            cells = (recipe[::-1] for recipe in product(*choices[::-1]))
            columns.append([recipe for recipe in cells if not self._is_reference(recipe, earlier)])
        return columns

    def _is_reference(self, recipe: Recipe, earlier: list[set[Node]]) -> bool:
        """Whether earlier terms stand for this cell: they span what is left once its first levels are taken out."""
        rest = {factor for factor, index in recipe if index or factor not in self.levels}
        return len(rest) < len(recipe) and self._is_spanned(rest, earlier)

    def _is_spanned(self, rest: set[Node], earlier: list[set[Node]]) -> bool:
        return any(rest <= term and term - rest <= self.levels.keys() for term in earlier)

    def parts(self, recipe: Recipe) -> list[str]:
        return [self.labels[factor][index] for factor, index in recipe]

    def label(self, recipe: Recipe) -> str:
        label = ":".join(self.parts(recipe))
        return f"`{label}`" if label in self.reserved else label or "Intercept"

    def factor_columns(self, factor: Node, points: Points) -> list[Covariate]:
        names = column_names(factor)
        varies = any(name == self.clock or name in points.by_row for name in names)
        rows = slice(None) if varies else np.flatnonzero(np.diff(points.subject, prepend=-1))
        evaluator = self.evaluator(factor, points, rows)
        if not len(points.subject):
            matrix = np.zeros((len(self.labels[factor]), 0))
        elif factor in self.levels:
            codes = evaluator.codes(factor, self.levels[factor])
            matrix = (codes == np.arange(len(self.levels[factor]))[:, None]).astype(float)
        else:
            if is_labels(value := evaluator.value(factor)):  # only in new data, since the fit had numbers
                value = evaluator.numbers(factor)
            matrix = np.ascontiguousarray(value.reshape(len(value), len(self.labels[factor])).T)
        if varies:
            return [Covariate(by_row=column, time_alone=names == [self.clock]) for column in matrix]
        by_subject = np.zeros((len(matrix), len(points.ids)))
        by_subject[:, points.subject[rows]] = matrix
        return [Covariate(by_subject=column, time_alone=False) for column in by_subject]


@dataclass(frozen=True)
class Columns:
    """An encoder at some points. Each factor is evaluated once."""

    encoder: Encoder
    points: Points
    _factors: dict[Node, list[Covariate]] = field(default_factory=dict)

    def __call__(self, recipe: Recipe) -> Covariate:
        for factor, _ in recipe:
            if factor not in self._factors:
                self._factors[factor] = self.encoder.factor_columns(factor, self.points)
        return reduce(Covariate.__mul__, (self._factors[factor][index] for factor, index in recipe), Covariate())

    def matrix(self, recipes: list[Recipe]) -> Array:
        return dense_matrix(list(map(self, recipes)), self.points.subject)
