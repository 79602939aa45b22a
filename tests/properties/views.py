"""Ways of writing down one study, none of which should change what is learnt from it."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Units:
    """A quantity is recorded as `scale * value + shift`."""

    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, value):
        return self.scale * value + self.shift

    @property
    def step(self):
        """The units of a difference between two values."""
        return Units(self.scale)

    def __format__(self, number):
        """In a formula, `{year:2}` is the time 2 in these units, and `{year.step:2}` is a span of 2."""
        return repr(float(self(float(number))))


@dataclass(frozen=True)
class View:
    """The default is the study as it was simulated. Each seed, if given, drives one rearrangement."""

    units: dict[str, Units] = field(default_factory=dict)  # of "year", "age", a marker "y1" or its predictor "y1_link"
    reference: str | None = None  # of the factor `group`
    term_seed: int | None = None
    outcome_seed: int | None = None
    row_seed: int | None = None
    split_seed: int | None = None
    rounding_error: float = 0.0  # relative, in every recorded time

    def __getitem__(self, name):
        return self.units.get(name, Units())

    def write(self, template):
        return template.format_map(defaultdict(Units, self.units))

    @property
    def shifted(self):
        """What has a new zero. A new reference level is a new zero for its factor."""
        names = {name for name, units in self.units.items() if units.shift}
        return names | {"group"} if self.reference else names

    def __repr__(self):
        return ", ".join(f"{name}={value}" for name, value in vars(self).items() if value)
