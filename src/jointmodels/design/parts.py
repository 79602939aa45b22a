"""Rows of one density: an outcome's measurements, its censored ones, or the nodes of a hazard."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jointmodels.components.families.base import Parameter
from jointmodels.data.columns import Indices
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats


class Band(NamedTuple):
    """A spline baseline as `engine.bands` takes it."""

    positions: Floats
    table: Floats
    pieces: list[Piece]  # each adds to the coefficient that its `order` names


class Cells(NamedTuple):
    """One outcome's share of a part with correlated errors."""

    part: "Part"
    rows: Indices  # where its rows are among the visits


@dataclass(frozen=True)
class Part:
    outcome: str
    density: int  # the code of its kernel
    subject: Indices  # sorted
    responses: list[Floats]
    pieces: list[Piece]
    spread: float = 1.0  # of the predictor
    link: str = "log"
    parameters: list[int | Parameter] = field(default_factory=list)  # a natural, or one that has a predictor
    n_predictors: int = 1  # those of parameters come last
    constants: Floats | float = 0.0
    measurements: Indices | None = None  # which of a marker's rows these are; a hazard has none
    before_entry: bool = False  # it also makes up the chance of surviving to entry
    band: Band | None = None
    members: list[Cells] = field(default_factory=list)

    @property
    def ranks(self) -> Indices:
        """Each row's place among its subject's."""
        counts = np.bincount(self.subject)
        return np.arange(len(self.subject)) - (np.cumsum(counts) - counts)[self.subject]
