"""What is frozen at the fit about each outcome's predictor. Numbers in lists are places among the naturals."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jointmodels.design.baselines import Baseline
from jointmodels.design.matrices import Covariate, Encoder, Recipe
from jointmodels.design.pieces import Piece
from jointmodels.engine.lanes import Floats
from jointmodels.spec.associations import Association
from jointmodels.spec.outcomes import Longitudinal, Outcome
from jointmodels.spec.syntax import Name
from jointmodels.spec.terms import Term

_N_KNOTS = 8


class Placement(NamedTuple):
    """Where an association term's values lie."""

    centre: float
    spread: float
    low: float
    high: float

    @property
    def knots(self) -> tuple[float, ...]:
        return tuple(np.linspace(self.low, self.high, _N_KNOTS).tolist())


@dataclass
class Linked:
    """An association's coefficients: by component of the source, then basis function, then weight."""

    association: Association
    components: list[int]  # for ranef(), which of the source's random effects; otherwise [0]
    weights: list[Recipe]
    stems: list[str] = field(default_factory=list)  # a label for each component
    placements: list[Placement] = field(default_factory=list)  # of each component of a curved one
    labels: list[str] = field(default_factory=list)
    naturals: list[int] = field(default_factory=list)


class Stratum(NamedTuple):
    label: str | None
    indicator: Recipe
    intercepts: list[int]  # which sum to its own
    baseline: Baseline


@dataclass
class Predictor:
    outcome: Outcome
    encoder: Encoder
    added: list[Term] = field(default_factory=list)  # terms that the formula does not list; see `spec.added_terms`
    fixed: list[Recipe] = field(default_factory=list)
    coefficients: list[int] = field(default_factory=list)
    random: list[Recipe] = field(default_factory=list)
    effects: list[int] = field(default_factory=list)  # places among the kernels' random effects
    effect_basis: Floats = field(default_factory=lambda: np.empty((0, 0)))  # the user's from the kernels'
    linked: list[Linked] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)  # the family's, as its kernel takes them
    mean_shift: list[Piece] = field(default_factory=list)  # makes the inverse link the mean
    strata: list[Stratum] = field(default_factory=list)
    centre: float = 0.0  # rough location and spread on the link scale
    spread: float = 1.0
    level: int | None = None  # the coordinate of θ that is the mean predictor, in spreads from the centre
    levels: list[str] = field(default_factory=list)  # of an ordinal or categorical outcome, or a binomial's labels
    typical: dict[str, float] = field(default_factory=dict)  # by label, the values at which ratios are stated
    typical_time: float = 1.0  # the SD of a marker's visit times
    edges: tuple[float, float] = (0.0, 1.0)  # on 0 to 1, a beta score at a bound is censored at these

    def __post_init__(self) -> None:
        outcome = self.outcome
        self.category = None
        self.right = outcome.right.with_terms(self.added)
        self.has_cuts = isinstance(outcome, Longitudinal) and outcome.family.has_cuts
        if isinstance(outcome, Longitudinal):
            reserved = [parameter.name for parameter in outcome.family.parameters]
            if outcome.family.predicts_each_level:
                # Its predictors are one predictor, crossed with a factor that says which level's it is.
                self.category = Name(outcome.response_columns[0])
                self.right = self.right.for_each_level(self.category)
        else:
            reserved = [parameter.name for parameter in outcome.baseline_form.parameters]
        self.encoder.reserved = {"Intercept", *reserved}

    @property
    def effect_labels(self) -> list[str]:
        return [self.encoder.label(recipe) for recipe in self.random]

    def effect_pieces(self, component: int, covariate: Covariate) -> list[Piece]:
        weights = zip(self.effect_basis[component].tolist(), self.effects, strict=True)
        return [Piece(covariate, scale=weight, effect=effect) for weight, effect in weights if weight]
