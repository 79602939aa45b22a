"""A marker's response, given its predictors and parameters. Everything after a fit meets a family through this."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from jointmodels.components.families.base import CopulaErrors, Given, Tails
from jointmodels.components.families.levels import Levels
from jointmodels.components.links import BENDS, INVERSE_LINKS
from jointmodels.design.predictors import Predictor
from jointmodels.engine.lanes import Floats
from jointmodels.errors import ModelError
from jointmodels.spec.outcomes import Longitudinal

_LARGEST_MEAN = 1e15  # beyond it, counts are no longer whole floats


def family_parameters(predictor: Predictor, naturals: Floats) -> Floats:
    """A marker's constant parameters as its family takes them, along the first axis. Any draws run along the second."""
    return naturals[..., predictor.parameters].T


class Response:
    """Its distribution, in the data's units. The predictors, parameters and trials broadcast against each other.

    `etas` end with the predictors of any submodels, as `Trajectories.response_pieces` gives them.
    Without `trials` it has the marker's own number; or if they vary, one, so that its mean is a proportion.
    An `inverse_link` that is averaged over noise in the predictor gives the mean and the chances averaged likewise.
    """

    def __init__(
        self,
        marker: Longitudinal,
        etas: Iterable[Floats],
        parameters: Iterable[Floats],
        trials: Floats | float | None = None,
        inverse_link: Callable[[Any], Any] | None = None,
    ) -> None:
        if trials is None:
            trials = 1 if isinstance(marker.trials, str) else marker.trials
        self.marker = marker
        self.family = marker.family
        etas = list(etas)
        n_own = len(etas) - len(marker.submodels)
        formulas = zip(marker.submodels, etas[n_own:], strict=True)
        values = [eta if submodel.parameter.is_chance else BENDS["log"](eta) for submodel, eta in formulas]
        parameters = marker.in_family_order(parameters, values)
        self.given = Given(inverse_link or INVERSE_LINKS[marker.link], etas[:n_own], parameters, np.asarray(trials))
        self._low, high = marker.bounds
        self._width = high - self._low

    def mean(self) -> Floats:
        """Before any censoring at detection limits. Levels are counted from 0."""
        return self._low + self._width * self.family.mean(self.given)

    def variance(self) -> Floats:
        return self._width**2 * self.family.variance(self.given)

    def chances(self) -> Floats:
        """Of each level of an outcome that has them, along a new first axis."""
        return cast(Levels, self.family).chances(self.given)

    def tails(self, y: Floats) -> Tails:
        """P(Y < y) and P(Y > y), for y on the family's own scale."""
        return self.family.tails(y, self.given)

    def score(self, y: Floats) -> Floats:
        """The normal score of the error, for a marker whose errors can be correlated with others."""
        return cast(CopulaErrors, self.family).score(y, self.given)

    def mean_over_scores(self, score: Floats, covariance: Floats) -> Floats:
        """The mean of such a marker, if its predictor and its error's score are jointly normal."""
        return cast(CopulaErrors, self.family).mean_over_scores(score, covariance, self.given)

    def draw(self, rng: Generator, scores: Floats | None = None, is_exact: bool = True) -> Floats:
        """As it would be recorded. Correlated errors come as their normal `scores`, which tables can convert faster."""
        if not self.family.has_levels:
            self._check_size()
        if scores is None:
            y = self.family.draw(rng, self.given)
        else:
            family = cast(CopulaErrors, self.family)
            y = family.at_score(scores, self.given) if is_exact else family.near_score(scores, self.given)
        return y if self.family.has_levels else np.clip(self._low + self._width * y, *self.marker.limits)

    def _check_size(self) -> None:
        with np.errstate(over="ignore"):
            location = self.given.location
        if not (np.abs(location) < (_LARGEST_MEAN if self.family.discrete else np.inf)).all():
            raise ModelError(
                f"{self.marker.name}: these parameters give a mean of {location.max():.3g}, too large to draw from."
            )
