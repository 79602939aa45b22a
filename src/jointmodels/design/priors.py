"""The default priors, as terms for the kernels."""

from math import lgamma, log, pi

import numpy as np

from jointmodels.design.covariance import Covariance
from jointmodels.design.parameters import Combination, Ledger, Link, sparse_map
from jointmodels.engine.lanes import Floats
from jointmodels.engine.prior import PriorTerms, Shape

# All on the internal scale, where an outcome and each of its columns have a spread of 1.
SCALE = 2.5
DEGREES_OF_FREEDOM = 3.0
LKJ = 2.0
LOG_SHAPE_SD = 1.0
SMOOTHING_MEAN = 0.5
_BARRIER = 0.002


class _Terms:
    def __init__(self) -> None:
        self.constant = 0.0
        self.terms: list[tuple[Combination, Shape, float]] = []

    def add(self, link: Link, shape: Shape, setting: float, constant: float) -> None:
        self.terms.append((Combination(links=[link]), shape, setting))
        self.constant += constant

    def normal(self, place: int, sd: float) -> None:
        self.add(Link(place, 1 / sd), Shape.NORMAL, 0.0, -log(sd) - 0.5 * log(2 * pi))

    def half_t_of_exponential(self, place: int, df: float, scale: float) -> None:
        constant = log(2 / scale) + lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df * pi)
        self.add(Link(place, 1 / scale, 1.0), Shape.STUDENT, df, constant)
        self.add(Link(place, 1.0), Shape.LINEAR, 1.0, 0.0)

    def symmetric_beta_of_tanh(self, place: int, shape: float) -> None:
        constant = lgamma(shape + 0.5) - lgamma(shape) - 0.5 * log(pi)
        self.add(Link(place, 1.0), Shape.SECH, 2 * shape, constant)

    def packed(self) -> PriorTerms:
        arguments = sparse_map([argument for argument, _, _ in self.terms])
        shapes = np.array([shape for _, shape, _ in self.terms], dtype=np.int64)
        return PriorTerms(self.constant, arguments, shapes, np.array([setting for _, _, setting in self.terms]))


def smoothing_log_prior(log_sd: Floats) -> Floats:
    """The log density of a smoothing SD's log. The SD is exponential, which shrinks toward the trend."""
    return np.asarray(log_sd - np.exp(log_sd) / SMOOTHING_MEAN - log(SMOOTHING_MEAN))


def barrier(covariance: Covariance) -> PriorTerms:
    """What maximum likelihood has for a prior: a trace of log det D, which stops just short of a singular D.

    It costs the log-likelihood 0.001 for each direction that would have been singular.
    """
    terms = _Terms()
    for i, j in zip(*np.nonzero(covariance.places >= 0), strict=True):
        terms.add(Link(covariance.places[i, j], 1.0), Shape.LINEAR if i == j else Shape.SECH, _BARRIER, 0.0)
    return terms.packed()


def default_prior(ledger: Ledger, covariance: Covariance) -> PriorTerms:
    """Everything but the smooth terms, whose prior depends on their smoothing SDs."""
    terms = _Terms()
    for place, coordinate in enumerate(ledger.coordinates):
        if coordinate.role == "coefficient":
            terms.normal(place, SCALE)
        elif coordinate.role == "log shape":
            terms.normal(place, LOG_SHAPE_SD)
        elif coordinate.role == "log sd":
            terms.half_t_of_exponential(place, DEGREES_OF_FREEDOM, SCALE)
    # Under LKJ the partial correlations are independent, with beta laws that widen column by column.
    for block in set(covariance.block_of):
        members = [i for i, number in enumerate(covariance.block_of) if number == block]
        for column, j in enumerate(members):
            for i in members[column + 1 :]:
                terms.symmetric_beta_of_tanh(covariance.places[i, j], LKJ + (len(members) - 2 - column) / 2)
    return terms.packed()
