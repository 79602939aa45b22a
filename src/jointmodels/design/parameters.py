"""The ledger of parameters: the internal vector θ, what it means in the user's units, and its prior.

θ is centred, scaled and orthogonalised, so the default priors do not depend on units, on where a
covariate is centred, or on the order of terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jointmodels.engine.lanes import Floats, Integers
from jointmodels.engine.layout import ParameterMap, SparseMap, Squash
from jointmodels.engine.likelihood import expand_parameters


class Link(NamedTuple):
    """weight × exp(power × θ[source]), or weight × θ[source] where the power is 0, times any θ[partner]."""

    source: int
    weight: float
    power: float = 0.0
    partner: int = -1
    squash: int = Squash.NONE


@dataclass
class Combination:
    offset: float = 0.0
    links: list[Link] = field(default_factory=list)


def sparse_map(combinations: list[Combination]) -> SparseMap:
    entries = [(target, *link) for target, combination in enumerate(combinations) for link in combination.links]
    table = np.array(entries, dtype=float).reshape(len(entries), 6)
    offsets = np.array([combination.offset for combination in combinations], dtype=float)
    return SparseMap(offsets, table[:, [0, 1, 4, 5]].astype(np.int64, order="C"), table[:, 2:4].copy())


class Coordinate(NamedTuple):
    """An entry of θ. `role` chooses its default prior."""

    outcome: str
    term: str
    role: str
    start: float


class Reported(NamedTuple):
    """A row of the summary: a natural, or with `effects` an SD or a correlation of random effects."""

    outcome: str
    term: str
    kind: str
    place: int  # the coordinate that is its own
    natural: int = -1
    effects: tuple[int, ...] = ()


@dataclass
class Ledger:
    coordinates: list[Coordinate] = field(default_factory=list)
    naturals: list[Combination] = field(default_factory=list)
    reported: list[Reported] = field(default_factory=list)
    smooths: dict[tuple[str, str], list[int]] = field(default_factory=dict)  # places in θ that share a smoothing SD

    @property
    def start(self) -> Floats:
        return np.array([coordinate.start for coordinate in self.coordinates])

    def parameter_map(self, covariance: Integers, errors: Integers) -> ParameterMap:
        """Without the coefficients, which packing finds."""
        return ParameterMap(
            len(self.coordinates),
            sparse_map(self.naturals),
            np.empty(0),
            np.empty((0, 0), dtype=np.int64),
            covariance,
            errors,
        )

    def starting_naturals(self) -> Floats:
        none = np.empty((2, 0, 0), dtype=np.int64)
        return np.asarray(expand_parameters(self.parameter_map(none[0], none), self.start[None])[0][0])

    def add_coordinate(self, outcome: str, term: str, role: str, start: float = 0.0) -> int:
        self.coordinates.append(Coordinate(outcome, term, role, start))
        return len(self.coordinates) - 1

    def add_natural(self, outcome: str, term: str, kind: str | None, value: Combination, place: int = -1) -> int:
        """`kind` is None for one that the summary leaves out."""
        self.naturals.append(value)
        if kind is not None:
            self.reported.append(Reported(outcome, term, kind, place, len(self.naturals) - 1))
        return len(self.naturals) - 1

    def add_linear(
        self,
        outcome: str,
        terms: list[str],
        kinds: Sequence[str | None],
        matrix: Floats,
        starts: Floats,
        tied: Sequence[int] = (),
    ) -> tuple[list[int], list[int]]:
        """Coefficients equal to `matrix` times as many new coordinates. Returns the naturals, and those.

        A `tied` term has no coordinate, so its place is -1 and its coefficient follows from the others.
        """
        places = [
            -1 if number in tied else self.add_coordinate(outcome, term, "coefficient", start)
            for number, (term, start) in enumerate(zip(terms, starts, strict=True))
        ]
        naturals = [
            self.add_natural(outcome, term, kind, Combination(), place)
            for term, kind, place in zip(terms, kinds, places, strict=True)
        ]
        self.add_links(naturals, matrix * (np.array(places) >= 0), places)
        return naturals, places

    def add_links(self, naturals: list[int], matrix: Floats, places: list[int], partner: int = -1) -> None:
        for row, column in zip(*np.nonzero(matrix), strict=True):
            self.naturals[naturals[row]].links.append(Link(places[column], matrix[row, column], 0.0, partner))
