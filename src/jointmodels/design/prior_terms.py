"""Normalised log densities, as terms for the kernels."""

from math import lgamma, log, pi

import numpy as np
from scipy.special import log_ndtr, multigammaln, stdtr

from jointmodels.design.parameters import Combination, Link, sparse_map
from jointmodels.engine.lanes import Floats, Integers
from jointmodels.engine.prior import PriorTerms, Shape
from jointmodels.spec.priors import PC, Gamma, HalfT, Normal, StudentT

RealPrior = Normal | StudentT
PositivePrior = Normal | StudentT | HalfT | Gamma | PC


class TermList:
    def __init__(self, covariance_places: Integers) -> None:
        self._constant = 0.0
        self._terms: list[tuple[Combination, Shape, float]] = []
        self._places = covariance_places
        self._wishart_scale = np.zeros(covariance_places.shape)

    def add(self, link: Link, shape: Shape, setting: float) -> None:
        self._terms.append((Combination(links=[link]), shape, setting))

    def _bell(self, value: Combination, prior: RealPrior) -> None:
        if isinstance(prior, Normal):
            scale = prior.sd
            shape = Shape.NORMAL
            df = 0.0
            self._constant -= 0.5 * log(2 * pi)
        else:
            scale = prior.scale
            shape = Shape.STUDENT
            df = prior.df
            self._constant += lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df * pi)
        self._constant -= log(scale)
        links = [link._replace(weight=link.weight / scale) for link in value.links]
        self._terms.append((Combination((value.offset - prior.mean) / scale, links), shape, df))

    def real(self, value: Combination, place: int, prior: RealPrior) -> None:
        """The law of a coefficient, in place of that of its own coordinate. The map to θ is triangular."""
        self._bell(value, prior)
        self._constant += log(
            abs(sum(link.weight for link in value.links if link.source == place and link.partner < 0))
        )

    def positive(self, value: Link, prior: PositivePrior) -> None:
        """The law of weight × exp(power × θ)."""
        if isinstance(prior, HalfT):
            prior = StudentT(prior.df, 0.0, prior.scale)
        elif isinstance(prior, PC):
            prior = Gamma(1.0, -log(prior.probability) / prior.upper)
        exponent = 1.0  # the Jacobian is |power| times the value
        if isinstance(prior, Gamma):
            if prior.on == "precision":
                value = Link(value.source, value.weight**-2, -2 * value.power)
            exponent = prior.shape
            self.add(value, Shape.LINEAR, -prior.rate)
            self._constant += prior.shape * log(prior.rate) - lgamma(prior.shape)
        else:
            self._bell(Combination(links=[value]), prior)
            if isinstance(prior, Normal):
                self._constant -= log_ndtr(prior.mean / prior.sd)
            else:
                self._constant -= log(stdtr(prior.df, prior.mean / prior.scale))
        self.add(Link(value.source, value.power), Shape.LINEAR, exponent)
        self._constant += exponent * log(value.weight) + log(abs(value.power))

    def lkj(self, places: Integers, shape: float) -> None:
        """The partial correlations are independent, with beta laws that widen column by column."""
        for column in range(len(places)):
            for place in places[column + 1 :, column]:
                beta = shape + (len(places) - 2 - column) / 2
                self.add(Link(place, 1.0), Shape.SECH, 2 * beta)
                self._constant += lgamma(beta + 0.5) - lgamma(beta) - 0.5 * log(pi)

    def wishart(self, members: list[int], df: float, scale: Floats) -> None:
        """The powers of det D and the Jacobian of θ factor over the SDs and the partial correlations."""
        n = len(members)
        self._wishart_scale[np.ix_(members, members)] = scale
        self._constant += 0.5 * df * np.linalg.slogdet(scale / 2)[1] - multigammaln(df / 2, n) + n * log(2)
        for column, j in enumerate(members):
            self.add(Link(self._places[j, j], 1.0), Shape.LINEAR, -df)
            for i in members[column + 1 :]:
                self.add(Link(self._places[i, j], 1.0), Shape.SECH, -(df + column + 1))

    def packed(self) -> PriorTerms:
        arguments = sparse_map([argument for argument, _, _ in self._terms])
        shapes = np.array([shape for _, shape, _ in self._terms], dtype=np.int64)
        settings = np.array([setting for _, _, setting in self._terms], dtype=float)
        q = len(self._places) if self._wishart_scale.any() else 0
        wishart = self._places[:q, :q].copy(), self._wishart_scale[:q, :q].copy()
        return PriorTerms(float(self._constant), arguments, shapes, settings, *wishart)
