"""What every family provides. Responses here are on the family's own scale: a beta score is on 0 to 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from inspect import get_annotations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from jointmodels.components.links import LINKS
from jointmodels.engine.densities import Kernel
from jointmodels.engine.lanes import Floats

Booleans: TypeAlias = NDArray[np.bool_]
Tails: TypeAlias = tuple[Floats, Floats]
TINY = np.finfo(float).tiny
HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


class Parameter(NamedTuple):
    """A parameter besides the predictor.

    With the log link it is a measure of noise raised to a `power`, and a family takes it in its own units.
    With the logit link it is the chance that a zero replaces the response, and a family takes its logit.
    """

    name: str
    power: float = 1.0
    # The scale of that noise, from the centre and spread of the responses on the link scale.
    unit: Callable[[float, float], float] = lambda centre, spread: spread
    link: str = "log"
    start: float = np.log(0.5)  # the log of the noise in that unit, or the logit of the chance
    role: str = ""  # the report's word for it, if its name is not enough
    square_shift: float = 0.0  # this times its square is added to the log of the mean

    @property
    def is_chance(self) -> bool:
        return self.link == "logit"

    def mean_shift(self, value: Floats) -> Floats | float:
        """What it adds to the log of the mean."""
        if self.is_chance:
            return -np.logaddexp(0.0, value)
        return self.square_shift * value * value if self.square_shift else 0.0


class Given(NamedTuple):
    """What a response's distribution depends on. All of the arrays broadcast against each other."""

    inverse_link: Callable[[Any], Any]
    etas: list[Floats]  # one linear predictor, or one for each level but the first
    parameters: list[Floats]  # in the order of the family's; an ordinal outcome's are its cuts
    trials: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, (*self.etas, *self.parameters, self.trials)))

    @property
    def location(self) -> Floats:
        """The inverse link of the predictor, in the shape of the whole."""
        return np.broadcast_to(self.inverse_link(self.etas[0]), self.shape)


class Family(ABC):
    """The distribution of a longitudinal outcome. The attributes without a value here are required."""

    name: str
    title: str  # its name in a report
    links: tuple[str, ...]  # the first is the default
    support: str  # completes "an outcome must be ..."
    parameters: tuple[Parameter, ...]
    kernel: Kernel

    tail: Kernel | None = None  # the kernel of censored rows
    discrete = False
    takes_trials = False
    needs_trials = False
    takes_bounds = False
    takes_labels = False  # whether two labels can stand for 0 and 1
    has_levels = False
    has_cuts = False  # cuts between its levels stand for the intercept
    predicts_each_level = False  # each level but the first has its own predictor
    has_normal_errors = False  # on the link scale, so that the likelihood of its random effects is normal too
    first_level = 0  # the number of its lowest level in fitted values
    least_spread = 0.0  # discrete data can hide a wide spread on the link scale
    location = "mean"  # the report's word for the inverse link of the predictor
    remark = ""  # follows its equations in a report
    plot_scale = "linear"

    def __init__(self) -> None:
        if missing := [name for name in get_annotations(Family) if not hasattr(self, name)]:
            raise TypeError(f"The family {type(self).__name__} lacks {', '.join(missing)}.")

    def __repr__(self) -> str:
        return f"<{self.name} family>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets its own registered family, whose kernels its engine knows."""
        return _registered, (self.name,)

    @property
    def takes_limits(self) -> bool:
        return self.tail is not None and not self.takes_bounds

    # The data.

    @abstractmethod
    def allows(self, y: Floats, trials: Floats) -> Booleans:
        """Whether each response is in the support."""

    def has_mass(self, y: Floats) -> Booleans:
        """Whether each response has a probability, and not a density."""
        return np.full(np.shape(y), self.discrete)

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        """Why these responses cannot be fitted, although each is in the support. `label` names them."""
        return None

    def rough_predictor(self, y: Floats, trials: Floats, link: str) -> Floats:
        """The responses on the link scale, for starting values and the priors' scale."""
        return np.asarray(LINKS[link](y))

    def fitted_target(self, y: Floats) -> Floats:
        """What the fitted values estimate."""
        return y + self.first_level

    # The likelihood.

    @abstractmethod
    def columns(self, y: Floats, trials: Floats) -> list[Floats]:
        """The kernel's response columns. The trials are 1 unless given."""

    @abstractmethod
    def constant(self, y: Floats, trials: Floats) -> Floats | float:
        """The part of the log density that has no predictor and no parameter."""

    def tail_columns(self, limit: Floats, trials: Floats, side: Floats) -> list[Floats]:
        """The columns of censored rows. The side is 1 below the limit and -1 above it."""
        return [*self.columns(limit, trials), side]

    # The distribution.

    def mean_shift(self, parameters: list[Floats]) -> Floats | float:
        """What is added to the predictor to make its inverse link the mean."""
        return sum(each.mean_shift(value) for each, value in zip(self.parameters, parameters, strict=True))

    def mean(self, given: Given) -> Floats:
        return np.asarray(given.trials * given.inverse_link(given.etas[0] + self.mean_shift(given.parameters)))

    @abstractmethod
    def variance(self, given: Given) -> Floats: ...

    @abstractmethod
    def tails(self, y: Floats, given: Given) -> Tails:
        """The distribution function, as P(Y < y) and P(Y > y), each exact where it is small."""

    @abstractmethod
    def draw(self, rng: Generator, given: Given) -> Floats: ...

    # The words.

    def title_for(self, trials: int | str) -> str:
        return self.title

    def link_words(self, link: str) -> str:
        return link

    def predictor_words(self, link: str, label: str) -> str:
        """What the predictor measures, for a response with this label."""
        return label if link == "identity" else f"{link}(mean {label})"

    def printed(self, link: str) -> tuple[str, str]:
        """The distribution and the left side of the predictor, when a model prints itself."""
        return self._printed_law("mean"), "mean" if link == "identity" else f"{link}(mean)"

    def _printed_law(self, location: str) -> str:
        return f"{self.name}({', '.join([location, *(each.name for each in self.parameters)])})"


def _registered(name: str) -> Family:
    from jointmodels.components.families import FAMILIES  # It imports this module.

    return FAMILIES[name]


class AdditiveErrors(Family):
    """On the link scale, the response is the predictor plus an error whose law does not depend on it."""

    @abstractmethod
    def error_variance(self, parameters: list[Floats]) -> Floats: ...


class CopulaErrors(AdditiveErrors):
    """Its errors can be correlated with others through their normal scores. `engine.copula` must know its kernel."""

    @abstractmethod
    def score(self, y: Floats, given: Given) -> Floats:
        """The normal score of the response's error."""

    @abstractmethod
    def at_score(self, score: Floats, given: Given) -> Floats:
        """The response whose error has this normal score."""

    def near_score(self, score: Floats, given: Given) -> Floats:
        """As `at_score`, for when speed matters more than the last digits."""
        return self.at_score(score, given)

    @abstractmethod
    def mean_over_scores(self, score: Floats, covariance: Floats, given: Given) -> Floats:
        """The mean, if the predictor and the score are normal about these values. `covariance` is (2, 2, ...)."""


def is_count(y: Floats) -> Booleans:
    return np.asarray((y >= 0) & (y == np.round(y)))
