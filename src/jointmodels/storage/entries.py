"""The values in a saved fit, each checked as it is read, since the kernels index without checking."""

from collections.abc import Collection
from dataclasses import dataclass
from math import isfinite, prod
from reprlib import repr as shortened
from typing import Any

import numpy as np

from jointmodels.engine.lanes import Floats, Integers

NOT_FINITE = ("inf", "-inf", "nan")  # JSON has no such numbers
_LARGEST_WHOLE = 2**53
_LONGEST_AXIS = 2**27


class Invalid(ValueError):
    """What is wrong with a file, as the end of a sentence about it."""


@dataclass(frozen=True)
class Entry:
    """A value in the document, where it stands, and the block of numbers that arrays point into."""

    value: Any
    numbers: Floats
    place: str = ""

    def require(self, holds: Any, wanted: str) -> None:
        if not holds:
            raise Invalid(f"is not valid: {self.place or 'it'} must {wanted}, but is {shortened(self.value)}")

    def _of_type(self, wanted: str, *types: type) -> Any:
        self.require(type(self.value) in types, f"be {wanted}")
        return self.value

    def __getitem__(self, key: str) -> "Entry":
        self.require(key in self._of_type("an object", dict), f"have {key!r}")
        return Entry(self.value[key], self.numbers, f"{self.place}.{key}".removeprefix("."))

    @property
    def is_null(self) -> bool:
        return self.value is None

    def members(self) -> dict[str, "Entry"]:
        return {key: self[key] for key in self._of_type("an object", dict)}

    def each(self, count: int | None = None) -> list["Entry"]:
        items = self._of_type("a list", list)
        self.require(count in (None, len(items)), f"have {count} items")
        return [Entry(item, self.numbers, f"{self.place}[{i}]") for i, item in enumerate(items)]

    def named(self, key: str, names: list[Any]) -> list["Entry"]:
        """A list of objects whose `key`s are these."""
        items = self.each(len(names))
        for item, name in zip(items, names, strict=True):
            item[key].require(item[key].value == name, f"be {name!r}")
        return items

    def text(self) -> str:
        return str(self._of_type("text", str))

    def texts(self, count: int | None = None) -> list[str]:
        return [item.text() for item in self.each(count)]

    def choice(self, choices: Collection[str]) -> str:
        self.require(self.text() in choices, f"be one of {shortened(list(choices))}")
        return self.text()

    def flag(self) -> bool:
        return bool(self._of_type("true or false", bool))

    def whole(self, below: int = _LARGEST_WHOLE, least: int = 0) -> int:
        self.require(least <= self._of_type("a whole number", int) < below, f"be from {least} to {below - 1}")
        return int(self.value)

    def wholes(self, below: int, count: int | None = None, least: int = 0) -> list[int]:
        return [item.whole(below, least) for item in self.each(count)]

    def square(self, size: int, below: int, least: int = 0) -> Integers:
        rows = [row.wholes(below, size, least) for row in self.each(size)]
        return np.array(rows, dtype=np.int64).reshape(size, size)

    def any_number(self) -> float:
        if self.value in NOT_FINITE or type(self.value) is float:
            return float(self.value)
        self._of_type("a number", int)
        return float(self.whole(least=-_LARGEST_WHOLE))

    def number(self) -> float:
        self.require(isfinite(number := self.any_number()), "be finite")
        return number

    def positive(self) -> float:
        self.require(self.number() > 0, "be above zero")
        return self.number()

    def finite_numbers(self, count: int | None = None) -> list[float]:
        return [item.number() for item in self.each(count)]

    def span(self) -> tuple[float, float]:
        low, high = self.finite_numbers(2)
        self.require(low <= high, "be in order")
        return low, high

    def breaks(self, most: int) -> list[float]:
        points = self.finite_numbers()
        self.require(2 <= len(points) <= most and (np.diff(points) > 0).all(), f"be 2 to {most} increasing numbers")
        return points

    def array(self, *shape: int | None, finite: bool = True) -> Floats:
        """None is any length above zero."""
        found = self["shape"].wholes(_LONGEST_AXIS, len(shape))
        fits = all(
            length > 0 if wanted is None else length == wanted for length, wanted in zip(found, shape, strict=True)
        )
        self["shape"].require(fits, f"be [{', '.join('any' if length is None else str(length) for length in shape)}]")
        start = self["start"].whole()
        self.require(start + prod(found) <= len(self.numbers), "lie within the file")
        array = self.numbers[start : start + prod(found)].reshape(found)
        self.require(not finite or np.isfinite(array).all(), "hold finite numbers")
        return array
