"""What the families share in which a zero replaces the response with some chance."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from jointmodels.components.families.base import Family, Given, Parameter, Tails
from jointmodels.engine.lanes import Floats

ZERO = Parameter("zero", link="logit", start=-1.5)


class ExtraZeros(Family):
    """The predictor describes the `plain` family. The parameters are that family's, and then `ZERO`."""

    plain: Family

    def _split(self, given: Given) -> tuple[Given, Floats]:
        """What the plain family is given, and the chance of an extra zero."""
        *parameters, logit_zero = given.parameters
        etas = [np.broadcast_to(given.etas[0], given.shape)]
        return given._replace(etas=etas, parameters=parameters), expit(logit_zero)

    def sample_problem(self, label: str, y: Floats, trials: Floats) -> str | None:
        return f"{label} is never zero; use family={self.plain.name!r}" if y.all() else None

    def variance(self, given: Given) -> Floats:
        plain, zero = self._split(given)
        return (1 - zero) * (self.plain.variance(plain) + zero * self.plain.mean(plain) ** 2)

    def tails(self, y: Floats, given: Given) -> Tails:
        plain, zero = self._split(given)
        with np.errstate(divide="ignore"):  # A positive family finds its tails at zero through log(0).
            below, above = self.plain.tails(y, plain)
        return zero * (y > 0) + (1 - zero) * below, (1 - zero) * above

    def draw(self, rng: Generator, given: Given) -> Floats:
        plain, zero = self._split(given)
        response = self.plain.draw(rng, plain)
        return np.where(rng.random(given.shape) < zero, 0.0, response)
